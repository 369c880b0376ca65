"""Trains PPO by self-play with default settings, and measures the final player of each seed.

    python -m benchmarks.hidden_information openspiel:kuhn_poker --minutes 1
    python -m benchmarks.hidden_information benchmarks/biased_rps.py --minutes 1
    python -m benchmarks.hidden_information pettingzoo:connect_four_v3 --minutes 3

OpenSpiel computes the exploitability of its own games, which must be small, independently of
Randori's figure.
"""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import biased_rps
from benchmarks.common import log_detail, run_randori
from randori.arena.player import Player
from randori.arena.player_factory import PlayerOptions, open_players
from randori.games.exploitability import get_game_tree
from randori.games.rules import MOVER

MATCH_GAME_COUNT = 2000


def measure_openspiel_exploitability(player: Player) -> float:
    """Return half of NashConv, as OpenSpiel computes it."""
    from open_spiel.python import policy  # An optional dependency.
    from open_spiel.python.algorithms import exploitability

    game: Any = player.game
    table = policy.TabularPolicy(game.spiel_game)
    states = np.array([game.convert_spiel_state(state) for state in table.states])
    table.action_probability_array[:] = player.select_actions(states).policies
    return float(exploitability.nash_conv(game.spiel_game, table)) / 2


def _measure_equilibrium_error(player: Player) -> float:
    """Return the largest error of a probability, over both seats of `biased_rps`."""
    tree = get_game_tree(player.game)
    assert tree
    probabilities = player.select_actions(tree.states).policies
    for state, row in zip(tree.states, probabilities, strict=True):
        log_detail(f"  seat {state[MOVER]}: {row.round(3)}")
    return float(np.abs(probabilities - biased_rps.EQUILIBRIUM).max())


def _measure_run(env: str, run_directory: Path) -> tuple[str, float]:
    """Return the name and the value of the measure that suits the game."""
    with open_players([str(run_directory)], PlayerOptions(), np.random.default_rng(0)) as opened:
        _, (player,) = opened
        if Path(env).name == Path(biased_rps.__file__).name:
            return "largest error of a probability", _measure_equilibrium_error(player)
        if env.startswith("openspiel:"):
            return "exploitability", measure_openspiel_exploitability(player)
    match = run_randori("match", run_directory, "random", "--games", MATCH_GAME_COUNT)
    log_detail(f"  {match['wins']} wins, {match['draws']} draws, {match['losses']} losses")
    return "fraction of wins against random", match["wins"] / MATCH_GAME_COUNT


def train_and_measure(env: str, minutes: float, seed: int, *overrides: str) -> float:
    with tempfile.TemporaryDirectory() as directory:
        run_directory = Path(directory, "run")
        settings = f"env={env}", f"stop.minutes={minutes}", f"seed={seed}", *overrides
        summary = run_randori("train", "algorithm=ppo", f"run_dir={run_directory}", *settings)
        name, value = _measure_run(env, run_directory)
    log_detail(
        f"{env}, seed {seed}: {summary['steps']:,} steps, "
        f"{summary['wall_seconds']:.0f} s in all, {name} {value:.4f}"
    )
    return value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    values = [
        train_and_measure(options.env, options.minutes, seed, *options.overrides)
        for seed in options.seeds
    ]
    print(f"{options.env} after {options.minutes:g} min: median {statistics.median(values):.4f}")


if __name__ == "__main__":
    main()
