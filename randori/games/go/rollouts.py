"""The fast rollout policy: a linear softmax over local patterns and responses to the last move.

A move has one feature of each kind, and its logit is the sum of their weights.
"""

import math
from typing import NamedTuple

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import inline_kernel, kernel, managed_kernel, mix_bits, sample_uniform
from randori.games.go.board import (
    BORDER,
    EMPTY,
    NO_POINT,
    find_liberties,
    get_diagonals,
    get_neighbours,
    is_stone,
)
from randori.games.go.rules import (
    LAST_MOVE,
    SECOND_LAST_MOVE,
    SIZE,
    apply_action,
    get_board,
    is_sensible,
)
from randori.games.rules import MOVER, ONGOING, RESULT, get_result_value

# The index of the first weight of each kind of feature.
PATTERN = 0  # The 3x3 pattern: four neighbours with their liberties, and four diagonals' colours.
# A hash of the diamond pattern around the last move, and of the move's offset within it.
RESPONSE = PATTERN + (1 << 20)
LAST_MOVE_OFFSET = RESPONSE + (1 << 18)
SECOND_LAST_MOVE_OFFSET = LAST_MOVE_OFFSET + 65
# Whether the move extends a chain that the last move put in atari, or captures the last move.
ATARI = SECOND_LAST_MOVE_OFFSET + 65
EDGE_DISTANCES = ATARI + 4  # The distances from the two nearest edges.
WEIGHT_COUNT = EDGE_DISTANCES + 25
FEATURE_KIND_COUNT = 6

# Point codes, from the current player's perspective. Each colour has three consecutive codes, for
# stones with one, two, and more liberties.
EMPTY_CODE = 0
BORDER_CODE = 1
CURRENT_CODE = 2
OPPONENT_CODE = 5


class RolloutCandidates(NamedTuple):
    """The sensible moves of one position, with their features."""

    actions: Array  # int16 [points]
    features: Array  # int32 [points, FEATURE_KIND_COUNT]: indices of weights.
    exp_logits: Array  # float32 [points]: unnormalised probabilities.
    point_codes: Array  # int8 [points], scratch.
    liberties: Array  # int16 [3], scratch.


@managed_kernel
def _allocate_candidates(state: Array) -> RolloutCandidates:
    point_count = len(get_board(state))
    return RolloutCandidates(
        np.empty(point_count, np.int16),
        np.empty((point_count, FEATURE_KIND_COUNT), np.int32),
        np.empty(point_count, np.float32),
        np.empty(point_count, np.int8),
        np.empty(3, np.int16),
    )


@inline_kernel
def _encode_points(
    board: Array, stride: int, colour: int, point_codes: Array, liberties: Array
) -> None:
    """Write each point's code to `point_codes`, for the current player's `colour`."""
    for point in range(len(board)):
        entry = board[point]
        if not is_stone(entry.colour):
            point_codes[point] = entry.colour == BORDER
        elif entry.head == point:
            liberty_count = 3
            if entry.pseudo_liberties <= 8:  # Two liberties account for at most eight.
                liberty_count = find_liberties(board, stride, point, liberties)
            first_code = CURRENT_CODE if entry.colour == colour else OPPONENT_CODE
            point_codes[point] = first_code + liberty_count - 1
    for point in range(len(board)):
        if is_stone(board[point].colour):
            point_codes[point] = point_codes[board[point].head]


@inline_kernel
def _get_colour_code(point_code: int) -> int:
    """Reduce a point code to two bits, by dropping its liberty count."""
    return min(point_code, CURRENT_CODE) + (point_code >= OPPONENT_CODE)


@inline_kernel
def _encode_3x3_pattern(point_codes: Array, stride: int, point: int) -> int:
    code = 0
    for neighbour in get_neighbours(point, stride):
        code = code << 3 | point_codes[neighbour]
    for diagonal in get_diagonals(point, stride):
        code = code << 2 | _get_colour_code(point_codes[diagonal])
    return int(code)


@inline_kernel
def _encode_diamond_pattern(point_codes: Array, stride: int, point: int) -> int:
    """Encode `point` and the twelve points within Manhattan distance 2 of it."""
    code = _encode_3x3_pattern(point_codes, stride, point) << 3 | point_codes[point]
    for neighbour in get_neighbours(point, stride):
        is_border = point_codes[neighbour] == BORDER_CODE
        outer_code = BORDER_CODE if is_border else point_codes[2 * neighbour - point]
        code = code << 2 | _get_colour_code(outer_code)
    return int(code)


@inline_kernel
def _encode_offset(row_offset: int, column_offset: int, is_stone_move: bool) -> int:
    """Encode an offset up to symmetry, clipped to 7 on each axis; 64 if the move was a pass."""
    if not is_stone_move:
        return 64
    row_distance = min(abs(row_offset), 7)
    column_distance = min(abs(column_offset), 7)
    return 8 * min(row_distance, column_distance) + max(row_distance, column_distance)


