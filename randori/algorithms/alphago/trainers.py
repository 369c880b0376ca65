"""The trainers of AlphaGo's three networks. Only the learner imports this module and PyTorch."""

import math
from collections import deque
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from randori.algorithms.alphago.imitation import SupervisedPolicyStage
from randori.algorithms.alphago.policies import GoSetup, get_black_outcomes, select_symmetries
from randori.algorithms.alphago.reinforcement import RlPolicyStage
from randori.algorithms.alphago.stage import NetworkStage, replay_games
from randori.algorithms.alphago.value import ValueNetworkStage, extract_labelled_positions
from randori.algorithms.base import Experience
from randori.algorithms.loss_terms import compute_board_terms
from randori.algorithms.network_trainer import (
    BoardNetworkTrainer,
    compute_masked_log_softmax,
    compute_mean_entropy,
)
from randori.algorithms.opponent_pool import OpponentPool
from randori.algorithms.policy_gradient.trainer import compute_policy_gradient_loss
from randori.algorithms.replay_buffer import ReplayBuffer
from randori.algorithms.replay_trainer import ReplayTrainer
from randori.core.arrays import Array, Arrays, Metrics, select_key_prefix
from randori.core.errors import MalformedMessageError
from randori.games.game import apply_symmetry
from randori.games.go.game import Go
from randori.games.rules import MOVER, PLY

# Sampling floors, so that the baseline also learns from moves whose policy gradient is zero.
MIN_GRADIENT_SCALE = 0.15
MIN_PRIORITY = 0.02


def _gather_actions(log_probabilities: Tensor, actions: Tensor) -> Tensor:
    return log_probabilities.gather(1, actions.long()[:, None])[:, 0]


def _convert_to_metrics(**tensors: Tensor) -> Metrics:
    return {name: tensor.item() for name, tensor in tensors.items()}


class _StageTrainer(BoardNetworkTrainer):
    """The base class of the trainers of a `NetworkStage`."""

    def __init__(self, settings: NetworkStage, setup: GoSetup) -> None:
        super().__init__(setup, settings.optimiser, settings.weight_decay, settings.average_decay)
        self._game = setup.task
        self._rng = setup.rng
        self._compute_terms = partial(
            compute_board_terms, settings.get_loss_term_function(), self.module
        )


class SupervisedPolicyTrainer(_StageTrainer):
    """A trainer that uses each sampled position of the recorded games once."""

    def __init__(self, settings: SupervisedPolicyStage, setup: GoSetup) -> None:
        super().__init__(settings, setup)
        self._settings = settings
        self._batches = deque[list[Array]]()

    def add(self, experience: Experience) -> None:
        game = self._game
        count = experience.steps
        plane_count = game.observation_shape[0]
        bytes_per_plane = math.ceil(game.pass_action / 8)
        columns = [
            experience.take("marks", np.uint8, count, plane_count, bytes_per_plane),
            experience.take("levels", np.float32, count, plane_count),
            experience.take("allowed", np.bool_, count, game.num_actions),
            experience.take("actions", np.int16, count, below=game.pass_action),
            experience.take("outcomes", np.float32, count),
            experience.take("has_outcome", np.bool_, count),
        ]
        batch_size = self._settings.batch_size
        for start in range(0, count, batch_size):
            self._batches.append([column[start : start + batch_size] for column in columns])

    def has_work(self) -> bool:
        return bool(self._batches)

    def update(self, progress: float) -> Metrics:
        """Minimises −log p(a|s), and (z − v)² for the positions that have an outcome."""
        packed_masks, plane_values, *targets = self._batches.popleft()
        is_non_zero = np.unpackbits(packed_masks, axis=2, count=self._game.pass_action)
        flat_planes = is_non_zero * plane_values[..., None]
        planes = self.to_tensor(flat_planes.reshape(-1, *self._game.observation_shape))
        logits, values = self.predict_outputs(planes)[:2]
        action_masks, actions, outcomes, has_outcome = map(self.to_tensor, targets)
        log_probabilities = compute_masked_log_softmax(logits, action_masks)
        policy_loss = -_gather_actions(log_probabilities, actions).mean()
        value_loss = ((outcomes - values).square() * has_outcome).sum() / has_outcome.sum().clamp(1)
        learning_rate = self._settings.learning_rate.at(progress)
        loss = policy_loss + self._settings.value_weight * value_loss
        terms = self._compute_terms(planes, logits, values, action_masks)
        self.apply_gradient_step(sum(terms.values(), loss), learning_rate)
        accuracy = (log_probabilities.argmax(1) == actions).float().mean()
        return _convert_to_metrics(
            policy_loss=policy_loss, value_loss=value_loss, training_accuracy=accuracy, **terms
        )


