"""The subcommands and their options. It imports no heavy library, so that `--help` is fast."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

PLAYER_HELP = (
    "a run directory, RUN:STAGE, a checkpoint, FILE.py, random, mcts:N, gtp:COMMAND "
    "or openspiel:BOT"
)
ADDRESS_HELP = "the cluster's dashboard, such as http://HEAD:8265"
MAX_COUNT = 1_000_000

# It takes a subcommand's name, its handler as "MODULE:FUNCTION" in randori.cli, and its summary.
_AddCommand = Callable[[str, str, str], argparse.ArgumentParser]


class _OneLineErrorParser(argparse.ArgumentParser):
    """A parser that reports an error in one line, without the usage text."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


def _make_integer_parser(minimum: int, maximum: int) -> Callable[[str], int]:
    def parse_integer(text: str) -> int:
        if not (text.isdecimal() and minimum <= int(text) <= maximum):
            raise argparse.ArgumentTypeError(f"expected a whole number from {minimum} to {maximum}")
        return int(text)

    return parse_integer


def _parse_worker_count(text: str) -> int | str:
    return text if text == "auto" else _make_integer_parser(1, 10_000)(text)


def _parse_side(text: str) -> int:
    return {"first": 1, "second": 2}.get(text) or _make_integer_parser(1, 8)(text)


def _add_count_option(
    command: argparse.ArgumentParser, flag: str, default: int, description: str, minimum: int = 1
) -> None:
    command.add_argument(
        flag,
        type=_make_integer_parser(minimum, MAX_COUNT),
        default=default,
        metavar="N",
        help=f"{description} (default {default})",
    )


def _add_search_options(command: argparse.ArgumentParser, default_text: str) -> None:
    command.add_argument(
        "--simulations",
        type=_make_integer_parser(0, MAX_COUNT),
        metavar="N",
        help=f"a trained player's simulations per move (default {default_text}; 0: no search)",
    )
    command.add_argument("--seed", type=_make_integer_parser(0, 2**63), default=0)


def _add_player_arguments(command: argparse.ArgumentParser, **metavars: str) -> None:
    """Add a positional PLAYER for each key of `metavars`, and the options that configure them.

    Only the first PLAYER is required.
    """
    for index, (name, metavar) in enumerate(metavars.items()):
        command.add_argument(name, nargs="?" if index else None, metavar=metavar, help=PLAYER_HELP)
    command.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="e.g. env.komi=5.5")
    command.add_argument("--env", help="the game, if no player determines it")
    command.add_argument(
        "--timeout",
        type=_make_integer_parser(1, MAX_COUNT),
        default=60,
        metavar="SECONDS",
        help="the timeout for each response of a gtp: engine (default 60)",
    )
    _add_search_options(command, "400")


def _add_training_commands(add_command: _AddCommand) -> None:
    train = add_command("train", "train:train_player", "train a new player")
    train.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="e.g. env=tictactoe")
    train.add_argument("--cfg", action="store_true", help="print every setting and do not train")
    train.add_argument("-m", "--multirun", action="store_true", help="sweep, as in seed=0,1,2")

    resume = add_command("resume", "train:resume_training", "continue or extend a run")
    resume.add_argument("run", metavar="RUN")
    resume.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="e.g. stop.minutes=10")

    evaluate = add_command(
        "eval", "evaluate:evaluate_run", "measure a run's return, or rate its checkpoints"
    )
    evaluate.add_argument("run", metavar="RUN")
    _add_count_option(evaluate, "--episodes", 100, "episodes to play in an environment")
    evaluate.add_argument(
        "--video", type=Path, metavar="FILE", help="record one episode of an environment as MP4"
    )
    evaluate.add_argument(
        "--games",
        type=_make_integer_parser(1, MAX_COUNT),
        metavar="N",
        help="games in each match (default 20; 100 in a one-player game; "
        "400 for a player without search)",
    )
    _add_count_option(evaluate, "--checkpoints", 8, "the maximum number of checkpoints to rate")
    evaluate.add_argument(
        "--anchor",
        metavar="PLAYER",
        help="the opponent of the checkpoints (default: as in training)",
    )
    _add_search_options(evaluate, "as in training")


