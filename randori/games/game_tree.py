"""Enumerates every history of a small game, so that later code needs no calls of its rules."""

from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from randori.core.arrays import Array
from randori.games.game import Game
from randori.games.rules import CHANCE, MOVER, ONGOING, RESULT

MAX_NODE_COUNT = 100_000
MAX_TREE_BYTES = 256 << 20
ESTIMATE_PLAYOUT_COUNT = 32
ESTIMATE_TOLERANCE = 2  # Enumeration is attempted up to this multiple of the node limit.
FINISHED = -2  # In `GameTree.movers`.


@dataclass(frozen=True)
class GameTree:
    """The N histories of a game in breadth-first order, so the root is 0 and siblings adjoin."""

    states: Array  # int64 [N, state_size]
    parents: Array  # int64 [N]: -1 for the root.
    actions: Array  # int64 [N]: the move or outcome that leads from the parent.
    probabilities: Array  # float64 [N]: of that outcome, or 1 after a move.
    movers: Array  # int64 [N]: a player, CHANCE or FINISHED.
    scores: Array  # float64 [N, player_count]: as from `Game.get_returns`.
    observations: Array  # float32 [N, observation_size]: flattened; zero unless a player moves.
    masks: Array  # bool [N, num_actions]


class _Edges(NamedTuple):
    """The moves and chance outcomes of a batch of states, sorted by state."""

    rows: Array  # int64 [edges]: the index of the state.
    actions: Array  # int64 [edges]
    probabilities: Array  # float64 [edges]: 1 for a move.


def get_movers(states: Array) -> Array:
    """Return who acts in each state, int64 [n]: a player, CHANCE or FINISHED."""
    return np.where(states[:, RESULT] == ONGOING, states[:, MOVER], FINISHED)


def _list_edges(game: Game, states: Array) -> _Edges:
    rows, actions = np.nonzero(game.legal(states))
    groups = [_Edges(rows, actions, np.ones(len(rows)))]
    for row in np.flatnonzero(get_movers(states) == CHANCE):
        outcomes, probabilities = game.get_outcomes(states[row])
        groups.append(_Edges(np.full(len(outcomes), row), outcomes, probabilities))
    edges = _Edges._make(map(np.concatenate, zip(*groups, strict=True)))
    order = edges.rows.argsort(kind="stable")
    return _Edges._make(column[order] for column in edges)


def _is_estimated_larger(game: Game, node_count: int) -> bool:
    """Whether Knuth's (1975) estimate of the tree's size, from playouts, exceeds `node_count`."""
    rng = np.random.default_rng(0)
    states = game.start(ESTIMATE_PLAYOUT_COUNT)
    level_sizes = np.ones(len(states))  # Each playout's estimate for the current depth.
    estimate = 1.0
    while estimate <= node_count and len(states):
        edges = _list_edges(game, states)
        rows, first_edges, edge_counts = np.unique(
            edges.rows, return_index=True, return_counts=True
        )
        level_sizes = level_sizes[rows] * edge_counts
        estimate += level_sizes.sum() / ESTIMATE_PLAYOUT_COUNT
        states = game.play(states[rows], edges.actions[first_edges + rng.integers(edge_counts)])
    return estimate > node_count


def _build_tree(game: Game) -> GameTree | None:
    observation_size = int(np.prod(game.observation_shape))
    node_bytes = 8 * game.state_size + 4 * observation_size + 5 * game.num_actions
    max_node_count = min(MAX_NODE_COUNT, MAX_TREE_BYTES // node_bytes)
    if _is_estimated_larger(game, ESTIMATE_TOLERANCE * max_node_count):
        return None

    levels = [game.start(1)]
    incoming_edges = [_Edges(np.array([-1]), np.array([-1]), np.ones(1))]
    node_count = 1
    while len(levels[-1]):
        edges = _list_edges(game, levels[-1])
        first_node = node_count - len(levels[-1])
        node_count += len(edges.rows)
        if node_count > max_node_count:
            return None
        incoming_edges.append(edges._replace(rows=first_node + edges.rows))
        levels.append(game.play(levels[-1][edges.rows], edges.actions))

    states = np.concatenate(levels)
    parents, actions, probabilities = map(np.concatenate, zip(*incoming_edges, strict=True))
    movers = get_movers(states)
    observations = np.zeros((node_count, observation_size), np.float32)
    observations[movers >= 0] = game.observe(states[movers >= 0]).reshape(-1, observation_size)
    scores = game.get_returns(states)
    masks = game.legal(states)
    return GameTree(states, parents, actions, probabilities, movers, scores, observations, masks)


_trees = WeakKeyDictionary[Game, GameTree | None]()


def enumerate_game(game: Game) -> GameTree | None:
    """Return the tree from the standard initial state, or None if it is too large. It is cached."""
    if game not in _trees:
        _trees[game] = _build_tree(game)
    return _trees[game]
