"""The input planes of Silver et al. (2016), Extended Data Table 2, without the plane of zeros."""

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import inline_kernel, kernel, managed_kernel
from randori.games.go import ladders
from randori.games.go.board import (
    EMPTY,
    LOOKAHEAD_PLY,
    NO_POINT,
    find_liberties,
    get_neighbours,
    is_stone,
    is_true_eye,
    place_stone,
)
from randori.games.go.rules import SIZE, get_board, is_legal
from randori.games.rules import MOVER, PLY, copy_state

ONE_HOT_SIZE = 8  # The planes of each one-hot count. The last also covers all larger counts.

# Plane indices. Each of the five counts is given by its first plane.
CURRENT_STONES, OPPONENT_STONES, EMPTY_POINTS, ONES = range(4)
TURNS_SINCE, LIBERTIES, CAPTURE_SIZE, SELF_ATARI_SIZE, LIBERTIES_AFTER = range(4, 44, ONE_HOT_SIZE)
LADDER_CAPTURE, LADDER_ESCAPE, SENSIBLE, BLACK_TO_MOVE, PLANE_COUNT = range(44, 49)


@inline_kernel
def _count_chain_stones(board: Array, first: int) -> int:
    """Count the stones in the chain of `first`, up to ONE_HOT_SIZE."""
    size = 1
    stone = board[first].next_stone
    while stone != first and size < ONE_HOT_SIZE:
        size += 1
        stone = board[stone].next_stone
    return size


@inline_kernel
def _count_captured_stones(
    board: Array, stride: int, point: int, colour: int, liberty_counts: Array
) -> int:
    stone_count = 0
    neighbours = get_neighbours(point, stride)
    for side in range(4):
        entry = board[neighbours[side]]
        is_captured = entry.colour == 3 - colour and liberty_counts[entry.head] == 1
        for earlier_side in range(side):  # A chain that touches `point` twice counts once.
            is_captured &= board[neighbours[earlier_side]].head != entry.head
        stone_count += _count_chain_stones(board, neighbours[side]) if is_captured else 0
    return stone_count


@kernel
def _encode_move_features(
    board: Array,
    stride: int,
    point: int,
    colour: int,
    liberty_counts: Array,
    features: Array,
    next_board: Array,
    liberties: Array,
    stack: ladders.LadderStack,
) -> None:
    """Write the effects of a legal move to `features` [planes], the view of its point.

    `next_board`, `liberties` and `stack` are scratch.
    """
    liberty_count = 0
    stone_count = 0
    for neighbour in get_neighbours(point, stride):
        liberty_count += board[neighbour].colour == EMPTY
        stone_count += is_stone(board[neighbour].colour)
    captured_count = _count_captured_stones(board, stride, point, colour, liberty_counts)
    features[CAPTURE_SIZE + min(captured_count, ONE_HOT_SIZE - 1)] = 1
    if not stone_count:
        features[LIBERTIES_AFTER + liberty_count - 1] = 1
        return
    copy_state(board.view(np.int32), next_board.view(np.int32))
    ko_point = place_stone(next_board, stride, point, colour, LOOKAHEAD_PLY)[1]
    liberty_count = find_liberties(next_board, stride, point, liberties)
    features[LIBERTIES_AFTER + liberty_count - 1] = 1
    if liberty_count == 1:
        features[SELF_ATARI_SIZE + _count_chain_stones(next_board, point) - 1] = 1
    for neighbour in get_neighbours(point, stride):
        neighbour_colour = board[neighbour].colour
        neighbour_liberty_count = liberty_counts[board[neighbour].head]
        if neighbour_colour == 3 - colour and neighbour_liberty_count == 2:
            if ladders.is_ladder_captured(next_board, stride, neighbour, True, ko_point, stack):
                features[LADDER_CAPTURE] = 1
        elif neighbour_colour == colour and neighbour_liberty_count == 1:
            is_captured = ladders.is_ladder_captured(
                next_board, stride, point, False, ko_point, stack
            )
            features[LADDER_ESCAPE] = not is_captured


@managed_kernel
def encode_observation(state: Array, planes: Array) -> None:
    board = get_board(state)
    stride = state[SIZE] + 1
    colour = state[MOVER] + 1
    stack = ladders.allocate_stack(board, stride)
    next_board = board.copy()
    liberties = np.empty(ONE_HOT_SIZE, np.int16)
    liberty_counts = np.zeros(len(board), np.int8)  # Indexed by a chain's head.
    for head in range(len(board)):
        if head != NO_POINT and board[head].head == head:
            liberty_counts[head] = find_liberties(board, stride, head, liberties)
    planes[ONES] = 1
    planes[BLACK_TO_MOVE] = state[MOVER] == 0
    for row in range(stride - 1):
        for column in range(stride - 1):
            point = (row + 1) * stride + column + 1
            features = planes[:, row, column]
            entry = board[point]
            stone_plane = CURRENT_STONES if entry.colour == colour else OPPONENT_STONES
            features[EMPTY_POINTS if entry.colour == EMPTY else stone_plane] = 1
            if entry.colour != EMPTY:
                # A setup stone, placed at ply 0, counts as having the maximum age.
                age = state[PLY] - entry.changed_ply if entry.changed_ply else ONE_HOT_SIZE
                features[TURNS_SINCE + min(age, ONE_HOT_SIZE - 1)] = 1
                features[LIBERTIES + liberty_counts[entry.head] - 1] = 1
            elif is_legal(state, board, point):
                features[SENSIBLE] = not is_true_eye(board, stride, point, colour)
                _encode_move_features(
                    board,
                    stride,
                    point,
                    colour,
                    liberty_counts,
                    features,
                    next_board,
                    liberties,
                    stack,
                )
