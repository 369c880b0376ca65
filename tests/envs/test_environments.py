"""Transition models, batched environments, spaces, and their compatibility with algorithms."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from randori.core.errors import RandoriError
from randori.envs.batched_env import NON_TERMINAL, GymnasiumBatchedEnv
from randori.envs.environment import Environment
from randori.envs.model_batched_env import ModelBatchedEnv
from randori.envs.spaces import ActionEncoding, Indices, Vectors
from randori.envs.transition_model import compute_expected_return, extract_transition_model
from tests.helpers import compose_config, compose_config_dict

USER_ENV_PREFIX = "tests.user_envs:"


def make_task(name, time_limit=None, **kwargs):
    return Environment(name, kwargs, time_limit)


@pytest.mark.parametrize(
    ("name", "optimum"),
    [
        ("FrozenLake-v1", 0.744),
        ("FrozenLake8x8-v1", 0.913),
        ("Taxi-v4", 7.93),
        ("CliffWalking-v1", -13),
    ],
)
def test_optimal_return_matches_known_value(name, optimum):
    assert compute_expected_return(make_task(name).model, None) == pytest.approx(optimum, abs=5e-4)


def test_return_of_looping_policy_is_bounded_by_time_limit():
    always_up = np.zeros(48, int)
    assert compute_expected_return(make_task("CliffWalking-v1", 70).model, always_up) == -70


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [("FrozenLake-v1", {}), ("CliffWalkingSlippery-v1", {}), ("Taxi-v4", {"is_rainy": True})],
)
def test_compiled_stepping_matches_gymnasium(name, kwargs, rng):
    sample_count = 400
    task = make_task(name, **kwargs)
    env = task.make().unwrapped
    envs = ModelBatchedEnv(task.model, sample_count, rng)
    start_states = {env.reset(seed=seed)[0] for seed in range(4000)}
    assert (
        set(envs.observations)
        <= start_states
        == set(np.flatnonzero(task.model.start_probabilities))
    )
    for state in rng.integers(env.observation_space.n, size=8).tolist():
        for action in range(env.action_space.n):
            envs.observations[:] = state
            envs.episode_steps[:] = 0
            result = envs.step(np.arange(sample_count), np.full(sample_count, action))
            actual = list(zip(result.observations, result.rewards, result.ended, strict=True))
            expected = []
            for _ in range(sample_count):
                env.s = state
                next_state, reward, terminated, _, info = env.step(action)
                expected.append((next_state, reward, terminated))
                assert (info.get("action_mask", 1) == task.model.masks[next_state]).all()
            for transition in {*actual, *expected}:
                assert (
                    abs(actual.count(transition) - expected.count(transition)) < 0.14 * sample_count
                )


def test_model_is_none_unless_table_determines_behaviour():
    assert make_task("Taxi-v4", fickle_passenger=True).model is None
    assert make_task(USER_ENV_PREFIX + "GenerousLake-v0").model is None
    assert make_task("Blackjack-v1").model is None
    wrapped = gymnasium.wrappers.ClipReward(make_task("FrozenLake-v1").make(), 0, 0.5)
    assert extract_transition_model(wrapped) is None


def test_truncated_step_returns_final_observation_despite_reused_buffer(rng):
    task = make_task(USER_ENV_PREFIX + "Dial-v0", time_limit=2)
    envs = GymnasiumBatchedEnv(task, Vectors(task.observation_space), 1, rng)
    steps = [envs.step(np.arange(1), np.float32([[9]])) for _ in range(3)]
    assert [step.observations.item() for step in steps] == [1, 2, 1]
    assert [step.ended.item() for step in steps] == [False, True, False]
    assert steps[1].continuations == NON_TERMINAL
    assert envs.pop_episode_metrics() == (1, {"exploring_return": -4, "episode_length": 2})


def test_compiled_stepping_truncates_at_time_limit(rng):
    envs = ModelBatchedEnv(make_task("CliffWalking-v1", 2).model, 1, rng)
    steps = [envs.step(np.arange(1), np.array([0])) for _ in range(2)]
    assert (steps[1].observations, steps[1].ended, steps[1].continuations) == (
        12,
        True,
        NON_TERMINAL,
    )
    assert envs.observations == 36


def test_environments_in_batch_are_seeded_differently(rng):
    task = make_task("CartPole-v1")
    envs = GymnasiumBatchedEnv(task, Vectors(task.observation_space), 8, rng)
    assert len(np.unique(envs.observations, axis=0)) == 8


def test_space_encodings_match_hand_computed_values():
    pair_space = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Discrete(4)])
    assert (Indices(pair_space).size, Indices(pair_space).encode((1, 3))) == (12, 11)
    assert list(Vectors(pair_space).encode((-1, 2))) == [1, 0, 0, 0, 0, 1, 0]
    box = spaces.Box(np.float32([10, -np.inf]), np.float32([16, np.inf]))
    decoded = ActionEncoding(box).decode(np.float32([[0.5, 7], [-3, -7]]))
    assert np.array_equal(decoded, [[14.5, 7], [10, -7]])


@pytest.mark.parametrize(
    ("overrides", "algorithm", "env"),
    [
        ("env=CartPole-v1", "ppo", "CartPole-v1"),
        ("env=Blackjack-v1", "q_learning", "Blackjack-v1"),
        ("algorithm=sarsa", "sarsa", "FrozenLake-v1"),
        ("algorithm=dqn", "dqn", "CartPole-v1"),
        ("experiment=cliff algorithm=sarsa", "sarsa", "CliffWalking-v1"),
    ],
)
def test_omitted_algorithm_or_env_defaults_to_compatible_one(overrides, algorithm, env):
    config = compose_config(*overrides.split())
    assert (config.recipe["algorithm"], config.env.name) == (algorithm, env)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("algorithm=sarsa env=CartPole-v1", "not Box.*that can: actor_critic, dqn, ppo, reinforce"),
        ("algorithm=dqn env=Pendulum-v1", "needs Discrete actions"),
        ("algorithm=dqn env=connect4", "that can: .*gumbel_zero"),
        ("algorithm=q_learning env=connect4", "only board game"),
        ("env=CartPol-v1", "did you mean 'CartPole-v1'"),
        ("env=nowhere:Thing-v0", "no module named nowhere"),
        ("env=FrozenLake-v1 env.kwargs.slippery=false", "env.kwargs: .*slippery"),
        (f"env={USER_ENV_PREFIX}Spaces-v0 env.kwargs.kind=text", "observations from Text"),
        (f"env={USER_ENV_PREFIX}Spaces-v0 env.kwargs.kind=integers", "Box of floats, not Box"),
        (f"env={USER_ENV_PREFIX}Spaces-v0 env.kwargs.kind=large algorithm=sarsa", "too large"),
        (
            f"env={USER_ENV_PREFIX}Switches-v0 env.kwargs.kind=binary algorithm=sarsa",
            "not MultiBinary",
        ),
        ("env=CartPole-v1 env.wrappers=[FlattenObservations]", "did you mean 'FlattenObservation'"),
        ("env=CartPole-v1 env.wrappers=[FrameStackObservation]", "missing .* 'stack_size'"),
        ("env=CartPole-v1 env.wrappers=[{stack_size:4}]", "has no name"),
        ("env=CartPole-v1 env.wrappers=[NormalizeObservation]", "would not be saved"),
        ("env=CartPole-v1 env.wrappers=[pathlib:Path]", "unknown wrapper"),
        ("algorithm=sarsa algorithm.epsilon=2", "between 0 and 1"),
        ("algorithm=reinforce algorithm.weight=advantag", "did you mean 'advantage'"),
    ],
)
def test_invalid_config_raises_error_that_names_cause(overrides, message):
    with pytest.raises(RandoriError, match=message):
        compose_config_dict(*overrides.split())
