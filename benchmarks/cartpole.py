"""Training time to solve CartPole-v1, compared with Stable-Baselines3's A2C and PPO.

    python -m benchmarks.cartpole [overrides]

The task is solved when 20 greedy episodes average 475. That is checked every 5,120 steps, and the
checks are not timed. Randori runs its default PPO through Ray and Redis. The peers run both with
their defaults and with the settings that RL Baselines3 Zoo gives for CartPole-v1, on one thread,
where they are fastest. The time is infinite if a peer needs more than 102,400 steps, or Randori
more than half of that.
"""

import contextlib
import math
import statistics
import sys
import time
from collections.abc import Generator, Iterable, Sequence
from typing import Any

import gymnasium
import numpy as np

from benchmarks.common import log_detail, print_comparison
from randori.algorithms.deep.trajectories import compute_discounted_sums
from randori.arena.episodes import play_episodes
from randori.cluster.ray.local import start_local_ray
from randori.cluster.redis.server import start_private_server
from randori.cluster.runtime import ActorInitArgs
from randori.conf import compose
from randori.conf.overrides import parse_overrides
from randori.core import user_code
from randori.core.arrays import Arrays
from randori.core.hardware import Hardware
from randori.learner.learner import Learner
from randori.replay.transport import RedisConnectionInfo
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import Config, ConfigDict
from randori.runs.counters import Counters

SEEDS = range(5)
STEPS_PER_CHECK = 5120
MAX_CHECK_COUNT = 20
EPISODES_PER_CHECK = 20
TARGET_RETURN = 475
WORKER_SECONDS = 3600  # A worker runs until it is killed.
ZOO_PPO_SETTINGS = {
    "n_steps": 32,
    "batch_size": 256,
    "gae_lambda": 0.8,
    "gamma": 0.98,
    "n_epochs": 20,
    "learning_rate": 1e-3,
}
# By label: the Stable-Baselines3 class, the number of environments, and constructor arguments.
PEERS = {
    "A2C": ("A2C", 1, {}),
    "A2C, 8 envs": ("A2C", 8, {}),
    "PPO": ("PPO", 1, {}),
    "PPO, tuned": ("PPO", 8, ZOO_PPO_SETTINGS),
}

Snapshot = tuple[float, Arrays]  # The training time in seconds, and the weights at that time.


def measure_peer_time(
    class_name: str, env_count: int, settings: dict[str, Any], seed: int
) -> float:
    # These imports are slow, and Randori's measurement does not need them.
    import stable_baselines3
    import torch
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    class EvaluationCallback(BaseCallback):
        """A callback that stops training when the greedy policy reaches `TARGET_RETURN`."""

        next_check_step = STEPS_PER_CHECK
        evaluation_seconds = 0.0
        seconds_to_solve = math.inf

        def _on_step(self) -> bool:
            # The comparison is strict, so that an update at `next_check_step` is included.
            if self.num_timesteps > self.next_check_step:
                pause_time = time.perf_counter()
                self.next_check_step += STEPS_PER_CHECK
                mean_return, _ = evaluate_policy(self.model, evaluation_env, EPISODES_PER_CHECK)
                if mean_return >= TARGET_RETURN:
                    self.seconds_to_solve = pause_time - start_time - self.evaluation_seconds
                self.evaluation_seconds += time.perf_counter() - pause_time
            return self.seconds_to_solve == math.inf

    def create_env() -> gymnasium.Env:
        return gymnasium.make("CartPole-v1")

    torch.set_num_threads(1)
    training_env = make_vec_env(create_env, env_count, seed)
    evaluation_env = make_vec_env(create_env, EPISODES_PER_CHECK, seed)
    model = getattr(stable_baselines3, class_name)("MlpPolicy", training_env, seed=seed, **settings)
    callback = EvaluationCallback()
    start_time = time.perf_counter()
    model.learn(STEPS_PER_CHECK * MAX_CHECK_COUNT, callback)
    return callback.seconds_to_solve


class SnapshotLearner:
    """A `Learner` that returns the time and its weights after a given number of steps."""

    def __init__(
        self, config_dict: ConfigDict, address: RedisConnectionInfo, checkpoint: Checkpoint
    ) -> None:
        user_code.trust_everything()  # As in Randori's own actors: the driver composed the config.
        self._learner = Learner(config_dict, address, checkpoint, Hardware())
        compute_discounted_sums(np.float32([0]), np.array([True]), 1.0)  # Loads Numba's kernel.

    def start_timer(self) -> None:
        self._start_time = time.perf_counter()

    def train_until(self, step_count: int, worker_count: int) -> Snapshot:
        learner = self._learner
        has_work = False
        while has_work or learner.counters.steps < step_count:
            has_work = learner.step(0, worker_count, wait=1)
        return time.perf_counter() - self._start_time, learner.create_checkpoint().weights


