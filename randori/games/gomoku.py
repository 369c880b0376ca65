"""Free-style Gomoku: a line of at least `line` stones wins."""

import re
import string
from typing import Annotated

import numpy as np
from msgspec import Meta

from randori.core.arrays import Array
from randori.core.jit import accessor, inline_kernel, kernel, sample_integer
from randori.games.drawing import Drawing, create_square_drawing
from randori.games.game import Game, square_symmetries
from randori.games.rules import DRAWN, HEADER, LOSS, MOVER, PLY, RESULT, WIN, WON_BY, Rules

# State fields.
SIZE = HEADER
LINE_LENGTH = HEADER + 1  # The number of stones in a winning line.
CELLS = HEADER + 2  # The cells start here, one byte each.

# A cell's flags for player 0. Those for player 1 are shifted left by one bit.
STONE = 1
WINNING = 4  # A stone on this empty cell would win.
OCCUPIED = 3  # The mask of both players' STONE flags.

# Steps as (row, column).
DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1), (0, -1), (-1, 0), (-1, -1), (-1, 1))


@accessor
def _get_cells(state: Array) -> Array:
    return state[CELLS:].view(np.uint8)


@inline_kernel
def _count_consecutive_stones(
    cells: Array, size: int, row: int, column: int, row_step: int, column_step: int, stone: int
) -> int:
    """Count the consecutive cells equal to `stone` that follow (row, column) in one direction."""
    count = 0
    row += row_step
    column += column_step
    while 0 <= row < size and 0 <= column < size and cells[row * size + column] == stone:
        count += 1
        row += row_step
        column += column_step
    return count


@kernel
def apply_action(state: Array, action: int) -> None:
    cells = _get_cells(state)
    size = state[SIZE]
    player = state[MOVER]
    if cells[action] & WINNING << player:
        state[RESULT] = WON_BY + player
    elif state[PLY] + 1 == size * size:
        state[RESULT] = DRAWN
    stone = STONE << player
    cells[action] = stone
    row, column = divmod(action, size)
    for row_step, column_step in DIRECTIONS:
        # Only the cell at the end of a run through the new stone can have become a winning one.
        end_distance = 1 + _count_consecutive_stones(
            cells, size, row, column, row_step, column_step, stone
        )
        end_row = row + end_distance * row_step
        end_column = column + end_distance * column_step
        end_cell = end_row * size + end_column
        if 0 <= end_row < size and 0 <= end_column < size and not cells[end_cell] & OCCUPIED:
            count_behind = end_distance + _count_consecutive_stones(
                cells, size, row, column, -row_step, -column_step, stone
            )
            count_ahead = _count_consecutive_stones(
                cells, size, end_row, end_column, row_step, column_step, stone
            )
            if count_behind + 1 + count_ahead >= state[LINE_LENGTH]:
                cells[end_cell] |= WINNING << player
    state[MOVER] ^= 1
    state[PLY] += 1


@kernel
def list_legal_actions(state: Array, actions: Array) -> int:
    cells = _get_cells(state)
    count = 0
    for cell in range(state[SIZE] ** 2):
        if not cells[cell] & OCCUPIED:
            actions[count] = cell
            count += 1
    return count


@kernel
def sample_playout_action(state: Array, rng_state: Array) -> int:
    while True:
        cell = sample_integer(rng_state, state[SIZE] ** 2)
        if not _get_cells(state)[cell] & OCCUPIED:
            return int(cell)


@kernel
def encode_observation(state: Array, planes: Array) -> None:
    """Write five planes: both players' stones, both players' winning cells, and ones."""
    cells = _get_cells(state)
    size = state[SIZE]
    player = state[MOVER]
    flags = STONE << player, STONE << 1 - player, WINNING << player, WINNING << 1 - player
    for row in range(size):
        for column in range(size):
            for plane in range(len(flags)):
                planes[plane, row, column] = cells[row * size + column] & flags[plane] != 0
            planes[len(flags), row, column] = 1


@kernel
def prove_immediate_outcomes(state: Array, actions: Array, proofs: Array) -> None:
    cells = _get_cells(state)
    current_win_flag = WINNING << state[MOVER]
    opponent_win_flag = WINNING << 1 - state[MOVER]
    threat_count = 0
    for action in actions:
        threat_count += cells[action] & opponent_win_flag != 0
    for index in range(len(actions)):
        flags = cells[actions[index]]
        blocked_count = int(flags & opponent_win_flag != 0)
        if flags & current_win_flag:
            proofs[index] = WIN
        elif threat_count > blocked_count:
            proofs[index] = LOSS


class Gomoku(Game):
    """Gomoku. Moves are named by column letter and row number, such as h8. No letter is skipped."""

    rules = Rules(
        apply_action,
        list_legal_actions,
        encode_observation,
        foresee=prove_immediate_outcomes,
        playout_move=sample_playout_action,
    )
    cells_are_actions = True
    sides = ("Black", "White")

    def __init__(
        self, size: Annotated[int, Meta(ge=3, le=26)], line: Annotated[int, Meta(ge=2)]
    ) -> None:
        if line > size:
            raise ValueError(f"line must be at most size ({size}), got {line}")
        self.name = "gomoku" if (size, line) == (15, 5) else f"gomoku ({line} on {size}x{size})"
        self.size = size
        self.line = line
        self.num_actions = size * size
        self.max_moves = size * size
        self.state_size = CELLS + (size * size + 7) // 8
        self.observation_shape = 5, size, size

    def start(self, count: int, variants: Array | None = None) -> Array:
        states = super().start(count)
        states[:, SIZE] = self.size
        states[:, LINE_LENGTH] = self.line
        return states

    def symmetries(self) -> tuple[Array, Array]:
        return square_symmetries(self.size, self.num_actions)

    def move_name(self, action: int) -> str:
        row, column = divmod(action, self.size)
        return f"{chr(ord('a') + column)}{row + 1}"

    def split_moves(self, text: str) -> list[str]:
        return re.findall(r"[A-Za-z]\d+|[^\s,]+", text)

    def drawing(self, state: Array) -> Drawing:
        cells = state[CELLS:].view(np.uint8)[: self.num_actions]
        return create_square_drawing(cells & OCCUPIED, string.ascii_lowercase, self.line)
