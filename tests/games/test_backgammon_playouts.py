"""The compiled playouts of `openspiel:backgammon`, checked against OpenSpiel's rules."""

import numpy as np
import pytest

from randori.games.openspiel import backgammon

pyspiel = pytest.importorskip("pyspiel")


def generate_turns(rng):
    """Yield each position of a random game that has a player to move."""
    state = pyspiel.load_game("backgammon").new_initial_state()
    while not state.is_terminal():
        if not state.is_chance_node():
            yield state.clone()
        state.apply_action(rng.choice(state.legal_actions()))


def list_boards_after_plays(state):
    board, *dice = backgammon.read_position(state)
    player = state.current_player()
    points = np.zeros((2, backgammon.BAR), np.int64)
    plays = np.zeros((backgammon.MAX_PLAYS, 3), np.int64)
    play_count = backgammon.list_plays(board, player, max(dice), min(dice), points, plays)
    next_boards = []
    for die, first_point, second_point in plays[:play_count]:
        next_boards.append(board.copy())
        backgammon.move_checker(next_boards[-1], player, first_point, die)
        if second_point != backgammon.NO_POINT:
            backgammon.move_checker(next_boards[-1], player, second_point, sum(dice) - die)
    return next_boards or [board]  # OpenSpiel has an action for passing.


def test_plays_correspond_one_to_one_to_openspiels_actions(rng):
    for _ in range(10):
        for state in generate_turns(rng):
            children = [state.child(action) for action in state.legal_actions()]
            expected_boards = [backgammon.read_position(child)[0] for child in children]
            assert sorted(
                board[:, 1:].tolist() for board in list_boards_after_plays(state)
            ) == sorted(board[:, 1:].tolist() for board in expected_boards)


def test_win_rate_matches_openspiels_random_play(rng):
    bots = [pyspiel.make_uniform_random_bot(player, player) for player in (0, 1)]
    rng_state = np.zeros(1, np.uint64)
    win_rates = []
    for _ in range(4):
        state = list(generate_turns(rng))[-30]
        wins = [backgammon.run_playout(state.clone(), rng_state)[0] > 0 for _ in range(1000)]
        returns = [pyspiel.evaluate_bots(state.clone(), bots, seed)[0] for seed in range(500)]
        assert np.mean(wins) == pytest.approx(np.mean(np.array(returns) > 0), abs=0.08)
        win_rates.append(np.mean(wins))
    assert any(0.05 < win_rate < 0.95 for win_rate in win_rates)
