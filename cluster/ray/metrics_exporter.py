"""Exports a run's metrics through Ray, where Prometheus collects them as `ray_randori_*`."""

import math
import string
from collections.abc import Iterable
from urllib.parse import quote

from ray.util.metrics import Gauge

from randori.cluster.status import RunStatus
from randori.core.arrays import Metrics
from randori.runs.scores import select_main_metric

_GAUGE_DESCRIPTIONS = {
    "steps": "Positions or environment steps learned from",
    "steps_per_second": "Throughput",
    "loss": "Each loss of the algorithm",
    "score": "Rating, return or accuracy",
    "lag": "How many updates old the weights were that made the data",
    "replay_steps": "Steps in the replay window",
    "restarts": "Actors replaced, and restorations of Redis",
    "workers": "Workers by state",
    "busy": "Fraction of the time spent working",
}
_RESTART_ROLES = "worker", "learner", "evaluator", "redis"
_WORKER_STATES = "running", "starting", "pending"


def _select_metrics(metrics: Metrics, names: Iterable[str]) -> Metrics:
    return {name: metrics[name] for name in names if name in metrics}


def _collect_gauge_values(status: RunStatus) -> dict[str, Metrics]:
    """Returns the values of each gauge, keyed by their `name` label."""
    metrics = status.latest_metrics
    loss_names = [name for name in metrics if name.endswith(("_loss", "_error"))]
    worker_states = [worker.state for worker in status.registry.workers]
    return {
        "steps": {"steps": status.counters.steps},
        "steps_per_second": _select_metrics(metrics, ["steps_per_second"]),
        "loss": _select_metrics(metrics, loss_names),
        "score": _select_metrics(metrics, [select_main_metric(status.config).name, "elo"]),
        "lag": _select_metrics(metrics, ["lag"]),
        "replay_steps": {"steps": status.replay_usage.step_count},
        "restarts": {role: status.counters.restarts.get(role, 0) for role in _RESTART_ROLES},
        "workers": {state: worker_states.count(state) for state in _WORKER_STATES},
        "busy": status.get_busy_fractions(),
    }


def _encode_label(text: str) -> str:
    """Percent-encodes all but printable ASCII, because Ray rejects other metric labels."""
    return quote(text, safe=f"{string.punctuation} ", errors="surrogateescape")


class MetricsExporter:
    """The Prometheus gauges of one run, each with the labels `run` and `name`."""

    def __init__(self, run_name: str) -> None:
        self._run_label = _encode_label(run_name)
        self._gauges = {
            gauge_name: Gauge(f"randori_{gauge_name}", description, ("run", "name"))
            for gauge_name, description in _GAUGE_DESCRIPTIONS.items()
        }

    def export_status(self, status: RunStatus) -> None:
        for gauge_name, values in _collect_gauge_values(status).items():
            for name, value in values.items():
                if math.isfinite(value):
                    labels = {"run": self._run_label, "name": _encode_label(name)}
                    self._gauges[gauge_name].set(float(value), labels)
