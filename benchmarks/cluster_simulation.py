"""Simulates a run on a machine of N cores, with the real workers, learner ranks and Redis.

The roles take turns, in the order of their simulated clocks. Each step advances its role's clock by
the CPU time that it took. The learner is charged the CPU time of its leader, which does the work of
every other rank and more. It has priority on its cores, and workers that do not fit on the other
cores lose that time.

Start-up, the evaluator, the driver, Ray, Redis's own CPU time and network latency are not charged.
A step's records and weights are visible from its start, which is some tens of milliseconds early.
"""

import contextlib
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.learner_group import lead_process_group
from randori.actors.worker import Worker
from randori.cluster.network_size import choose_network_size
from randori.cluster.placement import count_local_workers, plan_cpu_learner
from randori.cluster.redis.server import RedisServer
from randori.core.arrays import Metrics
from randori.core.hardware import Hardware
from randori.learner.learner import Learner
from randori.replay.transport import RedisConnectionInfo, RedisTransport
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import Config, ConfigDict, merge_configs
from randori.runs.counters import Counters

POLL_SECONDS = 0.002  # The time after which a role that had nothing to do tries again.
MAX_SLOWDOWN = 10


@dataclass
class SimulatedClock:
    """The clock of one role. It runs only within `charge_cpu_time`."""

    seconds: float = 0.0
    cpu_seconds: float = 0.0  # In total.
    # Time during which other roles had this role's core. The next steps run slower to make it up.
    preempted_seconds: float = 0.0
    _last_step_cpu_seconds: float = POLL_SECONDS
    _slowdown: float = 1.0
    _step_start_cpu_seconds: float | None = None

    def __call__(self) -> float:
        if self._step_start_cpu_seconds is None:
            return self.seconds
        return self.seconds + self._slowdown * (time.process_time() - self._step_start_cpu_seconds)

    @contextlib.contextmanager
    def charge_cpu_time(self) -> Iterator[None]:
        delay_ratio = max(0, self.preempted_seconds) / self._last_step_cpu_seconds
        self._slowdown = min(MAX_SLOWDOWN, 1 + delay_ratio)
        self._step_start_cpu_seconds = time.process_time()
        yield
        step_cpu_seconds = time.process_time() - self._step_start_cpu_seconds
        self._step_start_cpu_seconds = None
        self.seconds += self._slowdown * step_cpu_seconds
        self.cpu_seconds += step_cpu_seconds
        self.preempted_seconds -= (self._slowdown - 1) * step_cpu_seconds
        self._last_step_cpu_seconds = max(POLL_SECONDS, step_cpu_seconds)

    def sleep_until(self, seconds: float) -> None:
        """Advance the clock of an idle role, which loses nothing to preemption."""
        self.seconds = max(self.seconds + POLL_SECONDS, seconds)
        self.preempted_seconds = 0.0


class SimulationResult(NamedTuple):
    """The outcome of a simulated run."""

    checkpoint: Checkpoint
    metric_rows: list[Metrics]
    worker_count: int
    rank_count: int
    learner_utilization: float  # The fraction of the run for which the learner was busy.
    core_utilization: float  # The CPU time of all roles, as a fraction of that of all cores.


class _Simulation:
    """The roles of a simulated run, with their clocks."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        connection_info: RedisConnectionInfo,
        core_count: int,
        rank_count: int,
        worker_count: int,
    ) -> None:
        config_dict = checkpoint.config
        self.learner_clock = SimulatedClock()
        self.learner = Learner(
            config_dict,
            connection_info,
            checkpoint,
            Hardware(),
            rank_count=rank_count,
            worker_count=worker_count,
            clock=self.learner_clock,
        )
        self.worker_clocks = [SimulatedClock() for _ in range(worker_count)]
        self._workers = [
            Worker(config_dict, connection_info, (1, index), Hardware(), clock=clock)
            for index, clock in enumerate(self.worker_clocks)
        ]
        # The fraction of the learner's busy time that each worker loses.
        self._preempted_fraction = max(0, 1 - (core_count - rank_count) / worker_count)

    def step_earliest_role(self) -> None:
        worker_seconds = [clock.seconds for clock in self.worker_clocks]
        earliest_seconds = min(worker_seconds)
        if self.learner_clock.seconds <= earliest_seconds:
            self._step_learner(earliest_seconds)
        else:
            self._step_worker(worker_seconds.index(earliest_seconds))

    def _step_learner(self, next_worker_seconds: float) -> None:
        clock = self.learner_clock
        counters = self.learner.counters
        progress_before = counters.cursor, counters.updates
        start_seconds = clock.seconds
        with clock.charge_cpu_time():
            self.learner.step(start_seconds, len(self._workers))
        for worker_clock in self.worker_clocks:
            step_seconds = clock.seconds - start_seconds
            worker_clock.preempted_seconds += self._preempted_fraction * step_seconds
        if (counters.cursor, counters.updates) == progress_before:
            clock.sleep_until(next_worker_seconds)

    def _step_worker(self, index: int) -> None:
        worker = self._workers[index]
        clock = self.worker_clocks[index]
        busy_seconds_before = worker.get_report().busy_seconds
        with clock.charge_cpu_time():
            worker.step(worker_count=len(self._workers))
        if worker.get_report().busy_seconds == busy_seconds_before:
            clock.sleep_until(self.learner_clock.seconds)


def simulate_run(config_dict: ConfigDict, core_count: int, server: RedisServer) -> SimulationResult:
    """Train until `stop`, with the actors that `randori train` starts on `core_count` cores."""
    config = Config.from_dict(config_dict)
    worker_count = config.workers
    if worker_count == "auto":
        learner_core_count = plan_cpu_learner(config, [core_count]).core_count
        worker_count = count_local_workers(core_count, learner_core_count)
    plan = plan_cpu_learner(config, [core_count], worker_count)
    if plan.thread_count > 1:
        raise ValueError(
            f"a learner rank would have {plan.thread_count} threads on {core_count} cores, "
            "but CPU time does not give the speed of several threads"
        )
    rank_count = len(plan.node_indices)
    config_dict = merge_configs(config_dict, {"network": choose_network_size(config, core_count)})
    checkpoint = Checkpoint(config_dict, Counters(), {}, {})
    connection_info = RedisConnectionInfo(server.url, f"{{{uuid.uuid4().hex}}}", server.password)
    with lead_process_group(checkpoint, rank_count, connection_info):
        simulation = _Simulation(checkpoint, connection_info, core_count, rank_count, worker_count)
        learner = simulation.learner
        clock = simulation.learner_clock
        while not learner.is_done and config.stop.compute_progress(0, clock.seconds) < 1:
            simulation.step_earliest_role()
    RedisTransport(connection_info).delete_keys()
    worker_cpu_seconds = sum(worker_clock.cpu_seconds for worker_clock in simulation.worker_clocks)
    cpu_seconds = worker_cpu_seconds + rank_count * clock.cpu_seconds
    return SimulationResult(
        learner.create_checkpoint(),
        learner.collect_report(is_final=True).metric_rows,
        worker_count,
        rank_count,
        learner_utilization=clock.cpu_seconds / clock.seconds,
        core_utilization=cpu_seconds / (core_count * clock.seconds),
    )
