"""The body of the page's requests."""

from typing import Annotated

import msgspec

from randori.core.errors import RandoriError
from randori.games.capabilities import Termination
from randori.games.game import Game
from randori.games.history import MAX_HISTORY_MOVES, MoveHistory
from randori.games.rules import CHANCE

_NonNegativeInt = Annotated[int, msgspec.Meta(ge=0)]


class ResultFields(msgspec.Struct):
    """A `GameResult` as a JSON object."""

    termination: Termination
    winner: _NonNegativeInt | None = None
    lead: float | None = None
    text: str | None = None


class BoardRequest(MoveHistory):
    """The JSON body of a request: a game, and the page's settings.

    `moves` is the complete game, unless `id` is set: it then has only the moves that `seat` saw.
    """

    id: Annotated[str, msgspec.Meta(max_length=64)] | None = None  # A key of `HiddenGames`.
    seat: _NonNegativeInt = 0  # The person's, in the game `id`.
    ply: _NonNegativeInt | None = None  # The number of `moves` before the position; None for all.
    # The cells that were clicked in the final position, to reverse the referee's decisions.
    toggled_cells: Annotated[tuple[int, ...], msgspec.Meta(max_length=MAX_HISTORY_MOVES)] = ()
    player_names: tuple[str, ...] | None = None  # Of a loaded game.
    result: ResultFields | None = None  # That of a loaded game, or a resignation.
    simulations: _NonNegativeInt = 0
    human_sides: tuple[int, ...] = ()  # The sides that the person plays.


def decode_request(game: Game, body: bytes) -> BoardRequest:
    """Decode `body`, and check the player indices, which compiled rules do not check."""
    request = msgspec.json.decode(body, type=BoardRequest)
    if len(request.moves) + len(request.setup) > max(MAX_HISTORY_MOVES, game.max_moves):
        raise RandoriError(f"the game has too many moves for {game.name}")
    movers = {mover for mover, _ in request.setup + request.moves} | {request.next_player or 0}
    players = movers - {CHANCE} if game.has_chance else movers
    players |= {request.seat, (request.result and request.result.winner) or 0}
    if not players <= set(range(game.player_count)):
        raise RandoriError(f"a player of {game.name} is from 0 to {game.player_count - 1}")
    if request.player_names and len(request.player_names) != game.player_count:
        raise RandoriError(f"player_names must have {game.player_count} entries")
    return request
