"""Finds the SGF files among files, directories and archives, and reads them in place."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from randori.core.directory_walk import walk_directories
from randori.core.errors import RandoriError
from randori.core.progress_bar import open_progress_bar

MAX_FILE_BYTES = 256 << 20
MAX_ARCHIVE_DEPTH = 3
_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_TAR_SUFFIXES = (".tar", ".tgz", ".tbz", ".tbz2", ".txz", *(f".tar{s}" for s in _DECOMPRESSORS))
_SGF_SUFFIXES = (".sgf", *(f".sgf{suffix}" for suffix in _DECOMPRESSORS))
_UNSUPPORTED_SUFFIXES = (".7z", ".rar", ".lzh", ".zst", ".tzst", ".z")
_SOURCE_SUFFIXES = (*_SGF_SUFFIXES, ".zip", *_TAR_SUFFIXES, *_UNSUPPORTED_SUFFIXES)
_READ_ERRORS = (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_NOT_REGULAR_FILE = "not a regular file"


class Source(NamedTuple):
    """The bytes of one SGF file, or the reason why it cannot be read."""

    name: str  # For a member of an archive: ARCHIVE/MEMBER.
    data: bytes = b""
    error: str | None = None


def _is_source_name(name: str) -> bool:
    """Exclude the `._` file of metadata that macOS adds beside each file that it packs."""
    return name.lower().endswith(_SOURCE_SUFFIXES) and not PurePosixPath(name).name.startswith("._")


def _find_files(paths: Iterable[str | Path]) -> Iterator[Path]:
    for path in (Path(name).expanduser() for name in paths):
        if path.is_file():
            yield path
        elif path.is_dir():
            for directory, _, file_names in walk_directories(path):
                yield from (directory / name for name in file_names if _is_source_name(name))
        else:
            raise RandoriError(f"{path} is not a file or a directory of game records")


def _read_bytes(name: str, file: IO[bytes]) -> Source:
    if len(data := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
        return Source(name, error=f"a file of more than {MAX_FILE_BYTES >> 20} MB")
    return Source(name, data)


def _read_member(name: str, file: IO[bytes], depth: int) -> Iterator[Source]:
    """Buffer the member, since a nested archive needs random access."""
    if (member := _read_bytes(name, file)).error or name.lower().endswith(".sgf"):
        yield member
    else:
        yield from _read_file(name, io.BytesIO(member.data), depth + 1)


def _read_zip(name: str, file: IO[bytes], depth: int) -> Iterator[Source]:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if not _is_source_name(member.filename):
                continue
            member_name = f"{name}/{member.filename}"
            try:
                with archive.open(member) as member_file:
                    yield from _read_member(member_name, member_file, depth)
            except (*_READ_ERRORS, RuntimeError):
                yield Source(member_name, error="damaged or encrypted in its archive")


def _read_tar(name: str, file: IO[bytes], depth: int) -> Iterator[Source]:
    with tarfile.open(fileobj=file) as archive:
        for member in archive:
            if member.isdir() or not _is_source_name(member.name):
                continue
            member_name = f"{name}/{member.name}"
            if member.isfile() and (member_file := archive.extractfile(member)):
                yield from _read_member(member_name, member_file, depth)
            else:
                yield Source(member_name, error=_NOT_REGULAR_FILE)
        archive.fileobj.read(1 << 20)  # tarfile overlooks a truncation inside a header.


def _read_file(name: str, file: IO[bytes], depth: int) -> Iterator[Source]:
    """Dispatch on the suffix of `name`. `depth` counts the archives that enclose the file."""
    lower_name = name.lower()
    try:
        if lower_name.endswith(_UNSUPPORTED_SUFFIXES):
            yield Source(name, error="an unsupported archive format; extract it first")
        elif not lower_name.endswith((".zip", *_TAR_SUFFIXES)):
            decompress = _DECOMPRESSORS.get(PurePosixPath(lower_name).suffix)
            yield _read_bytes(name, decompress(file) if decompress else file)
        elif depth >= MAX_ARCHIVE_DEPTH:
            yield Source(name, error=f"archives nested more than {MAX_ARCHIVE_DEPTH} deep")
        elif lower_name.endswith(".zip"):
            yield from _read_zip(name, file, depth)
        else:
            yield from _read_tar(name, file, depth)
    except _READ_ERRORS:
        yield Source(name, error="an unreadable file or a damaged archive")


def read_sources(paths: Iterable[str | Path]) -> Iterator[Source]:
    """Yield every SGF file under `paths`. A file named in `paths` needs no `.sgf` suffix."""
    sizes = {path: path.stat().st_size if path.is_file() else 0 for path in _find_files(paths)}
    finished_bytes = 0
    with open_progress_bar("kB of records", sum(sizes.values()) // 1000) as show_progress:
        for path, size in sizes.items():
            if not path.is_file():  # A FIFO or a broken link.
                yield Source(str(path), error=_NOT_REGULAR_FILE)
                continue
            try:
                with path.open("rb") as file:
                    for source in _read_file(str(path), file, depth=0):
                        yield source
                        show_progress((finished_bytes + file.tell()) // 1000)
            except OSError as os_error:
                yield Source(str(path), error=f"an unreadable file ({os_error.strerror})")
            finished_bytes += size
