"""The driver's view of a run's actors: their nodes, throughput and utilization."""

import time
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from randori.actors.worker import WorkerReport

THROUGHPUT_WINDOW_SECONDS = 20


class _Sample(NamedTuple):
    """An actor's cumulative totals at one time."""

    timestamp: float
    step_count: int
    busy_seconds: float


class ThroughputMeter:
    """A meter of an actor's rates over the last THROUGHPUT_WINDOW_SECONDS."""

    def __init__(self) -> None:
        self._samples: deque[_Sample] = deque()

    def add_sample(self, step_count: int, busy_seconds: float) -> None:
        """Records the actor's cumulative totals, and drops the samples outside the window."""
        now = time.monotonic()
        samples = self._samples
        samples.append(_Sample(now, step_count, busy_seconds))
        while len(samples) > 2 and now - samples[1].timestamp > THROUGHPUT_WINDOW_SECONDS:
            samples.popleft()

    def _compute_duration(self) -> float:
        """Returns the seconds that the samples cover. A long time without one counts as idle."""
        end_time = max(self._samples[-1].timestamp, time.monotonic() - THROUGHPUT_WINDOW_SECONDS)
        return max(end_time - self._samples[0].timestamp, 1e-6)

    @property
    def steps_per_second(self) -> float:
        if len(self._samples) < 2:
            return 0.0
        step_count = self._samples[-1].step_count - self._samples[0].step_count
        return step_count / self._compute_duration()

    @property
    def busy_fraction(self) -> float:
        if len(self._samples) < 2:
            return 0.0
        busy_seconds = self._samples[-1].busy_seconds - self._samples[0].busy_seconds
        return min(1.0, busy_seconds / self._compute_duration())


@dataclass(eq=False)
class ActorStatus:
    """The last known state of one worker, learner or evaluator."""

    name: str
    node_address: str | None = None  # None until the actor is placed on a node.
    is_started: bool = False
    throughput: ThroughputMeter = field(default_factory=ThroughputMeter)
    report: WorkerReport | None = None  # A worker's latest report.

    def record_report(self, report: WorkerReport) -> None:
        self.report = report
        self.throughput.add_sample(report.step_count, report.busy_seconds)

    @property
    def state(self) -> str:
        if self.is_started:
            return "running"
        return "starting" if self.node_address else "pending"


@dataclass
class ActorRegistry[ActorType: ActorStatus]:
    """A run's learner and workers, with their restart counts and unresolved errors."""

    learner: ActorType | None = None
    workers: list[ActorType] = field(default_factory=list)
    restart_counts: Counter[str] = field(default_factory=Counter)  # By role, and "redis".
    active_errors: dict[str, str] = field(default_factory=dict)  # Messages, by topic.
    is_redis_full: bool = False  # Set by an out-of-memory error, until the driver frees memory.
