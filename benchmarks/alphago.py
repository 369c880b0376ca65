"""Plays a finished AlphaGo run's stages and values of λ against each other, and against GNU Go.

python -m benchmarks.alphago RUN
"""

import argparse

import numpy as np

from benchmarks.common import run_randori
from benchmarks.ladder import GNU_GO_OPTIONS, find_program
from randori.arena.match import play_match
from randori.arena.player import SearchPlayer
from randori.arena.player_factory import create_trained_player
from randori.runs.config import Config, merge_configs
from randori.runs.directory import RunDirectory
from randori.runs.metrics import read_metrics


def run_match(first_player: str, second_player: str, game_count: int, *options: str) -> None:
    result = run_randori("match", first_player, second_player, "--games", game_count, *options)
    tally = "{wins}-{draws}-{losses} ({distinct_games} distinct, {wall_seconds:.0f} s)"
    title = f"{first_player} against {second_player} {' '.join(options)}"
    print(f"{title}: {tally.format(**result)}", flush=True)


def compare_rollout_weights(
    run_directory: RunDirectory, game_count: int, simulation_count: int
) -> None:
    """Play matches between three values of λ, the weight of the rollout in a leaf's value."""
    checkpoint = run_directory.load_player_checkpoint()
    rng = np.random.default_rng(0)

    def create_player(rollout_weight: float) -> SearchPlayer:
        changes = {"algorithm": {"rollout_weight": rollout_weight}}
        config = Config.from_dict(merge_configs(checkpoint.config, changes))
        return create_trained_player(config, checkpoint.weights, simulation_count, rng)

    for first_weight, second_weight in ((0.5, 0), (0.5, 1), (0, 1)):
        first_player = create_player(first_weight)
        second_player = create_player(second_weight)
        match = play_match(first_player.game, (first_player, second_player), game_count, rng)
        title = f"λ = {first_weight} against λ = {second_weight}"
        print(f"{title}, at {simulation_count} simulations: {match.result_counts}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--parts", nargs="+", default=["stages", "mixing", "gnugo"])
    options = parser.parse_args()
    run = options.run
    run_directory = RunDirectory(run)
    if "stages" in options.parts:
        for stage in run_directory.read_config()["stages"]:
            print(stage, *read_metrics(run_directory.get_stage_directory(stage).path)[-2:])
        run_match(f"{run}:rl", f"{run}:sl", 400)
        run_match(run, f"{run}:sl", 50, "--simulations=200")
    if "mixing" in options.parts:
        compare_rollout_weights(run_directory, game_count=100, simulation_count=50)
    if "gnugo" in options.parts:
        gnu_go_path = find_program("gnugo")
        run_match(run, f"gtp:{gnu_go_path} {GNU_GO_OPTIONS}", 50, "--simulations=400")


if __name__ == "__main__":
    main()
