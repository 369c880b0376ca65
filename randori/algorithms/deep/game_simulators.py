"""Advances a batch of games from one player's turn to the next, by the rules or by table."""

from abc import ABC, abstractmethod

import numpy as np

from randori.core.arrays import Array
from randori.games.game import Game
from randori.games.game_tree import GameTree, enumerate_game, get_movers
from randori.games.rules import CHANCE

VARIANT_SAMPLE_COUNT = 64


class GameSimulator(ABC):
    """The methods of a `Game` that rollouts need. The states that it returns are opaque.

    It samples chance outcomes itself, so each state has a player to move or is finished.
    """

    @abstractmethod
    def start_games(self, count: int) -> Array: ...

    @abstractmethod
    def play_moves(self, states: Array, actions: Array) -> Array: ...

    @abstractmethod
    def get_movers(self, states: Array) -> Array:
        """Return the player to move, or FINISHED: int64 [n]."""

    @abstractmethod
    def get_scores(self, states: Array) -> Array:
        """Return each player's score so far, float64 [n, player_count]."""

    @abstractmethod
    def observe_states(self, states: Array) -> tuple[Array, Array]:
        """Return the mover's flattened observations [n, size] and masks [n, num_actions]."""


class RuleSimulator(GameSimulator):
    """A simulator that calls the game's rules."""

    def __init__(self, game: Game, rng: np.random.Generator) -> None:
        self._game = game
        self._rng = rng

    def _play_chance(self, states: Array) -> Array:
        self._game.play_chance(states, self._rng.integers(2**64, size=len(states), dtype=np.uint64))
        return states

    def start_games(self, count: int) -> Array:
        game = self._game
        return self._play_chance(game.start(count, game.draw_variants(count, self._rng)))

    def play_moves(self, states: Array, actions: Array) -> Array:
        return self._play_chance(self._game.play(states, actions))

    def get_movers(self, states: Array) -> Array:
        return get_movers(states)

    def get_scores(self, states: Array) -> Array:
        return self._game.get_returns(states)

    def observe_states(self, states: Array) -> tuple[Array, Array]:
        return self._game.observe(states).reshape(len(states), -1), self._game.legal(states)


class TreeSimulator(GameSimulator):
    """A simulator that looks everything up in a small game's tree. A state is a node's index."""

    def __init__(self, tree: GameTree, rng: np.random.Generator) -> None:
        self._tree = tree
        self._rng = rng
        node_count = len(tree.parents)
        self._first_children = tree.parents.searchsorted(np.arange(node_count))
        self._last_children = tree.parents.searchsorted(np.arange(node_count), "right") - 1
        # The children of a node divide one interval of this ascending array by their probabilities.
        self._cumulative_probabilities = tree.probabilities.cumsum()
        self._child_offsets = tree.masks.cumsum(axis=1, dtype=np.int16) - 1  # [N, num_actions]

    def _play_chance(self, nodes: Array) -> Array:
        cumulative = self._cumulative_probabilities
        while len(rows := np.flatnonzero(self._tree.movers[nodes] == CHANCE)):
            parents = nodes[rows]
            points = cumulative[self._first_children[parents] - 1] + self._rng.random(len(rows))
            children = cumulative.searchsorted(points, "right")
            nodes[rows] = np.minimum(children, self._last_children[parents])  # Against rounding.
        return nodes

    def start_games(self, count: int) -> Array:
        return self._play_chance(np.zeros(count, np.int64))

    def play_moves(self, states: Array, actions: Array) -> Array:
        children = self._first_children[states] + self._child_offsets[states, actions]
        return self._play_chance(children)

    def get_movers(self, states: Array) -> Array:
        return self._tree.movers.take(states)

    def get_scores(self, states: Array) -> Array:
        return self._tree.scores.take(states, axis=0)

    def observe_states(self, states: Array) -> tuple[Array, Array]:
        return self._tree.observations.take(states, axis=0), self._tree.masks.take(states, axis=0)


def create_fastest_simulator(game: Game, rng: np.random.Generator) -> GameSimulator:
    has_variants = game.draw_variants(VARIANT_SAMPLE_COUNT, rng).any()
    tree = None if has_variants else enumerate_game(game)
    return TreeSimulator(tree, rng) if tree else RuleSimulator(game, rng)
