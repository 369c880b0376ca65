"""The interface of a turn-based game."""

import re
import threading
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numba.extending import is_jitted

from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.core.jit import NumbaRef, create_rng_state
from randori.core.task import Task
from randori.games import batch_kernels as kernels
from randori.games import python_rules
from randori.games.capabilities import RecordFormat, Referee
from randori.games.drawing import Drawing
from randori.games.history import MoveHistory
from randori.games.rules import (
    CHANCE,
    HEADER,
    MOVER,
    NO_ACTION,
    NO_MOVE_CAP,
    ONGOING,
    PLY,
    RESULT,
    KernelContext,
    Rules,
    create_context_ref,
    play_move_if_legal,
)

_RANDOM_GAME_COUNT = 8
_ORDINALS = "First", "Second", "Third", "Fourth", "Fifth", "Sixth", "Seventh", "Eighth"


class Game(Task):
    """A game's rules, sizes and notation. Methods take batches: states are [n, state_size]."""

    rules: Rules
    state_size: int
    num_actions: int
    max_moves: int  # Including chance outcomes.
    player_count = 2
    # The state holds each player's total at SCORES. Otherwise two players win, lose or draw.
    has_scores = False
    num_outcomes = 0  # The number of distinct chance outcomes.
    # `observe` and `legal` give only what the current player may know, but a state holds more.
    has_hidden_information = False
    observation_shape: tuple[int, int, int]  # Planes, rows, columns.
    cells_are_actions = False  # Action i plays on cell i; any further action is a pass.
    has_territory = False  # The game overrides `territory`.
    # The rules end and score a game at `max_moves`. Otherwise an unfinished game is drawn there.
    has_move_cap = False
    rule_settings: Mapping[str, Any] = {}  # Constructor arguments; set for the game of a match.
    non_rule_settings: frozenset[str] = frozenset()  # They affect only a network or its training.
    referee: Referee | None = None
    record_format: RecordFormat | None = None

    def __init_subclass__(cls) -> None:
        cls.name = getattr(cls, "name", cls.__name__)

    @property
    def is_built_in(self) -> bool:
        return type(self).__module__.startswith("randori.")

    @property
    def can_be_capped(self) -> bool:
        """Whether a game may reach `max_moves` unfinished, so that metrics count such games."""
        return self.has_move_cap or not self.is_built_in

    @property
    def max_legal(self) -> int:
        """The maximum number of legal moves or chance outcomes in any position."""
        return max(self.num_actions, self.num_outcomes)

    @property
    def has_action_for_each_cell(self) -> bool:
        """Whether the game sets `cells_are_actions`, or its numbers of both would allow that."""
        pass_count = self.num_actions - self.observation_shape[1] * self.observation_shape[2]
        return self.cells_are_actions or pass_count in (0, 1)

    @property
    def has_chance(self) -> bool:
        return self.num_outcomes > 0

    @property
    def has_lead(self) -> bool:
        """Whether a search can count the final margin of territory, beside the result."""
        return self.has_territory and not self.has_scores

    @property
    def value_count(self) -> int:
        """The number of values that a network predicts for a position."""
        return self.player_count if self.has_scores else 1

    @cached_property
    def sides(self) -> tuple[str, ...]:
        """The name of each player."""
        if self.player_count == 1:
            return ("Player",)
        return tuple(f"{ordinal} player" for ordinal in _ORDINALS[: self.player_count])

    def start(self, count: int, variants: Array | None = None) -> Array:
        """Return `count` initial states. `variants` [count] comes from `draw_variants`."""
        return np.zeros((count, self.state_size), np.int64)

    def draw_variants(self, count: int, rng: np.random.Generator) -> Array:
        """Sample the initial states of training games: int16 [count], with 0 for the standard."""
        return np.zeros(count, np.int16)

    def concede_lost_games(self, states: Array, actions: Array, values: Array) -> Array:
        """Return the moves [n] that a player makes, where its search selected `actions` [n].

        A search prefers any move to one that loses at once. A game in which such moves do harm can
        replace them where `values` [n] show that it is lost.
        """
        return actions

    def territory(self, states: Array) -> tuple[Array, Array]:
        """Return the cells' owners [n, H * W] and the lead [n] of finished games, for player 0.

        A game without `has_territory` has no cells to own, and a lead of 0.
        """
        if self.has_territory:
            raise RandoriError(f"{self.name} sets has_territory, but does not define territory()")
        return np.zeros((len(states), 0), np.int8), np.zeros(len(states))

    def select_rule_settings(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return those of the constructor's `arguments` that determine the rules."""
        return {key: value for key, value in arguments.items() if key not in self.non_rule_settings}

    def can_read_states(self, other: Game) -> bool:
        """Whether this object plays the states of `other` by its rules, whatever its settings."""
        return False

    def describe_mismatch(self, played_game: Game) -> str | None:
        """Explain why a network trained on this game misjudges `played_game`, if it does.

        The text follows the player's name in a warning.
        """
        return None

    def symmetries(self) -> tuple[Array, Array]:
        """Return the image of each cell [S, H * W] and action [S, A], with the identity first."""
        _, rows, columns = self.observation_shape
        return np.arange(rows * columns)[None], np.arange(self.num_actions)[None]

    def move_name(self, action: int) -> str:
        """Format `action` in the game's standard notation."""
        return str(action)

    def outcome_name(self, outcome: int) -> str:
        """Format a chance outcome."""
        return str(outcome)

    def name_at(self, state: Array, action: int) -> str:
        """Format `action`. Override this and `parse_at` if the notation depends on `state`."""
        return self.outcome_name(action) if state[MOVER] == CHANCE else self.move_name(action)

    def parse_at(self, state: Array, name: str) -> int:
        return self.parse_outcome(name) if state[MOVER] == CHANCE else self.parse_move(name)

    def drawing(self, state: Array) -> Drawing | None:
        """Return the position as a grid of pieces, or None if the game has no such board."""
        return None

    def show(self, state: Array) -> str:
        """Format the position as text."""
        drawing = self.drawing(state)
        if drawing:
            return drawing.text()
        if not self.has_scores:
            return str(state[HEADER:])
        scores = ", ".join(f"{score:g}" for score in self.get_returns(state[None])[0])
        return f"{state[HEADER + self.player_count :]}, scores: {scores}"

    def drawing_for(self, state: Array, player: int) -> Drawing | None:
        """Return `drawing`, with only what `player` may see."""
        return None if self.has_hidden_information else self.drawing(state)

    def show_to(self, state: Array, player: int) -> str:
        """Return `show`, with only what `player` may see."""
        if not self.has_hidden_information:
            return self.show(state)
        drawing = self.drawing_for(state, player)
        return drawing.text() if drawing else ""

    def is_move_visible(self, state: Array, player: int) -> bool:
        """Whether `player` sees the move or the outcome that is played in `state`."""
        return not self.has_hidden_information or bool(state[MOVER] == player)

    def split_moves(self, text: str) -> list[str]:
        """Split `text` into move names."""
        return re.findall(r"[^\s,]+", text)

    def implied_move(self, state: Array, action: int) -> int | None:
        """Return the move that the notation omits before `action`, if there is one."""
        return None

    @cached_property
    def cell_maps(self) -> Array:
        return np.ascontiguousarray(self.symmetries()[0], np.int32)

    @cached_property
    def action_maps(self) -> Array:
        return np.ascontiguousarray(self.symmetries()[1], np.int32)

    @property
    def has_compiled_rules(self) -> bool:
        """Whether several threads can use this game at once."""
        return all(map(is_jitted, self.rules))

    @cached_property
    def _compiled_rules(self) -> Rules:
        return python_rules.compile_rules(
            self.rules, self.state_size, self.max_legal, self.observation_shape
        )

    @cached_property
    def _thread_state(self) -> threading.local:
        return threading.local()

    @property
    def engine(self) -> NumbaRef[KernelContext]:
        """The kernels' context for this game, with scratch arrays for the calling thread."""
        thread_state = self._thread_state
        if not hasattr(thread_state, "engine"):
            thread_state.engine = self._create_engine()
        engine: NumbaRef[KernelContext] = thread_state.engine
        return engine

    def _create_engine(self) -> NumbaRef[KernelContext]:
        return create_context_ref(
            KernelContext(
                self._compiled_rules,
                self.cell_maps,
                self.action_maps,
                np.zeros(self.max_legal, np.int16),
                np.zeros(self.observation_shape, np.float32),
                np.zeros(self.state_size, np.int64),
                np.zeros(self.max_legal, np.float64),
                NO_MOVE_CAP if self.has_move_cap else int(self.max_moves),
                int(self.player_count),
                bool(self.has_scores),
            )
        )

    def play(self, states: Array, actions: Array) -> Array:
        """Return the states after one legal action each."""
        next_states = states.copy()
        kernels.play_batch_moves(self.engine, next_states, np.asarray(actions, np.int64))
        return next_states

    def legal(self, states: Array) -> Array:
        """Return the legal action masks, bool [n, num_actions]; all false if no player moves."""
        return kernels.get_legal_action_masks(self.engine, np.ascontiguousarray(states))

    def observe(self, states: Array, symmetries: Array | None = None) -> Array:
        """Return the network's input, float32 [n, *observation_shape]."""
        if symmetries is None:
            symmetries = np.zeros(len(states), np.int64)
        planes = np.empty((len(states), *self.observation_shape), np.float32)
        kernels.encode_observations(self.engine, np.ascontiguousarray(states), symmetries, planes)
        return planes

    def get_returns(self, states: Array) -> Array:
        """Return each player's score so far, float64 [n, player_count].

        Without scores, it is 1 for a win, -1 for a loss, and otherwise 0.
        """
        return kernels.compute_returns(self.engine, np.ascontiguousarray(states))

    def get_outcomes(self, state: Array) -> tuple[Array, Array]:
        """Return the outcomes of a chance state, int16 [k], and their probabilities [k]."""
        return kernels.get_outcomes(self.engine, np.ascontiguousarray(state))

    def play_chance(self, states: Array, rng_states: Array, moves: Array | None = None) -> None:
        """Sample outcomes in place, until each game has a player to move or is finished.

        `rng_states`, uint64 [n], holds a random stream for each game, and equal streams give equal
        outcomes. Each outcome is written at its ply in `moves`, int16 [n, max_moves].
        """
        if self.has_chance:
            no_moves = np.zeros((len(states), 0), np.int16)
            kernels.play_chance(
                self.engine, states, rng_states, no_moves if moves is None else moves
            )

    def play_openings(self, states: Array, plies: Array, rng: np.random.Generator) -> Array:
        """Make `plies` [n] random moves on each state in place, stopping before a game ends.

        Chance outcomes are sampled besides, so that a player is to move, unless the outcomes
        before the first move end the game. Return the moves and outcomes as int16 [n, width],
        padded with NO_ACTION to the longest row.
        """
        rng_state = create_rng_state(rng)
        moves = kernels.play_openings(self.engine, states, plies, rng_state, self.max_moves)
        lengths = (moves != NO_ACTION).sum(axis=1)
        return np.ascontiguousarray(moves[:, : lengths.max()])

    @cached_property
    def random_game_moves(self) -> Array:
        """The moves of a few seeded random games, as `play_openings` returns them."""
        plies = np.full(_RANDOM_GAME_COUNT, self.max_moves)
        return self.play_openings(self.start(len(plies)), plies, np.random.default_rng(0))

    def sample_positions(self, count: int, rng: np.random.Generator) -> Array:
        """Sample positions with a player to move, from all stages of random games."""
        states = self.start(count, self.draw_variants(count, rng))
        move_limit = min(self.max_moves, self.random_game_moves.shape[1] + 1)
        self.play_openings(states, rng.integers(move_limit, size=count), rng)
        return np.resize(states[states[:, RESULT] == ONGOING], states.shape)

    def replay(self, states: Array, lengths: Array, actions: Array) -> Array:
        """Play concatenated games on `states` in place, and return the state before each move.

        The result is shorter than `actions` if a move is illegal, and ends just before it.
        """
        return kernels.replay_games(
            self.engine, states, lengths.astype(np.int64), actions.astype(np.int64)
        )

    def replay_history(self, history: MoveHistory) -> list[Array]:
        """Return the state before each move of `history`, and after the last one.

        Raise RandoriError if a move is illegal.
        """
        move_count = max(self.num_actions, self.num_outcomes)
        if any(action >= move_count for _, action in history.setup + history.moves):
            raise RandoriError(f"that is not a move of {self.name}")
        states = [self.create_history_start(history)]
        for number, (player, action) in enumerate(history.moves, 1):
            try:
                states.append(self.apply_history_move(states[-1], player, action))
            except RandoriError as error:
                name = Game.name_at(self, states[-1], action)  # An override may need a legal move.
                raise RandoriError(f"illegal move {number}: {name}") from error
        return states

    def create_history_start(self, history: MoveHistory) -> Array:
        """Return the first state of `history`. A game with a free setup overrides this."""
        state: Array = self.start(1)[0]
        return state

    def apply_history_move(self, state: Array, player: int, action: int) -> Array:
        """Return the state after a move. A game that allows moves out of turn overrides this."""
        next_state = state.copy()
        if not play_move_if_legal(self.engine, next_state, action):
            raise RandoriError("that move is illegal")
        return next_state

    def count_capped(self, start_states: Array, moves: Array) -> int:
        """Count the games that the move cap ended, among those that lasted `max_moves` moves.

        `start_states` is [n, state_size], and `moves` is [n, max_moves].
        """
        if self.has_move_cap or not len(moves):
            return len(moves)
        return kernels.count_unfinished_games(self.engine, start_states, moves.astype(np.int64))

    @cached_property
    def _actions_by_name(self) -> dict[str, int]:
        return {self.move_name(action).lower(): action for action in range(self.num_actions)}

    def parse_move(self, name: str) -> int:
        if name.lower() not in self._actions_by_name:
            raise RandoriError(f"{name[:20]!r} is not a move of {self.name}")
        return self._actions_by_name[name.lower()]

    def parse_outcome(self, name: str) -> int:
        for outcome in range(self.num_outcomes):
            if self.outcome_name(outcome).lower() == name.lower():
                return outcome
        raise RandoriError(f"{name[:20]!r} is not a chance outcome of {self.name}")

    def parse_line(self, text: str) -> tuple[Array, Array]:
        """Return the state after the moves in `text`, and the padded actions [max_moves]."""
        state = self.start(1)[0]
        moves = np.full(self.max_moves, NO_ACTION, np.int16)
        for number, name in enumerate(self.split_moves(text), 1):
            named_action = self.parse_at(state, name)
            implied_action = self.implied_move(state, named_action)
            actions = [named_action] if implied_action is None else [implied_action, named_action]
            for action in actions:
                if state[RESULT] != ONGOING:
                    raise RandoriError(f"move {number} ({name}) follows the game's end")
                moves[state[PLY]] = action
                if not play_move_if_legal(self.engine, state, action):
                    raise RandoriError(f"move {number} ({name}) is illegal")
        return state, moves

    def parse_position(self, text: str) -> Array:
        return self.parse_line(text)[0]


def apply_symmetry(rows: Array, destinations: Array) -> Array:
    """Move `rows[i, j]` to column `destinations[i, j]` of row i."""
    transformed = np.empty_like(rows)
    np.put_along_axis(transformed, destinations, rows, axis=1)
    return transformed


def square_symmetries(size: int, num_actions: int) -> tuple[Array, Array]:
    """Return the eight symmetries of a board whose first actions are its cells.

    Any further action, such as a pass, maps to itself.
    """
    grid = np.arange(size * size).reshape(size, size)
    cell_maps = np.array(
        [np.rot90(image, rotation).ravel() for image in (grid, grid.T) for rotation in range(4)]
    )
    fixed_actions = np.tile(np.arange(grid.size, num_actions), (len(cell_maps), 1))
    return cell_maps, np.hstack([cell_maps, fixed_actions])
