"""The benchmark of the two game APIs compares the same game."""

import numpy as np

from benchmarks.game_apis import KalahState
from examples.kalah import Kalah
from randori.games import ONGOING, RESULT


def test_kalah_is_the_same_game_in_both_apis(rng):
    game = Kalah()
    for _ in range(20):
        position = KalahState()
        state = game.start(1)
        while not position.is_terminal():
            assert state[0, RESULT] == ONGOING
            assert np.flatnonzero(game.legal(state)).tolist() == position.list_legal_moves()
            assert np.allclose(game.observe(state)[0], position.get_observation(position.player))
            action = rng.choice(position.list_legal_moves())
            position.play_move(action)
            state = game.play(state, [action])
        expected_returns = {None: [0, 0], 0: [1, -1], 1: [-1, 1]}[position.get_winner()]
        assert game.get_returns(state)[0].tolist() == expected_returns
