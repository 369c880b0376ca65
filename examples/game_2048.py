"""2048, for one player: slide the tiles, and score the value of each tile that a merge creates.

After each move, and twice at the start, chance adds a 2 or a 4 to an empty cell. The game goes on
past the 2048 tile, until no move changes the board.
"""

import numpy as np
from numba import njit

from randori.games import (
    CHANCE,
    MOVER,
    PLY,
    RESULT,
    SCORED,
    SCORES,
    Game,
    Rules,
    add_score,
    square_symmetries,
)

# The whole board is one field, after the player's score. Each of the 16 cells has four bits, row
# by row from the lowest bits. They hold n for the tile 2**n, and 0 for an empty cell.
BOARD = SCORES + 1
MAX_EXPONENT = 15  # Two tiles of 32,768 do not merge.

# Sets of cells, as masks of each cell's lowest bit.
ALL_CELLS = 0x1111_1111_1111_1111
LEFT_COLUMNS = 0x0111_0111_0111_0111  # The cells that have a right neighbour.
TOP_ROWS = 0x0000_1111_1111_1111  # The cells that have a lower neighbour.

UP, RIGHT, DOWN, LEFT = range(4)  # The actions.
CELL_OFFSETS = (-4, 1, 4, -1)  # For each action: the change in a tile's cell index as it slides.
EDGE_CELLS = (0, 3, 12, 0)  # For each action: the first cell of the edge where the tiles stop.

FOUR_PROBABILITY = 0.1  # Outcome 2c adds a 2 to cell c, and outcome 2c + 1 adds a 4.


@njit
def get_exponent(board, cell):
    return (board >> 4 * cell) & 15


@njit
def find_zero_cells(board):
    """Return the mask of the cells whose four bits are all zero."""
    return ~(board | board >> 1 | board >> 2 | board >> 3) & ALL_CELLS


@njit
def compute_legal_mask(board):
    """Return a mask in which bit a is set if action a changes `board`."""
    empty = find_zero_cells(board)
    occupied = ALL_CELLS ^ empty
    mergeable = occupied & ~find_zero_cells(~board)
    row_merges = find_zero_cells(board ^ board >> 4) & mergeable
    column_merges = find_zero_cells(board ^ board >> 16) & mergeable
    return (
        ((column_merges | empty & occupied >> 16) & TOP_ROWS != 0) << UP
        | ((row_merges | occupied & empty >> 4) & LEFT_COLUMNS != 0) << RIGHT
        | ((column_merges | occupied & empty >> 16) & TOP_ROWS != 0) << DOWN
        | ((row_merges | empty & occupied >> 4) & LEFT_COLUMNS != 0) << LEFT
    )


@njit
def slide_tiles(board, action):
    """Return the board after `action`, and the sum of the tiles that its merges create."""
    offset = CELL_OFFSETS[action]
    line_stride = 4 // abs(offset)
    next_board = 0
    reward = 0
    for line in range(4):
        edge_cell = EDGE_CELLS[action] + line * line_stride
        target_cell = edge_cell + offset  # The cell of the last tile that has stopped.
        mergeable_exponent = 0  # That tile's exponent, unless it is the result of a merge.
        for distance in range(4):
            exponent = get_exponent(board, edge_cell - distance * offset)
            if exponent == 0:
                continue
            if exponent == mergeable_exponent and exponent < MAX_EXPONENT:
                next_board += 1 << 4 * target_cell
                reward += 2 << exponent
                mergeable_exponent = 0
            else:
                target_cell -= offset
                next_board |= exponent << 4 * target_cell
                mergeable_exponent = exponent
    return next_board, reward


@njit
def play(state, action):
    """Apply a move, or an outcome at a chance state, to `state` in place."""
    state[PLY] += 1
    if state[MOVER] != CHANCE:
        state[BOARD], reward = slide_tiles(state[BOARD], action)
        add_score(state, 0, float(reward))
        state[MOVER] = CHANCE
        return
    cell, is_four = divmod(action, 2)
    state[BOARD] |= (1 + is_four) << 4 * cell
    if state[PLY] > 1:  # Otherwise the second initial tile follows.
        state[MOVER] = 0
        if compute_legal_mask(state[BOARD]) == 0:
            state[RESULT] = SCORED


@njit
def legal(state, actions):
    """Write the legal moves, or the outcomes at a chance state, and return their count."""
    count = 0
    if state[MOVER] == CHANCE:
        for cell in range(16):
            if get_exponent(state[BOARD], cell) == 0:
                actions[count] = 2 * cell
                actions[count + 1] = 2 * cell + 1
                count += 2
        return count
    legal_mask = compute_legal_mask(state[BOARD])
    for action in range(4):
        if legal_mask >> action & 1:
            actions[count] = action
            count += 1
    return count


@njit
def chance(state, outcomes, probabilities):
    """Write the probability of each of `outcomes`."""
    cell_probability = 2 / len(outcomes)
    for index in range(0, len(outcomes), 2):
        probabilities[index] = cell_probability * (1 - FOUR_PROBABILITY)
        probabilities[index + 1] = cell_probability * FOUR_PROBABILITY


@njit
def observe(state, planes):
    """Mark the empty cells in plane 0, and the tiles 2**n in plane n."""
    for cell in range(16):
        planes[get_exponent(state[BOARD], cell), cell // 4, cell % 4] = 1


@njit
def key(state):
    """Identify the observation by the board alone, so that transpositions share a cache entry."""
    return np.uint64(state[BOARD])


def decode_tiles(state):
    """Return the tiles' values as int [4, 4], with 0 for an empty cell."""
    exponents = state[BOARD] >> 4 * np.arange(16).reshape(4, 4) & 15
    return np.where(exponents, 1 << exponents, 0)


class Game2048(Game):
    """2048 on the standard 4 x 4 board."""

    name = "2048"
    rules = Rules(play, legal, observe, key, chance=chance)
    player_count = 1
    has_scores = True
    state_size = BOARD + 1
    num_actions = 4
    num_outcomes = 32
    max_moves = 20_000  # Outcomes count too. 10,000 moves score about 250,000.
    observation_shape = (MAX_EXPONENT + 1, 4, 4)

    def start(self, count, variants=None):
        states = super().start(count, variants)
        states[:, MOVER] = CHANCE
        return states

    def symmetries(self):
        """Return the image of each cell and each direction under the square's eight symmetries."""
        cell_maps, _ = square_symmetries(4, 16)
        inner_cell = 5
        offsets = cell_maps[:, np.add(inner_cell, CELL_OFFSETS)] - cell_maps[:, [inner_cell]]
        return cell_maps, np.vectorize(CELL_OFFSETS.index)(offsets)

    def move_name(self, action):
        return ("up", "right", "down", "left")[action]

    def outcome_name(self, outcome):
        """Return the tile and its cell, as in `4@a1` for the bottom left corner."""
        cell, is_four = divmod(outcome, 2)
        return f"{2 << is_four}@{'abcd'[cell % 4]}{4 - cell // 4}"

    def show(self, state):
        rows = ["".join(f"{tile or '.':>6}" for tile in row) for row in decode_tiles(state)]
        return "\n".join(rows)
