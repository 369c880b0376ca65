"""Finds the PettingZoo environment that `env=pettingzoo:MODULE` names, and creates instances."""

import copy
from collections.abc import Callable
from typing import Any

from randori.core import user_code
from randori.core.errors import RandoriError, suggest_name
from randori.core.user_modules import LOCATION_HINT, import_user_module

_FACTORY_NAMES = "env", "parallel_env", "raw_env"


def _list_registered_specs() -> dict[str, Any]:
    """Return PettingZoo's own environments by module name, such as `connect_four_v3`."""
    try:
        import pettingzoo  # An optional dependency.
    except ModuleNotFoundError:
        raise RandoriError("PettingZoo is not installed; run pip install pettingzoo") from None
    return {f"{spec.name}_v{spec.version}": spec for spec in pettingzoo.aec_registry.values()}


def _find_factory(id: str) -> tuple[str, Callable[..., Any]]:
    """Return the environment's short name, and the function that creates it."""
    specs = _list_registered_specs()
    for name, spec in specs.items():
        module_names = name, f"{spec.namespace}.{name}", f"pettingzoo.{spec.namespace}.{name}"
        if id in (spec.id, *module_names):
            return name, spec.make
    user_code.require_trusted_value("env.id", id)  # Importing a module runs it.
    hint = suggest_name(id, specs, otherwise=LOCATION_HINT)
    module = import_user_module(id, f"env=pettingzoo:{id}", hint)
    for name in _FACTORY_NAMES:
        if hasattr(module, name):
            return id, getattr(module, name)
    raise RandoriError(f"env=pettingzoo:{id}: the module must define env or parallel_env")


class EnvFactory:
    """Creates turn-based instances. In a parallel environment, the agents move in turn, unseen."""

    def __init__(self, id: str, kwargs: dict[str, Any]) -> None:
        name, self._make_env = _find_factory(id)
        self.name = f"pettingzoo:{name}"
        self._kwargs = kwargs

    def create_env(self) -> Any:
        from pettingzoo import ParallelEnv
        from pettingzoo.utils import parallel_to_aec, wrappers

        with user_code.wrap_user_errors(self.name):
            try:
                env = self._make_env(**copy.deepcopy(self._kwargs))
            except ImportError as error:
                raise RandoriError(f"{self.name} needs another package: {error}") from error
            except TypeError as error:
                if not any(f"argument '{key}'" in str(error) for key in self._kwargs):
                    raise
                raise RandoriError(f"env.kwargs: {error}") from error
            if isinstance(env, ParallelEnv):
                env = parallel_to_aec(env)
        # These only reject calls that the adapter never makes, and they take most of a step's time.
        checking_wrappers = (
            wrappers.OrderEnforcingWrapper,
            wrappers.AssertOutOfBoundsWrapper,
            wrappers.TerminateIllegalWrapper,
        )
        while isinstance(env, checking_wrappers):
            env = env.env
        return env
