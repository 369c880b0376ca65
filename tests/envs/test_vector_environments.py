"""Native vector environments give the same steps as single ones, in each autoreset mode."""

import gymnasium
import numpy as np
import pytest

from randori.algorithms.deep.trajectories import get_next_rows, unpack_trajectories
from randori.envs.batched_env import GymnasiumBatchedEnv
from randori.envs.environment import Environment
from randori.envs.spaces import Vectors
from randori.envs.vector_batched_env import VectorBatchedEnv, create_fastest_batch
from tests.helpers import compose_config

COUNTER_ID = "tests.user_envs:Counter-v0"


def create_batch(task, env_count, rng):
    return create_fastest_batch(task, Vectors(task.observation_space), env_count, rng)


@pytest.mark.parametrize("env_count", [1, 2])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_reset_appears_in_no_step(mode, env_count, rng):
    envs = create_batch(Environment(COUNTER_ID, {"mode": mode}, None), env_count, rng)
    assert isinstance(envs, VectorBatchedEnv)
    steps = {env_index: [] for env_index in range(env_count)}
    for _ in range(9):
        env_indices = envs.list_ready_indices()
        observations = envs.observations[env_indices, 0]
        result = envs.step(env_indices, np.zeros_like(env_indices))
        columns = observations, result.observations[:, 0], result.rewards, result.ended
        for env_index, *step in zip(env_indices, *columns, strict=True):
            steps[env_index].append(step)
    assert steps[0][:6] == 3 * [[0, 1, 1, False], [1, 2, 2, True]]
    if env_count == 2:
        assert steps[1][:6] == 2 * [[0, 1, 1, False], [1, 2, 2, False], [2, 3, 3, True]]
    assert set(zip(envs.finished_lengths, envs.finished_returns, strict=True)) <= {(2, 3), (3, 6)}


@pytest.mark.parametrize(
    ("env_id", "kwargs", "wrappers"),
    [
        (COUNTER_ID, {"mode": "Disabled"}, []),
        (COUNTER_ID, {"mode": "NextStep", "length": 5}, []),  # The vector lacks that parameter.
        ("CartPole-v1", {}, ["FlattenObservation"]),
    ],
)
def test_single_instances_are_used_if_the_vector_is_not_equivalent(env_id, kwargs, wrappers, rng):
    envs = create_batch(Environment(env_id, kwargs, None, wrappers), 2, rng)
    assert isinstance(envs, GymnasiumBatchedEnv)


def test_cartpole_record_matches_the_single_environment_step_by_step():
    config = compose_config("algorithm=ppo", "env.time_limit=15")
    actor = config.algorithm.actor(config.make_setup("worker"))
    assert isinstance(actor._envs, VectorBatchedEnv)
    actor.load(config.algorithm.trainer(config.make_setup("learner")).weights())
    while not (experience := actor.step()):
        pass
    steps = unpack_trajectories(
        experience, Vectors(config.env.observation_space), config.env.actions
    )
    next_observations = get_next_rows(steps.observations, steps.final_observations, steps.last)
    assert steps.times.max() == 14 and steps.last[steps.times == 14].all()
    assert not steps.continuations.all()

    env = gymnasium.make("CartPole-v1").unwrapped
    for index, action in enumerate(steps.actions):
        env.reset(seed=0)
        env.state = steps.observations[index]
        observation, reward, terminated, _, _ = env.step(action)
        assert next_observations[index] == pytest.approx(observation, abs=1e-5)
        assert (steps.rewards[index], steps.continuations[index]) == (reward, not terminated)
