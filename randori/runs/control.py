"""The control files through which `status`, `scale` and `stop` communicate with a live run."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import filelock

from randori.core.errors import RandoriError
from randori.runs.files import write_atomically
from randori.runs.ownership import Ownership, own_directory

STATUS_FILE_NAME = "status.json"
LOCK_TIMEOUT_SECONDS = 1  # Longer than `is_live` holds the lock.
# The temporary files that remain if the process is killed during `write_atomically`.
_PARTIAL_FILE_PATTERNS = [
    f"{directory}{name}.partial"
    for directory in ("", "stages/*/")
    for name in (
        "checkpoints/.step-*.safetensors",
        "checkpoints/.best.safetensors",
        "replay/.*.records",
    )
]


class RunControl:
    """The lock, the status file, and the scale and stop requests of one run directory."""

    def __init__(self, run_directory: Path) -> None:
        self._run_directory = run_directory
        self._lock_path = run_directory / ".lock"
        self._status_path = run_directory / STATUS_FILE_NAME
        self._scale_path = run_directory / ".scale"
        self._stop_path = run_directory / ".stop"

    @contextlib.contextmanager
    def acquire_lock(self) -> Iterator[Ownership]:
        """Lock the directory, and delete the requests and partial files of the previous driver."""
        self._run_directory.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self._lock_path, timeout=LOCK_TIMEOUT_SECONDS).acquire()
        except filelock.Timeout:
            raise RandoriError(
                f"{self._run_directory} is in use by a live run; stop that first"
            ) from None
        with lock, own_directory(self._run_directory) as ownership:
            ownership.pin_file(self._lock_path)
            stale_paths = [self._scale_path, self._stop_path]
            for pattern in _PARTIAL_FILE_PATTERNS:
                stale_paths += self._run_directory.glob(pattern)
            for path in stale_paths:
                path.unlink(missing_ok=True)
            yield ownership

    def is_live(self) -> bool:
        if not self._lock_path.exists():
            return False
        try:
            with filelock.FileLock(self._lock_path, timeout=0.1):
                return False
        except filelock.Timeout:
            return True
        except OSError:  # The directory is not writable, for example because another user owns it.
            return False

    def write_status(self, status: dict[str, Any]) -> None:
        with contextlib.suppress(RandoriError):  # A full disk is reported when a save fails.
            write_atomically(self._status_path, [json.dumps(status).encode()], durable=False)

    def read_status(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._status_path.read_bytes()))
        except FileNotFoundError, ValueError:
            return {}

    def request_scale(self, workers: int | Literal["auto"]) -> None:
        write_atomically(self._scale_path, [str(workers).encode()], durable=False)

    def pop_scale_request(self) -> int | Literal["auto"] | None:
        """Remove and return the requested worker count, or None if there is no request."""
        try:
            # The rename is atomic, so a request that arrives during the read is not lost.
            claimed_path = self._scale_path.rename(self._scale_path.with_suffix(".taken"))
            text = claimed_path.read_text()
        except FileNotFoundError:
            return None
        return int(text) if text.isdecimal() else "auto"

    def request_stop(self) -> None:
        self._stop_path.touch()

    def is_stop_requested(self) -> bool:
        return self._stop_path.exists()
