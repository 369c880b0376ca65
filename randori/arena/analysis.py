"""The analysis of positions, as `randori analyze --json` prints and `agent.analyze` returns it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from randori.arena.player import Player
from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.games.game import Game
from randori.games.openspiel import OpenSpiel
from randori.games.position import Position
from randori.games.rules import CHANCE, MOVER, NO_ACTION, PLY

NO_LEGAL_MOVE_ERROR = "the engine gave no legal move"
MAX_LISTED_OUTCOMES = 12  # In the message about a chance position.

Analysis = dict[str, Any]


def _convert_state(game: Game, state: Array) -> Position:
    """Check what can be checked without the rules. Compiled rules assume a valid state."""
    if state.shape != (game.state_size,) or state.dtype != np.int64:
        raise RandoriError(
            f"a state of {game.name} is an int64 array of shape ({game.state_size},), "
            f"not {state.dtype} of shape {state.shape}"
        )
    min_mover = CHANCE if game.has_chance else 0
    if not (min_mover <= state[MOVER] < game.player_count and 0 <= state[PLY] <= game.max_moves):
        raise RandoriError(f"the array is not a state of {game.name}")
    return Position(game, state.copy())


def convert_position(game: Game, source: object) -> Position:
    """Convert moves in the game's notation, a state, a `Position` or an OpenSpiel state."""
    if isinstance(source, str):
        state, actions = game.parse_line(source)
        return Position(game, state, actions[: state[PLY]].tolist())
    if isinstance(source, np.ndarray):
        return _convert_state(game, source)
    if isinstance(source, Position):
        source_name = source.game.name
    elif hasattr(source, "get_game") and hasattr(source, "history"):
        source_name = f"openspiel:{source.get_game()}".removesuffix("()")
    else:
        raise RandoriError(
            f"a position is a string of moves, a Position or a state, not {source!r:.40}"
        )
    if source_name != game.name:
        raise RandoriError(f"the position is of {source_name}, not {game.name}")
    if isinstance(source, Position):
        return Position(game, _convert_state(game, source.state).state, source.history)
    assert isinstance(game, OpenSpiel)  # It has the name of an OpenSpiel game.
    return Position(game, game.convert_spiel_state(source), source.history())


def name_outcomes(position: Position) -> dict[str, float]:
    """Return `position.outcomes` by name."""
    outcomes = position.outcomes
    return {position.format_action(outcome): round(outcomes[outcome], 6) for outcome in outcomes}


def require_player_turn(position: Position) -> Position:
    if position.is_terminal:
        raise RandoriError("the game is over")
    if position.is_chance:
        names = list(name_outcomes(position))
        listed_names = " ".join(names[:MAX_LISTED_OUTCOMES])
        if len(names) > MAX_LISTED_OUTCOMES:
            listed_names += " …"
        raise RandoriError(f"a chance outcome comes next; append one of: {listed_names}")
    return position


def stack_positions(player: Player, positions: Sequence[Position]) -> tuple[Array, Array]:
    """Return the `states` and `moves` that the methods of `player` take."""
    game = positions[0].game
    states = np.array([position.state for position in positions])
    moves = np.full((len(positions), game.max_moves), NO_ACTION, np.int16)
    for row, position in enumerate(positions):
        if player.is_external and len(position.history) != position.ply:
            raise RandoriError("an external engine needs the moves that led to the position")
        moves[row, : len(position.history)] = position.history
    return states, moves


def analyze_positions(player: Player, positions: Sequence[Position]) -> list[Analysis | None]:
    """Analyse players' turns together. None means that an engine gave no legal move."""
    if not positions:
        return []
    states, moves = stack_positions(player, positions)
    legal_masks = positions[0].game.legal(states)
    statistics = player.analyze_states(states, moves)
    analyses: list[Analysis | None] = []
    for position, legal_mask, action, value, policy, visit_counts, variation in zip(
        positions, legal_masks, *statistics, strict=True
    ):
        if action < 0 or not legal_mask[action]:
            analyses.append(None)
            continue
        names = [position.format_action(action) for action in legal_mask.nonzero()[0].tolist()]
        variation_names = position.format_moves(variation[variation != NO_ACTION].tolist())
        probabilities = policy[legal_mask].astype(np.float64).round(6).tolist()
        analyses.append(
            {
                "move": variation_names[0],
                "value": None if math.isnan(value) else round(float(value), 4) + 0.0,  # Not -0.0.
                "policy": dict(zip(names, probabilities, strict=True)),
                "visits": dict(zip(names, visit_counts[legal_mask].tolist(), strict=True)),
                "principal_variation": variation_names,
            }
        )
    return analyses
