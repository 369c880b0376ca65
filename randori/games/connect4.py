"""Connect Four on bitboards. Cell (column, row) is bit 7 * column + row; bit 6 is a spacer."""

import re
from typing import Any, Literal

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import kernel, mix_bits
from randori.games.drawing import Drawing, convert_bitboards_to_stones
from randori.games.game import Game
from randori.games.rules import DRAWN, HEADER, LOSS, MOVER, PLY, RESULT, WIN, WON_BY, Rules

ROWS = 6
COLUMNS = 7
STRIDE = 7
COLUMN_MASK = (1 << ROWS) - 1
BOTTOM_ROW_MASK = sum(1 << (STRIDE * column) for column in range(COLUMNS))
BOARD_MASK = BOTTOM_ROW_MASK * COLUMN_MASK
ODD_ROWS_MASK = BOTTOM_ROW_MASK * 0b010101  # The first, third and fifth rows.
DIRECTIONS = 1, STRIDE - 1, STRIDE, STRIDE + 1  # Bit offsets between adjacent cells of a line.

# State fields: the bitboards of the current player and of the opponent.
CURRENT_STONES = HEADER
OPPONENT_STONES = HEADER + 1


@kernel
def _find_winning_cells(stones: int, occupied: int) -> int:
    """Return the bitboard of the empty cells that would complete a line of four `stones`."""
    cells = (stones << 1) & (stones << 2) & (stones << 3)
    for step in (STRIDE - 1, STRIDE, STRIDE + 1):
        before = stones << step
        after = stones >> step
        cells |= before & (stones << 2 * step) & (after | (stones << 3 * step))
        cells |= after & (stones >> 2 * step) & (before | (stones >> 3 * step))
    return cells & BOARD_MASK & ~occupied


@kernel
def _find_open_lines(available: int, stones: int) -> tuple[int, int]:
    """Find the lines of four cells that lie within `available`.

    Returns two bitboards: the cells of the lines that contain at least one of `stones`, and the
    cells of those that contain at least two.
    """
    cells_with_one = 0
    cells_with_two = 0
    for step in DIRECTIONS:
        starts = available & (available >> step) & (available >> 2 * step) & (available >> 3 * step)
        # The stones on a line's four cells, each shifted to the cell at which the line starts.
        a, b, c, d = stones, stones >> step, stones >> 2 * step, stones >> 3 * step
        starts_with_one = starts & (a | b | c | d)
        starts_with_two = starts & (a & b | c & d | (a | b) & (c | d))
        for offset in range(4):
            cells_with_one |= starts_with_one << offset * step
            cells_with_two |= starts_with_two << offset * step
    return cells_with_one, cells_with_two


@kernel
def _get_playable_cells(occupied: int) -> int:
    """Return the bitboard of the lowest empty cell in each column."""
    return (occupied + BOTTOM_ROW_MASK) & BOARD_MASK


@kernel
def _get_landing_cell(occupied: int, column: int) -> int:
    """Return the bit of the lowest empty cell in `column`, or 0 if the column is full."""
    return _get_playable_cells(occupied) & (COLUMN_MASK << (STRIDE * column))


@kernel
def apply_action(state: Array, action: int) -> None:
    current_stones = state[CURRENT_STONES]
    opponent_stones = state[OPPONENT_STONES]
    cell = _get_landing_cell(current_stones | opponent_stones, action)
    if cell & _find_winning_cells(current_stones, current_stones | opponent_stones):
        state[RESULT] = WON_BY + state[MOVER]
    elif current_stones | opponent_stones | cell == BOARD_MASK:
        state[RESULT] = DRAWN
    state[CURRENT_STONES] = opponent_stones
    state[OPPONENT_STONES] = current_stones | cell
    state[MOVER] ^= 1
    state[PLY] += 1


@kernel
def list_legal_actions(state: Array, actions: Array) -> int:
    count = 0
    for column in range(COLUMNS):
        actions[count] = column
        count += _get_landing_cell(state[CURRENT_STONES] | state[OPPONENT_STONES], column) != 0
    return count


@kernel
def _write_bitboards(bitboards: tuple[int, ...], planes: Array) -> None:
    for plane in range(len(bitboards)):
        bitboard = bitboards[plane]
        for row in range(ROWS):
            for column in range(COLUMNS):
                planes[plane, row, column] = (bitboard >> (STRIDE * column + row)) & 1


@kernel
def encode_stone_planes(state: Array, planes: Array) -> None:
    empty = ~(state[CURRENT_STONES] | state[OPPONENT_STONES])
    _write_bitboards((state[CURRENT_STONES], state[OPPONENT_STONES], empty), planes)


