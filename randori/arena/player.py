"""The interface of every PLAYER, and the random, sampling and search players."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.core.threads import map_in_threads
from randori.games.exploitability import compute_exploitability, get_game_tree
from randori.games.game import Game
from randori.games.rules import MOVER, NO_ACTION
from randori.inference.batches import (
    GPU_BATCH_SIZE,
    AsyncInference,
    DeviceInference,
    InferenceFunction,
)
from randori.search.search import PolicyOutput, Search, compute_tree_bytes
from randori.search.settings import SearchSettings

# The codes that an external engine's player may return instead of an action.
RESIGNED = -2
UNPARSABLE = -3

CPU_TREES_PER_THREAD = 128
MAX_SEARCH_BYTES = 512 << 20
UCT_EXPLORATION = 1.4
SIMULATIONS_PER_LEAF = 32  # With fewer for each parallel leaf, virtual loss weakens the search.
MAX_VARIATION_PLIES = 12

# It reads arrays with one row for each of a search's finished trees, which are given by index.
_OutputReader = Callable[[Search, Array], Sequence[Array]]


class PlayerError(RandoriError):
    """A user-defined player failed in the position at index `row` of a batch."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


class SearchStatistics(NamedTuple):
    """A player's analysis of n positions. Its first three fields are as in `PolicyOutput`."""

    actions: Array  # int64 [n]
    values: Array  # float32 [n], NaN if the player estimates none.
    policies: Array  # float32 [n, num_actions]
    visit_counts: Array  # int32 [n, num_actions], all zero if the player does not search.
    variations: Array  # int64 [n, plies], from the selected action on, padded with NO_ACTION.


def create_output_from_actions(actions: Array, action_count: int) -> PolicyOutput:
    """Return the output of a player that gives only `actions` [n], with no values."""
    unknown_values = np.full(len(actions), np.nan)
    policies = (actions[:, None] == np.arange(action_count)).astype(np.float32)
    return PolicyOutput(actions, unknown_values, unknown_values, policies)


class Player(ABC):
    """A move selector for one game, which handles a batch of positions at a time."""

    game: Game
    is_external = False  # It may resign, play illegal moves, or need a `Referee` to adjudicate.

    @abstractmethod
    def select_actions(self, states: Array, moves: Array | None = None) -> PolicyOutput:
        """Select an action in each of the unfinished `states` [n, state_size].

        `moves` [n, max_moves] holds the actions that led to them.
        """

    def analyze_states(self, states: Array, moves: Array | None = None) -> SearchStatistics:
        """Select actions as `select_actions` does, and add the statistics of any search."""
        actions, values, _, policies = self.select_actions(states, moves)
        visit_counts = np.zeros(policies.shape, np.int32)
        return SearchStatistics(actions, values, policies, visit_counts, actions[:, None])

    def claim_removed_cells(self, moves: Array) -> list[Array | None]:
        """Return this player's claim for `Referee.adjudicate_position` in each finished game.

        `moves` is [n, max_moves]. An entry is None if the player makes no claim.
        """
        return [None] * len(moves)

    def close(self) -> None:  # noqa: B027
        """Release any processes that this player started."""


class RandomPlayer(Player):
    """A player that selects uniformly among the legal actions."""

    def __init__(self, game: Game, rng: np.random.Generator) -> None:
        self.game = game
        self._rng = rng

    def select_actions(self, states: Array, moves: Array | None = None) -> PolicyOutput:
        legal_masks = self.game.legal(states)
        values = np.full(len(states), np.nan if self.game.has_scores else 0.0)
        actions = np.argmax(legal_masks * (1 + self._rng.random(legal_masks.shape)), axis=1)
        return PolicyOutput(
            actions, values, values, legal_masks / legal_masks.sum(1, keepdims=True)
        )


