"""PPO's time to solve a CartPole that sleeps 5 ms in each step, with 1 worker and with many.

    python -m benchmarks.slow_environment [--workers 16] [--seeds 3]

The task is solved when 20 greedy episodes of the plain CartPole average 475, which is checked every
1,024 steps. The time starts once all actors are running. The runs with one worker mostly sleep, so
all of their seeds run at once.
"""

import argparse
import contextlib
from concurrent.futures import Future, ThreadPoolExecutor

from benchmarks.cartpole import (
    compose_cartpole,
    find_time_to_solve,
    iterate_snapshots,
    summarise_times,
)
from randori.cluster.ray.local import start_local_ray
from randori.runs.config import Config

DELAY_OVERRIDE = "env.wrappers=[benchmarks.step_delay:StepDelay]"
STEP_COUNTS = range(1024, 100_000, 1024)


def submit_run(seed: int, worker_count: int, pool: ThreadPoolExecutor) -> Future[float]:
    """Start one run in `pool`, and return the future of its time. Hydra is not thread-safe."""
    plain_config = Config.from_dict(compose_cartpole(f"seed={seed}"))
    config_dict = compose_cartpole(f"seed={seed}", DELAY_OVERRIDE)

    def train() -> float:
        snapshots = iterate_snapshots(config_dict, worker_count, STEP_COUNTS)
        with contextlib.closing(snapshots):
            return find_time_to_solve(plain_config, snapshots)

    return pool.submit(train)


def measure_median_time(seed_count: int, worker_count: int) -> float:
    with ThreadPoolExecutor(seed_count if worker_count == 1 else 1) as pool:
        futures = [submit_run(seed, worker_count, pool) for seed in range(seed_count)]
    return summarise_times(f"workers={worker_count}", [future.result() for future in futures])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=16)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with start_local_ray(None, dashboard=False) as cluster:
        from randori.cluster.ray.nodes import connect_to_ray  # Only after `start_local_ray`.

        with connect_to_ray(cluster.address):
            many_seconds = measure_median_time(options.seeds, options.workers)
            single_seconds = measure_median_time(options.seeds, 1)
    print(
        f"1 worker: {single_seconds:.1f} s; {options.workers} workers: {many_seconds:.1f} s; "
        f"{single_seconds / many_seconds:.1f}x"
    )


if __name__ == "__main__":
    main()
