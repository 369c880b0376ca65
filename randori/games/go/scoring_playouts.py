"""Playouts from the final position of a game, which estimate the owner of each point.

A uniformly random playout destroys every seki, since one side eventually puts itself in atari.
These playouts reject a self-atari, except for a throw-in and an optional sacrifice of a killing
shape (nakade). They also reply locally, so that a group that is alive is rarely lost by neglect.
"""

from typing import NamedTuple

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import kernel, managed_kernel, sample_integer, sample_uniform
from randori.games.go.board import (
    BLACK,
    EMPTY,
    NO_POINT,
    append_liberties,
    compute_area_ownership,
    count_empty_neighbours,
    find_liberties,
    get_diagonals,
    get_neighbours,
    is_last_liberty,
    is_suicide,
    is_true_eye,
    place_stone,
)

MAX_KILLING_SHAPE_SIZE = 6
MAX_PLIES_PER_POINT = 3  # Playouts obey only simple ko, so a longer cycle needs a limit.
# The probability with which each kind of reply is tried, in this order, before a random move.
STORED_REPLY_PROBABILITY = 0.9
ATARI_REPLY_PROBABILITY = 0.7
VITAL_POINT_PROBABILITY = 0.9
ADJACENT_REPLY_PROBABILITY = 0.7


class _Turn(NamedTuple):
    """The inputs of the selection of one move."""

    board: Array  # POINT [points]
    stride: int
    colour: int  # Of the player to move.
    ko_point: int
    may_sacrifice: bool
    scratch: Array  # int64 [MAX_KILLING_SHAPE_SIZE + 1]
    rng_state: Array  # uint64 [1]


@kernel
def _append_point(points: Array, count: int, point: int) -> int:
    """Append `point` to `points[:count]` if it is new and fits, and return the new count."""
    for index in range(count):
        if points[index] == point:
            return count
    if count == len(points):
        return count
    points[count] = point
    return count + 1


@kernel
def _collect_shape(turn: _Turn, first_point: int, colour: int) -> int:
    """Write `first_point` and the points of `colour` connected to it to `turn.scratch`.

    Returns their count, at most `len(turn.scratch)`.
    """
    count = _append_point(turn.scratch, 0, first_point)
    index = 0
    while index < count < len(turn.scratch):
        for neighbour in get_neighbours(turn.scratch[index], turn.stride):
            if turn.board[neighbour].colour == colour:
                count = _append_point(turn.scratch, count, neighbour)
        index += 1
    return count


@kernel
def _find_vital_point(points: Array, stride: int) -> int:
    """Return the point that reduces an eye space on `points` to one eye, or NO_POINT.

    That point touches all the others, apart from the opposite corner of one 2x2 block. Bent four
    in the corner also counts: the attacker starts its ko only when the defender has no threat.
    """
    vital_point = NO_POINT
    max_degree = -1
    degree_sum = 0
    is_bent_four = False
    for point in points:
        degree = 0
        for other_point in points:
            degree += abs(point - other_point) in (1, stride)
        degree_sum += degree
        is_corner = point % stride in (1, stride - 1) and point // stride in (1, stride - 1)
        if is_corner and degree == 2 and len(points) == 4:
            is_bent_four = True
        elif degree > max_degree:
            vital_point = point
            max_degree = degree
    if is_bent_four:
        return vital_point
    block_count = degree_sum // 2 - (len(points) - 1)  # The edges beyond a spanning tree.
    is_killing_shape = block_count <= 1 and max_degree + block_count >= len(points) - 1
    return vital_point if is_killing_shape and len(points) <= MAX_KILLING_SHAPE_SIZE else NO_POINT


@kernel
def _is_self_atari(turn: _Turn, point: int) -> bool:
    """Return whether a move on `point` captures nothing and leaves fewer than two liberties."""
    board, stride = turn.board, turn.stride
    if count_empty_neighbours(board, stride, point) >= 2:
        return False
    liberties = turn.scratch[:3]  # `point` itself, and two others.
    count = _append_point(liberties, 0, point)
    for neighbour in get_neighbours(point, stride):
        colour = board[neighbour].colour
        if colour == EMPTY:
            count = _append_point(liberties, count, neighbour)
        elif colour == turn.colour:
            count = append_liberties(board, stride, neighbour, liberties, count)
        elif colour == 3 - turn.colour and is_last_liberty(board, stride, point, neighbour):
            return False
        if count == len(liberties):
            return False
    return True


