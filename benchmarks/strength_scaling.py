"""The time in which N simulated cores reach a Connect Four error rate.

    python -m benchmarks.strength_scaling POSITIONS.tsv [KEY=VALUE...] [--cores 2 8 32]
    python -m benchmarks.strength_scaling POSITIONS.tsv --cores 32 --seconds 15
    python -m benchmarks.strength_scaling --check

The runs are simulations: see `benchmarks.cluster_simulation`. The learning rate's schedule spans a
run's budget, so each budget is a complete run. The budget is doubled or halved until two runs
bracket the target, and the time is interpolated between them on logarithmic scales. The default
target is the error rate of the default three-minute run in docs/performance.md.

`--seconds` runs only that budget, and prints its error rate. `--check` compares the simulation's
positions per second with those of real runs on one and two cores.
"""

import argparse
import math
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.cluster_simulation import SimulationResult, simulate_run
from benchmarks.common import log_detail, read_steady_rate, run_randori
from benchmarks.connect4_errors import measure_run_error_rate
from randori.cluster.redis.server import RedisServer, start_private_server
from randori.conf import compose
from randori.conf.overrides import parse_overrides

CORE_COUNTS = 2, 8, 32
TARGET_ERROR_PERCENT = 1.55
TWO_CORE_SECONDS = 96  # The first budget on two cores, for about as many positions as that run.
MAX_RUN_COUNT = 4  # For each number of cores.
CHECK_STEPS = 100_000
WARM_UP_OVERRIDES = ["stop.steps=6000"]


def simulate_overrides(
    overrides: list[str], core_count: int, server: RedisServer
) -> SimulationResult:
    config_dict = compose.compose_new_config(parse_overrides(["device=cpu", *overrides]))
    return simulate_run(config_dict, core_count, server)


def describe_result(result: SimulationResult) -> str:
    counters = result.checkpoint.counters
    last_row = result.metric_rows[-1]
    return (
        f"{result.worker_count} workers and {result.rank_count} ranks, {counters.seconds:.1f} s: "
        f"{counters.steps:,} positions, {counters.updates:,} updates; "
        f"finally {last_row['simulations']} simulations and batch size {last_row['batch_size']}; "
        f"learner {result.learner_utilization:.0%} busy, cores {result.core_utilization:.0%}"
    )


def measure_error_percent(
    options: argparse.Namespace, server: RedisServer, core_count: int, seconds: float
) -> float:
    """Simulate one run, log it, and return the error rate of its player."""
    overrides = [*options.overrides, f"stop.minutes={seconds / 60}"]
    result = simulate_overrides(overrides, core_count, server)
    log_detail(f"{core_count} cores, {describe_result(result)}")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "weights.safetensors")
        result.checkpoint.save(path)
        error_rate = measure_run_error_rate(options.positions, path, options.simulations)
        network_error_rate = measure_run_error_rate(options.positions, path, 0)
    log_detail(f"  {error_rate:.2%} errors, and {network_error_rate:.2%} for the network alone")
    return 100 * error_rate


def find_seconds_to_target(
    measure_error: Callable[[float], float], first_seconds: float, target_error: float
) -> float:
    """Return the budget at which `measure_error` crosses `target_error`, or else NaN."""
    seconds = first_seconds
    error = measure_error(seconds)
    factor = 2 if error > target_error else 1 / 2
    for _ in range(MAX_RUN_COUNT - 1):
        next_error = measure_error(seconds * factor)
        if (next_error > target_error) != (error > target_error):
            return seconds * factor ** (
                math.log(target_error / error) / math.log(next_error / error)
            )
        seconds *= factor
        error = next_error
    return math.nan


def print_error_table(options: argparse.Namespace, server: RedisServer) -> None:
    print(f"| Simulated cores | Errors after {options.seconds:g} s |\n|---|---|")
    for core_count in options.cores or CORE_COUNTS:
        error = measure_error_percent(options, server, core_count, options.seconds)
        print(f"| {core_count} | {error:.2f}% |", flush=True)


def print_scaling_table(options: argparse.Namespace, server: RedisServer) -> None:
    print(f"| Simulated cores | Seconds to {options.target}% | Speed-up |\n|---|---|---|")
    baseline_seconds = None
    for core_count in options.cores or CORE_COUNTS:
        measure_error = partial(measure_error_percent, options, server, core_count)
        first_seconds = options.two_core_seconds * (2 / core_count) ** (3 / 4)
        seconds = find_seconds_to_target(measure_error, first_seconds, options.target)
        baseline_seconds = baseline_seconds or seconds
        print(f"| {core_count} | {seconds:.1f} | {baseline_seconds / seconds:.1f}x |", flush=True)


def measure_real_rate(overrides: list[str], core_count: int) -> float:
    """Return the positions per second of `randori train`, restricted to `core_count` cores."""
    allowed_cores = os.sched_getaffinity(0)
    if core_count > len(allowed_cores):
        raise SystemExit(f"--check needs {core_count} cores; this process has {len(allowed_cores)}")
    os.sched_setaffinity(0, sorted(allowed_cores)[:core_count])
    try:
        with tempfile.TemporaryDirectory() as run_directory:
            run_randori("train", "device=cpu", *overrides, f"run_dir={run_directory}")
            return read_steady_rate(run_directory)
    finally:
        os.sched_setaffinity(0, allowed_cores)


def print_check_table(options: argparse.Namespace, server: RedisServer) -> None:
    overrides = [f"stop.steps={CHECK_STEPS}", *options.overrides]
    print("| Cores | Real positions/s | Simulated | Ratio |\n|---|---|---|---|")
    for core_count in options.cores or [1, 2]:
        real_rate = measure_real_rate(overrides, core_count)
        result = simulate_overrides(overrides, core_count, server)
        log_detail(f"{core_count} cores, {describe_result(result)}")
        counters = result.checkpoint.counters
        rate = counters.steps / counters.seconds
        print(f"| {core_count} | {real_rate:,.0f} | {rate:,.0f} | {rate / real_rate:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("arguments", nargs="*", metavar="POSITIONS.tsv | KEY=VALUE")
    parser.add_argument("--cores", type=int, nargs="+")
    parser.add_argument("--target", type=float, default=TARGET_ERROR_PERCENT, help="in percent")
    parser.add_argument("--simulations", type=int, default=600, help="of the judged player")
    parser.add_argument("--two-core-seconds", type=float, default=TWO_CORE_SECONDS)
    parser.add_argument("--seconds", type=float)
    parser.add_argument("--check", action="store_true")
    options = parser.parse_intermixed_args()
    options.overrides = [argument for argument in options.arguments if "=" in argument]
    paths = [Path(argument) for argument in options.arguments if "=" not in argument]
    if not options.check:
        if len(paths) != 1 or not paths[0].is_file():
            parser.error("give one existing file of solved positions, or --check")
        options.positions = paths[0]
    with start_private_server() as server:
        simulate_overrides(WARM_UP_OVERRIDES, 1, server)  # Loading the kernels is start-up time.
        if options.check:
            print_check_table(options, server)
        elif options.seconds:
            print_error_table(options, server)
        else:
            print_scaling_table(options, server)


if __name__ == "__main__":
    main()
