"""Shows a live run on stderr: a panel on a terminal, otherwise a periodic log line."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from randori.cluster.progress_text import LOG_INTERVAL_SECONDS, format_fields, get_progress_fields
from randori.cluster.status import RunStatus
from randori.runs.config import Config

MIN_RATE_SECONDS = 2  # A step rate is extrapolated only once it has been measured for this long.


class TimeLeftEstimator:
    """An estimator of the remaining time. It measures the step rate only after start-up."""

    def __init__(self) -> None:
        self._stage: str | None = None
        self._initial_steps: int | None = None  # Not 0 in a resumed run.
        self._origin: tuple[int, float] | None = None  # Steps and seconds.

    def _measure_step_rate(self, stage: str | None, steps: int, seconds: float) -> float | None:
        if self._initial_steps is None or stage != self._stage:
            self._stage = stage
            self._initial_steps = steps
            self._origin = None
        if self._origin is None:
            self._origin = (steps, seconds) if steps > self._initial_steps else None
            return None
        origin_steps, origin_seconds = self._origin
        if seconds - origin_seconds < MIN_RATE_SECONDS or steps <= origin_steps:
            return None
        return (steps - origin_steps) / (seconds - origin_seconds)

    def format_time_left(self, config: Config, steps: int, seconds: float) -> str:
        stop = config.stop
        step_rate = self._measure_step_rate(config.stage, steps, seconds)
        estimates = [60 * stop.minutes - seconds] if stop.minutes else []
        if stop.steps and step_rate:
            estimates.append((stop.steps - steps) / step_rate)
        if not estimates:
            return "unknown"
        minutes_left, seconds_left = divmod(max(0, round(min(estimates))), 60)
        return f"{minutes_left}:{seconds_left:02d}"


def _get_header_fields(status: RunStatus) -> dict[str, str]:
    """Return the fields that are constant during a stage, by label."""
    config = status.config
    fields = {
        "training": f"{config.recipe['algorithm']} on {config.env.name}",
        "run": str(status.run_directory.path),
    }
    if config.stage:
        fields["stage"] = config.stage
    if status.dashboard_description:
        fields["dashboard"] = status.dashboard_description
    return fields


def _render_panel(status: RunStatus, time_left: str) -> Group:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", justify="right")
    table.add_column(overflow="fold")
    fields = _get_header_fields(status) | get_progress_fields(status) | {"time left": time_left}
    for label, text in fields.items():
        table.add_row(label, Text(text))
    progress = status.config.stop.compute_progress(status.counters.steps, status.counters.seconds)
    return Group(table, ProgressBar(total=1, completed=progress, width=60))


class _ProgressLogger:
    """A plain-text display: a header for each stage, then a line every `LOG_INTERVAL_SECONDS`."""

    def __init__(self) -> None:
        self._next_log_time = 0.0
        self._header_fields: dict[str, str] = {}

    def log_progress(self, status: RunStatus, time_left: str) -> None:
        if (header_fields := _get_header_fields(status)) != self._header_fields:
            self._header_fields = header_fields
            for label, text in header_fields.items():
                print(f"{label}: {text}", file=sys.stderr)
            self._next_log_time = time.monotonic()
        if status.latest_metrics and time.monotonic() >= self._next_log_time:
            self._next_log_time = time.monotonic() + LOG_INTERVAL_SECONDS
            fields = get_progress_fields(status) | {"time left": time_left}
            print(format_fields(fields), file=sys.stderr)


@contextlib.contextmanager
def open_progress_display() -> Iterator[Callable[[RunStatus], None]]:
    """Yield a function that displays a `RunStatus`.

    Write errors are ignored, because a closed terminal must not prevent the final checkpoint.
    """
    live = Live(console=Console(stderr=True), auto_refresh=False) if sys.stderr.isatty() else None
    logger = _ProgressLogger()
    estimator = TimeLeftEstimator()

    def show_progress(status: RunStatus) -> None:
        counters = status.counters
        time_left = estimator.format_time_left(status.config, counters.steps, counters.seconds)
        with contextlib.suppress(OSError):
            if live:
                live.start()
                live.update(_render_panel(status, time_left), refresh=True)
            else:
                logger.log_progress(status, time_left)

    try:
        yield show_progress
    finally:
        with contextlib.suppress(OSError):
            if live:
                live.stop()
