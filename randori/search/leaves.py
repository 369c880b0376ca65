"""Leaf evaluation: values and priors from the cache, a playout or a batch of inference."""

import math
from typing import NamedTuple

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import inline_kernel, mix_bits, sample_uint64
from randori.games.rules import (
    DRAW,
    KernelContext,
    copy_state,
    encode_observation,
    get_return,
    get_score,
    run_playout,
    write_returns,
)
from randori.search.backup import back_up_values, set_zero_sum_values
from randori.search.selection import MIN_PRIOR, SearchParameters
from randori.search.tree import ROOT, Tree, add_virtual_loss, get_edges

LEAF = np.dtype([("tree", np.int32), ("node", np.int32), ("symmetry", np.int32)])


class EvaluationCache(NamedTuple):
    """A direct-mapped cache of evaluations, which all batches of a search share."""

    keys: Array  # uint64 [entries]: `entries` is a power of two, or 0 if the cache is disabled.
    outputs: Array  # float32 [entries, value_count + max_legal]: the values, then the priors.
    value_count: int  # Including the lead, if the search uses it.
    salt: Array  # uint64 [1]: part of every key, so that a new salt invalidates all entries.


def allocate_cache(megabytes: int, value_count: int, max_legal: int) -> EvaluationCache:
    entry_bytes = 8 + 4 * (value_count + max_legal)
    max_entry_count = (megabytes << 20) // entry_bytes
    entry_count = (1 << max_entry_count.bit_length()) // 2
    return EvaluationCache(
        np.zeros(entry_count, np.uint64),
        np.zeros((entry_count, value_count + max_legal), np.float32),
        value_count,
        np.zeros(1, np.uint64),
    )


class LeafBatch(NamedTuple):
    """A batch of leaves that awaits inference."""

    queue: Array  # LEAF [batch]
    planes: Array  # float32 [batch, C, H, W]
    cache: EvaluationCache
    rng_state: Array  # uint64 [1]


@inline_kernel
def _add_lead_utility(tree: Tree, index: int, lead: float, utility: float) -> None:
    """Add to `tree.leaf_values` a bounded bonus for the lead that leaf `index` has over the root.

    Since it is relative to the root's lead, it separates moves however far ahead a player is, and
    it leaves the root's value nearly unchanged (Wu, 2019).
    """
    node = tree.nodes[index]
    root = tree.nodes[ROOT]
    node.lead = lead
    root_lead = root.lead if root.player == node.player else -root.lead
    value = tree.leaf_values[node.player] + utility * math.tanh(lead - root_lead)
    set_zero_sum_values(tree, node.player, value)


@inline_kernel
def _write_predicted_values(
    tree: Tree, index: int, outputs: Array, context: KernelContext, parameters: SearchParameters
) -> None:
    """Set `tree.leaf_values` from the network's value `outputs` for leaf `index`.

    With scores, output k is the score still to come of the kth player after the current one.
    """
    current_player = tree.nodes[index].player
    if not context.has_scores:
        set_zero_sum_values(tree, current_player, float(outputs[0]))
        if parameters.lead_utility:
            _add_lead_utility(tree, index, float(outputs[1]), parameters.lead_utility)
        return
    for offset in range(context.player_count):
        player = (current_player + offset) % context.player_count
        tree.leaf_values[player] = get_score(tree.states[index], player) + outputs[offset]


@inline_kernel
def _complete_leaf(
    tree: Tree, index: int, context: KernelContext, leaves: LeafBatch, parameters: SearchParameters
) -> None:
    """Mix a playout into `tree.leaf_values` if `playout_weight` is set, and back them up."""
    node = tree.nodes[index]
    values = tree.leaf_values
    if parameters.playout_weight:
        run_playout(context, tree.states[index], leaves.rng_state)
        for player in range(context.player_count):
            difference = get_return(context, context.state, player) - values[player]
            values[player] += parameters.playout_weight * difference
    if parameters.proofs and values[node.player] < DRAW:
        for edge in get_edges(tree, node):
            if edge.proof == DRAW:  # A proven draw is a lower bound on the value.
                set_zero_sum_values(tree, node.player, float(DRAW))
    node.value = values[node.player]
    if context.has_scores:
        node.min_value = node.value
        node.max_value = node.value
    node.is_evaluated = True
    back_up_values(tree, node.parent, node.parent_edge, context)


