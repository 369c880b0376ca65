"""Replicates the run directory to a path or an fsspec URL during training, and restores it."""

import contextlib
import logging
import posixpath
import re
import secrets
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import fsspec
import msgspec

from randori.core.errors import RandoriError
from randori.runs.config_file import CONFIG_FILE_NAME
from randori.runs.directory import ID_FILE_NAME, RESERVED_NAMES, RUN_FILE_PATTERN, RunDirectory
from randori.runs.files import move_path, resolve_persistent_path, write_atomically
from randori.runs.ownership import Ownership
from randori.runs.recovery import is_file_intact, quarantine_file

log = logging.getLogger(__name__)

OWNER_FILE_NAME = ".owner"  # In the mirror.
RESTORED_FILE_NAME = ".restored"  # In a restored run directory: a copy of the mirror's owner file.
_STEP_CHECKPOINT_PATTERN = re.compile(r"step-\d{12}\.safetensors$")


class _Owner(msgspec.Struct):
    """The run directory that a mirror replicates. A rename preserves `inode`; a copy does not."""

    path: str
    inode: int
    token: str  # Random for each claim, so that a live run detects a later claim.


def _is_s3_url(url: str) -> bool:
    return url.startswith(("s3://", "s3a://"))


def _open_file_system(url: str) -> tuple[Any, str]:
    """Return the fsspec file system of `url`, and the path in it."""
    if not _is_s3_url(url):
        location = url if "://" in url else str(resolve_persistent_path(url))
        file_system, root = fsspec.url_to_fs(location, use_listings_cache=False)
        return file_system, root
    try:
        from randori.runs.s3 import MirrorS3FileSystem
    except ImportError as error:
        raise ImportError(f"{error}; run `pip install '.[s3]'` in Randori's clone") from error
    return MirrorS3FileSystem(), url.partition("://")[2]


