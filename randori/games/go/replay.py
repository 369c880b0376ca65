"""Replays Go games under the relaxed rules of game records and GTP.

A game may start with setup stones, either player may move at any time, and only simple ko applies.
"""

from collections.abc import Iterable

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import kernel
from randori.games.go import rules
from randori.games.history import Move


def pack_moves(moves: Iterable[Move]) -> Array:
    """Encode each move as `2 * action + player`: int16 [moves]."""
    return np.array([2 * action + player for player, action in moves], np.int16)


@kernel
def replay_moves(state: Array, packed_moves: Array, setup_count: int, action_map: Array) -> int:
    """Apply `packed_moves` to `state` in place, and return how many precede the first illegal one.

    The first `setup_count` are setup stones. `action_map` [num_actions] is a symmetry to apply.
    """
    for index in range(len(packed_moves)):
        action = action_map[packed_moves[index] >> 1]
        player = packed_moves[index] & 1
        if index < setup_count:
            is_pass = action == state[rules.SIZE] ** 2
            if is_pass or not rules.add_setup_stone(state, action, player + 1):
                return index
            continue
        rules.resume_game(state, player)
        if not rules.is_legal_under_simple_ko(state, action):
            return index
        rules.apply_action(state, action)
    return len(packed_moves)
