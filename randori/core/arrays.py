"""Type aliases for arrays and metrics, and prefixes for the keys of a dict of arrays."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
Metrics = dict[str, float]
type Row = Any  # One element of a structured array, inside a kernel.


def add_key_prefix(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    """Return `arrays` with each key changed to `prefix/key`."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def select_key_prefix(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    """Return the arrays whose keys start with `prefix/`, with that prefix removed."""
    key_prefix = f"{prefix}/"
    return {
        name.removeprefix(key_prefix): array
        for name, array in arrays.items()
        if name.startswith(key_prefix)
    }
