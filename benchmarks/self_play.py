"""Self-play speed compared with Pgx + mctx, on one core, with equal simulations and network size.

    python -m benchmarks.self_play [connect4 | go9]

There are three evaluators. `constant` is compiled into both searches, so neither encodes input
planes. With `planes` both encode them, and Randori calls Python for each batch. `network` is an
untrained network.

Each side runs at the fastest of several batch sizes. Randori's time includes building records, and
loading weights (folding, quantising, clearing the cache) as often as a run broadcasts them.
"""

import argparse
import dataclasses
import math
import time
from collections.abc import Sequence
from functools import partial

import numpy as np

from benchmarks.common import log_detail, measure_interleaved, pin_to_one_core, print_comparison
from randori.algorithms.zero.algorithm import Zero
from randori.algorithms.zero.self_play import SelfPlayActor
from randori.conf import compose
from randori.conf.overrides import parse_overrides
from randori.core.arrays import Array
from randori.runs.config import Config

PGX_ENV_NAMES = {"connect4": "connect_four", "go9": "go_9x9"}
PEER_PLANES = {"connect4": "stones", "go9": "history"}
PEER_BATCH_SIZES = {"connect4": (32, 128, 512), "go9": (4, 16, 64)}
RANDORI_BATCH_SIZES = (128, 512)
EVALUATOR_NAMES = ("constant", "planes", "network")
SIMULATION_COUNT = 32
ROUND_COUNT = 3
TRIAL_SECONDS = 0.5  # For the warm-up, and for comparing batch sizes.
# As in the peer: its network, no random openings, and a full search for every move.
PEER_EQUIVALENT_OVERRIDES = (
    "network.heads=dense",
    "network.head_channels=8",
    "network.global_pooling=false",
    "algorithm.learn.ownership_weight=0",
    "algorithm.learn.lead_weight=0",
    "algorithm.search.considered_moves=16",
    f"algorithm.search.simulations={SIMULATION_COUNT}",
    "algorithm.play.random_opening_share=0",
    "algorithm.play.fast_share=0",
    "algorithm.play.obvious_share=1",
)


class RandoriSelfPlay:
    """A `SelfPlay` actor that reloads its weights as often as a worker would."""

    def __init__(self, config: Config, evaluator_name: str, game_count: int) -> None:
        algorithm: Zero = config.algorithm
        setup = config.make_setup("worker")
        play = dataclasses.replace(algorithm.play, games=game_count, record_steps=4 * game_count)
        logits = np.zeros((game_count, config.env.num_actions), np.float32)
        values = np.zeros(game_count, np.float32)

        def evaluate_to_zeros(planes: Array) -> tuple[Array, Array]:
            return logits[: len(planes)], values[: len(planes)]

        load_inference = {
            "constant": lambda weights: None,  # The search then uses uniform priors and value 0.
            "planes": lambda weights: evaluate_to_zeros,
            "network": partial(algorithm.evaluator, setup),
        }[evaluator_name]
        self._actor = SelfPlayActor(config.env, algorithm.search, play, load_inference, setup.rng)
        self._weights = algorithm.trainer(config.make_setup("learner")).weights()
        self._reload_seconds = config.flow.broadcast_seconds
        self.evaluations_per_simulation = 0.0  # In the latest measurement.
        self.measure_rate(TRIAL_SECONDS)

    def measure_rate(self, seconds: float) -> float:
        """Return the simulations per second, counting only those that were executed."""
        actor = self._actor
        initial_simulation_count = actor.simulation_count
        initial_evaluation_count = actor.evaluation_count
        start_time = time.perf_counter()
        reload_time = -math.inf
        while (now := time.perf_counter()) - start_time < seconds:
            if now - reload_time >= self._reload_seconds:
                actor.load(self._weights)
                reload_time = now
            actor.step()
        simulation_count = actor.simulation_count - initial_simulation_count
        evaluation_count = actor.evaluation_count - initial_evaluation_count
        self.evaluations_per_simulation = evaluation_count / simulation_count
        return simulation_count / (now - start_time)


def create_config(env: str, overrides: Sequence[str] = ()) -> Config:
    overrides = [
        f"env={env}",
        f"env.planes={PEER_PLANES[env]}",
        *PEER_EQUIVALENT_OVERRIDES,
        *overrides,
    ]
    return Config.from_dict(compose.compose_new_config(parse_overrides(overrides)))


def compare_self_play(env: str, config: Config, evaluator_name: str, seconds: float) -> None:
    from benchmarks.pgx_peer import PgxSelfPlay  # JAX is optional, and is loaded after pinning.

    peers = {
        size: PgxSelfPlay(
            PGX_ENV_NAMES[env], evaluator_name, config.network, SIMULATION_COUNT, size
        )
        for size in PEER_BATCH_SIZES[env]
    }
    peer_batch_size = max(peers, key=lambda size: peers[size].measure_rate(TRIAL_SECONDS))
    candidates = [RandoriSelfPlay(config, evaluator_name, size) for size in RANDORI_BATCH_SIZES]
    self_play = max(candidates, key=lambda candidate: candidate.measure_rate(TRIAL_SECONDS))
    randori_rate, peer_rate = measure_interleaved(
        ROUND_COUNT,
        partial(self_play.measure_rate, seconds),
        partial(peers[peer_batch_size].measure_rate, seconds),
    )
    evaluation_rate = randori_rate * self_play.evaluations_per_simulation
    log_detail(
        f"Randori makes {evaluation_rate:,.0f} evaluations/s; "
        f"the peer's batch size is {peer_batch_size}"
    )
    workload = f"{env} self-play, {evaluator_name}"
    print_comparison(workload, "simulations/s", randori_rate, "Pgx + mctx", peer_rate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env", nargs="?", default="connect4", choices=PGX_ENV_NAMES)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--evaluators", nargs="+", choices=EVALUATOR_NAMES, default=EVALUATOR_NAMES)
    parser.add_argument("--seconds", type=float, default=3)
    options = parser.parse_args()
    pin_to_one_core()
    config = create_config(options.env, options.overrides)
    for evaluator_name in options.evaluators:
        compare_self_play(options.env, config, evaluator_name, options.seconds)


if __name__ == "__main__":
    main()
