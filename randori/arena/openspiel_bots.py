"""Converts OpenSpiel's bots to players: by name, from a class, or from an instance."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from randori.arena.user_player import OpenSpielPlayer
from randori.core.errors import RandoriError, suggest_name
from randori.games.game import Game
from randori.games.openspiel import OpenSpiel
from randori.search.settings import MAX_SIMULATIONS

# The settings of the PLAYER `openspiel:mcts:N`.
MCTS_EXPLORATION = 2.0
MCTS_ROLLOUT_COUNT = 1
MCTS_MEGABYTES = 1000


class _BotFactoryPlayer(OpenSpielPlayer):
    """An `OpenSpielPlayer` whose bots a function creates."""

    def __init__(self, factory: Callable[[Any, int], Any]) -> None:
        self._factory = factory

    def create_bot(self, game: Any, player_id: int) -> Any:
        return self._factory(game, player_id)


def get_bot_class() -> type | None:
    """Return `pyspiel.Bot`, or None if OpenSpiel has not been imported, so that no bot exists."""
    return getattr(sys.modules.get("pyspiel"), "Bot", None)


def is_bot(source: object) -> bool:
    """Whether `source` is an instance or a subclass of `pyspiel.Bot`."""
    bot_class = get_bot_class()
    source_class = source if isinstance(source, type) else type(source)
    return bot_class is not None and issubclass(source_class, bot_class)


def create_bot_player(source: Any, rng: np.random.Generator) -> OpenSpielPlayer:
    """Wrap a bot, or a class whose constructor takes any of `game`, `player_id` and `rng`."""

    def create_bot(game: Any, player_id: int) -> Any:
        if not isinstance(source, type):
            return source
        arguments = {"game": game, "player_id": player_id, "rng": rng}
        names = _list_constructor_parameters(source)
        return source(**{name: arguments[name] for name in names if name in arguments})

    return _BotFactoryPlayer(create_bot)


def _list_constructor_parameters(cls: Any) -> list[str]:
    """A constructor that is inherited from C++ has no signature."""
    return inspect.getfullargspec(cls.__init__).args if inspect.isfunction(cls.__init__) else []


def create_named_bot_player(name: str, game: Game, rng: np.random.Generator) -> OpenSpielPlayer:
    """Create the PLAYER `openspiel:NAME`, for `mcts:N` or a bot in OpenSpiel's registry."""
    if not isinstance(game, OpenSpiel):
        raise RandoriError(f"openspiel:{name} needs --env openspiel:NAME, not {game.name}")
    import pyspiel  # An optional dependency, which `game` has loaded.

    if name in pyspiel.registered_bots():
        return _BotFactoryPlayer(lambda game, player_id: pyspiel.load_bot(name, game, player_id))
    count_text = name.removeprefix("mcts:")
    if not (
        name != count_text and count_text.isdecimal() and 1 < int(count_text) <= MAX_SIMULATIONS
    ):
        hint = suggest_name(name, [*pyspiel.registered_bots(), "mcts:1000"])
        raise RandoriError(f"OpenSpiel has no bot '{name}'; {hint}")

    def create_mcts_bot(game: Any, player_id: int) -> Any:
        evaluator_seed, bot_seed = rng.integers(2**31, size=2).tolist()
        return pyspiel.MCTSBot(
            game,
            pyspiel.RandomRolloutEvaluator(MCTS_ROLLOUT_COUNT, evaluator_seed),
            uct_c=MCTS_EXPLORATION,
            max_simulations=int(count_text),
            max_memory_mb=MCTS_MEGABYTES,
            solve=True,
            seed=bot_seed,
            verbose=False,
        )

    return _BotFactoryPlayer(create_mcts_bot)
