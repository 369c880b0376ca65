"""One position of a game, as user code sees it. It hides the layout of the game's state."""

from collections.abc import Iterable, Sequence

import numpy as np

from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.games.game import Game
from randori.games.rules import (
    MOVER,
    ONGOING,
    PLY,
    RESULT,
    is_chance_state,
    play_move_if_legal,
)


def find_winner(returns: Sequence[float]) -> int | None:
    """Return the index of the player with the highest return, or None if several share it."""
    max_return = max(returns)
    leaders = [player for player, value in enumerate(returns) if value == max_return]
    return leaders[0] if len(leaders) == 1 else None


class Position:
    """An immutable, hashable position. `Position(game)` is the game's initial position."""

    __slots__ = ("game", "history", "state")

    def __init__(self, game: Game, state: Array | None = None, history: Iterable[int] = ()) -> None:
        self.game = game
        self.state: Array = game.start(1)[0] if state is None else state  # int64 [state_size]
        self.history = tuple(history)  # The actions and outcomes that led here, if known.

    @property
    def current_player(self) -> int:
        """The index of the player to move, who may also have made the last move, or CHANCE."""
        return int(self.state.item(MOVER))

    @property
    def ply(self) -> int:
        """The number of moves played so far, including chance outcomes."""
        return int(self.state.item(PLY))

    @property
    def is_terminal(self) -> bool:
        return bool(self.state.item(RESULT) != ONGOING)

    @property
    def is_chance(self) -> bool:
        """Whether one of `outcomes` comes next, instead of a player's move."""
        return is_chance_state(self.state)

    @property
    def outcomes(self) -> dict[int, float]:
        """The probability of each possible outcome. It is empty unless `is_chance`."""
        if not self.is_chance:
            return {}
        outcomes, probabilities = self.game.get_outcomes(self.state)
        return dict(zip(outcomes.tolist(), probabilities.tolist(), strict=True))

    @property
    def returns(self) -> list[float]:
        """Each player's score so far. Without scores: 1 for a win, -1 for a loss, or else 0."""
        returns: list[float] = self.game.get_returns(self.state[None])[0].tolist()
        return returns

    @property
    def legal_actions(self) -> list[int]:
        """The legal actions, in ascending order. A terminal or chance position has none."""
        actions: list[int] = self.game.legal(self.state[None])[0].nonzero()[0].tolist()
        return actions

    @property
    def observation(self) -> Array:
        """The network's input for the current player, float32 [planes, rows, columns]."""
        if self.is_chance:
            raise RandoriError(f"ply {self.ply} is a chance position, which has no observation")
        planes: Array = self.game.observe(self.state[None])[0]
        return planes

    def play(self, action: int | str) -> Position:
        """Return the position after an action or an outcome, given as an index or a name."""
        index = self.parse_move(action) if isinstance(action, str) else action
        state = self.state.copy()
        index_count = max(self.game.num_actions, self.game.num_outcomes)
        is_index = isinstance(index, int | np.integer) and 0 <= index < index_count
        if not (is_index and play_move_if_legal(self.game.engine, state, int(index))):
            expected = "a possible outcome" if self.is_chance else "a legal move"
            raise RandoriError(f"{action!r:.40} is not {expected} at ply {self.ply}")
        return Position(self.game, state, (*self.history, int(index)))

    def sample_outcome(self, rng: np.random.Generator) -> int:
        """Sample one of `outcomes` with its probability."""
        if not self.is_chance:
            raise RandoriError(f"ply {self.ply} is not a chance position")
        outcomes, probabilities = self.game.get_outcomes(self.state)
        return int(rng.choice(outcomes, p=probabilities / probabilities.sum()))

    def format_action(self, action: int) -> str:
        """Return the name of `action` in the game's notation."""
        return self.game.name_at(self.state, action)

    def parse_move(self, name: str) -> int:
        """Return the action that `name` denotes in the game's notation."""
        return self.game.parse_at(self.state, name)

    def format_moves(self, actions: Iterable[int]) -> list[str]:
        """Return the names of `actions`, which are played in turn from this position."""
        state = self.state.copy()
        names = []
        for action in actions:
            names.append(self.game.name_at(state, action))
            if not play_move_if_legal(self.game.engine, state, action):
                raise RandoriError(f"move {len(names)} ({names[-1]}) is illegal")
        return names

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Position) and self.state.tobytes() == other.state.tobytes()

    def __hash__(self) -> int:
        return hash(self.state.tobytes())

    def __repr__(self) -> str:
        return f"<Position of {self.game.name} at ply {self.ply}>"

    def __str__(self) -> str:
        return self.game.show(self.state)
