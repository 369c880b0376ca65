"""Search trees as preallocated arrays, and the operations that keep them consistent.

A node's values, and those of its outgoing edges, are for the current player at that node. A
chance node takes the player of its parent, and has an edge for each outcome. In a game with scores,
a value is a final total, so it includes the rewards on the path to the node.
"""

from typing import NamedTuple

import numpy as np

from randori.core.arrays import Array, Row
from randori.core.jit import accessor, inline_kernel
from randori.games.rules import (
    LOSS,
    MAX_PLAYERS,
    MOVER,
    ONGOING,
    PLY,
    RESULT,
    UNPROVEN,
    WIN,
    KernelContext,
    copy_state,
    is_chance_state,
    list_outcomes,
)

NONE = -1
ROOT = 0
SAMPLE_COUNT = MAX_PLAYERS  # The last column of `value_sums`.

NODE = np.dtype(
    [
        ("key", np.uint64),  # The key in the evaluation cache.
        ("value", np.float32),  # The value estimate from when the node was a leaf.
        ("value_sum", np.float32),  # Over the simulations through its edges.
        ("lead", np.float32),  # The network's estimate, if `lead_utility` is set.
        # The range for normalisation: with scores, of the action values seen; else LOSS to WIN.
        ("min_value", np.float32),
        ("max_value", np.float32),
        ("visits", np.int32),
        ("parent", np.int32),
        ("parent_edge", np.int32),
        ("first_edge", np.int32),
        ("edge_count", np.int16),  # 0 for a terminal state, which has a node only with scores.
        ("plies_to_end", np.int16),  # Meaningful only if the node is proven.
        ("proof", np.int8),  # WIN, DRAW, LOSS or UNPROVEN.
        ("player", np.int8),
        ("is_evaluated", np.bool_),  # Or it needs no evaluation.
        ("is_chance", np.bool_),
    ],
    align=True,
)
EDGE = np.dtype(
    [
        ("prior", np.float32),  # Or the probability of a chance outcome.
        ("value_sum", np.float32),
        ("visits", np.int32),
        ("child", np.int32),  # NONE until visited, and for a move that wins, draws or loses.
        ("action", np.int16),
        ("pending", np.int16),  # Virtual losses: leaves below it that await evaluation.
        ("plies_to_end", np.int16),
        ("proof", np.int8),
    ],
    align=True,
)
# Data for each edge of the root, which lasts for one search only.
CANDIDATE = np.dtype(
    [
        ("noise", np.float32),  # A Gumbel or Gamma sample.
        ("score", np.float32),
        ("visits", np.int32),  # Not counting those inherited with a reused subtree.
        ("is_considered", np.bool_),  # Not yet eliminated by sequential halving.
    ],
    align=True,
)
# The progress of one tree's search.
STATUS = np.dtype(
    [
        ("chance_seed", np.uint64),  # It determines the outcomes that this search visits.
        ("phase", np.int32),
        ("node_count", np.int32),
        ("edge_count", np.int32),
        ("budget", np.int32),  # Simulations for this move.
        ("started", np.int32),  # Simulations finished or pending.
        ("pending", np.int32),  # Leaves that are in a batch, and await evaluation.
        ("visit_quota", np.int32),  # The visits of each considered move at the next halving.
        ("round_count", np.int32),  # The number of rounds of sequential halving.
        ("noisy", np.bool_),  # Whether the root gets exploration noise.
    ],
    align=True,
)
IDLE, STARTING, SEARCHING, FINISHED = range(4)  # The values of `phase`.


class BatchedTree(NamedTuple):
    """The search trees of many games. A node's index is always greater than its parent's."""

    status: Array  # STATUS [trees]
    nodes: Array  # NODE [trees, max_nodes]
    edges: Array  # EDGE [trees, max_nodes * max_legal]: legal moves only, packed.
    states: Array  # int64 [trees, max_nodes, state_size]
    candidates: Array  # CANDIDATE [trees, max_legal]
    # float64 [trees, max_nodes, SAMPLE_COUNT + 1]: for each player, the sum of the values that a
    # node has passed to its parent. It has no nodes in a game without chance.
    value_sums: Array
    proofs: Array  # int8 [max_legal], scratch.
    new_indices: Array  # int32 [max_nodes], scratch.
    leaf_values: Array  # float64 [MAX_PLAYERS], scratch.


