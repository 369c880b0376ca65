"""A game in progress between a person, a PLAYER in all other seats, and chance."""

import numpy as np

from randori.arena.interactive import (
    GameEnding,
    PositionAnalysis,
    analyze_last_position,
    describe_ending,
    get_visible_scores,
)
from randori.arena.player import Player
from randori.core.arrays import Array
from randori.games.game import Game
from randori.games.history import MoveHistory
from randori.games.information_state import list_visible_plies
from randori.games.position import Position
from randori.games.rules import MOVER


class LiveGame:
    """The complete state of one game, and the part of it that the person in `seat` may see."""

    def __init__(self, game: Game, player: Player, seat: int, rng: np.random.Generator) -> None:
        self.game = game
        self.seat = seat
        self.history = MoveHistory()
        self.states = game.replay_history(self.history)  # Before each move, and after the last.
        self._player = player
        self._chance_seed = int(rng.integers(2**63))

    @property
    def state(self) -> Array:
        return self.states[-1]

    @property
    def position(self) -> Position:
        return Position(self.game, self.state)

    @property
    def is_seat_to_move(self) -> bool:
        return not self.position.is_terminal and self.position.current_player == self.seat

    def describe_ending(self) -> GameEnding | None:
        return describe_ending(self.game, self.history, self.state)

    def analyze_position(self) -> PositionAnalysis:
        return analyze_last_position(self.game, self._player, self.history, self.state)

    def select_automatic_move(self) -> int | None:
        """Return a chance outcome or the PLAYER's move, or None if the PLAYER resigns."""
        position = self.position
        if not position.is_chance:
            return self.analyze_position().action
        # The seed depends only on the ply, so that `undo_move` does not roll the dice again.
        return position.sample_outcome(np.random.default_rng([self._chance_seed, position.ply]))

    def play_move(self, action: int) -> None:
        """Play an action or an outcome. Raise RandoriError if it is illegal."""
        mover = self.state.item(MOVER)
        self.states.append(self.game.apply_history_move(self.state, mover, action))
        self.history.moves.append((mover, action))

    def undo_move(self) -> bool:
        """Delete the seat's last move and all later ones. Return False if there is none."""
        moves = self.history.moves
        seat_plies = [ply for ply, (player, _) in enumerate(moves) if player == self.seat]
        if seat_plies:
            del moves[seat_plies[-1] :]
            del self.states[seat_plies[-1] + 1 :]
        return bool(seat_plies)

    def get_visible_scores(self) -> list[float] | None:
        return get_visible_scores(self.position)

    def list_visible_plies(self) -> list[int]:
        """Return the indices in `history.moves` of the moves and outcomes that the seat sees."""
        return list_visible_plies(self.game, self.states[:-1], self.seat)

    def list_visible_move_names(self) -> list[str]:
        return [
            self.game.name_at(self.states[ply], self.history.moves[ply][1])
            for ply in self.list_visible_plies()
        ]
