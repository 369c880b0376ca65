"""Finds what Numba compiles into a function: its callees, and the constants that they read."""

import contextlib
import hashlib
import inspect
import sysconfig
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numba.extending import is_jitted

_LIBRARY_DIRECTORIES = sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")
_IDENTITY_ATTRIBUTES = "__module__", "__qualname__", "__members__", "_fields"

Dependency = tuple[str, Any]  # A value, after the name under which it is read.


def unwrap_function(value: Any) -> types.FunctionType | None:
    """Return the Python function of a dispatcher, a method or a user-defined function."""
    if inspect.ismethod(value):
        value = value.__func__
    elif inspect.isfunction(value) and value.__code__.co_filename.startswith(_LIBRARY_DIRECTORIES):
        return None  # Numba has its own implementation, or none.
    function = value.py_func if is_jitted(value) else value
    return function if inspect.isfunction(function) else None


def _iterate_code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in filter(inspect.iscode, code.co_consts):
        yield from _iterate_code_objects(constant)


def list_used_names(value: Any) -> list[str]:
    """List the globals and attributes that `value` names, if it is a function."""
    if not (function := unwrap_function(value)):
        return []
    return [name for code in _iterate_code_objects(function.__code__) for name in code.co_names]


def _select_variables(namespace: Mapping[str, Any], names: Iterable[str]) -> list[Dependency]:
    return [(name, namespace[name]) for name in sorted({*names} & namespace.keys())]


def collect_dependencies(roots: Iterable[Any]) -> list[Dependency]:
    """Return `roots`, and each value that they may read, transitively and in a stable order.

    A module can be passed between functions, so any name may be an attribute of any module.
    """
    dependencies = [("", root) for root in roots]
    visited_ids = set[int]()
    modules = []
    names = set[str]()
    for _, value in dependencies:  # The list grows during the loop.
        if id(value) in visited_ids:
            continue
        visited_ids.add(id(value))
        if isinstance(value, tuple):
            dependencies.extend(("", item) for item in value)
        elif inspect.ismodule(value):
            modules.append(value)
            dependencies.extend(_select_variables(vars(value), names))
        elif function := unwrap_function(value):
            used_names = set(list_used_names(value))
            dependencies.extend(_select_variables(function.__globals__, used_names))
            for cell in function.__closure__ or ():
                with contextlib.suppress(ValueError):  # The variable is unassigned.
                    dependencies.append(("", cell.cell_contents))
            dependencies.append(("", function.__defaults__))
            for module in modules:
                dependencies.extend(_select_variables(vars(module), used_names - names))
            names |= used_names
    return dependencies


def _describe_value(value: Any) -> object:
    """Return an object whose `repr` identifies `value`, apart from its dependencies."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, tuple):
        return _describe_value(type(value)), len(value)
    if inspect.ismodule(value):
        return value.__name__
    if not (callable(value) and hasattr(value, "__qualname__")):
        return value
    description: list[object] = [getattr(value, name, None) for name in _IDENTITY_ATTRIBUTES]
    if function := unwrap_function(value):
        description.append(getattr(value, "targetoptions", None))
        for code in _iterate_code_objects(function.__code__):
            constants = [constant for constant in code.co_consts if not inspect.iscode(constant)]
            description += code.co_code, code.co_names, code.co_varnames, constants
    return description


def hash_dependencies(dependencies: list[Dependency]) -> str:
    """Return a digest that differs if the machine code for `dependencies` does."""
    text = repr([(name, _describe_value(value)) for name, value in dependencies])
    return hashlib.sha256(text.encode()).hexdigest()[:24]
