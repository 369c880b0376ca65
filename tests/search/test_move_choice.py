"""A player's choice among searched moves: lower bounds, the lead, and passes in a lost game."""

import re

import numpy as np
import pytest

from randori.games.go.game import Go
from randori.games.rules import MOVER
from randori.gtp.analysis import format_analysis
from randori.search.search import StateInferenceFunction
from tests.search.test_search import (
    CONNECT4,
    FIRST_TREE,
    create_constant_inference,
    create_search,
)

GO5 = Go(size=5, komi=0.5)
CENTRE = 12


@pytest.mark.parametrize(
    ("confidence_scale", "second_visits", "second_value", "expected_action"),
    [
        (0.0, 25, 0.9, 0),
        (1.5, 25, 0.36, 1),  # 0.36 − 1.5 / 5 exceeds 0.2 − 1.5 / 10.
        (1.5, 25, 0.34, 0),
        (1.5, 16, 0.9, 0),  # It has under a fifth of the most visits.
    ],
)
def test_move_has_the_highest_lower_bound(
    confidence_scale, second_visits, second_value, expected_action
):
    inference = create_constant_inference([0] * 7)
    search = create_search(CONNECT4, inference, simulations=1, confidence_scale=confidence_scale)
    search.search_states(CONNECT4.start(1))
    edges = search.get_edges(0)
    edges["visits"] = 100, second_visits, 0, 0, 0, 0, 0
    edges["value_sum"] = 20, second_visits * second_value, 0, 0, 0, 0, 0
    assert search.get_policy_output(FIRST_TREE).actions == [expected_action]


def test_lz_analyze_lists_the_selected_move_before_the_most_visited():
    search = create_search(GO5, create_constant_inference([0] * 26), simulations=1)
    search.search_states(GO5.start(1))
    edges = search.get_edges(0)
    edges["visits"] = 0
    edges["visits"][:3] = 100, 30, 25
    edges["value_sum"][:3] = 20, 0, 20
    assert re.findall(r"visits (\d+)", format_analysis(GO5, search)) == ["25", "100", "30"]


class CentreLead(StateInferenceFunction):
    """Black always has `value`. Black's lead is 3 board widths, or 4 with a stone on the centre."""

    def __init__(self, value):
        self._value = value

    def __call__(self, states):
        signs = 1 - 2 * states[:, MOVER]
        leads = np.array([3 + (GO5.get_stones(state)[CENTRE] == 1) for state in states])
        values = np.column_stack([self._value * signs, leads * signs]).astype(np.float32)
        return np.zeros((len(states), GO5.num_actions), np.float32), values


@pytest.mark.parametrize("value", [0.8, -0.8])
def test_lead_separates_moves_of_equal_value(value):
    settings = {"simulations": 26, "first_play_penalty": 0.0, "exploration": 100.0}
    search = create_search(GO5, CentreLead(value), lead_utility=0.1, **settings)
    output = search.search_states(GO5.start(1))
    assert output.actions == [CENTRE]
    assert output.action_values[0] == pytest.approx(value + 0.1 * np.tanh(1))
    assert output.values[0] == pytest.approx(value + 0.1 * np.tanh(1) / 26)


def test_lead_never_takes_a_value_past_a_win():
    search = create_search(GO5, CentreLead(1.0), lead_utility=0.1, simulations=26, exploration=100)
    assert search.search_states(GO5.start(1)).action_values == [1]
    assert max(variation.value for variation in search.list_principal_variations(0)) == 1


@pytest.mark.parametrize(
    ("lead_utility", "inference"),
    [(0.0, CentreLead(0.5)), (0.1, create_constant_inference([0] * 26, 0.5))],
)
def test_lead_needs_both_a_utility_and_a_network_that_predicts_it(lead_utility, inference):
    search = create_search(
        GO5, inference, lead_utility=lead_utility, simulations=26, exploration=100
    )
    search.search_states(GO5.start(1))
    assert {abs(variation.value) for variation in search.list_principal_variations(0)} == {0.5}


@pytest.mark.parametrize(
    ("moves", "selected_move", "value", "expected_move"),
    [
        ("C3 pass", "D4", -0.99, "pass"),
        ("C3 pass", "D4", -0.9, "D4"),
        ("C3 E5", "D4", -0.99, "D4"),
        ("A2 E5 B1 E4 B2 E3", "A1", -0.99, "pass"),  # A1 is Black's eye.
        ("A2 E5 B1 E4 B2 E3", "A1", 0.0, "A1"),
    ],
)
def test_lost_go_player_passes_and_retains_its_eyes(moves, selected_move, value, expected_move):
    state = GO5.parse_position(moves)
    actions = np.array([GO5.parse_at(state, selected_move)])
    (action,) = GO5.concede_lost_games(state[None], actions, np.array([value]))
    assert GO5.move_name(action) == expected_move
