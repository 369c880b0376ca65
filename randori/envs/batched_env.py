"""Batches of environment instances that are stepped together."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from randori.core.arrays import Array, Metrics
from randori.core.errors import RandoriError
from randori.core.user_code import UserCodeError
from randori.envs.environment import MASK_METHOD_NAME, Environment
from randori.envs.global_rng import GlobalRngScope
from randori.envs.spaces import MASK_KEY, Encoding

# A continuation is the factor by which the next state's value enters a bootstrapped target.
NON_TERMINAL = 1
TERMINAL = 0
OTHER_PLAYER = -1

MAX_REWARD = float(np.finfo(np.float32).max)
# What converting a value that does not fit its space can raise.
SPACE_ERRORS = ValueError, TypeError, IndexError, AttributeError, KeyError

type EnvFactory = Callable[[], gymnasium.Env[Any, Any]]


class StepResult(NamedTuple):
    """The result of one step in each of n environments.

    Where an episode ended, it holds the final observation, never the one after the reset.
    """

    observations: Array  # [n, ...]
    masks: Array  # bool [n, actions]; no columns where actions are continuous.
    rewards: Array  # float32 [n]
    continuations: Array  # int8 [n]: NON_TERMINAL (also if truncated), TERMINAL or OTHER_PLAYER.
    ended: Array  # bool [n]: terminated or truncated.


class BatchedEnv(ABC):
    """A batch of environments, each of which is reset in the step that ends its episode."""

    observations: Array  # [env_count, ...]: the input for each environment's next action.
    masks: Array  # bool [env_count, actions]

    def __init__(self, env_count: int) -> None:
        self._returns = np.zeros(env_count)
        self._lengths = np.zeros(env_count, np.int64)
        self.finished_returns: list[float] = []
        self.finished_lengths: list[int] = []

    @property
    def episode_steps(self) -> Array:
        """int64 [env_count]: the number of steps so far in each current episode."""
        return self._lengths

    def list_ready_indices(self) -> Array:
        """The environments that can take an action in the next step. There is at least one."""
        return np.arange(len(self._returns))

    @abstractmethod
    def _step_envs(self, env_indices: Array, actions: Array) -> StepResult:
        """Steps and resets the environments, and updates `observations` and `masks`."""

    def step(self, env_indices: Array, actions: Array) -> StepResult:
        """Applies `actions[i]` to the environment `env_indices[i]`. The indices must ascend."""
        result = self._step_envs(env_indices, actions)
        rows = env_indices if len(env_indices) < len(self._returns) else slice(None)
        self._returns[rows] += result.rewards
        self._lengths[rows] += 1
        ended_indices = env_indices[result.ended]
        if len(ended_indices):
            self.finished_returns += self._returns[ended_indices].tolist()
            self.finished_lengths += self._lengths[ended_indices].tolist()
            self._returns[ended_indices] = 0
            self._lengths[ended_indices] = 0
        return result

    def close(self) -> None:  # noqa: B027
        """Closes any Gymnasium environments of the batch. A second call does nothing."""

    def pop_episode_metrics(self) -> tuple[int, Metrics]:
        """The number of episodes that ended since the last call, and their mean metrics."""
        episode_count = len(self.finished_returns)
        if not episode_count:
            return 0, {}
        metrics = {
            "exploring_return": sum(self.finished_returns) / episode_count,
            "episode_length": sum(self.finished_lengths) / episode_count,
        }
        self.finished_returns = []
        self.finished_lengths = []
        return episode_count, metrics


class ValidatingBatchedEnv(BatchedEnv):
    """The base class of the batches that call Gymnasium code, and check what it returns."""

    def __init__(self, task: Environment, encoding: Encoding, env_count: int) -> None:
        super().__init__(env_count)
        self._task = task
        self._encoding = encoding
        self.observations = np.zeros(env_count, encoding.dtype)
        self.masks = np.ones((env_count, task.actions.mask_size), np.bool_)

    def _call_env(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Attributes to the environment only the exceptions that `method` raises."""
        try:
            return method(*arguments)
        except Exception as error:
            raise UserCodeError(f"{self._task.name} raised {error!r}") from error

    def _create_space_error(self, error: Exception) -> RandoriError:
        return RandoriError(
            f"{self._task.name} gave an observation or action mask that does not fit its "
            f"space: {error}"
        )

    def _check_rewards(self, absolute_sum: float) -> None:
        if not absolute_sum < MAX_REWARD:  # The comparison is false for NaN.
            raise RandoriError(f"{self._task.name} gave a reward that is NaN or infinite")

    def _check_observations(self, observations: Array) -> None:
        if not self._encoding.is_finite(observations):
            raise RandoriError(f"{self._task.name} gave an observation that is NaN or infinite")

    def _check_masks(self, masks: Array) -> None:
        if not (masks.all() or self._task.actions.allows_actions(masks)):
            raise RandoriError(f"{self._task.name} gave an action mask that allows no action")