@kernel
def _get_line_bitboards(stones: int, empty: int, parity_rows: int) -> tuple[int, ...]:
    """Return four bitboards of the empty cells through which `stones` can still complete a line.

    The line has at least two stones; or at least one; or it needs only cells in `parity_rows`; or
    it needs only a single cell, which is in `parity_rows`.
    """
    cells_with_one, cells_with_two = _find_open_lines(stones | empty, stones)
    parity_lines = _find_open_lines(stones | empty & parity_rows, BOARD_MASK)[0]
    parity_wins = _find_winning_cells(stones, ~empty) & parity_rows
    return cells_with_two & empty, cells_with_one & empty, parity_lines & empty, parity_wins


@kernel
def encode_threat_planes(state: Array, planes: Array) -> None:
    current_stones = state[CURRENT_STONES]
    opponent_stones = state[OPPONENT_STONES]
    occupied = current_stones | opponent_stones
    bitboards = (
        current_stones,
        opponent_stones,
        _find_winning_cells(current_stones, occupied),
        _find_winning_cells(opponent_stones, occupied),
        _get_playable_cells(occupied),
        ODD_ROWS_MASK << state[MOVER],  # The current player's rows, as columns fill in turn.
        BOARD_MASK & ~occupied,
        BOARD_MASK,  # Distinguishes the board from the convolutions' padding.
    )
    _write_bitboards(bitboards, planes)


@kernel
def encode_line_planes(state: Array, planes: Array) -> None:
    empty = BOARD_MASK & ~(state[CURRENT_STONES] | state[OPPONENT_STONES])
    parity_rows = ODD_ROWS_MASK << state[MOVER]
    encode_threat_planes(state, planes)
    _write_bitboards(_get_line_bitboards(state[CURRENT_STONES], empty, parity_rows), planes[8:])
    _write_bitboards(_get_line_bitboards(state[OPPONENT_STONES], empty, ~parity_rows), planes[12:])


@kernel
def hash_observation(state: Array) -> Any:
    occupied = state[CURRENT_STONES] | state[OPPONENT_STONES]
    return mix_bits(state[CURRENT_STONES] + occupied + BOTTOM_ROW_MASK)


@kernel
def prove_immediate_outcomes(state: Array, actions: Array, proofs: Array) -> None:
    occupied = state[CURRENT_STONES] | state[OPPONENT_STONES]
    current_wins = _find_winning_cells(state[CURRENT_STONES], occupied)
    opponent_wins = _find_winning_cells(state[OPPONENT_STONES], occupied)
    for index in range(len(actions)):
        cell = _get_landing_cell(occupied, actions[index])
        if cell & current_wins:
            proofs[index] = WIN
        elif opponent_wins & _get_playable_cells(occupied | cell):
            proofs[index] = LOSS


# For each value of the `planes` setting: the plane count and the encoder.
_PLANE_ENCODERS = {
    "lines": (16, encode_line_planes),
    "threats": (8, encode_threat_planes),
    "stones": (3, encode_stone_planes),
}


class ConnectFour(Game):
    """Connect Four. Moves are named by their columns, 1 to 7. Plane row 0 is the bottom row."""

    name = "connect4"
    state_size = HEADER + 2
    num_actions = COLUMNS
    max_moves = ROWS * COLUMNS
    non_rule_settings = frozenset({"planes"})
    sides = ("Red", "Yellow")

    def __init__(self, planes: Literal["lines", "threats", "stones"] = "threats") -> None:
        plane_count, encode = _PLANE_ENCODERS[planes]
        self.rules = Rules(
            apply_action, list_legal_actions, encode, hash_observation, prove_immediate_outcomes
        )
        self.observation_shape = plane_count, ROWS, COLUMNS

    def symmetries(self) -> tuple[Array, Array]:
        grid = np.arange(ROWS * COLUMNS).reshape(ROWS, COLUMNS)
        columns = np.arange(COLUMNS)
        return np.array([grid.ravel(), grid[:, ::-1].ravel()]), np.array([columns, columns[::-1]])

    def move_name(self, action: int) -> str:
        return str(action + 1)

    def split_moves(self, text: str) -> list[str]:
        return re.findall(r"[^\s,]", text)

    def drawing(self, state: Array) -> Drawing:
        rows, columns = np.mgrid[ROWS - 1 : -1 : -1, :COLUMNS]
        stones = convert_bitboards_to_stones(
            state[CURRENT_STONES], state[OPPONENT_STONES], state[MOVER], STRIDE * columns + rows
        )
        return Drawing("connect4", stones, columns, list("1234567"), line_length=4)
