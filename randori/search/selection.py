"""The rules that select an edge during a simulation, and the improved policy at the root."""

import math
from typing import NamedTuple

import numpy as np

from randori.core.arrays import Array, Row
from randori.core.jit import inline_kernel, mix_bits, sample_integer
from randori.games.rules import LOSS, UNPROVEN
from randori.search.tree import NONE, ROOT, Tree, get_edges

PUCT, GUMBEL, UCT = range(3)
MIN_PRIOR = 1e-12
MIN_RELATIVE_RANGE = 1e-5  # Smaller differences between float32 sums are rounding errors.
MIN_RANGE = 1e-30
MIN_BOUND_VISIT_FRACTION = 0.2  # Of the most visits, for a move to be chosen by its lower bound.


class SearchParameters(NamedTuple):
    """The `SearchSettings` in a form that kernels accept."""

    rule: int
    exploration: float
    first_play_penalty: float  # If NaN, an unvisited move has the middle of the value range.
    root_temperature: float
    dirichlet_alpha: float  # If NaN, it follows the number of legal moves.
    dirichlet_weight: float
    considered_moves: int
    value_scale: float
    proofs: bool
    skip_forced: bool
    skips_forced_leaves: bool  # A leaf with one non-losing move is not evaluated.
    has_chance: bool
    playout_weight: float
    has_inference_function: bool
    encodes_planes: bool  # Otherwise the inference function takes states.
    scales_exploration: bool
    confidence_scale: float
    lead_utility: float
    max_reused_nodes: int  # The most nodes that are retained below the move that is played.


@inline_kernel
def is_proven_loss(edge: Row, parameters: SearchParameters) -> bool:
    """Return whether `edge` is a proven loss, in a search that uses proofs."""
    return parameters.proofs & bool(edge.proof == LOSS)


@inline_kernel
def get_value_range(node: Row) -> tuple[float, float]:
    """Return the centre and the radius that map the values at `node` to [-1, 1]."""
    centre = (node.max_value + node.min_value) / 2
    radius = (node.max_value - node.min_value) / 2
    return centre, max(radius, MIN_RELATIVE_RANGE * abs(centre), MIN_RANGE)


@inline_kernel
def get_action_value(edge: Row, node: Row, unvisited_value: float) -> float:
    """Return Q(a), counting each pending simulation as a loss, or the proof if there is one."""
    visits = edge.visits + edge.pending
    # Both are computed unconditionally, so that the compiler emits no unpredictable branch.
    value_sum = edge.value_sum + np.float32(edge.pending) * node.min_value
    mean = float(value_sum / np.float32(max(visits, 1)))
    proof = float(edge.proof)
    estimate = mean if visits else unvisited_value
    return estimate if edge.proof == UNPROVEN else proof


@inline_kernel
def select_puct(edges: Array, node: Row, parameters: SearchParameters) -> int:
    """Select argmax Q(a) + c P(a) √N / (1 + N(a)), from Silver et al. (2016).

    The factor √N is omitted unless `parameters.scales_exploration` is set.
    """
    centre, radius = get_value_range(node)
    mean = (node.value + node.value_sum) / (1 + node.visits)
    if node.parent == NONE:
        # Otherwise low values for the highest-prior move would lower those of unvisited moves.
        mean = max(mean, node.value)
    unvisited_value = mean - radius * parameters.first_play_penalty
    unvisited_value = centre if math.isnan(unvisited_value) else unvisited_value
    visit_factor = math.sqrt(1 + node.visits * parameters.scales_exploration)
    scale = radius * parameters.exploration * visit_factor
    best_offset = 0
    best_score = -math.inf
    for edge_offset in range(len(edges)):
        edge = edges[edge_offset]
        exploration_bonus = scale * edge.prior / (1 + edge.visits + edge.pending)
        score = get_action_value(edge, node, unvisited_value) + exploration_bonus
        score = -math.inf if is_proven_loss(edge, parameters) else score
        best_offset = edge_offset if score > best_score else best_offset
        best_score = max(best_score, score)
    return best_offset


@inline_kernel
def select_uct(edges: Array, node: Row, parameters: SearchParameters, rng_state: Array) -> int:
    """Select each move once, then argmax Q(a) + c √(ln N / N(a)).

    From Kocsis and Szepesvári (2006).
    """
    radius = get_value_range(node)[1]
    log_visits = math.log(np.float32(max(node.visits, 1)))  # Single precision is faster.
    scale = np.float32(radius * parameters.exploration) * math.sqrt(log_visits)
    best_offset = 0
    best_score = -math.inf
    # A random start, so that neither ties nor first visits favour any action.
    edge_offset = sample_integer(rng_state, len(edges))
    for _ in range(len(edges)):
        edge_offset = edge_offset + 1 if edge_offset + 1 < len(edges) else 0
        edge = edges[edge_offset]
        if is_proven_loss(edge, parameters):
            continue
        if edge.visits == 0:
            return int(edge_offset)
        exploration_bonus = float(scale / math.sqrt(np.float32(edge.visits)))
        score = get_action_value(edge, node, 0.0) + exploration_bonus
        if score > best_score:
            best_offset = edge_offset
            best_score = score
    return best_offset


