"""The actor of the tabular algorithms, which is ε-greedy on the broadcast table."""

import numpy as np

from randori.algorithms.base import Actor, Experience
from randori.algorithms.epsilon_greedy import sample_epsilon_greedy
from randori.algorithms.tabular.updates import Transitions
from randori.core.arrays import Array, Arrays
from randori.core.jit import create_rng_state
from randori.envs.batched_env import BatchedEnv

MAX_BATCH_STEPS_PER_CALL = 64  # Bounds the duration of `TabularActor.step`.
STEPS_PER_ACTIVE_ENV = 1000  # One environment is active for each multiple of this many steps.


def get_record_dtypes(table: Array) -> Transitions:
    """Return the smallest dtype for each field, since the size of records limits throughput."""
    state_count, action_count = table.shape
    state_dtype = np.min_scalar_type(state_count - 1)
    action_dtype = np.min_scalar_type(action_count - 1)
    return Transitions._make(
        (state_dtype, action_dtype, np.float32, np.int8, state_dtype, action_dtype, np.bool_)
    )


class TabularActor(Actor):
    """An actor that starts with `initial_env_count` of `envs`, and activates more as it steps.

    Many environments are faster, but in a short run none would get far into an episode.
    With `keeps_next_action`, as Sarsa requires, an action that was selected before new weights
    arrived is still the one that is taken.
    """

    def __init__(
        self,
        envs: BatchedEnv,
        initial_env_count: int,
        rollout_steps: int,
        keeps_next_action: bool,
        rng: np.random.Generator,
    ) -> None:
        self._envs = envs
        self._initial_env_count = initial_env_count
        self._rollout_steps = rollout_steps
        self._keeps_next_action = keeps_next_action
        self._rng_state = create_rng_state(rng)
        self._next_actions = np.zeros(0, np.int64)  # [active environments]
        self._batches: list[Transitions] = []  # Each has one step of every active environment.
        self._step_count = 0

    def load(self, weights: Arrays) -> None:
        self._table = weights["table"]
        self._epsilon = weights["epsilon"].item()
        if not self._keeps_next_action:
            self._next_actions = np.zeros(0, np.int64)

    def step(self) -> Experience | None:
        env_count = max(self._initial_env_count, self._step_count // STEPS_PER_ACTIVE_ENV)
        env_indices = np.arange(min(env_count, len(self._envs.observations)))
        indices_without_action = env_indices[len(self._next_actions) :]
        if len(indices_without_action):
            new_actions = self._sample_env_actions(indices_without_action)
            self._next_actions = np.concatenate([self._next_actions, new_actions])
        remaining_steps = self._rollout_steps - len(self._batches)
        for _ in range(min(MAX_BATCH_STEPS_PER_CALL, remaining_steps)):
            self._step_active_envs(env_indices)
        return self._pack_record() if len(self._batches) == self._rollout_steps else None

    def close(self) -> None:
        self._envs.close()

    def _sample_actions(self, states: Array, masks: Array) -> Array:
        q_values = self._table.take(states, axis=0)
        return sample_epsilon_greedy(q_values, masks, self._epsilon, self._rng_state)

    def _sample_env_actions(self, env_indices: Array) -> Array:
        """Sample an action for the current observation of each of these environments."""
        states = self._envs.observations[env_indices]
        return self._sample_actions(states, self._envs.masks[env_indices])

    def _step_active_envs(self, env_indices: Array) -> None:
        """`env_indices` is the range from 0 to the number of active environments."""
        states = self._envs.observations[: len(env_indices)].copy()
        actions = self._next_actions
        next_states, masks, rewards, continuations, ended = self._envs.step(env_indices, actions)
        next_actions = self._sample_actions(next_states, masks)
        self._batches.append(
            Transitions(states, actions, rewards, continuations, next_states, next_actions, masks)
        )
        self._next_actions = next_actions.copy()
        reset_indices = np.flatnonzero(ended)
        if len(reset_indices):
            self._next_actions[reset_indices] = self._sample_env_actions(reset_indices)
        self._step_count += len(env_indices)

    def _pack_record(self) -> Experience:
        dtypes = get_record_dtypes(self._table)
        columns = zip(*self._batches, strict=True)
        arrays = {
            name: np.concatenate(column, dtype=dtype, casting="unsafe")
            for name, dtype, column in zip(Transitions._fields, dtypes, columns, strict=True)
        }
        self._batches = []
        arrays["next_masks"] = np.packbits(arrays["next_masks"])
        arrays["epsilon"] = np.array(self._epsilon)
        episode_count, metrics = self._envs.pop_episode_metrics()
        return Experience(len(arrays["states"]), episode_count, arrays, metrics)