@inline_kernel
def try_evaluate_leaf(
    tree: Tree, index: int, context: KernelContext, leaves: LeafBatch, parameters: SearchParameters
) -> bool:
    """Evaluate and back up leaf `index` if that needs no inference; return whether it did."""
    node = tree.nodes[index]
    if parameters.has_inference_function:
        if not len(leaves.cache.keys):
            node.key = sample_uint64(leaves.rng_state)
            return False
        edges = get_edges(tree, node)
        # Under superko, states with equal planes can have different legal actions.
        actions_hash = np.uint64(0)
        for edge in edges:
            actions_hash = actions_hash * np.uint64(1_000_003) + np.uint64(edge.action + 1)
        observation_hash = context.rules.key(tree.states[index])
        node.key = mix_bits(observation_hash ^ mix_bits(actions_hash + leaves.cache.salt[0]))
        entry_index = node.key & np.uint64(len(leaves.cache.keys) - 1)
        if leaves.cache.keys[entry_index] != node.key:
            return False
        outputs = leaves.cache.outputs[entry_index]
        _write_predicted_values(tree, index, outputs, context, parameters)
        for edge_offset in range(len(edges)):
            edges[edge_offset].prior = outputs[leaves.cache.value_count + edge_offset]
    else:
        write_returns(context, tree.states[index], tree.leaf_values)
    _complete_leaf(tree, index, context, leaves, parameters)
    return True


@inline_kernel
def enqueue_leaf(
    tree: Tree,
    tree_index: int,
    index: int,
    context: KernelContext,
    leaves: LeafBatch,
    row: int,
    encodes_planes: bool,
) -> None:
    """Put leaf `index` in `row` of the batch, and add a virtual loss to its path."""
    # The symmetry derives from the key, so that a cache hit and a miss give the same output.
    symmetry = np.int64(tree.nodes[index].key >> np.uint64(40)) % len(context.cell_maps)
    leaf = leaves.queue[row]
    leaf.tree = tree_index
    leaf.node = index
    leaf.symmetry = symmetry * encodes_planes
    if encodes_planes:
        encode_observation(context, tree.states[index], int(symmetry), leaves.planes[row])
    add_virtual_loss(tree, index, 1)


@inline_kernel
def apply_leaf_result(
    tree: Tree,
    row: int,
    logits: Array,
    values: Array,
    context: KernelContext,
    leaves: LeafBatch,
    parameters: SearchParameters,
) -> None:
    """Store the inference output for the leaf in `row`, cache it, and back it up.

    The softmax is over the legal actions only.
    """
    leaf = leaves.queue[row]
    node = tree.nodes[leaf.node]
    edges = get_edges(tree, node)
    action_map = context.action_maps[leaf.symmetry]
    max_logit = -math.inf
    prior_sum = 0.0
    for edge in edges:
        max_logit = max(max_logit, logits[action_map[edge.action]])
    for edge in edges:
        edge.prior = math.exp(np.float32(logits[action_map[edge.action]] - max_logit))
        prior_sum += edge.prior
    if not math.isfinite(prior_sum + values.sum()):
        raise FloatingPointError("the network's output is NaN or infinite")
    for edge in edges:
        edge.prior = max(edge.prior / prior_sum, MIN_PRIOR)

    if len(leaves.cache.keys):
        entry_index = node.key & np.uint64(len(leaves.cache.keys) - 1)
        leaves.cache.keys[entry_index] = node.key
        outputs = leaves.cache.outputs[entry_index]
        copy_state(values, outputs)
        for edge_offset in range(len(edges)):
            outputs[len(values) + edge_offset] = edges[edge_offset].prior
    add_virtual_loss(tree, leaf.node, -1)
    _write_predicted_values(tree, leaf.node, values, context, parameters)
    _complete_leaf(tree, leaf.node, context, leaves, parameters)
