"""The base classes of user-defined players: `randori.Player` and `randori.OpenSpielPlayer`."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

from randori.core.errors import RandoriError
from randori.games.openspiel import OpenSpiel
from randori.games.position import Position


class Player(ABC):
    """A player of a board game. Its constructor is called with no arguments.

    One object plays many games at once, in any seat, so `select_action` must not assume that
    successive calls belong to one game.
    """

    @abstractmethod
    def select_action(self, position: Position) -> int | str:
        """Return one of `position.legal_actions`, or the name of a legal move.

        In a game with hidden information, `position` is an `InformationState`.
        """


class OpenSpielPlayer(Player):
    """A player of an OpenSpiel game whose moves an OpenSpiel bot selects."""

    @abstractmethod
    def create_bot(self, game: Any, player_id: int) -> Any:
        """Return a `pyspiel.Bot` that plays `player_id` in the `pyspiel.Game` `game`."""

    @cached_property
    def _bots(self) -> dict[tuple[str, int], Any]:
        return {}  # By `Game.name` and player id.

    def select_action(self, position: Position) -> int:
        """Restart the bot and inform it of every move, since the previous call had another game."""
        game = position.game
        name = game.name
        if not isinstance(game, OpenSpiel):
            raise RandoriError(f"an OpenSpiel bot needs --env openspiel:NAME, not {name}")
        if game.has_seed_outcomes:
            raise RandoriError(f"an OpenSpiel bot cannot play {name}, whose chance is sampled")
        if len(position.history) != position.ply:
            raise RandoriError("an OpenSpiel bot needs the moves that led to the position")
        states = [game.spiel_game.new_initial_state()]
        for action in position.history:
            states.append(states[-1].child(action))
        player_id = states[-1].current_player()
        if (name, player_id) not in self._bots:
            self._bots[name, player_id] = self.create_bot(game.spiel_game, player_id)
        bot = self._bots[name, player_id]
        bot.restart()
        for state, action in zip(states[:-1], position.history, strict=True):
            bot.inform_action(state, state.current_player(), action)
        selected_action: int = bot.step(states[-1])
        return selected_action