class MirrorStore:
    """The files at a mirror's path or URL, by their names relative to its root."""

    def __init__(self, url: str) -> None:
        self.url = url
        try:
            self._file_system, root = _open_file_system(url)
        except (ImportError, ValueError) as error:
            raise RandoriError(f"cannot use the mirror {url}: {error}") from error
        self._root = root.rstrip("/")
        self.local_path = Path(root) if "file" in self._file_system.protocol else None

    @property
    def absolute_url(self) -> str:
        """A URL or path that identifies the same mirror from any working directory."""
        return str(self.local_path or self.url)

    def describe_error(self, error: Exception) -> str:
        """Return the message of a storage error as one line, with a hint if one is known."""
        message = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        if not _is_s3_url(self.url):
            return message
        from randori.runs.s3 import get_error_hint  # It needs the `s3` extra.

        hint = get_error_hint(error)
        return f"{message}; {hint}" if hint else message

    @contextlib.contextmanager
    def report_errors(self) -> Iterator[None]:
        try:
            yield
        except RandoriError:
            raise
        except Exception as error:  # Each fsspec back end raises different exception types.
            message = self.describe_error(error)
            raise RandoriError(f"cannot use the mirror {self.url}: {message}") from error

    def _get_path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def list_names(self) -> set[str]:
        return {posixpath.relpath(path, self._root) for path in self._file_system.find(self._root)}

    def read_file(self, name: str) -> bytes | None:
        try:
            return bytes(self._file_system.cat_file(self._get_path(name)))
        except FileNotFoundError:
            return None

    def create_file(self, name: str, data: bytes) -> None:
        """Raise `FileExistsError` if another process has created it first."""
        self._file_system.makedirs(self._root, exist_ok=True)
        with self._file_system.open(self._get_path(name), "xb") as file:
            file.write(data)

    def write_file(self, name: str, data: bytes) -> None:
        self._file_system.pipe_file(self._get_path(name), data)

    def upload_file(self, source: Path, name: str) -> None:
        target = self._get_path(name)
        self._file_system.makedirs(posixpath.dirname(target), exist_ok=True)
        self._file_system.put_file(str(source), target)

    def download_partial(self, name: str, target: Path) -> Path:
        """Download to a temporary file in the directory of `target`, and return its path."""
        partial_path = target.with_name(f".{target.name}.partial")
        partial_path.parent.mkdir(parents=True, exist_ok=True)
        self._file_system.get_file(self._get_path(name), str(partial_path))
        return partial_path

    def rename_file(self, name: str, new_name: str) -> None:
        self._file_system.mv(self._get_path(name), self._get_path(new_name))

    def remove_file(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._file_system.rm_file(self._get_path(name))


def _sort_for_copying(names: Iterable[str]) -> list[str]:
    """Return the run's files among `names`, in an order that is safe to interrupt.

    The id comes first and the config last, and a checkpoint follows its replay segments.
    """
    return sorted(
        filter(RUN_FILE_PATTERN.fullmatch, names),
        key=lambda name: (
            name != ID_FILE_NAME,
            name == CONFIG_FILE_NAME,
            name.endswith(".safetensors"),
        ),
    )


def _find_newest_checkpoints(names: Iterable[str]) -> dict[str, str]:
    """Return the name of the newest step checkpoint in each checkpoints/ directory."""
    checkpoint_names = sorted(filter(_STEP_CHECKPOINT_PATTERN.search, names))
    return {posixpath.dirname(name): name for name in checkpoint_names}


def restore_run(store: MirrorStore, run_directory: RunDirectory) -> None:
    """Download a run, or complete an interrupted download. No existing file is replaced."""
    with store.report_errors():
        names = _sort_for_copying(store.list_names())
        if CONFIG_FILE_NAME not in names:
            raise RandoriError(
                f"neither {run_directory.path} nor the mirror {store.url} holds a run"
            )
        with run_directory.acquire_lock():
            id_path = run_directory.path / ID_FILE_NAME
            if not (id_path.is_file() and id_path.read_bytes() == store.read_file(ID_FILE_NAME)):
                run_directory.require_unused(f"restore from {store.url} into a new directory")
            owner_data = store.read_file(OWNER_FILE_NAME) or b""
            write_atomically(run_directory.path / RESTORED_FILE_NAME, [owner_data])
            for name in names:
                if not (target := run_directory.path / name).exists():
                    move_path(store.download_partial(name, target), target)
    log.warning("restored %s from %s", run_directory.path, store.url)


class Mirror:
    """A background replicator of a run directory. A failed copy is retried at the next refresh.

    It changes the store only while this process owns both the run directory and the store. It
    deletes only files that the run itself has removed, never those that are merely missing.
    """

    def __init__(
        self, store: MirrorStore, run_directory: RunDirectory, ownership: Ownership
    ) -> None:
        self._store = store
        self._run_directory = run_directory
        self._ownership = ownership
        self._owner_data = b""  # The bytes that this process wrote to the owner file.
        self._is_new = False  # The store held no run before the claim.
        # The size and modification time of each file in the store; None until it is uploaded.
        self._versions: dict[str, tuple[int, int] | None] = {}
        self._executor = ThreadPoolExecutor(1)
        self._queued_copy: Future[bool] | None = None

    @contextlib.contextmanager
    def claim_store(self) -> Iterator[Mirror]:
        """Claim the store for the duration of the block.

        Unless the store is unused or replicates this directory, raise and change nothing.
        An unused store is released again if the run ends before its first save.
        """
        with self._store.report_errors():
            self._claim_store()
        try:
            yield self
        finally:
            self._executor.shutdown(cancel_futures=True)
            if self._is_new and not self._queued_copy:
                with contextlib.suppress(RandoriError), self._store.report_errors():
                    self._require_store_ownership()
                    self._store.remove_file(OWNER_FILE_NAME)
                    self._store.remove_file(ID_FILE_NAME)

    def _claim_store(self) -> None:
        store = self._store
        path = self._run_directory.path.resolve()
        if store.local_path and store.local_path.resolve().is_relative_to(path):
            raise RandoriError(f"the mirror {store.url} must lie outside the run directory")
        run_id = self._run_directory.id.encode()
        names = store.list_names()
        if not any(name.partition("/")[0] in (*RESERVED_NAMES, OWNER_FILE_NAME) for name in names):
            with contextlib.suppress(FileExistsError):
                store.create_file(ID_FILE_NAME, run_id)
                self._is_new = True
        if store.read_file(ID_FILE_NAME) != run_id:
            raise RandoriError(
                f"the mirror {store.url} holds another run, or files with a run's names; "
                f"set mirror to an empty directory"
            )
        owner = _Owner(path.as_uri(), path.stat().st_ino, secrets.token_hex(16))
        self._versions = dict.fromkeys(_sort_for_copying(names))
        self._require_not_ahead()
        self._require_same_directory(owner)
        self._owner_data = msgspec.json.encode(owner)
        store.write_file(OWNER_FILE_NAME, self._owner_data)

    def _require_not_ahead(self) -> None:
        local_newest = _find_newest_checkpoints(self._run_directory.list_files())
        for directory, name in _find_newest_checkpoints(self._versions).items():
            if name > local_newest.get(directory, ""):
                raise RandoriError(
                    f"the mirror {self._store.url} is ahead of {self._run_directory.path}; "
                    f"to continue from the mirror, resume into a new directory"
                )

    def _require_same_directory(self, claimant: _Owner) -> None:
        """A copy of a run directory has the same id as the original, but may not replace it."""
        owner_data = self._store.read_file(OWNER_FILE_NAME)
        restored_path = self._run_directory.path / RESTORED_FILE_NAME
        if not owner_data or (restored_path.exists() and restored_path.read_bytes() == owner_data):
            return
        owner = msgspec.json.decode(owner_data, type=_Owner)
        if owner.path != claimant.path and owner.inode != claimant.inode:
            raise RandoriError(
                f"the mirror {self._store.url} follows {Path.from_uri(owner.path)}, another copy "
                f"of this run; give a new mirror, or mirror=null"
            )

    def _require_store_ownership(self) -> None:
        if self._store.read_file(OWNER_FILE_NAME) != self._owner_data:
            raise RandoriError("it was deleted, or another copy of this run has claimed it")

    def _require_ownership(self) -> None:
        self._ownership.require_held()
        self._require_store_ownership()

    def repair_file(self, path: Path) -> bool:
        """Replace the damaged file at `path` if the store has an intact copy; return whether so."""
        name = path.relative_to(self._run_directory.path).as_posix()
        if name not in self._versions:
            return False
        with self._store.report_errors():
            partial_path = self._store.download_partial(name, path)
        if not is_file_intact(partial_path, path.suffix):
            partial_path.unlink()
            return False
        quarantine_file(path)
        move_path(partial_path, path)
        log.warning("restored %s from %s", path, self._store.url)
        return True

    def _upload_changed_files(self) -> None:
        for name in _sort_for_copying(self._run_directory.list_files()):
            path = self._run_directory.path / name
            stat = path.stat()
            version = (stat.st_size, stat.st_mtime_ns)
            if self._versions.get(name) != version:
                partial_name = posixpath.join(posixpath.dirname(name), f".{path.name}.partial")
                self._require_ownership()
                self._store.upload_file(path, partial_name)
                self._require_ownership()  # Ownership may have changed during the upload.
                self._store.rename_file(partial_name, name)
                self._versions[name] = version

    def _copy_changes(self) -> bool:
        """Upload new files and delete removed ones. Return whether the copy succeeded."""
        # Copied before the upload, so that a file's successor is uploaded before it is deleted.
        removed_paths = self._ownership.removed_paths.copy()
        try:
            self._ownership.require_held()
            self._upload_changed_files()
            for name in list(self._versions):
                path = self._run_directory.path / name
                if path in removed_paths and not path.exists():
                    self._require_ownership()
                    self._store.remove_file(name)
                    del self._versions[name]
        except Exception as error:  # Each fsspec back end raises different exception types.
            # The run may delete a file during the copy. It has then queued another copy.
            has_removed_more = removed_paths != self._ownership.removed_paths
            is_expected = isinstance(error, FileNotFoundError) and has_removed_more
            if self._ownership.is_held() and not is_expected:
                message = self._store.describe_error(error)
                log.warning("cannot update the mirror %s: %s", self._store.url, message)
            return False
        return True

    def schedule_copy(self) -> None:
        """Queue a copy, unless one is already waiting to start."""
        queued = self._queued_copy
        if not queued or queued.running() or queued.done():
            self._queued_copy = self._executor.submit(self._copy_changes)

    def close(self) -> None:
        """Make the final copy, if the run has saved since the claim."""
        self._executor.shutdown(cancel_futures=True)
        if self._queued_copy and self._ownership.is_held() and not self._copy_changes():
            log.warning("the mirror %s is behind %s", self._store.url, self._run_directory.path)
