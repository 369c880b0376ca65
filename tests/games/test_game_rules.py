"""The games' rules, compared with published counts and with other implementations."""

import numpy as np
import pyspiel
import pytest

from randori.games.connect4 import ConnectFour
from randori.games.gomoku import Gomoku
from randori.games.othello import Othello
from randori.games.rules import LOSS, MOVER, ONGOING, RESULT, UNPROVEN, WIN, get_result_value
from randori.games.tictactoe import TicTacToe
from tests.helpers import list_successors, require_data_file, solve_game


def test_connect4_position_counts_match_tromp_counts():
    counts = np.loadtxt(require_data_file("counts/connect4_positions_per_ply.txt"), dtype=np.int64)[
        :, 1
    ]
    game = ConnectFour()
    states = game.start(1)
    for ply in range(1, 9):
        states = np.unique(list_successors(game, states)[0], axis=0)
        assert len(states) == counts[ply]


def test_tictactoe_has_4520_unfinished_positions_and_is_a_draw():
    states, action_values = solve_game(TicTacToe())
    assert len(states) == 4520
    assert list(action_values[0]) == [0] * 9


@pytest.mark.parametrize(
    ("game", "name"),
    [
        (ConnectFour(), "connect_four"),
        (TicTacToe(), "tic_tac_toe"),
        (Othello(), "othello"),
        (Gomoku(5, 4), "mnk(m=5,n=5,k=4)"),
    ],
)
def test_rules_agree_with_openspiel_over_random_games(game, name, rng):
    reference_game = pyspiel.load_game(name)
    results = set()
    for _ in range(1000):
        reference_state = reference_game.new_initial_state()
        states = game.start(1)
        while not reference_state.is_terminal():
            assert (states[0, RESULT], states[0, MOVER]) == (
                ONGOING,
                reference_state.current_player(),
            )
            assert list(np.flatnonzero(game.legal(states))) == reference_state.legal_actions()
            action = rng.choice(reference_state.legal_actions())
            reference_state.apply_action(action)
            states = game.play(states, [action])
        assert states[0, RESULT] != ONGOING
        assert get_result_value(states[0, RESULT], 0) == reference_state.returns()[0]
        results.add(reference_state.returns()[0])
    assert results == {-1, 0, 1}


def generate_lines_of_four():
    for row, column in np.ndindex(6, 7):
        for row_step, column_step in ((0, 1), (1, 0), (1, 1), (1, -1)):
            if row + 3 * row_step < 6 and 0 <= column + 3 * column_step < 7:
                yield row + row_step * np.arange(4), column + column_step * np.arange(4)


def test_connect4_line_planes_match_enumeration_of_all_69_lines(rng):
    game = ConnectFour("lines")
    for planes in game.observe(game.sample_positions(40, rng)).astype(bool):
        empty = planes[6]
        expected = np.zeros((2, 4, 6, 7), bool)
        for player, parity_rows in enumerate((planes[5], ~planes[5])):
            for cells in generate_lines_of_four():
                is_stone = planes[player][cells]
                is_empty = empty[cells]
                if (is_stone | is_empty).all():
                    is_parity_line = (is_stone | parity_rows[cells]).all()
                    is_parity_win = is_parity_line and is_stone.sum() == 3
                    marks = is_stone.sum() >= 2, is_stone.any(), is_parity_line, is_parity_win
                    for plane, is_marked in enumerate(marks):
                        expected[player, plane][cells] |= is_empty & is_marked
        assert np.array_equal(planes[8:], expected.reshape(8, 6, 7))


def test_connect4_planes_show_stones_and_winning_cells():
    game = ConnectFour()
    planes = game.observe(game.parse_position("27374")[None])[0]
    cells = [[tuple(cell) for cell in np.argwhere(plane)] for plane in planes]
    assert cells[0] == [(0, 6), (1, 6)]
    assert cells[1] == [(0, 1), (0, 2), (0, 3)]
    assert cells[2] == []
    assert cells[3] == [(0, 0), (0, 4)]
    assert cells[4] == [(0, 0), (0, 4), (0, 5), (1, 1), (1, 2), (1, 3), (2, 6)]


def test_othello_perft_matches_bik_counts():
    counts = dict(np.loadtxt(require_data_file("counts/othello_perft.txt"), dtype=np.int64))
    game = Othello()
    finished_count = 0
    states = game.start(1)
    for depth in range(1, 10):
        finished_count += np.count_nonzero(states[:, RESULT] != ONGOING)
        states = list_successors(game, states)[0]
        assert len(states) + finished_count == counts[depth]


def test_othello_transcript_may_omit_passes():
    game = Othello()
    expected_state = game.parse_position("d3 c3 b3 b2 f5 a3 a1 c1 pass e3")
    assert np.array_equal(game.parse_position("D3C3B3B2F5A3A1C1E3"), expected_state)


def test_gomoku_line_longer_than_five_wins():
    state = Gomoku(15, 5).parse_position("a1 a3 b1 b3 c1 c3 e1 e4 f1 f4 d1")
    assert get_result_value(state[RESULT], 0) == 1


def test_othello_proves_win_and_loss_in_shortest_wipe_out():
    game = Othello()
    move_names = ["d3", "c3", "b3", "d2", "e1", "d6", "d7", "e3", "f4"]
    for ply, expected_proof in ((8, WIN), (7, LOSS)):
        proofs = np.int8([UNPROVEN])
        action = np.int16([game.parse_move(move_names[ply])])
        game.rules.foresee(game.parse_position(" ".join(move_names[:ply])), action, proofs)
        assert proofs[0] == expected_proof