def sample_by_priority(sizes: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Samples `count` distinct rows, and returns them with weights that make a sum unbiased.

    This is priority sampling (Duffield, Lund and Thorup, 2007), which always includes rows with
    very large `sizes`. Sampling with replacement has several times the variance.
    """
    if len(sizes) <= count:
        return np.arange(len(sizes)), np.ones(len(sizes), np.float32)
    priorities = sizes / (1 - rng.random(len(sizes)))
    order = np.argsort(-priorities)
    rows = order[:count]
    threshold = priorities[order[count]]
    return rows, np.maximum(1, threshold / sizes[rows]).astype(np.float32)


class LearnerMoves(NamedTuple):
    """The learner's moves in a batch of games. The opponent's moves are not trained on."""

    states: Array  # int64 [n, state_size]
    actions: Array  # int16 [n]
    outcomes: Array  # float32 [n]: for the learner, whichever colour it had.
    baselines: Array  # float32 [n]: the learner's value estimates.
    probabilities: Array  # float32 [n]: of the chosen actions.
    game_count: int


def extract_learner_moves(experience: Experience, game: Go) -> LearnerMoves:
    lengths, final_states, states = replay_games(experience, game)
    learner_colours = experience.take("sides", np.int8, len(lengths), below=2)
    opening_lengths = experience.take("openings", np.int8, len(lengths)).repeat(lengths)
    is_learner_move = states[:, MOVER] == learner_colours.repeat(lengths)
    is_learner_move &= states[:, PLY] >= opening_lengths
    if is_learner_move.sum() != experience.steps:
        raise MalformedMessageError(
            f"steps is {experience.steps}, but the learner made {is_learner_move.sum()} moves"
        )
    outcomes = (get_black_outcomes(final_states) * (1 - 2 * learner_colours)).repeat(lengths)
    baselines = experience.take("baselines", np.float16, experience.steps).astype(np.float32)
    probabilities = experience.take("chances", np.float16, experience.steps).astype(np.float32)
    actions = experience.arrays["actions"][is_learner_move]
    return LearnerMoves(
        states[is_learner_move],
        actions,
        outcomes[is_learner_move],
        baselines,
        probabilities,
        len(lengths),
    )


class RlPolicyTrainer(_StageTrainer):
    """A REINFORCE trainer with a learned baseline, which also maintains the opponent pool."""

    def __init__(self, settings: RlPolicyStage, setup: GoSetup) -> None:
        super().__init__(settings, setup)
        self._settings = settings
        self._pending_moves = deque[LearnerMoves]()
        sl_weights = select_key_prefix("sl", setup.given)
        self.start_from(sl_weights)
        self.module.eval()  # Batch statistics would make it differ from the behaviour policy.
        self._pool = OpponentPool(sl_weights, settings.pool_size, self._rng)

    def add(self, experience: Experience) -> None:
        self._pending_moves.append(extract_learner_moves(experience, self._game))

    def has_work(self) -> bool:
        return bool(self._pending_moves)

    def update(self, progress: float) -> Metrics:
        """Follows Σ (z − b) ∇log p(a|s), estimated without bias from a priority sample of moves."""
        settings = self._settings
        game = self._game
        moves = self._pending_moves.popleft()
        advantages = moves.outcomes - moves.baselines * (settings.baseline_weight > 0)
        # ∇log p(a|s) shrinks with 1 − p(a|s).
        gradient_scales = np.abs(1 - moves.probabilities) + MIN_GRADIENT_SCALE
        sizes = np.abs(advantages) * gradient_scales + MIN_PRIORITY
        rows, weights = sample_by_priority(sizes, settings.batch_size, self._rng)
        sample_weights = self.to_tensor(weights)

        states = moves.states[rows]
        symmetries = select_symmetries(game, states)
        planes = self.to_tensor(game.observe(states, symmetries))
        logits, values = self.predict_outputs(planes)[:2]
        sensible = self.to_tensor(
            apply_symmetry(game.get_sensible_action_masks(states), game.action_maps[symmetries])
        )
        log_probabilities = compute_masked_log_softmax(logits / settings.temperature, sensible)
        actions = self.to_tensor(game.action_maps[symmetries, moves.actions[rows]])
        action_log_probabilities = _gather_actions(log_probabilities, actions)
        weighted_advantages = self.to_tensor(advantages[rows]) * sample_weights
        loss = compute_policy_gradient_loss(
            action_log_probabilities, weighted_advantages, moves.game_count
        )
        squared_errors = (self.to_tensor(moves.outcomes[rows]) - values).square()
        baseline_loss = (squared_errors * sample_weights).sum() / len(advantages)
        learning_rate = settings.learning_rate.at(progress)
        loss = loss + settings.baseline_weight * baseline_loss
        terms = self._compute_terms(planes, logits, values, sensible)
        self.apply_gradient_step(sum(terms.values(), loss), learning_rate)
        if self.updates % settings.snapshot_updates == 0:
            self._pool.add_snapshot(super().weights())
        self._pool.sample_opponent()
        metrics = _convert_to_metrics(
            baseline_loss=baseline_loss, entropy=compute_mean_entropy(log_probabilities), **terms
        )
        return metrics | {"pool": len(self._pool)}

    def weights(self) -> Arrays:
        return super().weights() | self._pool.get_opponent_weights()

    def state(self) -> Arrays:
        return super().state() | self._pool.get_state()

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self._pool.set_state(state)


class ValueTrainer(ReplayTrainer, _StageTrainer):
    """A trainer that samples positions and their outcomes from a replay buffer."""

    checkpoints_pending_samples = False

    def __init__(self, settings: ValueNetworkStage, setup: GoSetup) -> None:
        _StageTrainer.__init__(self, settings, setup)
        self._settings = settings
        self.start_from(select_key_prefix("rl", setup.given))
        row_dtype = np.dtype(
            [("states", np.int64, (self._game.state_size,)), ("outcomes", np.float32)]
        )
        window = ReplayBuffer(row_dtype, settings.window_steps, max_megabytes=4096)
        ReplayTrainer.__init__(self, window, settings.batch_size, settings.samples_per_step)

    def refill(self, experience: Experience) -> None:
        states, outcomes = extract_labelled_positions(experience, self._game)
        self.replay_buffer.append_rows(states=states, outcomes=outcomes)

    def update(self, progress: float) -> Metrics:
        """Minimises (z − v)²."""
        game = self._game
        batch_size = self._settings.batch_size
        self.claim_batches(1)
        rows = self.replay_buffer.sample_rows(batch_size, self.replay_buffer.capacity, self._rng)
        symmetries = self._rng.integers(len(game.action_maps), size=batch_size)
        planes = self.to_tensor(game.observe(rows["states"], symmetries))
        logits, values = self.predict_outputs(planes)[:2]
        loss = (self.to_tensor(rows["outcomes"].copy()) - values).square().mean()
        terms = self._compute_terms(planes, logits, values)
        learning_rate = self._settings.learning_rate.at(progress)
        self.apply_gradient_step(sum(terms.values(), loss), learning_rate)
        return _convert_to_metrics(training_error=loss, **terms)
