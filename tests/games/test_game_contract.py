"""Properties that every game must satisfy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from randori.games.connect4 import ConnectFour
from randori.games.contract import check_game
from randori.games.go.game import Go
from randori.games.gomoku import Gomoku
from randori.games.othello import Othello
from randori.games.rules import (
    DRAW,
    DRAWN,
    LOSS,
    MOVER,
    ONGOING,
    RESULT,
    UNPROVEN,
    WIN,
    WON_BY,
)
from randori.games.tictactoe import TicTacToe
from tests.helpers import list_successors
from tests.toy_games import SecondMoveWins

GAMES = [
    TicTacToe(),
    ConnectFour(),
    ConnectFour("stones"),
    ConnectFour("lines"),
    Othello(),
    Gomoku(6, 4),
    Gomoku(15, 5),
    Go(5, planes="history"),
    Go(6, planes="basic"),
    Go(7, planes="alphago"),
    Go(9, komi_spread=3),
    SecondMoveWins(),
]

pytestmark = pytest.mark.parametrize("game", GAMES, ids=lambda game: game.name)
with_random_seeds = given(seed=st.integers(0, 2**32))


def play_random_game(game, seed):
    """Return the states from the start to the end, and the actions between them."""
    rng = np.random.default_rng(seed)
    states = [game.start(1)]
    actions = []
    while states[-1][0, RESULT] == ONGOING:
        assert len(actions) < game.max_moves
        actions.append(rng.choice(np.flatnonzero(game.legal(states[-1]))))
        states.append(game.play(states[-1], actions[-1:]))
    return np.concatenate(states), np.array(actions)


def test_game_satisfies_contract(game, rng):
    assert min(check_game(game, games=20, seconds=1, rng=rng).lengths) > 0


@with_random_seeds
def test_replay_reproduces_states(game, seed):
    states, actions = play_random_game(game, seed)
    replayed = game.replay(game.start(1), np.array([len(actions)]), actions)
    assert np.array_equal(replayed, states[:-1])


@with_random_seeds
def test_observation_under_symmetry_equals_observation_of_transformed_game(game, seed):
    states, actions = play_random_game(game, seed)
    result = states[-1, RESULT]
    states = states[:-1]
    for symmetry, action_map in enumerate(game.action_maps):
        final_state = game.start(1)
        transformed_states = game.replay(final_state, np.array([len(actions)]), action_map[actions])
        assert final_state[0, RESULT] == result
        assert np.array_equal(game.legal(transformed_states)[:, action_map], game.legal(states))
        transformed_planes = game.observe(states, np.full(len(states), symmetry))
        assert np.array_equal(game.observe(transformed_states), transformed_planes)


def test_states_with_equal_keys_have_equal_planes(game, rng):
    states = game.sample_positions(3000, rng)
    planes_by_key = {}
    for state, planes in zip(states, game.observe(states), strict=True):
        assert np.array_equal(planes_by_key.setdefault(game.rules.key(state), planes), planes)


@with_random_seeds
def test_immediate_outcome_proofs_match_actual_results(game, seed):
    for state in play_random_game(game, seed)[0][:-1]:
        next_states, _, actions = list_successors(game, state[None])
        proofs = np.full(len(actions), UNPROVEN, np.int8)
        game.rules.foresee(state, actions.astype(np.int16), proofs)
        assert (next_states[proofs == WIN, RESULT] == WON_BY + state[MOVER]).all()
        assert (next_states[proofs == DRAW, RESULT] == DRAWN).all()
        for lost_state in next_states[proofs == LOSS]:
            reply_results = list_successors(game, lost_state[None])[0][:, RESULT]
            assert WON_BY + 1 - state[MOVER] in reply_results


@with_random_seeds
def test_notation_round_trips(game, seed):
    states, actions = play_random_game(game, seed)
    move_names = " ".join(game.move_name(action) for action in actions)
    assert np.array_equal(game.parse_position(move_names), states[-1])
    assert np.array_equal(game.parse_position(move_names.upper()), states[-1])


def test_random_openings_never_finish_a_game(game, rng):
    states = game.start(50)
    game.play_openings(states, np.full(50, game.max_moves), rng)
    assert (states[:, RESULT] == ONGOING).all()
