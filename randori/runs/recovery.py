"""Validates a run directory before `resume`, and quarantines its damaged files."""

import logging
from collections.abc import Iterator
from pathlib import Path

from randori.core.errors import RandoriError
from randori.runs.checkpoint import Checkpoint, DamagedCheckpointError
from randori.runs.directory import RunDirectory
from randori.runs.files import find_unused_path, move_path
from randori.runs.metrics import read_metrics_strictly
from randori.runs.replay_archive import SEGMENT_SUFFIX, is_segment_intact

log = logging.getLogger(__name__)


def require_resumable(run_directory: RunDirectory) -> None:
    """Raise `RandoriError` if resuming would erase data. No file is changed."""
    has_rows = bool(read_metrics_strictly(run_directory.path))
    has_trained = (
        has_rows
        or run_directory.replay_archive.get_last_sequence_number()
        or run_directory.best_path.exists()
    )
    if has_trained and not run_directory.list_checkpoint_paths():
        raise RandoriError(
            f"{run_directory.path} has trained, but checkpoints/ holds no step-N.safetensors; "
            f"restore one, or resume into a new directory with mirror=URL"
        )


def is_file_intact(path: Path, suffix: str) -> bool:
    """Verify the checksums of a checkpoint or a replay segment, according to `suffix`."""
    if suffix == SEGMENT_SUFFIX:
        return is_segment_intact(path)
    try:
        Checkpoint.load(path)
    except DamagedCheckpointError:
        return False
    return True


def find_damaged_files(run_directory: RunDirectory) -> Iterator[Path]:
    """Yield the checkpoints and replay segments whose checksums fail."""
    for name, path in run_directory.list_files().items():
        has_checksum = path.suffix == SEGMENT_SUFFIX or "checkpoints/" in name
        if has_checksum and not is_file_intact(path, path.suffix):
            yield path


def quarantine_file(path: Path) -> None:
    """Rename a damaged file, so that no later save replaces or deletes it."""
    new_path = find_unused_path(path.with_name(f"{path.name}.damaged"))
    move_path(path, new_path)
    log.warning("%s is damaged; it is now %s", path, new_path.name)
