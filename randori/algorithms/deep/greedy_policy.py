"""The greedy policy of trained networks, which runs without PyTorch."""

import numpy as np

from randori.algorithms.base import Policy
from randori.algorithms.deep.inference import load_submodules
from randori.algorithms.epsilon_greedy import select_greedy_actions
from randori.core.arrays import Array, Arrays
from randori.envs.environment import Environment
from randori.envs.spaces import Vectors


def _compute_softmax(logits: Array) -> Array:
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=1, keepdims=True))


class GreedyNetworkPolicy(Policy):
    """A policy that runs the ONNX graphs in `weights`, one for each trained submodule."""

    encoding: Vectors

    def __init__(self, environment: Environment, weights: Arrays) -> None:
        self.encoding = Vectors(environment.observation_space)
        self._actions = environment.actions
        self._submodules = load_submodules(self.encoding, weights)

    def usual_masks(self, observations: Array) -> Array | None:
        return self.encoding.extract_masks(observations) if self._actions.is_discrete else None

    def actions(self, observations: Array, masks: Array) -> Array:
        name = "policy" if "policy" in self._submodules else "q"
        outputs = self._submodules[name](observations)
        if self._actions.is_discrete:
            return self._actions.select_actions(select_greedy_actions, outputs, masks)
        means, _ = np.hsplit(outputs, 2)
        return means

    def q_values(self, observations: Array) -> Array | None:
        return self._submodules["q"](observations) if "q" in self._submodules else None

    def values(self, observations: Array, masks: Array) -> Array | None:
        """Return the value network's output; or else Σ π(a|s) Q(s,a); or else max Q(s,a)."""
        if "value" in self._submodules:
            return self._submodules["value"](observations)[:, 0]
        if (q_values := self.q_values(observations)) is None:
            return None
        if "policy" not in self._submodules:
            columns = self.actions(observations, masks).reshape(len(q_values), -1)
            return np.asarray(np.take_along_axis(q_values, columns, axis=1).sum(axis=1))
        logits = np.where(masks, self._submodules["policy"](observations), -np.inf)
        boundaries = np.cumsum(self._actions.component_sizes[:-1], dtype=np.int64)
        probabilities = np.hstack(
            [_compute_softmax(part) for part in np.hsplit(logits, boundaries)]
        )
        return np.asarray((probabilities * q_values).sum(axis=1))
