"""`randori records`: statistics of recorded games, and the reasons why some cannot be used."""

import json
from argparse import Namespace
from collections import Counter

import numpy as np

from randori.core.errors import RandoriError
from randori.games.go.sgf.corpus import describe_skipped, read_games
from randori.games.json_lines import is_json_lines_path
from randori.games.position import find_winner

MAX_PRINTED_VALUES = 8


def _format_counts(counts: Counter[str]) -> str:
    most_common = counts.most_common(MAX_PRINTED_VALUES)
    return ", ".join(f"{value} ({count:,})" for value, count in most_common)


def _check_json_lines(options: Namespace) -> int:
    """Replay the games as `records=` would. The game's settings are those of the first record."""
    # These imports are slow, and SGF files do not need them.
    from randori.arena.game_selection import build_game, describe_game
    from randori.conf import compose, records
    from randori.runs.record_import import RecordReader
    from randori.runs.scores import format_number

    if not all(map(is_json_lines_path, options.paths)):
        raise RandoriError("give either .jsonl files or SGF, not both")
    first_path = options.paths[0]
    section = compose.compose_env_section(options.env or records.find_recorded_env(first_path), {})
    default_game = build_game(section)
    recorded_settings = records.read_first_record(first_path).settings
    shared_keys = recorded_settings.keys() & default_game.rule_settings.keys()
    game = build_game(section | {key: recorded_settings[key] for key in shared_keys})
    reader = RecordReader(game)
    winner_counts = Counter[int | None]()
    total_returns = np.zeros(game.player_count)
    for training_game in reader.read_games(options.paths):
        winner_counts[find_winner(training_game.returns.tolist())] += 1
        total_returns += training_game.returns
    counts = {key: reader.counts[key] for key in ("games", "moves", "without_targets", "skipped")}
    wins = [winner_counts[player] for player in range(game.player_count)]
    results: dict[str, object] = {}
    lines = []
    if game.player_count > 1:
        results = {"wins": wins, "draws": winner_counts[None]}
        counts_by_side = Counter(dict(zip(game.sides, wins, strict=True)))
        counts_by_side["draw"] = winner_counts[None]
        lines.append(f"Winners: {_format_counts(+counts_by_side)}")
    if game.has_scores:
        mean_scores = (total_returns / counts["games"]).tolist()
        results["mean_scores"] = mean_scores
        lines.append(f"Mean scores: {', '.join(map(format_number, mean_scores))}")
    if options.json:
        print(json.dumps({"game": game.name} | counts | results))
        return 0
    print("{games:,} usable games, with {moves:,} moves".format(**counts))
    print(f"Game: {describe_game(game)}", *lines, sep="\n")
    if counts["without_targets"]:
        print("{without_targets:,} further self-play games have no policy target".format(**counts))
    if counts["skipped"]:
        print(f"Skipped {reader.describe_skipped()}")
    return 0


def check_records(options: Namespace) -> int:
    if any(map(is_json_lines_path, options.paths)):
        return _check_json_lines(options)
    size_counts = Counter[str]()
    komi_counts = Counter[str]()
    winner_counts = Counter[str]()
    skipped_counts = Counter[str]()  # By reason.
    example_files: dict[str, str] = {}  # The first file that was skipped for each reason.
    move_count = 0
    for file_name, game in read_games(options.paths):
        if options.json:
            result = {
                "file": file_name,
                "size": game.size,
                "komi": game.komi,
                "moves": game.move_count,
                "winner": game.result.winner,
                "problem": game.error,
            }
            print(json.dumps(result))
        if game.error:
            skipped_counts[game.error] += 1
            example_files.setdefault(game.error, file_name)
            continue
        move_count += game.move_count
        size_counts[f"{game.size}x{game.size}"] += 1
        komi_counts["unknown" if game.komi is None else f"{game.komi:g}"] += 1
        winner_counts[game.result.winner or "unknown"] += 1

    if not (size_counts or skipped_counts):
        raise RandoriError("no usable game: found no .sgf files")
    if options.json:  # Each skipped game's line has given the reason.
        return 0
    if not size_counts:
        raise RandoriError(f"no usable game: skipped {describe_skipped(skipped_counts)}")
    print(f"{size_counts.total():,} usable games, with {move_count:,} moves")
    print(f"Boards: {_format_counts(size_counts)}")
    print(f"Komi: {_format_counts(komi_counts)}")
    print(f"Winners: {_format_counts(winner_counts)}")
    for reason, count in skipped_counts.most_common():
        print(f"Skipped {count:,} for {reason}, such as {example_files[reason]!r}")
    return 0
