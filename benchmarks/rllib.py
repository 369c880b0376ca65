"""PPO's steps per second on CartPole-v1 through Ray, compared with RLlib's, after start-up.

    python -m benchmarks.rllib

RLlib uses Randori's network, minibatch size and epochs, so both do the same work for each step. It
runs with several layouts of its runners, and the fastest is reported.
"""

import tempfile
import time

from benchmarks.common import log_detail, print_comparison, read_steady_rate, run_randori
from randori.cluster.ray.local import start_local_ray
from randori.conf import compose
from randori.conf.overrides import parse_overrides
from randori.runs.config import Config

OVERRIDES = "algorithm=ppo", "env=CartPole-v1"
RUNNER_LAYOUTS = (0, 64), (2, 8), (2, 64)  # The number of runners, and of environments in each.
ROLLOUT_STEPS = 32
MEASUREMENT_SECONDS = 8


def measure_peer_rate(config: Config, runner_count: int, env_count: int) -> float:
    # Ray is imported only after `start_local_ray` has set the variables that it reads on import.
    from ray.rllib.algorithms.ppo import PPOConfig

    algorithm = (
        PPOConfig()
        .environment("CartPole-v1")
        .env_runners(
            num_env_runners=runner_count,
            num_envs_per_env_runner=env_count,
            num_cpus_per_env_runner=0.5,
        )
        .rl_module(model_config={"fcnet_hiddens": [config.network.units] * config.network.layers})
        .training(
            train_batch_size_per_learner=max(1, runner_count) * env_count * ROLLOUT_STEPS,
            minibatch_size=config.algorithm.batch_size,
            num_epochs=config.algorithm.epochs,
            lr=1e-3,
            use_kl_loss=False,
        )
        .build_algo()
    )
    algorithm.train()  # Warm up.
    step_count = 0
    start_time = time.perf_counter()
    while (seconds := time.perf_counter() - start_time) < MEASUREMENT_SECONDS:
        step_count += algorithm.train()["env_runners"]["num_env_steps_sampled"]
    algorithm.stop()
    rate = step_count / seconds
    log_detail(f"RLlib, {runner_count} runners of {env_count} environments: {rate:,.0f} steps/s")
    return rate


def main() -> None:
    with tempfile.TemporaryDirectory() as run_directory:
        run_randori("train", *OVERRIDES, f"run_dir={run_directory}")
        randori_rate = read_steady_rate(run_directory)
    config = Config.from_dict(compose.compose_new_config(parse_overrides(OVERRIDES)))
    with start_local_ray(None, dashboard=False) as cluster:
        import ray  # See `measure_peer_rate`.
        import torch

        torch.set_num_threads(1)
        with ray.init(cluster.address, log_to_driver=False):
            peer_rate = max(measure_peer_rate(config, *layout) for layout in RUNNER_LAYOUTS)
    print_comparison("PPO on CartPole-v1", "steps/s", randori_rate, "RLlib", peer_rate)


if __name__ == "__main__":
    main()
