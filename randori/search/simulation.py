"""The search's compiled loop, which runs simulations until each tree needs inference."""

from typing import NamedTuple

import numpy as np

from randori.core.arrays import Array, Row
from randori.core.jit import NumbaRef, inline_kernel, managed_kernel
from randori.games.rules import (
    ONGOING,
    PLY,
    RESULT,
    UNPROVEN,
    KernelContext,
    copy_state,
    get_result_value,
    play_move,
    write_returns,
)
from randori.search.backup import back_up_values, set_zero_sum_values
from randori.search.leaves import LeafBatch, apply_leaf_result, enqueue_leaf, try_evaluate_leaf
from randori.search.selection import (
    GUMBEL,
    UCT,
    SearchParameters,
    prepare_root,
    select_outcome,
    select_puct,
    select_sequential_halving,
    select_uct,
)
from randori.search.tree import (
    FINISHED,
    IDLE,
    NONE,
    ROOT,
    SEARCHING,
    STARTING,
    BatchedTree,
    Tree,
    add_node,
    count_non_losing_moves,
    get_edges,
    get_tree,
    propagate_proof,
)

# The results of a simulation that ends without a new leaf.
BACKED_UP = -1  # It reached a proven edge or a terminal node, and has backed up its value.
BLOCKED = -2  # It reached a leaf that awaits inference, or the tree is full.

# For each tree. The limit lets the caller interrupt a search that needs no inference.
MAX_SIMULATIONS_PER_CALL = 256


class Workspace(NamedTuple):
    """The data that a search's kernels read and write, with one of its batches in `leaves`."""

    batched_tree: BatchedTree
    leaves: LeafBatch
    parameters: SearchParameters
    rng: np.random.Generator


@inline_kernel
def _select_edge(tree: Tree, index: int, workspace: Workspace) -> int:
    node = tree.nodes[index]
    parameters = workspace.parameters
    if node.is_chance:
        ply = tree.states[index, PLY]
        return select_outcome(get_edges(tree, node), tree.status.chance_seed, ply)
    if parameters.rule == UCT:
        return select_uct(get_edges(tree, node), node, parameters, workspace.leaves.rng_state)
    if parameters.rule == GUMBEL and index == ROOT:
        return select_sequential_halving(tree, parameters)
    return select_puct(get_edges(tree, node), node, parameters)


@inline_kernel
def _expand_edge(
    tree: Tree, index: int, edge_index: int, context: KernelContext, workspace: Workspace
) -> None:
    """Apply an edge's action, and give the edge a child node, or the proof of a final result."""
    edge = tree.edges[edge_index]
    uses_proofs = workspace.parameters.proofs
    state = tree.states[tree.status.node_count]
    copy_state(tree.states[index], state)
    play_move(context, state, edge.action)
    if state[RESULT] == ONGOING or context.has_scores:
        index = add_node(
            tree, context, workspace.batched_tree.proofs, index, edge_index, uses_proofs
        )
        edge.child = index
    else:
        edge.proof = get_result_value(state[RESULT], tree.nodes[index].player)
        edge.plies_to_end = 1
    if uses_proofs:
        propagate_proof(tree, index)


@inline_kernel
def _try_write_exact_values(tree: Tree, node: Row, edge: Row, context: KernelContext) -> bool:
    """Set `tree.leaf_values` if `edge` is proven or ends the game, and return whether it did."""
    if edge.proof != UNPROVEN:
        set_zero_sum_values(tree, node.player, float(edge.proof))
        return True
    if context.has_scores and tree.nodes[edge.child].edge_count == 0:
        write_returns(context, tree.states[edge.child], tree.leaf_values)
        return True
    return False


@inline_kernel
def _can_skip_evaluation(tree: Tree, leaf: Row, parameters: SearchParameters) -> bool:
    """Return whether `leaf` has a forced move, and the remaining simulations leave a node free."""
    status = tree.status
    has_spare_node = len(tree.nodes) - status.node_count > status.budget - status.started
    if not (parameters.skips_forced_leaves and has_spare_node):
        return False
    return count_non_losing_moves(tree, leaf) == 1


