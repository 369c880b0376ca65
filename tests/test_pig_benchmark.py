"""Pig's optimal policy, and the win rates that are measured against it."""

import numpy as np
import pytest

from benchmarks.pig import HOLD, ROLL, compute_action_values, measure_win_rate
from examples.pig import Pig
from randori.arena.player import Player, create_output_from_actions
from randori.games.object_game import create_game


class RulePlayer(Player):
    """A player that applies `select_action` to each `Pig` position."""

    def __init__(self, goal, select_action):
        self.game = create_game(Pig, goal=goal)
        self._select_action = select_action

    def select_actions(self, states, moves=None):
        actions = [self._select_action(self.game.get_object(state)) for state in states]
        return create_output_from_actions(np.array(actions), 2)


def test_first_player_wins_as_often_as_neller_and_presser_report():
    assert compute_action_values(100)[0, 0, 0, ROLL] == pytest.approx(0.5306, abs=5e-5)


def test_value_of_game_to_two_matches_hand_calculation():
    # Any face but 1 wins, so p = 5/6 + (1 - p) / 6.
    assert compute_action_values(2)[0, 0, 0, ROLL] == pytest.approx(6 / 7)


def test_optimal_player_has_expected_win_rate_of_one_half(rng):
    policy = compute_action_values(30).argmax(axis=-1)
    player = RulePlayer(
        30, lambda pig: policy[pig.totals[pig.player], pig.totals[1 - pig.player], pig.turn_total]
    )
    rate = measure_win_rate(player, 200, rng)
    assert (rate.expected, rate.expected_error) == (0.5, 0)
    assert rate.observed == pytest.approx(0.5, abs=4 * rate.observed_error)


def test_expected_win_rate_agrees_with_observed_and_has_smaller_error(rng):
    player = RulePlayer(30, lambda pig: HOLD if pig.turn_total >= 8 else ROLL)
    rate = measure_win_rate(player, 3000, rng)
    assert rate.expected < 0.45
    assert rate.expected == pytest.approx(rate.observed, abs=3 * rate.observed_error)
    assert rate.expected_error < rate.observed_error / 2
