"""Traverses a directory tree, following symbolic links."""

import os
from collections.abc import Iterator
from pathlib import Path


def _raise_error(error: OSError) -> None:
    raise error


def walk_directories(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Yield each directory once, with the sorted names of its subdirectories and other entries.

    As with `os.walk`, the caller may prune the traversal by editing the list of subdirectories.
    """
    visited_paths: set[Path] = set()
    for name, subdirectory_names, file_names in os.walk(root, True, _raise_error, followlinks=True):
        directory = Path(name)
        if (real_path := directory.resolve()) in visited_paths:
            subdirectory_names.clear()
            continue
        visited_paths.add(real_path)
        subdirectory_names.sort()
        yield directory, subdirectory_names, sorted(file_names)