class GymnasiumBatchedEnv(ValidatingBatchedEnv):
    """A batch of Gymnasium environments, stepped one after another.

    Observations are copied immediately, so an environment may reuse its buffer. `make_env` creates
    each instance, and defaults to `task.make`.
    """

    def __init__(
        self,
        task: Environment,
        encoding: Encoding,
        env_count: int,
        rng: np.random.Generator,
        make_env: EnvFactory | None = None,
    ) -> None:
        super().__init__(task, encoding, env_count)
        seeds = rng.integers(2**31, size=env_count).tolist()
        self._global_rng = GlobalRngScope(seeds[0])
        self._envs: list[gymnasium.Env[Any, Any]] = []
        with self._global_rng, contextlib.ExitStack() as open_envs:
            for env_index, seed in enumerate(seeds):
                env = (make_env or task.make)()
                open_envs.callback(self._call_env, env.close)
                self._envs.append(env)
                env.action_space.seed(seed)
                env.observation_space.seed(seed + 1)
                self._store_observation(env_index, *self._call_env(partial(env.reset, seed=seed)))
            self._check_observations(self.observations)
            self._check_masks(self.masks)
            self._open_envs = open_envs.pop_all()

    def _convert_reward(self, reward: Any) -> float:
        """Accepts any `SupportsFloat`, and arrays with one element."""
        try:
            return float(np.asarray(reward).item())
        except (TypeError, ValueError, OverflowError) as error:
            message = f"{self._task.name} gave a reward that is not a number: {error}"
            raise RandoriError(message) from error

    def _read_mask(self, env_index: int, observation: Any, info: dict[str, Any]) -> Any:
        """Returns the legal actions from the first source that has them, or else True."""
        task = self._task
        if MASK_KEY in info:
            mask = info[MASK_KEY]
        elif task.has_mask_observation:
            mask = observation[MASK_KEY]
        elif task.has_mask_method:
            mask = self._call_env(self._envs[env_index].get_wrapper_attr(MASK_METHOD_NAME))
        else:
            return True
        return task.actions.convert_mask(mask)

    def _store_observation(
        self, env_index: int, observation: Any, info: dict[str, Any], is_terminal: bool = False
    ) -> None:
        try:
            self.observations[env_index] = self._encoding.encode(observation)
            if self.masks.size and not is_terminal:
                self.masks[env_index] = self._read_mask(env_index, observation, info)
        except SPACE_ERRORS as error:
            if not is_terminal:  # Nothing is learned from a terminal observation.
                raise self._create_space_error(error) from error

    def _step_envs(self, env_indices: Array, actions: Array) -> StepResult:
        env_actions = self._task.actions.decode(actions)
        rewards = []
        continuations = []
        ended = []
        with self._global_rng:
            for env_index, action in zip(env_indices.tolist(), env_actions, strict=True):
                step_result = self._call_env(self._envs[env_index].step, action)
                observation, reward, terminated, truncated, info = step_result
                self._store_observation(env_index, observation, info, terminated)
                rewards.append(reward if type(reward) is float else self._convert_reward(reward))
                continuations.append(TERMINAL if terminated else NON_TERMINAL)
                ended.append(bool(terminated or truncated))
            self._check_rewards(sum(map(abs, rewards)))
            result = StepResult(
                self.observations[env_indices],
                self.masks[env_indices],
                np.array(rewards, np.float32),
                np.array(continuations, np.int8),
                np.array(ended),
            )
            if any(ended):
                for env_index in env_indices[result.ended].tolist():
                    self._store_observation(env_index, *self._call_env(self._envs[env_index].reset))
                self._check_observations(self.observations)
        self._check_observations(result.observations)
        self._check_masks(self.masks)
        return result

    def close(self) -> None:
        self._open_envs.close()  # Closes every environment, even if one of them raises.
