"""95% confidence intervals for the means of games and episodes.

The games of one opening share their first moves or their dice, so they form a cluster of correlated
observations. Only the clusters are independent.
"""

import math
from typing import NamedTuple

import numpy as np

from randori.core.arrays import Array


class MeanEstimate(NamedTuple):
    """A sample mean and its precision."""

    mean: float
    standard_error: float  # NaN with fewer than two clusters.
    cluster_count: int

    @property
    def critical_value(self) -> float:
        from scipy.special import stdtrit  # SciPy is slow to import, and few matches need it.

        return float(stdtrit(self.cluster_count - 1, 0.975))

    @property
    def interval(self) -> list[float] | None:
        """Student's interval, or None with fewer than two clusters."""
        if self.cluster_count < 2:
            return None
        half_width = self.critical_value * self.standard_error
        return [self.mean - half_width, self.mean + half_width]


def estimate_mean(values: Array, cluster_indices: Array | None = None) -> MeanEstimate:
    """Estimate the mean of `values` [n]. By default, each value is a cluster of its own."""
    if cluster_indices is None:
        cluster_indices = np.arange(len(values))
    mean = float(values.mean())
    cluster_count = len(np.unique(cluster_indices))
    if cluster_count < 2:
        return MeanEstimate(mean, math.nan, cluster_count)
    residuals = np.bincount(cluster_indices, values - mean)
    variance = residuals @ residuals * cluster_count / (cluster_count - 1) / len(values) ** 2
    return MeanEstimate(mean, math.sqrt(variance), cluster_count)


def compute_mean_interval(sample: Array) -> list[float] | None:
    """Return Student's interval for the mean of independent values."""
    return estimate_mean(sample).interval


def compute_wilson_interval(
    fraction: float, sample_size: float, critical_value: float
) -> tuple[float, float]:
    correction = critical_value**2 / sample_size
    centre = (fraction + correction / 2) / (1 + correction)
    variance = (fraction * (1 - fraction) + correction / 4) / sample_size
    half_width = critical_value * math.sqrt(variance) / (1 + correction)
    return max(0.0, centre - half_width), min(1.0, centre + half_width)


def compute_fraction_interval(estimate: MeanEstimate, game_count: int) -> list[float] | None:
    """Return Wilson's interval for a mean of values in [0, 1], at their effective sample size.

    That size is at most `game_count`. If all values are 0 or all are 1, it is the cluster count.
    """
    if estimate.cluster_count < 2:
        return None
    bernoulli_variance = estimate.mean * (1 - estimate.mean)
    sample_size = float(estimate.cluster_count)
    if bernoulli_variance > 0:
        min_variance = bernoulli_variance / game_count
        sample_size = bernoulli_variance / max(estimate.standard_error**2, min_variance)
    return list(compute_wilson_interval(estimate.mean, sample_size, estimate.critical_value))
