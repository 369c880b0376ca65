"""Steps a native Gymnasium vector environment, which advances all of its instances in one call."""

import contextlib
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from randori.core.arrays import Array
from randori.envs.batched_env import (
    NON_TERMINAL,
    SPACE_ERRORS,
    TERMINAL,
    BatchedEnv,
    GymnasiumBatchedEnv,
    StepResult,
    ValidatingBatchedEnv,
)
from randori.envs.environment import Environment
from randori.envs.global_rng import GlobalRngScope
from randori.envs.spaces import MASK_KEY, Vectors


class VectorBatchedEnv(ValidatingBatchedEnv):
    """A batch that is one `VectorEnv`. Each step must include all of `list_ready_indices`.

    In Gymnasium's next-step mode, an instance spends the step after an episode's end on its reset.
    It is not ready during that step, so the step appears in no result.
    """

    def __init__(
        self,
        task: Environment,
        encoding: Vectors,
        env: VectorEnv[Any, Any, Any],
        rng: np.random.Generator,
    ) -> None:
        super().__init__(task, encoding, env.num_envs)
        self._env = env
        self._is_reset_delayed = env.metadata["autoreset_mode"] == AutoresetMode.NEXT_STEP
        self._is_ready = np.ones(env.num_envs, np.bool_)
        # An instance that is being reset ignores its action, which must still be valid.
        env.action_space.seed(0)
        self._env_actions = env.action_space.sample()
        seed = int(rng.integers(2**31))
        self._global_rng = GlobalRngScope(seed)
        with self._global_rng, contextlib.ExitStack() as open_envs:
            open_envs.callback(self._call_env, env.close)
            self._store_observations(*self._call_env(partial(env.reset, seed=seed)))
            self._check_masks(self.masks)
            self._open_envs = open_envs.pop_all()

    def list_ready_indices(self) -> Array:
        return np.flatnonzero(self._is_ready)

    def _store_observations(self, observations: Array, info: dict[str, Any]) -> None:
        try:
            self.observations[:] = np.reshape(observations, self.observations.shape)
            self.masks[:] = True
            if self.masks.size and MASK_KEY in info:
                has_mask = info.get(f"_{MASK_KEY}", slice(None))
                self.masks[has_mask] = np.reshape(info[MASK_KEY], self.masks.shape)[has_mask]
        except SPACE_ERRORS as error:
            raise self._create_space_error(error) from error
        self._check_observations(self.observations)

    def _step_all(self) -> tuple[Array, Array, Array, dict[str, Any]]:
        """Returns the rewards, the terminations and the episode ends [env_count], and `info`."""
        with self._global_rng:
            step_result = self._call_env(self._env.step, self._env_actions.copy())
        observations, rewards, terminated, truncated, info = step_result
        self._store_observations(observations, info)
        ended = np.logical_or(terminated, truncated)
        if self._is_reset_delayed:
            self._is_ready = ~ended
        self._check_masks(self.masks[self._is_ready])
        return np.asarray(rewards), np.asarray(terminated), ended, info

    def _restore_final_states(
        self, result: StepResult, env_indices: Array, info: dict[str, Any]
    ) -> None:
        """In same-step mode, replaces the reset observations and masks by the final ones."""
        final_masks = info.get("final_info", {}).get(MASK_KEY)
        for row in np.flatnonzero(result.ended):
            env_index = env_indices[row]
            result.observations[row] = self._encoding.encode(info["final_obs"][env_index])
            result.masks[row] = True if final_masks is None else final_masks[env_index]

    def _step_envs(self, env_indices: Array, actions: Array) -> StepResult:
        self._env_actions[env_indices] = self._task.actions.decode_batch(actions)
        rewards, terminated, ended, info = self._step_all()
        self._check_rewards(np.abs(rewards).sum())
        result = StepResult(
            self.observations[env_indices],
            self.masks[env_indices],
            rewards[env_indices].astype(np.float32),
            np.where(terminated[env_indices], TERMINAL, NON_TERMINAL).astype(np.int8),
            ended[env_indices],
        )
        if not self._is_reset_delayed:
            self._restore_final_states(result, env_indices, info)
        elif not self._is_ready.any():
            self._step_all()
        return result

    def close(self) -> None:
        self._open_envs.close()


def create_fastest_batch(
    task: Environment, encoding: Vectors, env_count: int, rng: np.random.Generator
) -> BatchedEnv:
    """Uses the task's native vector environment, if it has one that can replace its instances."""
    vector_env = task.make_vector(env_count)
    if vector_env is None:
        return GymnasiumBatchedEnv(task, encoding, env_count, rng)
    return VectorBatchedEnv(task, encoding, vector_env, rng)