@inline_kernel
def _run_simulation(tree: Tree, context: KernelContext, workspace: Workspace) -> int:
    """Descend from the root; return the index of a new leaf to evaluate, BACKED_UP or BLOCKED."""
    index = ROOT
    root_edge_offset = NONE
    status = tree.status
    while True:
        node = tree.nodes[index]
        edge_offset = _select_edge(tree, index, workspace)
        root_edge_offset = edge_offset if index == ROOT else root_edge_offset
        edge_index = node.first_edge + edge_offset
        edge = tree.edges[edge_index]
        is_new = edge.child == NONE and edge.proof == UNPROVEN
        if is_new:
            if status.node_count == len(tree.nodes):  # Only long sequences of chance fill a tree.
                status.budget = status.started
                return BLOCKED
            _expand_edge(tree, index, edge_index, context, workspace)
        if _try_write_exact_values(tree, node, edge, context):
            back_up_values(tree, index, edge_index, context)
            index = BACKED_UP
            break
        index = edge.child
        child = tree.nodes[edge.child]
        if not child.is_evaluated:
            if not is_new:
                return BLOCKED
            if not _can_skip_evaluation(tree, child, workspace.parameters):
                break
            child.is_evaluated = True
    status.started += 1
    tree.candidates[root_edge_offset].visits += 1
    return index


@inline_kernel
def _is_search_complete(tree: Tree, parameters: SearchParameters) -> bool:
    """Return whether no further simulation should start. Pending ones may remain."""
    root = tree.nodes[ROOT]
    if tree.status.started >= tree.status.budget or root.proof != UNPROVEN:
        return True
    return parameters.skip_forced and root.visits > 0 and count_non_losing_moves(tree, root) == 1


@inline_kernel
def _collect_leaves(
    context: KernelContext, workspace: Workspace, max_pending: int, max_count: int
) -> int:
    leaves = workspace.leaves
    parameters = workspace.parameters
    count = 0
    for tree_index in range(len(workspace.batched_tree.status)):
        tree = get_tree(workspace.batched_tree, tree_index)
        status = tree.status
        root = tree.nodes[ROOT]
        for _ in range(MAX_SIMULATIONS_PER_CALL):
            if status.phase in (IDLE, FINISHED) or status.pending >= max_pending:
                break
            if not root.is_evaluated and root.proof == UNPROVEN:
                leaf = BLOCKED if status.pending else ROOT
            elif status.phase == STARTING:
                prepare_root(tree, parameters)
                status.phase = SEARCHING
                continue
            elif _is_search_complete(tree, parameters):
                status.phase = SEARCHING if status.pending else FINISHED
                break
            else:
                leaf = _run_simulation(tree, context, workspace)
            if leaf == BLOCKED:
                break
            if leaf >= 0 and not try_evaluate_leaf(tree, leaf, context, leaves, parameters):
                enqueue_leaf(
                    tree, tree_index, leaf, context, leaves, count, parameters.encodes_planes
                )
                count += 1
                if count == max_count:
                    return count
    return count


@managed_kernel
def collect_leaves(
    context: NumbaRef[KernelContext],
    workspace: NumbaRef[Workspace],
    max_pending: int,
    max_count: int,
) -> int:
    """Simulate until each tree is finished or has `max_pending` leaves in batches.

    Returns the number of leaves in the workspace's batch, which is at most `max_count`.
    """
    return _collect_leaves(context.value, workspace.value, max_pending, max_count)


@inline_kernel
def _apply_inference_results(
    context: KernelContext, workspace: Workspace, logits: Array, values: Array
) -> None:
    for row in range(len(values)):
        tree = get_tree(workspace.batched_tree, workspace.leaves.queue[row].tree)
        apply_leaf_result(
            tree, row, logits[row], values[row], context, workspace.leaves, workspace.parameters
        )
        # Finishing here lets the tree's next search contribute to the very next batch.
        is_waiting = tree.status.pending > 0 or tree.status.phase != SEARCHING
        if not is_waiting and _is_search_complete(tree, workspace.parameters):
            tree.status.phase = FINISHED


@managed_kernel
def apply_inference_results(
    context: NumbaRef[KernelContext], workspace: NumbaRef[Workspace], logits: Array, values: Array
) -> None:
    """Back up `logits` [n, num_actions] and `values` [n, value_count] for the workspace's batch."""
    _apply_inference_results(context.value, workspace.value, logits, values)
