"""Optional capabilities of a `Game`. Each is an attribute that is None if the game lacks it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np

from randori.core.arrays import Array
from randori.games.history import MoveHistory

Termination = Literal["score", "resignation", "illegal_move"]


class FinalScore(NamedTuple):
    """A referee's score of one finished game."""

    lead: float  # Player 0's score minus player 1's.
    removed_cells: Array  # bool [H * W]: the cells whose pieces were removed before scoring.
    is_disputed: bool = False  # The claims that were considered imply different winners.

    @property
    def winner(self) -> int | None:
        """The winning player, or None for a draw."""
        return int(self.lead < 0) if self.lead else None


class PointCount(NamedTuple):
    """The terms of a finished game's score, for display."""

    owners: Array  # int8 [H * W]: 1 for player 0's cells, -1 for player 1's and 0 for neither's.
    bonuses: dict[str, float]  # The points that player 1 receives in addition, by name.

    @property
    def lead(self) -> float:
        """Player 0's score minus player 1's."""
        return float(self.owners.sum() - sum(self.bonuses.values()))


class Referee(Protocol):
    """The scorer of a game that can end with pieces on the board that should not count."""

    def score_position(self, state: Array) -> FinalScore:
        """Score `state` with every piece on the board."""

    def adjudicate_position(
        self, state: Array, claims: Sequence[Array], rng: np.random.Generator
    ) -> FinalScore:
        """Decide which pieces to remove, and score `state` without them.

        `claims` has a mask of pieces to remove, bool [H * W], from each player that made one.
        """

    def list_bonuses(self, history: MoveHistory) -> dict[str, float]:
        """Return `PointCount.bonuses` for the game `history`."""

    def count_points(self, history: MoveHistory, state: Array, removed_cells: Array) -> PointCount:
        """Count `state`, a position of `history`, without `removed_cells`, bool [H * W]."""

    def select_group(self, state: Array, cell: int) -> Array:
        """Return the pieces that are removed together with the one on `cell`: bool [H * W]."""


class GameResult(NamedTuple):
    """How a game ended, for its record."""

    termination: Termination
    winner: int | None = None  # None for a draw, and after an illegal move.
    lead: float | None = None  # Player 0's, if a referee scored the game.
    text: str | None = None  # As a record wrote it, which may say more than the other fields.


class GameMetadata(NamedTuple):
    """What a record states about its game, besides the moves."""

    player_names: list[str] | None = None  # By player; a name is "" if it is unknown.
    result: GameResult | None = None


class RecordFormat(Protocol):
    """A file format that stores one game."""

    suffix: str  # Of a file name, with the dot.

    def decode_game(self, data: bytes) -> MoveHistory:
        """Parse the first game in `data`. Raise RandoriError if it is invalid or another game."""

    def decode_metadata(self, data: bytes) -> GameMetadata:
        """Return the players and the result of the first game in `data`, if the format has them."""
        return GameMetadata()

    def encode_game(
        self, history: MoveHistory, player_names: Sequence[str], result: GameResult | None
    ) -> bytes:
        """Serialise a game. `result` is None if the game is unfinished."""
