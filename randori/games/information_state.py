"""What one player knows in a game with hidden information."""

from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.games.game import Game
from randori.games.position import Position
from randori.games.rules import MOVER


class VisibleMove(NamedTuple):
    """A move or an outcome that a player has seen."""

    player: int  # CHANCE for an outcome.
    name: str


def list_visible_plies(game: Game, states: Sequence[Array], player: int) -> list[int]:
    """Return the indices of those `states` whose move or outcome `player` sees."""
    return [
        ply
        for ply, state in enumerate(states)
        if state[MOVER] == player or game.is_move_visible(state, player)
    ]


def _list_visible_moves(position: Position) -> tuple[VisibleMove, ...]:
    """The result is empty if `position.history` does not start at the initial position."""
    game = position.game
    actions = position.history
    if len(actions) != position.ply:
        return ()
    states = list(game.replay(game.start(1), np.array([len(actions)]), np.array(actions)))
    return tuple(
        VisibleMove(states[ply].item(MOVER), game.name_at(states[ply], actions[ply]))
        for ply in list_visible_plies(game, states, position.current_player)
    )


class InformationState:
    """The part of a `Position` that its current player may know. It holds no game state.

    It has no ply either, since the number of hidden moves can itself be hidden.
    """

    __slots__ = (
        "_action_names",
        "_text",
        "current_player",
        "game",
        "observation",
        "visible_moves",
    )

    def __init__(self, position: Position) -> None:
        self.game = position.game
        self.current_player = position.current_player
        self.observation = position.observation  # float32 [planes, rows, columns]
        self.visible_moves = _list_visible_moves(position)
        self._text = self.game.show_to(position.state, self.current_player)
        self._action_names = {
            action: position.format_action(action) for action in position.legal_actions
        }

    @property
    def legal_actions(self) -> list[int]:
        """The legal actions, in ascending order."""
        return list(self._action_names)

    def format_action(self, action: int) -> str:
        """Return the name of a legal `action` in the game's notation."""
        if action not in self._action_names:
            raise RandoriError(f"{action!r:.40} is not a legal action")
        return self._action_names[action]

    def parse_move(self, name: str) -> int:
        """Return the legal action that `name` denotes in the game's notation."""
        for action, action_name in self._action_names.items():
            if action_name == name:
                return action
        raise RandoriError(f"{name!r:.40} is not a legal move")

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"a game with hidden information gives a player an InformationState, without {name!r}"
        )

    def __repr__(self) -> str:
        return f"<InformationState of player {self.current_player} in {self.game.name}>"

    def __str__(self) -> str:
        return self._text
