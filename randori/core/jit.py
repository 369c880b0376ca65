"""Numba decorators with a disk cache, low-overhead kernel arguments, and a random generator."""

import ast
import hashlib
import importlib
import inspect
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import filelock
import numba
import numpy as np
from numba.core.caching import UserWideCacheLocator
from numba.experimental import structref

from randori.core import user_directories
from randori.core.arrays import Array

# The directory that contains the `randori` package. An `import randori` statement would add the
# package's `__init__.py`, and all that it imports, to every kernel's fingerprint.
_SOURCE_ROOT = Path(importlib.import_module("randori").__path__[0]).parent


def _find_module_source(module_path: Path) -> Path | None:
    candidates = module_path / "__init__.py", module_path.with_name(f"{module_path.name}.py")
    return next((path for path in candidates if path.is_file()), None)


@cache
def _list_imported_sources(source: Path, root: Path) -> list[Path]:
    """List the files of the Randori modules that the top-level statements of `source` import."""
    sources: list[Path | None] = []
    for statement in ast.parse(source.read_bytes()).body:
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                if alias.name.partition(".")[0] == "randori":
                    sources.append(_find_module_source(root.joinpath(*alias.name.split("."))))
        elif isinstance(statement, ast.ImportFrom):
            parts = (statement.module or "").split(".")
            if not statement.level and parts[0] != "randori":
                continue
            base = source.parents[statement.level - 1] if statement.level else root
            origin = base.joinpath(*parts)
            for alias in statement.names:  # A submodule, or else an attribute of `origin`.
                submodule_source = _find_module_source(origin / alias.name)
                sources.append(submodule_source or _find_module_source(origin))
    return [path for path in sources if path]


@cache
def compute_fingerprint(source: Path, root: Path = _SOURCE_ROOT) -> str:
    """Hash `source` and every Randori module that it imports, transitively.

    That includes a package's `__init__.py`, and so the modules whose names it re-exports.
    """
    digest = hashlib.sha256()
    pending = [source]
    visited = set[Path]()
    while pending:
        if (path := pending.pop()) not in visited:
            visited.add(path)
            digest.update(path.read_bytes())
            if path.is_relative_to(root):  # Cached signatures name each class by its module.
                digest.update(path.relative_to(root).as_posix().encode())
            pending += _list_imported_sources(path, root)
    return digest.hexdigest()[:12]


class CacheLocator(UserWideCacheLocator):  # type: ignore[misc]
    """A Numba cache locator that names a module's cache directory after its fingerprint.

    Numba's default locator ignores a changed callee in another file, and depends on the source
    path, so that each job's copy of Randori would be recompiled.
    """

    def get_cache_path(self) -> str:
        source = Path(self._py_file)
        return str(
            user_directories.get_kernel_cache_directory()
            / f"{source.stem}-{compute_fingerprint(source)}"
        )


def _compile_with_cache[F: Callable[..., Any]](function: F, **options: bool) -> F:
    previous_locators = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.CacheLocator,InTreeCacheLocator"
    try:
        dispatcher = numba.njit(cache=True, error_model="numpy", **options)(function)
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = previous_locators
    if disk_cache := getattr(dispatcher, "_cache", None):  # Unless NUMBA_DISABLE_JIT is set.
        # Without the lock, two processes that save concurrently could store the machine code of
        # one under the type signature of the other.
        disk_cache.save_overload = partial(
            _save_with_lock, disk_cache.cache_path, disk_cache.save_overload
        )
    return cast(F, dispatcher)


def _save_with_lock(cache_directory: str, save: Callable[..., None], *arguments: Any) -> None:
    with filelock.FileLock(Path(cache_directory, ".lock")):
        save(*arguments)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that allocates no arrays, without reference counting."""
    return _compile_with_cache(function, _nrt=False)


def inline_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel that LLVM inlines into its callers. Python code cannot call it."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return _compile_with_cache(function, _nrt=False, **options)


def accessor[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that returns a view or a `Row`, which a kernel cannot return.

    Numba inlines it into its callers before type inference.
    """
    return cast(F, numba.njit(inline="always")(function))


def managed_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that may allocate arrays and read a `NumbaRef`. It releases the GIL."""
    return _compile_with_cache(function, _nrt=True, nogil=True)


@structref.register
class _NumbaRefType(numba.types.StructRef):  # type: ignore[misc]
    """The Numba type of a `NumbaRef`."""


class NumbaRef[T](structref.StructRefProxy):  # type: ignore[misc]
    """A reference to a value that has been converted to Numba's representation once.

    Passing it to a kernel takes 0.5 µs, whereas passing a tuple of arrays takes 20 µs.
    """

    value: T  # Readable only in a `managed_kernel`.


structref.define_proxy(NumbaRef, _NumbaRefType, ["value"])


@cache
def _compile_ref_constructor(value_type: type) -> Callable[[Any], Any]:
    """Return a kernel that wraps a `value_type`, cached with the module that defines that type.

    Numba's cache index pickles the types of a kernel's arguments. Under this module's fingerprint,
    the index would fail to load after such a class was renamed or moved.
    """

    def wrap_value(value: Any) -> Any:
        return NumbaRef(value)

    wrap_value.__code__ = wrap_value.__code__.replace(co_filename=inspect.getfile(value_type))
    return managed_kernel(wrap_value)


def create_numba_ref[T](value: T) -> NumbaRef[T]:
    """Convert the named tuple `value` to Numba's representation, and return a reference to it."""
    value_type: type = type(value)
    reference: NumbaRef[T] = _compile_ref_constructor(value_type)(value)
    return reference


def create_rng_state(rng: np.random.Generator) -> Array:
    """Return a SplitMix64 state, uint64 [1], seeded from `rng`."""
    return rng.integers(2**64, size=1, dtype=np.uint64)


@kernel
def mix_bits(number: Any) -> Any:
    """Apply SplitMix64's finaliser, a bijective hash of 64 bits."""
    bits = np.uint64(number)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def sample_uint64(rng_state: Array) -> Any:
    """Advance `rng_state` in place, and return a uniform uint64."""
    rng_state[0] += np.uint64(0x9E3779B97F4A7C15)
    return mix_bits(rng_state[0])


@kernel
def sample_integer(rng_state: Array, limit: int) -> Any:
    """Return a uniform integer in [0, `limit`)."""
    high_bits = sample_uint64(rng_state) >> np.uint64(32)
    return np.int64((high_bits * np.uint64(limit)) >> np.uint64(32))


@kernel
def sample_uniform(rng_state: Array) -> Any:
    """Return a uniform float in [0, 1)."""
    return (sample_uint64(rng_state) >> np.uint64(11)) * 2.0**-53