class Tree(NamedTuple):
    """Views of one tree's rows of a `BatchedTree`."""

    status: Row  # STATUS
    nodes: Array  # NODE [max_nodes]
    edges: Array  # EDGE [max_nodes * max_legal]
    states: Array  # int64 [max_nodes, state_size]
    candidates: Array  # CANDIDATE [max_legal]
    value_sums: Array  # float64 [max_nodes or 0, SAMPLE_COUNT + 1]
    leaf_values: Array  # float64 [MAX_PLAYERS]: each player's value, for `back_up_values`.


def allocate_batched_tree(
    tree_count: int, max_nodes: int, max_legal: int, state_size: int, has_chance: bool
) -> BatchedTree:
    return BatchedTree(
        np.zeros(tree_count, STATUS),
        np.zeros((tree_count, max_nodes), NODE),
        np.zeros((tree_count, max_nodes * max_legal), EDGE),
        np.zeros((tree_count, max_nodes, state_size), np.int64),
        np.zeros((tree_count, max_legal), CANDIDATE),
        np.zeros((tree_count, max_nodes * has_chance, SAMPLE_COUNT + 1), np.float64),
        np.zeros(max_legal, np.int8),
        np.zeros(max_nodes, np.int32),
        np.zeros(MAX_PLAYERS, np.float64),
    )


@accessor
def get_tree(batched_tree: BatchedTree, index: int) -> Tree:
    return Tree(
        batched_tree.status[index],
        batched_tree.nodes[index],
        batched_tree.edges[index],
        batched_tree.states[index],
        batched_tree.candidates[index],
        batched_tree.value_sums[index],
        batched_tree.leaf_values,
    )


@accessor
def get_edges(tree: Tree, node: Row) -> Array:
    return tree.edges[node.first_edge : node.first_edge + node.edge_count]


@inline_kernel
def add_node(
    tree: Tree,
    context: KernelContext,
    proofs: Array,
    parent: int,
    parent_edge: int,
    uses_proofs: bool,
) -> int:
    """Add a node, with an edge for each legal action or outcome, and return its index.

    The caller has written its state to `tree.states[tree.status.node_count]`.
    `proofs` is scratch.
    """
    index = tree.status.node_count
    node = tree.nodes[index]
    state = tree.states[index]
    is_chance = is_chance_state(state)
    is_decision = state[RESULT] == ONGOING and not is_chance
    count = 0
    if is_decision:
        count = context.rules.legal(state, context.actions)
    elif is_chance:
        count = list_outcomes(context, state)
    node.parent = parent
    node.parent_edge = parent_edge
    node.first_edge = tree.status.edge_count
    node.edge_count = count
    node.value = 0
    node.value_sum = 0
    node.min_value = LOSS
    node.max_value = WIN
    node.visits = 0
    node.player = state[MOVER] if is_decision else tree.nodes[parent].player
    node.proof = UNPROVEN
    node.is_evaluated = not is_decision
    node.is_chance = is_chance
    if len(tree.value_sums):
        for column in range(SAMPLE_COUNT + 1):
            tree.value_sums[index, column] = 0
    tree.status.node_count += 1
    tree.status.edge_count += count

    for edge_offset in range(count):
        proofs[edge_offset] = UNPROVEN
    # On the last move before the cap there is no reply, so a LOSS proof would be wrong.
    if uses_proofs and is_decision and state[PLY] + 1 < context.move_cap:
        context.rules.foresee(state, context.actions[:count], proofs[:count])
    edges = get_edges(tree, node)
    for edge_offset in range(count):
        edge = edges[edge_offset]
        edge.action = context.actions[edge_offset]
        edge.child = NONE
        edge.prior = context.probabilities[edge_offset] if is_chance else 1 / count
        edge.value_sum = 0
        edge.visits = 0
        edge.pending = 0
        edge.proof = proofs[edge_offset]
        edge.plies_to_end = 1 if proofs[edge_offset] == WIN else 2
    return int(index)


