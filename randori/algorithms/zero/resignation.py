"""Tunes the value below which self-play resigns, from the games with resignation disabled."""

import numpy as np

from randori.core.arrays import Array, Arrays, Metrics

THRESHOLD_KEY = "resign_threshold"  # In the broadcast weights and in the metrics.
NEVER_RESIGN = -2.0  # A threshold below every value.
CANDIDATE_THRESHOLDS = np.linspace(-1, -0.3, 141)
HISTORY_LENGTH = 400  # In games.
MIN_RESIGNATION_COUNT = 30


class ResignationTuner:
    """An estimator of the highest threshold whose false positive rate is below a limit.

    Each game is summarised by two minimum values: over both players, and over those that did not
    lose. It would have been resigned if the first is below the threshold, and wrongly if the
    second is.
    """

    def __init__(self, max_wrong_fraction: float) -> None:
        self.threshold = NEVER_RESIGN
        self._max_wrong_fraction = max_wrong_fraction
        self._min_values = np.zeros((0, 2), np.float32)  # [games, 2]
        self._wrong_flags = np.zeros(0, np.bool_)  # [games that would have been resigned]

    def add_games(self, min_values: Array) -> None:
        """Measures the current threshold on the unseen `min_values` [n, 2], and then refits it."""
        is_resigned, is_wrong = (min_values < self.threshold).T
        wrong_flags = np.concatenate([self._wrong_flags, is_wrong[is_resigned]])
        self._wrong_flags = wrong_flags[-HISTORY_LENGTH:]
        self._min_values = np.concatenate([self._min_values, min_values])[-HISTORY_LENGTH:]

        is_below = self._min_values[:, :, None] < CANDIDATE_THRESHOLDS
        resigned_counts, wrong_counts = is_below.sum(axis=0)
        # A margin of one standard error offsets the bias of selecting among many thresholds.
        wrong_bounds = wrong_counts + np.sqrt(wrong_counts + 1)
        is_safe = wrong_bounds < self._max_wrong_fraction * resigned_counts
        is_safe &= resigned_counts >= MIN_RESIGNATION_COUNT
        self.threshold = float(CANDIDATE_THRESHOLDS[is_safe].max(initial=NEVER_RESIGN))

    def get_metrics(self) -> Metrics:
        metrics = {THRESHOLD_KEY: max(self.threshold, -1.0)}
        if len(self._wrong_flags):
            metrics["wrong_resignations"] = float(self._wrong_flags.mean())
        return metrics

    def get_state(self) -> Arrays:
        return {
            "lows": self._min_values,
            "verdicts": self._wrong_flags,
            "threshold": np.array(self.threshold),
        }

    def set_state(self, state: Arrays) -> None:
        self._min_values = state["lows"]
        self._wrong_flags = state["verdicts"]
        self.threshold = state["threshold"].item()