@inline_kernel
def _get_visit_deficit(edge: Row, visit_count: int) -> float:
    return max(0.0, float(edge.prior * visit_count - edge.visits - edge.pending))


@inline_kernel
def select_outcome(edges: Array, chance_seed: int, ply: int) -> int:
    """Select a chance outcome, with a probability proportional to the visits that it lacks.

    The first visit is an exact sample, and no outcome gets a whole visit more than its share. Nodes
    at the same `ply` share their random numbers, so that moves are compared under the same dice.
    """
    visit_count = 1
    for edge in edges:
        visit_count += edge.visits + edge.pending
    deficit_sum = 0.0
    for edge in edges:
        deficit_sum += _get_visit_deficit(edge, visit_count)
    random_bits = mix_bits(mix_bits(chance_seed + np.uint64(ply)) + np.uint64(visit_count))
    remainder = deficit_sum * (random_bits >> np.uint64(11)) * 2.0**-53
    selected_offset = 0
    for edge_offset in range(len(edges)):
        deficit = _get_visit_deficit(edges[edge_offset], visit_count)
        if remainder >= 0 and deficit > 0:
            selected_offset = edge_offset
        remainder -= deficit
    return selected_offset


@inline_kernel
def compute_mixed_value(edges: Array, node: Row) -> float:
    """Estimate the value of an unvisited move: Danihelka et al. (2022), equation 33."""
    visits = 0
    prior_sum = 0.0
    weighted_value_sum = 0.0
    for edge in edges:
        if edge.visits:
            visits += edge.visits
            prior_sum += edge.prior
            weighted_value_sum += edge.prior * get_action_value(edge, node, 0.0)
    visited_value_sum = visits * weighted_value_sum / prior_sum if visits else 0.0
    return float(node.value + visited_value_sum) / (1 + visits)


@inline_kernel
def score_candidates(tree: Tree, parameters: SearchParameters) -> None:
    """Set score(a) = log P(a) + σ(completed Q(a)), where σ(q) = c (50 + max N) q."""
    root = tree.nodes[ROOT]
    edges = get_edges(tree, root)
    centre, radius = get_value_range(root)
    unvisited_value = compute_mixed_value(edges, root)
    max_visits = 0
    for edge in edges:
        max_visits = max(max_visits, edge.visits)
    scale = parameters.value_scale * (50 + max_visits) / radius
    for edge_offset in range(len(edges)):
        edge = edges[edge_offset]
        score = math.log(edge.prior) + scale * (
            get_action_value(edge, root, unvisited_value) - centre
        )
        candidate = tree.candidates[edge_offset]
        candidate.score = -math.inf if is_proven_loss(edge, parameters) else score


@inline_kernel
def find_best_candidate(tree: Tree, is_considered: bool) -> int:
    """Return the offset of the root edge with the highest Gumbel noise plus score, or NONE.

    Only candidates whose `is_considered` field equals the argument are compared.
    """
    best_offset = NONE
    best_score = -math.inf
    for edge_offset in range(tree.nodes[ROOT].edge_count):
        candidate = tree.candidates[edge_offset]
        noisy_score = candidate.noise + candidate.score
        if candidate.is_considered == is_considered and noisy_score > best_score:
            best_offset = edge_offset
            best_score = noisy_score
    return best_offset


