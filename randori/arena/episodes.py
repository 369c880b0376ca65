"""Evaluates a policy on its environment: by sampling episodes, or exactly from a model."""

from typing import NamedTuple

import numpy as np

from randori.algorithms.base import Policy
from randori.core.arrays import Array
from randori.envs.batched_env import TERMINAL, EnvFactory, GymnasiumBatchedEnv
from randori.envs.environment import Environment
from randori.envs.transition_model import TransitionModel, compute_expected_return

MAX_ENV_COUNT = 32


class EpisodeResults(NamedTuple):
    """The results of a policy's evaluation episodes."""

    returns: Array  # [episodes], undiscounted.
    lengths: Array  # [episodes]
    truncated_count: int  # The number of episodes that reached the time limit.


def play_episodes(
    task: Environment,
    policy: Policy,
    episode_count: int,
    rng: np.random.Generator,
    make_env: EnvFactory | None = None,
) -> EpisodeResults:
    """Play a fixed number of episodes in each environment instance.

    Counting the first `episode_count` episodes to end would favour short ones. `make_env` replaces
    `task.make`.
    """
    env_count = min(episode_count, MAX_ENV_COUNT)
    envs = GymnasiumBatchedEnv(task, policy.encoding, env_count, rng, make_env)
    remaining_counts = np.bincount(np.arange(episode_count) % env_count)
    truncated_count = 0
    try:
        while len(indices := np.flatnonzero(remaining_counts)):
            actions = policy.actions(envs.observations[indices], envs.masks[indices])
            step_result = envs.step(indices, actions)
            remaining_counts[indices] -= step_result.ended
            is_truncated = step_result.continuations[step_result.ended] != TERMINAL
            truncated_count += int(np.count_nonzero(is_truncated))
    finally:
        envs.close()
    return EpisodeResults(
        np.array(envs.finished_returns), np.array(envs.finished_lengths), truncated_count
    )


def compute_exact_return(model: TransitionModel, policy: Policy) -> float:
    observations = policy.encode(range(len(model.start_probabilities)))
    return compute_expected_return(model, policy.actions(observations, model.masks))
