"""Atomic writes, ownership-checked removals, and paths that persist after a Ray job ends."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from randori.core.errors import RandoriError
from randori.runs.ownership import find_ownership, require_ownership


def is_in_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def resolve_persistent_path(path: str | Path) -> Path:
    """Expand `path`. In a Ray job, a relative path is resolved against `RANDORI_HOME`.

    Ray deletes a job's working directory when the job ends.
    """
    expanded_path = Path(path).expanduser()
    if not is_in_ray_job():
        return expanded_path
    return Path(os.environ.get("RANDORI_HOME") or "~/randori").expanduser() / expanded_path


def write_atomically(path: Path, chunks: Iterable[bytes], durable: bool = True) -> None:
    """Write `chunks` to a temporary file and rename it to `path`. `durable` adds an fsync."""
    require_ownership(path)
    partial_path = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial_path.open("wb") as file:
            file.writelines(chunks)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        require_ownership(path)  # The directory may have been replaced during the write.
        partial_path.replace(path)
    except OSError as error:
        raise RandoriError(f"cannot write {path}: {error.strerror}") from error
    finally:
        require_ownership(path)
        partial_path.unlink(missing_ok=True)


def _record_removal(path: Path) -> None:
    """Log the removal for the mirror. Raise `OwnershipError` if the directory was replaced."""
    if ownership := find_ownership(path):
        ownership.require_held()
        ownership.removed_paths.update([path, *path.rglob("*")])


def remove_file(path: Path) -> None:
    """Delete a file of a run, and mark it for deletion from the mirror."""
    _record_removal(path)
    path.unlink(missing_ok=True)


def move_path(source: Path, target: Path) -> None:
    """Rename a file or a directory of a run, and mark `source` for deletion from the mirror."""
    _record_removal(source)
    source.rename(target)


def find_unused_path(stem: Path) -> Path:
    """Return the first of STEM.1, STEM.2, … that does not exist."""
    paths = (stem.with_name(f"{stem.name}.{number}") for number in itertools.count(1))
    return next(path for path in paths if not path.exists())
