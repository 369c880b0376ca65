"""Steps the workers and the learner in turn in this process, without Ray."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import redis

from randori.actors.worker import Worker
from randori.cluster.actor_registry import ActorRegistry, ActorStatus
from randori.cluster.placement import count_learner_threads
from randori.cluster.redis.server import LOOPBACK_ADDRESS
from randori.cluster.runtime import (
    TIME_SLICE_SECONDS,
    ActorInitArgs,
    LearnerRestartRequest,
    Runtime,
    RuntimeEvent,
    StepRequest,
)
from randori.core.hardware import Hardware, count_allowed_cores
from randori.learner.learner import Learner
from randori.replay.messages import Weights
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import Config, WorkerCount


class InlineRuntime(Runtime):
    """A runtime that steps every actor on the calling thread.

    The order of the steps does not depend on time, so a run on `stop.steps` is reproducible.

    The workers and the evaluator run inside `allow_interrupt`, which aborts them when the run must
    end. The learner does not, because the final checkpoint needs a consistent learner state.
    """

    registry: ActorRegistry[ActorStatus]

    def __init__(
        self, init_args: ActorInitArgs, allow_interrupt: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self.registry = ActorRegistry()
        self._allow_interrupt = allow_interrupt
        self._init_args = init_args
        config = Config.from_dict(init_args.config_dict)
        self._hardware = Hardware(config.device, count_allowed_cores())
        # PyTorch's threads synchronise after every operation, so they do badly on shared cores.
        thread_count = count_learner_threads(count_allowed_cores(), config.learner_share)
        self._learner_hardware = Hardware(config.device, thread_count)
        self._learner: Learner | None = None
        self._workers: list[Worker] = []
        self._serial_numbers = itertools.count()
        self._evaluator = init_args.create_evaluator(self._get_evaluator_hardware())

    def _get_evaluator_hardware(self) -> Hardware:
        return self._hardware

    def start_learner(self, checkpoint: Checkpoint) -> None:
        self._learner = self._init_args.create_learner(checkpoint, self._learner_hardware)
        self.registry.learner = ActorStatus("learner", LOOPBACK_ADDRESS)

    def stop_learner(self) -> None:
        self._learner = None
        self.registry.learner = None

    def _scale_workers(self, requested_workers: WorkerCount) -> None:
        worker_count = 1 if requested_workers == "auto" else requested_workers
        self._stop_workers(worker_count)
        while len(self._workers) < worker_count:
            serial_number = next(self._serial_numbers)
            self._workers.append(self._init_args.create_worker(serial_number, self._hardware))
            status = ActorStatus(f"worker-{serial_number}", LOOPBACK_ADDRESS, is_started=True)
            self.registry.workers.append(status)

    def _stop_workers(self, retained_count: int) -> None:
        while len(self._workers) > retained_count:
            self._workers.pop().close()
        del self.registry.workers[retained_count:]

    def _update_worker_throughput(self) -> None:
        for status, worker in zip(self.registry.workers, self._workers, strict=False):
            status.record_report(worker.get_report())

    @contextlib.contextmanager
    def _suppress_redis_errors(self) -> Iterator[None]:
        """Exits the block on a Redis error. The driver repairs Redis, and the step is retried."""
        try:
            yield
        except redis.RedisError as error:
            self.registry.is_redis_full |= isinstance(error, redis.OutOfMemoryError)
            time.sleep(TIME_SLICE_SECONDS)

    def step(self, request: StepRequest) -> list[RuntimeEvent]:
        learner = self._learner
        learner_status = self.registry.learner
        if not (learner and learner_status):
            time.sleep(TIME_SLICE_SECONDS)
            return [LearnerRestartRequest()]
        with self._allow_interrupt():
            self._scale_workers(request.requested_workers)
        evaluation_results: list[RuntimeEvent] = []
        # A new learner reports before it trains, so the first checkpoint holds the initial state.
        if learner_status.is_started:
            learner.first_required_record = request.first_required_record
            with self._suppress_redis_errors():
                evaluation_results = self._run_time_slice(learner, request)
        learner_status.is_started = True
        report = learner.collect_report()
        learner_status.throughput.add_sample(report.counters.steps, report.busy_seconds)
        self._update_worker_throughput()
        return [report, *evaluation_results]

    def _run_time_slice(self, learner: Learner, request: StepRequest) -> list[RuntimeEvent]:
        """Alternates the learner and the workers. An evaluation result ends the slice early."""
        start_time = time.monotonic()
        while not learner.is_done:
            elapsed_seconds = time.monotonic() - start_time
            if elapsed_seconds >= TIME_SLICE_SECONDS:
                break
            has_work = learner.step(request.run_seconds + elapsed_seconds, len(self._workers))
            if has_work:
                continue
            is_evaluation_due = learner.counters.steps >= request.next_evaluation_step
            with self._allow_interrupt():
                for worker in self._workers:
                    worker.step()
                if is_evaluation_due and (result := self._evaluator.evaluate_weights()):
                    return [result]
                continue
            break  # The block was interrupted, so no worker may be stepped again.
        return []

    def create_checkpoint(self) -> Checkpoint | None:
        return self._learner.create_checkpoint() if self._learner else None

    def stop_training(self) -> list[RuntimeEvent]:
        return [self._learner.collect_report(is_final=True)] if self._learner else []

    def evaluate_weights(self, weights: Weights) -> list[RuntimeEvent]:
        result = self._evaluator.evaluate_weights(weights)
        return [result] if result else []

    def close(self) -> None:
        self._stop_workers(0)
