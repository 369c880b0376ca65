"""Stones, chains and liberties on a board with a border.

Point (row, column) is at (row + 1) * stride + column + 1, where stride = size + 1: one column of
border serves both sides. Row 0 is the bottom row.
"""

from typing import Any

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import inline_kernel, kernel, mix_bits

EMPTY, BLACK, WHITE, BORDER = range(4)  # A colour's opponent is 3 - colour.
NO_POINT = 0
LOOKAHEAD_PLY = 0x7FFF  # The `ply` of a stone that is placed on a scratch copy of a board.

POINT = np.dtype(
    [
        ("colour", np.int8),
        ("past_colour_mask", np.int8),  # The bitwise OR of all colours that the point has had.
        ("head", np.uint16),  # The stone that represents the chain.
        ("next_stone", np.uint16),  # A chain is a circular linked list.
        # At a head: the number of pairs of a stone and an empty neighbour. A shared liberty counts
        # more than once, which makes updates cheap, and the count is still 0 exactly at capture.
        ("pseudo_liberties", np.int16),
        ("changed_ply", np.int16),  # The ply at which the colour last changed.
        ("colour_history", np.uint16),  # The colours at the eight plies before, two bits each.
    ]
)


@inline_kernel
def get_neighbours(point: int, stride: int) -> tuple[Any, Any, Any, Any]:
    """Return the four adjacent points, unsigned so that indexing needs no negative-index check."""
    below = np.uint32(point - stride)
    above = np.uint32(point + stride)
    return below, np.uint32(point - 1), np.uint32(point + 1), above


@inline_kernel
def get_diagonals(point: int, stride: int) -> tuple[int, int, int, int]:
    return point - stride - 1, point - stride + 1, point + stride - 1, point + stride + 1


@inline_kernel
def count_empty_neighbours(board: Array, stride: int, point: int) -> int:
    count = 0
    for neighbour in get_neighbours(point, stride):
        count += board[neighbour].colour == EMPTY
    return count


@inline_kernel
def is_stone(colour: int) -> bool:
    return (colour == BLACK) | (colour == WHITE)  # Faster than `in` or `or`, in a kernel.


@inline_kernel
def hash_stone(point: int, colour: int) -> Any:
    """Return the Zobrist hash of a stone of `colour` on `point`."""
    return np.int64(mix_bits(4 * point + colour))


@inline_kernel
def _set_colour(board: Array, point: int, colour: int, ply: int) -> None:
    entry = board[point]
    entry.colour_history = get_colour_history(board, point, ply - 1)
    entry.colour = colour
    entry.changed_ply = ply
    entry.past_colour_mask |= colour


@inline_kernel
def get_colour_history(board: Array, point: int, ply: int) -> int:
    """Return a point's colours at `ply` and the seven plies before: two bits each, `ply` lowest."""
    entry = board[point]
    bit_count = 2 * min(ply + 1 - entry.changed_ply, 8)
    # The current colour, repeated for each ply since it was set.
    recent_colours = entry.colour * 0x5555 & ((1 << bit_count) - 1)
    return int((entry.colour_history << bit_count | recent_colours) & 0xFFFF)


@inline_kernel
def is_last_liberty(board: Array, stride: int, point: int, stone: int) -> bool:
    """Return whether the empty `point` is the only liberty of the chain of `stone`."""
    head = board[stone].head
    adjacent_count = 0
    for neighbour in get_neighbours(point, stride):
        adjacent_count += board[neighbour].head == head
    return bool(adjacent_count == board[head].pseudo_liberties)


@inline_kernel
def is_suicide(board: Array, stride: int, point: int, colour: int) -> bool:
    if count_empty_neighbours(board, stride, point):
        return False
    for neighbour in get_neighbours(point, stride):
        neighbour_colour = board[neighbour].colour
        if neighbour_colour == BORDER:
            continue
        # The stone survives by joining a chain with another liberty, or by capturing one without.
        if (neighbour_colour == colour) != is_last_liberty(board, stride, point, neighbour):
            return False
    return True


@kernel
def compute_hash_change(board: Array, stride: int, point: int, colour: int) -> int:
    """Return the value that a move would XOR into the position's hash."""
    hash_change = hash_stone(point, colour)
    neighbours = get_neighbours(point, stride)
    for side in range(4):
        first = neighbours[side]
        stone = first
        is_captured = board[first].colour == 3 - colour
        for earlier_side in range(side):  # A chain that touches `point` twice counts once.
            is_captured &= board[neighbours[earlier_side]].head != board[first].head
        while is_captured and is_last_liberty(board, stride, point, first):
            hash_change ^= hash_stone(stone, 3 - colour)
            stone = board[stone].next_stone
            is_captured = stone != first
    return int(hash_change)


