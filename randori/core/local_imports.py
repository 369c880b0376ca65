"""Finds the modules in a user's directory that a source imports, without executing any of them."""

import ast
import importlib.util
import sys
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from randori.core.errors import RandoriError

MAX_SOURCE_BYTES = 1 << 20
_LIBRARY_DIRECTORY_NAMES = {"site-packages", "dist-packages"}


class SourceSet(NamedTuple):
    """A Python file, and the local modules that it imports transitively."""

    sources: dict[str, str]  # By POSIX path, relative to the file's directory.
    local_names: list[str]  # The top-level modules for which an absolute import is local.


def read_source(path: Path) -> str:
    """Return the text of a Python file, decoded as the interpreter decodes it."""
    if not path.is_file() or path.stat().st_size > MAX_SOURCE_BYTES:
        raise RandoriError(f"{path} is not a file of at most {MAX_SOURCE_BYTES >> 20} MB")
    try:
        return importlib.util.decode_source(path.read_bytes())
    except (SyntaxError, UnicodeDecodeError) as error:
        raise RandoriError(f"cannot decode {path}: {error}; save it as UTF-8") from error


def _is_library(top_name: str, directory: Path) -> bool:
    """Whether the module `top_name` must be installed on each machine, rather than stored."""
    if top_name == "randori" or top_name in sys.stdlib_module_names:
        return True
    if top_name == directory.resolve().name and (directory / "__init__.py").is_file():
        return True  # It is the package that contains the importing file.
    library_paths = [path for path in sys.path if _LIBRARY_DIRECTORY_NAMES & {*Path(path).parts}]
    if PathFinder.find_spec(top_name, library_paths):
        return True
    return any((directory / top_name).rglob(f"*{EXTENSION_SUFFIXES[-1]}"))  # Machine code.


def _iterate_imports(file_name: str, source: str) -> Iterator[tuple[list[str], bool]]:
    """Yield each dotted name that `source` may import, in parts, and whether it is absolute.

    The name in a relative import is resolved against the directory of `file_name`.
    """
    try:
        tree = ast.parse(source)
    except SyntaxError:  # Executing the source reports the error.
        return
    package_parts = list(PurePosixPath(file_name).parent.parts)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name.split("."), True) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package_parts) + 1:
            parts = package_parts[: len(package_parts) + 1 - node.level] if node.level else []
            parts += node.module.split(".") if node.module else []
            yield from (([*parts, alias.name], not node.level) for alias in node.names)


def _list_module_files(parts: list[str], directory: Path) -> list[str]:
    """Return the files in `directory` that an import of the dotted name `parts` executes."""
    file_names = []
    for part_count in range(1, len(parts) + 1):
        stem = "/".join(parts[:part_count])
        if (directory / stem / "__init__.py").is_file():
            file_names.append(f"{stem}/__init__.py")
        elif (directory / f"{stem}.py").is_file():
            return [*file_names, f"{stem}.py"]
    return file_names


def collect_sources(file_name: str, source: str, directory: Path) -> SourceSet:
    """Follow the `import` statements of `source`, as if it were `file_name` in `directory`.

    An installed library takes precedence over a local module, so `chess.py` can import `chess`.
    """
    sources = {file_name: source}
    local_names = set[str]()
    pending_names = [file_name]
    while pending_names:
        importer_name = pending_names.pop()
        for parts, is_absolute in _iterate_imports(importer_name, sources[importer_name]):
            imported_names = _list_module_files(parts, directory)
            if imported_names and is_absolute:
                if _is_library(parts[0], directory):
                    continue
                local_names.add(parts[0])
            for name in imported_names:
                if name not in sources:
                    sources[name] = read_source(directory / name)
                    pending_names.append(name)
    return SourceSet(dict(sorted(sources.items())), sorted(local_names))
