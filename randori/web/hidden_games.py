"""The games with hidden information that are being played. They never leave the server."""

import contextlib
import logging
from collections.abc import Iterator

import numpy as np

from randori.arena.live_game import LiveGame
from randori.arena.player import Player
from randori.core.errors import RandoriError
from randori.games.game import Game
from randori.games.history import Move
from randori.web.requests import BoardRequest

log = logging.getLogger(__name__)

MAX_GAME_COUNT = 256  # Beyond this, the least recently used game is deleted.


@contextlib.contextmanager
def conceal_player_errors() -> Iterator[None]:
    """Log a player's error instead of sending it, since its message may list hidden moves."""
    try:
        yield
    except RandoriError as error:
        log.error("%s", error)
        raise RandoriError("The player failed to move. The terminal has the error.") from None


class HiddenGames:
    """Games by the `id` that the page chose. A game keeps its seat, and its moves are final."""

    def __init__(self, game: Game, player: Player, rng: np.random.Generator) -> None:
        self._game = game
        self._player = player
        self._rng = rng
        self._games: dict[str | None, LiveGame] = {}  # The most recently used one is last.

    def get_game(self, request: BoardRequest) -> LiveGame:
        if request.id not in self._games:
            raise RandoriError("The server no longer has this game. Start a new one.")
        self._games[request.id] = self._games.pop(request.id)
        return self._games[request.id]

    def advance_game(self, request: BoardRequest) -> list[Move]:
        """Play until the seat's next turn or the end, and return the moves that the seat has seen.

        A request without moves creates its game. If `request.moves` has one more move than the
        seat has seen, that move is played first. Repeating a request therefore changes nothing.
        """
        if not (request.id and self._game.has_hidden_information):
            raise RandoriError("only a game with hidden information and an id can be advanced")
        if request.id not in self._games and not request.moves:
            self._games[request.id] = LiveGame(self._game, self._player, request.seat, self._rng)
            if len(self._games) > MAX_GAME_COUNT:
                del self._games[next(iter(self._games))]
        live_game = self.get_game(request)
        has_new_move = len(request.moves) == len(live_game.list_visible_plies()) + 1
        if has_new_move and live_game.is_seat_to_move:
            _, action = request.moves[-1]
            if action in live_game.position.legal_actions:  # Otherwise the page gets its turn back.
                live_game.play_move(action)
        while not (live_game.is_seat_to_move or live_game.position.is_terminal):
            with conceal_player_errors():
                automatic_move = live_game.select_automatic_move()
            assert automatic_move is not None  # Only a GTP engine resigns.
            live_game.play_move(automatic_move)
        return [live_game.history.moves[ply] for ply in live_game.list_visible_plies()]
