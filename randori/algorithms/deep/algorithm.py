"""The base class of the algorithms that train networks on a Gymnasium environment."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np
from msgspec import Meta

from randori.algorithms.base import Actor, EnvironmentAlgorithm, Policy, Setup, SupportsExport
from randori.algorithms.deep.greedy_policy import GreedyNetworkPolicy
from randori.algorithms.deep.grouped_rollout import GroupedRolloutActor
from randori.algorithms.deep.inference import SubmoduleInference
from randori.algorithms.deep.rollout import ActionSampler, RolloutActor, RolloutLimit
from randori.algorithms.deep.task_spaces import (
    DeepRlTask,
    create_action_encoding,
    create_observation_encoding,
)
from randori.algorithms.deep.trajectories import TrajectoryRecorder
from randori.algorithms.schedule import Schedule
from randori.core.arrays import Arrays
from randori.core.settings import Fraction, PositiveInt
from randori.envs.batched_env import BatchedEnv, GymnasiumBatchedEnv
from randori.envs.environment import Environment
from randori.envs.spaces import ActionEncoding, Vectors
from randori.envs.vector_batched_env import create_fastest_batch
from randori.networks.shapes import EnvironmentNetwork, Network

if TYPE_CHECKING:
    from randori.networks.export_model import ExportModel

MAX_OBSERVATION_SIZE = 500_000  # Four of Atari's frames have 403,200 numbers.
# The defaults of `rollout_steps`. Gaussian policies are unstable on small batches.
DISCRETE_ROLLOUT_STEPS = 32
CONTINUOUS_ROLLOUT_STEPS = 128

type DeepRlSetup = Setup[DeepRlTask, EnvironmentNetwork]
type GymnasiumSetup = Setup[Environment, EnvironmentNetwork]


@dataclass(frozen=True)
class DeepRlAlgorithm(
    EnvironmentAlgorithm[EnvironmentNetwork], SupportsExport[Environment, EnvironmentNetwork]
):
    """The settings, actor and policy that DQN and the policy-gradient algorithms have in common.

    Workers and players use ONNX Runtime, so only the trainer and the export import PyTorch.
    """

    gamma: Fraction
    envs: Annotated[int, Meta(ge=1, le=4096)]
    rollout_steps: PositiveInt | None
    learning_rate: Schedule

    # Whether the trainer waits for records that together cover a worker's environments.
    merges_records: ClassVar[bool] = False

    @property
    @abstractmethod
    def submodule_names(self) -> tuple[str, ...]:
        """Which of `policy`, `value` and `q` are trained. The first one selects the actions."""

    @abstractmethod
    def create_action_sampler(
        self, actions: ActionEncoding, rng: np.random.Generator
    ) -> ActionSampler:
        """Create the function with which a worker explores."""

    def get_rollout_limit(self, task: DeepRlTask) -> RolloutLimit:
        is_discrete = create_action_encoding(task).is_discrete
        default_steps = DISCRETE_ROLLOUT_STEPS if is_discrete else CONTINUOUS_ROLLOUT_STEPS
        return RolloutLimit(self.rollout_steps or default_steps, stops_at_episode_end=False)

    def check_environment(self, environment: Environment, network: Network) -> None:
        ActionEncoding(environment.action_space)  # Raises ValueError for an unsupported space.
        self.check_network(environment, network)

    def check_network(self, task: DeepRlTask, network: Network) -> None:
        size = create_observation_encoding(task).size
        if size > MAX_OBSERVATION_SIZE:
            raise ValueError(
                f"an observation has {size:,} numbers; the limit is {MAX_OBSERVATION_SIZE:,}"
            )
        if not isinstance(network, EnvironmentNetwork):
            raise ValueError("it needs network=mlp, network=encoders or an EncoderNetwork")

    def actor(self, setup: GymnasiumSetup) -> Actor:
        encoding = Vectors(setup.task.observation_space)
        limit = self.get_rollout_limit(setup.task)
        envs: BatchedEnv
        if limit.stops_at_episode_end:  # A vector environment cannot pause some of its instances.
            envs = GymnasiumBatchedEnv(setup.task, encoding, self.envs, setup.rng)
        else:
            envs = create_fastest_batch(setup.task, encoding, self.envs, setup.rng)
        sample_actions = self.create_action_sampler(setup.task.actions, setup.rng)
        network = SubmoduleInference(encoding, self.submodule_names[0])
        is_timed = not setup.is_repeatable
        if is_timed and self.merges_records and isinstance(envs, GymnasiumBatchedEnv):
            return GroupedRolloutActor(envs, network, sample_actions, limit)
        return RolloutActor(envs, TrajectoryRecorder(), network, sample_actions, limit, is_timed)

    def policy(self, setup: GymnasiumSetup, weights: Arrays) -> Policy:
        return GreedyNetworkPolicy(setup.task, weights)

    def build_export_model(self, setup: DeepRlSetup, weights: Arrays) -> ExportModel:
        from randori.algorithms.deep import modules  # It imports PyTorch, which is slow.

        return modules.build_export_model(setup, weights, self.submodule_names[0])
