"""Measures how many workers one Redis server and one learner can serve.

    python -m benchmarks.ingest [connect4 | go19] [overrides]

256 real `Worker`s, in threads, fetch and decode real weights and push real records at a set rate,
but sleep instead of searching. The real learner validates and replays each record, and broadcasts
as often as the recipe says, but does not train. The offered rate rises until ingestion falls
behind. All processes share this machine's cores, so each ceiling is the number of positions
ingested per second of that process's CPU time.
"""

import argparse
import ctypes
import dataclasses
import multiprocessing
import random
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import psutil
import redis

from randori.actors.worker import Worker
from randori.algorithms.base import Actor, Experience
from randori.algorithms.zero.algorithm import Zero
from randori.algorithms.zero.self_play import SelfPlayActor
from randori.algorithms.zero.settings import PlaySettings
from randori.cluster.redis.server import start_private_server
from randori.conf import compose
from randori.conf.overrides import parse_overrides
from randori.core.arrays import Array, Arrays
from randori.core.hardware import Hardware
from randori.learner.learner import Learner
from randori.replay.transport import RedisConnectionInfo
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import Config, ConfigDict
from randori.runs.counters import Counters

WORKER_COUNT = 256
SAMPLE_RECORD_COUNT = 4
WORKER_MEASUREMENT_SECONDS = 4
RECIPES = {"connect4": [], "go19": ["experiment=go19_gpu"]}
INITIAL_RATES = {"connect4": 25_000, "go19": 2_000}  # In positions per second.
COMMON_OVERRIDES = "algorithm.learn.window.max_megabytes=256", "flow.broadcast_steps=0"
INGEST_ONLY_OVERRIDE = f"algorithm._target_={Path(__file__).with_name('stand_ins.py')}"


class RateLimitedActor(Actor):
    """An actor that returns prerecorded experience at its fraction of `total_rate`.

    `total_rate` is in shared memory, and holds the positions per second of all workers together.
    """

    def __init__(self, experiences: list[Experience], total_rate: ctypes.c_double) -> None:
        self._experiences = experiences
        self._total_rate = total_rate
        self._remaining_fraction = random.random()  # Of the interval between two records.
        self._previous_time = time.monotonic()

    def load(self, weights: Arrays) -> None:
        """Ignore the weights, which the worker has already fetched and decoded."""

    def step(self) -> Experience | None:
        experience = random.choice(self._experiences)
        interval_seconds = experience.steps * WORKER_COUNT / self._total_rate.value
        time.sleep(min(1.0, self._remaining_fraction * interval_seconds))
        now = time.monotonic()
        self._remaining_fraction -= (now - self._previous_time) / interval_seconds
        self._previous_time = now
        if self._remaining_fraction > 1e-9:
            return None
        self._remaining_fraction = max(0.1, self._remaining_fraction + 1)
        return experience


def run_workers(
    config_dict: ConfigDict,
    address: RedisConnectionInfo,
    experiences: list[Experience],
    total_rate: ctypes.c_double,
) -> None:
    """Run each worker in a thread. It patches the algorithm, so call it in a separate process."""
    Zero.actor = lambda self, setup: RateLimitedActor(experiences, total_rate)

    def run_worker(worker: Worker) -> None:
        while True:
            worker.step(1, WORKER_COUNT)

    workers = [
        Worker(config_dict, address, (1, index), Hardware()) for index in range(WORKER_COUNT)
    ]
    for worker in workers:
        threading.Thread(target=run_worker, args=(worker,)).start()


def generate_experiences(config: Config) -> list[Experience]:
    """Play with the recipe's search, using uniform priors instead of a network."""
    algorithm: Zero = config.algorithm
    play_settings = dataclasses.replace(algorithm.play, games=4)
    rng = config.make_setup("worker").rng
    actor = SelfPlayActor(config.env, algorithm.search, play_settings, lambda weights: None, rng)
    experiences: list[Experience] = []
    while len(experiences) < SAMPLE_RECORD_COUNT:
        if experience := actor.step():
            experiences.append(experience)
    return experiences


def count_started_simulations(actor: SelfPlayActor) -> int:
    """Include unfinished searches, because none may finish while a large network is measured."""
    return actor.simulation_count + sum(
        int(pool.search.batched_tree.status["started"].sum()) for pool in actor.pools
    )


