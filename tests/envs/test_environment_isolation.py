"""Each environment is independent, seeded and closed, and only its errors are attributed to it."""

import random
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from randori.core.errors import RandoriError
from randori.core.user_code import UserCodeError
from randori.envs.batched_env import GymnasiumBatchedEnv
from randori.envs.environment import Environment
from randori.envs.spaces import Indices
from tests.helpers import REPOSITORY, compose_config, run_training


def make_envs(name, env_count=2, seed=0, **kwargs):
    task = Environment(f"tests.user_envs:{name}-v0", kwargs, None)
    rng = np.random.default_rng(seed)
    return GymnasiumBatchedEnv(task, Indices(task.observation_space), env_count, rng)


def step_and_get_rewards(envs):
    indices = np.arange(len(envs.observations))
    return envs.step(indices, np.ones_like(indices)).rewards.tolist()


def count_events(log_path):
    return Counter(log_path.read_text().split())


def test_instances_do_not_share_kwargs():
    stock = [3]
    assert step_and_get_rewards(make_envs("Inventory", stock=stock)) == [2, 2]
    assert stock == [3]


def test_global_generators_are_seeded_per_batch():
    first_envs = make_envs("GlobalRng")
    second_envs = make_envs("GlobalRng")
    first_rewards = [step_and_get_rewards(first_envs) for _ in range(2)]
    assert [step_and_get_rewards(second_envs) for _ in range(2)] == first_rewards
    assert (
        len(np.unique([*first_rewards, step_and_get_rewards(make_envs("GlobalRng", seed=1))])) == 6
    )


def test_stepping_preserves_the_callers_global_generators():
    envs = make_envs("GlobalRng")
    numpy_state = np.random.get_state()  # noqa: NPY002
    python_state = random.getstate()
    step_and_get_rewards(envs)
    np.testing.assert_equal(np.random.get_state(), numpy_state)  # noqa: NPY002
    assert random.getstate() == python_state


def test_run_with_global_generators_is_repeatable(tmp_path):
    overrides = "env=tests.user_envs:GlobalRng-v0", "algorithm=q_learning", "stop.steps=5000"
    first_table, second_table = (
        run_training(tmp_path / name, *overrides)
        .run_directory.load_latest_checkpoint()
        .weights["table"]
        for name in "ab"
    )
    assert first_table.any() and np.array_equal(first_table, second_table)


@pytest.mark.parametrize("algorithm", ["q_learning", "ppo"])
def test_closing_an_actor_closes_each_environment_once(algorithm, tmp_path):
    log_path = tmp_path / "events"
    overrides = "env=tests.user_envs:CloseLog-v0", f"env.kwargs.log_path={log_path}"
    config = compose_config(*overrides, f"algorithm={algorithm}", "algorithm.envs=5")
    actor = config.algorithm.actor(config.make_setup("worker"))
    events = count_events(log_path)
    assert events["open"] - events["close"] == 5
    actor.close()
    actor.close()
    assert count_events(log_path) == {"open": events["open"], "close": events["open"]}


def test_failed_batch_construction_closes_the_earlier_environments(tmp_path):
    log_path = tmp_path / "events"
    log_path.touch()
    with pytest.raises(UserCodeError, match="max_open_count"):
        make_envs("CloseLog", env_count=5, log_path=log_path, max_open_count=3)
    assert count_events(log_path) == {"open": 3, "close": 3}


def test_reward_may_be_any_supports_float():
    assert step_and_get_rewards(make_envs("BoxedReward", reward=2.5)) == [2.5, 2.5]
    with pytest.raises(RandoriError, match="gave a reward that is not a number"):
        step_and_get_rewards(make_envs("BoxedReward", reward=None))


def test_only_the_environments_exceptions_are_attributed_to_it():
    envs = make_envs("Corridor", fault="raise")
    with pytest.raises(UserCodeError, match="Corridor-v0 raised OSError"):
        step_and_get_rewards(envs)
    with pytest.raises(IndexError):
        envs.step(np.array([7]), np.array([1]))


@pytest.mark.parametrize("runtime", ["inline", "ray"])
def test_run_closes_every_environment(runtime, tmp_path):
    log_path = tmp_path / "events"
    overrides = "env=tests.user_envs:CloseLog-v0", f"env.kwargs.log_path={log_path}"
    overrides += f"run_dir={tmp_path / 'run'}", "stop.steps=2000", f"runtime={runtime}", "workers=2"
    # A caller's earlier import of Ray must not matter.
    script = f"import ray, randori; randori.train(*{overrides!r})"
    subprocess.run([sys.executable, "-c", script], cwd=REPOSITORY, check=True, timeout=200)
    events = count_events(log_path)
    assert events["open"] == events["close"] > 32
