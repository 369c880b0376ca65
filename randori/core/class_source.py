"""Converts a class to a `FILE.py:Class` target, since a run stores its user's code as source.

A class in a script or a notebook has no file that can be imported without side effects. Its module
is therefore generated: the class's source, preceded by the current value of each name it uses.
"""

import ast
import builtins
import contextlib
import graphlib
import hashlib
import inspect
import linecache
import symtable
import sys
import textwrap
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from randori.core.errors import RandoriError
from randori.core.local_imports import collect_sources
from randori.core.source_packages import write_cached_sources

_Definition = ast.ClassDef | ast.FunctionDef
_UNIMPORTABLE_NAME = "<generated>.py"
_HINT = "move the class to a file, and give that file's path"


class _Statement(NamedTuple):
    """The source that binds one name in the generated module."""

    source: str
    prerequisites: frozenset[str] = frozenset()  # The names that it reads when it is executed.


def _unwrap_function(value: Any) -> Any:
    """Return the Python function inside a decorator's result, such as Numba's, or else `value`."""
    if isinstance(value, property):
        return value.fget
    return value if isinstance(value, type) else inspect.unwrap(value)


def _list_functions(definition: Any) -> list[types.FunctionType]:
    members = vars(definition).values() if isinstance(definition, type) else [definition]
    functions = [_unwrap_function(member) for member in members]
    return [
        function
        for function in functions
        if inspect.isfunction(function) and function.__module__ == definition.__module__
    ]


def _is_importable(value: Any) -> bool:
    module_name = getattr(value, "__module__", None) or "__main__"
    module = sys.modules.get(module_name) if module_name != "__main__" else None
    return module is not None and getattr(module, getattr(value, "__name__", ""), None) is value


def _find_source(definition: Any) -> str:
    """Return the dedented source of a class or a function, with its decorators."""
    is_class = isinstance(definition, type)
    first_line = definition.__firstlineno__ if is_class else definition.__code__.co_firstlineno
    file_names = [function.__code__.co_filename for function in _list_functions(definition)]
    if module_file := getattr(sys.modules.get(definition.__module__), "__file__", None):
        file_names.append(module_file)
    # A class without methods does not know its notebook cell, so the newest match is taken.
    for file_name in [*file_names, *reversed(linecache.cache)]:
        lines = linecache.getlines(file_name)
        if not any(definition.__name__ in line for line in lines[first_line - 1 :]):
            continue
        with contextlib.suppress(SyntaxError):
            for node in ast.walk(ast.parse("".join(lines))):
                if isinstance(node, _Definition) and node.name == definition.__name__:
                    start_line = min(part.lineno for part in (node, *node.decorator_list))
                    if start_line == first_line:
                        return textwrap.dedent("".join(lines[start_line - 1 : node.end_lineno]))
    raise RandoriError(f"cannot find the source of {definition.__qualname__}; {_HINT}")


def _iterate_global_names(table: symtable.SymbolTable, includes_functions: bool) -> Iterator[str]:
    for symbol in table.get_symbols():
        if symbol.is_global() and symbol.is_referenced():
            yield symbol.get_name()
    for child in table.get_children():
        if includes_functions or isinstance(child, symtable.Class):
            yield from _iterate_global_names(child, includes_functions)


def _get_namespace(definition: Any) -> dict[str, Any]:
    """Return the variables that the source of `definition` can read."""
    namespace = dict(getattr(sys.modules.get(definition.__module__), "__dict__", {}))
    for function in _list_functions(definition):
        namespace |= function.__globals__
    for function in _list_functions(definition):
        namespace |= inspect.getclosurevars(function).nonlocals
    return {base.__name__: base for base in getattr(definition, "__bases__", ())} | namespace


