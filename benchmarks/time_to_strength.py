"""The time that Randori needs to match the Connect Four strength of a Pgx + mctx training loop.

    python -m benchmarks.time_to_strength POSITIONS.tsv [--minutes 20]

Both train on the same cores, and both networks are measured with Randori's search at 600
simulations. Randori makes complete default runs with increasing budgets, each including its
start-up, until the median error rate of three seeds is no higher than the peer's.
"""

import argparse
import math
import statistics
import tempfile
from pathlib import Path

from benchmarks import pgx_training
from benchmarks.common import log_detail, print_comparison, run_randori
from benchmarks.connect4_errors import measure_error_rate, measure_run_error_rate
from randori.conf import compose
from randori.runs.config import Config

BUDGET_FRACTIONS = 1 / 20, 1 / 10, 1 / 5, 1 / 2, 1  # Of the peer's training time.


def measure_peer_error_rate(positions_path: Path, minutes: float) -> float:
    config = Config.from_dict(compose.compose_new_config({}))
    settings = pgx_training.TrainingSettings()
    weights, position_count = pgx_training.train_network(config.network, settings, 60 * minutes)
    inference = pgx_training.create_inference_function(weights)
    error_rate = measure_error_rate(positions_path, config.env, inference)
    log_detail(
        f"Pgx + mctx, {minutes:g} minutes: {position_count:,} positions, {error_rate:.2%} errors"
    )
    return error_rate


def measure_randori_error_rate(positions_path: Path, minutes: float, seed: int) -> float:
    with tempfile.TemporaryDirectory() as run_directory:
        run_randori("train", f"stop.minutes={minutes}", f"seed={seed}", f"run_dir={run_directory}")
        return measure_run_error_rate(positions_path, run_directory)


def find_sufficient_minutes(positions_path: Path, target_rate: float, max_minutes: float) -> float:
    """Return the smallest budget that reaches `target_rate`, or infinity if none does."""
    for fraction in BUDGET_FRACTIONS:
        minutes = fraction * max_minutes
        rates = [measure_randori_error_rate(positions_path, minutes, seed) for seed in range(2)]
        if min(rates) <= target_rate < max(rates):  # Otherwise a third seed changes no outcome.
            rates.append(measure_randori_error_rate(positions_path, minutes, seed=2))
        log_detail(f"Randori, {minutes:g} minutes: {', '.join(f'{rate:.2%}' for rate in rates)}")
        if statistics.median(rates) <= target_rate:
            return minutes
    return math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("positions", type=Path)
    parser.add_argument("--minutes", type=float, default=20)
    options = parser.parse_args()
    target_rate = measure_peer_error_rate(options.positions, options.minutes)
    minutes = find_sufficient_minutes(options.positions, target_rate, options.minutes)
    workload = f"Connect Four to {target_rate:.2%} errors"
    print_comparison(workload, "seconds", 60 * minutes, "Pgx + mctx", 60 * options.minutes)


if __name__ == "__main__":
    main()
