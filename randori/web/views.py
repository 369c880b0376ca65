"""The page's API.

A request holds the complete game, so the server stores none. The exception is a game with hidden
information that is played against the PLAYER, for which a request holds a key of `HiddenGames`.
"""

import contextlib
import uuid
from functools import lru_cache
from threading import Event
from typing import Any, NamedTuple

import msgspec
import numpy as np

from randori.arena.interactive import (
    GameEnding,
    analyze_last_position,
    analyze_with_search,
    describe_ending,
    find_overvalued_endings,
    get_visible_scores,
    has_estimates,
    list_move_names,
)
from randori.arena.player import Player, SearchPlayer
from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.games.capabilities import GameResult, RecordFormat
from randori.games.drawing import Drawing
from randori.games.game import Game
from randori.games.history import Move, MoveHistory
from randori.games.json_lines import JsonLinesFormat
from randori.games.position import Position
from randori.games.rules import CHANCE, MOVER, ONGOING, RESULT
from randori.web.hidden_games import HiddenGames, conceal_player_errors
from randori.web.requests import BoardRequest, decode_request

SIMULATION_LEVELS = (0, 16, 100, 400, 1600, 6400)
REVIEW_SIMULATIONS = 16

_PlayerValues = list[float | None]  # By player, for the chart. None if it is unknown.


class _DisplayedPosition(NamedTuple):
    """The position that a request refers to."""

    history: MoveHistory  # All moves that led to it, including hidden ones.
    states: list[Array]  # Before each move of `history`, and after the last.
    move_names: list[str]  # Of the visible moves of the entire game.
    seat: int | None = None  # The player whose information may be sent; None for all players'.

    @property
    def state(self) -> Array:
        return self.states[-1]

    @property
    def are_moves_visible(self) -> bool:
        """Whether the legal moves or outcomes may be sent. Outcomes reveal the cards left."""
        return self.seat in (None, self.state[MOVER])


def _describe_drawing(drawing: Drawing) -> dict[str, Any]:
    return drawing._asdict() | {
        "stones": drawing.stones.tolist(),
        "actions": drawing.actions.tolist(),
        "winning_cells": drawing.find_winning_cells().tolist(),
    }


def _describe_legal_moves(position: Position) -> list[dict[str, Any]]:
    """List the legal actions, or else the possible outcomes with their probabilities."""
    probabilities = position.outcomes or dict.fromkeys(position.legal_actions)
    return [
        {"action": action, "name": position.format_action(action), "probability": probability}
        for action, probability in probabilities.items()
    ]


def _is_pass_forced(game: Game, state: Array) -> bool:
    """Return whether the only legal move in `state` is one that is not on the board."""
    if game.has_hidden_information:
        return False
    actions = np.flatnonzero(game.legal(state[None])[0])
    drawing = game.drawing(state)
    return len(actions) == 1 and drawing is not None and actions[0] not in drawing.actions


def _list_player_values(game: Game, mover: int, value: float | None) -> _PlayerValues:
    """Convert the value of `mover`. Without scores, it determines the opponent's too."""
    other_value = None if value is None or game.has_scores else -value
    return [value if player == mover else other_value for player in range(game.player_count)]


def _list_final_values(position: Position, ending: GameEnding) -> _PlayerValues:
    if position.game.has_scores:
        return list(position.returns)
    return _list_player_values(position.game, ending.winner or 0, float(ending.winner is not None))


