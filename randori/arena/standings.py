"""Each player's share of the wins and mean score, for a game with any number of players."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from randori.arena.intervals import MeanEstimate, compute_fraction_interval, estimate_mean
from randori.core.arrays import Array

MIN_RELATIVE_ERROR = 1e-12  # A smaller standard error is due to rounding.


class MatchReturns(NamedTuple):
    """The returns of one match. A player's index may occur for several seats."""

    player_indices: tuple[int, ...]
    returns: Array  # float64 [games, player_count], in the order of `player_indices`; NaN if void.


class Standing(NamedTuple):
    """One player's results, for each seat that it occupied."""

    game_count: int
    mean_score: MeanEstimate
    win_share: MeanEstimate | None  # None in a one-player game.

    def summarize(self) -> dict[str, Any]:
        summary = {"games": self.game_count} | summarize_mean("mean_score", self.mean_score)
        if self.win_share:
            summary["win_share"] = self.win_share.mean
            summary["win_share_interval"] = compute_fraction_interval(
                self.win_share, self.game_count
            )
        return summary


def compute_win_shares(returns: Array) -> Array:
    """Divide one win equally among the players with the highest of `returns` [n, players]."""
    is_highest = returns == returns.max(axis=1, keepdims=True)
    win_shares: Array = is_highest / is_highest.sum(axis=1, keepdims=True)
    return win_shares


def summarize_mean(key: str, estimate: MeanEstimate) -> dict[str, Any]:
    """A sample without any variation gets no interval, since it cannot bound a rare result."""
    has_variation = estimate.standard_error > MIN_RELATIVE_ERROR * math.fabs(estimate.mean)
    return {key: estimate.mean, f"{key}_interval": estimate.interval if has_variation else None}


def compute_standing(player_index: int, matches: Sequence[MatchReturns]) -> Standing:
    """Pool the games of one player in `matches`, which all start from the same openings."""
    player_count = len(matches[0].player_indices)
    scores, win_shares, opening_indices = [], [], []
    game_count = 0
    for player_indices, returns in matches:
        columns = np.flatnonzero(np.equal(player_indices, player_index))
        if not len(columns):
            continue
        game_indices = np.flatnonzero(~np.isnan(returns[:, 0]))
        game_count += len(game_indices)
        scores.append(returns[game_indices][:, columns].ravel())
        win_shares.append(compute_win_shares(returns[game_indices])[:, columns].ravel())
        opening_indices.append((game_indices // player_count).repeat(len(columns)))
    cluster_indices = np.concatenate(opening_indices)
    mean_score = estimate_mean(np.concatenate(scores), cluster_indices)
    win_share = estimate_mean(np.concatenate(win_shares), cluster_indices)
    return Standing(game_count, mean_score, win_share if player_count > 1 else None)
