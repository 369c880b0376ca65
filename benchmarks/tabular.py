"""Q-learning steps per second through Ray and Redis, compared with a plain Gymnasium loop.

python -m benchmarks.tabular
"""

import random
import tempfile
import time

import gymnasium

from benchmarks.common import print_comparison, read_steady_rate, run_randori

ENV_IDS = "Taxi-v4", "FrozenLake-v1"


def measure_plain_loop_rate(
    env_id: str,
    step_count: int = 300_000,
    alpha: float = 0.1,
    gamma: float = 0.995,
    epsilon: float = 0.3,
) -> float:
    """Return steps per second. The table uses lists, which are faster than NumPy for short rows."""
    env = gymnasium.make(env_id, disable_env_checker=True)
    q_table = [[0.0] * env.action_space.n for _ in range(env.observation_space.n)]
    state, _ = env.reset(seed=0)
    start_time = time.perf_counter()
    for _ in range(step_count):
        q_values = q_table[state]
        if random.random() < epsilon:
            action = random.randrange(len(q_values))
        else:
            action = q_values.index(max(q_values))
        state, reward, terminated, truncated, _ = env.step(action)
        target = reward + gamma * max(q_table[state]) * (not terminated)
        q_values[action] += alpha * (target - q_values[action])
        if terminated or truncated:
            state, _ = env.reset()
    return step_count / (time.perf_counter() - start_time)


def main() -> None:
    for env_id in ENV_IDS:
        with tempfile.TemporaryDirectory() as run_directory:
            run_randori(
                "train", "algorithm=q_learning", f"env={env_id}", f"run_dir={run_directory}"
            )
            randori_rate = read_steady_rate(run_directory)
        peer_rate = measure_plain_loop_rate(env_id)
        workload = f"Q-learning on {env_id}"
        print_comparison(workload, "steps/s", randori_rate, "A plain loop", peer_rate)


if __name__ == "__main__":
    main()
