"""The base class of games whose positions are Python objects.

A state holds the actions so far. Its object is found in a cache, or else is rebuilt by replay.
"""

import random
import struct
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import kernel, sample_uint64
from randori.games.game import Game
from randori.games.rules import (
    CHANCE,
    DRAWN,
    HEADER,
    MOVER,
    PLY,
    RESULT,
    SCORED,
    SCORES,
    WON_BY,
    Rules,
)

# After the header and the scores, a state holds the actions so far as int16, and then these fields.
KEYFRAME_HASH = -2  # HISTORY_HASH at the latest ply that is a multiple of KEYFRAME_INTERVAL.
HISTORY_HASH = -1  # A hash of the actions so far.

KEYFRAME_INTERVAL = 16
MAX_CACHED_OBJECTS = 16_384  # In each of a cache's two generations.
MAX_ACTIONS = int(np.iinfo(np.int16).max)

_write_action = struct.Struct("h").pack_into


@kernel
def get_history_hash(state: Array) -> Any:
    return np.uint64(state[HISTORY_HASH])


class ObjectCache(dict[int, Any]):
    """Objects by history hash. It retains those in recent use, and gives None for any other."""

    def __init__(self) -> None:
        self._older: dict[int, Any] = {}

    def __missing__(self, history_hash: int) -> Any:
        position = self._older.get(history_hash)
        if position is not None:
            self.add(history_hash, position)
        return position

    def add(self, history_hash: int, position: Any) -> None:
        if len(self) >= MAX_CACHED_OBJECTS:
            self._older = self.copy()
            self.clear()
        self[history_hash] = position


