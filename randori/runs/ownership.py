"""Verifies that a path still refers to the run directory that this process locked."""

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

from randori.core.errors import RandoriError


class OwnershipError(RandoriError):
    """The run directory was deleted, moved or replaced while its run was live."""


class Ownership:
    """The identity of a locked run directory, and a log of the files that its run has removed.

    A lock belongs to an open file, not to a path: after the directory is deleted or renamed, the
    path may refer to another run. The identity is therefore the inodes of the pinned files, which
    stay open so that the file system cannot reuse them.
    """

    def __init__(self, directory: Path, exit_stack: contextlib.ExitStack) -> None:
        self.directory = directory
        self.removed_paths: set[Path] = set()  # The only files that a mirror may delete.
        self._exit_stack = exit_stack
        self._descriptors: dict[Path, int] = {}

    def pin_file(self, path: Path) -> None:
        self._descriptors[path] = os.open(path, os.O_RDONLY)
        self._exit_stack.callback(os.close, self._descriptors[path])

    def is_held(self) -> bool:
        try:
            return all(
                os.path.samestat(path.stat(), os.fstat(descriptor))
                for path, descriptor in self._descriptors.items()
            )
        except OSError:
            return False

    def require_held(self) -> None:
        if not self.is_held():
            raise OwnershipError(
                f"the run directory {self.directory} was deleted, moved or replaced, so the run "
                f"has ended without saving; resume it from its new path or from its mirror"
            )


_active_ownership = ContextVar[Ownership | None]("ownership", default=None)


@contextlib.contextmanager
def own_directory(directory: Path) -> Iterator[Ownership]:
    """Within the block, `randori.runs.files` checks each write and removal under `directory`."""
    with contextlib.ExitStack() as exit_stack:
        ownership = Ownership(directory, exit_stack)
        exit_stack.callback(_active_ownership.reset, _active_ownership.set(ownership))
        yield ownership


def find_ownership(path: Path) -> Ownership | None:
    """Return the active ownership, if `path` lies in its directory."""
    ownership = _active_ownership.get()
    return ownership if ownership and path.is_relative_to(ownership.directory) else None


def require_ownership(path: Path) -> None:
    if ownership := find_ownership(path):
        ownership.require_held()
