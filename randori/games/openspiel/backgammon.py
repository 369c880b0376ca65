"""Compiled playouts for backgammon, where OpenSpiel's own take 2 ms each.

They have the same distribution: uniform over OpenSpiel's actions, each of which is an ordered pair
of checker moves. A double is two such actions.
"""

from typing import Any

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import kernel, managed_kernel, sample_integer, sample_uniform
from randori.games.object_adapter import select_outcome

# A board is int64 [2, BAR + 1]: each player's checkers, by their distance from bearing off.
OFF = 0
HOME_SIZE = 6
BAR = 25
NO_POINT = 0
CHECKER_COUNT = 15
MAX_PLAYS = 2 * CHECKER_COUNT**2


def read_position(spiel_state: Any) -> tuple[Array, int, int]:
    """Return the board and the two dice of a `pyspiel.State` with a player to move."""
    tensor = np.array(spiel_state.observation_tensor(0))
    # A point has four features: whether it has 1, 2 or 3 checkers, and their number beyond 3.
    points = tensor[:192].reshape(2, 24, 4)
    counts = points @ (1, 2, 3, 1) + 3 * (points[..., 3] > 0)
    board = np.zeros((2, BAR + 1), np.int64)
    board[0, 1:BAR] = counts[0, ::-1]
    board[1, 1:BAR] = counts[1]
    board[:, BAR] = tensor[[192, 195]]
    return board, int(tensor[198]), int(tensor[199])


@kernel
def _find_rearmost_point(board: Array, player: int) -> int:
    """Return OFF if `player` has borne off every checker."""
    point = BAR
    while point > OFF and board[player, point] == 0:
        point -= 1
    return point


@kernel
def _list_source_points(board: Array, player: int, die: int, points: Array) -> int:
    """Write the points from which `player` can move a checker by `die`, and return their count."""
    rearmost_point = _find_rearmost_point(board, player)
    count = 0
    for point in range(BAR if rearmost_point == BAR else 1, rearmost_point + 1):
        if point > die:
            is_legal = board[1 - player, BAR - (point - die)] < 2
        else:
            is_legal = rearmost_point <= HOME_SIZE and point == min(die, rearmost_point)
        points[count] = point
        count += is_legal & (board[player, point] > 0)
    return count


@kernel
def _shift_checkers(board: Array, player: int, point: int, die: int, count: int) -> None:
    """Move `count` checkers without hitting. A count of -1 undoes a move."""
    board[player, point] -= count
    board[player, max(point - die, OFF)] += count


@kernel
def move_checker(board: Array, player: int, point: int, die: int) -> None:
    _shift_checkers(board, player, point, die, 1)
    opposite_point = BAR - (point - die)
    if point > die and board[1 - player, opposite_point] == 1:
        board[1 - player, opposite_point] = 0
        board[1 - player, BAR] += 1


@managed_kernel
def list_plays(
    board: Array, player: int, high_die: int, low_die: int, points: Array, plays: Array
) -> int:
    """Write each legal play as (first die, first point, second point), and return their count.

    `plays` is int64 [MAX_PLAYS, 3], and `points` is scratch space, int64 [2, BAR].
    """
    count = 0
    for order in range(1 if high_die == low_die else 2):
        die = low_die if order else high_die
        for first_index in range(_list_source_points(board, player, die, points[0])):
            first_point = points[0, first_index]
            _shift_checkers(board, player, first_point, die, 1)  # A hit blocks no second move.
            second_count = _list_source_points(board, player, high_die + low_die - die, points[1])
            _shift_checkers(board, player, first_point, die, -1)
            for second_index in range(second_count):
                plays[count, 0] = die
                plays[count, 1] = first_point
                plays[count, 2] = points[1, second_index]
                count += 1
    for die in (high_die, low_die):  # If only one die can be played, the higher takes precedence.
        if count == 0:
            count = _list_source_points(board, player, die, points[0])
            for index in range(count):
                plays[index, 0] = die
                plays[index, 1] = points[0, index]
                plays[index, 2] = NO_POINT
    return count


@managed_kernel
def play_to_end(
    board: Array, player: int, first_die: int, second_die: int, rng_state: Array
) -> int:
    """Play at random in place, from the start of a turn of `player`, and return the winner."""
    points = np.empty((2, BAR), np.int64)
    plays = np.empty((MAX_PLAYS, 3), np.int64)
    while True:
        high_die = max(first_die, second_die)
        low_die = min(first_die, second_die)
        for _ in range(2 if high_die == low_die else 1):
            play_count = list_plays(board, player, high_die, low_die, points, plays)
            if play_count > 0:
                index = sample_integer(rng_state, play_count)
                die = plays[index, 0]
                move_checker(board, player, plays[index, 1], die)
                if plays[index, 2] != NO_POINT:
                    move_checker(board, player, plays[index, 2], high_die + low_die - die)
        if _find_rearmost_point(board, player) == OFF:
            return player
        player = 1 - player
        first_die = 1 + sample_integer(rng_state, 6)
        second_die = 1 + sample_integer(rng_state, 6)


def run_playout(spiel_state: Any, rng_state: Array) -> list[float]:
    """Play a `pyspiel.State` to its end at random, and return scores that rank the players.

    It modifies `spiel_state`, which OpenSpiel advances to the start of the next turn.
    """
    while not spiel_state.is_chance_node():
        actions = spiel_state.legal_actions()
        spiel_state.apply_action(actions[sample_integer(rng_state, len(actions))])
        if spiel_state.is_terminal():
            return list(spiel_state.returns())
    distribution = dict(spiel_state.chance_outcomes())
    spiel_state.apply_action(select_outcome(distribution, sample_uniform(rng_state)))
    board, first_die, second_die = read_position(spiel_state)
    winner = play_to_end(board, spiel_state.current_player(), first_die, second_die, rng_state)
    return [1 - winner, winner]
