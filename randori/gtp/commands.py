"""The handlers of GTP commands. A `RandoriError` becomes the command's failure message."""

import importlib.metadata
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from randori.arena.interactive import analyze_with_search
from randori.arena.player import Player, SearchPlayer
from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.core.jit import create_rng_state
from randori.games.go.game import Go
from randori.games.go.limits import MAX_KOMI, MAX_SIZE, MIN_SIZE
from randori.games.go.scoring import estimate_seki_stones
from randori.games.go.sgf.game_record import read_sgf
from randori.games.go.sgf.properties import format_lead
from randori.gtp.analysis import parse_analysis_request, start_analysis
from randori.gtp.arguments import parse_colour, parse_non_negative_int
from randori.gtp.game_state import GtpGameState
from randori.gtp.handicap import list_fixed_handicap_actions, list_free_handicap_actions
from randori.gtp.time_control import TimeControl

MIN_REMAINING_MOVE_COUNT = 10  # The remaining time is divided among at least this many moves.
# Lizzie reads the first word of `version` as Leela Zero's version, and warns if it is below 0.15.
LEELA_ZERO_VERSION = "0.17"


class GtpEngine:
    """A PLAYER as a GTP engine. The method `handle_NAME` runs the command NAME.

    A handler takes its arguments as text, and raises ValueError for a syntax error.
    `get_player` returns the player for a game, or None if it cannot play on that board size.
    """

    def __init__(
        self,
        game: Go,
        get_player: Callable[[Go], Player | None],
        on_komi_change: Callable[[float], None],
    ) -> None:
        self._get_player = get_player
        self._on_komi_change = on_komi_change
        self._game_state = GtpGameState(game, game.komi)
        self._time_controls = [TimeControl(), TimeControl()]
        self._player = self._require_player(game)

    @property
    def _game(self) -> Go:
        return self._game_state.game

    def _require_player(self, game: Go) -> Player:
        if (player := self._get_player(game)) is None:
            raise RandoriError("unacceptable size")
        if isinstance(player, SearchPlayer):  # Load the kernels before any move is timed.
            search = next(player.iterate_search(game.start(1)[0]))
            search.get_policy_output(np.arange(1))
        return player

    def _get_game_and_player(self, size: int) -> tuple[Go, Player]:
        if size == self._game.size:
            return self._game, self._player
        if not MIN_SIZE <= size <= MAX_SIZE:
            raise RandoriError("unacceptable size")
        game = Go(size)
        return game, self._require_player(game)

    def _parse_vertex(self, word: str) -> int:
        try:
            return self._game.parse_move(word)
        except RandoriError:
            raise RandoriError("illegal move") from None

    def _format_vertices(self, actions: Array | list[int]) -> str:
        return " ".join(self._game.move_name(int(action)) for action in actions)

    def handle_protocol_version(self) -> str:
        return "2"

    def handle_name(self) -> str:
        return "Randori"

    def handle_version(self) -> str:
        version = importlib.metadata.version("randori")
        return f"{LEELA_ZERO_VERSION} (Leela Zero compatible; Randori {version})"

    def handle_known_command(self, name: str) -> str:
        return "true" if name in HANDLER_NAMES else "false"

    def handle_list_commands(self) -> str:
        return "\n".join(HANDLER_NAMES)

    def handle_quit(self) -> None:
        pass

    def handle_boardsize(self, size: str) -> None:
        game, self._player = self._get_game_and_player(parse_non_negative_int(size))
        self._game_state = GtpGameState(game, self._game_state.komi)

    def handle_clear_board(self) -> None:
        self._game_state = GtpGameState(self._game, self._game_state.komi)
        for time_control in self._time_controls:
            time_control.reset_time()

    def handle_komi(self, value: str) -> None:
        komi = float(value)
        if not abs(komi) <= MAX_KOMI:
            raise ValueError(value)
        self._game_state.komi = komi
        self._on_komi_change(komi)

    def handle_play(self, colour: str, vertex: str) -> None:
        self._game_state.play_move(parse_colour(colour), self._parse_vertex(vertex))

    def handle_undo(self) -> None:
        self._game_state.undo_move()

    def handle_genmove(self, colour: str) -> str:
        side = parse_colour(colour)
        start_time = time.monotonic()
        state = self._game.copy_with_current_player(self._game_state.state, side)
        time_control = self._time_controls[side]
        if isinstance(self._player, SearchPlayer):
            empty_point_count = int(np.sum(self._game_state.stones == 0))
            remaining_move_count = max(MIN_REMAINING_MOVE_COUNT, empty_point_count // 2)
            deadline = start_time + time_control.compute_move_seconds(remaining_move_count)
            action = self._search_until(self._player, state, deadline)
        else:
            action = int(self._player.select_actions(state[None]).actions[0])
        self._game_state.play_move(side, action)
        time_control.record_move(time.monotonic() - start_time)
        return self._game.move_name(action)

    def _search_until(self, player: SearchPlayer, state: Array, deadline: float) -> int:
        analysis = analyze_with_search(
            self._game, player, state, lambda: time.monotonic() >= deadline
        )
        actions, values = np.array([analysis.action]), np.array([analysis.value])
        return int(self._game.concede_lost_games(state[None], actions, values)[0])

    def handle_fixed_handicap(self, stone_count: str) -> str:
        actions = list_fixed_handicap_actions(self._game.size, parse_non_negative_int(stone_count))
        self._game_state.place_handicap(actions)
        return self._format_vertices(actions)

    def handle_place_free_handicap(self, stone_count: str) -> str:
        actions = list_free_handicap_actions(self._game.size, parse_non_negative_int(stone_count))
        self._game_state.place_handicap(actions)
        return self._format_vertices(actions)

    def handle_set_free_handicap(self, *vertices: str) -> None:
        self._game_state.place_handicap([self._parse_vertex(vertex) for vertex in vertices])

    def handle_loadsgf(self, path: str, move_number: str | None = None) -> str:
        """Load the position before `move_number`, or else the last. Return the colour to move."""
        move_count = None
        if move_number is not None:
            move_count = max(0, parse_non_negative_int(move_number) - 1)
        try:
            record = read_sgf(Path(path))
            game, player = self._get_game_and_player(record.size or 0)
            history = record.create_history().copy_prefix(move_count)
            game_state = GtpGameState(game, self._game_state.komi, history)
        except (RandoriError, OSError) as error:
            raise RandoriError(f"cannot load file: {error}") from error
        self._game_state = game_state
        self._player = player
        if record.komi is not None:
            self.handle_komi(str(record.komi))
        return ("black", "white")[game_state.current_player]

    def handle_final_score(self) -> str:
        return format_lead(self._game_state.compute_lead())

    def handle_final_status_list(self, status: str) -> str:
        """The three statuses are disjoint, so a stone in seki is not listed as alive."""
        dead_mask = self._game_state.find_dead_stones()
        if status == "dead":
            return self._format_vertices(np.flatnonzero(dead_mask))
        rng_state = create_rng_state(np.random.default_rng(0))
        seki_mask = estimate_seki_stones(self._game_state.state, dead_mask, rng_state)
        masks = {
            "seki": seki_mask,
            "alive": (self._game_state.stones > 0) & ~dead_mask & ~seki_mask,
        }
        if status not in masks:
            raise ValueError(status)
        return self._format_vertices(np.flatnonzero(masks[status]))

    def handle_showboard(self) -> str:
        return f"\n{self._game.show(self._game_state.state)}"

    def handle_time_settings(self, main_seconds: str, period_seconds: str, stones: str) -> None:
        limits = [parse_non_negative_int(word) for word in (main_seconds, period_seconds, stones)]
        self._time_controls = [TimeControl(*limits), TimeControl(*limits)]

    def handle_time_left(self, colour: str, seconds: str, stones: str) -> None:
        time_control = self._time_controls[parse_colour(colour)]
        remaining_stones = parse_non_negative_int(stones)  # First, so an error changes nothing.
        time_control.remaining_seconds = float(seconds)
        time_control.remaining_stones = remaining_stones

    def handle_lz_analyze(self, *words: str) -> Iterator[str]:
        request = parse_analysis_request(self._game, words, self._game_state.current_player)
        if not isinstance(self._player, SearchPlayer):
            raise RandoriError("this player does not search")
        state = self._game.copy_with_current_player(self._game_state.state, request.side)
        return start_analysis(self._game, self._player, state, request)


# The name of each command's method of `GtpEngine`, by the command's name.
HANDLER_NAMES = {
    method_name.removeprefix("handle_").replace("lz_", "lz-"): method_name
    for method_name in vars(GtpEngine)
    if method_name.startswith("handle_")
}
