"""A position as a grid of stones, which a terminal, a browser or a report renders."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from randori.core.arrays import Array

Style = Literal["go", "connect4", "othello", "tictactoe"]
STONE_MARKS = ".XO*#@%&+"  # For an empty cell, and then for each player.


class Drawing(NamedTuple):
    """A position as a grid of stones with its labels. Row 0 is the top row."""

    style: Style
    stones: Array  # int [rows, columns]: 0 if empty, otherwise 1 + the player.
    actions: Array  # int [rows, columns]: the action that plays on each cell.
    column_names: Sequence[str] = ()
    row_names: Sequence[str] = ()
    line_length: int = 0  # If positive, this many stones of one player in a line win.
    is_scored_by_count: bool = False  # The player with more stones wins.

    def find_winning_cells(self) -> Array:
        """Return the stones that belong to a line of `line_length`: bool [rows, columns]."""
        is_winning = np.zeros(self.stones.shape, np.bool_)
        if not self.line_length:
            return is_winning
        padding = self.line_length
        padded_stones = np.pad(self.stones, padding)
        first_cells = np.argwhere(self.stones)[:, None]
        for direction in ((0, 1), (1, 0), (1, 1), (1, -1)):
            lines = first_cells + np.outer(range(self.line_length), direction)  # [n, length, 2]
            line_stones = padded_stones[lines[..., 0] + padding, lines[..., 1] + padding]
            winning_lines = lines[(line_stones == line_stones[:, :1]).all(axis=1)]
            is_winning[winning_lines[..., 0], winning_lines[..., 1]] = True
        return is_winning

    def text(self) -> str:
        marks = np.array(list(STONE_MARKS))[self.stones]
        if not self.column_names:  # Without labels, each empty cell shows its move's name.
            marks = np.where(self.stones, marks, (self.actions + 1).astype(str))
        names = self.row_names or [""] * len(marks)
        rows = [f"{name:>2} {' '.join(row)}" for name, row in zip(names, marks, strict=True)]
        return "\n".join([*rows, f"   {' '.join(self.column_names)}"]).rstrip()


def convert_bitboards_to_stones(
    current_stones: int, opponent_stones: int, current_player: int, bit_indices: Array
) -> Array:
    """Convert two bitboards to a grid of stones. `bit_indices` [rows, columns] maps its cells."""
    is_current = current_stones >> bit_indices & 1
    is_opponent = opponent_stones >> bit_indices & 1
    stones: Array = is_current * (1 + current_player) + is_opponent * (2 - current_player)
    return stones


def create_square_drawing(stones: Array, letters: str, line_length: int = 0) -> Drawing:
    """Lay out `stones` [size²] of a board whose actions are its cells, with row 1 at the bottom."""
    size = round(len(stones) ** 0.5)
    actions = np.arange(size * size).reshape(size, size)[::-1]
    row_names = [str(size - row) for row in range(size)]
    return Drawing("go", stones[actions], actions, list(letters[:size]), row_names, line_length)