@inline_kernel
def _start_halving_round(tree: Tree, parameters: SearchParameters, remaining_count: int) -> None:
    """Retain the better half of the considered moves, or select new ones if none remains."""
    status = tree.status
    candidates = tree.candidates[: tree.nodes[ROOT].edge_count]
    score_candidates(tree, parameters)
    target_count = min(parameters.considered_moves, max(1, status.budget - status.started))
    if remaining_count:
        target_count = max(2, remaining_count // 2)
    for candidate in candidates:
        if remaining_count and not candidate.is_considered:
            candidate.score = -math.inf
        candidate.is_considered = False
    count = 0
    for _ in range(target_count):
        best_offset = find_best_candidate(tree, False)
        if best_offset != NONE:
            candidates[best_offset].is_considered = True
            count += 1
    if not remaining_count:
        status.round_count = max(1, math.ceil(math.log2(float(count))))
    status.visit_quota += max(1, status.budget // (status.round_count * count))


@inline_kernel
def select_sequential_halving(tree: Tree, parameters: SearchParameters) -> int:
    """Select by sequential halving with Gumbel: Danihelka et al. (2022), algorithm 2."""
    edges = get_edges(tree, tree.nodes[ROOT])
    while True:
        least_visited_offset = NONE
        min_visits = tree.status.visit_quota
        remaining_count = 0
        for edge_offset in range(len(edges)):
            candidate = tree.candidates[edge_offset]
            if candidate.is_considered and not is_proven_loss(edges[edge_offset], parameters):
                remaining_count += 1
                if candidate.visits < min_visits:
                    least_visited_offset = edge_offset
                    min_visits = candidate.visits
        if least_visited_offset != NONE:
            return least_visited_offset
        _start_halving_round(tree, parameters, remaining_count)


@inline_kernel
def prepare_root(tree: Tree, parameters: SearchParameters) -> None:
    """Apply the temperature and the noise to the root's priors, and reset its candidates.

    The root is discarded after this move, so neither affects a later search.
    """
    edges = get_edges(tree, tree.nodes[ROOT])
    prior_sum = 0.0
    noise_sum = 0.0
    for edge_offset in range(len(edges)):
        edge = edges[edge_offset]
        candidate = tree.candidates[edge_offset]
        if tree.status.noisy and parameters.root_temperature != 1:
            edge.prior = max(edge.prior ** (1 / parameters.root_temperature), MIN_PRIOR)
        prior_sum += edge.prior
        noise_sum += candidate.noise
        candidate.visits = 0
        candidate.is_considered = False
    has_dirichlet_noise = parameters.rule == PUCT and noise_sum > 0
    noise_weight = parameters.dirichlet_weight if has_dirichlet_noise else 0.0
    for edge_offset in range(len(edges)):
        edge = edges[edge_offset]
        edge.prior *= (1 - noise_weight) / prior_sum
        if noise_weight:
            edge.prior += noise_weight * tree.candidates[edge_offset].noise / noise_sum
            edge.prior = max(edge.prior, MIN_PRIOR)
    tree.status.visit_quota = 0


@inline_kernel
def _select_by_lower_bound(
    edges: Array, root: Row, most_visited_offset: int, parameters: SearchParameters
) -> int:
    """Select argmax Q(a) − c / √N(a) among the well-visited moves. A proven value is exact."""
    scale = parameters.confidence_scale * get_value_range(root)[1]
    min_visits = max(1.0, MIN_BOUND_VISIT_FRACTION * edges[most_visited_offset].visits)
    best_offset = most_visited_offset
    best_bound = -math.inf
    for edge_offset in range(len(edges)):
        edge = edges[edge_offset]
        if edge.visits >= min_visits and not is_proven_loss(edge, parameters):
            margin = scale / math.sqrt(edge.visits) if edge.proof == UNPROVEN else 0.0
            bound = get_action_value(edge, root, 0.0) - margin
            if bound > best_bound:
                best_offset = edge_offset
                best_bound = bound
    return best_offset


@inline_kernel
def compute_root_policy(
    tree: Tree, parameters: SearchParameters, policy: Array
) -> tuple[int, float, float]:
    """Write the improved policy to `policy` [num_actions], which must be zeroed.

    Returns the selected action, the root's value and the selected action's value.
    """
    root = tree.nodes[ROOT]
    edges = get_edges(tree, root)
    uses_gumbel_scores = parameters.rule == GUMBEL and root.proof == UNPROVEN
    max_score = -math.inf
    non_losing_visits = 0
    if uses_gumbel_scores:
        score_candidates(tree, parameters)
    for edge_offset in range(len(edges)):
        edge = edges[edge_offset]
        max_score = max(max_score, tree.candidates[edge_offset].score)
        non_losing_visits += 0 if is_proven_loss(edge, parameters) else edge.visits

    unvisited_value = compute_mixed_value(edges, root)
    best_offset = 0
    best_rank = (-1.0, 0.0)
    weight_sum = 0.0
    value_sum = 0.0
    for edge_offset in range(len(edges)):
        edge = edges[edge_offset]
        if root.proof != UNPROVEN:
            is_optimal = (edge.proof, edge.plies_to_end) == (root.proof, root.plies_to_end)
            weight = edge.prior if is_optimal else 0.0
        elif uses_gumbel_scores:
            weight = math.exp(tree.candidates[edge_offset].score - max_score)
        elif is_proven_loss(edge, parameters):
            weight = 0.0
        else:
            weight = edge.visits if non_losing_visits else edge.prior
        policy[edge.action] = weight
        weight_sum += weight
        action_value = get_action_value(edge, root, unvisited_value)
        value_sum += weight * action_value
        if (weight, action_value) > best_rank:
            best_offset = edge_offset
            best_rank = (weight, action_value)
    for edge in edges:
        policy[edge.action] /= weight_sum
    if parameters.rule == PUCT and parameters.confidence_scale and root.proof == UNPROVEN:
        best_offset = _select_by_lower_bound(edges, root, best_offset, parameters)
    halving_winner = find_best_candidate(tree, True) if uses_gumbel_scores else NONE
    selected_edge = edges[best_offset if halving_winner == NONE else halving_winner]
    selected_value = get_action_value(selected_edge, root, unvisited_value)
    return selected_edge.action, value_sum / weight_sum, selected_value