class BoardApi:
    """The handlers of the page's requests. Each takes a body and returns a value for JSON."""

    def __init__(
        self,
        game: Game,
        player: Player,
        player_name: str,
        seat: int,
        is_watched: bool,
        chance_rng: np.random.Generator,
    ) -> None:
        self._game = game
        self._player = player
        self._player_name = player_name
        self._seat = seat
        self._is_watched = is_watched
        self._chance_rng = chance_rng
        self._hidden_games = HiddenGames(game, player, chance_rng)
        # The page discards its stored games when this changes.
        self._storage_id = uuid.uuid4().hex if game.has_hidden_information else ""
        self._json_lines_format = JsonLinesFormat(game)
        self._default_format: RecordFormat = game.record_format or self._json_lines_format
        self._get_player = lru_cache(3)(self._create_player)
        self._levels: list[int] = []
        if isinstance(player, SearchPlayer):
            levels = {*SIMULATION_LEVELS, player.settings.simulations}
            if player.settings.rule == "uct":
                levels.discard(0)  # It has no network that could move without a search.
            self._levels = sorted(levels)

    def _create_player(self, simulations: int) -> Player:
        if not isinstance(self._player, SearchPlayer):
            return self._player
        if simulations not in self._levels:
            raise RandoriError(f"simulations must be one of {self._levels}, got {simulations}")
        return self._player.copy_with_simulations(simulations)

    def _find_position(self, request: BoardRequest) -> _DisplayedPosition:
        if request.id is None:
            states = self._game.replay_history(request)
            history: MoveHistory = request.copy_prefix(request.ply)
            move_names = list_move_names(self._game, request, states)
            if history is not request:  # A prefix may have another `next_player` in its states.
                states = self._game.replay_history(history)
            return _DisplayedPosition(history, states, move_names)
        live_game = self._hidden_games.get_game(request)
        # The position precedes the next visible move, so hidden moves are not counted.
        later_plies = [] if request.ply is None else live_game.list_visible_plies()[request.ply :]
        history = live_game.history.copy_prefix(next(iter(later_plies), None))
        states = live_game.states[: len(history.moves) + 1]
        move_names = live_game.list_visible_move_names()
        return _DisplayedPosition(history, states, move_names, live_game.seat)

    def get_config(self, _: bytes) -> dict[str, Any]:
        game = self._game
        player = self._player
        return {
            "game": game.name,
            "player": self._player_name,
            "storage_id": self._storage_id,
            "sides": game.sides,
            "side": self._seat,
            "is_watched": self._is_watched,
            "has_chance": game.has_chance,
            "has_scores": game.has_scores,
            "has_hidden_information": game.has_hidden_information,
            "has_estimates": has_estimates(player),
            "levels": self._levels,
            "simulations": player.settings.simulations if isinstance(player, SearchPlayer) else 0,
            "suffix": self._default_format.suffix,
        }

    def advance_game(self, body: bytes) -> list[Move]:
        return self._hidden_games.advance_game(decode_request(self._game, body))

    def describe_position(self, body: bytes) -> dict[str, Any]:
        game = self._game
        request = decode_request(game, body)
        displayed = self._find_position(request)
        history, (*past_states, state), move_names, seat = displayed
        position = Position(game, state)
        toggled_cells = request.toggled_cells if len(history.moves) == len(request.moves) else ()
        ending = describe_ending(game, history, state, toggled_cells)
        drawing = game.drawing(state) if seat is None else game.drawing_for(state, seat)
        text = None
        if not drawing:
            text = game.show(state) if seat is None else game.show_to(state, seat)
        can_sample = position.is_chance and seat is None
        return {
            "mover": position.current_player,
            "legal": _describe_legal_moves(position) if displayed.are_moves_visible else [],
            # The page plays it if the game has no further move.
            "sampled_outcome": position.sample_outcome(self._chance_rng) if can_sample else None,
            "played": move_names,
            "board": _describe_drawing(drawing) if drawing else None,
            "text": text,
            "scores": get_visible_scores(position),
            "ending": ending._asdict() if ending else None,
            "final_values": _list_final_values(position, ending) if ending else None,
            "bonuses": game.referee.list_bonuses(history) if game.referee else {},
            "is_pass_forced": _is_pass_forced(game, state),
            "was_pass_forced": bool(past_states) and _is_pass_forced(game, past_states[-1]),
        }

    def analyze_position(self, body: bytes, cancel_event: Event) -> dict[str, Any]:
        game = self._game
        request = decode_request(game, body)
        player = self._get_player(request.simulations)
        displayed = self._find_position(request)
        if not displayed.are_moves_visible:
            raise RandoriError("only your own turns can be analysed")
        state = displayed.state
        with contextlib.nullcontext() if displayed.seat is None else conceal_player_errors():
            analysis = analyze_last_position(game, player, displayed.history, state, cancel_event)
        player_values = _list_player_values(game, state[MOVER], analysis.value)
        return analysis._asdict() | {"player_values": player_values}

    def review_game(self, body: bytes) -> list[_PlayerValues | None]:
        """Return the values in each position where a player moves, from a short search."""
        game = self._game
        states = np.array(game.replay_history(decode_request(game, body)))
        plies = np.flatnonzero((states[:, RESULT] == ONGOING) & (states[:, MOVER] != CHANCE))
        player_values: list[_PlayerValues | None] = [None] * len(states)
        player = self._get_player(REVIEW_SIMULATIONS)
        if not (has_estimates(player) and len(plies)):
            return player_values
        values = player.select_actions(states[plies]).values.tolist()
        for ply, value in zip(plies.tolist(), values, strict=True):
            state = states[ply]
            if isinstance(player, SearchPlayer) and find_overvalued_endings(game, state):
                value = analyze_with_search(game, player, state).value
            if not np.isnan(value):
                player_values[ply] = _list_player_values(game, state[MOVER], value)
        return player_values

    def load_record(self, body: bytes) -> dict[str, Any]:
        """Decode a game in JSON Lines or in the game's own format, as fields of `BoardRequest`."""
        is_json = body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
        record_format = self._json_lines_format if is_json else self._default_format
        history = record_format.decode_game(body)
        self._game.replay_history(history)  # Raises if a move is illegal.
        player_names, result = record_format.decode_metadata(body)
        return msgspec.structs.asdict(history) | {
            "player_names": player_names,
            "result": result._asdict() if result else None,
        }

    def save_record(self, body: bytes) -> str:
        """Encode the complete game. A result that it has is kept, unless it was counted again."""
        game = self._game
        request = msgspec.structs.replace(decode_request(game, body), ply=None)
        displayed = self._find_position(request)
        ending = describe_ending(game, displayed.history, displayed.state, request.toggled_cells)
        if displayed.seat is not None and not ending:
            raise RandoriError("A game with hidden information can be saved only after its end.")
        result = None
        if request.result and not request.toggled_cells:
            result = GameResult(**msgspec.structs.asdict(request.result))
        elif ending:
            result = GameResult("score", ending.winner, ending.lead)
        opponent_name = self._player_name if self._player.is_external else "Randori"
        player_names = request.player_names or [
            "Human" if side in request.human_sides else opponent_name
            for side in range(game.player_count)
        ]
        return self._default_format.encode_game(displayed.history, player_names, result).decode()
