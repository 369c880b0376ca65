"""Times each command and Python call on a small and a large input. It takes 15 minutes.

    python -m benchmarks.breadth [PART...] [--records SGF_DIRECTORY_OR_ARCHIVE]

Every time is for the complete command, from launch to exit, unless its row says otherwise.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import psutil

from benchmarks.common import RANDORI_COMMAND, read_steady_rate, run_randori, run_timed_command
from randori.runs.control import RunControl

EXAMPLE_GAME_PATH = Path(__file__).parent.parent / "examples/dots_and_boxes.py"
COMMON_OVERRIDES = "runtime=inline", "evaluation.episodes=2", "evaluation.opponent_simulations=2"
ONE_RECORD_OVERRIDES = "algorithm.play.games=8", "algorithm.play.record_steps=1", "stop.steps=1"
# These fill a large replay window quickly, with a minimal search, network and amount of training.
LARGE_WINDOW_OVERRIDES = (
    "network.blocks=0",
    "network.channels=4",
    "algorithm.search.simulations=2",
    "algorithm.learn.samples_per_step=0.01",
    "algorithm.learn.window.growth=1",
    "algorithm.play.games=1024",
)
ALGORITHMS_BY_ENV = {
    "connect4": ("gumbel_zero", "alphazero", "alphago_zero"),
    "Taxi-v4": ("q_learning", "sarsa", "expected_sarsa"),
    "Acrobot-v1": ("reinforce", "actor_critic", "ppo", "dqn"),
}
METRICS_ROWS_PER_WEEK = 120_000


def print_row(workload: str, result: str) -> None:
    print(f"| {workload} | {result} |", flush=True)


def print_duration(
    workload: str, *arguments: object, stdin: str = "", command: Sequence[str] = RANDORI_COMMAND
) -> None:
    _, seconds = run_timed_command(*command, *arguments, stdin=stdin)
    print_row(workload, f"{seconds:.1f} s")


def print_training_rate(label: str, run_directory: Path, *overrides: str) -> None:
    run_randori("train", *overrides, *COMMON_OVERRIDES, f"run_dir={run_directory}")
    print_row(f"`train {label}`, inline", f"{read_steady_rate(run_directory):,.0f} steps/s")


def measure_start_up(directory: Path, options: Namespace) -> None:
    """Start a default run twice: with an empty Numba cache, and with the cache that it fills."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "kernels")}
    for cache_state in ("cold", "warm"):
        run_directory = directory / cache_state
        command = [*RANDORI_COMMAND, "train", f"run_dir={run_directory}"]
        start_time = time.perf_counter()
        with psutil.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as driver:
            while not RunControl(run_directory).read_status().get("steps"):
                assert driver.poll() is None, f"`train` exited with status {driver.returncode}"
                time.sleep(0.1)
            seconds = time.perf_counter() - start_time
            print_row(f"`train`, {cache_state}, to its first games", f"{seconds:.1f} s")
            time.sleep(10)
            worker_bytes = max(
                process.memory_info().rss
                for process in driver.children(recursive=True)
                if "WorkerActor" in process.cmdline()[0]
            )
            print_row("A worker's memory", f"{worker_bytes / 1e6:.0f} MB")
            driver.terminate()


def measure_algorithms(directory: Path, options: Namespace) -> None:
    for env, algorithms in ALGORITHMS_BY_ENV.items():
        for algorithm in algorithms:
            overrides = f"algorithm={algorithm}", f"env={env}"
            label = " ".join(overrides)
            print_training_rate(label, directory / algorithm, *overrides, "stop.minutes=0.15")


def measure_games(directory: Path, options: Namespace) -> None:
    uncompiled_game_path = directory / "uncompiled.py"
    uncompiled_game_path.write_text(EXAMPLE_GAME_PATH.read_text().replace("@njit\n", ""))
    for label, env, minutes in (
        ("env=go19", "go19", 1.2),
        ("env=gomoku", "gomoku", 0.7),
        ("env=dots_and_boxes.py", EXAMPLE_GAME_PATH, 0.4),
        ("env=dots_and_boxes.py`, without `@njit", uncompiled_game_path, 0.4),
    ):
        overrides = f"env={env}", f"stop.minutes={minutes}", "algorithm.play.game_seconds=15"
        print_training_rate(label, directory / f"{Path(env).stem}-run", *overrides)


def measure_players(directory: Path, options: Namespace) -> None:
    script = "import randori, sys; randori.load(sys.argv[1]).act(sys.argv[2])"
    python_command = [sys.executable, "-c", script]
    for env, move in (("connect4", "4"), ("go9", "E5"), ("go19", "Q16")):
        run = directory / env
        run_randori(
            "train", f"env={env}", *ONE_RECORD_OVERRIDES, *COMMON_OVERRIDES, f"run_dir={run}"
        )
        for simulation_count in (400, 10_000):
            workload = f"`analyze`, {env}, {simulation_count:,} simulations"
            print_duration(workload, "analyze", run, "--simulations", simulation_count, stdin=move)
        print_duration(f"`randori.load(RUN).act`, {env}", run, move, command=python_command)
        print_duration(f"`export`, {env}", "export", run, "--onnx", directory / "network.onnx")
        if env != "connect4":
            print_duration(f"`gtp`, {env}, one `genmove`", "gtp", run, stdin="genmove b\nquit\n")
    connect4_run = directory / "connect4"
    print_duration("`match`, connect4, 100 games", "match", connect4_run, "mcts:1000")
    print_duration("`play`, connect4, one move", "play", connect4_run, stdin="4\nquit\n")
    print_duration("`check-game`, go19, 8 games", "check-game", "go19", "--games", 8)


def measure_large_runs(directory: Path, options: Namespace) -> None:
    overrides = *LARGE_WINDOW_OVERRIDES, *COMMON_OVERRIDES
    for step_count in (400_000, 4_000_000):
        run = directory / str(step_count)
        result = run_randori("train", *overrides, f"stop.steps={step_count}", f"run_dir={run}")
        workload = f"`resume` and save, with {step_count:,} positions in the window"
        print_duration(workload, "resume", run, f"stop.steps={result['steps'] + 1}")
    print_duration("`status`", "status", run)
    print_duration("`eval`, connect4", "eval", run)
    print_duration("`report`", "report", run, "--games", 0)

    metrics_path = run / "metrics.jsonl"
    lines = metrics_path.read_text().splitlines(keepends=True)
    repeat_count = METRICS_ROWS_PER_WEEK // len(lines)
    metrics_path.write_text("".join(line * repeat_count for line in lines))
    print_duration("`report`, with as many rows as a week's run", "report", run, "--games", 0)
    print_duration("`status`, of the same", "status", run)


def measure_records(directory: Path, options: Namespace) -> None:
    if not options.records:
        return
    name = options.records.name
    for copy_count in (1, 10):
        links = [directory / f"{copy_count}-{index}-{name}" for index in range(copy_count)]
        for link in links:
            link.symlink_to(options.records.absolute())
        print_duration(f"`records`, {copy_count} x {name}", "records", *links)


PARTS = {
    "start": measure_start_up,
    "algorithms": measure_algorithms,
    "games": measure_games,
    "players": measure_players,
    "window": measure_large_runs,
    "records": measure_records,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--records", type=Path)
    options = parser.parse_args()
    for name in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as directory:
            PARTS[name](Path(directory), options)


if __name__ == "__main__":
    main()
