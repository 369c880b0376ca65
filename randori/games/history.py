"""The moves of one game, as a person, a protocol or a game record supplies them."""

from typing import Annotated, Self

import msgspec

from randori.games.rules import CHANCE, MAX_PLAYERS

MAX_HISTORY_MOVES = 10_000

Move = tuple[int, int]  # (player, action), or (CHANCE, outcome)
_Player = Annotated[int, msgspec.Meta(ge=CHANCE, lt=MAX_PLAYERS)]
_Action = Annotated[int, msgspec.Meta(ge=0)]
MoveList = list[tuple[_Player, _Action]]


class MoveHistory(msgspec.Struct):
    """A starting position and the moves played from it, as (player, action) pairs.

    The other fields, and moves out of turn, apply only to a game that overrides
    `Game.create_history_start` and `Game.apply_history_move`.
    """

    moves: MoveList = []
    setup: MoveList = []  # Pieces that are placed before the first move.
    score_offset: float | None = None  # Added to player 1's score; None for the game's default.
    # The number of pieces that player 0 received as a handicap, for which player 1 is compensated.
    handicap: Annotated[int, msgspec.Meta(ge=0, le=MAX_HISTORY_MOVES)] = 0
    next_player: _Player | None = None  # To move after `moves`; None if the rules determine it.
    properties: dict[str, str] = {}  # Of a loaded record, such as its date, to be saved again.

    def copy_prefix(self, move_count: int | None) -> Self:
        """Return the history of the first `move_count` moves, or of all moves if it is None."""
        if move_count is None or move_count >= len(self.moves):
            return self
        next_player, _ = self.moves[move_count]
        return msgspec.structs.replace(self, moves=self.moves[:move_count], next_player=next_player)
