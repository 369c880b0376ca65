"""A run's metrics, as JSON Lines and as TensorBoard events."""

import contextlib
import time
from pathlib import Path

import msgspec

from randori.core.arrays import Metrics
from randori.core.errors import RandoriError
from randori.runs.files import write_atomically

METRICS_FILE_NAME = "metrics.jsonl"


class _RequiredFields(msgspec.Struct):
    """The fields that every row of metrics must have."""

    steps: float


def read_metrics(directory: Path) -> list[Metrics]:
    """Return the rows of the metrics file in `directory`, skipping lines that are not rows.

    A metric that was not finite is stored as null, and is omitted from its row.
    """
    path = directory / METRICS_FILE_NAME
    decoder = msgspec.json.Decoder(dict[str, int | float | None])
    rows: list[Metrics] = []
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with contextlib.suppress(msgspec.DecodeError):  # A crash can truncate the last line.
                row = decoder.decode(line)
                rows.append({name: value for name, value in row.items() if value is not None})
    return [row for row in rows if "steps" in row]


def read_metrics_strictly(directory: Path) -> list[Metrics]:
    """Return the rows, or raise `RandoriError` if rewriting the file from them would lose data.

    Only blank lines, and a last line that a crash has truncated, are skipped.
    """
    path = directory / METRICS_FILE_NAME
    rows = []
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        for line_number, line in enumerate(file, 1):
            try:
                msgspec.json.decode(line, type=_RequiredFields)
            except msgspec.DecodeError as error:
                is_truncated = line.startswith((b'{"', b"\0")) and not line.endswith(b"\n")
                if is_truncated or line.strip() in (b"", b"{"):
                    continue
                raise RandoriError(
                    f"line {line_number} of {path} is not a row of metrics in UTF-8 JSON; "
                    f"repair the file, or move it away"
                ) from error
            rows.append(msgspec.json.decode(line))
    return rows


class MetricsLog:
    """A writer that appends each row to metrics.jsonl and to a TensorBoard event file.

    Opening it deletes the rows after `steps`, as `rewind` does.
    """

    def __init__(self, directory: Path, steps: int) -> None:
        self._directory = directory
        self._open_files(steps)

    def _open_files(self, steps: int) -> None:
        # TensorBoard is slow to import, and commands that only read metrics do not need it.
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.summary.writer.record_writer import RecordWriter

        rows = read_metrics_strictly(self._directory)
        retained_rows = [row for row in rows if row["steps"] <= steps]
        jsonl_path = self._directory / METRICS_FILE_NAME
        write_atomically(jsonl_path, [msgspec.json.Encoder().encode_lines(retained_rows)])
        self._jsonl_file = jsonl_path.open("ab", buffering=0)

        events_directory = self._directory / "tensorboard"
        events_directory.mkdir(exist_ok=True)
        # TensorBoard reads the files in the order of their names.
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        events_path = events_directory / f"events.out.tfevents.{seconds}.{nanoseconds:09}"
        # This writer is synchronous. A background writer's thread would die on a full disk.
        self._event_writer = RecordWriter(events_path.open("wb"))
        self._event_writer.write(Event(file_version="brain.Event:2").SerializeToString())
        if retained_rows:
            # TensorBoard discards earlier events from the step of a START event onwards.
            restart = Event(step=steps + 1, session_log=SessionLog(status=SessionLog.START))
            self._event_writer.write(restart.SerializeToString())

    def rewind(self, steps: int) -> None:
        """Delete the rows after `steps`, which describe training that no checkpoint contains."""
        self.close()
        self._open_files(steps)

    def write_row(self, row: Metrics) -> None:
        from tensorboard.compat.proto.event_pb2 import Event  # Slow to import.

        event = Event(wall_time=time.time(), step=int(row["steps"]))
        for name in row.keys() - {"steps"}:
            event.summary.value.add(tag=name, simple_value=row[name])
        try:
            self._jsonl_file.write(msgspec.json.encode(row) + b"\n")
            self._event_writer.write(event.SerializeToString())
            self._event_writer.flush()
        except OSError as error:
            raise RandoriError(f"cannot write in {self._directory}: {error.strerror}") from error

    def close(self) -> None:
        self._jsonl_file.close()
        with contextlib.suppress(OSError):
            self._event_writer.close()
