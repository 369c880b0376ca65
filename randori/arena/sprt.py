"""A sequential probability ratio test between two Elo differences.

The two games of an opening are correlated, so one observation is the first player's mean score in
both: 0, ¼, ½, ¾ or 1. The test is a generalised SPRT over these five outcomes. Each hypothesis
fixes only the mean score, and takes the distribution with that mean that fits the counts best.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from randori.arena.elo import ELO_PER_LOGIT
from randori.core.arrays import Array
from randori.core.errors import RandoriError

ERROR_RATE = 0.05  # Of accepting either hypothesis when the other is true.
LOG_LIKELIHOOD_RATIO_BOUND = math.log((1 - ERROR_RATE) / ERROR_RATE)  # Wald's.
MAX_ELO = 1000
PAIR_SCORES = np.linspace(0, 1, 5)
MIN_COUNT = 1e-3  # It replaces a count of 0, so that a distribution with any mean exists.

Hypothesis = Literal["H0", "H1"]


def count_pair_scores(scores: Array) -> Array:
    """Count each of `PAIR_SCORES` among successive pairs of `scores` [games]. NaN voids a pair."""
    pair_means = scores[: len(scores) // 2 * 2].reshape(-1, 2).mean(axis=1)
    counts: Array = (pair_means[:, None] == PAIR_SCORES).sum(axis=0)
    return counts


def _compute_max_log_likelihood(counts: Array, elo: float) -> float:
    """Maximise Σ nᵢ log pᵢ subject to the mean score of `elo`, up to a constant.

    With dᵢ = scoreᵢ − mean, the maximum has pᵢ ∝ nᵢ / (1 + θ dᵢ), where θ makes Σ pᵢ dᵢ zero.
    """
    from scipy.optimize import brentq  # SciPy is slow to import, and few matches need it.

    deviations = PAIR_SCORES - 1 / (1 + math.exp(-elo / ELO_PER_LOGIT))
    lower_bound, upper_bound = -(1 - 1e-12) / deviations[[-1, 0]]  # Every pᵢ is positive between.
    multiplier = brentq(
        lambda theta: counts @ (deviations / (1 + theta * deviations)), lower_bound, upper_bound
    )
    return -float(counts @ np.log1p(multiplier * deviations))


@dataclass(frozen=True)
class SequentialTest:
    """The test of H0, that the first player is `elo0` stronger, against H1, that it is `elo1`."""

    elo0: float
    elo1: float

    def __post_init__(self) -> None:
        if not -MAX_ELO <= self.elo0 < self.elo1 <= MAX_ELO:
            raise RandoriError(
                f"the SPRT needs -{MAX_ELO} <= ELO0 < ELO1 <= {MAX_ELO}, "
                f"got {self.elo0:g} and {self.elo1:g}"
            )

    def compute_log_likelihood_ratio(self, pair_counts: Array) -> float:
        """Return log P(counts | H1) − log P(counts | H0), for the result of `count_pair_scores`."""
        if not pair_counts.any():
            return 0.0
        counts = np.maximum(pair_counts, MIN_COUNT)
        log_likelihood_0 = _compute_max_log_likelihood(counts, self.elo0)
        log_likelihood_1 = _compute_max_log_likelihood(counts, self.elo1)
        return log_likelihood_1 - log_likelihood_0

    def select_hypothesis(self, pair_counts: Array) -> Hypothesis | None:
        """Return the accepted hypothesis, or None if the test needs more games."""
        ratio = self.compute_log_likelihood_ratio(pair_counts)
        if abs(ratio) < LOG_LIKELIHOOD_RATIO_BOUND:
            return None
        return "H1" if ratio > 0 else "H0"
