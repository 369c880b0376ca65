"""Board games. A user-defined game needs only these names: see docs/your-own-game.md."""

from randori.games.compiled_methods import compile_rules
from randori.games.game import Game, square_symmetries
from randori.games.game_state import GameState
from randori.games.rules import (
    CHANCE,
    DRAWN,
    HEADER,
    MOVER,
    ONGOING,
    PLY,
    RESULT,
    SCORED,
    SCORES,
    WON_BY,
    Rules,
    add_score,
    get_score,
    set_score,
)

__all__ = [
    "CHANCE",
    "DRAWN",
    "HEADER",
    "MOVER",
    "ONGOING",
    "PLY",
    "RESULT",
    "SCORED",
    "SCORES",
    "WON_BY",
    "Game",
    "GameState",
    "Rules",
    "add_score",
    "compile_rules",
    "get_score",
    "set_score",
    "square_symmetries",
]
