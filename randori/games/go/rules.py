"""Go with positional superko, no suicide and area scoring. Black is player 0.

Action row * size + column plays that point, and action size² passes.
"""

from typing import Any

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import accessor, inline_kernel, kernel, managed_kernel, sample_integer
from randori.games.go.board import (
    EMPTY,
    NO_POINT,
    POINT,
    compute_area_ownership,
    compute_hash_change,
    count_empty_neighbours,
    is_suicide,
    is_true_eye,
    place_stone,
)
from randori.games.rules import DRAW, DRAWN, HEADER, MOVER, ONGOING, PLY, RESULT, WON_BY

# State fields.
SIZE = HEADER
HALF_KOMI = HEADER + 1  # Komi in half points.
PASS_COUNT = HEADER + 2  # The number of consecutive passes.
LAST_PLY = HEADER + 3  # The game is scored as it stands after this many moves.
HASH = HEADER + 4  # The Zobrist hash of the stones.
KO = HEADER + 5  # The point that simple ko forbids, or NO_POINT.
LAST_MOVE = HEADER + 6  # The point of the last move, or NO_POINT for a pass.
SECOND_LAST_MOVE = HEADER + 7  # The same for the move before it.
HISTORY = HEADER + 8  # The index at which the ring buffer of past positions' hashes starts.
BOARD = HEADER + 9  # The points start here.

MAX_REJECTION_SAMPLES = 12  # Random points that a playout tries before it scans the board.


@accessor
def get_board(state: Array) -> Array:
    """Return the board of `state` as a view, POINT [points]."""
    return state[BOARD : state[HISTORY]].view(POINT)


