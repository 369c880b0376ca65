"""A rollout actor that sends small, frequent records if its environments are slow."""

import time
from dataclasses import replace

import numpy as np

from randori.algorithms.base import Experience
from randori.algorithms.deep.inference import SubmoduleInference
from randori.algorithms.deep.rollout import ActionSampler, RolloutActor, RolloutLimit
from randori.algorithms.deep.trajectories import TrajectoryRecorder
from randori.core.arrays import Array
from randori.envs.batched_env import GymnasiumBatchedEnv, StepResult

# An optional array of a record, float64 []: the fraction of its worker's environments that it has.
ENV_FRACTION_KEY = "env_fraction"
MAX_GROUP_STEP_SECONDS = 0.01  # For one step in each environment of a group.


class GroupedRolloutActor(RolloutActor[StepResult]):
    """An actor whose environments take turns in groups, each of which fills one record.

    The environments step one after another. If they are slow, a record of all of them takes long,
    and many workers would fill theirs before any of that data has improved the weights.
    """

    def __init__(
        self,
        envs: GymnasiumBatchedEnv,
        network: SubmoduleInference,
        sample_actions: ActionSampler,
        limit: RolloutLimit,
    ) -> None:
        self._env_count = len(envs.observations)
        self._group = np.arange(1)  # The first group only measures the time of a step.
        self._next_index = 1
        self._group_seconds = 0.0
        super().__init__(envs, TrajectoryRecorder(), network, sample_actions, limit, is_timed=True)

    def _list_ready_indices(self) -> Array:
        return self._group

    def _apply_actions(self, env_indices: Array, actions: Array) -> StepResult:
        start_time = time.perf_counter()
        result = super()._apply_actions(env_indices, actions)
        self._group_seconds += time.perf_counter() - start_time
        return result

    def _select_next_group(self) -> None:
        step_seconds = self._group_seconds / (self._limit.max_steps * len(self._group))
        size = int(np.clip(MAX_GROUP_STEP_SECONDS / step_seconds, 1, self._env_count))
        self._group = np.sort((self._next_index + np.arange(size)) % self._env_count)
        self._next_index += size
        self._group_seconds = 0.0

    def _pack_record(self) -> Experience | None:
        fraction = {ENV_FRACTION_KEY: np.array(len(self._group) / self._env_count)}
        self._select_next_group()
        experience = super()._pack_record()
        return experience and replace(experience, arrays=experience.arrays | fraction)


def get_env_fraction(experience: Experience) -> float:
    """Return 1 for a record of all its worker's environments."""
    if ENV_FRACTION_KEY not in experience.arrays:
        return 1.0
    return float(experience.take(ENV_FRACTION_KEY, np.float64, below=2))
