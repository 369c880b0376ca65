"""A Gymnasium environment as a task."""

import contextlib
import copy
import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.wrappers import TimeLimit

from randori.core.errors import RandoriError, UnknownEnvironmentError
from randori.core.settings import PositiveInt, import_subclass
from randori.core.task import Task
from randori.core.user_code import wrap_user_errors
from randori.core.user_modules import import_user_module
from randori.envs.spaces import MASK_KEY, ActionEncoding
from randori.envs.transition_model import TransitionModel, extract_transition_model
from randori.envs.wrappers import WrapperEntry, apply_wrapper

log = logging.getLogger(__name__)

FALLBACK_TIME_LIMIT = 10_000  # For an environment that registers none.
MASK_METHOD_NAME = "action_masks"  # The convention of Stable-Baselines3.
_SUPPORTED_AUTORESET_MODES = AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP


def _find_class_spec(env_class: Any) -> EnvSpec:
    """Returns the class's registration, which can have a time limit, if it has exactly one."""
    specs = [spec for spec in gymnasium.registry.values() if spec.entry_point is env_class]
    return specs[0] if len(specs) == 1 else EnvSpec(env_class.__name__, env_class)


def _resolve_id(env_id: str) -> str | EnvSpec:
    """Imports the code that `env_id` names, and returns the argument for `gymnasium.make`."""
    module_name, _, name = env_id.rpartition(":")
    if ".py@" in module_name:
        return _find_class_spec(import_subclass(env_id, gymnasium.Env, "env"))
    if module_name:
        member = getattr(import_user_module(module_name, f"env={env_id}"), name, None)
        if isinstance(member, type) and issubclass(member, gymnasium.Env):
            return _find_class_spec(member)
    return env_id


class Environment(Task):
    """A single-agent task, defined by the arguments that create its Gymnasium instances.

    `id` is registered with Gymnasium, or is `module:Id` for a module that registers it, or names a
    subclass of `gymnasium.Env`: as `module:Class`, or as a pinned `FILE.py@DIGEST:Class`.
    """

    has_opponents = False
    step_unit = "steps"
    episode_unit = "episodes"
    score_name = "greedy_return"
    score_format = "{:.4g} greedy return"

    def __init__(
        self,
        id: str,
        kwargs: dict[str, Any],
        time_limit: PositiveInt | None,
        wrappers: Sequence[WrapperEntry] = (),
    ) -> None:
        self.name = id.rpartition(":")[2] if ".py@" in id else id
        self._kwargs = kwargs
        self._wrappers = wrappers
        self.time_limit = time_limit  # The configured or the registered one, or else None.
        with wrap_user_errors(self.name):
            self._id_or_spec = _resolve_id(id)
        base_env = self._make_base()
        spec = base_env.spec
        self.time_limit = spec.max_episode_steps if spec else None
        self._has_vector_entry_point = bool(spec and spec.vector_entry_point)
        with contextlib.closing(self._apply_wrappers(base_env)) as env:
            self.observation_space = env.observation_space
            self.action_space = env.action_space
            self.has_mask_method = env.has_wrapper_attr(MASK_METHOD_NAME) and callable(
                env.get_wrapper_attr(MASK_METHOD_NAME)
            )
        space = self.observation_space
        self.has_mask_observation = isinstance(space, spaces.Dict) and MASK_KEY in space.spaces

    @cached_property
    def actions(self) -> ActionEncoding:
        return ActionEncoding(self.action_space)

    @cached_property
    def model(self) -> TransitionModel | None:
        """The transition table, or None unless one fully describes the environment."""
        with contextlib.closing(self.make()) as env:
            return extract_transition_model(env)

    def make(self, **kwargs: Any) -> gymnasium.Env[Any, Any]:
        """Creates an instance, which always has a time limit. The caller must close it.

        `kwargs` are added to `env.kwargs`.
        """
        return self._apply_wrappers(self._make_base(**kwargs))

    def _copy_kwargs(self) -> dict[str, Any]:
        return copy.deepcopy(self._kwargs)  # An environment may keep and mutate its arguments.

    def _make_base(self, **kwargs: Any) -> gymnasium.Env[Any, Any]:
        kwargs = self._copy_kwargs() | kwargs
        options: dict[str, Any] = {
            "max_episode_steps": self.time_limit,
            "disable_env_checker": True,
        }
        with wrap_user_errors(self.name):
            try:
                return gymnasium.make(self._id_or_spec, **options | kwargs)
            except gymnasium.error.UnregisteredEnv as error:
                raise UnknownEnvironmentError(f"env={self.name}: {error}") from error
            except gymnasium.error.Error as error:
                raise RandoriError(f"env={self.name}: {error}") from error
            except TypeError as error:
                if not any(f"argument '{key}'" in str(error) for key in kwargs):
                    raise
                raise RandoriError(f"env.kwargs: {error}") from error

    def _apply_wrappers(self, env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
        """Closes `env` if a wrapper fails."""
        with contextlib.ExitStack() as on_error, wrap_user_errors("env.wrappers"):
            on_error.callback(env.close)
            if self.time_limit is None:
                env = TimeLimit(env, FALLBACK_TIME_LIMIT)
            for entry in self._wrappers:
                env = apply_wrapper(env, entry)
            on_error.pop_all()
        return env

    def make_vector(self, env_count: int) -> VectorEnv[Any, Any, Any] | None:
        """Creates the native vector environment, or returns None if none is equivalent to `make`.

        The caller must close it.
        """
        has_box_observations = isinstance(self.observation_space, spaces.Box)
        is_customised = self._wrappers or self.has_mask_method
        if not (self._has_vector_entry_point and has_box_observations) or is_customised:
            return None
        time_limit: dict[str, Any] = {"max_episode_steps": self.time_limit or FALLBACK_TIME_LIMIT}
        try:
            env = gymnasium.make_vec(
                self._id_or_spec, env_count, **time_limit | self._copy_kwargs()
            )
        except Exception as error:  # It may lack an argument or a library of its own.
            log.debug("cannot create the vector environment of %s: %r", self.name, error)
            return None
        if (
            env.single_observation_space == self.observation_space
            and env.single_action_space == self.action_space
            and env.metadata.get("autoreset_mode") in _SUPPORTED_AUTORESET_MODES
        ):
            return env
        env.close()
        return None