@inline_kernel
def count_non_losing_moves(tree: Tree, node: Row) -> int:
    """Count the edges of `node` that are not proven to be a LOSS."""
    count = 0
    for edge in get_edges(tree, node):
        count += edge.proof != LOSS
    return count


@inline_kernel
def _prove_by_minimax(edges: Array) -> tuple[int, int]:
    """Return the proof of a player's node with these `edges`, and its plies to the end."""
    best_proof = LOSS
    plies = 0
    all_proven = True
    for edge in edges:
        if edge.proof == UNPROVEN:
            all_proven = False
        elif edge.proof > best_proof:
            best_proof = edge.proof
            plies = edge.plies_to_end
        elif edge.proof == best_proof == WIN:  # Prefer the shortest win.
            plies = min(plies, edge.plies_to_end)
        elif edge.proof == best_proof:  # Prefer the longest draw or loss.
            plies = max(plies, edge.plies_to_end)
    return best_proof if all_proven or best_proof == WIN else UNPROVEN, plies


@inline_kernel
def _prove_by_agreement(edges: Array) -> tuple[int, int]:
    """Return the same for a chance node, which is proven only if all outcomes are proven alike."""
    proof = int(edges[0].proof)
    plies = 0
    for edge in edges:
        proof = proof if edge.proof == proof else UNPROVEN
        plies = max(plies, edge.plies_to_end)
    return proof, plies


@inline_kernel
def propagate_proof(tree: Tree, index: int) -> None:
    """Prove node `index` if its edges' proofs suffice, and then its ancestors."""
    while index != NONE:
        node = tree.nodes[index]
        edges = get_edges(tree, node)
        proof, plies = _prove_by_agreement(edges) if node.is_chance else _prove_by_minimax(edges)
        if proof == UNPROVEN:
            return
        node.proof = proof
        node.plies_to_end = plies
        index = node.parent
        if index != NONE:
            parent_edge = tree.edges[node.parent_edge]
            is_same_player = tree.nodes[index].player == node.player
            parent_edge.proof = proof if is_same_player else -proof
            parent_edge.plies_to_end = plies + 1


@inline_kernel
def add_virtual_loss(tree: Tree, leaf: int, amount: int) -> None:
    """Add `amount` to the pending count of each edge on the path from the root to `leaf`."""
    tree.status.pending += amount
    node = tree.nodes[leaf]
    while node.parent != NONE:
        tree.edges[node.parent_edge].pending += amount
        node = tree.nodes[node.parent]


@inline_kernel
def retain_subtree(tree: Tree, new_root: int, max_nodes: int, new_indices: Array) -> None:
    """Make `new_root` the root, retain the oldest `max_nodes` nodes of its subtree, and compact.

    `new_indices` is scratch.
    """
    retained_node_count = 0
    retained_edge_count = 0
    for old_index in range(new_root, tree.status.node_count):
        parent = tree.nodes[old_index].parent
        is_in_subtree = old_index == new_root or (
            parent >= new_root and new_indices[parent] != NONE
        )
        if not is_in_subtree or retained_node_count == max_nodes:
            new_indices[old_index] = NONE
            continue
        new_indices[old_index] = retained_node_count
        tree.nodes[retained_node_count] = tree.nodes[old_index]
        copy_state(tree.states[old_index], tree.states[retained_node_count])
        if len(tree.value_sums):
            copy_state(tree.value_sums[old_index], tree.value_sums[retained_node_count])
        node = tree.nodes[retained_node_count]
        for edge_offset in range(node.edge_count):
            edge = tree.edges[node.first_edge + edge_offset]
            tree.edges[retained_edge_count + edge_offset] = edge
        node.first_edge = retained_edge_count
        retained_node_count += 1
        retained_edge_count += node.edge_count

    tree.status.node_count = retained_node_count
    tree.status.edge_count = retained_edge_count
    tree.nodes[ROOT].parent = NONE
    for index in range(retained_node_count):
        node = tree.nodes[index]
        for edge_index in range(node.first_edge, node.first_edge + node.edge_count):
            edge = tree.edges[edge_index]
            if edge.child != NONE:
                edge.child = new_indices[edge.child]
            if edge.child != NONE:
                child = tree.nodes[edge.child]
                child.parent = index
                child.parent_edge = edge_index
