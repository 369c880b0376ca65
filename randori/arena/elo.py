"""Elo ratings from the results of games."""

import math

import numpy as np

from randori.arena.intervals import compute_wilson_interval
from randori.core.arrays import Array

ELO_PER_LOGIT = 400 / math.log(10)
Z_SCORE = 1.96  # For 95% intervals.
RESAMPLE_COUNT = 200


def _convert_score_to_elo(score: float) -> float:
    return ELO_PER_LOGIT * math.log(score / (1 - score))


def estimate_elo_difference(wins: int, draws: int, losses: int) -> tuple[float, float, float]:
    """Return the estimate and the bounds of its Wilson interval.

    A prior of one draw keeps all three finite.
    """
    game_count = wins + draws + losses + 1
    score = (wins + (draws + 1) / 2) / game_count
    lower_bound, upper_bound = compute_wilson_interval(score, game_count, Z_SCORE)
    return (
        _convert_score_to_elo(score),
        _convert_score_to_elo(lower_bound),
        _convert_score_to_elo(upper_bound),
    )


def _fit_bradley_terry(points: Array) -> Array:
    import choix  # It imports SciPy, which is slow to load and which training does not need.

    strengths = choix.ilsr_pairwise_dense(points, max_iter=1000, tol=1e-6)
    return np.asarray(ELO_PER_LOGIT * (strengths - strengths[0]))


def fit_ratings(points: Array, rng: np.random.Generator) -> Array:
    """Return each player's Elo and its interval [players, 3], from a Bradley-Terry fit.

    `points[i, j]` is what i scored against j, and player 0 is rated 0. Each pair that played gets
    a prior of one draw. The intervals come from resampling each pair's score from its posterior.
    """
    has_played = np.triu(points + points.T > 0)
    points = points + (has_played | has_played.T) / 2
    game_counts = (points + points.T)[has_played]
    resampled_ratings = []
    for _ in range(RESAMPLE_COUNT):
        scores = rng.beta(points[has_played], points.T[has_played]).clip(1e-3, 1 - 1e-3)
        resampled_points = points.copy()
        resampled_points[has_played] = game_counts * scores
        resampled_points.T[has_played] = game_counts * (1 - scores)
        resampled_ratings.append(_fit_bradley_terry(resampled_points))
    bounds = np.quantile(resampled_ratings, [0.025, 0.975], axis=0)
    return np.column_stack([_fit_bradley_terry(points), *bounds])
