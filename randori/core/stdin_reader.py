"""Reads standard input in a background thread, so that a caller can poll for the next line."""

import contextlib
import io
import queue
import threading
from collections.abc import Iterator

MAX_QUEUED_LINES = 4096
_STDIN_DESCRIPTOR = 0


class StdinReader:
    """An iterator over the lines of standard input, which can be polled with a timeout."""

    def __init__(self) -> None:
        self._queue: queue.Queue[str | None] = queue.Queue(MAX_QUEUED_LINES)  # None marks the end.
        self._lookahead: list[str | None] = []  # At most one item, taken from the queue by a poll.
        threading.Thread(target=self._read_lines, daemon=True).start()

    def _read_lines(self) -> None:
        try:
            # With sys.stdin, this thread would still hold the buffer's lock at interpreter exit.
            raw_stdin = io.FileIO(_STDIN_DESCRIPTOR, closefd=False)
            for line in io.TextIOWrapper(raw_stdin, encoding="utf-8-sig", errors="replace"):
                self._queue.put(line)
        finally:
            self._queue.put(None)

    def is_ready(self, timeout: float | None) -> bool:
        """Wait up to `timeout` seconds; return whether a line or the end of input is available."""
        if not self._lookahead:
            with contextlib.suppress(queue.Empty):
                self._lookahead.append(self._queue.get(timeout=timeout))
        return bool(self._lookahead)

    def __iter__(self) -> Iterator[str]:
        while self.is_ready(None) and (line := self._lookahead.pop()) is not None:
            yield line