class SamplingPlayer(Player):
    """A player that samples its moves from a network's policy, since a greedy one is exploitable.

    Its policy depends only on the observation and the legal moves of the seat to move.
    """

    def __init__(
        self, game: Game, inference_function: InferenceFunction, rng: np.random.Generator
    ) -> None:
        self.game = game
        self._inference_function = inference_function
        self._rng = rng

    def _evaluate_states(self, states: Array) -> tuple[Array, Array]:
        """Return the policies [n, num_actions], and the network's values for the mover [n]."""
        logits, values = self._inference_function(self.game.observe(states))
        masked_logits = np.where(self.game.legal(states), logits.astype(np.float64), -np.inf)
        weights = np.exp(masked_logits - masked_logits.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True), values.reshape(len(states), -1)[:, 0]

    def compute_policies(self, states: Array) -> Array:
        """Return the probability of each action, float64 [n, num_actions]."""
        return self._evaluate_states(states)[0]

    def select_actions(self, states: Array, moves: Array | None = None) -> PolicyOutput:
        policies, future_returns = self._evaluate_states(states)
        # The largest ratio to an exponential variate is a sample of the policy.
        actions = np.argmax(policies / self._rng.standard_exponential(policies.shape), axis=1)
        scores = self.game.get_returns(states)[np.arange(len(states)), states[:, MOVER]]
        # With hidden information, the score so far can depend on another seat's cards.
        values = future_returns if self.game.has_hidden_information else scores + future_returns
        return PolicyOutput(actions, values, values, policies)


def measure_exploitability(player: Player) -> float | None:
    """Return None unless `player` samples its moves, in a small two-player zero-sum game."""
    if isinstance(player, SamplingPlayer) and (tree := get_game_tree(player.game)):
        return compute_exploitability(tree, player.compute_policies)
    return None


