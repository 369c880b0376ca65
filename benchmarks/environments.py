"""Default PPO beside Stable-Baselines3's tuned PPO, on Box2D, MuJoCo and MinAtar environments.

    python -m benchmarks.environments [--seeds 3] [--only NAME...] [--held-out 3] [--minutes 2]

On the tuning suite, it reports the median time until 32 greedy episodes average the target return.
Randori's time is that of its whole command, with start-up and evaluation. The peer runs on the same
cores, is checked every 50,000 steps, and its start-up and checks are not timed. Randori's time is
infinite if it uses its default budget without reaching the target. The peer is stopped after
`--max-ratio` times Randori's time, and the ratio is then a lower bound.

It then draws `--held-out` other environments at random, and reports each side's median return after
`--minutes` of training. It needs
`pip install '.[peers]' 'gymnasium[box2d,mujoco]' minatar`, and SWIG to build Box2D.
"""

import argparse
import math
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from benchmarks.common import TABLE_HEADER, log_detail, print_comparison, run_randori
from benchmarks.zoo_settings import HELD_OUT_SUITE, TUNING_SUITE, Workload
from randori.envs.environment import Environment

EPISODES_PER_CHECK = 32  # The default of `evaluation.episodes`.
STEPS_PER_CHECK = 50_000
STEPS_PER_TIME_CHECK = 2000
MAX_PEER_SECONDS = 1200


class PeerRun:
    """Stable-Baselines3's PPO on one workload, and the time for which it has trained."""

    def __init__(self, workload: Workload, seed: int) -> None:
        # These imports are slow, and Randori's measurement does not need them.
        import stable_baselines3
        import torch
        from stable_baselines3.common.env_util import make_vec_env
        from stable_baselines3.common.vec_env import VecNormalize

        torch.set_num_threads(1)  # Networks this small are slower on several threads.
        make_env = Environment(workload.env_id, workload.env_kwargs, time_limit=None).make
        training_env: Any = make_vec_env(make_env, workload.env_count, seed)
        self._evaluation_env: Any = make_vec_env(make_env, EPISODES_PER_CHECK, seed + 1000)
        if workload.is_normalised:
            training_env = VecNormalize(training_env, gamma=workload.ppo_kwargs["gamma"])
            self._evaluation_env = VecNormalize(self._evaluation_env, training=False)
            self._evaluation_env.obs_rms = training_env.obs_rms
        policy_kwargs = {}
        if workload.has_wide_policy:
            policy_kwargs = {
                "log_std_init": -2,
                "ortho_init": False,
                "activation_fn": torch.nn.ReLU,
                "net_arch": [256, 256],
            }
        self._model = stable_baselines3.PPO(
            "MlpPolicy", training_env, seed=seed, policy_kwargs=policy_kwargs, **workload.ppo_kwargs
        )
        self.seconds = 0.0

    def iterate_training(self, steps_per_pause: int, max_seconds: float) -> Iterator[int]:
        """Train for `max_seconds`, and yield the step count whenever training pauses."""
        while self.seconds < max_seconds:
            start_time = time.perf_counter()
            self._model.learn(steps_per_pause, reset_num_timesteps=False)
            self.seconds += time.perf_counter() - start_time
            yield self._model.num_timesteps

    def measure_return(self) -> float:
        from stable_baselines3.common.evaluation import evaluate_policy

        return float(evaluate_policy(self._model, self._evaluation_env, EPISODES_PER_CHECK)[0])


def measure_peer_time(workload: Workload, target: float, seed: int, max_seconds: float) -> float:
    run = PeerRun(workload, seed)
    for step_count in run.iterate_training(STEPS_PER_CHECK, max_seconds):
        mean_return = run.measure_return()
        log_detail(f"  peer: {mean_return:.4g} at {step_count:,} steps and {run.seconds:.0f} s")
        if mean_return >= target:
            return run.seconds
    return math.inf


def measure_peer_return(workload: Workload, seed: int, seconds: float) -> float:
    run = PeerRun(workload, seed)
    *_, step_count = run.iterate_training(STEPS_PER_TIME_CHECK, seconds)
    log_detail(f"  peer: {step_count:,} steps in {run.seconds:.0f} s")
    return run.measure_return()


def train_randori(workload: Workload, seed: int, stop_override: str) -> dict[str, Any]:
    """Return the run's summary, with the `mean_return` of episodes that selected no checkpoint."""
    with tempfile.TemporaryDirectory() as directory:
        overrides = *workload.list_overrides(), f"seed={seed}", stop_override
        summary = run_randori("train", *overrides, f"run_dir={directory}")
        evaluation = run_randori("eval", directory, "--episodes", EPISODES_PER_CHECK)
    log_detail(
        f"  Randori: {evaluation['mean_return']:.4g} in new episodes, "
        f"at {summary['steps']:,} steps and {summary['wall_seconds']:.0f} s"
    )
    return summary | {"mean_return": evaluation["mean_return"]}


def measure_randori_time(workload: Workload, target: float, seed: int) -> float:
    summary = train_randori(workload, seed, f"stop.return={target}")
    return summary["wall_seconds"] if summary["stopped_by"] == "stop.return" else math.inf


def compare_times(name: str, seeds: range, max_ratio: float) -> None:
    workload, target = TUNING_SUITE[name]
    log_detail(name)
    randori_times = [measure_randori_time(workload, target, seed) for seed in seeds]
    randori_time = statistics.median(randori_times)
    max_seconds = min(MAX_PEER_SECONDS, max_ratio * randori_time)
    peer_time = statistics.median(
        min(max_seconds, measure_peer_time(workload, target, seed, max_seconds)) for seed in seeds
    )
    peer_name = "Stable-Baselines3" + (", stopped unsolved" if peer_time == max_seconds else "")
    print_comparison(f"{name} to {target:,}", "seconds", randori_time, peer_name, peer_time)


def compare_returns(name: str, seeds: range, minutes: float) -> None:
    workload = HELD_OUT_SUITE[name]
    log_detail(name)
    summaries = [train_randori(workload, seed, f"stop.minutes={minutes}") for seed in seeds]
    randori_return = statistics.median(summary["mean_return"] for summary in summaries)
    peer_return = statistics.median(
        measure_peer_return(workload, seed, 60 * minutes) for seed in seeds
    )
    print(
        f"| {name} after {minutes:g} minutes | return | {randori_return:.4g} "
        f"| Stable-Baselines3 | {peer_return:.4g} | |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="*", choices=TUNING_SUITE, default=list(TUNING_SUITE))
    parser.add_argument("--max-ratio", type=float, default=4)
    parser.add_argument("--held-out", type=int, default=3)
    parser.add_argument("--minutes", type=float, default=2)
    options = parser.parse_args()
    seeds = range(options.seeds)
    print(TABLE_HEADER, flush=True)
    for name in options.only:
        compare_times(name, seeds, options.max_ratio)
    for name in random.sample(list(HELD_OUT_SUITE), options.held_out):
        compare_returns(name, seeds, options.minutes)


if __name__ == "__main__":
    main()
