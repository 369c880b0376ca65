"""Operations on a tree's root: starting a search, reading its result, and playing a move."""

import math

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import NumbaRef, inline_kernel, managed_kernel, sample_uint64
from randori.games.rules import UNPROVEN, KernelContext, play_move
from randori.search.selection import GUMBEL, compute_root_policy
from randori.search.simulation import Workspace
from randori.search.tree import (
    IDLE,
    NONE,
    ROOT,
    STARTING,
    Tree,
    add_node,
    count_non_losing_moves,
    get_edges,
    get_tree,
    propagate_proof,
    retain_subtree,
)

TOTAL_DIRICHLET_ALPHA = 0.03 * 362  # AlphaGo Zero's α times its moves.


@inline_kernel
def sample_gumbel(rng: np.random.Generator) -> float:
    return -math.log(rng.standard_exponential())


@inline_kernel
def start_search(
    tree: Tree, context: KernelContext, workspace: Workspace, budget: int, is_noisy: bool
) -> None:
    """Start a search of `budget` simulations from a root at which a player moves."""
    status = tree.status
    parameters = workspace.parameters
    if status.node_count == 0:
        status.edge_count = 0
        add_node(tree, context, workspace.batched_tree.proofs, NONE, NONE, parameters.proofs)
        if parameters.proofs:
            propagate_proof(tree, ROOT)
    status.phase = STARTING
    status.started = 0
    status.budget = budget
    status.noisy = is_noisy
    if parameters.has_chance:
        status.chance_seed = sample_uint64(workspace.leaves.rng_state)
    dirichlet_alpha = parameters.dirichlet_alpha
    if math.isnan(dirichlet_alpha):
        dirichlet_alpha = TOTAL_DIRICHLET_ALPHA / tree.nodes[ROOT].edge_count
    for candidate in tree.candidates[: tree.nodes[ROOT].edge_count]:
        if not is_noisy:
            candidate.noise = 0
        elif parameters.rule == GUMBEL:
            candidate.noise = sample_gumbel(workspace.rng)
        else:
            candidate.noise = workspace.rng.standard_gamma(dirichlet_alpha)


@inline_kernel
def is_root_obvious(tree: Tree) -> bool:
    """Return whether the root has one non-losing move, or is proven to end within two plies."""
    root = tree.nodes[ROOT]
    return bool(
        count_non_losing_moves(tree, root) == 1
        or (root.proof != UNPROVEN and root.plies_to_end <= 2)
    )


@inline_kernel
def advance_root(tree: Tree, context: KernelContext, workspace: Workspace, action: int) -> None:
    """Apply a move or an outcome, and retain up to `max_reused_nodes` nodes of its subtree."""
    child = NONE
    if tree.status.node_count:
        for edge in get_edges(tree, tree.nodes[ROOT]):
            child = edge.child if edge.action == action else child
    max_node_count = workspace.parameters.max_reused_nodes
    if child != NONE and max_node_count:
        retain_subtree(tree, child, max_node_count, workspace.batched_tree.new_indices)
    else:
        play_move(context, tree.states[ROOT], action)
        tree.status.node_count = 0
    tree.status.phase = IDLE


@managed_kernel
def start_searches(
    context: NumbaRef[KernelContext],
    workspace: NumbaRef[Workspace],
    tree_indices: Array,
    budget: int,
    is_noisy: bool,
) -> None:
    for tree_index in tree_indices:
        tree = get_tree(workspace.value.batched_tree, tree_index)
        start_search(tree, context.value, workspace.value, budget, is_noisy)


@managed_kernel
def compute_root_policies(
    workspace: NumbaRef[Workspace], tree_indices: Array, policies: Array
) -> tuple[Array, Array, Array]:
    """Write `policies` [n, num_actions]; return actions, root values and action values [n]."""
    batched_tree = workspace.value.batched_tree
    parameters = workspace.value.parameters
    actions = np.empty(len(tree_indices), np.int64)
    root_values = np.empty(len(tree_indices), np.float32)
    action_values = np.empty(len(tree_indices), np.float32)
    for row in range(len(tree_indices)):
        tree = get_tree(batched_tree, tree_indices[row])
        actions[row], root_values[row], action_values[row] = compute_root_policy(
            tree, parameters, policies[row]
        )
    return actions, root_values, action_values


@managed_kernel
def advance_roots(
    context: NumbaRef[KernelContext],
    workspace: NumbaRef[Workspace],
    tree_indices: Array,
    actions: Array,
) -> None:
    for row in range(len(tree_indices)):
        tree = get_tree(workspace.value.batched_tree, tree_indices[row])
        advance_root(tree, context.value, workspace.value, actions[row])
