"""Aggregates a stream of measurements into the rows of metrics.jsonl."""

from collections import defaultdict

from randori.core.arrays import Metrics
from randori.runs.counters import Counters

ROWS_PER_RUN = 200
MAX_SECONDS_PER_ROW = 5.0


class MetricsAggregator:
    """An accumulator of metric rows.

    Each row holds the counters, the gauges, and the weighted mean of each metric since the
    previous row. `progress` is the used fraction of the run's budget.
    """

    def __init__(self, counters: Counters, progress: float) -> None:
        self._finished_rows: list[Metrics] = []
        self._weighted_sums: defaultdict[str, float] = defaultdict(float)
        self._total_weights: defaultdict[str, float] = defaultdict(float)
        self._gauges: Metrics = {}
        self._start_row(counters, progress)

    def _start_row(self, counters: Counters, progress: float) -> None:
        self._weighted_sums.clear()
        self._total_weights.clear()
        self._start_steps = counters.steps
        self._start_seconds = counters.seconds
        self._start_progress = progress

    def add_metrics(self, metrics: Metrics, weight: float = 1) -> None:
        if not weight:
            return
        for name, value in metrics.items():
            self._weighted_sums[name] += value * weight
            self._total_weights[name] += weight

    def set_gauges(self, gauges: Metrics) -> None:
        """Sets the metrics of which a row holds the latest value, and not the mean."""
        self._gauges = gauges

    def is_row_due(self, counters: Counters, progress: float) -> bool:
        return (
            progress - self._start_progress >= 1 / ROWS_PER_RUN
            or counters.seconds - self._start_seconds >= MAX_SECONDS_PER_ROW
        )

    def finish_row(self, counters: Counters, progress: float) -> None:
        """Ends the current row and starts the next, unless the row covers no steps."""
        step_count = counters.steps - self._start_steps
        if step_count == 0:
            return
        duration = max(counters.seconds - self._start_seconds, 1e-6)
        row = {
            "steps": counters.steps,
            "episodes": counters.episodes,
            "updates": counters.updates,
            "seconds": round(counters.seconds, 3),
            "steps_per_second": round(step_count / duration, 1),
            **self._gauges,
        }
        for name, weighted_sum in self._weighted_sums.items():
            row[name] = weighted_sum / self._total_weights[name]
        self._finished_rows.append(row)
        self._start_row(counters, progress)

    def pop_rows(self) -> list[Metrics]:
        """Removes and returns the finished rows."""
        rows = self._finished_rows
        self._finished_rows = []
        return rows
