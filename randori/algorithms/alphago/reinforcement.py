"""Stage 3: the cloned policy plays earlier snapshots of itself, and learns by REINFORCE."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from randori.algorithms.alphago.policies import (
    ActionSampler,
    GoNetworkPolicy,
    GoSetup,
    create_policy_sampler,
    create_random_sampler,
    get_black_outcomes,
    play_games,
    run_to_completion,
)
from randori.algorithms.alphago.stage import GeneratorActor, NetworkStage
from randori.algorithms.base import Actor, Examiner, Experience, Trainer
from randori.algorithms.opponent_pool import OPPONENT_PREFIX
from randori.core.arrays import Array, Arrays, Metrics, select_key_prefix
from randori.core.settings import NonNegativeFloat, PositiveFloat, PositiveInt
from randori.games.go.game import Go
from randori.games.rules import NO_ACTION, PLY

VALIDATION_OPENING_PLIES = 2
LEARNER_INDEX = 0  # Among a game's samplers. The opponent's index is 1.
RANDOM_INDEX = 2


def _assign_policies(game: Go, learner_colours: Array, opening_lengths: Array) -> Array:
    """The index of the sampler that makes each move: [games, max_moves].

    Game i starts with `opening_lengths[i]` random plies; the learner has `learner_colours[i]`.
    """
    plies = np.arange(game.max_moves)
    is_opening = plies < opening_lengths[:, None]
    return np.where(is_opening, RANDOM_INDEX, (plies + learner_colours[:, None]) % 2)


def _compute_win_rate(final_states: Array, learner_colours: Array) -> float:
    """The learner's mean score, in which a draw counts as half a win."""
    outcomes = get_black_outcomes(final_states) * (1 - 2 * learner_colours)
    return float(np.mean(outcomes) + 1) / 2


@dataclass(frozen=True)
class RlPolicyStage(NetworkStage):
    """The stage that improves the policy by policy gradients against a pool of opponents."""

    games: PositiveInt
    exam_games: PositiveInt
    snapshot_updates: PositiveInt
    pool_size: PositiveInt
    baseline_weight: NonNegativeFloat
    temperature: PositiveFloat
    random_plies: Annotated[int, Meta(ge=0, le=8)]

    acts_on_weights = True
    score = "win_share", "{:.0%} against the cloned policy"

    def actor(self, setup: GoSetup) -> Actor:
        return _OpponentPoolActor(setup, self)

    def trainer(self, setup: GoSetup) -> Trainer:
        # Deferred: it imports PyTorch, which is slow and which workers do not need.
        from randori.algorithms.alphago.trainers import RlPolicyTrainer

        return RlPolicyTrainer(self, setup)

    def examiner(self, setup: GoSetup) -> Examiner:
        game = setup.task
        rng = setup.rng
        learner_colours = np.arange(self.exam_games) % 2
        opening_lengths = np.full(self.exam_games, VALIDATION_OPENING_PLIES)
        policy_indices = _assign_policies(game, learner_colours, opening_lengths)
        sl_policy = GoNetworkPolicy(setup, select_key_prefix("sl", setup.given))
        sl_sampler = create_policy_sampler(sl_policy, 0, rng)

        def validate_weights(weights: Arrays) -> Metrics:
            learner_sampler = create_policy_sampler(GoNetworkPolicy(setup, weights), 0, rng)
            samplers = [learner_sampler, sl_sampler, create_random_sampler(game, rng)]
            games = run_to_completion(play_games(game, samplers, policy_indices))
            return {"win_share": _compute_win_rate(games.final_states, learner_colours)}

        return validate_weights


class _OpponentPoolActor(GeneratorActor):
    """An actor that plays each batch of games against one opponent, as one `Experience`."""

    def __init__(self, setup: GoSetup, settings: RlPolicyStage) -> None:
        super().__init__(setup)
        self._settings = settings
        self._loaded_weights: Arrays = {}

    def _create_sampler(self, weights: Arrays) -> ActionSampler:
        policy = GoNetworkPolicy(self.setup, weights)
        return create_policy_sampler(policy, self._settings.temperature, self.rng)

    def generate_experience(self) -> Iterator[Experience | None]:
        settings = self._settings
        random_sampler = create_random_sampler(self.game, self.rng)
        while True:
            if self._loaded_weights is not self.weights:
                self._loaded_weights = self.weights
                learner_sampler = self._create_sampler(self.weights)
                opponent_sampler = self._create_sampler(
                    select_key_prefix(OPPONENT_PREFIX, self.weights)
                )
                samplers = [learner_sampler, opponent_sampler, random_sampler]
            learner_colours = self.rng.integers(2, size=settings.games, dtype=np.int8)
            opening_lengths = self.rng.integers(
                settings.random_plies + 1, size=settings.games, dtype=np.int8
            )
            policy_indices = _assign_policies(self.game, learner_colours, opening_lengths)
            games = yield from play_games(self.game, samplers, policy_indices)
            is_learner_move = (policy_indices == LEARNER_INDEX) & (games.actions != NO_ACTION)
            metrics = {
                "pool_win_share": _compute_win_rate(games.final_states, learner_colours),
                "game_length": float(games.final_states[:, PLY].mean()),
            }
            arrays = games.to_arrays() | {
                "sides": learner_colours,
                "openings": opening_lengths,
                "baselines": games.values[is_learner_move],
                "chances": games.probabilities[is_learner_move],
            }
            yield Experience(int(is_learner_move.sum()), settings.games, arrays, metrics)
