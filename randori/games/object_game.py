"""Adapts a class of the object API to a `Game`, and reports its mistakes by file and line."""

import functools
import inspect
import math
import re
import traceback
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NoReturn, get_type_hints

import numpy as np

from randori.core import user_code
from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.games.drawing import Drawing
from randori.games.game_state import GameState
from randori.games.object_adapter import MAX_ACTIONS, ObjectAdapter
from randori.games.rules import CHANCE, MAX_PLAYERS


class GameStateError(RandoriError):
    """A method of a `GameState` has raised an exception or returned an invalid value."""


def _locate_definition(state_class: type[GameState], method_name: str) -> str:
    """Return `FILE:LINE` of the user's method, or of the class if it inherits the default."""
    method = inspect.unwrap(getattr(state_class, method_name))
    if inspect.isfunction(method) and method is not getattr(GameState, method_name):
        return f"{method.__code__.co_filename}:{method.__code__.co_firstlineno}"
    file_name = getattr(inspect.getmodule(state_class), "__file__", state_class.__module__)
    return f"{file_name}:{vars(state_class).get('__firstlineno__', 1)}"


def _convert_error(state_class: type[GameState], method_name: str, error: Exception) -> Exception:
    """Name the user's line that raised `error`, or else the method whose result was invalid."""
    if isinstance(error, GameStateError):
        return error
    package = state_class.__module__.partition(".")[0]
    user_frames = [
        (frame.f_code, line_number)
        for frame, line_number in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] == package
    ]
    if user_frames:
        code, line_number = user_frames[-1]
        location = f"{code.co_filename}:{line_number}"
        method_name = code.co_name
    else:
        if method_name == "get_scores" and state_class.get_scores is GameState.get_scores:
            method_name = "get_winner"
        location = _locate_definition(state_class, method_name)
    reason = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    converted = GameStateError(
        user_code.restore_source_paths(f"{location}: in {method_name}: {reason}")
    )
    converted.__cause__ = error
    return converted


def _report_errors[F: Callable[..., Any]](method_name: str) -> Callable[[F], F]:
    """Attribute the exceptions of a method of `ObjectGame` to the user's `method_name`."""

    def decorate(function: Any) -> Any:
        @functools.wraps(function)
        def call_method(game: ObjectGame, *arguments: Any) -> Any:
            try:
                return function(game, *arguments)
            except Exception as error:
                converted = _convert_error(game.state_class, method_name, error)
            raise converted

        return call_method

    return decorate


class _IndexTable(dict[Hashable, int]):
    """The index of each of `values`, which are the attribute `name` of a `GameState`."""

    def __init__(self, name: str, values: Sequence[Hashable]) -> None:
        if len(values) > MAX_ACTIONS:
            raise ValueError(f"{name} has {len(values):,} values; the limit is {MAX_ACTIONS:,}")
        super().__init__((value, index) for index, value in enumerate(values))
        self._name = name
        if len(self) < len(values):
            raise ValueError(f"{name} must not repeat a value")

    def __missing__(self, value: Hashable) -> NoReturn:
        raise ValueError(f"{value!r:.60} is not in {self._name}")


def _convert_to_word(name: str) -> str:
    return re.sub(r"[\s,]+", "_", name.strip())


