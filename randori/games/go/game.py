"""Go as a `Game`, with a referee, SGF records, a free setup and moves out of turn."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.core.settings import NonNegativeFloat
from randori.games.drawing import Drawing, create_square_drawing
from randori.games.game import Game, square_symmetries
from randori.games.go import alphago_planes, scoring
from randori.games.go import planes as inputs
from randori.games.go import rules as go
from randori.games.go.board import BORDER, EMPTY, POINT
from randori.games.go.limits import MAX_KOMI, MAX_SIZE, MIN_SIZE, is_valid_komi
from randori.games.go.referee import GoReferee
from randori.games.go.replay import pack_moves, replay_moves
from randori.games.go.sgf.record_format import SgfFormat
from randori.games.history import Move, MoveHistory
from randori.games.rules import MOVER, Rules

COLUMN_LETTERS = "ABCDEFGHJKLMNOPQRST"
NARROW_KOMI_SPREAD = 1.0  # The maximum `komi_spread` in half of all training games.
LOST_VALUE = -0.95  # Below this value, a player regards the game as lost.

# For each value of `planes`: the plane count, and the `observe` and `key` functions of `Rules`.
_ENCODINGS = {
    "alphago": (alphago_planes.PLANE_COUNT, alphago_planes.encode_observation, inputs.hash_history),
    "history": (inputs.HISTORY_PLANE_COUNT, inputs.encode_history_planes, inputs.hash_history),
    "basic": (inputs.BASIC_PLANE_COUNT, inputs.encode_feature_planes, inputs.hash_features),
    "tactical": (inputs.TACTICAL_PLANE_COUNT, inputs.encode_feature_planes, inputs.hash_features),
}


class Go(Game):
    """The game of Go, with area scoring and positional superko.

    Moves are GTP vertices, such as E5, and `pass`. A variant adds half points to the komi.
    """

    cells_are_actions = True
    has_territory = True
    has_move_cap = True
    non_rule_settings = frozenset({"planes", "komi_spread"})
    sides = ("Black", "White")
    referee: GoReferee
    record_format: SgfFormat

    def __init__(
        self,
        size: Annotated[int, Meta(ge=MIN_SIZE, le=MAX_SIZE)],
        komi: float | None = None,
        planes: Literal["history", "basic", "tactical", "alphago"] = "tactical",
        komi_spread: NonNegativeFloat = 0.0,
    ) -> None:
        default_komi = 7.0 if size <= 9 else 7.5
        self.komi = default_komi if komi is None else komi
        if not is_valid_komi(self.komi):
            raise ValueError(f"komi must be a multiple of 0.5, and at most {MAX_KOMI} either way")
        self.name = f"go{size}"
        self.size = size
        self.pass_action = size * size
        self.referee = GoReferee(self.komi)
        self.record_format = SgfFormat(size, self.komi)
        self.knows_komi = planes in ("basic", "tactical") and komi_spread > 0
        self._komi_spread = komi_spread if self.knows_komi else 0.0
        plane_count, observe, key = _ENCODINGS[planes]
        self.rules = Rules(
            go.apply_action,
            go.list_legal_actions,
            observe,
            key,
            go.prove_immediate_outcomes,
            go.sample_playout_action,
        )
        self.observation_shape = plane_count, size, size
        self.num_actions = size * size + 1
        self.max_moves = 2 * size * size
        point_count = (size + 2) * (size + 1) + 2  # Even, so the board ends on an int64 boundary.
        self._history_offset = go.BOARD + point_count * POINT.itemsize // 8
        self.state_size = self._history_offset + self.max_moves + 1

    def _get_grid(self, state: Array) -> Array:
        """Return a view of the playable points [size, size]."""
        stride = self.size + 1
        board = state[go.BOARD : self._history_offset].view(POINT)
        return board[: stride * stride].reshape(stride, stride)[1:, 1:]

    @cached_property
    def _empty_state(self) -> Array:
        state = np.zeros(self.state_size, np.int64)
        state[go.SIZE] = self.size
        state[go.HISTORY] = self._history_offset
        state[go.LAST_PLY] = self.max_moves
        state[go.HALF_KOMI] = 2 * self.komi
        state[go.BOARD : self._history_offset].view(POINT)["colour"] = BORDER
        self._get_grid(state)["colour"] = EMPTY
        return state

    def start(self, count: int, variants: Array | None = None) -> Array:
        states = np.tile(self._empty_state, (count, 1))
        states[:, go.HALF_KOMI] += 0 if variants is None else variants
        return states

    def draw_variants(self, count: int, rng: np.random.Generator) -> Array:
        narrow_spread = min(NARROW_KOMI_SPREAD, self._komi_spread)
        spreads = rng.choice([narrow_spread, self._komi_spread], count)
        komi_offsets: Array = spreads * rng.standard_normal(count).clip(-2.5, 2.5)
        return np.array(np.rint(2 * komi_offsets), np.int16)

    def symmetries(self) -> tuple[Array, Array]:
        return square_symmetries(self.size, self.num_actions)

    def move_name(self, action: int) -> str:
        row, column = divmod(action, self.size)
        return "pass" if action == self.pass_action else f"{COLUMN_LETTERS[column]}{row + 1}"

    def territory(self, states: Array) -> tuple[Array, Array]:
        empty_dead_mask = np.zeros(self.pass_action, np.bool_)
        owners = np.array([scoring.compute_owners(state, empty_dead_mask) for state in states])
        return owners, owners.sum(axis=1) - states[:, go.HALF_KOMI] / 2

    def get_sensible_action_masks(self, states: Array) -> Array:
        """Return the legal moves that fill none of the mover's true eyes: bool [n, num_actions].

        The pass is included only where there is no such move.
        """
        return go.get_sensible_action_masks(np.ascontiguousarray(states), self.size)

    def concede_lost_games(self, states: Array, actions: Array, values: Array) -> Array:
        """A lost player passes after a pass, and where it would fill one of its own eyes."""
        is_sensible = self.get_sensible_action_masks(states)[np.arange(len(states)), actions]
        is_finished = (states[:, go.PASS_COUNT] > 0) | ~is_sensible
        return np.where(is_finished & (values < LOST_VALUE), self.pass_action, actions)

    def get_stones(self, state: Array) -> Array:
        """Return EMPTY, BLACK or WHITE for each point [size²]."""
        return np.array(self._get_grid(state)["colour"]).ravel()

    def drawing(self, state: Array) -> Drawing:
        return create_square_drawing(self.get_stones(state), COLUMN_LETTERS)

    def select_rule_settings(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        """Replace `komi=None` by the board size's default, so that the two compare equal."""
        return {**super().select_rule_settings(arguments), "komi": self.komi}

    def can_read_states(self, other: Game) -> bool:
        """A state holds its komi, which is the only variable rule on a board of one size."""
        return isinstance(other, Go) and other.size == self.size

    def describe_mismatch(self, played_game: Game) -> str | None:
        if not isinstance(played_game, Go):
            return None
        return self.describe_komi_mismatch(played_game.komi)

    def describe_komi_mismatch(self, komi: float) -> str | None:
        if self.knows_komi or komi == self.komi:
            return None
        return f"knows only komi {self.komi:g}, so its values are wrong at {komi:g}"

    def create_setup_state(self, stones: Sequence[Move], mover: int) -> Array:
        """Return an initial state with handicap or setup `stones`, and `mover` to move."""
        state: Array = self.start(1)[0]
        placed_count = replay_moves(state, pack_moves(stones), len(stones), self.action_maps[0])
        if placed_count < len(stones):
            _, action = stones[placed_count]
            raise RandoriError(f"no stone can be set up at {self.move_name(action)}")
        state[MOVER] = mover
        return state

    def copy_with_current_player(self, state: Array, player: int) -> Array:
        """Return a copy of `state` with `player` to move, ongoing even if the game had ended."""
        reopened_state = state.copy()
        go.resume_game(reopened_state, player)
        return reopened_state

    def create_history_start(self, history: MoveHistory) -> Array:
        is_handicap = {player for player, _ in history.setup} == {0}
        first_player = history.moves[0][0] if history.moves else int(is_handicap)
        state = self.create_setup_state(history.setup, first_player)
        return self.copy_with_bonuses(state, history)

    def copy_with_bonuses(self, state: Array, history: MoveHistory) -> Array:
        """Return a copy of `state` whose komi is the sum of White's bonuses in `history`.

        A state stores half points, so any fraction becomes a half, which gives the same winner.
        """
        bonuses = self.referee.list_bonuses(history)
        if not abs(bonuses["komi"]) <= MAX_KOMI:
            raise RandoriError(f"komi must be within ±{MAX_KOMI}, got {bonuses['komi']:g}")
        total_bonus = sum(bonuses.values())
        new_state = state.copy()
        new_state[go.HALF_KOMI] = math.floor(total_bonus) + math.ceil(total_bonus)
        return new_state

    def replay_history(self, history: MoveHistory) -> list[Array]:
        states = super().replay_history(history)
        if history.next_player is not None and history.next_player != states[-1][MOVER]:
            states[-1] = self.copy_with_current_player(states[-1], history.next_player)
        return states

    def apply_history_move(self, state: Array, player: int, action: int) -> Array:
        """Either player may move, even after the game's end, and only simple ko applies."""
        next_state = state.copy()
        if not replay_moves(next_state, pack_moves([(player, action)]), 0, self.action_maps[0]):
            raise RandoriError("illegal move")
        return next_state
