"""The speed of one game, Kalah, in the object API and in the array API, on one core.

    python -m benchmarks.game_apis [--seconds 2]

Both workloads count simulations per second: `mcts:100`, whose time goes to random playouts, and
self-play with the default network and search. The array API runs with and without compilation.
"""

import argparse
import dataclasses
import time
from functools import partial

import numpy as np

from benchmarks.common import measure_interleaved, pin_to_one_core
from benchmarks.self_play import RandoriSelfPlay
from examples import kalah
from randori.arena.player import create_uct_player
from randori.conf import compose
from randori.games import Game, GameState, Rules
from randori.games.object_game import create_game
from randori.runs.config import Config

ROUND_COUNT = 3
PLAYOUT_COUNT = 100


class KalahState(GameState):
    """The game of examples/kalah.py, with the same actions and observations."""

    def __init__(self, pits: int = 6, seeds: int = 4) -> None:
        self.pits = pits
        self.seeds = seeds
        self.all_moves = range(pits)
        self.max_moves = 10 * pits * seeds
        self.player = 0
        # The current player's pits and store, and then the opponent's.
        self.cells = 2 * [*[seeds] * pits, 0]

    def get_current_player(self) -> int:
        return self.player

    def list_legal_moves(self) -> list[int]:
        return [pit for pit in self.all_moves if self.cells[pit]]

    def play_move(self, move: int) -> None:
        cells = self.cells
        store_index = self.pits
        seed_count = cells[move]
        cells[move] = 0
        index = move
        for _ in range(seed_count):
            index = (index + 1) % (len(cells) - 1)
            cells[index] += 1
        opposite_index = 2 * store_index - index
        if index < store_index and cells[index] == 1 and cells[opposite_index]:
            cells[store_index] += 1 + cells[opposite_index]
            cells[index] = cells[opposite_index] = 0
        if index != store_index:
            self.cells = cells[store_index + 1 :] + cells[: store_index + 1]
            self.player = 1 - self.player

    def is_terminal(self) -> bool:
        return not (any(self.cells[: self.pits]) and any(self.cells[self.pits + 1 : -1]))

    def get_winner(self) -> int | None:
        lead = sum(self.cells[: self.pits + 1]) - self.pits * self.seeds
        if lead == 0:
            return None
        return self.player if lead > 0 else 1 - self.player

    def get_observation(self, player: int) -> np.ndarray:
        pits = self.pits
        pit_rows = [self.cells[:pits], self.cells[-2:pits:-1]]
        store_rows = [[self.cells[pits] / pits] * pits, [self.cells[-1] / pits] * pits]
        return np.array([pit_rows, store_rows]) / self.seeds

    def copy(self) -> KalahState:
        duplicate = object.__new__(KalahState)
        duplicate.__dict__ = self.__dict__ | {"cells": self.cells.copy()}
        return duplicate


def create_games() -> dict[str, Game]:
    python_game = kalah.Kalah()
    python_game.rules = Rules(
        python_game.play_move, python_game.list_moves, python_game.write_planes
    )
    return {
        "Object API": create_game(KalahState),
        "Array API, not compiled": python_game,
        "Array API, compiled": kalah.Kalah(),
    }


def measure_playout_rate(game: Game, seconds: float) -> float:
    """Return the simulations per second of `mcts:100` from the initial position."""
    player = create_uct_player(game, PLAYOUT_COUNT, np.random.default_rng(0))
    states = game.start(8)
    player.select_actions(states)  # A warm-up, which includes any compilation.
    simulation_count = 0
    start_time = time.perf_counter()
    while (elapsed_seconds := time.perf_counter() - start_time) < seconds:
        player.select_actions(states)
        simulation_count += len(states) * PLAYOUT_COUNT
    return simulation_count / elapsed_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="of each measurement")
    seconds = parser.parse_args().seconds
    pin_to_one_core()
    config = Config.from_dict(compose.compose_new_config({"env": kalah.__file__}))
    games = create_games()
    measurements = []
    for game in games.values():
        game_config = dataclasses.replace(config, env=game)
        self_play = RandoriSelfPlay(game_config, "network", config.algorithm.play.games)
        measurements.append(partial(measure_playout_rate, game, seconds))
        measurements.append(partial(self_play.measure_rate, seconds))
    rates = np.reshape(measure_interleaved(ROUND_COUNT, *measurements), (len(games), 2))
    print(f"| Simulations per second | mcts:{PLAYOUT_COUNT} | Self-play |\n|---|---|---|")
    for name, game_rates in zip(games, rates, strict=True):
        ratios = game_rates / rates[0]
        cells = [
            f"{rate:,.0f} ({ratio:.1f}x)" for rate, ratio in zip(game_rates, ratios, strict=True)
        ]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