class ObjectGame(ObjectAdapter):
    """The game of a `GameState` subclass. `create_game_class` sets `state_class`."""

    state_class: type[GameState]

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        try:
            position = self.state_class(*arguments, **settings)
        except ValueError, RandoriError:  # By which a constructor rejects its settings.
            raise
        except Exception as error:
            raise _convert_error(self.state_class, "__init__", error) from error
        self._read_attributes(position)
        has_rewards = self.state_class.get_scores is not GameState.get_scores
        self.has_scores = has_rewards or self.player_count != 2
        self._source_shape = self._get_observation_shape(self._find_first_turn(position))
        rows, columns = self._source_shape[-2:] if len(self._source_shape) > 1 else (1, 1)
        self.observation_shape = math.prod(self._source_shape) // (rows * columns), rows, columns
        super().__init__(position, has_rewards)

    @_report_errors("__init__")
    def _read_attributes(self, position: GameState) -> None:
        self._moves = tuple(position.all_moves)
        self._outcomes = tuple(position.all_outcomes)
        self._move_indices = _IndexTable("all_moves", self._moves)
        self._outcome_indices = _IndexTable("all_outcomes", self._outcomes)
        self.num_actions = len(self._moves)
        self.num_outcomes = len(self._outcomes)
        self.player_count = position.player_count
        self.max_moves = position.max_moves
        self.has_hidden_information = position.has_hidden_information
        if self.player_count not in range(1, MAX_PLAYERS + 1):
            raise ValueError(f"player_count must be 1 to {MAX_PLAYERS}, got {self.player_count!r}")
        if not isinstance(self.max_moves, int) or self.max_moves < 1:
            raise ValueError(f"max_moves must be a positive int, got {self.max_moves!r}")
        if position.player_names:
            self.sides = tuple(position.player_names)
        self._uniform_distribution: dict[int, float] = {}
        if type(position).get_outcome_probabilities is GameState.get_outcome_probabilities:
            indices = range(self.num_outcomes)
            self._uniform_distribution = {index: 1 / len(indices) for index in indices}
        self._valid_players = range(CHANCE if self._outcomes else 0, self.player_count)

    @_report_errors("get_current_player")
    def _find_first_turn(self, initial_position: GameState) -> GameState:
        """Return a position with a player to move, after sampled outcomes if chance starts."""
        rng = np.random.default_rng(0)
        for _ in range(100):  # Attempts, since the outcomes alone can end a game.
            position = self._copy_object(initial_position)
            for _ in range(self.max_moves):
                player = self._get_player(position)
                if player is None:
                    break
                if player != CHANCE:
                    return position
                outcomes = list(self._get_distribution(position))
                self._play_outcome(position, outcomes[rng.integers(len(outcomes))])
        raise ValueError("the game ends, or reaches max_moves, before any player moves")

    @_report_errors("get_observation")
    def _get_observation_shape(self, position: GameState) -> tuple[int, ...]:
        observation = position.get_observation(position.get_current_player())
        if observation is None or not np.size(observation):
            raise ValueError(f"expected an array of numbers, got {observation!r}")
        return np.asarray(observation, np.float32).shape

    @_report_errors("copy")
    def _copy_object(self, position: GameState) -> GameState:
        duplicate = position.copy()
        if duplicate is position or type(duplicate) is not type(position):
            raise ValueError(f"expected a new {type(position).__name__}")
        return duplicate

    def _apply_action(self, position: GameState, action: int) -> GameState:
        if self._outcomes and position.get_current_player() == CHANCE:
            self._play_outcome(position, action)
        else:
            self._play_move(position, action)
        return position

    @_report_errors("play_move")
    def _play_move(self, position: GameState, action: int) -> None:
        result: object = position.play_move(self._moves[action])
        if isinstance(result, GameState) and result is not position:
            raise ValueError("it must modify the position in place, but it returned another")

    @_report_errors("play_outcome")
    def _play_outcome(self, position: GameState, outcome: int) -> None:
        position.play_outcome(self._outcomes[outcome])

    @_report_errors("get_current_player")
    def _get_player(self, position: GameState) -> int | None:
        if position.is_terminal():
            return None
        player = position.get_current_player()
        if player not in self._valid_players:
            raise ValueError(
                f"expected 0 to {self.player_count - 1}, or CHANCE if all_outcomes is set, "
                f"got {player!r}"
            )
        return int(player)

    @_report_errors("get_scores")
    def _get_scores(self, position: GameState) -> Sequence[float]:
        scores = position.get_scores()
        if len(scores) != self.player_count or not math.isfinite(sum(scores)):
            raise ValueError(f"expected {self.player_count} finite numbers, got {scores!r}")
        return scores

    @_report_errors("list_legal_moves")
    def _list_actions(self, position: GameState) -> Sequence[int]:
        indices = self._move_indices
        actions = sorted({indices[move] for move in position.list_legal_moves()})
        if not actions:
            raise ValueError("there is no legal move in an unfinished game; end it or add a pass")
        return actions

    @_report_errors("get_outcome_probabilities")
    def _get_distribution(self, position: GameState) -> Mapping[int, float]:
        if self._uniform_distribution:
            return self._uniform_distribution
        indices = self._outcome_indices
        probabilities = position.get_outcome_probabilities()
        distribution = {
            indices[outcome]: probability
            for outcome, probability in probabilities.items()
            if probability > 0
        }
        if abs(sum(distribution.values()) - 1) > 1e-6:
            raise ValueError(f"expected probabilities that sum to 1, got {probabilities!r:.100}")
        return distribution

    @_report_errors("get_observation")
    def _encode_object(self, position: GameState, player: int, planes: Array) -> None:
        observation = np.asarray(position.get_observation(player))
        if observation.shape != self._source_shape:
            raise ValueError(f"expected the shape {self._source_shape}, got {observation.shape}")
        planes[:] = observation.reshape(self.observation_shape)

    @_report_errors("list_symmetries")
    def symmetries(self) -> tuple[Array, Array]:
        cells = np.arange(math.prod(self.observation_shape[1:]))
        grid = cells.reshape(self.observation_shape[1:])
        cell_maps = [cells]
        action_maps = [list(range(self.num_actions))]
        for transform_grid, transform_move in self._initial_object.list_symmetries():
            cell_maps.append(np.argsort(transform_grid(grid), axis=None))
            action_maps.append([self._move_indices[transform_move(move)] for move in self._moves])
        return np.array(cell_maps), np.array(action_maps)

    @_report_errors("format_move")
    def move_name(self, action: int) -> str:
        if action >= self.num_actions:
            return str(action)
        return _convert_to_word(self._initial_object.format_move(self._moves[action]))

    @_report_errors("format_outcome")
    def outcome_name(self, outcome: int) -> str:
        if outcome >= self.num_outcomes:
            return str(outcome)
        return _convert_to_word(self._initial_object.format_outcome(self._outcomes[outcome]))

    @_report_errors("__str__")
    def show(self, state: Array) -> str:
        return str(self.get_object(state))

    @_report_errors("format_view")
    def show_to(self, state: Array, player: int) -> str:
        if not self.has_hidden_information:
            return self.show(state)
        text: str = self.get_object(state).format_view(player)
        return text

    def drawing(self, state: Array) -> Drawing | None:
        return None if self.has_hidden_information else self.drawing_for(state, 0)

    @_report_errors("get_drawing")
    def drawing_for(self, state: Array, player: int) -> Drawing | None:
        drawing: Drawing | None = self.get_object(state).get_drawing(player)
        return drawing

    @_report_errors("is_move_visible")
    def is_move_visible(self, state: Array, player: int) -> bool:
        return not self.has_hidden_information or self.get_object(state).is_move_visible(player)


@functools.cache
def create_game_class(state_class: type[GameState]) -> type[ObjectGame]:
    """Return the `Game` subclass of `state_class`, with the same constructor parameters."""

    def initialize_game(self: ObjectGame, *arguments: Any, **settings: Any) -> None:
        ObjectGame.__init__(self, *arguments, **settings)

    initialize_game.__annotations__ = get_type_hints(state_class.__init__, include_extras=True)
    name = getattr(state_class, "name", None)
    members = {
        "__init__": initialize_game,
        "__module__": state_class.__module__,
        "__signature__": inspect.signature(state_class),
        "name": name if isinstance(name, str) else state_class.__name__,
        "state_class": state_class,
    }
    return type(state_class.__name__, (ObjectGame,), members)


def create_game(state_class: type[GameState], **settings: Any) -> ObjectGame:
    """Return the `Game` that `state_class(**settings)` starts."""
    return create_game_class(state_class)(**settings)
