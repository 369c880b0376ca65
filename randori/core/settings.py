"""Instantiates classes from config sections, validating values against their signatures."""

import dataclasses
import inspect
import math
from abc import ABC
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Meta

from randori.core import user_code
from randori.core.errors import RandoriError, suggest_name
from randori.core.task import TaskDefinition

PositiveInt = Annotated[int, Meta(ge=1)]
NonNegativeInt = Annotated[int, Meta(ge=0)]
PositiveFloat = Annotated[float, Meta(gt=0)]
NonNegativeFloat = Annotated[float, Meta(ge=0)]
Fraction = Annotated[float, Meta(ge=0, le=1)]

TARGET = "_target_"


def instantiate_config[T](cls: type[T], section: Mapping[str, Any], path: str = "") -> T:
    """Call `cls`, or the subclass that the section's `_target_` names, with validated arguments.

    `path` is the section's dotted key, for error messages. A constructor rejects a combination of
    values by raising `ValueError`.
    """
    values = dict(section)
    if TARGET in values:
        cls = import_subclass(values.pop(TARGET), cls, path)
        # Constructors import modules and open files that their arguments name, as `env.id` can.
        for key, text in user_code.find_external_references(values, path):
            user_code.require_trusted_value(key, text)
    prefix = f"{path}." if path else ""
    # The parameter `return_` takes the setting `return`.
    parameters = {
        name.rstrip("_"): parameter for name, parameter in inspect.signature(cls).parameters.items()
    }
    type_hints = get_type_hints(cls.__init__, include_extras=True)
    if unknown_names := values.keys() - parameters.keys():
        unknown_key = f"{prefix}{unknown_names.pop()}"
        known_keys = [prefix + name for name in parameters]
        raise RandoriError(
            f"unknown setting '{unknown_key}'; {suggest_name(unknown_key, known_keys)}"
        )
    arguments = {}
    for key, parameter in parameters.items():
        if key in values:
            type_hint = type_hints.get(parameter.name, Any)
            arguments[parameter.name] = _convert_value(values[key], type_hint, prefix + key)
        elif parameter.default is parameter.empty:
            raise RandoriError(f"the setting '{prefix}{key}' needs a value")
    try:
        return cls(**arguments)
    except ValueError as error:
        raise RandoriError(f"{path}: {error}" if path else str(error)) from error


def import_subclass[T](target: object, base: type[T], path: str) -> type[T]:
    """Import the class that `target` names, and check that it is a subclass of `base`.

    A config can come from an untrusted checkpoint, so it must not name an arbitrary callable.
    """
    try:
        resolved = user_code.resolve_target(str(target))
    except (ImportError, AttributeError, ValueError) as error:
        raise RandoriError(f"{path}.{TARGET}: cannot import {target}: {error}") from error
    if isinstance(resolved, type) and issubclass(resolved, TaskDefinition):
        resolved = resolved.get_task_class()
    if not (isinstance(resolved, type) and issubclass(resolved, base)):
        raise RandoriError(f"{path}.{TARGET}: {target} is not a subclass of {base.__name__}")
    return resolved


def _convert_value(value: Any, type_hint: Any, path: str) -> Any:
    cls = get_origin(type_hint) or type_hint  # Without any type arguments.
    if isinstance(cls, type) and (dataclasses.is_dataclass(cls) or ABC in cls.__mro__):
        if not isinstance(value, Mapping):
            raise RandoriError(f"{path} is a section, not a value; set {path}.KEY=VALUE")
        return instantiate_config(cls, value, path)
    if isinstance(value, float) and not math.isfinite(value):
        raise RandoriError(f"{path}={value} is not allowed: expected a finite number")
    try:
        return msgspec.convert(value, type_hint, strict=False)  # Converts 1e6 to an int.
    except msgspec.ValidationError as error:
        reason = str(error).replace("`", "").replace("Expected", "expected")
        if get_origin(type_hint) is Literal:
            reason = suggest_name(str(value), map(str, get_args(type_hint)))
        raise RandoriError(f"{path}={value} is not allowed: {reason}") from error
