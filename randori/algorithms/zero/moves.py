"""The compiled part of self-play: it records each finished search, moves, and starts the next."""

import math
from typing import NamedTuple

import numpy as np

from randori.core.arrays import Array, Row
from randori.core.jit import NumbaRef, inline_kernel, managed_kernel
from randori.games.rules import (
    MOVER,
    ONGOING,
    PLY,
    RESULT,
    WON_BY,
    KernelContext,
    is_chance_state,
    sample_outcome,
)
from randori.search.backup import compute_outcome_advantage
from randori.search.roots import advance_root, is_root_obvious, sample_gumbel, start_search
from randori.search.selection import compute_root_policy
from randori.search.simulation import Workspace
from randori.search.tree import FINISHED, IDLE, ROOT, Tree, get_edges, get_tree

MOVE_DTYPE = np.dtype(
    [
        ("value", np.float32),  # As in `get_move_dtype`.
        ("action", np.int16),
        ("is_random", np.bool_),  # The move was not the search's choice.
        ("is_target", np.bool_),  # The learner trains on this position.
    ],
    align=True,
)
GAME_STATUS_DTYPE = np.dtype(
    [
        ("min_values", np.float32, (2,)),  # For each player: the lowest value estimate so far.
        ("variant", np.int16),
        ("result", np.int8),  # ONGOING until the game ends or is resigned.
        ("may_resign", np.bool_),
        ("is_active", np.bool_),  # If false, this index is unused.
    ],
    align=True,
)


class MoveParameters(NamedTuple):
    """The `PlaySettings` that choose moves and targets, and the budget of a full search."""

    simulations: int
    fast_simulations: int
    fast_share: float
    fast_beyond: float
    obvious_share: float
    temperature: float
    temperature_plies: int
    random_move_chance: float
    random_move_decay: float


class ActiveGames(NamedTuple):
    """The games in progress. Game i is searched in tree i."""

    status: Array  # GAME_STATUS [games]
    moves: Array  # MOVE [games, max_moves]
    policies: Array  # float32 [games, max_moves, num_actions]
    parameters: MoveParameters


@managed_kernel
def sample_action(weights: Array, temperature: float, rng: np.random.Generator) -> int:
    """An index with probability ∝ weight^(1 / temperature). Logarithms cannot overflow."""
    best_action = 0
    best_score = -math.inf
    for action in range(len(weights)):
        if weights[action] > 0:
            score = math.log(weights[action]) + temperature * sample_gumbel(rng)
            if score > best_score:
                best_action = action
                best_score = score
    return best_action


@inline_kernel
def _start_move(
    tree: Tree,
    engine: KernelContext,
    workspace: Workspace,
    parameters: MoveParameters,
    last_value: float,
) -> None:
    """Playout cap randomisation (Wu, 2019): a fast search has no noise and gives no target."""
    is_decided = abs(last_value) >= parameters.fast_beyond
    is_fast = is_decided and workspace.rng.random() < parameters.fast_share
    budget = parameters.fast_simulations if is_fast else parameters.simulations
    start_search(tree, engine, workspace, budget, not is_fast)


@inline_kernel
def _select_action(
    tree: Tree, move: Row, policy: Array, parameters: MoveParameters, rng: np.random.Generator
) -> None:
    """Replaces the search's choice in `move` where the settings ask for exploration."""
    ply = tree.states[ROOT, PLY]
    probability = parameters.random_move_chance * parameters.random_move_decay**ply
    move.is_random = rng.random() < probability
    if move.is_random:
        edges = get_edges(tree, tree.nodes[ROOT])
        move.action = edges[int(rng.random() * len(edges))].action
    elif parameters.temperature and ply < parameters.temperature_plies:
        move.action = sample_action(policy, parameters.temperature, rng)


@inline_kernel
def _play_outcomes(tree: Tree, engine: KernelContext, workspace: Workspace, moves: Array) -> None:
    """Samples and records chance outcomes until a player is to move or the game ends."""
    while is_chance_state(tree.states[ROOT]):
        move = moves[tree.states[ROOT, PLY]]
        move.action = sample_outcome(engine, tree.states[ROOT], workspace.leaves.rng_state)
        move.value = compute_outcome_advantage(tree, move.action, 0)
        move.is_random = True
        move.is_target = False
        advance_root(tree, engine, workspace, move.action)


@inline_kernel
def _play_move(
    tree: Tree,
    index: int,
    engine: KernelContext,
    workspace: Workspace,
    games: ActiveGames,
    resign_below: float,
) -> None:
    ply = tree.states[ROOT, PLY]
    player = tree.states[ROOT, MOVER]
    game = games.status[index]
    move = games.moves[index, ply]
    policy = games.policies[index, ply]
    for action in range(len(policy)):
        policy[action] = 0
    move.action, move.value, action_value = compute_root_policy(tree, workspace.parameters, policy)

    best_value = max(move.value, action_value)
    if not engine.has_scores:
        game.min_values[player] = min(game.min_values[player], best_value)
    if game.may_resign and not engine.has_scores and best_value < resign_below:
        game.result = WON_BY + 1 - player
        tree.status.phase = IDLE
        return

    # Search solves obvious positions without the network, so few are kept as targets.
    is_skipped = is_root_obvious(tree) and workspace.rng.random() >= games.parameters.obvious_share
    move.is_target = tree.status.noisy and not is_skipped
    _select_action(tree, move, policy, games.parameters, workspace.rng)
    advance_root(tree, engine, workspace, move.action)
    _play_outcomes(tree, engine, workspace, games.moves[index])
    game.result = tree.states[ROOT, RESULT]
    if game.result == ONGOING:
        _start_move(tree, engine, workspace, games.parameters, move.value)


@inline_kernel
def _play_moves(
    engine: KernelContext, workspace: Workspace, games: ActiveGames, resign_below: float
) -> tuple[int, int]:
    simulation_count = 0
    ended_count = 0
    for index in range(len(games.status)):
        tree = get_tree(workspace.batched_tree, index)
        game = games.status[index]
        if tree.status.phase == FINISHED:
            simulation_count += tree.status.started
            _play_move(tree, index, engine, workspace, games, resign_below)
        elif tree.status.phase == IDLE and game.is_active and game.result == ONGOING:
            _start_move(tree, engine, workspace, games.parameters, 0.0)
        ended_count += game.result != ONGOING
    return simulation_count, ended_count


@managed_kernel
def play_moves(
    engine: NumbaRef[KernelContext],
    workspace: NumbaRef[Workspace],
    games: NumbaRef[ActiveGames],
    resign_below: float,
) -> tuple[int, int]:
    """Moves in each game whose search is finished, and starts a search in each game without one.

    Returns the simulations that those moves took, and the number of games that have ended.
    """
    return _play_moves(engine.value, workspace.value, games.value, resign_below)
