"""A long run in which one process is killed every minute. It reports memory and disk usage.

python -m benchmarks.chaos RUN_DIRECTORY [--minutes 30] [overrides]
"""

import argparse
import contextlib
import random
import subprocess
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.common import RANDORI_COMMAND

# A role is a substring of a process's command line. "-server 127" matches Redis and Valkey.
KILLABLE_ROLES = ("WorkerActor", "LearnerActor", "EvaluatorActor", "-server 127")
OTHER_ROLES = ("gcs_server", "raylet/raylet", "ray-dashboard", "DashboardAgent", "randori train")
INTERVAL_COUNT = 6
# The replay window fills early in the run. After that, no process should grow.
OVERRIDES = ("algorithm.learn.window.max_steps=100000",)


class ProcessSample(NamedTuple):
    """A process, with its resident memory at the time of sampling."""

    process: psutil.Process
    resident_bytes: int


def sample_processes(driver: psutil.Process) -> dict[str, list[ProcessSample]]:
    """Return the driver and its descendants by role. Roles with no process are omitted."""
    samples_by_role: dict[str, list[ProcessSample]] = {}
    for process in (driver, *driver.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            title = " ".join(process.cmdline())[:200]
            if roles := [role for role in (*KILLABLE_ROLES, *OTHER_ROLES) if role in title]:
                sample = ProcessSample(process, process.memory_info().rss)
                samples_by_role.setdefault(roles[0], []).append(sample)
    return samples_by_role


def count_directory_bytes(directory: Path) -> int:
    byte_count = 0
    for path in directory.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            byte_count += path.stat().st_size
    return byte_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_directory", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--minutes", type=float, default=30)
    options = parser.parse_intermixed_args()
    overrides = [
        f"run_dir={options.run_directory}",
        f"stop.minutes={options.minutes}",
        *OVERRIDES,
        *options.overrides,
    ]
    driver = psutil.Popen([*RANDORI_COMMAND, "train", "--json", *overrides], stdout=subprocess.PIPE)
    peak_bytes = defaultdict[str, list[int]](lambda: [0] * INTERVAL_COUNT)
    kill_counts = Counter[str]()
    rng = random.Random(0)
    start_time = time.monotonic()
    while driver.poll() is None:
        minutes = (time.monotonic() - start_time) / 60
        interval_index = min(INTERVAL_COUNT - 1, int(INTERVAL_COUNT * minutes / options.minutes))
        samples_by_role = sample_processes(driver)
        byte_counts = {
            role: max(sample.resident_bytes for sample in samples)
            for role, samples in samples_by_role.items()
        }
        byte_counts["run directory"] = count_directory_bytes(options.run_directory)
        for role, byte_count in byte_counts.items():
            peak_bytes[role][interval_index] = max(peak_bytes[role][interval_index], byte_count)
        if kill_counts.total() + 1 <= minutes < options.minutes - 0.5:
            role = rng.choice([role for role in KILLABLE_ROLES if role in samples_by_role])
            rng.choice(samples_by_role[role]).process.kill()
            kill_counts[role] += 1
        time.sleep(3)
    output = driver.stdout.read().decode()
    print(f"exit status {driver.returncode}; kills: {dict(kill_counts)}", output)
    print(f"Peak MB in each of {INTERVAL_COUNT} equal intervals of the run:")
    for role, peaks in peak_bytes.items():
        print(f"{role:>16}", *(f"{byte_count / 1e6:6.0f}" for byte_count in peaks))


if __name__ == "__main__":
    main()
