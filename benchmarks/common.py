"""Timing and reporting functions that the benchmarks share."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from randori.runs.metrics import read_metrics

RANDORI_COMMAND = [sys.executable, "-m", "randori"]
TABLE_HEADER = "| Work | Unit | Randori | Peer | | Ratio |\n|---|---|---|---|---|---|"


def _format_number(number: float) -> str:
    """Round to three significant digits, and format with separators instead of an exponent."""
    rounded = float(f"{number:.3g}")
    return f"{rounded:,.10g}"


def print_comparison(
    workload: str, unit: str, randori_result: float, peer_name: str, peer_result: float
) -> None:
    """Print one row under `TABLE_HEADER`. A ratio above 1 means that Randori is faster."""
    ratio = peer_result / randori_result if unit == "seconds" else randori_result / peer_result
    cells = [
        workload,
        unit,
        _format_number(randori_result),
        peer_name,
        _format_number(peer_result),
        f"{ratio:.1f}x",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def log_detail(text: str) -> None:
    """Print to stderr, so that stdout contains only the table."""
    print(text, file=sys.stderr, flush=True)


def read_steady_rate(run_directory: str | Path) -> float:
    """Return a finished run's steps per second, excluding its start-up and its shutdown."""
    rows = [row for row in read_metrics(Path(run_directory)) if "episodes" in row]
    first_row, *_, last_row = rows[:-1]
    return (last_row["steps"] - first_row["steps"]) / (last_row["seconds"] - first_row["seconds"])


def pin_to_one_core() -> None:
    """Restrict this process to one core. Call it before a library creates its thread pool."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def measure_interleaved(round_count: int, *measurements: Callable[[], float]) -> list[float]:
    """Return the median of each measurement, interleaved so that drift affects all equally."""
    rounds = [[measure() for measure in measurements] for _ in range(round_count)]
    return [statistics.median(results) for results in zip(*rounds, strict=True)]


def run_timed_command(*command: object, stdin: str = "") -> tuple[str, float]:
    """Return the command's stdout and its duration in seconds. If it fails, exit with stderr."""
    start_time = time.perf_counter()
    result = subprocess.run([*map(str, command)], input=stdin, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return result.stdout, time.perf_counter() - start_time


def run_randori(*arguments: object) -> dict[str, Any]:
    """Run a subcommand, and return its JSON result with the process's `wall_seconds` added."""
    output, seconds = run_timed_command(*RANDORI_COMMAND, *arguments, "--json")
    return json.loads(output) | {"wall_seconds": seconds}