@inline_kernel
def convert_action_to_point(action: int, size: int) -> int:
    return action + int(np.uint32(action) // np.uint32(size)) + size + 2


@inline_kernel
def convert_point_to_action(point: int, size: int) -> int:
    return point - int(np.uint32(point) // np.uint32(size + 1)) - size - 1


@kernel
def _would_repeat_position(state: Array, board: Array, point: int, colour: int) -> bool:
    next_hash = state[HASH] ^ compute_hash_change(board, state[SIZE] + 1, point, colour)
    history = state[state[HISTORY] :]
    is_found = False
    for index in range(min(state[PLY] + 1, len(history))):
        is_found |= history[index] == next_hash
    return is_found


@inline_kernel
def is_legal(state: Array, board: Array, point: int) -> bool:
    colour = state[MOVER] + 1
    if board[point].colour != EMPTY or is_suicide(board, state[SIZE] + 1, point, colour):
        return False
    # The move can repeat an earlier position only if this point has had this colour before.
    may_repeat = board[point].past_colour_mask & colour != 0
    return not (may_repeat and _would_repeat_position(state, board, point, colour))


@kernel
def list_legal_actions(state: Array, actions: Array) -> int:
    board = get_board(state)
    size = state[SIZE]
    count = 0
    for row in range(size):
        for column in range(size):
            point: Any = np.uint32((row + 1) * (size + 1) + column + 1)
            # Most points are decided without a branch, which would often mispredict.
            is_allowed = board[point].colour == EMPTY
            is_surrounded = count_empty_neighbours(board, size + 1, point) == 0
            may_repeat = board[point].past_colour_mask & (state[MOVER] + 1) != 0
            if is_allowed & (is_surrounded | may_repeat):
                is_allowed = is_legal(state, board, point)
            actions[np.uint32(count)] = row * size + column
            count += is_allowed
    actions[count] = size * size
    return count + 1


@managed_kernel
def compute_final_margin(state: Array) -> float:
    """Return Black's lead after komi, with every stone on the board counted as alive."""
    board = get_board(state)
    lead = compute_area_ownership(board, state[SIZE] + 1, np.empty(len(board), np.int8))
    return float(lead - state[HALF_KOMI] / 2)


@kernel
def apply_action(state: Array, action: int) -> None:
    size = state[SIZE]
    point = NO_POINT
    ko_point = NO_POINT
    state[PLY] += 1
    if action < size * size:
        point = convert_action_to_point(action, size)
        hash_change, ko_point = place_stone(
            get_board(state), size + 1, point, state[MOVER] + 1, state[PLY]
        )
        state[HASH] ^= hash_change
    state[PASS_COUNT] = state[PASS_COUNT] + 1 if point == NO_POINT else 0
    state[KO] = ko_point
    state[SECOND_LAST_MOVE] = state[LAST_MOVE]
    state[LAST_MOVE] = point
    history_length = len(state) - state[HISTORY]
    state[state[HISTORY] + state[PLY] % history_length] = state[HASH]
    state[MOVER] ^= 1
    if state[PASS_COUNT] >= 2 or state[PLY] >= state[LAST_PLY]:
        margin = compute_final_margin(state)
        state[RESULT] = DRAWN if margin == 0 else WON_BY + (margin < 0)


@kernel
def prove_immediate_outcomes(state: Array, actions: Array, proofs: Array) -> None:
    """Mark a second pass that would draw, which occurs too rarely in self-play to be learned.

    A winning pass is left to the search. If it were always proven, a losing player would never
    pass, and would fill its own eyes instead.
    """
    if state[PASS_COUNT] and compute_final_margin(state) == 0:
        proofs[len(actions) - 1] = DRAW


@inline_kernel
def is_sensible(state: Array, board: Array, point: int) -> bool:
    """Return whether a move on `point` is legal and fills no true eye of the current player."""
    if board[point].colour != EMPTY:
        return False
    is_eye = is_true_eye(board, state[SIZE] + 1, point, state[MOVER] + 1)
    return not is_eye and is_legal(state, board, point)


@managed_kernel
def get_sensible_action_masks(states: Array, size: int) -> Array:
    """Return the sensible moves as bool [n, num_actions]; the pass is set only if there is none."""
    masks = np.zeros((len(states), size * size + 1), np.bool_)
    for row in range(len(states)):
        board = get_board(states[row])
        for action in range(size * size):
            masks[row, action] = is_sensible(
                states[row], board, convert_action_to_point(action, size)
            )
        masks[row, -1] = not masks[row].any()
    return masks


@kernel
def sample_playout_action(state: Array, rng_state: Array) -> int:
    """Sample uniformly among the sensible moves, or return the pass if there is none."""
    board = get_board(state)
    size = state[SIZE]
    first_point = size + 2
    point_count = size * (size + 1) - 1
    for _ in range(MAX_REJECTION_SAMPLES):
        point = first_point + sample_integer(rng_state, point_count)
        if is_sensible(state, board, point):
            return convert_point_to_action(point, size)
    action = size * size
    count = 0
    for point in range(first_point, first_point + point_count):  # Reservoir sampling.
        if is_sensible(state, board, point):
            count += 1
            if sample_integer(rng_state, count) == 0:
                action = convert_point_to_action(point, size)
    return int(action)


@kernel
def resume_game(state: Array, player: int) -> None:
    """Make `player` the current player, even out of turn or after the end, as SGF and GTP allow."""
    if state[MOVER] != player:
        state[MOVER] = player
        state[KO] = NO_POINT
    state[RESULT] = ONGOING
    state[PASS_COUNT] = min(state[PASS_COUNT], 1)
    state[LAST_PLY] = max(state[LAST_PLY], state[PLY] + state[SIZE] ** 2 // 2)


@kernel
def is_legal_under_simple_ko(state: Array, action: int) -> bool:
    """Return whether `action` is legal under simple ko, which forbids only an immediate retake."""
    board = get_board(state)
    size = state[SIZE]
    if action == size * size:
        return True
    point = convert_action_to_point(action, size)
    if board[point].colour != EMPTY or point == state[KO]:
        return False
    return not is_suicide(board, size + 1, point, state[MOVER] + 1)


@kernel
def add_setup_stone(state: Array, action: int, colour: int) -> bool:
    """Add a handicap or setup stone before the first move.

    Returns False, and leaves `state` unchanged, if the point is occupied or the stone is suicide.
    """
    board = get_board(state)
    stride = state[SIZE] + 1
    point = convert_action_to_point(action, state[SIZE])
    if board[point].colour != EMPTY or is_suicide(board, stride, point, colour):
        return False
    state[HASH] ^= place_stone(board, stride, point, colour, 0)[0]
    state[state[HISTORY]] = state[HASH]
    return True