def measure_worker_rate(config: Config, weights: Arrays) -> float:
    """Return a real worker's training positions per second, derived from its simulation rate."""
    algorithm: Zero = config.algorithm
    actor: SelfPlayActor = algorithm.actor(config.make_setup("worker"))
    actor.load(weights)
    actor.step()
    initial_count = count_started_simulations(actor)
    start_time = time.perf_counter()
    while (seconds := time.perf_counter() - start_time) < WORKER_MEASUREMENT_SECONDS:
        actor.step()
    simulation_rate = (count_started_simulations(actor) - initial_count) / seconds

    play_settings: PlaySettings = algorithm.play
    fast_moves_per_position = play_settings.fast_share / (1 - play_settings.fast_share)
    fast_simulations = fast_moves_per_position * play_settings.fast_simulations
    return simulation_rate / (algorithm.search.simulations + fast_simulations)


def measure_ingest_rates(learner: Learner, redis_process: psutil.Process, seconds: float) -> Array:
    """Return float [3]: positions per second of wall time, learner CPU time and Redis CPU time."""

    def read_clocks() -> Array:
        redis_times = redis_process.cpu_times()
        redis_seconds = redis_times.user + redis_times.system
        return np.array([time.perf_counter(), time.process_time(), redis_seconds])

    initial_steps = learner.counters.steps
    initial_clocks = read_clocks()
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        learner.counters.updates += 1  # The learner broadcasts only after an update.
        learner.step(0, WORKER_COUNT, wait=0.1)
    durations = np.maximum(read_clocks() - initial_clocks, 1e-3)
    return (learner.counters.steps - initial_steps) / durations


def increase_rate_until_saturated(
    learner: Learner,
    redis_process: psutil.Process,
    offered_rate: ctypes.c_double,
    worker_rate: float,
    seconds: float,
) -> None:
    """Print the ceilings at each offered rate, also as multiples of `worker_rate`."""
    while not learner.counters.steps:  # Wait for the workers to start.
        measure_ingest_rates(learner, redis_process, 1)
    while True:
        rate, learner_ceiling, redis_ceiling = measure_ingest_rates(learner, redis_process, seconds)
        print(
            f"offered {offered_rate.value:,.0f} positions/s, ingested {rate:,.0f}; ceilings: "
            f"learner {learner_ceiling:,.0f} ({learner_ceiling / worker_rate:,.0f} workers), "
            f"Redis {redis_ceiling:,.0f} ({redis_ceiling / worker_rate:,.0f} workers)",
            flush=True,
        )
        if rate < 0.7 * offered_rate.value:
            return
        offered_rate.value *= 5


def compose_config(recipe: str, overrides: Sequence[str]) -> ConfigDict:
    return compose.compose_new_config(
        parse_overrides([*RECIPES[recipe], *COMMON_OVERRIDES, *overrides])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=RECIPES, nargs="?", default="connect4")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_intermixed_args()
    worker_config_dict = compose_config(options.recipe, options.overrides)
    learner_config_dict = compose_config(options.recipe, [*options.overrides, INGEST_ONLY_OVERRIDE])
    config = Config.from_dict(worker_config_dict)
    seconds = max(options.seconds, config.flow.broadcast_seconds)
    with start_private_server() as server:
        address = RedisConnectionInfo(server.url, "ingest", server.password)
        client = redis.from_url(server.url, password=server.password)
        redis_process = psutil.Process(client.info()["process_id"])
        checkpoint = Checkpoint(learner_config_dict, Counters(), {}, {})
        learner = Learner(learner_config_dict, address, checkpoint, Hardware())
        weights = learner.create_checkpoint().weights
        experiences = generate_experiences(config)
        worker_rate = measure_worker_rate(config, weights)
        megabytes = sum(array.nbytes for array in weights.values()) / 1e6
        print(f"weights: {megabytes:.2f} MB; one real worker: {worker_rate:,.1f} positions/s")

        context = multiprocessing.get_context("spawn")
        offered_rate = context.RawValue(ctypes.c_double, INITIAL_RATES[options.recipe])
        worker_process = context.Process(
            target=run_workers, args=(worker_config_dict, address, experiences, offered_rate)
        )
        worker_process.start()
        try:
            increase_rate_until_saturated(
                learner, redis_process, offered_rate, worker_rate, seconds
            )
        finally:
            worker_process.kill()


if __name__ == "__main__":
    main()
