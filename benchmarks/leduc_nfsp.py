"""OpenSpiel's NFSP on Leduc poker, with the settings of its own Leduc example, on one thread."""

import time
from typing import Any

import torch
from open_spiel.python import policy, rl_environment
from open_spiel.python.algorithms import exploitability
from open_spiel.python.pytorch import nfsp

from benchmarks.common import log_detail

REPORT_INTERVAL_SECONDS = 60
# The defaults of open_spiel/python/examples/nfsp_leduc_pytorch.py.
NFSP_SETTINGS = {
    "hidden_layers_sizes": [128],
    "replay_buffer_capacity": 200_000,
    "reservoir_buffer_capacity": 2_000_000,
    "min_buffer_size_to_learn": 1000,
    "anticipatory_param": 0.1,
    "batch_size": 128,
    "learn_every": 64,
    "rl_learning_rate": 0.01,
    "sl_learning_rate": 0.01,
    "optimizer_str": "sgd",
    "loss_str": "mse",
    "update_target_network_every": 19_200,
    "discount_factor": 1.0,
    "epsilon_decay_duration": 20_000_000,
    "epsilon_start": 0.06,
    "epsilon_end": 0.001,
}


def _play_episode(env: Any, agents: list[Any]) -> None:
    time_step = env.reset()
    while not time_step.last():
        agent = agents[time_step.observations["current_player"]]
        time_step = env.step([agent.step(time_step).action])
    for agent in agents:
        agent.step(time_step)


def _measure_exploitability(game: Any, agents: list[Any]) -> float:
    """Return half of the NashConv of the agents' average policies."""
    table = policy.TabularPolicy(game)
    for row, state in zip(table.action_probability_array, table.states, strict=True):
        player = state.current_player()
        observations = {
            "current_player": player,
            "info_state": {player: state.information_state_tensor()},
            "legal_actions": {player: state.legal_actions()},
        }
        time_step = rl_environment.TimeStep(observations, None, None, None)
        with agents[player].temp_mode_as(nfsp.MODE.AVERAGE_POLICY):
            row[:] = agents[player].step(time_step, is_evaluation=True).probs
    return exploitability.nash_conv(game, table) / 2


def train_nfsp(seed: int, seconds: float) -> float:
    """Train for `seconds`, excluding evaluation, and return the final exploitability."""
    torch.set_num_threads(1)
    env = rl_environment.Environment("leduc_poker")
    env.seed(seed)
    (observation_size,) = env.observation_spec()["info_state"]
    action_count = env.action_spec()["num_actions"]
    agents = [
        nfsp.NFSP(player, observation_size, action_count, seed=seed, **NFSP_SETTINGS)
        for player in range(2)
    ]
    elapsed_seconds = 0.0
    episode_count = 0
    while True:
        interval_seconds = min(REPORT_INTERVAL_SECONDS, seconds - elapsed_seconds)
        end_time = time.perf_counter() + interval_seconds
        while time.perf_counter() < end_time:
            _play_episode(env, agents)
            episode_count += 1
        elapsed_seconds += interval_seconds
        result = _measure_exploitability(env.game, agents)
        log_detail(
            f"NFSP, seed {seed}: {elapsed_seconds:.0f} s, {episode_count:,} episodes, "
            f"exploitability {result:.4f}"
        )
        if elapsed_seconds >= seconds:
            return result