@inline_kernel
def _merge_chains(board: Array, first: int, second: int) -> None:
    """Merge the two chains whose heads are `first` and `second`."""
    # Relabel the chain with fewer pseudo-liberties, which is likely the smaller one.
    if board[first].pseudo_liberties < board[second].pseudo_liberties:
        first, second = second, first
    stone = second
    while board[stone].head != first:
        board[stone].head = first
        stone = board[stone].next_stone
    board[first].pseudo_liberties += board[second].pseudo_liberties
    first_successor = board[first].next_stone  # Swapping the successors joins the two lists.
    board[first].next_stone = board[second].next_stone
    board[second].next_stone = first_successor


@inline_kernel
def _remove_chain(board: Array, stride: int, stone: int, ply: int) -> tuple[int, int]:
    """Remove the chain of `stone`. Return the change of hash and the number of stones removed."""
    colour = board[stone].colour
    hash_change = 0
    count = 0
    while board[stone].colour == colour:
        _set_colour(board, stone, EMPTY, ply)
        board[stone].head = NO_POINT
        hash_change ^= hash_stone(stone, colour)
        count += 1
        for neighbour in get_neighbours(stone, stride):
            if board[neighbour].colour == 3 - colour:
                board[board[neighbour].head].pseudo_liberties += 1
        stone = board[stone].next_stone
    return hash_change, count


@kernel
def place_stone(board: Array, stride: int, point: int, colour: int, ply: int) -> tuple[int, int]:
    """Place a stone, which must not be suicide, and remove the chains that it captures.

    Returns the change of hash, and the new ko point or NO_POINT.
    """
    _set_colour(board, point, colour, ply)
    entry = board[point]
    entry.head = point
    entry.next_stone = point
    entry.pseudo_liberties = count_empty_neighbours(board, stride, point)
    for neighbour in get_neighbours(point, stride):  # Branchless: a branch would mispredict.
        board[board[neighbour].head].pseudo_liberties -= is_stone(board[neighbour].colour)
    hash_change = hash_stone(point, colour)
    captured_count = 0
    ko_point = NO_POINT
    for neighbour in get_neighbours(point, stride):
        neighbour_colour = board[neighbour].colour
        head = board[neighbour].head
        if neighbour_colour == colour and head != entry.head:
            _merge_chains(board, entry.head, head)
        elif neighbour_colour == 3 - colour and board[head].pseudo_liberties == 0:
            removed_hash, removed_count = _remove_chain(board, stride, neighbour, ply)
            hash_change ^= removed_hash
            captured_count += removed_count
            ko_point = neighbour
    is_ko = captured_count == 1 and entry.next_stone == point and entry.pseudo_liberties == 1
    return hash_change, ko_point if is_ko else NO_POINT


@inline_kernel
def append_liberties(board: Array, stride: int, first: int, liberties: Array, count: int) -> int:
    """Append the liberties of the chain of `first` that are not in `liberties[:count]`.

    Returns the new count, at most `len(liberties)`. `count` must be less than `len(liberties)`.
    """
    stone = first
    while True:
        for neighbour in get_neighbours(stone, stride):
            is_new = board[neighbour].colour == EMPTY
            for index in range(count):
                is_new &= liberties[index] != neighbour
            liberties[np.uint32(count)] = neighbour
            count += is_new
            if count == len(liberties):
                return len(liberties)
        stone = board[stone].next_stone
        if stone == first:
            return count


@inline_kernel
def find_liberties(board: Array, stride: int, first: int, liberties: Array) -> int:
    """Write a chain's distinct liberties to `liberties`, as many as fit, and return their count."""
    return append_liberties(board, stride, first, liberties, 0)


@inline_kernel
def is_true_eye(board: Array, stride: int, point: int, colour: int) -> bool:
    """Return whether `colour` surrounds `point`, with at most one opposing diagonal stone.

    On the edge, no opposing diagonal stone is allowed.
    """
    for neighbour in get_neighbours(point, stride):
        if board[neighbour].colour != colour and board[neighbour].colour != BORDER:
            return False
    opponent_count = 0
    is_on_edge = False
    for diagonal in get_diagonals(point, stride):
        opponent_count += board[diagonal].colour == 3 - colour
        is_on_edge |= board[diagonal].colour == BORDER
    return opponent_count + is_on_edge < 2


@kernel
def compute_area_ownership(board: Array, stride: int, owners: Array) -> int:
    """Compute the Tromp-Taylor area, and return Black's lead before komi.

    Sets `owners` [points] to 1 for Black's points, to -1 for White's, and to 0 elsewhere.
    """
    for point in range(len(board)):  # First a bit mask of the colours that each point reaches.
        owners[point] = board[point].colour if is_stone(board[point].colour) else 0
    has_changed = True
    while has_changed:
        has_changed = False
        for sweep in range(2 * len(board)):  # Forwards, then backwards.
            point = sweep if sweep < len(board) else 2 * len(board) - 1 - sweep
            if board[point].colour == EMPTY:
                previous_mask = owners[point]
                for neighbour in get_neighbours(point, stride):
                    owners[point] |= owners[neighbour]
                has_changed |= owners[point] != previous_mask
    lead = 0
    for point in range(len(board)):
        owners[point] = int(owners[point] == BLACK) - int(owners[point] == WHITE)
        lead += owners[point]
    return lead
