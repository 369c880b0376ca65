"""Plays a run against outside engines of increasing strength, and prints its score against each.

    python -m benchmarks.ladder RUN [--games 100] [--simulations 400] [--katago-network FILE]
        [--only LABEL...] [--sgf DIRECTORY]

A run of Go meets GNU Go at level 10, and KataGo with `--katago-network` at 1, 8, 64 and 400 visits.
A run of Othello meets GRhino's five levels. An engine that is not installed is skipped.
"""

import argparse
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.common import log_detail, run_randori
from randori.games.go.game import Go
from randori.games.othello import Othello
from randori.runs.config import Config
from randori.runs.directory import load_player_checkpoint

GNU_GO_OPTIONS = "--mode gtp --level 10 --chinese-rules --positional-superko --capture-all-dead"
KATAGO_VISIT_COUNTS = 1, 8, 64, 400
KATAGO_SETTINGS = {
    "rules": "chinese-ogs",  # Area scoring and positional superko, as in Randori.
    "numSearchThreads": 1,
    "ponderingEnabled": "false",
    "allowResignation": "false",
    "resignThreshold": -1,
    "chosenMoveTemperature": 0,
    "chosenMoveTemperatureEarly": 0,
    "logAllGTPCommunication": "false",
    "logSearchInfo": "false",
}
GRHINO_LEVELS = range(1, 6)

type Opponents = dict[str, list[str]]  # Each engine's command, by its label.


def find_program(name: str) -> str | None:
    """Debian installs games outside the usual PATH."""
    return shutil.which(name, path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/games")


def list_go_opponents(katago_network: Path | None, config_directory: Path) -> Opponents:
    opponents = {"GNU Go level 10": ["gnugo", *GNU_GO_OPTIONS.split()]}
    if katago_network is None:
        log_detail("KataGo is skipped; name its network with --katago-network")
        return opponents
    for visit_count in KATAGO_VISIT_COUNTS:
        settings = KATAGO_SETTINGS | {"maxVisits": visit_count}
        config_path = config_directory / f"{visit_count}.cfg"
        config_path.write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))
        command = ["katago", "gtp", "-config", str(config_path), "-model", str(katago_network)]
        opponents[f"KataGo {visit_count}"] = command
    return opponents


def list_othello_opponents() -> Opponents:
    return {f"GRhino level {level}": ["gtp-rhino", "-l", str(level)] for level in GRHINO_LEVELS}


def play_opponents(options: argparse.Namespace, opponents: Opponents) -> None:
    print("| Opponent | Wins | Draws | Losses | Elo | 95% interval |")
    print("|---|---|---|---|---|---|", flush=True)
    for label, (program, *arguments) in opponents.items():
        if options.only and label not in options.only:
            continue
        if not (program_path := find_program(program)):
            log_detail(f"{label} is skipped, because {program} is not installed")
            continue
        engine = f"gtp:{shlex.join([program_path, *arguments])}"
        sizes = "--games", options.games, "--simulations", options.simulations
        output = ("--sgf", options.sgf / label) if options.sgf else ()
        result = run_randori("match", options.run, engine, *sizes, *output)
        cells = "{wins} | {draws} | {losses} | {elo:+.0f}".format(**result)
        interval = "{:+.0f} to {:+.0f}".format(*result["elo_interval"])
        print(f"| {label} | {cells} | {interval} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--games", type=int, default=100, help="against each opponent")
    parser.add_argument("--simulations", type=int, default=400)
    parser.add_argument("--katago-network", type=Path, metavar="FILE")
    parser.add_argument("--only", nargs="+", metavar="LABEL", help='such as "KataGo 64"')
    parser.add_argument("--sgf", type=Path, metavar="DIRECTORY", help="for the games")
    options = parser.parse_args()
    game = Config.from_dict(load_player_checkpoint(options.run).config).env
    if isinstance(game, Othello):
        play_opponents(options, list_othello_opponents())
    elif isinstance(game, Go):
        with tempfile.TemporaryDirectory() as config_directory:
            opponents = list_go_opponents(options.katago_network, Path(config_directory))
            play_opponents(options, opponents)
    else:
        sys.exit(f"the ladder has engines for Go and Othello, not for {game.name}")


if __name__ == "__main__":
    main()
