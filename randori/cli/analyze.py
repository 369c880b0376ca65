"""`randori analyze`: one line of output for each position on stdin, in order."""

import json
import logging
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from randori.arena import analysis
from randori.arena.analysis import (
    NO_LEGAL_MOVE_ERROR,
    convert_position,
    name_outcomes,
    require_player_turn,
)
from randori.arena.player import Player
from randori.cli.players import open_command_players
from randori.core.errors import RandoriError
from randori.core.stdin_reader import StdinReader
from randori.games.game import Game

log = logging.getLogger(__name__)

MAX_BATCH_SIZE = 1024
BATCH_TIMEOUT_SECONDS = 0.05
MAX_PRINTED_MOVES = 5

_Batch = dict[int, str]  # The text of each input line, by line number.
_Result = dict[str, Any]  # The JSON object for one input line.


def _read_batches() -> Iterator[_Batch]:
    """A batch also ends when input pauses, so that an interactive caller gets each result."""
    reader = StdinReader()
    batch: _Batch = {}
    for line_number, text in enumerate(reader, 1):
        batch[line_number] = text
        if len(batch) == MAX_BATCH_SIZE or not reader.is_ready(BATCH_TIMEOUT_SECONDS):
            yield batch
            batch = {}
    yield batch


def _analyze_batch(game: Game, player: Player, batch: _Batch) -> list[_Result]:
    results: dict[int, _Result] = {}
    positions = {}
    for line_number, text in batch.items():
        position = None
        try:
            position = convert_position(game, text)
            positions[line_number] = require_player_turn(position)
        except RandoriError as error:
            results[line_number] = {"line": line_number, "error": str(error)}
            if position and position.is_chance:
                results[line_number]["outcomes"] = name_outcomes(position)
    analyses = analysis.analyze_positions(player, list(positions.values()))
    for line_number, result in zip(positions, analyses, strict=True):
        results[line_number] = result or {"line": line_number, "error": NO_LEGAL_MOVE_ERROR}
    return [results[line_number] for line_number in batch]


def _format_result(result: _Result) -> str:
    if "error" in result:
        return "-"
    policy = result["policy"]
    top_moves = sorted(policy, key=policy.get, reverse=True)[:MAX_PRINTED_MOVES]
    policy_text = "  ".join(f"{move}: {policy[move]:.0%}" for move in top_moves)
    value_text = "unknown" if result["value"] is None else f"{result['value']:+.2f}"
    return f"move {result['move']}  value {value_text}  policy  {policy_text}"


def analyze_positions(options: Namespace) -> int:
    exit_status = 0
    with open_command_players(options, options.player) as (game, (player,)):
        for batch in _read_batches():
            for result in _analyze_batch(game, player, batch):
                if "error" in result:
                    log.error("line %(line)d: %(error)s", result)
                    exit_status = 1
                print(json.dumps(result) if options.json else _format_result(result))
            sys.stdout.flush()
    return exit_status
