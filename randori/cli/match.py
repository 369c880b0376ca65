"""`randori match`: a match between PLAYERs, or a tournament if they outnumber the seats."""

import json
import logging
import re
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from randori.arena.game_selection import describe_game
from randori.arena.match_batches import order_by_seat
from randori.arena.player_factory import create_player_factory
from randori.arena.sprt import SequentialTest
from randori.arena.tournament import Tournament, TournamentOptions, count_games, play_tournament
from randori.cli.players import parse_player_options
from randori.cli.tables import format_standings, format_table
from randori.core.errors import RandoriError
from randori.core.progress_bar import open_progress_bar
from randori.games import json_lines
from randori.games.capabilities import RecordFormat
from randori.games.game import Game
from randori.games.history import MoveHistory
from randori.games.rules import MOVER
from randori.runs.game_files import create_json_lines_output
from randori.runs.output_files import create_output_file

log = logging.getLogger(__name__)

_Summary = dict[str, Any]


def _is_override(argument: str) -> bool:
    """Whether a positional argument is KEY=VALUE. A sweep's run may be named `seed=1`."""
    return bool(re.match(r"\+*[\w.]+=", argument)) and not Path(argument).exists()


def _save_records(directory: Path, record_format: RecordFormat, tournament: Tournament) -> None:
    """Write one file for each game, numbered after the existing files in `directory`."""
    suffix = record_format.suffix
    used_numbers = [path.stem.removeprefix("game-") for path in directory.glob(f"game-*{suffix}")]
    number = max((int(text) for text in used_numbers if text.isdecimal()), default=0)
    for matchup in tournament.matchups:
        names = [tournament.names[index] for index in matchup.player_indices]
        for game in matchup.games:
            movers = json_lines.replay_actions(tournament.game, game.actions)[:-1, MOVER].tolist()
            history = MoveHistory(list(zip(movers, game.actions, strict=True)))
            data = record_format.encode_game(history, order_by_seat(names, game.seats), game.result)
            number += 1
            create_output_file(directory / f"game-{number:05d}{suffix}", data)


def _format_test(pair: _Summary) -> str:
    test = pair["sprt"]
    game_count = pair["wins"] + pair["draws"] + pair["losses"]
    conclusion = {
        "H0": "accepted H0 (Elo {elo0:+g})",
        "H1": "accepted H1 (Elo {elo1:+g})",
        None: "is undecided between Elo {elo0:+g} and {elo1:+g}",
    }[test["accepted"]]
    template = (
        f"SPRT {conclusion} after {game_count} games: LLR {{llr:+.2f}}, bounds ±{{bound:.2f}}"
    )
    return template.format(**test)


def _format_notes(game: Game, pair: _Summary) -> Iterator[str]:
    if "sprt" in pair:
        yield _format_test(pair)
    if pair["capped"]:
        outcome = "scored as they stood" if game.has_move_cap or game.has_scores else "drawn"
        yield f"{pair['capped']} games reached the cap of {game.max_moves} moves and were {outcome}"
    if pair["disputed"]:
        yield f"In {pair['disputed']} games, the claims about dead pieces gave different winners"


def _format_two_player_match(tournament: Tournament, summary: _Summary) -> Iterator[str]:
    counts = "{wins} wins, {draws} draws, {losses} losses ({distinct_games} distinct games)"
    yield f"{' against '.join(tournament.names)}: {counts.format(**summary)}"
    low, high = summary["elo_interval"]
    yield f"Elo difference {summary['elo']:+.0f} (95% interval {low:+.0f} to {high:+.0f})"


