"""Decides whether a run has learned, by comparing it with its own start."""

import math
from typing import NamedTuple

import numpy as np

from randori.core.arrays import Array, Metrics
from randori.games.exploitability import compute_exploitability, get_game_tree
from randori.runs.config import Config
from randori.runs.counters import Counters
from randori.runs.scores import (
    EXPLOITABILITY,
    MEAN_SCORE,
    describe_score,
    format_number,
    select_main_metric,
)

LEARNED = "learned"
NOT_LEARNED = "did not learn"
TOO_SHORT = "too short to judge"
UNKNOWN = "not judged"

# A run that has not improved is judged once it has both of these, or else `SUFFICIENT_STEP_COUNT`.
MIN_UPDATE_COUNT = 50
MIN_STEP_COUNT = 10_000
SUFFICIENT_STEP_COUNT = 100_000  # A tabular run makes one update from thousands of steps.

MIN_Z_SCORE = 3.0  # An improvement must be this many standard errors.
START_EPISODE_COUNT = 20  # The return at the start is the mean of at least this many episodes.
MAX_EPSILON = 0.3  # With more random actions, the exploring return does not show the policy.
MIN_LOSS_REDUCTION = 0.05
MIN_SCORE_GAIN = 0.05
MIN_ELO_GAIN = 150
MIN_EXPLOITABILITY_REDUCTION = 0.2
# The validation scores that are measured against the start of a stage, and their values there.
INITIAL_SCORES = {"win_share": 0.5, "error_reduction": 0.0}


class Comparison(NamedTuple):
    """A measurement of a run against its own start."""

    has_improved: bool
    evidence: str


class Verdict(NamedTuple):
    """Whether a run has learned."""

    name: str  # LEARNED, NOT_LEARNED, TOO_SHORT or UNKNOWN.
    evidence: str

    def __str__(self) -> str:
        return f"{self.name.capitalize()}: {self.evidence}."


def get_series(rows: list[Metrics], name: str) -> Array:
    """Return the values of the metric `name`, float64 [n]."""
    return np.array([row[name] for row in rows if name in row], np.float64)


def get_last_quarter(series: Array) -> Array:
    return series[-math.ceil(len(series) / 4) :]


def get_start_returns(rows: list[Metrics]) -> Array:
    """Return the exploring returns of the first episodes: at most a quarter of the rows."""
    return_rows = [row for row in rows if "exploring_return" in row]
    row_count = 1 + sum(row.get("episodes", 0) < START_EPISODE_COUNT for row in return_rows)
    max_row_count = math.ceil(len(return_rows) / 4)
    return get_series(return_rows[: min(row_count, max_row_count)], "exploring_return")