@kernel
def _list_candidates(
    state: Array, weights: Array, candidates: RolloutCandidates
) -> tuple[int, float]:
    """Fill `candidates`, and return their count and the sum of their `exp_logits`."""
    board = get_board(state)
    size = state[SIZE]
    last_point = state[LAST_MOVE]
    second_last_point = state[SECOND_LAST_MOVE]
    stride = size + 1
    point_codes = candidates.point_codes
    liberties = candidates.liberties
    _encode_points(board, stride, state[MOVER] + 1, point_codes, liberties)
    diamond_code = 0
    escape_point = NO_POINT
    capture_point = NO_POINT
    if last_point != NO_POINT:
        diamond_code = _encode_diamond_pattern(point_codes, stride, last_point)
        for neighbour in get_neighbours(last_point, stride):
            is_in_atari = point_codes[neighbour] == CURRENT_CODE
            if is_in_atari and find_liberties(board, stride, neighbour, liberties):
                escape_point = liberties[0]
        can_be_captured = point_codes[last_point] == OPPONENT_CODE
        if can_be_captured and find_liberties(board, stride, last_point, liberties):
            capture_point = liberties[0]

    last_row, last_column = divmod(last_point, stride)
    second_last_row, second_last_column = divmod(second_last_point, stride)
    count = 0
    total = 0.0
    for row in range(1, stride):
        for column in range(1, stride):
            point = row * stride + column
            if board[point].colour != EMPTY or not is_sensible(state, board, point):
                continue
            row_offset = row - last_row
            column_offset = column - last_column
            features = candidates.features[count]
            features[0] = PATTERN + _encode_3x3_pattern(point_codes, stride, point)
            features[1] = RESPONSE
            if last_point != NO_POINT and abs(row_offset) + abs(column_offset) <= 2:
                response_hash = mix_bits(32 * diamond_code + 5 * row_offset + column_offset + 12)
                features[1] += np.int64(response_hash >> np.uint64(46))  # The top 18 bits.
            features[2] = LAST_MOVE_OFFSET + _encode_offset(
                row_offset, column_offset, last_point != NO_POINT
            )
            features[3] = SECOND_LAST_MOVE_OFFSET + _encode_offset(
                row - second_last_row, column - second_last_column, second_last_point != NO_POINT
            )
            features[4] = ATARI + (point == escape_point) + 2 * (point == capture_point)
            row_distance = min(row - 1, size - row, 4)
            column_distance = min(column - 1, size - column, 4)
            features[5] = EDGE_DISTANCES + 5 * row_distance + column_distance
            logit = np.float32(0)
            for kind in range(FEATURE_KIND_COUNT):
                logit += weights[features[kind]]
            candidates.actions[count] = (row - 1) * size + column - 1
            clipped_logit = min(max(logit, np.float32(-60)), np.float32(60))
            candidates.exp_logits[count] = math.exp(clipped_logit)
            total += candidates.exp_logits[count]
            count += 1
    return count, total


@managed_kernel
def compute_probabilities(states: Array, weights: Array) -> Array:
    """Return float32 [n, num_actions]. The policy passes only if no sensible move remains."""
    probabilities = np.zeros((len(states), states[0, SIZE] ** 2 + 1), np.float32)
    candidates = _allocate_candidates(states[0])
    for row in range(len(states)):
        count, total = _list_candidates(states[row], weights, candidates)
        probabilities[row, -1] = count == 0
        for index in range(count):
            probabilities[row, candidates.actions[index]] = candidates.exp_logits[index] / total
    return probabilities


@kernel
def _sample_action(
    state: Array, weights: Array, candidates: RolloutCandidates, rng_state: Array
) -> int:
    count, total = _list_candidates(state, weights, candidates)
    remainder = total * sample_uniform(rng_state)
    for index in range(count):
        remainder -= candidates.exp_logits[index]
        if remainder < 0 or index == count - 1:
            return int(candidates.actions[index])
    return int(state[SIZE] ** 2)


@managed_kernel
def run_rollouts(states: Array, weights: Array, rng_state: Array) -> Array:
    """Play each game to its end in place.

    Returns float32 [n]: each outcome for the player who was to move initially.
    """
    outcomes = np.empty(len(states), np.float32)
    candidates = _allocate_candidates(states[0])
    for row in range(len(states)):
        state = states[row]
        player = states[row, MOVER]
        while state[RESULT] == ONGOING:
            apply_action(state, _sample_action(state, weights, candidates, rng_state))
        outcomes[row] = get_result_value(state[RESULT], player)
    return outcomes


@managed_kernel
def update_weights(states: Array, actions: Array, weights: Array, learning_rate: float) -> float:
    """Update `weights` in place by one step along ∇log p(a|s) for each position in turn.

    Actions that are not sensible moves are skipped. Returns the mean of −log p(a|s).
    """
    candidates = _allocate_candidates(states[0])
    loss = 0.0
    example_count = 0
    for row in range(len(states)):
        count, total = _list_candidates(states[row], weights, candidates)
        if actions[row] not in candidates.actions[:count]:
            continue
        example_count += 1
        for index in range(count):
            is_played = candidates.actions[index] == actions[row]
            probability = candidates.exp_logits[index] / total
            loss -= math.log(probability) if is_played else 0.0
            update = learning_rate * (is_played - probability)
            for kind in range(FEATURE_KIND_COUNT):
                weights[candidates.features[index, kind]] += update
    return loss / max(example_count, 1)
