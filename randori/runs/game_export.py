"""Converts the self-play games in a run's replay archive to JSON Lines, SGF or training tensors.

Only one replay record is in memory at a time.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from randori.algorithms.zero.algorithm import Zero
from randori.algorithms.zero.experience import ReplayedGames, replay_experience
from randori.core.arrays import Array, Arrays
from randori.core.errors import MalformedMessageError, RandoriError
from randori.games import json_lines
from randori.games.capabilities import GameResult, RecordFormat
from randori.games.position import find_winner
from randori.games.rule_settings import record_rule_settings
from randori.games.rules import CHANCE, MOVER, PLY
from randori.replay.messages import ExperienceMessage, WeightsVersion, decode_message
from randori.runs import game_files
from randori.runs.column_spool import encode_npz
from randori.runs.config import Config
from randori.runs.directory import RunDirectory, locate_player
from randori.runs.output_files import OutputFile


class ExportCounts(NamedTuple):
    """What an export holds."""

    games: int
    total_games: int  # Of the run, at its latest checkpoint.
    positions: int  # With a policy target.


class _GameBatch(NamedTuple):
    """The games of one replay record."""

    games: ReplayedGames
    variants: Array  # int16 [games]
    version: WeightsVersion
    first_game_index: int  # In the export.


class _GameExporter:
    """The reader of one run's archive, which counts the games that it has read."""

    def __init__(self, run: str | Path) -> None:
        self._run_directory = RunDirectory(locate_player(run))
        config_dict = self._run_directory.read_config()
        config = Config.from_dict(config_dict)
        if not isinstance(config.algorithm, Zero):
            raise RandoriError(
                f"{run} has no self-play games: its algorithm is not of the AlphaZero family"
            )
        checkpoint = self._run_directory.load_latest_checkpoint()
        if checkpoint is None:
            raise RandoriError(f"{run} has no self-play games yet")
        self._counters = checkpoint.counters
        self._value_lambda = config.algorithm.learn.value_lambda
        self.game = config.game
        record_rule_settings(self.game, config_dict["env"])
        self._game_count = 0
        self._position_count = 0

    @property
    def counts(self) -> ExportCounts:
        return ExportCounts(self._game_count, self._counters.episodes, self._position_count)

    def _read_batches(self) -> Iterator[_GameBatch]:
        for number, data in self._run_directory.replay_archive.read_messages(1):
            if number > self._counters.cursor:  # A live run has gone on since its checkpoint.
                break
            try:
                message = decode_message(data, ExperienceMessage)
                games = replay_experience(message.experience, self.game)
            except MalformedMessageError:  # The learner has dropped the record too.
                continue
            variants = message.experience.arrays["variants"]
            yield _GameBatch(games, variants, message.weights_version, self._game_count)
            self._game_count += message.experience.episodes
            self._position_count += message.experience.steps
        if not self._game_count:
            raise RandoriError(f"{self._run_directory.path} has no games in replay/")

    def _iterate_games(self) -> Iterator[tuple[_GameBatch, int, slice]]:
        """Yield each game's batch, its index in the batch, and the range of its moves."""
        for batch in self._read_batches():
            ends = batch.games.lengths.cumsum().tolist()
            for index, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
                yield batch, index, slice(start, end)

    def _get_result(self, games: ReplayedGames, index: int) -> GameResult:
        winner = find_winner(games.final_returns[index].tolist())
        if not games.is_played_to_end[index]:
            return GameResult("resignation", winner)
        referee = self.game.referee
        lead = referee.score_position(games.final_states[index]).lead if referee else None
        return GameResult("score", winner, lead)

    def encode_json_lines(self) -> Iterator[bytes]:
        for batch, index, moves in self._iterate_games():
            games = batch.games
            states = games.states[moves]
            # The moves of a random opening were not searched, so they have no value.
            is_opening = np.logical_and.accumulate(games.is_random[moves] & ~games.is_target[moves])
            is_chance = states[:, MOVER] == CHANCE
            values = np.where(is_opening | is_chance, np.nan, games.values[moves])
            record = json_lines.create_record(
                self.game,
                games.actions[moves].tolist(),
                np.vstack([states, games.final_states[index]]),
                self._get_result(games, index),
                variant=int(batch.variants[index]),
                weights={"updates": batch.version.updates, "steps": batch.version.steps},
                random_plies=np.flatnonzero(games.is_random[moves] & ~is_chance).tolist(),
                values=json_lines.format_values(values.tolist()),
                policies=[
                    json_lines.format_policy(self.game, state, policy)
                    for state, policy in zip(states, games.policies[moves], strict=True)
                ],
            )
            yield json_lines.encode_record(record)

    def encode_records(self, record_format: RecordFormat) -> Iterator[bytes]:
        """Yield each game in the game's own format. In SGF, they form a collection."""
        for batch, index, moves in self._iterate_games():
            games = batch.games
            states = np.vstack([games.states[moves], games.final_states[index]])
            replayed_game = json_lines.ReplayedGame(games.actions[moves].tolist(), states)
            history = json_lines.get_history(self.game, replayed_game)
            names = [f"Randori at {batch.version.steps} steps"] * len(self.game.sides)
            yield record_format.encode_game(history, names, self._get_result(games, index))

    def iterate_tensors(self) -> Iterator[Arrays]:
        """Yield the rows of each batch's positions that have a policy target."""
        for batch in self._read_batches():
            games = batch.games
            is_target = games.is_target
            states = games.states[is_target]
            game_indices = games.game_indices[is_target]
            returns = games.final_returns.astype(np.float32)
            policies = games.policies[is_target].astype(np.float32)
            yield {
                "planes": self.game.observe(states),
                "legal_masks": self.game.legal(states),
                "policies": policies / policies.sum(axis=1, keepdims=True),
                "value_targets": games.compute_returns(self._value_lambda)[is_target],
                "search_values": games.values[is_target],
                "returns": returns[game_indices, states[:, MOVER]],
                "actions": games.actions[is_target],
                "plies": states[:, PLY].astype(np.int32),
                "game_indices": batch.first_game_index + game_indices,
                "weights_updates": np.full(len(states), batch.version.updates, np.int64),
            }


def export_games(run: str | Path, path: Path) -> ExportCounts:
    """Write the games in the archive of `run` to `path`, in the format that its suffix selects."""
    exporter = _GameExporter(run)
    record_format = exporter.game.record_format
    suffix = path.suffix.lower()
    if suffix == ".jsonl":
        output_file = game_files.create_json_lines_output(path)
        chunks = exporter.encode_json_lines()
    elif suffix == ".npz":
        output_file = OutputFile(path, game_files.NPZ_FORMAT)
        chunks = encode_npz(exporter.iterate_tensors(), path.parent)
    elif record_format and suffix == record_format.suffix:
        output_file = game_files.create_record_output(path, record_format)
        chunks = exporter.encode_records(record_format)
    else:
        suffixes = [".jsonl", ".npz", *([record_format.suffix] if record_format else [])]
        raise RandoriError(
            f"cannot write {path}: games of {exporter.game.name} are written as "
            f"{' or '.join(suffixes)}"
        )
    output_file.write_chunks(chunks)
    return exporter.counts
