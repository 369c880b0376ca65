"""Segments of episodes as flat arrays, which rollout workers send to the learner."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from randori.algorithms.base import Experience
from randori.core.arrays import Array
from randori.core.errors import MalformedMessageError
from randori.core.jit import managed_kernel
from randori.envs.batched_env import StepResult
from randori.envs.spaces import ActionEncoding, Vectors


class Trajectories(NamedTuple):
    """A batch of n steps. Those of one trajectory are adjacent, and its final one is `last`.

    The field names are also the array keys of a replay record.
    """

    observations: Array  # [n, ...]: encoded by `Vectors`.
    masks: Array  # bool [n, actions]; no columns if actions are continuous.
    outputs: Array  # float32 [n, outputs]: of the network that selected the action.
    actions: Array  # [n, *ActionEncoding.shape]: int64, or float32 before clipping.
    times: Array  # int64 [n]: the number of steps since the episode began.
    final_observations: Array  # [trajectories, ...]: the one that follows each `last` step.
    next_masks: Array  # bool [n, actions]
    rewards: Array  # float32 [n]
    continuations: Array  # int8 [n]: 0 where the episode terminated, otherwise 1.
    last: Array  # bool [n]: the episode terminated or was truncated, or the record ends here.


def concatenate_trajectories(batches: Sequence[Trajectories]) -> Trajectories:
    columns = zip(*batches, strict=True)
    return Trajectories(*map(np.concatenate, columns))


def get_next_rows(rows: Array, final_rows: Array, last: Array) -> Array:
    """Return the row for each step's next state, given `rows` [n] and `final_rows`."""
    next_rows = np.roll(rows, -1, axis=0)
    next_rows[last] = final_rows
    return next_rows


class TrajectoryRecorder:
    """Collects the interleaved steps of several streams, such as the environments of a batch."""

    def __init__(self) -> None:
        self._stream_indices: list[Array] = []
        self._batches: list[Trajectories] = []  # In which every step has a final observation.

    def add_steps(
        self,
        stream_indices: Array,
        observations: Array,
        masks: Array,
        outputs: Array,
        actions: Array,
        times: Array,
        result: StepResult,
    ) -> None:
        """Append one step to each of the streams in `stream_indices`."""
        self._stream_indices.append(stream_indices)
        self._batches.append(Trajectories(observations, masks, outputs, actions, times, *result))

    def pop_trajectories(self) -> Trajectories:
        """Remove and return all steps, sorted by stream. A stream's newest step is `last`."""
        stream_indices = np.concatenate(self._stream_indices)
        order = stream_indices.argsort(kind="stable")
        steps = Trajectories._make(
            column[order] for column in concatenate_trajectories(self._batches)
        )
        self._stream_indices = []
        self._batches = []
        last = steps.last | (np.diff(stream_indices[order], append=-1) != 0)
        return steps._replace(final_observations=steps.final_observations[last], last=last)


def _upgrade_format_1_record(experience: Experience, encoding: Vectors) -> Experience:
    """Such a record has float32 observations, and the next observation of every step."""
    shape = experience.steps, encoding.size
    observations = experience.take("observations", np.float32, *shape)
    next_observations = experience.take("next_observations", np.float32, *shape)
    last = experience.take("last", np.bool_, experience.steps)
    arrays = {
        "observations": encoding.pack(observations),
        "final_observations": encoding.pack(next_observations[last]),
    }
    return replace(experience, arrays=experience.arrays | arrays)


def unpack_trajectories(
    experience: Experience, encoding: Vectors, action_encoding: ActionEncoding
) -> Trajectories:
    """Return the validated arrays of `experience`, or raise `MalformedMessageError`."""
    if "next_observations" in experience.arrays:
        experience = _upgrade_format_1_record(experience, encoding)
    step_count = experience.steps
    action_shape = step_count, *action_encoding.shape
    if action_encoding.is_discrete:
        output_size = action_encoding.size
        actions = experience.take("actions", np.int64, *action_shape, below=output_size)
    else:
        output_size = 2 * action_encoding.size
        actions = experience.take("actions", np.float32, *action_shape)
    last = experience.take("last", np.bool_, step_count)
    if not last[-1]:
        raise MalformedMessageError("array 'last' must end with true, to end the final trajectory")

    def take_observations(name: str, row_count: int) -> Array:
        observations = experience.take(name, encoding.dtype.base, row_count, *encoding.dtype.shape)
        if not encoding.is_finite(observations):
            raise MalformedMessageError(f"array {name!r} is not finite")
        return observations

    return Trajectories(
        take_observations("observations", step_count),
        experience.take("masks", np.bool_, step_count, action_encoding.mask_size),
        experience.take("outputs", np.float32, step_count, output_size),
        actions,
        experience.take("times", np.int64, step_count),
        take_observations("final_observations", int(last.sum())),
        experience.take("next_masks", np.bool_, step_count, action_encoding.mask_size),
        experience.take("rewards", np.float32, step_count),
        experience.take("continuations", np.int8, step_count, below=2),
        last,
    )


@managed_kernel
def compute_discounted_sums(terms: Array, is_last: Array, discount: float) -> Array:
    """Return x(t) + c x(t + 1) + c² x(t + 2) + …, to the end of each trajectory.

    x is `terms` [n], and c is `discount`.
    """
    sums = np.empty(len(terms), np.float32)
    running_sum = 0.0
    for t in range(len(terms) - 1, -1, -1):
        running_sum = terms[t] + (0.0 if is_last[t] else discount * running_sum)
        sums[t] = running_sum
    return sums


def compute_returns(steps: Trajectories, gamma: float) -> Array:
    """Return each step's discounted reward-to-go [n], up to the end of its trajectory."""
    return compute_discounted_sums(steps.rewards, steps.last, gamma)
