"""AlphaGo's policies as functions of states, and batches of games between them."""

from collections.abc import Callable, Generator
from typing import NamedTuple, cast

import numpy as np

from randori.algorithms.base import Setup
from randori.algorithms.zero.self_play import sample_actions
from randori.core.arrays import Array, Arrays
from randori.core.jit import create_rng_state
from randori.games.go import rollouts
from randori.games.go.game import Go
from randori.games.go.rules import HASH
from randori.games.rules import DRAWN, NO_ACTION, ONGOING, PLY, RESULT, WON_BY
from randori.inference.factory import Precision, create_inference_function
from randori.networks.shapes import BoardNetwork
from randori.search.search import StateInferenceFunction

type GoSetup = Setup[Go, BoardNetwork]

MASKED_LOGIT = np.float32(-1e4)  # Its softmax probability is 0.


def select_symmetries(game: Go, states: Array) -> Array:
    """Pseudo-random symmetry indices [n], which the learner can recompute from the states."""
    symmetries: Array = states[:, HASH] % len(game.action_maps)
    return symmetries


class GoNetworkPolicy(StateInferenceFunction):
    """A network's policy over sensible moves: it fills no true eye, and passes only if it must."""

    def __init__(self, setup: GoSetup, weights: Arrays, precision: Precision = "auto") -> None:
        self._game = setup.task
        self._network = create_inference_function(
            setup.network, setup.task, weights, setup.hardware, precision
        )

    def infer(self, planes: Array) -> tuple[Array, Array]:
        """Returns the network's logits and its values [n], without the untrained lead."""
        logits, values = self._network(planes)
        return logits, values.reshape(len(logits), -1)[:, 0]

    def __call__(self, states: Array) -> tuple[Array, Array]:
        symmetries = select_symmetries(self._game, states)
        return self.evaluate_planes(self._game.observe(states, symmetries), states, symmetries)

    def evaluate_planes(
        self, planes: Array, states: Array, symmetries: Array
    ) -> tuple[Array, Array]:
        """Evaluates `states`, whose `planes` under `symmetries` are already computed."""
        logits, values = self.infer(planes)
        action_maps = self._game.action_maps[symmetries]
        untransformed_logits = np.take_along_axis(logits, action_maps, axis=1)
        return np.where(
            self._game.get_sensible_action_masks(states), untransformed_logits, MASKED_LOGIT
        ), values


class RolloutPolicy(StateInferenceFunction):
    """A linear softmax policy, whose value of a position is the outcome of one rollout."""

    def __init__(self, weights: Arrays, rng: np.random.Generator) -> None:
        self._weights = weights["weights"]
        self._rng_state = create_rng_state(rng)
        if self._weights.shape != (rollouts.WEIGHT_COUNT,):
            raise ValueError("these are not the weights of a rollout policy")

    def __call__(self, states: Array) -> tuple[Array, Array]:
        return self.compute_logits(states), self.play_out(states)

    def compute_logits(self, states: Array) -> Array:
        probabilities = rollouts.compute_probabilities(states, self._weights)
        logits = np.full_like(probabilities, MASKED_LOGIT)
        return np.log(probabilities, where=probabilities > 0, out=logits)

    def play_out(self, states: Array) -> Array:
        return rollouts.run_rollouts(states.copy(), self._weights, self._rng_state)


def get_black_outcomes(final_states: Array) -> Array:
    """float32 [games]: 1 if Black won, -1 if White won, and 0 for a draw."""
    results = final_states[:, RESULT]
    return np.where(results == DRAWN, 0, np.where(results == WON_BY, 1, -1)).astype(np.float32)


class GameBatch(NamedTuple):
    """A batch of finished games."""

    final_states: Array  # int64 [games, state_size]
    actions: Array  # int16 [games, max_moves], padded with NO_ACTION.
    values: Array  # float16 [games, max_moves]: the current player's estimates.
    probabilities: Array  # float16 [games, max_moves]: of each chosen action.

    def to_arrays(self) -> Arrays:
        """The lengths and the concatenated actions, for an `Experience`."""
        lengths = self.final_states[:, PLY].astype(np.int32)
        return {"lengths": lengths, "actions": self.actions[self.actions != NO_ACTION]}


# Maps states to logits and values.
PolicyValueFunction = Callable[[Array], tuple[Array, Array]]

# Maps states to actions, values, and the probabilities of those actions.
ActionSampler = Callable[[Array], tuple[Array, Array, Array]]


def create_policy_sampler(
    policy: PolicyValueFunction, temperature: float, rng: np.random.Generator
) -> ActionSampler:
    def select_actions(states: Array) -> tuple[Array, Array, Array]:
        logits, values = policy(states)
        action_weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        actions = sample_actions(action_weights, temperature, rng)
        if temperature == 0:
            return actions, values, np.ones(len(states))
        log_ratios = (logits - np.take_along_axis(logits, actions[:, None], axis=1)) / temperature
        return actions, values, 1 / np.exp(log_ratios).sum(axis=1)

    return select_actions


def create_random_sampler(game: Go, rng: np.random.Generator) -> ActionSampler:
    def evaluate_uniformly(states: Array) -> tuple[Array, Array]:
        return np.where(game.get_sensible_action_masks(states), 0, MASKED_LOGIT), np.zeros(
            len(states)
        )

    return create_policy_sampler(evaluate_uniformly, 1, rng)


def play_games(
    game: Go, samplers: list[ActionSampler], policy_indices: Array
) -> Generator[None, None, GameBatch]:
    """Plays a batch of games, and yields after every ply.

    `policy_indices` [games, max_moves] selects from `samplers` the one that makes each move.
    """
    states = game.start(len(policy_indices))
    actions = np.full(policy_indices.shape, NO_ACTION, np.int16)
    values = np.zeros(policy_indices.shape, np.float16)
    probabilities = np.zeros(policy_indices.shape, np.float16)
    for ply in range(game.max_moves):
        is_ongoing = states[:, RESULT] == ONGOING
        if not is_ongoing.any():
            break
        for policy_index, sampler in enumerate(samplers):
            rows = np.flatnonzero(is_ongoing & (policy_indices[:, ply] == policy_index))
            if len(rows):
                sampled = sampler(states[rows])
                actions[rows, ply], values[rows, ply], probabilities[rows, ply] = sampled
                states[rows] = game.play(states[rows], actions[rows, ply])
        yield
    return GameBatch(states, actions, values, probabilities)


def run_to_completion[T](generator: Generator[None, None, T]) -> T:
    """Exhausts `generator`, and returns its return value."""
    while True:
        try:
            next(generator)
        except StopIteration as stop:
            return cast(T, stop.value)