@kernel
def _is_playable(turn: _Turn, point: int) -> bool:
    """Return whether a move on `point` is legal, fills no eye and gives no stones away in vain."""
    board, stride = turn.board, turn.stride
    if board[point].colour != EMPTY or point == turn.ko_point:
        return False
    if is_suicide(board, stride, point, turn.colour):
        return False
    if is_true_eye(board, stride, point, turn.colour):
        return False
    if not _is_self_atari(turn, point):
        return True
    stone_count = _collect_shape(turn, point, turn.colour)
    if stone_count == 1:
        return True
    return turn.may_sacrifice and _find_vital_point(turn.scratch[:stone_count], stride) != NO_POINT


@kernel
def _find_capturing_point(turn: _Turn, stone: int) -> int:
    """Return the only liberty of the chain of `stone`, unless ko forbids it, or else NO_POINT."""
    liberties = turn.scratch[:2]
    is_in_atari = find_liberties(turn.board, turn.stride, stone, liberties) == 1
    return liberties[0] if is_in_atari and liberties[0] != turn.ko_point else NO_POINT


@kernel
def _find_escape(turn: _Turn, first_stone: int) -> int:
    """Return a move that saves the chain of `first_stone` if it is in atari, or NO_POINT."""
    liberty = _find_capturing_point(turn, first_stone)
    if liberty == NO_POINT:
        return NO_POINT
    stone = first_stone
    while True:
        for neighbour in get_neighbours(stone, turn.stride):
            if turn.board[neighbour].colour == 3 - turn.colour:
                capturing_point = _find_capturing_point(turn, neighbour)
                if capturing_point != NO_POINT:
                    return capturing_point
        stone = turn.board[stone].next_stone
        if stone == first_stone:
            return NO_POINT if _is_self_atari(turn, liberty) else liberty


@kernel
def _find_atari_reply(turn: _Turn, last_point: int) -> int:
    """Capture the stone on `last_point`, or save a chain that it has put in atari."""
    point = _find_capturing_point(turn, last_point)
    for neighbour in get_neighbours(last_point, turn.stride):
        if point == NO_POINT and turn.board[neighbour].colour == turn.colour:
            point = _find_escape(turn, neighbour)
    return point


@kernel
def _find_vital_reply(turn: _Turn, last_point: int) -> int:
    """Return the vital point of an eye space beside `last_point`, or NO_POINT."""
    for neighbour in get_neighbours(last_point, turn.stride):
        if turn.board[neighbour].colour == EMPTY:
            size = _collect_shape(turn, neighbour, EMPTY)
            point = _find_vital_point(turn.scratch[:size], turn.stride)
            if size >= 3 and _is_playable(turn, point):
                return point
    return NO_POINT


@kernel
def _sample_adjacent_reply(turn: _Turn, last_point: int) -> int:
    """Sample uniformly among the safe moves on the eight points around `last_point`."""
    stride = turn.stride
    neighbours = last_point - stride, last_point - 1, last_point + 1, last_point + stride
    selected_point = NO_POINT
    count = 0
    for point in neighbours + get_diagonals(last_point, stride):  # Reservoir sampling.
        if _is_playable(turn, point) and not _is_self_atari(turn, point):
            count += 1
            if sample_integer(turn.rng_state, count) == 0:
                selected_point = point
    return selected_point