def iterate_snapshots(
    config_dict: ConfigDict, worker_count: int, step_counts: Iterable[int]
) -> Generator[Snapshot]:
    """Train on Ray, and yield a snapshot at each of `step_counts`. Start-up is not timed."""
    import ray  # Only after `start_local_ray` has set the variables that Ray reads on import.

    from randori.cluster.ray.actors import WorkerActor

    make_actor_class = ray.remote(num_cpus=0)
    start_time = time.perf_counter()
    with start_private_server() as server, contextlib.ExitStack() as exit_stack:
        address = RedisConnectionInfo(server.url, "benchmark", server.password)
        checkpoint = Checkpoint(config_dict, Counters(), {}, {})
        init_args = ActorInitArgs(config_dict, address, checkpoint, {})
        learner = make_actor_class(SnapshotLearner).remote(config_dict, address, checkpoint)
        workers = [
            make_actor_class(WorkerActor).remote("worker", None) for _ in range(worker_count)
        ]
        for actor in (learner, *workers):
            exit_stack.callback(ray.kill, actor)
        ray.get([worker.start.remote(init_args, index) for index, worker in enumerate(workers)])
        ray.get(learner.start_timer.remote())
        log_detail(f"Randori: actors started in {time.perf_counter() - start_time:.1f} s")
        for worker in workers:
            worker.collect_experience.remote(WORKER_SECONDS, worker_count)
        tasks = [learner.train_until.remote(count, worker_count) for count in step_counts]
        for task in tasks:
            yield ray.get(task)


def find_time_to_solve(config: Config, snapshots: Iterable[Snapshot]) -> float:
    """Return the time of the first snapshot that reaches `TARGET_RETURN` in `config.env`."""
    for seconds, weights in snapshots:
        rng = np.random.default_rng(config.seed)
        episodes = play_episodes(config.env, config.create_policy(weights), EPISODES_PER_CHECK, rng)
        if episodes.returns.mean() >= TARGET_RETURN:
            log_detail(f"Randori: seed {config.seed} solved in {seconds:.2f} s")
            return seconds
    return math.inf


def compose_cartpole(*overrides: str) -> ConfigDict:
    return compose.compose_new_config(parse_overrides(["env=CartPole-v1", *overrides]))


def measure_randori_time(seed: int, overrides: Sequence[str]) -> float:
    config_dict = compose_cartpole(f"seed={seed}", *overrides)
    config = Config.from_dict(config_dict)
    step_counts = [STEPS_PER_CHECK * (index + 1) for index in range(MAX_CHECK_COUNT // 2)]
    # Training ends before the checks begin, so that they do not compete for the cores.
    snapshots = list(iterate_snapshots(config_dict, config.workers, step_counts))
    return find_time_to_solve(config, snapshots)


def summarise_times(label: str, times: list[float]) -> float:
    """Log the time of each seed, and return the median."""
    log_detail(f"{label}: {', '.join(f'{seconds:.2f}' for seconds in times)} s")
    return statistics.median(times)


def main() -> None:
    overrides = sys.argv[1:]
    start_time = time.perf_counter()
    with start_local_ray(None, dashboard=False) as cluster:
        from randori.cluster.ray.nodes import connect_to_ray  # Imports Ray; see `train_on_ray`.

        with connect_to_ray(cluster.address):
            log_detail(f"Randori: Ray started in {time.perf_counter() - start_time:.1f} s")
            randori_times = [measure_randori_time(seed, overrides) for seed in SEEDS]
    randori_seconds = summarise_times("Randori", randori_times)
    peer_seconds = {
        label: summarise_times(label, [measure_peer_time(*peer, seed) for seed in SEEDS])
        for label, peer in PEERS.items()
    }
    fastest_label = min(peer_seconds, key=peer_seconds.__getitem__)
    peer_name = f"Stable-Baselines3 {fastest_label}"
    print_comparison(
        "Solving CartPole-v1", "seconds", randori_seconds, peer_name, peer_seconds[fastest_label]
    )


if __name__ == "__main__":
    main()