def _format_cross_table(tournament: Tournament, summary: _Summary) -> Iterator[str]:
    """Yield a row for each player, by rating, with its wins, draws and losses against the rest."""
    cells = {}
    for matchup in tournament.matchups:
        first, second = matchup.player_indices
        cells[first, second] = "-".join(map(str, matchup.result_counts))
        cells[second, first] = "-".join(map(str, matchup.result_counts[::-1]))
    ratings = summary["ratings"]
    order = sorted(range(len(ratings)), key=lambda index: -ratings[index]["elo"])
    ranks = [str(rank) for rank in range(1, len(order) + 1)]
    rows = [["", "Player", "Elo", "95% interval", "Points", *ranks]]
    for rank, index in zip(ranks, order, strict=True):
        rating = ratings[index]
        interval = "{:+.0f} to {:+.0f}".format(*rating["interval"]) if index else "anchor"
        points = f"{rating['points']:g}/{rating['games']}"
        results = [cells.get((index, opponent), "") for opponent in order]
        rows.append([rank, rating["player"], f"{rating['elo']:+.0f}", interval, points, *results])
    yield from format_table(rows, left_aligned_column=1)
    yield "Each cell has the wins, draws and losses of its row's player."


def _describe_games(tournament: Tournament, matches: list[_Summary]) -> str:
    game_count = sum(match["games"] for match in matches)
    distinct_count = sum(match["distinct_games"] for match in matches)
    text = f"{game_count} games ({distinct_count} distinct)"
    if tournament.game.player_count == 1:
        return text
    if len(matches) > 1:
        return f"{text} in {len(matches)} matches, with the seats rotated"
    text += ", with the seats rotated"
    seat_count = tournament.game.player_count - len(tournament.names) + 1
    if seat_count > 1:
        text += f"; {tournament.names[-1]} has {seat_count} seats, and its row is their mean"
    return text


def _format_summary(tournament: Tournament, summary: _Summary) -> Iterator[str]:
    matches = summary.get("pairs") or summary.get("matches") or [summary]
    if tournament.game.player_count != 2:
        yield _describe_games(tournament, matches)
    elif len(matches) == 1:
        yield from _format_two_player_match(tournament, summary)
    else:
        yield from _format_cross_table(tournament, summary)
    if standings := summary.get("standings"):
        yield from format_standings("Player", [row["player"] for row in standings], standings)
    for match in matches:
        prefix = f"{' against '.join(match['players'])}: " if "players" in match else ""
        yield from (prefix + note for note in _format_notes(tournament.game, match))


def _list_failures(summary: _Summary) -> list[str]:
    if "pairs" not in summary:
        return list(summary.get("failures", ()))
    return [
        "{} (A) against {} (B), {}".format(*pair["players"], failure)
        for pair in summary["pairs"]
        for failure in pair["failures"]
    ]


def run_match(options: Namespace) -> int:
    arguments = [argument for argument in (options.second, *options.overrides) if argument]
    overrides = [argument for argument in arguments if _is_override(argument)]
    names = [options.first, *(argument for argument in arguments if not _is_override(argument))]
    games_file = create_json_lines_output(options.save) if options.save else None
    test = SequentialTest(*options.sprt) if options.sprt else None
    factory = create_player_factory(names, parse_player_options(options, overrides))
    game = factory.game
    if options.sgf:
        if game.record_format is None:
            raise RandoriError(
                f"--sgf cannot be used: {game.name} has no record format; use --save FILE.jsonl"
            )
        options.sgf.mkdir(parents=True, exist_ok=True)
    tournament_options = TournamentOptions(
        options.games, options.seed, test, options.processes, is_recorded=games_file is not None
    )
    with open_progress_bar("games", count_games(factory, tournament_options)) as report_progress:
        tournament = play_tournament(factory, tournament_options, report_progress)
    summary = tournament.summarize()
    if options.json:
        print(json.dumps(summary, default=str))
    else:
        print(*_format_summary(tournament, summary), f"Game: {describe_game(game)}", sep="\n")
    failures = _list_failures(summary)
    for failure in failures:
        log.error("%s; it is not counted", failure)
    # The games are written last, so that a write error cannot lose the score.
    if games_file:
        games_file.write_chunks(tournament.iterate_record_lines())
    if options.sgf and game.record_format:
        _save_records(options.sgf, game.record_format, tournament)
    return 1 if failures else 0
