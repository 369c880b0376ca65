"""The network's input planes for a Go position. docs/games.md lists them."""

from typing import Any

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import inline_kernel, kernel, managed_kernel, mix_bits
from randori.games.go import ladders
from randori.games.go.board import (
    NO_POINT,
    compute_area_ownership,
    find_liberties,
    get_colour_history,
)
from randori.games.go.rules import (
    HALF_KOMI,
    HASH,
    HISTORY,
    KO,
    LAST_MOVE,
    PASS_COUNT,
    SECOND_LAST_MOVE,
    SIZE,
    get_board,
)
from randori.games.rules import MOVER, PLY

HISTORY_LENGTH = 8  # The number of positions in AlphaGo Zero's input.
HISTORY_PLANE_COUNT = 2 * HISTORY_LENGTH + 1

# Plane indices for `planes=basic`.
CURRENT_STONES = 0
OPPONENT_STONES = 1
ON_BOARD = 2
LAST_MOVE_POINT = 3
SECOND_LAST_MOVE_POINT = 4
PASSED = 5  # Ones if the last move was a pass.
KOMI = 6  # The current player's komi, divided by 10.
LEAD_SIGN = 7  # After a pass: the sign of the current player's lead.
BASIC_PLANE_COUNT = 8

# The planes that `planes=tactical` adds.
ONE_LIBERTY = 8  # The next two planes mark the chains with two and with three liberties.
KO_POINT = 11
LADDERED = 12
TACTICAL_PLANE_COUNT = 13


@inline_kernel
def _fill_plane(plane: Array, value: float) -> None:
    for cell in range(len(plane)):
        plane[cell] = value


@managed_kernel
def encode_history_planes(state: Array, planes: Array) -> None:
    """Write both players' stones at each of the last eight plies, then ones if Black is to move."""
    board = get_board(state)
    size = state[SIZE]
    histories = np.empty(size * size, np.uint32)
    for row in range(size):
        for column in range(size):
            point = (row + 1) * (size + 1) + column + 1
            histories[row * size + column] = get_colour_history(board, point, state[PLY])
    flat_planes = planes.reshape(len(planes), -1)
    for plane in range(2 * min(HISTORY_LENGTH, state[PLY] + 1)):
        bit = np.uint32(1 << (plane ^ state[MOVER]))  # BLACK and WHITE are one bit each.
        for cell in range(len(histories)):
            flat_planes[plane, cell] = np.uint32(histories[cell] & bit) != 0
    _fill_plane(flat_planes[2 * HISTORY_LENGTH], state[MOVER] == 0)


@kernel
def hash_history(state: Array) -> Any:
    """Hash the current player and the last eight positions."""
    history = state[state[HISTORY] :]
    key = mix_bits(state[MOVER] + 1)
    for age in range(min(HISTORY_LENGTH, state[PLY] + 1)):
        key = mix_bits(key ^ np.uint64(history[(state[PLY] - age) % len(history)]))
    return key


@inline_kernel
def _mark_point(planes: Array, plane: int, point: int, stride: int) -> None:
    if point != NO_POINT:
        row = np.uint32(point) // np.uint32(stride)
        planes[plane, row - 1, point - row * stride - 1] = 1


@managed_kernel
def _encode_tactical_planes(state: Array, planes: Array) -> None:
    """Write the planes of liberty counts, the ko point and ladders."""
    board = get_board(state)
    stride = state[SIZE] + 1
    liberties = np.empty(4, np.int16)
    stack = ladders.allocate_stack(board, stride)
    _mark_point(planes, KO_POINT, state[KO], stride)
    for head in range(len(board)):
        if board[head].head != head or head == NO_POINT:
            continue
        liberty_count = find_liberties(board, stride, head, liberties)
        if liberty_count == 4:  # Four or more.
            continue
        # The defender moves first if the chain is in atari, and otherwise the attacker.
        is_defender_first = liberty_count == 1
        is_current_chain = board[head].colour == state[MOVER] + 1
        # The ko restriction applies only if the current player moves first in the ladder.
        ko_point = state[KO] if is_defender_first == is_current_chain else NO_POINT
        is_captured = liberty_count < 3 and ladders.is_ladder_captured(
            board, stride, head, is_defender_first, ko_point, stack
        )
        stone = head
        while True:
            _mark_point(planes, ONE_LIBERTY + liberty_count - 1, stone, stride)
            _mark_point(planes, LADDERED, stone if is_captured else NO_POINT, stride)
            stone = board[stone].next_stone
            if stone == head:
                break


@managed_kernel
def encode_feature_planes(state: Array, planes: Array) -> None:
    """Write the basic planes, and the tactical ones too if `planes` has TACTICAL_PLANES."""
    board = get_board(state)
    size = state[SIZE]
    player_sign = 1 - 2 * state[MOVER]
    komi = -player_sign * state[HALF_KOMI] / 2
    for row in range(size):
        for column in range(size):
            colour = board[(row + 1) * (size + 1) + column + 1].colour
            planes[CURRENT_STONES, row, column] = colour == state[MOVER] + 1
            planes[OPPONENT_STONES, row, column] = colour == 2 - state[MOVER]
    flat_planes = planes.reshape(len(planes), -1)
    _fill_plane(flat_planes[ON_BOARD], 1.0)
    _fill_plane(flat_planes[KOMI], komi / 10)
    if state[PASS_COUNT]:
        lead = (
            player_sign * compute_area_ownership(board, size + 1, np.empty(len(board), np.int8))
            + komi
        )
        _fill_plane(flat_planes[PASSED], 1.0)
        _fill_plane(flat_planes[LEAD_SIGN], np.sign(lead))
    _mark_point(planes, LAST_MOVE_POINT, state[LAST_MOVE], size + 1)
    _mark_point(planes, SECOND_LAST_MOVE_POINT, state[SECOND_LAST_MOVE], size + 1)
    if len(planes) == TACTICAL_PLANE_COUNT:
        _encode_tactical_planes(state, planes)


@kernel
def hash_features(state: Array) -> Any:
    """Hash the state fields on which the basic and tactical planes depend."""
    key = np.uint64(state[HASH])
    for field in (MOVER, HALF_KOMI, PASS_COUNT, KO, LAST_MOVE, SECOND_LAST_MOVE):
        key = mix_bits(key + np.uint64(state[field] + 1))
    return key
