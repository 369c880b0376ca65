"""Applies the Gymnasium wrappers that `env.wrappers` lists."""

import copy
import inspect
from typing import Any

import gymnasium

from randori.core.errors import RandoriError, suggest_name
from randori.core.user_modules import import_user_module

# A class name, or a mapping with the class's `name` and its keyword arguments.
WrapperEntry = str | dict[str, Any]


def _find_wrapper_class(name: str) -> type[gymnasium.Wrapper[Any, Any, Any, Any]]:
    """`name` is a class in `gymnasium.wrappers`, or `module:Class`."""
    module_name, _, class_name = name.rpartition(":")
    module = import_user_module(module_name, "env.wrappers") if module_name else gymnasium.wrappers
    classes = {
        member_name: member
        for member_name, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, gymnasium.Wrapper)
    }
    if class_name not in classes:
        hint = suggest_name(class_name, classes, otherwise="name your own as module:Class")
        raise RandoriError(f"env.wrappers: unknown wrapper '{name}'; {hint}")
    if issubclass(classes[class_name], gymnasium.wrappers.NormalizeObservation):
        raise RandoriError(
            f"env.wrappers: remove {name}, whose statistics would not be saved with the weights; "
            "Randori standardises observations itself"
        )
    return classes[class_name]


def apply_wrapper(env: gymnasium.Env[Any, Any], entry: WrapperEntry) -> gymnasium.Env[Any, Any]:
    arguments = {"name": entry} if isinstance(entry, str) else copy.deepcopy(entry)
    name = arguments.pop("name", None)
    if not isinstance(name, str):
        raise RandoriError(f"env.wrappers: {entry} has no name; write {{name:CLASS,KEY:VALUE}}")
    wrapper_class = _find_wrapper_class(name)
    try:
        inspect.signature(wrapper_class.__init__).bind(None, env, **arguments)
    except TypeError as error:
        raise RandoriError(f"env.wrappers: {name}: {error}") from error
    # Settings have no tuples, which Gymnasium's wrappers require for shapes.
    tuples = {key: tuple(value) for key, value in arguments.items() if isinstance(value, list)}
    return wrapper_class(env, **arguments | tuples)
