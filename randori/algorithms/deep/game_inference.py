"""Runs a policy and its critic on the observations of a game, without PyTorch."""

import numpy as np

from randori.algorithms.deep.distinct_rows import find_distinct_rows
from randori.algorithms.deep.inference import SubmoduleInference, load_submodules
from randori.algorithms.deep.task_spaces import create_observation_encoding
from randori.core.arrays import Array, Arrays
from randori.games.game import Game


class DistinctRowInference(SubmoduleInference):
    """Evaluates each distinct observation once. A batch of small games has few of them."""

    def __call__(self, observations: Array) -> Array:
        distinct_observations, indices = find_distinct_rows(observations)
        return super().__call__(distinct_observations).take(indices, axis=0)


class GameInference:
    """The inference function of a trained player, from planes to logits and values.

    A value is the score that the mover still expects, or NaN without a value network.
    """

    def __init__(self, game: Game, weights: Arrays) -> None:
        self._submodules = load_submodules(create_observation_encoding(game), weights)

    def __call__(self, planes: Array) -> tuple[Array, Array]:
        observations = planes.reshape(len(planes), -1)
        logits = self._submodules["policy"](observations)
        if "value" not in self._submodules:
            return logits, np.full(len(planes), np.nan, np.float32)
        return logits, self._submodules["value"](observations)[:, 0]
