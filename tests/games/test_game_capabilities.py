"""The optional parts of the `Game` interface."""

import msgspec
import numpy as np
import pytest

from randori.core.errors import RandoriError
from randori.games.capabilities import GameResult
from randori.games.connect4 import ConnectFour
from randori.games.go.game import Go
from randori.games.gomoku import Gomoku
from randori.games.history import MoveHistory
from randori.games.rules import MOVER
from randori.games.tictactoe import TicTacToe


def test_game_without_territory_has_no_owners_and_no_lead():
    game = TicTacToe()
    owners, leads = game.territory(game.start(3))
    assert owners.shape == (3, 0)
    assert leads.tolist() == [0, 0, 0]


def test_has_territory_without_method_raises_error():
    class IncompleteGame(TicTacToe):
        has_territory = True

    game = IncompleteGame()
    with pytest.raises(RandoriError, match="does not define territory"):
        game.territory(game.start(1))


def test_go_history_allows_setup_stones_and_moves_out_of_turn():
    game = Go(5)
    history = MoveHistory(moves=[(1, 12), (1, 13)], setup=[(0, 0), (0, 1)], score_offset=2.5)
    states = game.replay_history(history)
    assert [state[MOVER] for state in states] == [1, 0, 0]
    assert np.flatnonzero(game.get_stones(states[-1])).tolist() == [0, 1, 12, 13]
    assert game.referee.score_position(states[-1]).lead == -2.5


@pytest.mark.parametrize(
    ("history", "message"),
    [
        (MoveHistory(setup=[(0, 0), (1, 0)]), "set up at A1"),
        (MoveHistory(setup=[(0, 25)]), "set up at pass"),
        (MoveHistory(moves=[(0, 0), (1, 0)]), "illegal move"),
        (MoveHistory(moves=[(0, 26)]), "not a move of go5"),
    ],
)
def test_invalid_go_history_raises_error(history, message):
    with pytest.raises(RandoriError, match=message):
        Go(5).replay_history(history)


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (GameResult("score", 1, -2.5), b"RE[W+2.5]"),
        (GameResult("score", None, 0.0), b"RE[0]"),
        (GameResult("resignation", 0), b"RE[B+R]"),
        (GameResult("score", 0), b"RE[B+]"),
        (GameResult("illegal_move"), b"RE[Void]"),
    ],
)
def test_go_record_format_round_trips_history_and_writes_result(result, expected):
    record_format = Go(5).record_format
    history = MoveHistory(moves=[(1, 12), (0, 25)], setup=[(0, 0)], score_offset=2.5)
    data = record_format.encode_game(history, ["a", "b"], result)
    assert expected in data
    assert msgspec.structs.replace(record_format.decode_game(data), properties={}) == history


@pytest.mark.parametrize(
    ("game", "line", "expected_cells"),
    [
        (TicTacToe(), "1425", []),
        (TicTacToe(), "31527", [[0, 2], [1, 1], [2, 0]]),
        (ConnectFour(), "1212121", [[2, 0], [3, 0], [4, 0], [5, 0]]),
        (Gomoku(5, 3), "a5 a1 b4 c1 d2 e5 c3", [[0, 0], [1, 1], [2, 2], [3, 3]]),
    ],
)
def test_drawing_finds_every_stone_of_a_winning_line(game, line, expected_cells):
    winning_cells = game.drawing(game.parse_position(line)).find_winning_cells()
    assert np.argwhere(winning_cells).tolist() == expected_cells
