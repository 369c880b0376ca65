"""The game that a GTP controller has set up: stones, moves and komi."""

import msgspec

from randori.arena.interactive import adjudicate_repeatably
from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.games.go.game import Go
from randori.games.history import MAX_HISTORY_MOVES, MoveHistory
from randori.games.rules import MOVER


class GtpGameState:
    """The current position, with the earlier ones for `undo`. `komi` may change at any time."""

    def __init__(self, game: Go, komi: float, history: MoveHistory | None = None) -> None:
        self.game = game
        self.komi = komi
        self._load_history(history or MoveHistory())

    def _load_history(self, history: MoveHistory) -> None:
        self._states = self.game.replay_history(history)
        self._initial_history = history

    @property
    def _scoring_history(self) -> MoveHistory:
        """A history with the current handicap and komi, from which White's bonuses follow."""
        return msgspec.structs.replace(self._initial_history, score_offset=self.komi)

    @property
    def state(self) -> Array:
        """A copy of the current state, with the current komi."""
        return self.game.copy_with_bonuses(self._states[-1], self._scoring_history)

    @property
    def current_player(self) -> int:
        return int(self._states[-1][MOVER])

    @property
    def stones(self) -> Array:
        """EMPTY, BLACK or WHITE for each point [size²]."""
        return self.game.get_stones(self._states[-1])

    def play_move(self, player: int, action: int) -> None:
        if len(self._states) > MAX_HISTORY_MOVES:
            raise RandoriError(f"a game may have at most {MAX_HISTORY_MOVES} moves")
        self._states.append(self.game.apply_history_move(self._states[-1], player, action))

    def undo_move(self) -> None:
        if len(self._states) == 1:
            raise RandoriError("cannot undo")
        self._states.pop()

    def place_handicap(self, actions: list[int]) -> None:
        """Restart the game with Black's stones at `actions`."""
        if self.stones.any():
            raise RandoriError("board not empty")
        has_duplicates = len(set(actions)) < len(actions)
        is_valid_count = 2 <= len(actions) < self.game.size**2
        if has_duplicates or not is_valid_count or self.game.pass_action in actions:
            raise RandoriError("bad vertex list")
        setup = [(0, action) for action in actions]
        self._load_history(MoveHistory(setup=setup, handicap=len(setup)))

    def find_dead_stones(self) -> Array:
        """Return the stones that the referee removes: bool [size²]."""
        return adjudicate_repeatably(self.game.referee, self.state).removed_cells

    def compute_lead(self) -> float:
        """Return Black's lead without the dead stones."""
        referee = self.game.referee
        return referee.count_points(self._scoring_history, self.state, self.find_dead_stones()).lead