class SearchPlayer(Player):
    """A player that selects moves by tree search, on up to `thread_count` threads.

    Many positions are divided among the threads. One position has a single search thread, and
    the inference function runs several of its batches at once.
    """

    def __init__(
        self,
        game: Game,
        settings: SearchSettings,
        inference_function: InferenceFunction | None,
        rng: np.random.Generator,
        thread_count: int = 1,
    ) -> None:
        self.game = game
        self.settings = settings
        self._inference_function = inference_function
        self._rng = rng
        is_thread_safe = inference_function is None or isinstance(
            inference_function, AsyncInference
        )
        max_tree_count = max(1, MAX_SEARCH_BYTES // compute_tree_bytes(game, settings))
        can_use_threads = is_thread_safe and game.has_compiled_rules
        self._thread_count = min(thread_count, max_tree_count) if can_use_threads else 1
        is_on_gpu = isinstance(inference_function, DeviceInference)
        self._min_trees_per_thread = GPU_BATCH_SIZE // 4 if is_on_gpu else 4
        trees_per_thread = 2 * GPU_BATCH_SIZE if is_on_gpu else CPU_TREES_PER_THREAD
        self._trees_per_thread = min(trees_per_thread, max_tree_count // self._thread_count)
        self._searches: list[Search] = []
        self._salt: int | None = None  # Shared, so that all threads evaluate a position alike.

    def copy_with_simulations(self, simulations: int) -> SearchPlayer:
        """Return a player with the same network and another number of `simulations`."""
        proofs = simulations > 0 and self.settings.rule != "uct"
        settings = replace(self.settings, simulations=simulations, proofs=proofs)
        return SearchPlayer(
            self.game, settings, self._inference_function, self._rng, self._thread_count
        )

    def _create_search(self, settings: SearchSettings, tree_count: int) -> Search:
        max_leaves_per_tree = max(1, settings.simulations // SIMULATIONS_PER_LEAF)
        rng = self._rng.spawn(1)[0] if self._searches else self._rng  # One for each thread.
        return Search(self.game, settings, tree_count, rng, max_leaves_per_tree)

    def _get_searches(self, count: int) -> list[Search]:
        """Return `count` searches that can run at once."""
        while len(self._searches) < count:
            self._searches.append(self._create_search(self.settings, self._trees_per_thread))
        inference_function = self._inference_function
        if isinstance(inference_function, AsyncInference):
            inference_function = inference_function.divide_among(count)
        for search in self._searches[:count]:
            if inference_function and inference_function != search.inference_function:
                search.set_inference_function(inference_function, self._salt)
                self._salt = search.salt
        return self._searches[:count]

    @cached_property
    def _unlimited_search(self) -> Search:
        """A search with as many simulations as MAX_SEARCH_BYTES allows."""
        sample_settings = replace(self.settings, simulations=1000)
        bytes_per_simulation = compute_tree_bytes(self.game, sample_settings) // 1000
        simulations = min(1_000_000, MAX_SEARCH_BYTES // bytes_per_simulation)
        search = self._create_search(replace(self.settings, simulations=simulations), 1)
        if self._inference_function:
            search.set_inference_function(self._inference_function)
        return search

    def select_actions(self, states: Array, moves: Array | None = None) -> PolicyOutput:
        output = PolicyOutput(*self._search_states(states, Search.get_policy_output))
        if not self.settings.simulations:
            return output
        actions = self.game.concede_lost_games(states, output.actions, output.values)
        return output._replace(actions=actions)

    def analyze_states(self, states: Array, moves: Array | None = None) -> SearchStatistics:
        if not self.settings.simulations:
            return super().analyze_states(states, moves)
        return SearchStatistics(*self._search_states(states, _read_statistics))

    def _search_states(self, states: Array, read_output: _OutputReader) -> Sequence[Array]:
        """Search `states`, and return the arrays from `read_output`, with a row for each state."""
        search_count = min(self._thread_count, max(1, len(states) // self._min_trees_per_thread))
        searches = self._get_searches(search_count)
        has_failed = threading.Event()

        def search_positions(offset: int) -> Sequence[Array] | None:
            # Neighbouring positions take similar times, so each thread takes every nth one.
            thread_states = states[offset::search_count]
            try:
                return self._run_search(searches[offset], thread_states, read_output, has_failed)
            except BaseException:
                has_failed.set()
                raise

        outputs = cast(list[Sequence[Array]], map_in_threads(search_positions, range(search_count)))
        state_indices = np.argsort(np.arange(len(states)) % search_count, kind="stable")
        output_indices = np.argsort(state_indices)  # The inverse permutation.
        return [column[output_indices] for column in _concatenate_outputs(outputs)]

    def _run_search(
        self, search: Search, states: Array, read_output: _OutputReader, stop_event: threading.Event
    ) -> Sequence[Array] | None:
        outputs = []
        for start in range(0, len(states), self._trees_per_thread):
            trees = search.start_from_states(states[start : start + self._trees_per_thread])
            while search.step():
                if stop_event.is_set():
                    return None
            outputs.append(read_output(search, trees))
        return _concatenate_outputs(outputs)

    def iterate_search(
        self, state: Array, without_limit: bool = False, excluded_actions: Sequence[int] = ()
    ) -> Iterator[Search]:
        """Search one position in tree 0, and yield after each batch so that the caller can stop."""
        search = self._unlimited_search if without_limit else self._get_searches(1)[0]
        search.start_from_states(state[None])
        if excluded_actions:
            search.exclude_root_actions(0, excluded_actions)
        while search.step():
            yield search
        yield search


def _read_statistics(search: Search, tree_indices: Array) -> SearchStatistics:
    actions, values, _, policies = search.get_policy_output(tree_indices)
    visit_counts = np.zeros(policies.shape, np.int32)
    variations = np.full((len(actions), MAX_VARIATION_PLIES), NO_ACTION)
    for row, tree_index in enumerate(tree_indices.tolist()):
        edges = search.get_edges(tree_index)
        visit_counts[row, edges["action"]] = edges["visits"]
        variation = search.trace_variation(tree_index, actions[row])[:MAX_VARIATION_PLIES]
        variations[row, : len(variation)] = variation
    return SearchStatistics(actions, values, policies, visit_counts, variations)


def _concatenate_outputs(outputs: list[Sequence[Array]]) -> list[Array]:
    return [np.concatenate(columns) for columns in zip(*outputs, strict=True)]


def create_uct_player(
    game: Game, playouts: int, rng: np.random.Generator, thread_count: int = 1
) -> SearchPlayer:
    """Create the player `mcts:N`: UCT with random playouts and no network."""
    if game.has_hidden_information:
        raise RandoriError(
            f"mcts:{playouts} cannot play {game.name}: its search would see the hidden "
            "information; use random, or a run that was trained with algorithm=ppo"
        )
    settings = SearchSettings(
        playouts, "uct", UCT_EXPLORATION, proofs=False, playout_weight=1.0, cache_megabytes=0
    )
    return SearchPlayer(game, settings, None, rng, thread_count)