@kernel
def _select_reply(turn: _Turn, last_point: int, stored_reply: int) -> int:
    """Return a reply to the move on `last_point`, or NO_POINT."""
    rng_state = turn.rng_state
    point = NO_POINT
    if sample_uniform(rng_state) < STORED_REPLY_PROBABILITY and _is_playable(turn, stored_reply):
        point = stored_reply
    if point == NO_POINT and sample_uniform(rng_state) < ATARI_REPLY_PROBABILITY:
        point = _find_atari_reply(turn, last_point)
    if point == NO_POINT and sample_uniform(rng_state) < VITAL_POINT_PROBABILITY:
        point = _find_vital_reply(turn, last_point)
    if point == NO_POINT and sample_uniform(rng_state) < ADJACENT_REPLY_PROBABILITY:
        point = _sample_adjacent_reply(turn, last_point)
    return point


@kernel
def _sample_move(turn: _Turn, candidates: Array) -> int:
    """Sample uniformly among the playable points, or return NO_POINT. `candidates` is scratch."""
    count = 0
    for point in range(len(turn.board)):
        candidates[count] = point
        count += turn.board[point].colour == EMPTY
    while count:
        index = sample_integer(turn.rng_state, count)
        if _is_playable(turn, candidates[index]):
            return int(candidates[index])
        count -= 1
        candidates[index] = candidates[count]
    return NO_POINT


@managed_kernel
def _run_playout(
    board: Array, stride: int, colour: int, may_sacrifice: Array, replies: Array, rng_state: Array
) -> Array:
    """Play on `board` until both sides pass, with `colour` first, and return the moves' points."""
    moves = np.zeros(MAX_PLIES_PER_POINT * len(board), np.int64)
    scratch = np.zeros(MAX_KILLING_SHAPE_SIZE + 1, np.int64)
    candidates = np.zeros(len(board), np.int64)
    point = NO_POINT
    ko_point = NO_POINT
    pass_count = 0
    for ply in range(len(moves)):
        turn = _Turn(board, stride, colour, ko_point, may_sacrifice[colour - 1], scratch, rng_state)
        if point != NO_POINT:
            point = _select_reply(turn, point, replies[colour - 1, point])
        if point == NO_POINT:
            point = _sample_move(turn, candidates)
        if point == NO_POINT:
            pass_count += ko_point == NO_POINT  # Otherwise the pass only lifts the ko.
            ko_point = NO_POINT
        else:
            pass_count = 0
            ko_point = place_stone(board, stride, point, colour, 0)[1]
        if pass_count == 2:
            return moves[:ply]
        moves[ply] = point
        colour = 3 - colour
    return moves


@kernel
def _update_replies(replies: Array, moves: Array, first_player: int, advantage: float) -> None:
    """Store the replies of the side that `advantage`, Black's, favours, and delete the other's.

    This is the last-good-reply policy with forgetting, of Baier and Drake (2010).
    """
    for ply in range(1, len(moves)):
        player = (first_player + ply) % 2
        if advantage * (1 - 2 * player) > 0:
            replies[player, moves[ply - 1]] = moves[ply]
        elif replies[player, moves[ply - 1]] == moves[ply]:
            replies[player, moves[ply - 1]] = NO_POINT


@managed_kernel
def compute_mean_ownership(
    board: Array, stride: int, may_sacrifice: Array, playout_count: int, rng_state: Array
) -> tuple[Array, Array]:
    """Return each point's mean owner, from -1 (White) to 1, and how often it had none: [points].

    `may_sacrifice`, bool [2], states whether Black and White may sacrifice a killing shape.
    """
    replies = np.zeros((2, len(board)), np.int64)  # Each player's stored reply to each point.
    owners = np.empty(len(board), np.int8)
    mean_owners = np.zeros(len(board))
    neutral_fractions = np.zeros(len(board))
    mean_lead = 0.0
    for playout_index in range(playout_count):
        first_player = playout_index % 2
        final_board = board.copy()
        moves = _run_playout(
            final_board, stride, BLACK + first_player, may_sacrifice, replies, rng_state
        )
        lead = compute_area_ownership(final_board, stride, owners)
        mean_lead += (lead - mean_lead) / (playout_index + 1)
        _update_replies(replies, moves, first_player, lead - mean_lead)
        for point in range(len(board)):
            mean_owners[point] += owners[point] / playout_count
            neutral_fractions[point] += (owners[point] == 0) / playout_count
    return mean_owners, neutral_fractions
