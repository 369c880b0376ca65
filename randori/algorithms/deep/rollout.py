"""The actor that steps a batch of environments with a network, and packs the steps into records."""

import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from randori.algorithms.base import Actor, Experience
from randori.algorithms.deep.inference import SubmoduleInference
from randori.algorithms.deep.trajectories import Trajectories
from randori.core.arrays import Array, Arrays, Metrics

# These bound the duration of `RolloutActor.step`. New weights can arrive only between two calls.
MAX_BATCH_STEPS_PER_CALL = 64
MAX_SECONDS_PER_CALL = 0.05

# Returns actions, given the network's outputs, the action masks and the broadcast weights.
ActionSampler = Callable[[Array, Array, Arrays], Array]


class RolloutLimit(NamedTuple):
    """Where each environment's part of a record ends."""

    max_steps: int
    # If true, an environment whose episode ends waits for the next record. Short episodes are
    # then not overrepresented, and a complete episode uses one version of the weights.
    stops_at_episode_end: bool


class StepOutcome(Protocol):
    """The part of a step's result that the actor reads. The rest is for its recorder."""

    @property
    def ended(self) -> Array: ...


class RolloutBatch[ResultT: StepOutcome](Protocol):
    """A `BatchedEnv` or a `GameBatch`. `BatchedEnv` describes the members."""

    observations: Array
    masks: Array

    @property
    def episode_steps(self) -> Array: ...

    def list_ready_indices(self) -> Array: ...

    def step(self, env_indices: Array, actions: Array) -> ResultT: ...

    def pop_episode_metrics(self) -> tuple[int, Metrics]: ...

    def close(self) -> None: ...


class Recorder[ResultT: StepOutcome](Protocol):
    """A `TrajectoryRecorder` for a `BatchedEnv`, or a `SeatRecorder` for a `GameBatch`."""

    def add_steps(
        self,
        env_indices: Array,
        observations: Array,
        masks: Array,
        outputs: Array,
        actions: Array,
        times: Array,
        result: ResultT,
        /,
    ) -> None: ...

    def pop_trajectories(self) -> Trajectories | None: ...


class RolloutActor[ResultT: StepOutcome](Actor):
    """An actor that records the network's outputs with each step, so that lag can be corrected.

    It acts on the newest weights at once, unless `limit.stops_at_episode_end`. Unless `is_timed`,
    its results do not depend on a clock.
    """

    def __init__(
        self,
        envs: RolloutBatch[ResultT],
        recorder: Recorder[ResultT],
        network: SubmoduleInference,
        sample_actions: ActionSampler,
        limit: RolloutLimit,
        is_timed: bool,
    ) -> None:
        self._envs = envs
        self._recorder = recorder
        self._network = network
        self._sample_actions = sample_actions
        self._limit = limit
        self._is_timed = is_timed
        self._newest_weights: Arrays = {}
        self._acting_weights: Arrays = {}
        self._start_record()

    def _start_record(self) -> None:
        self._batch_step_count = 0
        self._env_indices = self._list_ready_indices()  # Those that take the next step.

    def _list_ready_indices(self) -> Array:
        return self._envs.list_ready_indices()

    def load(self, weights: Arrays) -> None:
        self._newest_weights = weights

    def step(self) -> Experience | None:
        may_change_weights = not (self._batch_step_count and self._limit.stops_at_episode_end)
        if may_change_weights and self._acting_weights is not self._newest_weights:
            self._acting_weights = self._newest_weights
            self._network.set_weights(self._acting_weights)
        deadline = time.monotonic() + MAX_SECONDS_PER_CALL
        for _ in range(MAX_BATCH_STEPS_PER_CALL):
            self._step_envs()
            if self._batch_step_count == self._limit.max_steps or not len(self._env_indices):
                return self._pack_record()
            if self._is_timed and time.monotonic() > deadline:
                break
        return None

    def close(self) -> None:
        self._envs.close()

    def _apply_actions(self, env_indices: Array, actions: Array) -> ResultT:
        return self._envs.step(env_indices, actions)

    def _step_envs(self) -> None:
        env_indices = self._env_indices
        observations = self._envs.observations.take(env_indices, axis=0)
        masks = self._envs.masks.take(env_indices, axis=0)
        times = self._envs.episode_steps[env_indices]
        outputs = self._network(observations)
        actions = self._sample_actions(outputs, masks, self._acting_weights)
        result = self._apply_actions(env_indices, actions)
        self._recorder.add_steps(env_indices, observations, masks, outputs, actions, times, result)
        self._batch_step_count += 1
        if self._limit.stops_at_episode_end:
            self._env_indices = env_indices[~result.ended]
        else:
            self._env_indices = self._list_ready_indices()

    def _pack_record(self) -> Experience | None:
        steps = self._recorder.pop_trajectories()
        self._start_record()
        if steps is None:
            return None
        episode_count, metrics = self._envs.pop_episode_metrics()
        return Experience(len(steps.last), episode_count, steps._asdict(), metrics)
