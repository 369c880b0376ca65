"""Backs a leaf's values up to the root, as an expectation at each chance node."""

import math

from randori.core.arrays import Row
from randori.core.jit import inline_kernel
from randori.games.rules import UNPROVEN, KernelContext
from randori.search.tree import NONE, ROOT, SAMPLE_COUNT, Tree, get_edges


@inline_kernel
def set_zero_sum_values(tree: Tree, player: int, value: float) -> None:
    """Set `leaf_values` to `value` for `player`, and to its negative for the opponent."""
    tree.leaf_values[player] = value
    tree.leaf_values[1 - player] = -value


@inline_kernel
def _get_outcome_value(tree: Tree, node: Row, edge: Row, player: int) -> float:
    """Return the value for `player` of an edge of a chance node, or NaN if it is unvisited."""
    if edge.visits and edge.proof != UNPROVEN:
        return float(edge.proof if player == node.player else -edge.proof)
    if edge.child == NONE or not tree.value_sums[edge.child, SAMPLE_COUNT]:
        return math.nan
    return float(tree.value_sums[edge.child, player] / tree.value_sums[edge.child, SAMPLE_COUNT])


@inline_kernel
def _compute_expected_value(tree: Tree, node: Row, player: int) -> float:
    """Return the mean for `player` over a chance node's visited outcomes, by probability."""
    weighted_sum = 0.0
    probability_sum = 0.0
    for edge in get_edges(tree, node):
        value = _get_outcome_value(tree, node, edge, player)
        if not math.isnan(value):
            weighted_sum += edge.prior * value
            probability_sum += edge.prior
    return weighted_sum / probability_sum


@inline_kernel
def compute_outcome_advantage(tree: Tree, outcome: int, player: int) -> float:
    """Return how much better than expected `outcome` is for `player`, at a root of chance.

    It is 0 for an outcome that the search has not visited. Its expectation is always 0.
    """
    root = tree.nodes[ROOT]
    if tree.status.node_count:
        for edge in get_edges(tree, root):
            value = _get_outcome_value(tree, root, edge, player)
            if edge.action == outcome and not math.isnan(value):
                return value - _compute_expected_value(tree, root, player)
    return 0.0


@inline_kernel
def _apply_expectation(tree: Tree, index: int, player_count: int) -> None:
    """Replace `leaf_values` by those that make the mean of chance node `index` its expectation."""
    sums = tree.value_sums[index]
    for player in range(player_count):
        expected_value = _compute_expected_value(tree, tree.nodes[index], player)
        tree.leaf_values[player] = (sums[SAMPLE_COUNT] + 1) * expected_value - sums[player]


@inline_kernel
def back_up_values(tree: Tree, index: int, edge_index: int, context: KernelContext) -> None:
    """Add a visit of `tree.leaf_values` to each edge from `edge_index` up to the root.

    `index` is the node that the edge leaves.
    """
    while index != NONE:
        node = tree.nodes[index]
        edge = tree.edges[edge_index]
        node_value = tree.leaf_values[node.player]
        edge.visits += 1
        edge.value_sum += node_value
        node.visits += 1
        node.value_sum += node_value
        if context.has_scores:
            node.min_value = min(node.min_value, edge.value_sum / edge.visits)
            node.max_value = max(node.max_value, edge.value_sum / edge.visits)
        if len(tree.value_sums) and edge.child != NONE:
            tree.value_sums[edge.child, SAMPLE_COUNT] += 1
            for player in range(context.player_count):
                tree.value_sums[edge.child, player] += tree.leaf_values[player]
        if node.is_chance:
            _apply_expectation(tree, index, context.player_count)
        index = node.parent
        edge_index = node.parent_edge
