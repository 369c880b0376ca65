"""A run's progress as text, for the terminal, a job's log and the learner's log."""

import math
import os
import re
import sys
import time

from randori.cluster.status import RunStatus
from randori.runs.scores import MEAN_SCORE, describe_score, format_number, select_main_metric

LOG_INTERVAL_SECONDS = 10
_LEARNER_LOG_PREFIX = "[progress] "


def get_progress_fields(status: RunStatus) -> dict[str, str]:
    """Return the formatted counters and latest metrics, by label."""
    metrics = status.latest_metrics
    task = status.config.env
    fields = {
        "workers": str(sum(worker.is_started for worker in status.registry.workers)),
        task.episode_unit: f"{status.counters.episodes:,}",
        f"{task.step_unit}/s": f"{metrics.get('steps_per_second', 0):,.0f}",
    }
    for name, value in metrics.items():
        if name.endswith(("_loss", "_error")):
            fields[name.replace("_", " ")] = f"{value:.3f}"
    if status.counters.restarts:
        fields["restarts"] = str(sum(status.counters.restarts.values()))
    if "lag" in metrics and status.config.training_algorithm.acts_on_weights:
        fields["weight lag"] = f"{metrics['lag']:.1f} updates"
    if "exploring_return" in metrics:
        fields["exploring return"] = f"{metrics['exploring_return']:.4g}"
    if status.score is not None:
        fields["strength"] = describe_score(status.config, status.score)
    if MEAN_SCORE in metrics and select_main_metric(status.config).name != MEAN_SCORE:
        fields["mean score"] = format_number(metrics[MEAN_SCORE])
    if "elo" in metrics:
        fields["Elo"] = f"{metrics['elo']:+.0f}"
    return fields


def format_fields(fields: dict[str, str]) -> str:
    return " | ".join(f"{label} {text}" for label, text in fields.items())


def format_progress_line(status: RunStatus) -> str:
    """Return the line for the learner's log, or "" until there are metrics."""
    if not status.latest_metrics:
        return ""
    counters = status.counters
    progress = status.config.stop.compute_progress(counters.steps, counters.seconds)
    totals = {"budget used": f"{progress:.0%}", status.config.env.step_unit: f"{counters.steps:,}"}
    return format_fields(totals | get_progress_fields(status))


class LearnerLog:
    """A writer of progress lines to the learner's stderr, which its dashboard page opens on."""

    def __init__(self) -> None:
        self._next_log_time = -math.inf

    def log_progress(self, line: str) -> None:
        """Print `line`, unless it is empty or one was printed within `LOG_INTERVAL_SECONDS`."""
        if line and time.monotonic() >= self._next_log_time:
            self._next_log_time = time.monotonic() + LOG_INTERVAL_SECONDS
            print(_LEARNER_LOG_PREFIX + line, file=sys.stderr, flush=True)


def suppress_learner_log_forwarding() -> None:
    """Stop Ray from repeating the lines of `LearnerLog` in the driver, which has its own display.

    Ray reads the variable when it is imported.
    """
    os.environ.setdefault("RAY_DEDUP_LOGS_SKIP_REGEX", f"^{re.escape(_LEARNER_LOG_PREFIX)}")
