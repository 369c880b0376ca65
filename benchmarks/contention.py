"""Measures how much of its speed a Connect Four run keeps on a busy machine.

    python -m benchmarks.contention [--runtime inline|ray] [--seconds 30] [--torch-first]

The run is measured alone, beside one busy process, and beside a second run, all on two cores.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from benchmarks.common import RANDORI_COMMAND, read_steady_rate, run_timed_command

CORE_COUNT = 2
TORCH_FIRST_SCRIPT = "import sys, torch, randori; randori.train(*sys.argv[1:])"


def measure_rate(command: Sequence[str]) -> float:
    """Return the positions per second of one run, excluding its start-up."""
    with tempfile.TemporaryDirectory() as run_directory:
        run_timed_command(*command, f"run_dir={run_directory}")
        return read_steady_rate(run_directory)


@contextlib.contextmanager
def run_busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runtime", choices=("inline", "ray"), default="inline")
    parser.add_argument("--seconds", type=float, default=30, help="the length of each run")
    parser.add_argument(
        "--torch-first", action="store_true", help="call randori.train() after importing PyTorch"
    )
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORE_COUNT])
    script_command = [sys.executable, "-c", TORCH_FIRST_SCRIPT]
    command = [
        *(script_command if options.torch_first else [*RANDORI_COMMAND, "train"]),
        f"runtime={options.runtime}",
        f"stop.minutes={options.seconds / 60}",
        "ray.dashboard=false",
    ]

    rates = {"alone": measure_rate(command)}
    with run_busy_process():
        rates["beside a busy process"] = measure_rate(command)
    with ThreadPoolExecutor() as executor:
        rates["beside a second run"] = min(executor.map(measure_rate, [command, command]))

    print(f"| runtime={options.runtime} | Positions/s | Of its speed alone |\n|---|---|---|")
    for scenario, rate in rates.items():
        print(f"| {scenario} | {rate:,.0f} | {rate / rates['alone']:.0%} |")


if __name__ == "__main__":
    main()
