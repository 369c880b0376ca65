"""Writes arrays that do not fit in memory, as .npz or safetensors, from batches of their rows."""

import contextlib
import gzip
import json
import math
import struct
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import safetensors

from randori.core.arrays import Arrays

CHUNK_BYTES = 1 << 20
COMPRESSION_LEVEL = 1  # The fastest. Planes are mostly zeros, so it suffices.
_HEADER_SIZE = struct.Struct("<Q")  # The first field of a safetensors file.
_SAFETENSORS_DTYPES = {
    "BOOL": np.dtype(np.bool_),
    "U8": np.dtype(np.uint8),
    **{f"I{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": np.dtype(f"<u{bits // 8}") for bits in (16, 32, 64)},
    **{f"F{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
}


@dataclass
class _Column:
    """One array, whose bytes are compressed in a temporary file."""

    file: IO[bytes]
    writer: gzip.GzipFile
    dtype: np.dtype
    shape: list[int]

    def read_chunks(self) -> Iterator[bytes]:
        self.writer.close()
        self.file.seek(0)
        with gzip.GzipFile(fileobj=self.file, mode="rb") as reader:
            yield from iter(lambda: reader.read(CHUNK_BYTES), b"")


@contextlib.contextmanager
def _spool_columns(batches: Iterable[Arrays], directory: Path) -> Iterator[dict[str, _Column]]:
    """Concatenate each array of `batches` on disk. /tmp may be memory, so `directory` is used."""
    columns: dict[str, _Column] = {}
    with contextlib.ExitStack() as stack:
        for batch in batches:
            for name, array in batch.items():
                if name not in columns:
                    file = stack.enter_context(tempfile.TemporaryFile(dir=directory))
                    writer = stack.enter_context(gzip.GzipFile("", "wb", COMPRESSION_LEVEL, file))
                    columns[name] = _Column(file, writer, array.dtype, [0, *array.shape[1:]])
                column = columns[name]
                column.writer.write(array.astype(column.dtype, copy=False).tobytes())
                column.shape[0] += len(array)
        yield columns


def encode_npz(batches: Iterable[Arrays], directory: Path) -> Iterator[bytes]:
    """Yield the bytes of a .npz file with each array of `batches` concatenated."""
    with (
        _spool_columns(batches, directory) as columns,
        tempfile.TemporaryFile(dir=directory) as file,
    ):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, True, COMPRESSION_LEVEL) as archive:
            for name, column in columns.items():
                header = {
                    "descr": column.dtype.str,
                    "fortran_order": False,
                    "shape": tuple(column.shape),
                }
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(member, header)
                    member.writelines(column.read_chunks())
        file.seek(0)
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def encode_safetensors(batches: Iterable[Arrays], directory: Path) -> Iterator[bytes]:
    """Yield the bytes of a safetensors file. The library writes only arrays that are in memory."""
    dtype_names = {dtype: name for name, dtype in _SAFETENSORS_DTYPES.items()}
    with _spool_columns(batches, directory) as columns:
        # Wider elements come first, so that every array is aligned.
        names = sorted(columns, key=lambda name: -columns[name].dtype.itemsize)
        header = {}
        offset = 0
        for name in names:
            column = columns[name]
            end_offset = offset + math.prod(column.shape) * column.dtype.itemsize
            header[name] = {
                "dtype": dtype_names[column.dtype],
                "shape": column.shape,
                "data_offsets": [offset, end_offset],
            }
            offset = end_offset
        encoded_header = json.dumps(header).encode()
        encoded_header += b" " * (-len(encoded_header) % 8)
        yield _HEADER_SIZE.pack(len(encoded_header)) + encoded_header
        for name in names:
            yield from columns[name].read_chunks()


def map_safetensors(path: Path) -> Arrays:
    """Return a file's arrays as a private memory map, which is read only where it is used."""
    with safetensors.safe_open(path, "numpy") as file:  # It validates the header and the size.
        names = file.keys()
    data = np.asarray(np.memmap(path, np.uint8, "c"))
    data_start = _HEADER_SIZE.size + _HEADER_SIZE.unpack(data[: _HEADER_SIZE.size])[0]
    header = json.loads(data[_HEADER_SIZE.size : data_start].tobytes())
    arrays = {}
    for name in names:
        start, end = header[name]["data_offsets"]
        dtype = _SAFETENSORS_DTYPES[header[name]["dtype"]]
        array_bytes = data[data_start + start : data_start + end]
        arrays[name] = array_bytes.view(dtype).reshape(header[name]["shape"])
    return arrays
