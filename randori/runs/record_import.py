"""Converts JSON Lines files of games to the compact arrays that the `distill` stage samples."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from randori.algorithms.distillation.corpus import CorpusPacker
from randori.algorithms.zero.experience import GAME_DTYPE, get_move_dtype
from randori.core.arrays import Array, Arrays
from randori.core.errors import RandoriError
from randori.games import json_lines
from randori.games.game import Game
from randori.games.json_lines import RecordedGame
from randori.games.rules import CHANCE, DRAWN, MOVER, ONGOING, RESULT, WON_BY
from randori.runs.column_spool import encode_safetensors
from randori.runs.files import write_atomically

log = logging.getLogger(__name__)

MOVES_PER_BATCH = 4096
MAX_REPORTED_LINES = 3
SCORE_TOLERANCE = 1e-3  # Relative and absolute, between recorded returns and the rules' scores.


class TrainingGame(NamedTuple):
    """One recorded game, as arguments of `pack_games`."""

    moves: Array  # `get_move_dtype` [moves]
    summary: Array  # GAME_DTYPE [1]
    is_self_play: bool
    returns: Array  # float64 [player_count]


def _select_result(game: Game, record: RecordedGame, final_state: Array) -> int:
    """Return the rules' result, or the record's if the game is unfinished or has a referee."""
    rule_result = int(final_state[RESULT])
    if game.has_scores and rule_result == ONGOING:
        raise RandoriError("the game is unfinished, and only the rules can give its scores")
    if record.returns is None:
        if rule_result == ONGOING:
            raise RandoriError("the game is unfinished and has no returns")
        return rule_result
    if len(record.returns) != game.player_count:
        raise RandoriError("returns must have one entry for each player")
    if game.has_scores:
        scores = game.get_returns(final_state[None])[0]
        if not np.allclose(record.returns, scores, SCORE_TOLERANCE, SCORE_TOLERANCE):
            raise RandoriError(f"returns contradicts the rules, which give {scores.tolist()}")
        return rule_result
    first_return, second_return = record.returns
    result = DRAWN if first_return == second_return else WON_BY + (second_return > first_return)
    if rule_result not in (ONGOING, result) and game.referee is None:
        raise RandoriError("returns contradicts the rules")
    return result


def _write_policies(game: Game, record: RecordedGame, states: Array, moves: Array) -> None:
    """Without `policies`, the target is the move that was played, unless it was random."""
    policies = moves["policy"]
    if record.policies is None:
        plies = np.flatnonzero(~moves["random"])
        policies[plies, moves["action"][plies]] = 1
        return
    for ply, policy in enumerate(record.policies):
        if policy and states[ply, MOVER] != CHANCE:
            actions = [game.parse_at(states[ply], name) for name in policy]
            policies[ply, actions] = list(policy.values())
    if policies[~game.legal(states)].any():
        raise RandoriError("a policy has an illegal move")
    totals = policies.sum(axis=1, keepdims=True)
    np.divide(policies, totals, out=policies, where=totals > 0)


def convert_record(game: Game, record: RecordedGame) -> TrainingGame:
    """Raise `RandoriError` if `record` is not a legal game of `game` with a result and a target."""
    actions, states = json_lines.replay_record(game, record)
    result = _select_result(game, record, states[-1])
    moves: Array = np.zeros(len(actions), get_move_dtype(game))
    moves["action"] = actions
    if not all(0 <= ply < len(actions) for ply in record.random_plies):
        raise RandoriError("random_plies has an index that is out of range")
    movers = states[:-1, MOVER]
    moves["random"] = movers == CHANCE
    moves["random"][record.random_plies] = True
    values = np.array(record.values or np.nan, np.float64)
    max_value = float(np.finfo(np.float32).max) if game.has_scores else 1
    if (np.abs(values) > max_value).any():
        raise RandoriError(f"values must be from -{max_value:g} to {max_value:g}")
    # Where a move has no value, the game's result takes its place in the λ-return.
    states[-1, RESULT] = result
    returns = game.get_returns(states[-1:])[0]
    moves["value"] = np.where(np.isnan(values), returns[movers], values)
    moves["value"][movers == CHANCE] = 0  # A record has no advantages of outcomes.
    _write_policies(game, record, states[:-1], moves)
    if not moves["policy"].any():
        raise RandoriError("the game has no move to learn from")
    summary: Array = np.zeros(1, GAME_DTYPE)
    summary["lengths"] = len(actions)
    summary["results"] = result
    summary["variants"] = record.variant
    return TrainingGame(moves, summary, record.weights is not None, returns)


class RecordReader:
    """A reader of the usable games in JSON Lines files. It counts the lines that it skips."""

    def __init__(self, game: Game) -> None:
        self._game = game
        self.counts = Counter[str]()  # Of "games", "moves", "without_targets" and "skipped".
        self._errors: list[str] = []  # Of the first MAX_REPORTED_LINES skipped lines.

    def read_games(self, paths: Sequence[str]) -> Iterator[TrainingGame]:
        for path in paths:
            for line_number, line in json_lines.read_lines(path):
                try:
                    record = json_lines.decode_record(line)
                    if record.weights and record.policies and not any(record.policies):
                        self.counts["without_targets"] += 1  # This is normal in self-play.
                        continue
                    training_game = convert_record(self._game, record)
                except RandoriError as error:
                    self.counts["skipped"] += 1
                    if len(self._errors) < MAX_REPORTED_LINES:
                        self._errors.append(f"line {line_number} of {path}: {error}")
                    continue
                self.counts.update(games=1, moves=len(training_game.moves))
                yield training_game
        if not self.counts["games"]:
            raise RandoriError(f"no usable game: skipped {self.describe_skipped(max_count=1)}")

    def describe_skipped(self, max_count: int = MAX_REPORTED_LINES) -> str:
        if not self._errors:
            return "none"
        return f"{self.counts['skipped']:,} ({'; '.join(self._errors[:max_count])})"


def _pack_batches(game: Game, training_games: Iterator[TrainingGame]) -> Iterator[Arrays]:
    packer = CorpusPacker(game)
    while True:
        batch: list[TrainingGame] = []
        move_count = 0
        while move_count < MOVES_PER_BATCH and (training_game := next(training_games, None)):
            batch.append(training_game)
            move_count += len(training_game.moves)
        if not batch:
            return
        moves, summaries, self_play_flags, _ = zip(*batch, strict=True)
        yield packer.pack_batch(
            np.concatenate(moves), np.concatenate(summaries), np.array(self_play_flags)
        )


def import_records(paths: Sequence[str], game: Game, output_path: Path) -> None:
    """Write the usable games in `paths` to a safetensors file, one batch at a time."""
    reader = RecordReader(game)
    batches = _pack_batches(game, reader.read_games(paths))
    write_atomically(output_path, encode_safetensors(batches, output_path.parent))
    game_count = reader.counts["games"] + reader.counts["without_targets"]
    log.warning("read %s games; skipped %s", f"{game_count:,}", reader.describe_skipped())