def _add_player_commands(add_command: _AddCommand) -> None:
    match = add_command(
        "match",
        "match:run_match",
        "play a match between as many players as the game has, or a tournament between more",
    )
    _add_player_arguments(match, first="A", second="B")
    _add_count_option(match, "--games", 100, "games in each match")
    match.add_argument(
        "--sprt",
        nargs=2,
        type=float,
        metavar=("ELO0", "ELO1"),
        help="stop a pair once a sequential test decides between these Elo differences",
    )
    match.add_argument(
        "--processes",
        type=_make_integer_parser(1, 1024),
        metavar="N",
        help="the number of processes that play (default: up to one for each core)",
    )
    match.add_argument("--save", type=Path, metavar="FILE", help="save the games as JSON Lines")
    match.add_argument("--sgf", type=Path, metavar="DIR", help="save games of Go in this directory")

    analyze = add_command(
        "analyze", "analyze:analyze_positions", "search positions from stdin, one per line"
    )
    _add_player_arguments(analyze, player="PLAYER")

    gtp = add_command("gtp", "gtp:run_gtp", "run as a Go engine that speaks GTP 2")
    _add_player_arguments(gtp, player="PLAYER")

    play = add_command("play", "play:run_play", "play against a player, in a terminal or a browser")
    _add_player_arguments(play, player="PLAYER")
    play.set_defaults(seed=None)  # Each game gets other dice and cards.
    play.add_argument(
        "--side", type=_parse_side, default=1, help="your seat: first (default), second, or 1 to 8"
    )
    play.add_argument("--watch", action="store_true", help="let the player take your seat too")
    play.add_argument("--web", action="store_true", help="serve a board on 127.0.0.1")
    play.add_argument(
        "--port", type=_make_integer_parser(0, 65_535), help="default 8420, or a free port"
    )
    play.add_argument("--no-browser", action="store_true", help="do not open the page")


def _add_cluster_commands(add_command: _AddCommand) -> None:
    submit = add_command("submit", "submit:submit_job", "train on a cluster, as a Ray job")
    submit.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as for train")
    submit.add_argument("--resume", metavar="RUN", help="continue this run on the head node")
    submit.add_argument("--no-wait", action="store_true", help="do not follow the job's log")
    submit.add_argument(
        "--address", default=os.environ.get("RAY_ADDRESS"), metavar="URL", help=ADDRESS_HELP
    )

    status = add_command("status", "live:show_status", "show the status of a live or finished run")
    scale = add_command("scale", "live:scale_workers", "change the number of a live run's workers")
    stop = add_command("stop", "live:stop_run", "save and end a live run")
    fetch = add_command("fetch", "live:fetch_run", "copy a run's player and metrics from a cluster")
    for command in (status, scale, stop, fetch):
        command.add_argument("run", metavar="RUN")
        command.add_argument("--address", metavar="URL", help=ADDRESS_HELP)
        # Set in the job that runs the command on the head node for a remote caller.
        command.add_argument("--for-caller", action="store_true", help=argparse.SUPPRESS)
    scale.add_argument("workers", type=_parse_worker_count, metavar="N", help="a number, or auto")
    fetch.add_argument("--to", metavar="DIR", help="the output directory (default: under runs/)")

    doctor = add_command("doctor", "doctor:run_doctor", "check this machine, or a cluster's nodes")
    doctor.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="run_dir, mirror or redis.*, as for train"
    )
    doctor.add_argument("--address", metavar="URL", help=ADDRESS_HELP)
    doctor.add_argument("--for-caller", action="store_true", help=argparse.SUPPRESS)
    doctor.add_argument("--requirement", action="append", help=argparse.SUPPRESS)


def _add_file_commands(add_command: _AddCommand) -> None:
    report = add_command(
        "report", "report:write_report", "write an HTML page about one or more runs"
    )
    report.add_argument("runs", nargs="+", metavar="RUN", help="a run, or a directory of runs")
    report.add_argument("-o", "--out", type=Path, metavar="FILE", help="default RUN/report.html")
    _add_count_option(
        report, "--games", 20, "games for each pairing of checkpoints; 0 plays none", minimum=0
    )

    export = add_command(
        "export", "export:export_player", "write a run's network, table or games to a file"
    )
    export.add_argument("run", metavar="RUN")
    formats = export.add_mutually_exclusive_group(required=True)
    formats.add_argument("--onnx", type=Path, metavar="FILE", help="for a network")
    formats.add_argument("--npz", type=Path, metavar="FILE", help="for a table")
    formats.add_argument(
        "--games", type=Path, metavar="FILE", help="self-play games, as .jsonl, .npz or .sgf"
    )

    check_game = add_command("check-game", "check_game:check_game", "test a user-defined game")
    check_game.add_argument("game", metavar="FILE.py", help="or any game that env= can name")
    check_game.add_argument("overrides", nargs="*", metavar="env.KEY=VALUE")
    _add_count_option(check_game, "--games", 300, "random games to play")

    records = add_command(
        "records", "records:check_records", "check JSON Lines or SGF files of games"
    )
    records.add_argument("paths", nargs="+", metavar="PATH")
    records.add_argument("--env", help="the game of a .jsonl file, if it is not built in")


def build_parser() -> argparse.ArgumentParser:
    parser = _OneLineErrorParser(prog="randori", description="Distributed self-play training.")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add_command(name: str, handler: str, summary: str) -> argparse.ArgumentParser:
        command = subparsers.add_parser(name, help=summary, description=summary)
        if name != "gtp":
            command.add_argument("--json", action="store_true", help="write the result as JSON")
        command.add_argument(
            "--trust-code", action="store_true", help="run the Python code in an untrusted run"
        )
        command.set_defaults(handler=handler)
        return command

    _add_training_commands(add_command)
    _add_player_commands(add_command)
    _add_cluster_commands(add_command)
    _add_file_commands(add_command)
    return parser
