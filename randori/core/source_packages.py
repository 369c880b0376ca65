"""Imports each set of user-defined sources as a package of its own.

Two sets may have modules of the same name, so neither is put on `sys.path`. Within a set,
`import board` is instead redirected to the submodule `board` of that set's package.
"""

import builtins
import importlib
import os
import sys
import tempfile
import types
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path, PurePosixPath
from typing import Any

from randori.core import user_directories
from randori.core.local_imports import SourceSet

PACKAGE_PREFIX = "randori_user_"


def write_cached_sources(digest: str, sources: Mapping[str, str]) -> Path:
    """Copy `sources` to the cache directory for `digest`, and return that directory."""
    directory = user_directories.get_code_cache_directory() / digest
    for file_name, source in sources.items():
        if not (path := directory / file_name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as temporary_directory:
                temporary_path = Path(temporary_directory, path.name)
                temporary_path.write_bytes(source.encode())
                temporary_path.replace(path)
    return directory


class _PackageImporter:
    """The finder and the loader of one package's modules."""

    def __init__(self, digest: str, source_set: SourceSet) -> None:
        self.package_name = PACKAGE_PREFIX + digest
        self.source_set = source_set
        # Numba's cache needs files with stable paths, whose contents never change.
        self.directory = write_cached_sources(digest, source_set.sources)
        self._file_names = {self.get_module_name(name): name for name in source_set.sources}
        self._package_names = {
            ".".join([self.package_name, *parent.parts])
            for name in source_set.sources
            for parent in PurePosixPath(name).parents
        }

    def get_module_name(self, file_name: str) -> str:
        stem = file_name.removesuffix(".py").removesuffix("/__init__")
        return ".".join([self.package_name, *stem.replace(".", "_").split("/")])

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._file_names and name not in self._package_names:
            return None
        return ModuleSpec(name, self, is_package=name in self._package_names)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Request the default module object."""

    def exec_module(self, module: types.ModuleType) -> None:
        if not (file_name := self._file_names.get(module.__name__)):  # It has no `__init__.py`.
            return
        module.__file__ = str(self.directory / file_name)
        if self.source_set.local_names:
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import_module}
        exec(compile(self.source_set.sources[file_name], module.__file__, "exec"), vars(module))

    def _import_module(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> types.ModuleType:
        """Replace `__import__`, and treat the import of a local module as relative."""
        if level == 0 and name.partition(".")[0] in self.source_set.local_names:
            return builtins.__import__(name, {"__package__": self.package_name}, None, fromlist, 1)
        return builtins.__import__(name, globals, locals, fromlist, level)


_importers: dict[tuple[str, ...], _PackageImporter] = {}  # By digest and file names.


def import_source(digest: str, source_set: SourceSet, file_name: str) -> types.ModuleType:
    """Execute `file_name` of `source_set`, once per process. `digest` identifies the set."""
    key = digest, *source_set.sources  # The digest of a single file is independent of its name.
    if key not in _importers:
        _importers[key] = _PackageImporter(digest, source_set)
        sys.meta_path.insert(0, _importers[key])
    return importlib.import_module(_importers[key].get_module_name(file_name))


def replace_cached_paths(text: str, directories: Mapping[str, Path]) -> str:
    """Replace each cached file's path in `text` by its path in `directories[digest]`.

    For a digest that is not in `directories`, it is the path within a run directory.
    """
    for (digest, *_), importer in _importers.items():
        for file_name in importer.source_set.sources:
            cached_path = str(importer.directory / file_name)
            original_path = str(directories.get(digest, Path("code")) / file_name)
            # Numba prints relative paths too, and either form may contain the other.
            for form in sorted([cached_path, os.path.relpath(cached_path)], key=len, reverse=True):
                text = text.replace(form, original_path)
    return text
