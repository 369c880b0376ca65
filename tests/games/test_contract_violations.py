"""`check_game` on array-API games with chance, scores and other numbers of players."""

import numpy as np
import pytest
import torch

from randori.games import CHANCE, MOVER, PLY, RESULT, SCORED, SCORES, WON_BY, Game, Rules, add_score
from randori.games.contract import BrokenGameError, check_game
from tests.toy_games import Collector, DiceRace, ThreePlayerNim

COIN = SCORES + 3


def play(state, action):
    state[PLY] += 1
    if state[MOVER] == CHANCE:
        state[COIN] = action
        state[MOVER] = state[PLY] // 2
        return
    add_score(state, state[MOVER], float(action == state[COIN]))
    state[MOVER] = CHANCE
    if state[PLY] == 6:
        state[RESULT] = SCORED


def list_both_sides(state, actions):
    actions[:2] = 0, 1
    return 2


def observe(state, planes):
    planes[0, 0, state[COIN]] = 1


class CallTheCoin(Game):
    """Each of three players sees a coin, and scores 1 for naming its side."""

    rules = Rules(play, list_both_sides, observe)
    player_count = 3
    has_scores = True
    state_size = COIN + 1
    num_actions = num_outcomes = 2
    max_moves = 6
    observation_shape = (1, 1, 2)

    def start(self, count, variants=None):
        states = super().start(count, variants)
        states[:, MOVER] = CHANCE
        return states

    def symmetries(self):
        return np.array([[0, 1], [1, 0]]), np.array([[0, 1], [1, 0]])


def overwrite_field(index, value):
    def play_and_overwrite(state, action):
        play(state, action)
        state[index] = value

    return {"rules": CallTheCoin.rules._replace(play=play_and_overwrite)}


def set_probabilities(*values):
    def write_probabilities(state, outcomes, probabilities):
        probabilities[:] = values

    return {"rules": CallTheCoin.rules._replace(chance=write_probabilities)}


@pytest.mark.parametrize("game_class", [CallTheCoin, Collector, DiceRace, ThreePlayerNim])
def test_valid_game_satisfies_contract(game_class, rng):
    assert len(check_game(game_class(), 20, 60, rng).lengths) == 20


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (set_probabilities(0.5, 0.4), "sum to 0.9, not to 1, at the start"),
        (set_probabilities(1.5, -0.5), "negative or NaN"),
        (overwrite_field(MOVER, 3), r"state\[MOVER\] at 0 to 2"),
        (overwrite_field(RESULT, WON_BY), "ONGOING or SCORED"),
        (overwrite_field(SCORES, 5), "write finite scores with add_score"),
        ({"num_outcomes": 1}, "an outcome out of bounds"),
        ({"num_outcomes": 0}, "at CHANCE if num_outcomes is set"),
        ({"has_scores": False}, "has_scores must be set"),
        ({"player_count": 9}, "player_count must be 1 to 8"),
        ({"state_size": SCORES + 2}, "SCORES \\+ player_count"),
        ({"outcome_name": lambda self, outcome: "coin"}, "of outcome 1 must be unique"),
        ({"symmetries": lambda self: ([[0, 1], [1, 0]], [[0, 1], [0, 1]])}, "symmetry 1 is false"),
        ({"has_hidden_information": True, "show_to": lambda *_: None}, "view must be a str"),
    ],
)
def test_violation_is_reported(members, message, rng):
    with pytest.raises(BrokenGameError, match=message):
        check_game(type("Broken", (CallTheCoin,), members)(), 20, 60, rng)


def test_integer_score_is_reported_while_subnormals_are_flushed(rng):
    game = type("Broken", (CallTheCoin,), overwrite_field(SCORES, 5))()
    torch.set_flush_denormal(True)
    with pytest.raises(BrokenGameError, match="write finite scores with add_score"):
        check_game(game, 20, 60, rng)
