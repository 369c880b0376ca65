"""Trains PPO briefly on every OpenSpiel game that loads with its default parameters.

    python -m benchmarks.openspiel_sweep [--seconds 20] [--processes 3] [GAME ...]

Each is an inline run with default settings. A process compiles a game's adapter and exports its
networks before the run starts, so that the seconds go to training.
"""

import argparse
import collections
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any
from unittest import mock

import pyspiel

from randori.cluster.training import start_run
from randori.conf.compose import compose_new_config
from randori.conf.overrides import parse_overrides
from randori.core.errors import RandoriError
from randori.games.game import Game
from randori.games.openspiel.game import OpenSpiel
from randori.runs.config import Config


def list_loadable_games() -> list[str]:
    return sorted(game.short_name for game in pyspiel.registered_games() if game.default_loadable)


def _share_engine() -> Any:
    """Return a context in which all instances of a game use the first one's compiled adapter."""
    engines: list[Any] = []

    def get_first_engine(game: Game) -> Any:
        if not engines:
            engines.append(game._create_engine())
        return engines[0]

    return mock.patch.object(OpenSpiel, "engine", property(get_first_engine))


def _train_game(name: str, seconds: float, directory: str) -> tuple[str, str]:
    overrides = ["algorithm=ppo", f"env=openspiel:{name}", "runtime=inline", f"run_dir={directory}"]
    values = parse_overrides([*overrides, f"stop.minutes={seconds / 60}"])
    try:
        config = Config.from_dict(compose_new_config(values))
    except RandoriError as error:
        return "refused", str(error)
    config.game.legal(config.game.start(1))
    config.training_algorithm.trainer(config.make_setup("learner"))
    counters = start_run(values, lambda: 0.0, lambda status: None).counters
    return "trained", f"{counters.steps:,} steps, {counters.updates} updates"


def run_game(name: str, seconds: float) -> tuple[str, str]:
    """Return `trained`, `refused` or `failed`, and the details."""
    with tempfile.TemporaryDirectory() as directory, _share_engine():
        try:
            return _train_game(name, seconds, directory)
        except Exception as error:  # The sweep reports it, and continues.
            return "failed", repr(error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=list_loadable_games())
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    result_counts = collections.Counter[str]()
    with ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool:
        results = pool.map(partial(run_game, seconds=options.seconds), options.games)
        for name, (result, details) in zip(options.games, results, strict=True):
            print(f"{name}: {result}: {details}", flush=True)
            result_counts[result] += 1
    print(", ".join(f"{count} {result}" for result, count in result_counts.most_common()))


if __name__ == "__main__":
    main()
