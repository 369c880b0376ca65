"""The settings of REINFORCE, actor-critic and PPO, and how their workers sample actions."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from randori.algorithms.base import Actor, Setup, SupportsSearch, Trainer
from randori.algorithms.deep.algorithm import DeepRlAlgorithm, DeepRlSetup
from randori.algorithms.deep.game_inference import GameInference
from randori.algorithms.deep.rollout import ActionSampler, RolloutLimit
from randori.algorithms.deep.task_spaces import DeepRlTask, create_action_encoding
from randori.algorithms.policy_gradient.estimators import (
    CRITIC_BY_WEIGHT,
    MONTE_CARLO_WEIGHTS,
    PsiWeight,
)
from randori.algorithms.policy_gradient.self_play import SelfPlayRolloutActor
from randori.algorithms.schedule import Schedule
from randori.core.arrays import Array, Arrays
from randori.core.settings import Fraction, NonNegativeFloat, PositiveFloat, PositiveInt
from randori.core.task import Task
from randori.envs.spaces import ActionEncoding
from randori.games.game import Game
from randori.inference.batches import InferenceFunction
from randori.networks.shapes import EnvironmentNetwork, Network


def sample_policy(outputs: Array, masks: Array, rng: np.random.Generator) -> Array:
    """Sample an action for each row of the policy network's `outputs`.

    They are logits, which are sampled by the Gumbel-max trick. If `masks` has no columns, the
    actions are continuous, and `outputs` holds means followed by log standard deviations.
    """
    actions: Array
    if masks.shape[1]:
        noisy_logits = outputs + rng.gumbel(size=masks.shape)
        actions = np.where(masks, noisy_logits, -np.inf).argmax(1)
    else:
        means, log_stds = np.hsplit(outputs, 2)
        actions = means + np.exp(log_stds) * rng.standard_normal(means.shape, np.float32)
    return actions


@dataclass(frozen=True)
class SelfPlaySettings:
    """The barrier, magnet and opponent pool that stabilise self-play. All are off here."""

    barrier_weight: Schedule = field(default=Schedule(0.0, 0.0))
    magnet_weight: NonNegativeFloat = 0.0
    magnet_updates: PositiveInt = 100
    pool_fraction: Fraction = 0.0
    pool_size: PositiveInt = 16
    snapshot_updates: PositiveInt = 100


@dataclass(frozen=True)
class OnPolicyAlgorithm(DeepRlAlgorithm, SupportsSearch[Game, EnvironmentNetwork]):
    """An algorithm whose workers explore by sampling the policy that is being trained.

    On a game, one policy plays every seat, and each seat has its own trajectory.
    """

    entropy_weight: NonNegativeFloat
    final_entropy_weight: NonNegativeFloat | None = field(default=None, kw_only=True)
    self_play: SelfPlaySettings = field(default=SelfPlaySettings(), kw_only=True)

    samples_moves = True

    def get_entropy_weight(self, progress: float) -> float:
        if self.final_entropy_weight is None:
            return self.entropy_weight
        return Schedule(self.entropy_weight, self.final_entropy_weight).at(progress)

    def check(self, task: Task, network: Network) -> None:
        if isinstance(task, Game):
            self.check_network(task, network)
            return
        super().check(task, network)
        if self.self_play != SelfPlaySettings():
            raise ValueError("algorithm.self_play needs a game, not a Gymnasium environment")

    def actor(self, setup: Setup[Any, EnvironmentNetwork]) -> Actor:
        if not isinstance(setup.task, Game):
            return super().actor(setup)
        sample_actions = self.create_action_sampler(create_action_encoding(setup.task), setup.rng)
        limit = self.get_rollout_limit(setup.task)
        pool_fraction = self.self_play.pool_fraction
        return SelfPlayRolloutActor(setup, self.envs, pool_fraction, sample_actions, limit)

    def evaluator(
        self, setup: Setup[Game, EnvironmentNetwork], weights: Arrays, exact: bool = False
    ) -> InferenceFunction:
        return GameInference(setup.task, weights)

    def create_action_sampler(
        self, actions: ActionEncoding, rng: np.random.Generator
    ) -> ActionSampler:
        sample = partial(sample_policy, rng=rng)
        if actions.is_discrete:
            return lambda outputs, masks, weights: actions.select_actions(sample, outputs, masks)
        return lambda outputs, masks, weights: sample(outputs, masks)


@dataclass(frozen=True)
class PolicyGradient(OnPolicyAlgorithm):
    """The policy gradient with a choice of weight ψ: `algorithm=reinforce` and `actor_critic`."""

    weight: PsiWeight
    discount_time: bool
    whole_episodes: bool
    horizon: PositiveInt
    critic_learning_rate: Schedule
    critic_steps: PositiveInt

    @property
    def submodule_names(self) -> tuple[str, ...]:
        return (
            ("policy", CRITIC_BY_WEIGHT[self.weight])
            if self.weight in CRITIC_BY_WEIGHT
            else ("policy",)
        )

    def get_rollout_limit(self, task: DeepRlTask) -> RolloutLimit:
        if self.whole_episodes or self.weight in MONTE_CARLO_WEIGHTS:
            return RolloutLimit(self.horizon, stops_at_episode_end=True)
        return super().get_rollout_limit(task)

    def trainer(self, setup: DeepRlSetup) -> Trainer:
        # It imports PyTorch, which is slow.
        from randori.algorithms.policy_gradient.trainer import PolicyGradientTrainer

        return PolicyGradientTrainer(self, setup)


@dataclass(frozen=True)
class Ppo(OnPolicyAlgorithm):
    """Proximal policy optimisation: `algorithm=ppo`."""

    gae_lambda: Fraction
    clip: PositiveFloat
    epochs: PositiveInt
    batch_size: PositiveInt
    max_gradient_norm: PositiveFloat

    merges_records = True

    @property
    def submodule_names(self) -> tuple[str, ...]:
        return "policy", "value"

    def trainer(self, setup: DeepRlSetup) -> Trainer:
        # It imports PyTorch, which is slow.
        from randori.algorithms.policy_gradient.ppo_trainer import PpoTrainer

        return PpoTrainer(self, setup)
