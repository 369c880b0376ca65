"""Trains twelve broken and twelve healthy short runs, and counts those that the report names.

    python -m benchmarks.diagnosis [--seed N] [--directory DIRECTORY]

A run is named if it has a finding. The runs that `--directory` already holds are not trained again.
The exit status is 1 if fewer than eleven broken runs are named, or if any healthy run is.
"""

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path

import randori
from benchmarks.common import log_detail, run_randori
from randori.core.errors import DivergedError
from randori.report.results import evaluate_runs
from randori.report.runs import find_runs

MIN_NAMED_COUNT = 11
GAME_COUNT = 20  # The default of `randori report --games`.
COMMON_OVERRIDES = ["runtime=inline"]
CARTPOLE = "env=CartPole-v1 stop.steps=30000"
PENDULUM = "algorithm=ppo env=Pendulum-v1 stop.steps=100000"
TICTACTOE = "env=tictactoe stop.steps=20000"
ALPHAGO = (
    "algorithm=alphago env=go5 network.blocks=1 network.channels=16 stop.steps=80000 "
    "evaluation.simulations=8 evaluation.opponent_simulations=20 records={records}"
)
BROKEN_RUNS = {
    "ppo_nan": f"{PENDULUM} algorithm.learning_rate=1e6",
    "ppo_large_steps": f"{PENDULUM} algorithm.learning_rate=0.1",
    "dqn_large_steps": f"algorithm=dqn {CARTPOLE} algorithm.learning_rate=1",
    "dqn_endless_warmup": f"algorithm=dqn {CARTPOLE} algorithm.warmup_steps=90000",
    "actor_critic_no_discount": f"algorithm=actor_critic {CARTPOLE} algorithm.gamma=0",
    "reinforce_frozen": f"algorithm=reinforce {CARTPOLE} algorithm.learning_rate=1e-12",
    "q_learning_myopic": "algorithm=q_learning env=FrozenLake-v1 stop.steps=4e6 algorithm.gamma=0",
    "sarsa_frozen": "algorithm=sarsa env=Taxi-v4 stop.steps=4e6 algorithm.alpha=0",
    "gumbel_zero_large_steps": f"algorithm=gumbel_zero {TICTACTOE} algorithm.learn.learning_rate=5",
    "alphazero_stale": f"algorithm=alphazero {TICTACTOE} flow.broadcast_steps=1e9",
    "alphago_zero_frozen": f"algorithm=alphago_zero {TICTACTOE} algorithm.learn.learning_rate=1e-9",
    "alphago_frozen_policy": f"{ALPHAGO} stages.sl.algorithm.learning_rate=1e-9",
}
HEALTHY_RUNS = {
    "ppo_cartpole": f"algorithm=ppo {CARTPOLE}",
    "ppo_pendulum": PENDULUM,
    "dqn": f"algorithm=dqn {CARTPOLE}",
    "actor_critic": f"algorithm=actor_critic {CARTPOLE}",
    "reinforce": "algorithm=reinforce env=CartPole-v1 stop.steps=100000",
    "q_learning": "algorithm=q_learning env=FrozenLake-v1 stop.steps=4e6",
    "sarsa_cliff": "algorithm=sarsa experiment=cliff",
    "expected_sarsa": "algorithm=expected_sarsa env=Taxi-v4 stop.steps=4e6",
    "gumbel_zero": f"algorithm=gumbel_zero {TICTACTOE}",
    "alphazero": f"algorithm=alphazero {TICTACTOE}",
    # With search, even untrained weights draw at tic-tac-toe, so no weights would pass the gate.
    "alphago_zero": f"algorithm=alphago_zero {TICTACTOE} evaluation.gate.simulations=0",
    "alphago": ALPHAGO,
}


def create_records(directory: Path) -> Path:
    """Return a directory of 5x5 Go games for AlphaGo to learn from."""
    path = directory / "records"
    if not path.exists():
        run_randori("match", "mcts:100", "mcts:100", "--env", "go5", "--games", 400, "--sgf", path)
    return path


def train_run(path: Path, overrides: str, seed: int, records: Path) -> None:
    if (path / "status.json").exists():
        return
    log_detail(f"training {path}")
    words = [word.format(records=records) for word in overrides.split()]
    with contextlib.suppress(DivergedError):
        randori.train(*words, *COMMON_OVERRIDES, seed=seed, run_dir=path)


def count_named_runs(directory: Path, names: list[str]) -> int:
    """Print the report's verdicts and findings for each run, and count the runs with a finding."""
    named_count = 0
    for name in names:
        (task,) = evaluate_runs(find_runs([str(directory / name)]), GAME_COUNT, has_details=False)
        diagnoses = [result.diagnosis for result in task.results]  # One for each stage.
        verdicts = ", ".join(diagnosis.verdict.name for diagnosis in diagnoses)
        findings = ", ".join(item.name for diagnosis in diagnoses for item in diagnosis.findings)
        print(f"| {name} | {verdicts} | {findings} |", flush=True)
        named_count += bool(findings)
    return named_count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--directory", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = options.directory or Path(temporary_directory)
        records = create_records(root)
        directory = root / f"seed-{options.seed}"
        for name, overrides in (BROKEN_RUNS | HEALTHY_RUNS).items():
            train_run(directory / name, overrides, options.seed, records)
        print("| Run | Verdict | Findings |\n|---|---|---|")
        broken_count = count_named_runs(directory, list(BROKEN_RUNS))
        healthy_count = count_named_runs(directory, list(HEALTHY_RUNS))
    print(f"\nNamed: {broken_count} of {len(BROKEN_RUNS)} broken runs,", end=" ")
    print(f"and {healthy_count} of {len(HEALTHY_RUNS)} healthy runs.")
    return int(broken_count < MIN_NAMED_COUNT or healthy_count > 0)


if __name__ == "__main__":
    sys.exit(main())
