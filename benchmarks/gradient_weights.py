"""The six policy-gradient weights on CartPole-v1: learning curves, and gradient variances.

    python -m benchmarks.gradient_weights OUTPUT_DIRECTORY [--seeds 5] [--chart FILE.svg]

Variances are compared at one fixed, half-trained policy. Each critic learns that policy's values
during the first half of a run in which the policy is frozen, and the second half is measured.
"""

import argparse
import typing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import run_randori
from randori.algorithms.policy_gradient.estimators import PsiWeight
from randori.core.arrays import Array, Metrics
from randori.core.hardware import count_allowed_cores
from randori.runs.metrics import read_metrics

WEIGHTS = typing.get_args(PsiWeight)
POINT_COUNT = 10  # On each learning curve.
COMMON_OVERRIDES = "experiment=gradient_weights", "ray.dashboard=false"
FROZEN_POLICY_OVERRIDES = "algorithm.learning_rate=0", "stop.steps=40000", "runtime=inline"


def run_training(run_directory: Path, weight: PsiWeight, *overrides: str) -> list[Metrics]:
    """Return the run's metrics rows that contain a finished episode."""
    overrides = *COMMON_OVERRIDES, f"algorithm.weight={weight}", *overrides
    run_randori("train", *overrides, f"run_dir={run_directory}")
    return [row for row in read_metrics(run_directory) if "exploring_return" in row]


def get_column(rows: list[Metrics], name: str) -> Array:
    return np.array([row[name] for row in rows])


def compute_learning_curve(rows: list[Metrics]) -> list[float]:
    """Return the mean exploring return in each of `POINT_COUNT` equal intervals of a run."""
    steps = get_column(rows, "steps")
    returns = get_column(rows, "exploring_return")
    interval_indices = np.minimum(POINT_COUNT * steps // steps[-1], POINT_COUNT - 1)
    return [returns[interval_indices == index].mean() for index in range(POINT_COUNT)]


def save_chart(path: Path, curves_by_weight: dict[str, list[list[float]]], step_count: int) -> None:
    """Plot the median and the range of each weight's curves, of which there is one per seed."""
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.add_subplot()
    midpoints = (np.arange(POINT_COUNT) + 0.5) * step_count / POINT_COUNT
    for weight, curves in curves_by_weight.items():
        axes.plot(midpoints, np.median(curves, axis=0), label=weight)
        axes.fill_between(midpoints, np.min(curves, axis=0), np.max(curves, axis=0), alpha=0.12)
    axes.set(xlabel="steps", ylabel="return while exploring", ylim=(0, 510))
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    figure.savefig(path)


def print_result(weight: PsiWeight, curves: list[list[float]], frozen_rows: list[Metrics]) -> None:
    measured_rows = frozen_rows[len(frozen_rows) // 2 :]
    variance = get_column(measured_rows, "gradient_variance").mean()
    mean_return = get_column(measured_rows, "exploring_return").mean()
    final_returns = " ".join(f"{curve[-1]:.0f}" for curve in curves)
    print(
        f"{weight}: last tenth {final_returns}; variance {variance:.2g} at return {mean_return:.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    directory = options.output_directory
    run_training(directory / "fixed", "baseline", "stop.steps=4000", "runtime=inline")
    frozen_overrides = f"init={directory / 'fixed'}", *FROZEN_POLICY_OVERRIDES

    curves_by_weight = {}
    # Each run uses one core, because its only worker and its learner alternate.
    with ThreadPoolExecutor(count_allowed_cores()) as pool:
        for weight in WEIGHTS:
            frozen_run = pool.submit(run_training, directory / weight, weight, *frozen_overrides)
            runs = [
                pool.submit(run_training, directory / f"{weight}-{seed}", weight, f"seed={seed}")
                for seed in range(options.seeds)
            ]
            curves_by_weight[weight] = [compute_learning_curve(run.result()) for run in runs]
            print_result(weight, curves_by_weight[weight], frozen_run.result())
    if options.chart:
        save_chart(options.chart, curves_by_weight, step_count=runs[0].result()[-1]["steps"])


if __name__ == "__main__":
    main()
