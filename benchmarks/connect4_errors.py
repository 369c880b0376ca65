"""The error rate of Connect Four players on solved positions.

    python -m benchmarks.connect4_errors POSITIONS.tsv RUN... [--simulations 600 0] [--no-proofs]

The file has the columns `moves` and `best`; a move outside `best` is an error. Moves are chosen by
the search that `randori analyze` uses.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from randori.arena.player import SearchPlayer
from randori.core.hardware import Hardware, count_allowed_cores
from randori.games.game import Game
from randori.inference.batches import InferenceFunction
from randori.runs.config import Config
from randori.runs.directory import load_player_checkpoint
from randori.search.settings import SearchSettings


def measure_error_rate(
    positions_path: Path,
    game: Game,
    inference: InferenceFunction,
    simulation_count: int = 600,
    use_proofs: bool = True,
) -> float:
    with positions_path.open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    settings = SearchSettings(simulation_count, proofs=use_proofs and simulation_count > 0)
    player = SearchPlayer(
        game, settings, inference, np.random.default_rng(0), count_allowed_cores()
    )
    states = np.array([game.parse_position(row["moves"]) for row in rows])
    moves = map(game.move_name, player.select_actions(states).actions)
    return np.mean([move not in row["best"] for move, row in zip(moves, rows, strict=True)])


def measure_run_error_rate(
    positions_path: Path, run: str | Path, simulation_count: int = 600, use_proofs: bool = True
) -> float:
    checkpoint = load_player_checkpoint(str(run))
    config = Config.from_dict(checkpoint.config)
    hardware = Hardware("auto" if simulation_count else "cpu", count_allowed_cores())
    setup = config.make_setup("player", hardware=hardware)
    inference = config.algorithm.evaluator(setup, checkpoint.weights, exact=simulation_count == 0)
    return measure_error_rate(positions_path, config.env, inference, simulation_count, use_proofs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("positions", type=Path)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--simulations", type=int, nargs="+", default=[600, 0])
    parser.add_argument("--proofs", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    for run in options.runs:
        results = []
        for simulation_count in options.simulations:
            error_rate = measure_run_error_rate(
                options.positions, run, simulation_count, options.proofs
            )
            results.append(f"{error_rate:.2%} at {simulation_count}")
        print(f"{run}: {', '.join(results)} simulations", flush=True)


if __name__ == "__main__":
    main()
