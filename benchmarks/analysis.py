"""Times `agent.analyze` beside `randori analyze`: `python -m benchmarks.analysis RUN`."""

import argparse
import statistics
import subprocess
import sys
import time
import timeit

import numpy as np

import randori
from randori.games.rules import NO_ACTION


def sample_move_strings(game, count):
    """Return `count` unfinished positions from all stages of random games."""
    rng = np.random.default_rng(0)
    plies = rng.integers(game.max_moves, size=count)
    rows = game.play_openings(game.start(count), plies, rng)
    start = randori.Position(game)
    return [" ".join(start.format_moves(row[row != NO_ACTION].tolist())) for row in rows]


def time_command(run, positions, simulations):
    command = [sys.executable, "-m", "randori", "analyze", run, "--json"]
    command += "--simulations", str(simulations)
    start_time = time.perf_counter()
    subprocess.run(command, input="\n".join(positions), text=True, capture_output=True, check=True)
    return time.perf_counter() - start_time


def time_agent(run, positions, simulations):
    start_time = time.perf_counter()
    randori.load(run, simulations).analyze(positions)
    return time.perf_counter() - start_time


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--positions", type=int, default=6000)
    parser.add_argument("--simulations", type=int, nargs="+", default=[0, 100])
    options = parser.parse_args()
    agent = randori.load(options.run, simulations=0)
    positions = sample_move_strings(agent.game, options.positions)
    durations = [
        timeit.timeit(lambda position=position: agent.analyze(position), number=1)
        for position in positions[:1000]
    ]
    print(f"One position, no search: {1000 * statistics.median(durations):.2f} ms (median)")
    print(f"The command's start-up: {time_command(options.run, [''], 0):.2f} s")
    for simulations in options.simulations:
        agent_seconds = time_agent(options.run, positions, simulations)
        command_seconds = time_command(options.run, positions, simulations)
        timings = f"agent {agent_seconds:.2f} s, command {command_seconds:.2f} s"
        print(f"{simulations} simulations: {timings}")


if __name__ == "__main__":
    main()
