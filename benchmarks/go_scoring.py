"""How often Randori's referee and GNU Go name the recorded winner of a counted game of Go.

    python -m benchmarks.go_scoring RECORDS... [--gnugo COMMAND] [--list-errors]

RECORDS are SGF files, directories or archives. A game was counted if its result is a draw or has a
margin. Each scorer has two rows: one with the komi as written, and one in which it is 0.5 higher
for the records whose margin is impossible with the komi that they state. GNU Go's results are
cached in the user's cache directory, so an interrupted run resumes.
"""

import argparse
import contextlib
import dbm.sqlite3
import hashlib
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs

from benchmarks.common import log_detail
from randori.arena.gtp_player import GtpClient
from randori.games.go.game import Go
from randori.games.go.sgf.game_record import parse_first_game
from randori.games.go.sgf.sources import read_sources

GNUGO_TIMEOUT_SECONDS = 120
TABLE_HEADER = (
    "| Scorer | Komi | Games | Other winner | Same winner | Same margin |\n" + "|---" * 6 + "|"
)
COUNTED_RESULT = re.compile(rb"RE\[([BW]\+[\d.]+|Draw|0)\]")


class CountedGame(NamedTuple):
    """The SGF file of a game that was played to a count."""

    name: str
    data: bytes
    lead: float  # Black's, as recorded.


def parse_lead(result: str) -> float:
    """Return Black's lead from a result such as W+2.5, 0 or Draw."""
    colour, _, margin = result.partition("+")
    return float(margin or 0) * (-1 if colour == "W" else 1)


def read_counted_games(paths: list[str]) -> Iterator[CountedGame]:
    for name, data, _ in read_sources(paths):
        if result := COUNTED_RESULT.search(data):
            yield CountedGame(name, data, parse_lead(result[1].decode()))


def score_with_referee(games: list[CountedGame]) -> Iterator[float]:
    for counted_game in games:
        game = Go(parse_first_game(counted_game.data).size)
        state = game.replay_history(game.record_format.decode_game(counted_game.data))[-1]
        yield game.referee.adjudicate_position(state, [], np.random.default_rng(0)).lead


def score_with_gnugo(games: list[CountedGame], executable: str) -> Iterator[float]:
    command = f"{executable} --mode gtp --chinese-rules --seed 1"
    cache_directory = platformdirs.user_cache_path("randori", ensure_exists=True)
    with (
        contextlib.closing(GtpClient(command, Go(9), GNUGO_TIMEOUT_SECONDS)) as client,
        dbm.sqlite3.open(cache_directory / "gnugo-scores.sqlite", "c") as cache,
        tempfile.TemporaryDirectory() as directory,
    ):
        engine_key = f"{command} {client.send_command('version')}".encode()
        path = Path(directory, "game.sgf")
        for game in games:
            key = hashlib.sha256(engine_key + game.data).digest()
            if key not in cache:
                path.write_bytes(game.data)
                client.send_command(f"loadsgf {path}")
                cache[key] = client.send_command("final_score")
            yield parse_lead(cache[key].decode())


def print_agreement(
    scorer_name: str, komi_label: str, leads: np.ndarray, recorded_leads: np.ndarray
) -> None:
    is_same_winner = np.sign(leads) == np.sign(recorded_leads)
    print(
        f"| {scorer_name} | {komi_label} | {len(leads):,} | {np.sum(~is_same_winner)} "
        f"| {is_same_winner.mean():.2%} | {np.mean(leads == recorded_leads):.2%} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", nargs="+")
    parser.add_argument("--gnugo", default=shutil.which("gnugo") or "/usr/games/gnugo")
    parser.add_argument("--list-errors", action="store_true")
    options = parser.parse_args()
    games = list(read_counted_games(options.records))
    recorded_leads = np.array([game.lead for game in games])
    scorers = {
        "GNU Go": score_with_gnugo(games, options.gnugo),
        "Randori": score_with_referee(games),
    }
    # An area is an integer, so these records contradict their own komi. It was 0.5 higher in play.
    komis = np.array([parse_first_game(game.data).komi or 0 for game in games])
    komi_errors = (recorded_leads + komis) % 1
    log_detail(f"{np.count_nonzero(komi_errors)} records have a margin that their komi excludes")
    print(TABLE_HEADER)
    for scorer_name, scorer in scorers.items():
        leads = np.fromiter(scorer, float)
        print_agreement(scorer_name, "as written", leads, recorded_leads)
        leads -= komi_errors
        print_agreement(scorer_name, "corrected", leads, recorded_leads)
        if options.list_errors:
            for index in np.flatnonzero(np.sign(leads) != np.sign(recorded_leads)):
                game = games[index]
                log_detail(f"{game.name}: recorded {game.lead:+g}, counted {leads[index]:+g}")


if __name__ == "__main__":
    main()
