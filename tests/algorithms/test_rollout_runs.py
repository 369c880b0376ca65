"""End-to-end tests of training, resuming and evaluating on Gymnasium environments."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

import randori as library
from randori.algorithms.deep.modules import AgentNetworks
from randori.arena.assessment import compute_mean_interval
from randori.core.errors import RandoriError
from randori.networks.torch_tools import set_module_weights
from randori.runs.directory import load_player_checkpoint
from randori.runs.metrics import read_metrics
from tests.algorithms.test_policy_gradients import PSI_WEIGHTS
from tests.helpers import resume_training, run_cli_subprocess, run_training

USER_ENV_PREFIX = "env=tests.user_envs:"
ALGORITHMS = ["q_learning", "sarsa", "reinforce", "actor_critic", "ppo", "dqn"]
SHORT_RUN_OVERRIDES = ("stop.steps=6000", "env.time_limit=50", "evaluation.episodes=2")


def play_episode(agent, env):
    """Return the undiscounted return of one episode."""
    observation, _ = env.reset(seed=0)
    episode_return = 0
    terminated = truncated = False
    while not (terminated or truncated):
        observation, reward, terminated, truncated, _ = env.step(agent.act(observation))
        episode_return += reward
    return episode_return


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_run_on_spaces_with_negative_start_trains_and_resumes(algorithm, tmp_path):
    overrides = f"algorithm={algorithm}", USER_ENV_PREFIX + "Corridor-v0", "env.kwargs.goal=2"
    status = run_training(tmp_path, *overrides, *SHORT_RUN_OVERRIDES)
    resumed_status = resume_training(tmp_path, "stop.steps=12000")
    assert resumed_status.counters.updates > status.counters.updates
    env = gymnasium.make("Corridor-v0", max_episode_steps=50, goal=2)
    assert play_episode(library.load(tmp_path), env) == -2


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_action_masks_are_respected(algorithm, tmp_path):
    overrides = f"algorithm={algorithm}", USER_ENV_PREFIX + "Locked-v0"
    assert run_training(tmp_path, *overrides, *SHORT_RUN_OVERRIDES).best_score == -1
    assert library.load(tmp_path).act(0, action_mask=[0, 0, 1]) == 2


@pytest.mark.parametrize("weight", PSI_WEIGHTS)
def test_each_psi_weight_learns_bounded_continuous_action(weight, tmp_path):
    overrides = "algorithm=actor_critic", f"algorithm.weight={weight}", "algorithm.gamma=0.5"
    run_training(
        tmp_path,
        *overrides,
        USER_ENV_PREFIX + "Dial-v0",
        "env.time_limit=2",
        f"stop.steps={16_000 if weight == 'q_value' else 8000}",  # It has no baseline.
        "algorithm.rollout_steps=2",
        "allow_unused=[algorithm.rollout_steps]",
    )
    action = library.load(tmp_path).act(np.float32([0]))
    assert action == pytest.approx([14], abs=0.6)  # The untrained policy's action is 13.


def test_environment_without_time_limit_is_truncated_in_training_and_evaluation(tmp_path):
    run_training(
        tmp_path,
        "algorithm=reinforce",
        USER_ENV_PREFIX + "Dial-v0",
        "stop.steps=1",
        "evaluation.episodes=1",
    )
    result = json.loads(run_cli_subprocess("eval", tmp_path, "--episodes", 2, "--json").stdout)
    assert result["truncated"] == 2
    assert result["mean_length"] == 10_000


@pytest.mark.parametrize(("fault", "message"), [("reward", "NaN"), ("outside", "99 is outside")])
def test_invalid_environment_output_raises_error(fault, message, tmp_path):
    with pytest.raises(RandoriError, match=message):
        run_training(tmp_path, USER_ENV_PREFIX + "Corridor-v0", f"env.kwargs.fault={fault}")


def test_worker_exception_is_printed_with_traceback(tmp_path):
    command = [Path(sys.executable).parent / "randori", "train", f"run_dir={tmp_path}"]
    overrides = ["env=user_envs:Corridor-v0", "env.kwargs.fault=raise", "ray.dashboard=false"]
    tests_directory = Path(__file__).parent.parent
    result = subprocess.run(
        command + overrides, cwd=tests_directory, capture_output=True, text=True
    )
    assert result.returncode == 1
    assert 'user_envs.py", line' in result.stderr
    assert "the corridor has flooded" in result.stderr


def test_ppo_solves_cartpole_through_ray_and_stops_at_target_return(tmp_path):
    overrides = "env=CartPole-v1", "stop.return=475", "workers=3", "ray.dashboard=false"
    result = run_cli_subprocess("train", "--json", f"run_dir={tmp_path}", *overrides)
    assert json.loads(result.stdout)["stopped_by"] == "stop.return", result.stderr
    assert max(row.get("lag", 0) for row in read_metrics(tmp_path)) <= 4
    assert load_player_checkpoint(tmp_path).score >= 475
    result = json.loads(run_cli_subprocess("eval", tmp_path, "--episodes", 20, "--json").stdout)
    assert result["interval"][0] <= result["mean_return"] <= result["interval"][1]
    assert result["mean_return"] > 350

    script = "import sys, randori; randori.load(sys.argv[1]).act([0] * 4); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).split()
    assert not {"ray", "redis", "torch"} & set(modules)


def test_observation_statistics_are_saved_with_weights(tmp_path):
    overrides = "algorithm=actor_critic", "algorithm.weight=advantage", "stop.steps=2000"
    config = run_training(tmp_path, *overrides).config
    networks = AgentNetworks(config.make_setup("learner"), ["policy", "q"])
    set_module_weights(networks, load_player_checkpoint(tmp_path).weights)
    agent = library.load(tmp_path)
    observation = np.float32([0.1, -0.2, 0.05, 0.3])
    features = networks.standardise(torch.tensor(observation))
    q_values = networks.q(features).detach()
    probabilities = networks.policy(features).softmax(0).detach()
    assert not np.allclose(features, observation, atol=0.1)
    assert agent.q_values(observation) == pytest.approx(q_values.numpy(), abs=1e-4)
    assert agent.value(observation) == pytest.approx(float(q_values @ probabilities), abs=1e-4)


def test_eval_reports_exact_returns_for_small_mdp(tmp_path):
    run_training(tmp_path, "env=FrozenLake-v1", "stop.steps=5e6")
    result = json.loads(run_cli_subprocess("eval", tmp_path, "--episodes", 2000, "--json").stdout)
    assert result["optimal_return"] == pytest.approx(0.744, abs=1e-3)
    assert 0.7 < result["exact_return"] <= result["optimal_return"]
    assert result["mean_return"] == pytest.approx(result["exact_return"], abs=0.04)


def test_mean_interval_uses_student_t_distribution():
    assert compute_mean_interval(np.array([1.0, 2, 3])) == pytest.approx(
        [2 - 2.484, 2 + 2.484], abs=1e-3
    )


@pytest.mark.parametrize("algorithm", ["sarsa", "ppo", "dqn"])
def test_inline_runs_give_identical_weights(algorithm, tmp_path):
    for name in "ab":
        run_training(
            tmp_path / name,
            f"algorithm={algorithm}",
            "stop.steps=3000",
            "evaluation.every_steps=500",
        )
    first_weights = load_player_checkpoint(tmp_path / "a").weights
    second_weights = load_player_checkpoint(tmp_path / "b").weights
    for name, array in first_weights.items():
        assert np.array_equal(array, second_weights[name]), name