def _format_value(name: str, value: Any) -> str:
    """Return statements that bind `name` to a module, an importable object or plain data."""
    if isinstance(value, types.ModuleType):
        return f"import {value.__name__} as {name}"
    if _is_importable(value):
        return f"from {value.__module__} import {value.__name__} as {name}"
    is_numpy = isinstance(value, np.ndarray | np.generic)
    with np.printoptions(legacy="1.25"):  # NumPy's scalars in a container then print as Python's.
        literal = repr(value.tolist() if is_numpy else value)
    try:
        ast.literal_eval(literal)
    except ValueError, SyntaxError:
        raise RandoriError(
            f"cannot store the variable {name} ({type(value).__name__}) with the run; {_HINT}"
        ) from None
    if not is_numpy:
        return f"{name} = {literal}"
    # Indexing with () converts an array with no dimensions to a scalar.
    return f"import numpy\n{name} = numpy.array({literal}, '{value.dtype}')[()]"


def _add_statements(name: str, value: Any, statements: dict[str, _Statement]) -> None:
    """Add the statement that binds `name` to `value`, and those of all names that it uses."""
    definition = _unwrap_function(value) if callable(value) else value
    is_definition = isinstance(definition, type | types.FunctionType)
    if not is_definition or _is_importable(value):
        statements[name] = _Statement(_format_value(name, value))
        return
    if name != definition.__name__:
        raise RandoriError(f"cannot store {name}, which is a lambda or an alias; {_HINT}")
    source = _find_source(definition)
    table = symtable.symtable(source, name, "exec")
    statements[name] = _Statement(source, frozenset(_iterate_global_names(table, False)) - {name})
    namespace = _get_namespace(definition)
    if unknown_names := statements[name].prerequisites - namespace.keys() - vars(builtins).keys():
        raise RandoriError(f"{name} uses {min(unknown_names)}, which is out of scope; {_HINT}")
    for used_name in _iterate_global_names(table, True):
        if used_name in namespace and used_name not in statements and used_name[:2] != "__":
            _add_statements(used_name, namespace[used_name], statements)


def generate_module_source(cls: type) -> str:
    """Return the source of a module that defines `cls`, or a subclass of it with the same name."""
    name = cls.__name__
    if _is_importable(cls):
        return f"from {cls.__module__} import {name} as Base\n\n\nclass {name}(Base):\n    pass\n"
    statements: dict[str, _Statement] = {}
    _add_statements(name, cls, statements)
    graph = {
        key: sorted(statement.prerequisites & statements.keys())
        for key, statement in reversed(statements.items())
    }
    sorted_names = graphlib.TopologicalSorter(graph).static_order()
    return "\n\n".join(statements[key].source.rstrip() for key in sorted_names) + "\n"


def _find_standalone_file(cls: type) -> Path | None:
    """Return the file that defines `cls`, if it can be executed outside its package."""
    path = Path(getattr(sys.modules.get(cls.__module__), "__file__", None) or "")
    if not (_is_importable(cls) and path.suffix == ".py"):
        return None
    nodes = ast.walk(ast.parse(path.read_bytes()))
    has_relative_import = any(isinstance(node, ast.ImportFrom) and node.level for node in nodes)
    return None if has_relative_import else path


def get_file_target(cls: type) -> str:
    """Return `PATH.py:Class`, for the file that defines `cls` or else for a generated one."""
    if standalone_path := _find_standalone_file(cls):
        return f"{standalone_path}:{cls.__name__}"
    file_name = f"{cls.__name__.lower()}.py"
    # A notebook has no file, and imports from the working directory.
    script_path = Path(getattr(sys.modules.get(cls.__module__), "__file__", None) or file_name)
    source = generate_module_source(cls)
    sources, local_names = collect_sources(_UNIMPORTABLE_NAME, source, script_path.parent)
    if file_name in sources or cls.__name__.lower() in local_names:  # A local module has the name.
        file_name = f"generated_{file_name}"
    sources[file_name] = sources.pop(_UNIMPORTABLE_NAME)
    directory = write_cached_sources(hashlib.sha256(repr(sources).encode()).hexdigest(), sources)
    return f"{directory / file_name}:{cls.__name__}"
