"""The overhead of Ray and Redis for a worker, and the gain from a second worker, on Connect Four.

    python -m benchmarks.scaling

The learner reads every record without training, and no back-pressure limits the workers. The bare
loop is the same self-play without Ray and Redis; two bare loops show the limit of the machine.
A shared machine's speed drifts, so the four workloads alternate, each with the others suspended.
"""

import argparse
import contextlib
import ctypes
import multiprocessing
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
import psutil

from benchmarks.common import RANDORI_COMMAND
from randori.cluster.redis.server import start_private_server
from randori.conf import compose
from randori.core.arrays import Array
from randori.replay.messages import ExperienceMessage, decode_message
from randori.replay.transport import RedisConnectionInfo, RedisTransport
from randori.runs.config import PASSWORD_VARIABLE, Config
from randori.runs.control import RunControl
from randori.runs.directory import RunDirectory

TIME_SLICE_SECONDS = 2
WARM_UP_ROUND_COUNT = 2
OVERRIDES = (
    f"algorithm._target_={Path(__file__).with_name('stand_ins.py')}",
    "algorithm.learn.window.growth=1",  # Redis then retains every record for `count_steps`.
    "flow.records_ahead=1000",
    "evaluation.every_steps=1e12",
    "stop.minutes=60",
)


class Workload(Protocol):
    """A group of processes that generates self-play positions."""

    def list_processes(self) -> list[psutil.Process]: ...

    def has_started(self) -> bool: ...

    def count_steps(self) -> int: ...


def run_bare_loop(step_counter: ctypes.c_longlong) -> None:
    config = Config.from_dict(compose.compose_new_config({}))
    actor = config.algorithm.actor(config.make_setup("worker"))
    trainer = config.algorithm.trainer(config.make_setup("learner", 1))
    actor.load(trainer.weights())
    while True:
        if experience := actor.step():
            step_counter.value += experience.steps


class BareWorkload(Workload):
    """Self-play in `process_count` processes, without Ray and Redis."""

    def __init__(self, process_count: int, exit_stack: contextlib.ExitStack) -> None:
        context = multiprocessing.get_context("spawn")
        self._step_counters = [context.RawValue(ctypes.c_longlong) for _ in range(process_count)]
        self._processes = []
        for step_counter in self._step_counters:
            process = context.Process(target=run_bare_loop, args=(step_counter,))
            process.start()
            exit_stack.callback(process.kill)
            self._processes.append(psutil.Process(process.pid))

    def list_processes(self) -> list[psutil.Process]:
        return self._processes

    def has_started(self) -> bool:
        return all(counter.value for counter in self._step_counters)

    def count_steps(self) -> int:
        return sum(counter.value for counter in self._step_counters)


class RayWorkload(Workload):
    """A `randori train` command with `worker_count` workers and a dedicated Redis server."""

    def __init__(self, worker_count: int, exit_stack: contextlib.ExitStack) -> None:
        self._worker_count = worker_count
        server = exit_stack.enter_context(start_private_server())
        self._redis_url = server.url
        self._redis_password = server.password
        self._run_directory = RunDirectory(exit_stack.enter_context(tempfile.TemporaryDirectory()))
        overrides = [
            *OVERRIDES,
            f"workers={worker_count}",
            f"run_dir={self._run_directory.path}",
            f"redis.url={self._redis_url}",
        ]
        self._driver = psutil.Popen(
            [*RANDORI_COMMAND, "train", *overrides],
            env=os.environ | {PASSWORD_VARIABLE: self._redis_password},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        exit_stack.enter_context(self._driver)
        exit_stack.callback(self._driver.terminate)

    def list_processes(self) -> list[psutil.Process]:
        return [self._driver, *self._driver.children(recursive=True)]

    def has_started(self) -> bool:
        exit_status = self._driver.poll()
        assert exit_status is None, f"`train` exited with status {exit_status}"
        workers = RunControl(self._run_directory.path).read_status().get("workers", [])
        return sum(worker["steps"] > 0 for worker in workers) == self._worker_count

    def count_steps(self) -> int:
        address = RedisConnectionInfo(
            self._redis_url, self._run_directory.key_prefix, self._redis_password
        )
        entries = RedisTransport(address).scan_records(0, 2**60)
        return sum(decode_message(data, ExperienceMessage).experience.steps for _, data in entries)


def signal_processes(
    processes: list[psutil.Process], send_signal: Callable[[psutil.Process], None]
) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            send_signal(process)


def run_round_robin(process_groups: list[list[psutil.Process]], round_count: int) -> Array:
    """Resume each suspended group once per round, and return each group's total seconds."""
    seconds = np.zeros(len(process_groups))
    for _ in range(round_count):
        for index, processes in enumerate(process_groups):
            start_time = time.perf_counter()
            signal_processes(processes, psutil.Process.resume)
            time.sleep(TIME_SLICE_SECONDS)
            signal_processes(processes, psutil.Process.suspend)
            seconds[index] += time.perf_counter() - start_time
    return seconds


def measure_rates(round_count: int) -> Array:
    """Return the positions per second of one bare loop, one worker, two loops and two workers."""
    with contextlib.ExitStack() as exit_stack:
        workloads: list[Workload] = []
        process_groups = []
        for count in (1, 2):
            for workload in (BareWorkload(count, exit_stack), RayWorkload(count, exit_stack)):
                while not workload.has_started():
                    time.sleep(0.5)
                processes = workload.list_processes()
                signal_processes(processes, psutil.Process.suspend)
                exit_stack.callback(signal_processes, processes, psutil.Process.resume)
                workloads.append(workload)
                process_groups.append(processes)
        run_round_robin(process_groups, WARM_UP_ROUND_COUNT)
        initial_steps = np.array([workload.count_steps() for workload in workloads])
        seconds = run_round_robin(process_groups, round_count)
        final_steps = np.array([workload.count_steps() for workload in workloads])
        return (final_steps - initial_steps) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=15, help="time slices for each workload")
    one_loop, one_worker, two_loops, two_workers = measure_rates(parser.parse_args().turns)
    print(
        f"bare loop: {one_loop:,.0f} positions/s; "
        f"two: {two_loops:,.0f} ({two_loops / one_loop:.2f}x)"
    )
    print(f"one worker: {one_worker:,.0f} ({one_worker / one_loop:.0%} of the bare loop)")
    print(
        f"two workers: {two_workers:,.0f} ({two_workers / one_worker:.2f}x one; "
        f"{two_workers / two_loops:.0%} of two bare loops)"
    )


if __name__ == "__main__":
    main()
