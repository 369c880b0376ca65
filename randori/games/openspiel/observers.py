"""Encodes what one player knows of an OpenSpiel state, from its tensor or else from its text."""

import math
import re
import zlib
from typing import Any, Protocol

import numpy as np

from randori.core.arrays import Array
from randori.games.openspiel.layouts import reshape_tensor, select_layout
from randori.games.openspiel.loading import import_pyspiel

TEXT_FEATURE_COUNT = 1024
MAX_GRID_COLUMNS = 32  # In a longer line of text, a character's column is not a feature.


class Observer(Protocol):
    shape: tuple[int, ...]  # Planes, rows, columns.
    description: str  # The source of the planes, for an exported model's metadata.

    def encode_state(self, spiel_state: Any, player_id: int) -> Array:
        """Return an array of `shape`, which the next call may overwrite."""


class TensorObserver:
    """An observer that reads OpenSpiel's tensor from a shared buffer, not from a Python list."""

    def __init__(
        self, game: Any, turn_based_game: Any, has_perfect_recall: bool, arranges_board: bool
    ) -> None:
        from open_spiel.python import observation  # An optional dependency.

        if has_perfect_recall:
            shape = game.information_state_tensor_shape()
            observation_type = import_pyspiel().IIGObservationType(perfect_recall=True)
        else:
            shape = game.observation_tensor_shape()
            observation_type = None
        source = "information_state_tensor" if has_perfect_recall else "observation_tensor"
        self.description = f"{source}(current player), reshaped"
        self._observation = observation.make_observation(turn_based_game, observation_type)
        # The turn-based form of a simultaneous game puts the players' indices before the tensor.
        self._tensor = self._observation.tensor[-math.prod(shape) :]
        self._arrange = select_layout(game, shape) if arranges_board else reshape_tensor(shape)
        self.shape = self._arrange(self._tensor).shape

    def encode_state(self, spiel_state: Any, player_id: int) -> Array:
        self._observation.set_from(spiel_state, player_id)
        return self._arrange(self._tensor)


class TextObserver:
    """An observer for a game with no tensor. It hashes the words and characters of a string."""

    shape: tuple[int, ...] = TEXT_FEATURE_COUNT, 1, 1

    def __init__(self, has_perfect_recall: bool) -> None:
        self._source = "information_state_string" if has_perfect_recall else "observation_string"
        self.description = f"features hashed from {self._source}(current player)"

    def encode_state(self, spiel_state: Any, player_id: int) -> Array:
        features = []
        for row, line in enumerate(getattr(spiel_state, self._source)(player_id).splitlines()):
            features += [f"{row} {word}" for word in re.findall(r"[^\s,;]+", line)]
            features += [
                f"{row},{column},{mark}" for column, mark in enumerate(line[:MAX_GRID_COLUMNS])
            ]
        planes = np.zeros(self.shape, np.float32)
        planes[[zlib.crc32(feature.encode()) % TEXT_FEATURE_COUNT for feature in features]] = 1
        return planes


def create_observer(
    game: Any, turn_based_game: Any, has_hidden_information: bool, arranges_board: bool
) -> Observer:
    """Select the information-state tensor, the observation tensor or a string of `game`."""
    game_type = game.get_type()
    has_perfect_recall = game_type.provides_information_state_tensor and (
        has_hidden_information or not game_type.provides_observation_tensor
    )
    if has_perfect_recall or game_type.provides_observation_tensor:
        return TensorObserver(game, turn_based_game, has_perfect_recall, arranges_board)
    # An information-state string grows with the game, until its features fill every bucket.
    return TextObserver(has_perfect_recall=not game_type.provides_observation_string)
