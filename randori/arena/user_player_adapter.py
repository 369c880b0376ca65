"""Runs a user-defined player behind the batched interface of all PLAYERs."""

import inspect
import traceback
from pathlib import Path
from typing import Any

import numpy as np

from randori.arena import openspiel_bots, user_player
from randori.arena.player import Player, PlayerError, create_output_from_actions
from randori.core import user_code
from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.games.game import Game
from randori.games.information_state import InformationState
from randori.games.position import Position
from randori.games.rules import NO_ACTION
from randori.search.search import PolicyOutput

MAX_LISTED_ACTIONS = 12  # In the message about an illegal move.


def pin_player_file(name: str) -> str:
    """Trust the player class in `FILE.py[:Class]`, and return its pinned target."""
    try:
        return user_code.pin_target(name, user_player.Player)
    except RandoriError as error:
        # Loading the file has imported OpenSpiel, if the file defines a bot.
        if bot_class := openspiel_bots.get_bot_class():
            try:
                return user_code.pin_target(name, bot_class)
            except RandoriError:
                raise error from None
        raise


def is_user_player(source: object) -> bool:
    """Whether `source` is a `randori.Player` or an OpenSpiel bot, or the class of either."""
    source_class = source if isinstance(source, type) else type(source)
    return issubclass(source_class, user_player.Player) or openspiel_bots.is_bot(source)


def _describe_exception(error: Exception, source: object) -> str:
    """Format `error` on one line, with the innermost line of the file that defines `source`."""
    text = f"failed: {error}" if isinstance(error, RandoriError) else f"raised {error!r}"
    module_name = getattr(source, "__module__", None)
    locations = [
        f" ({Path(frame.f_code.co_filename).name}, line {line_number})"
        for frame, line_number in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == module_name
    ]
    return text + "".join(locations[-1:])


def _instantiate_player(name: str, source: Any, rng: np.random.Generator) -> user_player.Player:
    if not is_user_player(source):
        raise RandoriError(f"{name} is not a subclass of randori.Player")
    if openspiel_bots.is_bot(source):
        return openspiel_bots.create_bot_player(source, rng)
    if inspect.isabstract(source):
        raise RandoriError(f"{name} must define {', '.join(sorted(source.__abstractmethods__))}")
    try:
        player: user_player.Player = source() if isinstance(source, type) else source
    except Exception as error:
        raise RandoriError(
            f"the constructor of {name} {_describe_exception(error, source)}"
        ) from error
    return player


class UserPlayerAdapter(Player):
    """A player that passes each position of a batch to a user-defined player, and checks its move.

    `source` is any object that `is_user_player` accepts.
    """

    def __init__(self, name: str, source: object, game: Game, rng: np.random.Generator) -> None:
        self.game = game
        self._name = name
        self._source = source
        self._player = _instantiate_player(name, source, rng)
        if game.has_hidden_information and isinstance(self._player, user_player.OpenSpielPlayer):
            raise RandoriError(
                f"{name} is an OpenSpiel bot, which would receive the hidden information of "
                f"{game.name}; use random, a trained run or a subclass of randori.Player"
            )

    def select_actions(self, states: Array, moves: Array | None = None) -> PolicyOutput:
        actions = np.empty(len(states), np.int64)
        for row, state in enumerate(states):
            history = [] if moves is None else moves[row][moves[row] != NO_ACTION].tolist()
            actions[row] = self._select_action(Position(self.game, state, history), row)
        return create_output_from_actions(actions, self.game.num_actions)

    def _select_action(self, position: Position, row: int) -> int:
        argument: Any = Position(self.game, position.state.copy(), position.history)
        if self.game.has_hidden_information:
            argument = InformationState(position)
        try:
            response = self._player.select_action(argument)
        except Exception as error:
            failure = _describe_exception(error, self._source)
            raise PlayerError(self._describe_failure(failure, position), row) from error
        try:
            return position.play(response).history[-1]
        except RandoriError:
            legal_actions = position.legal_actions
            listed_actions = ", ".join(map(str, legal_actions[:MAX_LISTED_ACTIONS]))
            if len(legal_actions) > MAX_LISTED_ACTIONS:
                listed_actions += ", …"
            failure = f"returned the illegal move {response!r:.40} (legal: {listed_actions})"
            raise PlayerError(self._describe_failure(failure, position), row) from None

    def _describe_failure(self, failure: str, position: Position) -> str:
        text = f"{self._name} {failure} at ply {position.ply} of {self.game.name}"
        try:
            move_names = Position(self.game).format_moves(position.history)
        except RandoriError:  # The history does not start at the initial position.
            return text
        return f'{text}, after "{" ".join(move_names)}"' if move_names else text
