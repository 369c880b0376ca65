"""The status of a run, for the progress display, status.json and the final summary."""

import statistics
from dataclasses import dataclass, field
from typing import Any

from randori.cluster.actor_registry import ActorRegistry, ActorStatus
from randori.core.arrays import Metrics
from randori.learner.learner import ReplayUsage
from randori.runs.config import Config, WorkerCount
from randori.runs.counters import Counters
from randori.runs.directory import RunDirectory
from randori.runs.scores import select_main_metric

STOP_SETTINGS = ("stop.minutes", "stop.steps", "stop.return")


@dataclass
class RunStatus:
    """The state of a run, which the driver updates until the run ends."""

    config: Config  # Of the current stage, if the run has stages.
    run_directory: RunDirectory  # Of the parent run, if the run has stages.
    counters: Counters
    requested_workers: WorkerCount = "auto"
    registry: ActorRegistry[ActorStatus] = field(default_factory=ActorRegistry)
    latest_metrics: Metrics = field(default_factory=dict)  # The latest value of each metric.
    best_score: float | None = None
    replay_usage: ReplayUsage = field(default_factory=ReplayUsage)
    dashboard_description: str | None = None  # The Ray dashboard's URL and the path of its token.
    stopped_by: str | None = None  # One of STOP_SETTINGS, a signal's name, or "randori stop".
    error: str | None = None
    has_ended: bool = False

    @property
    def score(self) -> float | None:
        return self.latest_metrics.get(select_main_metric(self.config).name)

    @property
    def current_directory(self) -> RunDirectory:
        """The directory of the current stage, or the run directory outside any stage."""
        return (
            self.run_directory.get_stage_directory(self.config.stage)
            if self.config.stage
            else self.run_directory
        )

    @property
    def state(self) -> str:
        if not self.has_ended:
            learner = self.registry.learner
            return "running" if learner and learner.is_started else "starting"
        if self.error:
            return "failed"
        is_finished = self.stopped_by in STOP_SETTINGS and self.counters.updates > 0
        return "finished" if is_finished else "stopped"

    def get_busy_fractions(self) -> Metrics:
        """Returns `learner_busy` and `workers_busy`, or nothing until a worker has been busy."""
        learner = self.registry.learner
        worker_fractions = [
            worker.throughput.busy_fraction for worker in self.registry.workers if worker.is_started
        ]
        if not (learner and any(worker_fractions)):
            return {}
        return {
            "learner_busy": round(learner.throughput.busy_fraction, 3),
            "workers_busy": round(statistics.mean(worker_fractions), 3),
        }

    def _summarize_bottleneck(self) -> dict[str, Any] | None:
        busy_fractions = self.get_busy_fractions()
        if not busy_fractions:
            return None
        if busy_fractions["learner_busy"] > busy_fractions["workers_busy"]:
            side = "learner"
            hint = self.config.training_algorithm.lighter_learning
        else:
            side = "workers"
            hint = "raise `workers` with `randori scale`, or add machines"
        return {"side": side, "advice": hint} | busy_fractions

    def _summarize_worker(self, worker: ActorStatus) -> dict[str, Any]:
        report = worker.report
        version = report.weights_version if report else None
        return {
            "name": worker.name,
            "node": worker.node_address,
            "state": "ended" if self.has_ended else worker.state,
            "steps": report.step_count if report else 0,
            "rate": round(worker.throughput.steps_per_second, 1),
            "lag": max(0, self.counters.updates - version.updates) if version else None,
            "incarnation": version.incarnation if version else None,
        }

    def _summarize_replay(self) -> dict[str, Any]:
        usage = self.replay_usage
        fill_fraction = min(1, usage.step_count / max(1, usage.capacity))
        return {
            "steps": usage.step_count,
            "capacity": usage.capacity,
            "fill": round(fill_fraction, 3),
        }

    def get_summary(self) -> dict[str, Any]:
        """Returns the contents of status.json, which `randori status --json` prints."""
        counters = self.counters
        registry = self.registry
        return {
            "state": self.state,
            "run_dir": str(self.run_directory.path.absolute()),
            "stage": self.config.stage,
            "stopped_by": self.stopped_by,
            "error": self.error,
            "steps": counters.steps,
            "episodes": counters.episodes,
            "seconds": round(counters.seconds, 1),
            "progress": round(
                self.config.stop.compute_progress(counters.steps, counters.seconds), 4
            ),
            "weights_version": counters.updates,
            "incarnation": counters.incarnation,
            "score": self.score,
            "learner": {"node": registry.learner.node_address if registry.learner else None},
            "workers_wanted": self.requested_workers,
            "workers": [self._summarize_worker(worker) for worker in registry.workers],
            "replay": self._summarize_replay(),
            "restarts": sum(counters.restarts.values()),
            "restarts_by_role": counters.restarts,
            "malformed_records": counters.malformed_records,
            "stale_records": counters.stale_records,
            "bottleneck": self._summarize_bottleneck(),
            "problems": [] if self.has_ended else list(registry.active_errors.values()),
        }
