"""Measures an unknown game's length and branching from a few random games."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from randori.core.arrays import Array
from randori.games.game import Game
from randori.games.rules import CHANCE, MOVER, NO_ACTION, PLY

# Of the moves that change their own cell. The rest allows for stones that are captured at once.
MIN_CELL_MOVE_FRACTION = 0.9
MAX_OBSERVED_MOVE_COUNT = 256


class GameProbe(NamedTuple):
    """The means over some random games."""

    decision_count: float  # The players' moves in a game.
    legal_move_count: float  # At a player's turn.
    chance_fraction: float  # Of the plies.
    outcome_count: float  # At a chance state, or 0.
    plays_on_cells: bool  # Action i changes cell i of the observation, as if `cells_are_actions`.


def _plays_on_cells(game: Game, states: Array, actions: Array) -> bool:
    """Compares each of the consecutive `states` with the one two plies later, for the same seat."""
    if game.cells_are_actions or not game.has_action_for_each_cell or game.has_chance:
        return game.cells_are_actions
    states = states[:MAX_OBSERVED_MOVE_COUNT]
    cells = game.observe(states).reshape(len(states), game.observation_shape[0], -1)
    is_same_seat = states[2:, MOVER] == states[:-2, MOVER]
    is_same_game = states[2:, PLY] == states[:-2, PLY] + 2
    is_cell_move = actions[: len(is_same_seat)] < cells.shape[2]
    rows = np.flatnonzero(is_same_seat & is_same_game & is_cell_move)
    is_changed = (cells[rows + 2] != cells[rows]).any(axis=1)  # [moves, cells]
    if not len(rows) or is_changed.all():
        return False
    return bool(is_changed[np.arange(len(rows)), actions[rows]].mean() >= MIN_CELL_MOVE_FRACTION)


@lru_cache(maxsize=1)
def probe_game(game: Game) -> GameProbe:
    """The result is the same each time, so that defaults that depend on it are repeatable."""
    moves = game.random_game_moves
    is_played = moves != NO_ACTION
    final_states = game.start(len(moves))
    played_states = game.replay(final_states, is_played.sum(axis=1), moves[is_played])
    states = np.concatenate([played_states, final_states])  # An opening stops before the last move.
    is_chance = states[:, MOVER] == CHANCE
    outcome_counts = [len(game.get_outcomes(state)[0]) for state in states[is_chance][:256]]
    decision_count = max(1, int(np.count_nonzero(~is_chance)))
    return GameProbe(
        decision_count=decision_count / len(moves),
        legal_move_count=int(np.count_nonzero(game.legal(states))) / decision_count,
        chance_fraction=float(is_chance.mean()),
        outcome_count=sum(outcome_counts) / max(1, len(outcome_counts)),
        plays_on_cells=_plays_on_cells(game, played_states, moves[is_played]),
    )
