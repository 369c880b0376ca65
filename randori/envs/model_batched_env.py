"""Steps an environment from its transition table, in compiled code."""

from typing import NamedTuple

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import (
    NumbaRef,
    create_numba_ref,
    create_rng_state,
    inline_kernel,
    managed_kernel,
    sample_uniform,
)
from randori.envs.batched_env import NON_TERMINAL, TERMINAL, BatchedEnv, StepResult
from randori.envs.transition_model import TransitionModel


class _BatchState(NamedTuple):
    """The arrays of a `ModelBatchedEnv` that its kernels read and write."""

    model: TransitionModel
    cumulative_start_probabilities: Array  # float64 [states]
    states: Array  # int64 [env_count]
    masks: Array  # bool [env_count, actions]
    episode_steps: Array  # int64 [env_count]
    rng_state: Array  # uint64 [1]


@inline_kernel
def _sample_transition_index(transitions: Array, state: int, action: int, rng_state: Array) -> int:
    remainder = sample_uniform(rng_state)
    sampled_index = 0
    for index in range(transitions.shape[2] - 1):  # Without a branch, which would be mispredicted.
        remainder -= transitions[state, action, index].probability
        sampled_index += remainder >= 0
    while transitions[state, action, sampled_index].probability == 0:
        sampled_index -= 1  # A rounding error selected the padding.
    return sampled_index


@inline_kernel
def _fill_step_result(
    batch: _BatchState, env_indices: Array, actions: Array, result: StepResult
) -> None:
    model = batch.model
    cumulative = batch.cumulative_start_probabilities
    for row, env_index in enumerate(env_indices):
        state = batch.states[env_index]
        action = actions[row]
        index = _sample_transition_index(model.transitions, state, action, batch.rng_state)
        transition = model.transitions[state, action, index]
        result.observations[row] = transition.next_state
        result.rewards[row] = transition.reward
        result.continuations[row] = TERMINAL if transition.is_terminal else NON_TERMINAL
        is_truncated = batch.episode_steps[env_index] + 1 >= model.time_limit
        result.ended[row] = transition.is_terminal or is_truncated

        state = transition.next_state
        if result.ended[row]:
            quantile = sample_uniform(batch.rng_state) * cumulative[-1]
            state = np.searchsorted(cumulative, quantile, "right")
        batch.states[env_index] = state
        for action in range(model.masks.shape[1]):
            result.masks[row, action] = model.masks[transition.next_state, action]
            batch.masks[env_index, action] = model.masks[state, action]


@managed_kernel
def _step_batch(batch_ref: NumbaRef[_BatchState], env_indices: Array, actions: Array) -> StepResult:
    batch = batch_ref.value
    row_count = len(env_indices)
    result = StepResult(
        np.empty(row_count, np.int64),
        np.empty((row_count, batch.masks.shape[1]), np.bool_),
        np.empty(row_count, np.float32),
        np.empty(row_count, np.int8),
        np.empty(row_count, np.bool_),
    )
    _fill_step_result(batch, env_indices, actions, result)
    return result


class ModelBatchedEnv(BatchedEnv):
    """A batch of environments that are simulated from a `TransitionModel`, without Gymnasium."""

    def __init__(self, model: TransitionModel, env_count: int, rng: np.random.Generator) -> None:
        super().__init__(env_count)
        self.observations = rng.choice(
            len(model.start_probabilities), env_count, p=model.start_probabilities
        )
        self.masks = model.masks[self.observations]
        batch = _BatchState(
            model=model,
            cumulative_start_probabilities=np.cumsum(model.start_probabilities),
            states=self.observations,
            masks=self.masks,
            episode_steps=self.episode_steps,
            rng_state=create_rng_state(rng),
        )
        self._batch_ref = create_numba_ref(batch)

    def _step_envs(self, env_indices: Array, actions: Array) -> StepResult:
        return _step_batch(self._batch_ref, env_indices, actions)
