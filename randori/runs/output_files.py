"""Output files that the user names: each may replace only a regular file of its own format."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from randori.core.errors import RandoriError
from randori.runs.directory import RESERVED_NAMES, RunDirectory
from randori.runs.files import write_atomically


class FileFormat(NamedTuple):
    """A format that a command writes."""

    description: str  # For messages, as in "an HTML page".
    matches: Callable[[Path], bool]  # Tests the contents of an existing regular file.


@dataclass(frozen=True)
class OutputFile:
    """A command's destination. It is validated on construction, before any slow work."""

    path: Path
    file_format: FileFormat

    def __post_init__(self) -> None:
        self._validate_path()

    def write(self, data: bytes) -> None:
        self.write_chunks([data])

    def write_chunks(self, chunks: Iterable[bytes]) -> None:
        """Write `chunks` one at a time, so that a generator's output need not fit in memory."""

        def iterate_chunks() -> Iterator[bytes]:
            yield from chunks
            self._validate_path()  # The path may have changed while the data was computed.

        write_atomically(self.path, iterate_chunks())

    def _validate_path(self) -> None:
        if reason := self._find_conflict():
            raise RandoriError(f"cannot write {self.path}: {reason}; choose another file name")

    def _find_conflict(self) -> str | None:
        path = self.path
        if path.is_symlink():
            return "it is a symbolic link"
        if path.is_dir():
            return "it is a directory"
        if path.exists() and not path.is_file():
            return "it is not a regular file"
        if run_directory := _find_owning_run(path.resolve()):
            return f"it is part of the run {run_directory}"
        if path.exists() and path.stat().st_size and not self.file_format.matches(path):
            return f"it exists and is not {self.file_format.description}"
        return None


def create_output_file(path: Path, data: bytes) -> None:
    """Write a new file. Nothing at `path` is replaced, and a write error leaves no partial file."""
    file = path.open("xb")
    try:
        with file:
            file.write(data)
    except OSError as error:
        path.unlink()
        raise RandoriError(f"cannot write {path}: {error.strerror}") from error


def _find_owning_run(path: Path) -> Path | None:
    """Return the nearest enclosing run directory, if `path` is a name that the run reserves."""
    for directory in path.parents:
        run = RunDirectory(directory)
        if run.has_config() and run.has_checkpoints():
            entry_name = path.relative_to(directory).parts[0]
            return directory if entry_name in RESERVED_NAMES or entry_name.startswith(".") else None
    return None