class ObjectAdapter(Game):
    """A game whose positions are Python objects.

    A subclass sets the game's sizes and then calls `__init__`. A cached object is never modified.
    """

    def __init__(self, initial_object: Any, has_rewards: bool) -> None:
        """`has_rewards` is true if the scores can change before the game ends."""
        self._initial_object = initial_object
        self._has_rewards = has_rewards
        self._action_field = HEADER + self.player_count * self.has_scores
        self.state_size = self._action_field + (self.max_moves + 3) // 4 - KEYFRAME_HASH
        self._write_scores = struct.Struct(f"{self.player_count}d").pack_into
        self._random = random.Random()
        # The distribution of the latest chance state, which `legal` and `chance` read in turn.
        self._latest_distribution: tuple[int | None, Mapping[int, float]] = None, {}
        self.clear_caches()
        self.rules = Rules(
            self._play_action,
            self._write_legal_actions,
            self._write_observation,
            key=get_history_hash,
            chance=self._write_probabilities,
            playout=self._run_playout,
        )

    @abstractmethod
    def _copy_object(self, position: Any) -> Any: ...

    @abstractmethod
    def _apply_action(self, position: Any, action: int) -> Any:
        """Return the position after an action or an outcome. It may be `position`, modified."""

    @abstractmethod
    def _get_player(self, position: Any) -> int | None:
        """Return the player to move, CHANCE, or None if the game has ended."""

    @abstractmethod
    def _get_scores(self, position: Any) -> Sequence[float]:
        """Return each player's total. Without `has_scores`, only their order matters."""

    @abstractmethod
    def _list_actions(self, position: Any) -> Sequence[int]:
        """Return a player's legal actions, in ascending order."""

    @abstractmethod
    def _get_distribution(self, position: Any) -> Mapping[int, float]:
        """Return the probability of each possible outcome of a chance position."""

    @abstractmethod
    def _encode_object(self, position: Any, player: int, planes: Array) -> None:
        """Write the observation of `player` to the zeroed `planes`."""

    def clear_caches(self) -> None:
        self._objects = ObjectCache()
        # Keyframes outlast other objects, so that the learner's old positions need a short replay.
        self._keyframes = ObjectCache()

    @cached_property
    def _initial_state(self) -> Array:
        state = np.zeros(self.state_size, np.int64)
        self._write_status(self._initial_object, state)
        return state

    def start(self, count: int, variants: Array | None = None) -> Array:
        return np.tile(self._initial_state, (count, 1))

    def get_object(self, state: Array) -> Any:
        """Return the position of `state` as an object, which the caller must not modify."""
        position = self._objects[state.item(HISTORY_HASH)]
        return self._rebuild_object(state) if position is None else position

    def _rebuild_object(self, state: Array) -> Any:
        ply = state.item(PLY)
        keyframe_ply = ply - ply % KEYFRAME_INTERVAL
        actions = np.ascontiguousarray(state[self._action_field :]).view(np.int16)
        keyframe = self._keyframes[state.item(KEYFRAME_HASH)]
        if keyframe is None:
            keyframe = self._replay_actions(self._initial_object, actions[:keyframe_ply])
            self._keyframes.add(state.item(KEYFRAME_HASH), keyframe)
        position = self._replay_actions(keyframe, actions[keyframe_ply:ply])
        self._objects.add(state.item(HISTORY_HASH), position)
        return position

    def _replay_actions(self, position: Any, actions: Array) -> Any:
        position = self._copy_object(position)
        for action in actions.tolist():
            position = self._apply_action(position, action)
        return position

    def _write_status(self, position: Any, state: Array) -> None:
        """Write MOVER, RESULT and the scores of `position` to `state`."""
        player = self._get_player(position)
        if player is None:
            self._write_result(self._get_scores(position), state)
            return
        state[MOVER] = player
        if self._has_rewards:
            self._write_scores(state, 8 * SCORES, *self._get_scores(position))

    def _write_result(self, scores: Sequence[float], state: Array) -> None:
        if self.has_scores:
            self._write_scores(state, 8 * SCORES, *scores)
            state[RESULT] = SCORED
        else:
            state[RESULT] = DRAWN if scores[0] == scores[1] else WON_BY + (scores[1] > scores[0])

    def _play_action(self, state: Array, action: int) -> None:
        position = self._apply_action(self._copy_object(self.get_object(state)), action)
        ply = state.item(PLY)
        history_hash = hash((state.item(HISTORY_HASH), action, 1))
        self._objects.add(history_hash, position)
        _write_action(state, 8 * self._action_field + 2 * ply, action)
        state[HISTORY_HASH] = history_hash
        state[PLY] = ply + 1
        if (ply + 1) % KEYFRAME_INTERVAL == 0:
            state[KEYFRAME_HASH] = history_hash
            self._keyframes.add(history_hash, position)
        self._write_status(position, state)

    def _get_state_distribution(self, state: Array) -> Mapping[int, float]:
        history_hash = state.item(HISTORY_HASH)
        if self._latest_distribution[0] != history_hash:
            self._latest_distribution = history_hash, self._get_distribution(self.get_object(state))
        return self._latest_distribution[1]

    def list_options(self, state: Array) -> Sequence[int]:
        """Return the legal actions of an unfinished state, or its outcomes, in ascending order."""
        if state.item(MOVER) == CHANCE:
            return sorted(self._get_state_distribution(state))
        return self._list_actions(self.get_object(state))

    def _write_legal_actions(self, state: Array, actions: Array) -> int:
        options = self.list_options(state)
        actions[: len(options)] = options
        return len(options)

    def _write_probabilities(self, state: Array, outcomes: Array, probabilities: Array) -> None:
        distribution = self._get_state_distribution(state)
        probabilities[:] = [distribution[outcome] for outcome in outcomes.tolist()]

    def _write_observation(self, state: Array, planes: Array) -> None:
        self._encode_object(self.get_object(state), state.item(MOVER), planes)

    def _run_playout(self, state: Array, rng_state: Array) -> None:
        self._random.seed(int(sample_uint64(rng_state)))
        sample_uniform = self._random.random
        position = self._copy_object(self.get_object(state))
        for _ in range(self.max_moves - state.item(PLY)):
            player = self._get_player(position)
            if player is None:
                break
            if player == CHANCE:
                action = select_outcome(self._get_distribution(position), sample_uniform())
            else:
                actions = self._list_actions(position)
                action = actions[int(sample_uniform() * len(actions))]
            position = self._apply_action(position, action)
        state[RESULT] = DRAWN  # At the move cap. `_write_status` overwrites it otherwise.
        self._write_status(position, state)


def select_outcome(distribution: Mapping[int, float], quantile: float) -> int:
    """Return the outcome at which the cumulative probability exceeds `quantile`."""
    for outcome, probability in distribution.items():
        quantile -= probability
        if quantile < 0:
            return outcome
    return outcome  # Rounding has left the probabilities' sum below `quantile`.
