"""Ladder search: whether a chain can be captured by giving atari at every move."""

from typing import NamedTuple

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import inline_kernel, kernel, managed_kernel
from randori.games.go.board import (
    EMPTY,
    LOOKAHEAD_PLY,
    NO_POINT,
    append_liberties,
    find_liberties,
    get_neighbours,
    is_last_liberty,
    is_suicide,
    place_stone,
)
from randori.games.rules import copy_state

MAX_MOVES = 12  # The maximum number of candidate moves in one position.
MAX_NODES = 100_000  # A longer search counts as an escape. On 19x19 some take thousands.

FRAME = np.dtype(
    [
        ("moves", np.int16, (MAX_MOVES,)),
        ("move_count", np.int16),  # The number of `moves` that remain to be tried.
        ("ko_point", np.int16),
    ],
    align=True,
)


class LadderStack(NamedTuple):
    """The preallocated stack of a ladder search.

    The length of each scratch array is the count at which listing liberties stops.
    """

    boards: Array  # POINT [depth, points]
    frames: Array  # FRAME [depth]: the candidate moves on each board.
    defender_liberties: Array  # int16 [3], scratch.
    attacker_liberties: Array  # int16 [2], scratch.
    escape_liberties: Array  # int16 [5], scratch.


@inline_kernel
def _append_captures(
    board: Array, stride: int, first: int, moves: Array, count: int, attacker_liberties: Array
) -> int:
    """Append to `moves[:count]` the moves that capture a chain adjacent to the chain of `first`.

    Returns the new count.
    """
    stone = first
    while True:
        for neighbour in get_neighbours(stone, stride):
            is_opponent = board[neighbour].colour == 3 - board[first].colour
            # A single liberty accounts for at most four pseudo-liberties.
            may_be_in_atari = is_opponent & (board[board[neighbour].head].pseudo_liberties <= 4)
            if (
                may_be_in_atari
                and count < len(moves)
                and find_liberties(board, stride, neighbour, attacker_liberties) == 1
            ):
                is_new = True
                for index in range(count):
                    is_new &= moves[index] != attacker_liberties[0]
                moves[count] = attacker_liberties[0]
                count += is_new
        stone = board[stone].next_stone
        if stone == first:
            return count


@inline_kernel
def _count_liberties_after(
    board: Array, stride: int, point: int, colour: int, blocked_point: int, liberties: Array
) -> int:
    """Count the liberties, except `blocked_point`, that a stone of `colour` on `point` would have.

    The count stops at 3. It ignores captures, so it is a lower bound. `liberties` is int16 [5].
    """
    liberties[0] = point  # These two entries exclude their points from the count.
    liberties[1] = blocked_point
    count = 2
    for neighbour in get_neighbours(point, stride):
        if count < len(liberties):
            liberties[count] = neighbour
            count += (board[neighbour].colour == EMPTY) & (neighbour != blocked_point)
    for neighbour in get_neighbours(point, stride):
        if board[neighbour].colour == colour and count < len(liberties):
            count = append_liberties(board, stride, neighbour, liberties, count)
    return count - 2


@inline_kernel
def _would_capture(board: Array, stride: int, point: int, colour: int) -> bool:
    for neighbour in get_neighbours(point, stride):
        is_opponent = board[neighbour].colour == 3 - colour
        if is_opponent and is_last_liberty(board, stride, point, neighbour):
            return True
    return False


@inline_kernel
def _list_attacks(
    board: Array,
    stride: int,
    defender: int,
    liberties: Array,
    moves: Array,
    escape_liberties: Array,
) -> int:
    """List those of a chain's two `liberties` where an atari may capture it; return their count."""
    count = 0
    for side in range(2):
        attack = liberties[side]
        escape = liberties[1 - side]
        moves[count] = attack
        escape_count = _count_liberties_after(
            board, stride, escape, defender, attack, escape_liberties
        )
        count += escape_count < 3
    return count


@managed_kernel
def allocate_stack(board: Array, stride: int) -> LadderStack:
    depth = 4 * stride + 8  # Enough for a ladder across the board.
    boards = np.empty((depth, len(board)), board.dtype)
    scratch = np.empty(10, np.int16)
    return LadderStack(boards, np.empty(depth, FRAME), scratch[:3], scratch[3:5], scratch[5:])


@kernel
def is_ladder_captured(
    board: Array,
    stride: int,
    stone: int,
    is_defender_first: bool,
    ko_point: int,
    stack: LadderStack,
) -> bool:
    """Return whether the chain of `stone` is captured in a ladder.

    This is a depth-first search in which the player to move needs one move that succeeds.
    """
    boards, frames, defender_liberties, attacker_liberties, escape_liberties = stack
    copy_state(board.view(np.int32), boards[0].view(np.int32))
    defender = board[stone].colour
    frames[0].ko_point = ko_point
    depth = 0
    is_new = True
    succeeded = False  # Whether the player to move at `depth` wins the ladder.
    for _ in range(MAX_NODES):
        current_board = boards[depth]
        frame = frames[depth]
        is_defending = (depth % 2 == 0) == is_defender_first
        if is_new:
            liberty_count = find_liberties(current_board, stride, stone, defender_liberties)
            frame.move_count = 0
            if (
                liberty_count == 3
                or (is_defending and liberty_count == 2)
                or depth + 1 == len(frames)
            ):
                succeeded = is_defending
            elif is_defending:
                escape = defender_liberties[0]
                frame.moves[0] = escape
                count = _count_liberties_after(
                    current_board, stride, escape, defender, NO_POINT, escape_liberties
                )
                succeeded = count == 3 and escape != frame.ko_point
                if not succeeded:
                    may_escape = count == 2 or _would_capture(
                        current_board, stride, escape, defender
                    )
                    frame.move_count = _append_captures(
                        current_board,
                        stride,
                        stone,
                        frame.moves,
                        int(may_escape),
                        attacker_liberties,
                    )
            else:
                succeeded = liberty_count == 1
                if not succeeded:
                    frame.move_count = _list_attacks(
                        current_board,
                        stride,
                        defender,
                        defender_liberties,
                        frame.moves,
                        escape_liberties,
                    )

        colour = defender if is_defending else 3 - defender
        move = NO_POINT
        while frame.move_count and not succeeded and move == NO_POINT:
            frame.move_count -= 1
            move = frame.moves[frame.move_count]
            if move == frame.ko_point or is_suicide(current_board, stride, move, colour):
                move = NO_POINT
        is_new = move != NO_POINT
        if is_new:
            depth += 1
            copy_state(current_board.view(np.int32), boards[depth].view(np.int32))
            next_ko_point = place_stone(boards[depth], stride, move, colour, LOOKAHEAD_PLY)[1]
            frames[depth].ko_point = next_ko_point
        elif depth == 0:
            return succeeded != is_defending
        else:
            depth -= 1
            succeeded = not succeeded
    return False
