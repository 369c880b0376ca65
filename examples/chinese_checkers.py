"""Chinese checkers for three players, as a race: each scores the rows that its pieces advance.

A turn is one step, or a chain of hops over adjacent pieces. The game ends when a player has filled
the opposite triangle, which gives the highest possible score, or else after ROUND_COUNT rounds.

The board turns by a third after each turn, so that the current player always moves down from the
top, and one network plays all three seats alike.
"""

import itertools

import numpy as np
from numba import njit

from randori.games import MOVER, PLY, RESULT, SCORED, SCORES, Game, Rules, add_score, get_score

SIZE = 3  # The rows of each triangle: 3 gives six pieces on 73 cells, and 4 gives ten on 121.
ROUND_COUNT = 20
PLAYER_COUNT = 3

# Each cell has coordinates (x, y, row) that sum to 0. The cells are numbered in reading order.
COORDINATES = [
    (x, -x - row, row)
    for row, x in itertools.product(range(-2 * SIZE, 2 * SIZE + 1), repeat=2)
    if max(x, -x - row, row) <= SIZE or min(x, -x - row, row) >= -SIZE
]
CELL_COUNT = len(COORDINATES)
ROWS = np.array([row for _, _, row in COORDINATES])
WINNING_SCORE = 2 * ROWS[ROWS > SIZE].sum()

DIRECTION_NAMES = ("nw", "ne", "w", "e", "sw", "se")
DIRECTIONS = ((0, 1, -1), (1, 0, -1), (-1, 1, 0), (1, -1, 0), (-1, 0, 1), (0, -1, 1))
PASS = 6 * CELL_COUNT  # It ends a chain of hops. Action 6c + d moves from cell c in direction d.
NO_CELL = -1


def find_cell(coordinates):
    coordinates = tuple(coordinates)
    return COORDINATES.index(coordinates) if coordinates in COORDINATES else NO_CELL


# [CELL_COUNT, 6]: the adjacent cell in each direction.
NEIGHBOURS = np.array(
    [[find_cell(np.add(cell, direction)) for direction in DIRECTIONS] for cell in COORDINATES]
)
# [CELL_COUNT]: the index that each cell has for the next player.
ROTATION = np.array([find_cell(np.roll(cell, 1)) for cell in COORDINATES])

# The state's fields, after the scores.
TURN = SCORES + PLAYER_COUNT  # The number of completed turns.
HOPPING_CELL = TURN + 1  # The cell of the piece that may hop on, or NO_CELL.
BOARD = TURN + 2  # For each cell: 1 + the owner of its piece, EMPTY or VISITED.
EMPTY = 0
VISITED = -1  # An empty cell to which the current chain of hops must not return.


@njit
def find_hop_target(state, cell, direction):
    """Return the cell on which a hop from `cell` lands, or NO_CELL if the hop is illegal."""
    neighbour = NEIGHBOURS[cell, direction]
    if neighbour == NO_CELL or state[BOARD + neighbour] <= EMPTY:
        return NO_CELL
    target = NEIGHBOURS[neighbour, direction]
    return target if target != NO_CELL and state[BOARD + target] == EMPTY else NO_CELL


@njit
def can_hop(state, cell):
    hop_count = 0
    for direction in range(6):
        hop_count += find_hop_target(state, cell, direction) != NO_CELL
    return hop_count > 0


@njit
def end_turn(state):
    """Clear the visited cells, turn the board to the next player, and detect the game's end."""
    state[TURN] += 1
    if state[TURN] == PLAYER_COUNT * ROUND_COUNT or get_score(state, state[MOVER]) == WINNING_SCORE:
        state[RESULT] = SCORED
    state[MOVER] = (state[MOVER] + 1) % PLAYER_COUNT
    state[HOPPING_CELL] = NO_CELL
    for first in range(CELL_COUNT):
        second = ROTATION[first]
        third = ROTATION[second]
        if first <= min(second, third):  # So that each cycle of three cells turns once.
            first_piece = max(state[BOARD + first], EMPTY)
            state[BOARD + first] = max(state[BOARD + third], EMPTY)
            state[BOARD + third] = max(state[BOARD + second], EMPTY)
            state[BOARD + second] = first_piece


