"""The returns and the duration of default runs of the rollout algorithms, over several seeds.

python -m benchmarks.rollouts OUTPUT_DIRECTORY [--seeds 5] [--only WORD...] [--set KEY=VALUE...]
"""

import argparse
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import run_randori
from randori.runs.metrics import read_metrics

# The overrides of each experiment, separated by spaces.
EXPERIMENTS = [
    "algorithm=q_learning env=FrozenLake-v1",
    "algorithm=q_learning env=FrozenLake8x8-v1",
    "algorithm=q_learning env=Taxi-v4",
    "algorithm=reinforce env=CartPole-v1",
    "algorithm=actor_critic env=CartPole-v1",
    "algorithm=ppo env=CartPole-v1",
    "algorithm=dqn env=CartPole-v1",
    "algorithm=ppo env=Pendulum-v1",
    "experiment=cliff algorithm=q_learning workers=1",
    "experiment=cliff algorithm=sarsa workers=1",
    "experiment=cliff algorithm=q_learning workers=4",
    "experiment=cliff algorithm=sarsa workers=4",
]


class RunResult(NamedTuple):
    """The returns and the duration of one run."""

    greedy_return: float
    exploring_return: float  # The mean over the second half of the run.
    wall_seconds: float


def measure_run(overrides: Sequence[str], run_directory: Path) -> RunResult:
    wall_seconds = run_randori("train", *overrides, f"run_dir={run_directory}")["wall_seconds"]
    evaluation = run_randori("eval", run_directory)
    greedy_return = evaluation["exact_return"]
    if greedy_return is None:
        greedy_return = evaluation["mean_return"]
    returns = [
        row["exploring_return"] for row in read_metrics(run_directory) if "exploring_return" in row
    ]
    return RunResult(greedy_return, statistics.mean(returns[len(returns) // 2 :]), wall_seconds)


def print_results(experiment: str, results: list[RunResult]) -> None:
    greedy_returns = " ".join(f"{result.greedy_return:.4g}" for result in results)
    exploring_returns = " ".join(f"{result.exploring_return:.3g}" for result in results)
    durations = [result.wall_seconds for result in results]
    print(
        f"{experiment}: greedy {greedy_returns}; exploring {exploring_returns}; "
        f"{min(durations):.0f} to {max(durations):.0f} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", nargs="+", default=[], metavar="WORD")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    for experiment in EXPERIMENTS:
        if options.only and not any(word in experiment for word in options.only):
            continue
        directory = options.output_directory / experiment.replace(" ", "_")
        results = [
            measure_run([*experiment.split(), f"seed={seed}", *options.set], directory / str(seed))
            for seed in range(options.seeds)
        ]
        print_results(experiment, results)


if __name__ == "__main__":
    main()
