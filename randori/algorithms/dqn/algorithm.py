"""The settings of DQN, and its ε-greedy exploration."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta

from randori.algorithms.base import Trainer
from randori.algorithms.deep.algorithm import DeepRlAlgorithm, DeepRlSetup
from randori.algorithms.deep.rollout import ActionSampler
from randori.algorithms.epsilon_greedy import sample_epsilon_greedy
from randori.algorithms.schedule import Schedule
from randori.core.arrays import Array, Arrays
from randori.core.jit import create_rng_state
from randori.core.settings import NonNegativeInt, PositiveFloat, PositiveInt
from randori.envs.environment import Environment
from randori.envs.spaces import ActionEncoding
from randori.networks.shapes import Network


@dataclass(frozen=True)
class Dqn(DeepRlAlgorithm):
    """Deep Q-learning: `algorithm=dqn`."""

    epsilon: Schedule
    n_step: Annotated[int, Meta(ge=1, le=1000)]
    batch_size: PositiveInt
    samples_per_step: PositiveFloat
    target_updates: PositiveInt
    warmup_steps: NonNegativeInt
    window_steps: PositiveInt
    window_megabytes: PositiveInt

    def __post_init__(self) -> None:
        self.epsilon.check_fraction_range("epsilon")

    @property
    def submodule_names(self) -> tuple[str, ...]:
        return ("q",)

    def check_environment(self, environment: Environment, network: Network) -> None:
        super().check_environment(environment, network)
        environment.actions.require_finite()

    def create_action_sampler(
        self, actions: ActionEncoding, rng: np.random.Generator
    ) -> ActionSampler:
        rng_state = create_rng_state(rng)

        def sample_actions(q_values: Array, masks: Array, weights: Arrays) -> Array:
            epsilon = weights["epsilon"].item()
            sample = partial(sample_epsilon_greedy, epsilon=epsilon, rng_state=rng_state)
            return actions.select_actions(sample, q_values, masks)

        return sample_actions

    def trainer(self, setup: DeepRlSetup) -> Trainer:
        # It imports PyTorch, which is slow.
        from randori.algorithms.dqn.trainer import DqnTrainer

        return DqnTrainer(self, setup)