@njit
def play(state, action):
    """Apply a step, one hop or a pass to `state` in place."""
    state[PLY] += 1
    if action == PASS:
        end_turn(state)
        return
    cell, direction = divmod(action, 6)
    target = find_hop_target(state, cell, direction)
    is_hop = target != NO_CELL
    if not is_hop:
        target = NEIGHBOURS[cell, direction]
    state[BOARD + target] = 1 + state[MOVER]
    state[BOARD + cell] = VISITED
    add_score(state, state[MOVER], float(ROWS[target] - ROWS[cell]))
    if is_hop and can_hop(state, target):
        state[HOPPING_CELL] = target
    else:
        end_turn(state)


@njit
def legal(state, actions):
    """Write the legal actions in ascending order, and return their count."""
    count = 0
    is_hopping = state[HOPPING_CELL] != NO_CELL
    for cell in range(CELL_COUNT):
        if state[BOARD + cell] != 1 + state[MOVER] or (is_hopping and cell != state[HOPPING_CELL]):
            continue
        for direction in range(6):
            neighbour = NEIGHBOURS[cell, direction]
            can_step = not is_hopping and neighbour != NO_CELL and state[BOARD + neighbour] == EMPTY
            if can_step or find_hop_target(state, cell, direction) != NO_CELL:
                actions[count] = 6 * cell + direction
                count += 1
    if is_hopping or count == 0:
        actions[count] = PASS
        count += 1
    return count


@njit
def observe(state, planes):
    """Write a vector: each player's pieces, the hopping piece, the visited cells and the turn."""
    for cell in range(CELL_COUNT):
        piece = state[BOARD + cell]
        if piece > EMPTY:
            seat_offset = (piece - 1 - state[MOVER]) % PLAYER_COUNT
            planes[seat_offset * CELL_COUNT + cell, 0, 0] = 1
        planes[3 * CELL_COUNT + cell, 0, 0] = cell == state[HOPPING_CELL]
        planes[4 * CELL_COUNT + cell, 0, 0] = piece == VISITED
    planes[-1, 0, 0] = state[TURN] / (PLAYER_COUNT * ROUND_COUNT)


class ChineseCheckers(Game):
    """Chinese checkers for three players, on a star whose triangles have SIZE rows."""

    name = "chinese_checkers"
    rules = Rules(play, legal, observe)
    player_count = PLAYER_COUNT
    has_scores = True
    state_size = BOARD + CELL_COUNT
    num_actions = PASS + 1
    max_legal = 3 * SIZE * (SIZE + 1)  # Six directions for each piece.
    max_moves = 4 * PLAYER_COUNT * ROUND_COUNT  # Each hop is a move.
    observation_shape = (5 * CELL_COUNT + 1, 1, 1)

    def start(self, count, variants=None):
        states = super().start(count, variants)
        states[:, HOPPING_CELL] = NO_CELL
        cells = np.flatnonzero(ROWS < -SIZE)
        for player in (0, 2, 1):
            states[:, BOARD + cells] = 1 + player
            cells = ROTATION[cells]
        return states

    def move_name(self, action):
        """Return the row's letter, the cell's number in that row and the direction: `c1-se`."""
        if action == PASS:
            return "pass"
        cell, direction = divmod(action, 6)
        number = cell - np.searchsorted(ROWS, ROWS[cell]) + 1
        return f"{name_row(ROWS[cell])}{number}-{DIRECTION_NAMES[direction]}"

    def show(self, state):
        lines = []
        for row in np.unique(ROWS):
            marks = [str(piece) if piece > EMPTY else "." for piece in state[BOARD:][row == ROWS]]
            lines.append(f"{name_row(row)}  {' '.join(marks):^{6 * SIZE + 1}}".rstrip())
        scores = ", ".join(f"{get_score(state, player):.0f}" for player in range(PLAYER_COUNT))
        return "\n".join([*lines, f"Scores: {scores}"])


def name_row(row):
    return chr(ord("a") + row + 2 * SIZE)
