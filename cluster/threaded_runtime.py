"""Runs the workers, the learner and the evaluator concurrently in one process that has GPUs."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from randori.actors.evaluator import EvaluationResult
from randori.cluster.actor_registry import ActorStatus
from randori.cluster.inline_runtime import InlineRuntime
from randori.cluster.placement import count_evaluator_threads, count_gpu_worker_threads
from randori.cluster.redis.server import LOOPBACK_ADDRESS
from randori.cluster.runtime import TIME_SLICE_SECONDS, ActorInitArgs, RuntimeEvent, StepRequest
from randori.core.hardware import Hardware, count_allowed_cores
from randori.core.threads import get_executor
from randori.learner.learner import Learner
from randori.replay.messages import Weights
from randori.runs.config import WorkerCount

# A search thread needs the GIL between kernels. By default it could wait 5 ms, or several batches.
GIL_SWITCH_SECONDS = 0.0002


@dataclass
class _WorkerThread:
    """A worker's loop, and the event that ends it."""

    future: Future[None]
    stop_event: threading.Event


class ThreadedRuntime(InlineRuntime):
    """A runtime with a worker thread for each GPU and one evaluator thread.

    The learner runs on the calling thread.
    """

    def __init__(
        self,
        init_args: ActorInitArgs,
        allow_interrupt: Callable[[], AbstractContextManager[None]],
        gpu_count: int,
    ) -> None:
        self._gpu_count = gpu_count
        self._worker_threads: list[_WorkerThread] = []
        self._stopped_futures: list[Future[None]] = []
        self._evaluation_future: Future[EvaluationResult | None] | None = None
        super().__init__(init_args, allow_interrupt)
        self._default_switch_seconds = sys.getswitchinterval()
        sys.setswitchinterval(GIL_SWITCH_SECONDS)

    def _get_evaluator_hardware(self) -> Hardware:
        thread_count = count_evaluator_threads(count_allowed_cores())
        return replace(self._hardware, threads=thread_count, gpu_index=self._gpu_count - 1)

    def _scale_workers(self, requested_workers: WorkerCount) -> None:
        worker_count = self._gpu_count if requested_workers == "auto" else requested_workers
        self._stop_workers(worker_count)
        for index in range(len(self._worker_threads), worker_count):
            thread_count = count_gpu_worker_threads(count_allowed_cores(), worker_count)
            gpu_index = index % self._gpu_count
            self._start_worker(replace(self._hardware, threads=thread_count, gpu_index=gpu_index))

    def _start_worker(self, hardware: Hardware) -> None:
        serial_number = next(self._serial_numbers)
        status = ActorStatus(f"worker-{serial_number}", LOOPBACK_ADDRESS)
        stop_event = threading.Event()
        future = get_executor().submit(
            self._run_worker, serial_number, hardware, status, stop_event
        )
        self._worker_threads.append(_WorkerThread(future, stop_event))
        self.registry.workers.append(status)

    def _stop_workers(self, retained_count: int) -> None:
        for thread in self._worker_threads[retained_count:]:
            thread.stop_event.set()
            self._stopped_futures.append(thread.future)
        del self._worker_threads[retained_count:]
        del self.registry.workers[retained_count:]

    def _run_worker(
        self,
        serial_number: int,
        hardware: Hardware,
        status: ActorStatus,
        stop_event: threading.Event,
    ) -> None:
        worker = self._init_args.create_worker(serial_number, hardware)
        status.is_started = True
        with contextlib.closing(worker):
            while not stop_event.is_set():
                with self._suppress_redis_errors():
                    worker.step(TIME_SLICE_SECONDS, len(self._worker_threads))
                status.report = worker.get_report()

    def _update_worker_throughput(self) -> None:
        for status in self.registry.workers:
            if status.report:
                status.record_report(status.report)

    def _run_time_slice(self, learner: Learner, request: StepRequest) -> list[RuntimeEvent]:
        """Steps the learner, and then starts an evaluation or collects a finished one."""
        for thread in self._worker_threads:
            if thread.future.done():
                thread.future.result()  # Raises the worker's exception.
        start_time = time.monotonic()
        while not learner.is_done:
            elapsed_seconds = time.monotonic() - start_time
            timeout = TIME_SLICE_SECONDS - elapsed_seconds
            if timeout <= 0:
                break
            learner.step(request.run_seconds + elapsed_seconds, len(self._worker_threads), timeout)
        if self._evaluation_future is None:
            if learner.counters.steps >= request.next_evaluation_step:
                self._evaluation_future = get_executor().submit(self._evaluator.evaluate_weights)
            return []
        return self._collect_evaluation() if self._evaluation_future.done() else []

    def _collect_evaluation(self) -> list[RuntimeEvent]:
        """Waits for the evaluation in progress, if there is one, and returns its result."""
        future = self._evaluation_future
        if future is None:
            return []
        wait([future])
        self._evaluation_future = None
        with self._suppress_redis_errors():
            if result := future.result():
                return [result]
        return []

    def stop_training(self) -> list[RuntimeEvent]:
        self._stop_workers(0)
        return super().stop_training()

    def evaluate_weights(self, weights: Weights) -> list[RuntimeEvent]:
        return self._collect_evaluation() + super().evaluate_weights(weights)

    def close(self) -> None:
        self._stop_workers(0)
        self._evaluator.cancel_evaluation()
        wait(self._stopped_futures)
        if self._evaluation_future:
            wait([self._evaluation_future])
        sys.setswitchinterval(self._default_switch_seconds)
