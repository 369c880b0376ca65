"""Measures the return of a player in an environment, and compares it with the run's start."""

import math

import numpy as np

from randori.arena.episodes import compute_exact_return, play_episodes
from randori.arena.intervals import compute_mean_interval
from randori.core.arrays import Array
from randori.envs.transition_model import compute_expected_return
from randori.report.scores import Measure, Score, Scores
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import Config
from randori.runs.scores import format_number
from randori.runs.verdict import MIN_Z_SCORE, Comparison

EPISODE_COUNT = 50
GREEDY_RETURN = Measure("Greedy return")


def _measure_returns(config: Config, checkpoint: Checkpoint, rng: np.random.Generator) -> Array:
    """Return the exact return [1] if the environment has a model, or else samples [episodes]."""
    environment = config.environment
    policy = config.create_policy(checkpoint.weights)
    if environment.model:
        return np.array([compute_exact_return(environment.model, policy)])
    return play_episodes(environment, policy, EPISODE_COUNT, rng).returns


def evaluate_player(
    config: Config, player: Checkpoint, start: Checkpoint | None, rng: np.random.Generator
) -> tuple[Scores, Comparison | None]:
    """Return the greedy return of `player`, and its comparison with `start` if there is one."""
    player_returns = _measure_returns(config, player, rng)
    source = f"{EPISODE_COUNT} episodes"
    if model := config.environment.model:
        source = f"exact, optimum {format_number(compute_expected_return(model, None))}"
    score = Score(float(player_returns.mean()), compute_mean_interval(player_returns), source)
    if start is None:
        return {GREEDY_RETURN: score}, None

    start_returns = _measure_returns(config, start, rng)
    start_return = float(start_returns.mean())
    standard_error = math.sqrt((player_returns.var() + start_returns.var()) / EPISODE_COUNT)
    comparison = Comparison(
        score.value - start_return > MIN_Z_SCORE * standard_error
        and not math.isclose(score.value, start_return),
        f"the greedy return went from {format_number(start_return)} "
        f"to {format_number(score.value)}",
    )
    return {GREEDY_RETURN: score}, comparison
