"""The training Elo, on simulated matches between players whose true ratings are known."""

import numpy as np
import pytest

from randori.arena.elo_ladder import (
    EloAnchor,
    MatchScore,
    Rating,
    fit_ratings_with_anchor,
    rate_weights,
)

GAME_COUNT = 32


def simulate_ratings(true_elos, rng, anchor=None):
    """Return the logged Elo of each player. A player's weights hold its true Elo."""
    logged_elos = []
    for true_elo in true_elos:

        def play_opponent(opponent, true_elo=true_elo):
            difference = true_elo - (opponent["elo"] if opponent else 0)
            win_rate = 1 / (1 + 10 ** (-difference / 400))
            return MatchScore(rng.binomial(GAME_COUNT, win_rate), GAME_COUNT)

        elo, anchor = rate_weights({"elo": true_elo}, play_opponent(None), anchor, play_opponent)
        logged_elos.append(elo)
    return np.array(logged_elos)


def test_consistent_results_give_hand_computed_ratings():
    # Odds of 9:1 against the fixed opponent, and of 3:1 against an anchor that itself has 3:1.
    anchor_elo = 400 * np.log10(3)
    rating, anchor_rating = fit_ratings_with_anchor(
        MatchScore(90, 100), MatchScore(74.5, 99), Rating(anchor_elo, 100)
    )
    assert (rating.elo, anchor_rating.elo) == pytest.approx((2 * anchor_elo, anchor_elo))
    assert anchor_rating.deviation < 100


def test_fixed_opponent_corrects_overrated_anchor(rng):
    logged_elos = simulate_ratings([200] * 20, rng, EloAnchor({"elo": 200}, 600))
    assert logged_elos[10:].mean() == pytest.approx(200, abs=50)


def test_rating_does_not_drift_over_many_anchors(rng):
    true_elos = np.linspace(0, 1200, 60)
    errors = [(simulate_ratings(true_elos, rng) - true_elos)[-10:].mean() for _ in range(20)]
    assert abs(np.mean(errors)) < 60


def test_rating_does_not_decay_while_fixed_opponent_loses_every_game(rng):
    logged_elos = simulate_ratings([2000] * 100, rng, EloAnchor({"elo": 2000}, 2000))
    assert logged_elos[-30:].mean() == pytest.approx(2000, abs=40)