def estimate_noise(series: Array) -> float:
    """Return the standard deviation of the first quarter's values, ignoring any slow trend."""
    differences = np.diff(series[: max(2, len(series) // 4)])
    return float(np.abs(differences).mean() * math.sqrt(math.pi) / 2) if len(differences) else 0.0


def _compare_returns(config: Config, rows: list[Metrics]) -> Comparison | None:
    exploring_returns = get_series(rows, "exploring_return")
    if len(exploring_returns) < 4:
        return None
    start_returns = get_start_returns(rows)
    epsilons = get_series(rows, "epsilon")
    greedy_returns = get_series(rows, "greedy_return")
    if len(greedy_returns) and len(epsilons) and epsilons[-1] > MAX_EPSILON:
        end_returns = get_last_quarter(greedy_returns)
        end_text = "at the end, without exploration"
    elif config.uses_best_checkpoint:
        end_returns = max(np.array_split(exploring_returns, 4)[1:], key=np.mean)
        end_text = "in the best quarter"
    else:
        end_returns = get_last_quarter(exploring_returns)
        end_text = "in the last quarter"
    start, end = float(start_returns.mean()), float(end_returns.mean())
    standard_error = estimate_noise(exploring_returns) * math.sqrt(
        1 / len(start_returns) + 1 / len(end_returns)
    )
    return Comparison(
        end - start > MIN_Z_SCORE * standard_error,
        f"the training return was {format_number(start)} at the start, "
        f"and {format_number(end)} {end_text}",
    )


def _compare_validation_score(config: Config, rows: list[Metrics]) -> Comparison | None:
    scores = get_series(rows, config.score_name)
    if config.score_name not in INITIAL_SCORES or not len(scores):
        return None
    initial_score = INITIAL_SCORES[config.score_name]
    return Comparison(
        bool(scores[-1] > initial_score + MIN_SCORE_GAIN),
        f"{describe_score(config, scores[-1])}, from {initial_score:.0%} at the start",
    )


def _compare_policy_loss(config: Config, rows: list[Metrics]) -> Comparison | None:
    losses = get_series(rows, "policy_loss")
    max_initial_loss = 2 * math.log(config.game.num_actions)  # Twice that of a uniform policy.
    if len(losses) < 4 or not 0 < losses[0] < max_initial_loss:
        return None
    start = float(losses[0])
    end = float(get_last_quarter(losses).mean())
    has_improved = end < (1 - MIN_LOSS_REDUCTION) * start
    # A small decrease is within the first row's noise, and weights that were trained before can
    # grow stronger at a constant loss. Better play can also lead to positions with more moves.
    ratings = get_series(rows, "elo")
    has_gained_elo = len(ratings) and ratings[-1] - ratings[0] >= MIN_ELO_GAIN
    if not has_improved and (end < start or config.init or config.stages or has_gained_elo):
        return None
    return Comparison(
        has_improved,
        f"the policy loss was {format_number(start)} at the start, "
        f"and {format_number(end)} in the last quarter",
    )


def _compare_exploitability(config: Config, rows: list[Metrics]) -> Comparison | None:
    """An untrained policy is nearly uniform. None if that is an equilibrium already."""
    game = config.game
    series = get_series(rows, EXPLOITABILITY)
    tree = get_game_tree(game)
    if not (tree and len(series)):
        return None
    uniform_policies = tree.masks / tree.masks.sum(axis=1, keepdims=True)
    start = compute_exploitability(tree, lambda states: uniform_policies)
    if math.isclose(start, 0, abs_tol=1e-9):
        return None
    end = float(series.min() if config.uses_best_checkpoint else series[-1])
    return Comparison(
        end < (1 - MIN_EXPLOITABILITY_REDUCTION) * start,
        f"its exploitability is {format_number(end)}, "
        f"and that of a uniform policy is {format_number(start)}",
    )


def _compare_with_random_play(config: Config, rows: list[Metrics]) -> Comparison | None:
    """An untrained policy is nearly uniform, so it takes an equal share of the wins from `random`.

    With scores, a better policy need not win more often, so no gain is inconclusive there.
    """
    series = get_series(rows, "score")
    if config.evaluation.opponent_name != "random" or config.init or not len(series):
        return None
    late_scores = get_last_quarter(series)
    start = 1 / config.game.player_count
    end = float(late_scores.mean())
    game_count = config.evaluation.episodes * len(late_scores)
    has_improved = end - start > MIN_Z_SCORE * math.sqrt(start * (1 - start) / game_count)
    if config.game.has_scores and not has_improved:
        return None
    evidence = f"it has {end:.0%} of the wins against random, where random has {start:.0%}"
    return Comparison(has_improved, evidence)


def _compare_mean_score(rows: list[Metrics]) -> Comparison | None:
    """Return only a gain, since the first value may already be that of trained weights."""
    series = get_series(rows, MEAN_SCORE)
    if len(series) < 4:
        return None
    start = float(series[0])
    late_scores = get_last_quarter(series)
    end = float(late_scores.mean())
    standard_error = estimate_noise(series[::-1]) * math.sqrt(1 + 1 / len(late_scores))
    if end - start <= MIN_Z_SCORE * standard_error or math.isclose(start, end):
        return None
    return Comparison(
        True,
        f"the mean score was {format_number(start)} at the start, "
        f"and {format_number(end)} in the last quarter",
    )


def compare_metrics(config: Config, rows: list[Metrics]) -> Comparison | None:
    """Compare the end of the metrics with their start. None if they are inconclusive."""
    if not config.env.has_opponents:
        return _compare_returns(config, rows)
    if config.score_name in INITIAL_SCORES:
        return _compare_validation_score(config, rows)
    if select_main_metric(config).name == EXPLOITABILITY:
        return _compare_exploitability(config, rows)
    if config.algorithm.samples_moves:  # The loss of a policy gradient says nothing about strength.
        candidates = _compare_with_random_play(config, rows), _compare_mean_score(rows)
    else:
        candidates = _compare_mean_score(rows), _compare_policy_loss(config, rows)
    comparisons = filter(None, candidates)
    return max(comparisons, key=lambda comparison: comparison.has_improved, default=None)


def combine_comparisons(played: Comparison | None, logged: Comparison | None) -> Comparison | None:
    """Prefer the comparison from play, but reject a gain that the metrics do not show.

    Arbitrary weights can beat the initial ones, especially if they are the best of many ratings.
    """
    if played and logged and played.has_improved and not logged.has_improved:
        return Comparison(False, f"{played.evidence}, but {logged.evidence}")
    return played or logged


def is_long_enough(counters: Counters) -> bool:
    """Whether a run that has not improved has had the opportunity to."""
    has_minimum = counters.updates >= MIN_UPDATE_COUNT and counters.steps >= MIN_STEP_COUNT
    return has_minimum or counters.steps >= SUFFICIENT_STEP_COUNT


def judge_learning(counters: Counters, comparison: Comparison | None) -> Verdict:
    if counters.updates and comparison and comparison.has_improved:
        return Verdict(LEARNED, comparison.evidence)
    if not is_long_enough(counters):
        return Verdict(
            TOO_SHORT,
            f"it has {counters.updates:,} updates and {counters.steps:,} steps, and a verdict "
            f"needs {MIN_UPDATE_COUNT} updates and {MIN_STEP_COUNT:,} steps",
        )
    if comparison is None:
        return Verdict(UNKNOWN, "the metrics neither show nor exclude an improvement")
    return Verdict(NOT_LEARNED, comparison.evidence)
