"""The search's Python interface: many trees that advance together, one batch per step."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import psutil

from randori.core.arrays import Array, Row
from randori.core.errors import DivergedError, RandoriError
from randori.core.jit import NumbaRef, create_numba_ref, create_rng_state
from randori.games.game import Game
from randori.games.rules import LOSS, UNPROVEN, WIN
from randori.inference.batches import (
    CPU_BATCH_SIZE,
    AsyncInference,
    InferenceBatch,
    InferenceFunction,
    SynchronousBatch,
)
from randori.search import roots, simulation
from randori.search.leaves import LEAF, LeafBatch, allocate_cache
from randori.search.selection import GUMBEL, PUCT, UCT, SearchParameters
from randori.search.settings import SearchSettings
from randori.search.tree import (
    EDGE,
    FINISHED,
    IDLE,
    NODE,
    NONE,
    ROOT,
    SEARCHING,
    STARTING,
    STATUS,
    allocate_batched_tree,
)

HIDDEN_INFORMATION_REASON = (
    "it has hidden information or simultaneous moves, which a search would see; use algorithm=ppo"
)
_SPARE_NODES = 16  # For sequences of forced moves, which add several nodes in one simulation.
_NODES_PER_CHANCE_SIMULATION = 3  # A leaf, and room for two chance nodes above it.
_IS_UNFINISHED = np.isin(np.arange(FINISHED + 1), (STARTING, SEARCHING))  # Indexed by phase.


class StateInferenceFunction(ABC):
    """An `InferenceFunction` that takes states [n, state_size] instead of planes."""

    @abstractmethod
    def __call__(self, states: Array) -> tuple[Array, Array]: ...


class PolicyOutput(NamedTuple):
    """A player's or a search's output for each of n positions."""

    actions: Array  # int64 [n]: the selected actions.
    values: Array  # float32 [n]: the current player's root values or final scores.
    action_values: Array  # float32 [n]: the values of the selected actions.
    policies: Array  # float32 [n, num_actions]


class PrincipalVariation(NamedTuple):
    """A visited root action, followed by the most visited replies, and its statistics."""

    actions: list[int]
    visits: int
    value: float
    prior: float


def _get_nodes_per_simulation(game: Game) -> int:
    return _NODES_PER_CHANCE_SIMULATION if game.has_chance else 1


def get_max_node_count(game: Game, settings: SearchSettings) -> int:
    new_node_count = settings.simulations * _get_nodes_per_simulation(game)
    return new_node_count * (2 if settings.reuse_subtree else 1) + _SPARE_NODES


def compute_tree_bytes(game: Game, settings: SearchSettings) -> int:
    node_bytes = NODE.itemsize + EDGE.itemsize * game.max_legal + 8 * game.state_size
    return get_max_node_count(game, settings) * node_bytes


def _resize_columns(values: Array, column_count: int) -> Array:
    """Drop a lead that the search does not use, or add a lead of 0 that the network lacks."""
    if values.shape[1] == column_count:
        return values
    resized_values = np.zeros((len(values), column_count), values.dtype)
    resized_values[:, 0] = values[:, 0]
    return resized_values


@dataclass
class _BatchBuffer:
    """One inference batch of a search, with the workspace through which kernels fill it."""

    batch: InferenceBatch
    queue: Array  # LEAF [capacity]
    workspace: NumbaRef[simulation.Workspace]
    leaf_count: int = 0  # The number of leaves in flight.


class Search:
    """Many trees that one thread searches together, with their leaves evaluated in batches.

    Each tree goes independently through `reset_trees`, and then, for each move, `start_searches`,
    `get_policy_output` and `advance_roots`. Until `set_inference_function` is called, priors are
    uniform and only playouts give values. If there are too few trees to fill a batch, each has up
    to `max_leaves_per_tree` leaves in flight, which virtual loss keeps distinct.
    """

    def __init__(
        self,
        game: Game,
        settings: SearchSettings,
        trees: int,
        rng: np.random.Generator,
        max_leaves_per_tree: int = 1,
    ) -> None:
        if game.has_hidden_information:
            raise RandoriError(f"cannot search {game.name}: {HIDDEN_INFORMATION_REASON}")
        self.game = game
        self.settings = settings
        self._max_leaves_per_tree = max_leaves_per_tree
        self.evaluation_count = 0  # The number of leaves that have been through inference.
        required_bytes = trees * compute_tree_bytes(game, settings)
        total_bytes = psutil.virtual_memory().total
        if required_bytes > total_bytes:
            raise RandoriError(
                f"{trees} x {settings.simulations:,} simulations need "
                f"{required_bytes / 1e9:.0f} GB, but the machine has {total_bytes / 1e9:.0f} GB "
                "of memory; use fewer"
            )
        self.batched_tree = allocate_batched_tree(
            trees,
            get_max_node_count(game, settings),
            game.max_legal,
            game.state_size,
            game.has_chance,
        )
        self.active_tree_count = trees  # Their leaves are spread evenly over the batches.
        self._rng = rng
        self._lead_utility = float(settings.lead_utility) if game.has_lead else 0.0
        value_count = game.value_count + (self._lead_utility > 0)
        self._cache = allocate_cache(settings.cache_megabytes, value_count, game.max_legal)
        self._cache.salt[:] = create_rng_state(rng)
        self._inference_function: InferenceFunction | None = None
        self._buffers = self._create_buffers()

    def _create_buffers(self) -> deque[_BatchBuffer]:
        inference_function = self._inference_function
        buffer_count = 1
        self._target_leaf_count = CPU_BATCH_SIZE  # In all batches together.
        if isinstance(inference_function, AsyncInference):
            buffer_count = inference_function.batches_in_flight
            self._target_leaf_count = inference_function.min_batch_size * buffer_count
        tree_count = len(self.batched_tree.status)
        leaf_count = min(self._target_leaf_count, tree_count * self._max_leaves_per_tree)
        capacity = math.ceil(max(tree_count, leaf_count) / buffer_count)
        shape = capacity, *self.game.observation_shape
        buffers = deque[_BatchBuffer]()
        for _ in range(buffer_count):
            queue = np.zeros(capacity, LEAF)
            batch = self._create_batch(shape, queue)
            leaves = LeafBatch(queue, batch.planes, self._cache, create_rng_state(self._rng))
            workspace = simulation.Workspace(
                self.batched_tree, leaves, self._get_parameters(), self._rng
            )
            buffers.append(_BatchBuffer(batch, queue, create_numba_ref(workspace)))
        return buffers

    def _create_batch(self, shape: tuple[int, ...], queue: Array) -> InferenceBatch:
        inference_function = self._inference_function
        if isinstance(inference_function, AsyncInference):
            return inference_function.create_batch(shape)
        # Without an inference function, no leaf is enqueued, and the batch is never submitted.
        infer = cast(InferenceFunction, inference_function)
        if not isinstance(inference_function, StateInferenceFunction):
            return SynchronousBatch(shape, infer)
        states = self.batched_tree.states

        def infer_from_states(planes: Array) -> tuple[Array, Array]:
            leaves = queue[: len(planes)]
            return infer(states[leaves["tree"], leaves["node"]])

        return SynchronousBatch(shape, infer_from_states)

    def _get_parameters(self) -> SearchParameters:
        settings = self.settings
        penalty = settings.first_play_penalty
        nodes_per_simulation = _get_nodes_per_simulation(self.game)
        return SearchParameters(
            rule={"puct": PUCT, "gumbel": GUMBEL, "uct": UCT}[settings.rule],
            exploration=float(settings.exploration),
            first_play_penalty=np.nan if penalty is None else float(penalty),
            root_temperature=float(settings.root_temperature),
            dirichlet_alpha=float(settings.dirichlet_alpha or np.nan),
            dirichlet_weight=float(settings.dirichlet_weight),
            considered_moves=settings.considered_moves,
            value_scale=float(settings.value_scale),
            proofs=settings.proofs and not self.game.has_scores,
            skip_forced=settings.skip_forced,
            # With chance, the leaf below would be one sample in place of an expectation.
            skips_forced_leaves=settings.proofs and not self.game.has_chance,
            has_chance=self.game.has_chance,
            playout_weight=float(settings.playout_weight),
            has_inference_function=self._inference_function is not None,
            encodes_planes=not isinstance(self._inference_function, StateInferenceFunction),
            scales_exploration=settings.scales_exploration,
            confidence_scale=float(settings.confidence_scale),
            lead_utility=self._lead_utility,
            max_reused_nodes=settings.simulations * nodes_per_simulation * settings.reuse_subtree,
        )

    @property
    def states(self) -> Array:
        """The state at each root, int64 [trees, state_size]."""
        return self.batched_tree.states[:, ROOT]

    @property
    def workspace(self) -> NumbaRef[simulation.Workspace]:
        """The argument through which kernels access the trees."""
        return self._buffers[0].workspace

    @property
    def batches_in_flight(self) -> int:
        """The number of calls to `step` that it takes to advance every tree once."""
        return len(self._buffers)

    @property
    def inference_function(self) -> InferenceFunction | None:
        return self._inference_function

    def set_inference_function(
        self, inference_function: InferenceFunction, salt: int | None = None
    ) -> None:
        """Evaluate leaves with `inference_function` from now on, and invalidate the cache.

        `salt` selects the symmetry under which each position is evaluated, and is random by
        default. Cached entries stay valid if it equals the current `salt`.
        """
        self.flush_batches()
        self._cache.salt[:] = create_rng_state(self._rng) if salt is None else salt
        if inference_function is not self._inference_function:
            self._inference_function = inference_function
            self._buffers = self._create_buffers()

    @property
    def salt(self) -> int:
        return int(self._cache.salt[0])

    def reset_trees(self, tree_indices: Array, states: Array) -> None:
        """Discard the trees at `tree_indices`, and set their root states to `states`."""
        status = self.batched_tree.status
        if status["pending"][tree_indices].any():
            self.flush_batches()
        self.states[tree_indices] = states
        status[tree_indices] = np.zeros((), STATUS)

    def start_searches(self, tree_indices: Array, is_noisy: bool) -> None:
        """Start the search for one move in each tree, at whose root a player must move."""
        roots.start_searches(
            self.game.engine, self.workspace, tree_indices, self.settings.simulations, is_noisy
        )

    def step(self) -> bool:
        """Submit one batch of leaves, then back up the oldest batch in flight.

        With synchronous inference the two are the same batch. Returns False once every tree is
        finished.
        """
        buffer = self._buffers[0]
        max_pending = max(1, self._target_leaf_count // self.active_tree_count)
        max_pending = min(max_pending, self._max_leaves_per_tree)
        max_count = math.ceil(self.active_tree_count * max_pending / len(self._buffers))
        leaf_count = simulation.collect_leaves(
            self.game.engine, buffer.workspace, max_pending, max_count
        )
        if leaf_count:
            buffer.batch.submit(leaf_count)
            buffer.leaf_count = leaf_count
        self._buffers.rotate(-1)
        self._complete_batch(self._buffers[0])
        return leaf_count > 0 or bool(_IS_UNFINISHED[self.batched_tree.status["phase"]].any())

    def flush_batches(self) -> None:
        """Wait for all batches in flight, and back them up."""
        for buffer in self._buffers:
            self._complete_batch(buffer)

    def _complete_batch(self, buffer: _BatchBuffer) -> None:
        if not buffer.leaf_count:
            return
        self.evaluation_count += buffer.leaf_count
        buffer.leaf_count = 0
        logits, values = buffer.batch.wait()
        values = _resize_columns(values.reshape(len(logits), -1), self._cache.value_count)
        try:
            simulation.apply_inference_results(self.game.engine, buffer.workspace, logits, values)
        except FloatingPointError as error:
            raise DivergedError(str(error)) from None

    def get_policy_output(self, tree_indices: Array) -> PolicyOutput:
        self.flush_batches()
        policies = np.zeros((len(tree_indices), self.game.num_actions), np.float32)
        actions, values, action_values = roots.compute_root_policies(
            self.workspace, tree_indices, policies
        )
        return PolicyOutput(
            actions, self._clip_values(values), self._clip_values(action_values), policies
        )

    def _clip_values(self, values: Array) -> Array:
        """The bonus for a lead can take a value past that of a win or a loss."""
        return values.clip(LOSS, WIN) if self._lead_utility else values

    def advance_roots(self, tree_indices: Array, actions: Array) -> None:
        """Apply a legal action at each root, once its search is finished."""
        roots.advance_roots(self.game.engine, self.workspace, tree_indices, actions)

    def start_from_states(self, states: Array) -> Array:
        """Start noiseless searches from players' turns, and return their tree indices."""
        tree_indices = np.arange(len(states))
        self.flush_batches()
        self.batched_tree.status["phase"] = IDLE
        self.active_tree_count = len(tree_indices)
        self.reset_trees(tree_indices, states)
        self.start_searches(tree_indices, is_noisy=False)
        return tree_indices

    def exclude_root_actions(self, tree_index: int, actions: Sequence[int]) -> None:
        """Remove `actions` from a root, between `start_from_states` and the first `step`."""
        edges = self.get_edges(tree_index)
        retained_edges = edges[~np.isin(edges["action"], actions)]
        if not len(retained_edges):
            raise RandoriError("every legal move is excluded")
        retained_edges["prior"] = 1 / len(retained_edges)
        edges[: len(retained_edges)] = retained_edges
        root = self.batched_tree.nodes[tree_index, ROOT]
        root["edge_count"] = len(retained_edges)
        root["proof"] = UNPROVEN  # It may have depended on an excluded action.

    def search_states(self, states: Array) -> PolicyOutput:
        """Search each of `states` to completion, without noise."""
        tree_indices = self.start_from_states(states)
        while self.step():
            pass
        return self.get_policy_output(tree_indices)

    def list_principal_variations(self, tree_index: int) -> list[PrincipalVariation]:
        """Return a variation for each visited root action: proven wins first, then by visits."""
        variations = []
        for root_edge in self._rank_visited_edges(tree_index, ROOT):
            visits = root_edge["visits"]
            is_proven = root_edge["proof"] != UNPROVEN
            value = root_edge["proof"] if is_proven else root_edge["value_sum"] / visits
            value = self._clip_values(value)
            actions = self._trace_best_actions(tree_index, root_edge)
            variations.append(
                PrincipalVariation(actions, int(visits), float(value), float(root_edge["prior"]))
            )
        return variations

    def trace_variation(self, tree_index: int, action: int) -> list[int]:
        """Return the legal root `action`, followed by the best reply at each node below it."""
        edges = self.get_edges(tree_index)
        return self._trace_best_actions(tree_index, edges[edges["action"] == action][0])

    def _trace_best_actions(self, tree_index: int, edge: Row) -> list[int]:
        """Return the action of `edge`, followed by the best reply at each node below it."""
        actions = [int(edge["action"])]
        while edge["child"] != NONE:
            replies = self._rank_visited_edges(tree_index, edge["child"])
            if not len(replies):
                break
            edge = replies[0]
            actions.append(int(edge["action"]))
        return actions

    def get_edges(self, tree_index: int, node_index: int = ROOT) -> Array:
        """Return a node's edges as a view, EDGE [edge_count]."""
        node = self.batched_tree.nodes[tree_index, node_index]
        return self.batched_tree.edges[tree_index, node["first_edge"] :][: node["edge_count"]]

    def _rank_visited_edges(self, tree_index: int, node_index: int) -> Array:
        edges = self.get_edges(tree_index, node_index)
        edges = edges[edges["visits"] > 0]
        ranked: Array = edges[np.lexsort((-edges["visits"], edges["proof"] != WIN))]
        return ranked
