"""The object API: a game as an ordinary class, each instance of which is one position."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from randori.core.arrays import Array
from randori.core.task import Task, TaskDefinition
from randori.games.drawing import Drawing

# A function that transforms an array [rows, columns], and one that transforms a move to match.
Symmetry = tuple[Callable[[Array], Array], Callable[[Any], Hashable]]


class GameState(TaskDefinition):
    """One position of a game. The constructor creates the first, and its parameters are settings.

    A subclass defines the abstract methods, and either `get_winner` or `get_scores`. Only
    `play_move` and `play_outcome` may modify a position, and no method may draw a random number.
    """

    all_moves: Sequence[Hashable]  # Every move of the game. A move's index is its action.
    all_outcomes: Sequence[Hashable] = ()  # Every outcome of a chance event.
    player_count = 2
    max_moves = 512  # Moves and outcomes, after which the game ends without a winner.
    has_hidden_information = False
    player_names: Sequence[str] = ()

    @abstractmethod
    def get_current_player(self) -> int:
        """Return the index of the player to move, or CHANCE."""

    @abstractmethod
    def list_legal_moves(self) -> Iterable[Hashable]:
        """Return the current player's moves, in any order. There must be at least one."""

    @abstractmethod
    def play_move(self, move: Any) -> None:
        """Apply a legal move in place."""

    @abstractmethod
    def is_terminal(self) -> bool:
        """Whether the game has ended."""

    @abstractmethod
    def get_observation(self, player: int) -> ArrayLike:
        """Return the network's input for the current `player`: numbers of one fixed shape."""

    def get_winner(self) -> int | None:
        """Return the winner of a finished game, or None for a draw."""
        raise NotImplementedError("the class must define get_winner or get_scores")

    def get_scores(self) -> Sequence[float]:
        """Return each player's total so far. By default, the winner scores 1 at the end."""
        winner = self.get_winner() if self.is_terminal() else None
        players = range(self.player_count)
        if winner is not None and (isinstance(winner, bool) or winner not in players):
            raise ValueError(f"expected a player's index or None, got {winner!r}")
        return [float(player == winner) for player in players]

    def get_outcome_probabilities(self) -> Mapping[Hashable, float]:
        """Return the probability of each outcome that is possible now. The default is uniform."""
        return dict.fromkeys(self.all_outcomes, 1 / len(self.all_outcomes))

    def play_outcome(self, outcome: Any) -> None:
        """Apply a chance outcome in place."""
        raise NotImplementedError("a class with all_outcomes must define play_outcome")

    def copy(self) -> Self:
        """Return a position that can be modified independently. An override can be faster."""
        constants = self.all_moves, self.all_outcomes
        return copy.deepcopy(self, {id(constant): constant for constant in constants})

    def format_move(self, move: Any) -> str:
        """Return the name of `move`, which must not depend on the position."""
        return str(move)

    def format_outcome(self, outcome: Any) -> str:
        """Return the name of `outcome`, which must not depend on the position."""
        return str(outcome)

    def format_view(self, player: int) -> str:
        """Return the position as `player` sees it, in a game with hidden information."""
        drawing = self.get_drawing(player)
        return drawing.text() if drawing else ""

    def is_move_visible(self, player: int) -> bool:
        """Whether `player` sees the next move or outcome, in a game with hidden information."""
        return self.get_current_player() == player

    def get_drawing(self, player: int) -> Drawing | None:
        """Return the position as the grid of pieces that `player` sees, if it has a board."""
        return None

    def list_symmetries(self) -> Iterable[Symmetry]:
        """Return the symmetries of the rules, other than the identity."""
        return ()

    def __str__(self) -> str:
        drawing = self.get_drawing(0)
        if drawing:
            return drawing.text()
        fields = {name: value for name, value in vars(self).items() if not name.startswith("all_")}
        return "\n".join(f"{name}: {value}" for name, value in fields.items()) or repr(self)

    @classmethod
    def get_task_class(cls) -> type[Task]:
        from randori.games.object_game import create_game_class  # Which imports this module.

        return create_game_class(cls)
