"""The replay window on disk. Each save appends only the messages received since the last save."""

import logging
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from randori.runs.files import remove_file, write_atomically

log = logging.getLogger(__name__)

_FRAME_HEADER = struct.Struct("<QII")  # A message's sequence number, length and CRC-32.
SEGMENT_SUFFIX = ".records"


class _DamagedSegmentError(Exception):
    """A frame of a replay segment is truncated, or fails its checksum."""


def _read_segment(path: Path) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as file:
        file_size = os.fstat(file.fileno()).st_size
        while header := file.read(_FRAME_HEADER.size):
            # A truncated header is padded, and then fails the check below.
            padded_header = header.ljust(_FRAME_HEADER.size, b"\xff")
            sequence_number, length, checksum = _FRAME_HEADER.unpack(padded_header)
            data = file.read(min(length, file_size))
            if zlib.crc32(data) != checksum or not data:
                raise _DamagedSegmentError
            yield sequence_number, data


def is_segment_intact(path: Path) -> bool:
    try:
        for _ in _read_segment(path):
            pass
    except _DamagedSegmentError:
        return False
    return True


class ReplayArchive:
    """A directory of segment files, each named after the sequence number of its last message."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def _list_segments(self) -> list[tuple[int, Path]]:
        """Return each segment's last sequence number and its path, in ascending order."""
        paths = self._directory.glob("[0-9]" * 12 + SEGMENT_SUFFIX)
        return sorted((int(path.stem), path) for path in paths)

    def get_last_sequence_number(self) -> int:
        """Return the sequence number of the last archived message, or 0 if there is none."""
        return max((end_number for end_number, _ in self._list_segments()), default=0)

    def append_segment(self, messages: Iterable[tuple[int, bytes]], last_number: int) -> None:
        """Write `messages`, pairs of a sequence number and data, as one new segment."""
        frames = (
            _FRAME_HEADER.pack(sequence_number, len(data), zlib.crc32(data)) + data
            for sequence_number, data in messages
        )
        write_atomically(self._directory / f"{last_number:012d}{SEGMENT_SUFFIX}", frames)

    def drop_segments_before(self, first_number: int) -> None:
        """Delete the segments that end before `first_number`."""
        for end_number, path in self._list_segments():
            if end_number < first_number:
                remove_file(path)

    def drop_messages_after(self, last_number: int) -> None:
        """Delete the messages after `last_number`, truncating the segment that spans it."""
        segments = self._list_segments()
        later_paths = [path for end_number, path in segments if end_number > last_number]
        previous_end_number = max(
            (end_number for end_number, _ in segments if end_number <= last_number), default=0
        )
        if later_paths and previous_end_number < last_number:
            retained_messages = (
                (sequence_number, data)
                for sequence_number, data in self.read_messages(previous_end_number + 1)
                if sequence_number <= last_number
            )
            self.append_segment(retained_messages, last_number)
        for path in later_paths:
            remove_file(path)

    def read_messages(self, first_number: int) -> Iterator[tuple[int, bytes]]:
        """Yield the sequence number and data of each message from `first_number`, in order.

        Each message is yielded once, although the segments of a restored mirror may overlap.
        """
        next_number = first_number
        for end_number, path in self._list_segments():
            if end_number < next_number:
                continue
            try:
                for sequence_number, data in _read_segment(path):
                    if sequence_number >= next_number:
                        next_number = sequence_number + 1
                        yield sequence_number, data
            except _DamagedSegmentError:
                log.warning("%s is damaged; the replay window lacks the rest of it", path)
            except FileNotFoundError:  # A live run has dropped the segment since it was listed.
                continue
