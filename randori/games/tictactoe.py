"""Tic-tac-toe on bitboards. Cell (row, column) is bit 3 * row + column."""

import re

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import kernel
from randori.games.drawing import Drawing, convert_bitboards_to_stones
from randori.games.game import Game, square_symmetries
from randori.games.rules import DRAWN, HEADER, LOSS, MOVER, PLY, RESULT, WIN, WON_BY, Rules

CELL_COUNT = 9
LINE_MASKS = (0o007, 0o070, 0o700, 0o111, 0o222, 0o444, 0o421, 0o124)

# State fields: the bitboards of the current player and of the opponent.
CURRENT_MARKS = HEADER
OPPONENT_MARKS = HEADER + 1


@kernel
def _find_winning_cells(marks: int, occupied: int) -> int:
    """Return the bitboard of the empty cells that would complete a line of `marks`."""
    cells = 0
    for line in LINE_MASKS:
        missing = line & ~marks
        if missing & (missing - 1) == 0:  # At most one bit is set.
            cells |= missing
    return cells & ~occupied


@kernel
def apply_action(state: Array, action: int) -> None:
    current_marks = state[CURRENT_MARKS]
    opponent_marks = state[OPPONENT_MARKS]
    if _find_winning_cells(current_marks, current_marks | opponent_marks) >> action & 1:
        state[RESULT] = WON_BY + state[MOVER]
    elif state[PLY] == CELL_COUNT - 1:
        state[RESULT] = DRAWN
    state[CURRENT_MARKS] = opponent_marks
    state[OPPONENT_MARKS] = current_marks | 1 << action
    state[MOVER] ^= 1
    state[PLY] += 1


@kernel
def list_legal_actions(state: Array, actions: Array) -> int:
    count = 0
    for cell in range(CELL_COUNT):
        if not (state[CURRENT_MARKS] | state[OPPONENT_MARKS]) >> cell & 1:
            actions[count] = cell
            count += 1
    return count


@kernel
def encode_observation(state: Array, planes: Array) -> None:
    """Write three planes: the current player's marks, the opponent's marks and the empty cells."""
    for cell in range(CELL_COUNT):
        if state[CURRENT_MARKS] >> cell & 1:
            plane = 0
        elif state[OPPONENT_MARKS] >> cell & 1:
            plane = 1
        else:
            plane = 2
        planes[plane, cell // 3, cell % 3] = 1


@kernel
def prove_immediate_outcomes(state: Array, actions: Array, proofs: Array) -> None:
    occupied = state[CURRENT_MARKS] | state[OPPONENT_MARKS]
    current_wins = _find_winning_cells(state[CURRENT_MARKS], occupied)
    opponent_wins = _find_winning_cells(state[OPPONENT_MARKS], occupied)
    for index in range(len(actions)):
        cell = 1 << actions[index]
        if cell & current_wins:
            proofs[index] = WIN
        elif opponent_wins & ~cell:
            proofs[index] = LOSS


class TicTacToe(Game):
    """Tic-tac-toe. Moves are named by their cells, 1 to 9, row by row from the top left."""

    name = "tictactoe"
    rules = Rules(
        apply_action, list_legal_actions, encode_observation, foresee=prove_immediate_outcomes
    )
    state_size = HEADER + 2
    num_actions = CELL_COUNT
    max_moves = CELL_COUNT
    observation_shape = (3, 3, 3)
    sides = ("X", "O")

    def symmetries(self) -> tuple[Array, Array]:
        return square_symmetries(3, CELL_COUNT)

    def move_name(self, action: int) -> str:
        return str(action + 1)

    def split_moves(self, text: str) -> list[str]:
        return re.findall(r"[^\s,]", text)

    def drawing(self, state: Array) -> Drawing:
        cells = np.arange(CELL_COUNT).reshape(3, 3)
        stones = convert_bitboards_to_stones(
            state[CURRENT_MARKS], state[OPPONENT_MARKS], state[MOVER], cells
        )
        return Drawing("tictactoe", stones, cells, line_length=3)
