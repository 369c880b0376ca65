"""Dots and boxes: draw a line between two dots. Whoever closes a box takes it, and moves again.

The board is a grid of cells, with dots where row and column are both even, boxes where both are
odd, and lines in between. Remove the `@njit` lines and it still works, only more slowly.
"""

import numpy as np
from numba import njit

from randori.games import DRAWN, HEADER, MOVER, PLY, RESULT, WON_BY, Game, Rules, square_symmetries

BOXES = 2  # Along each side.
SIDE = 2 * BOXES + 1
LINES = SIDE * SIDE // 2  # Action a draws the line at cell 2a + 1.

# A state is a row of integers: Randori's HEADER, and then one for each cell.
# A drawn line is 1, and a box is 1 + the player who took it.
CELLS = HEADER


@njit
def is_closed(grid, row, column):
    horizontal_lines = grid[row - 1, column] + grid[row + 1, column]
    vertical_lines = grid[row, column - 1] + grid[row, column + 1]
    return horizontal_lines + vertical_lines == 4


@njit
def play(state, action):
    """Apply a legal action to `state` in place."""
    state[CELLS + 2 * action + 1] = 1
    state[PLY] += 1
    grid = state[CELLS:].reshape(SIDE, SIDE)
    has_scored = False
    lead = 0  # Player 0's boxes minus player 1's, once all are taken.
    for row in range(1, SIDE, 2):
        for column in range(1, SIDE, 2):
            if grid[row, column] == 0 and is_closed(grid, row, column):
                grid[row, column] = 1 + state[MOVER]
                has_scored = True
            lead += 1 if grid[row, column] == 1 else -1
    if state[PLY] == LINES:
        state[RESULT] = DRAWN if lead == 0 else WON_BY + (0 if lead > 0 else 1)
    if not has_scored:
        state[MOVER] = 1 - state[MOVER]


@njit
def legal(state, actions):
    """Write the legal actions in ascending order, and return their count."""
    count = 0
    for action in range(LINES):
        if state[CELLS + 2 * action + 1] == 0:
            actions[count] = action
            count += 1
    return count


@njit
def observe(state, planes):
    """Write the network's input: drawn lines, open lines, and each player's boxes.

    The current player's boxes come before the opponent's.
    """
    for row in range(SIDE):
        for column in range(SIDE):
            cell = state[CELLS + row * SIDE + column]
            if (row + column) % 2 == 1:
                planes[0 if cell else 1, row, column] = 1
            elif cell:
                planes[2 if cell == 1 + state[MOVER] else 3, row, column] = 1


class DotsAndBoxes(Game):
    """Dots and boxes on a square of BOXES x BOXES boxes."""

    name = "dots_and_boxes"
    rules = Rules(play, legal, observe)
    state_size = CELLS + SIDE * SIDE
    num_actions = LINES
    max_moves = LINES
    observation_shape = (4, SIDE, SIDE)

    # The rest is optional.

    def symmetries(self):
        """Return the image of each cell and each action under the square's eight symmetries."""
        cells, _ = square_symmetries(SIDE, SIDE * SIDE)
        return cells, cells[:, 1::2] // 2

    def move_name(self, action):
        row, column = divmod(2 * action + 1, SIDE)
        return f"{chr(ord('a') + column)}{row + 1}"

    def show(self, state):
        grid = state[CELLS:].reshape(SIDE, SIDE)
        marks = np.full(grid.shape, "+")
        marks[0::2, 1::2] = np.where(grid[0::2, 1::2], "-", " ")
        marks[1::2, 0::2] = np.where(grid[1::2, 0::2], "|", " ")
        marks[1::2, 1::2] = np.array([" ", "1", "2"])[grid[1::2, 1::2]]
        letters = " ".join(chr(ord("a") + column) for column in range(SIDE))
        rows = [f"{number:2} {' '.join(row)}" for number, row in enumerate(marks, 1)]
        return "\n".join([f"   {letters}", *rows])
