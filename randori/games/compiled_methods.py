"""Compiles rules that are methods of a game, so that they can read its settings from `self`.

Numba cannot take an arbitrary object, but it compiles a module's attributes as constants. Each
method therefore receives, as `self`, a module that holds the game's attributes.
"""

import inspect
import types
from typing import Any

import numba

from randori.core.jit import managed_kernel
from randori.games.numba_dependencies import (
    collect_dependencies,
    hash_dependencies,
    list_used_names,
    unwrap_function,
)
from randori.games.rules import Rules

NAMESPACE_PREFIX = "game_attributes_"


def _get_constant(game: object, name: str) -> Any:
    """Return the attribute `name` of `game`, or `NotImplemented` if compiled code cannot read it.

    Numba reports a read of `NotImplemented` with its line, which it omits for a missing attribute.
    """
    declaration = inspect.getattr_static(game, name, None)
    is_built_in = any(
        cls.__module__.startswith("randori.") and vars(cls).get(name) is declaration
        for cls in type(game).__mro__
    )
    if is_built_in and hasattr(declaration, "__get__"):  # It may need the rules, as `engine` does.
        return NotImplemented
    value = getattr(game, name, NotImplemented)
    return NotImplemented if isinstance(value, list | set | dict) else value


def _create_namespace(game: object, rules: Rules) -> types.ModuleType:
    """Return a module with each attribute of `game` that `rules` or their callees may read."""
    namespace = types.ModuleType(NAMESPACE_PREFIX)
    while True:
        dependencies = collect_dependencies([namespace, *rules])
        names = {name for _, value in dependencies for name in list_used_names(value)}
        if not (new_names := names.difference(dir(namespace), dir(types.ModuleType))):
            return namespace
        vars(namespace).update({name: _get_constant(game, name) for name in new_names})


def _bind_method(name: str, method: Any, namespace: types.ModuleType) -> Any:
    """Return a compiled function that calls `method` with `namespace` as its `self`."""
    function = unwrap_function(method)
    assert function
    parameters = ", ".join(function.__code__.co_varnames[1 : function.__code__.co_argcount])
    variables = {"__name__": function.__module__, "_self": namespace}
    variables["_method"] = numba.njit(function)
    # Numba's disk cache needs a file. A function's name is its key there, and its linker symbol.
    source = f"lambda {parameters}: _method(_self, {parameters})"
    bound_function = eval(compile(source, __file__, "eval"), variables)
    bound_function.__defaults__ = function.__defaults__
    identity = hash_dependencies([(namespace.__name__, name)])
    bound_function.__name__ = bound_function.__qualname__ = f"bound_method_{identity}"
    return managed_kernel(bound_function)


def compile_rules(rules: Rules) -> Rules:
    """Compile `rules`, which are methods of one game, and any other methods that they call.

    The game's attributes become constants, so call this last in `__init__`. The machine code is
    cached on disk under a digest of the code and of every constant that it reads.
    """
    game = next((rule.__self__ for rule in rules if inspect.ismethod(rule)), None)
    namespace = _create_namespace(game, rules)
    namespace.__name__ += hash_dependencies(collect_dependencies([namespace, *rules]))

    def compile_member(name: str, value: Any) -> Any:
        if inspect.ismethod(value) and value.__self__ is game:
            return _bind_method(name, value, namespace)
        return numba.njit(value) if inspect.isfunction(value) else value

    members = {name: compile_member(name, value) for name, value in vars(namespace).items()}
    vars(namespace).update(members)
    return Rules(*(compile_member(f"rules.{name}", rule) for name, rule in rules._asdict().items()))
