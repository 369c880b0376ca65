"""Several search threads, and several batches in flight."""

import dataclasses
import sys
import threading

import numpy as np
import pytest
import torch

from randori.algorithms.replay_buffer import ReplayBuffer
from randori.algorithms.zero.batch_loader import BatchLoader
from randori.algorithms.zero.experience import unpack_targets
from randori.algorithms.zero.self_play import SelfPlayActor, count_search_threads
from randori.arena.player import SearchPlayer
from randori.cluster import run_context
from randori.cluster.threaded_runtime import ThreadedRuntime
from randori.core.errors import DivergedError
from randori.games.go.game import Go
from randori.games.tictactoe import TicTacToe
from randori.inference.batches import ThreadedInference
from randori.runs.metrics import read_metrics
from randori.search.search import Search
from randori.search.settings import SearchSettings
from tests.helpers import compose_config, run_training, solve_game
from tests.search.test_search import assert_tree_is_consistent
from tests.toy_games import SecondMoveWins


@pytest.fixture(autouse=True)
def _switch_threads_often():
    default_seconds = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(default_seconds)


def create_hash_inference(game):
    """Return an inference function that depends only on the planes, not the batch or thread."""
    size = np.prod(game.observation_shape)
    weights = np.random.default_rng(0).integers(-50, 50, (size, game.num_actions + 1))

    def infer(planes):
        outputs = np.float32(np.sin((planes != 0).reshape(len(planes), -1) @ weights))
        return 2 * outputs[:, 1:], outputs[:, 0].copy()

    return infer


def play_records(config, thread_count, record_count):
    inference = ThreadedInference(create_hash_inference(config.env), 2 * thread_count)
    play = dataclasses.replace(config.algorithm.play, games=48, record_steps=64)
    rng = np.random.default_rng(0)
    search = config.algorithm.search
    actor = SelfPlayActor(config.env, search, play, lambda _: inference, rng, False, thread_count)
    actor.load({})
    records = []
    while len(records) < record_count:
        if experience := actor.step():
            records.append(experience)
            if len(records) % 3 == 0:
                actor.load({})
    return actor, records


@pytest.mark.parametrize("overrides", [("env=go5",), ("env=connect4", "algorithm=alphazero")])
def test_concurrent_self_play_keeps_trees_valid_and_is_reproducible(overrides):
    config = compose_config(*overrides)
    actor, records = play_records(config, thread_count=4, record_count=8)
    for pool in actor.pools:
        assert pool.search.batches_in_flight == 2
        pool.search.flush_batches()
        for tree_index in range(pool.search.active_tree_count):
            assert_tree_is_consistent(pool.search, tree_index)
    _, repeated_records = play_records(config, thread_count=4, record_count=8)
    for record, repeated in zip(records, repeated_records, strict=True):
        assert len(unpack_targets(record, config.env, 0.9).states) == record.steps
        for name, array in record.arrays.items():
            assert np.array_equal(array, repeated.arrays[name]), name


def test_one_tree_completes_budget_with_several_batches_in_flight(rng):
    game = Go(7)
    search = Search(game, SearchSettings(500), 1, rng, max_leaves_per_tree=24)
    search.set_inference_function(ThreadedInference(create_hash_inference(game), 3))
    search.start_from_states(game.start(1))
    pending_counts = []
    while search.step():
        pending_counts.append(search.batched_tree.status["pending"][0])
    assert max(pending_counts) == 16  # Two batches of eight, while the third is being filled.
    assert search.get_edges(0)["visits"].sum() == 500
    assert_tree_is_consistent(search, 0)


def test_threaded_player_returns_results_in_order_of_positions(rng):
    game = TicTacToe()
    states, action_values = (array[::9] for array in solve_game(game))
    inference = ThreadedInference(create_hash_inference(game), 3)
    player = SearchPlayer(game, SearchSettings(3000), inference, rng, thread_count=3)
    actions = player.select_actions(states).actions
    assert (action_values[np.arange(len(states)), actions] == action_values.max(axis=1)).all()


def test_error_on_one_thread_reaches_caller_and_player_recovers(rng):
    game = Go(5)
    infer = create_hash_inference(game)
    is_failure_enabled = True

    def infer_or_fail(planes):
        logits, values = infer(planes)
        should_fail = (
            is_failure_enabled and threading.current_thread() is not threading.main_thread()
        )
        return logits, values * np.float32(np.nan if should_fail else 1)

    player = SearchPlayer(game, SearchSettings(64), ThreadedInference(infer_or_fail, 2), rng, 2)
    states = game.sample_positions(16, rng)
    with pytest.raises(DivergedError):
        player.select_actions(states)
    is_failure_enabled = False
    assert game.legal(states)[np.arange(16), player.select_actions(states).actions].all()


def test_python_rules_get_one_search_thread():
    assert count_search_threads(Go(9), 1024, has_gpu=False) == 32
    assert count_search_threads(Go(9), 1024, has_gpu=True) == 4
    game = SecondMoveWins()
    game.rules = game.rules._replace(key=lambda state: 0)
    assert count_search_threads(game, 1024, has_gpu=False) == 1


def test_prefetched_batches_equal_synchronous_batches(rng):
    config = compose_config("env=go5")
    game = config.env
    targets = unpack_targets(play_records(config, 1, 1)[1][0], game, 0.9)._asdict()
    row = np.dtype([(name, array.dtype, array.shape[1:]) for name, array in targets.items()])
    window = ReplayBuffer(row, max_rows=1000, max_megabytes=10)
    window.append_rows(**targets)
    loaders = [
        BatchLoader(game, window, 64, True, torch.device("cpu"), np.random.default_rng(0), count)
        for count in (0, 4)
    ]
    for _ in range(10):
        for expected, actual in zip(*(loader.get_batch(1000) for loader in loaders), strict=True):
            assert torch.equal(actual, expected)


def test_threaded_runtime_trains_evaluates_and_stops_its_threads(tmp_path, monkeypatch):
    runtimes = []

    def create_runtime(self, assignment):
        runtimes.append(ThreadedRuntime(assignment, self.signals.allow_interrupt, gpu_count=2))
        return runtimes[-1]

    monkeypatch.setattr(run_context.RunContext, "create_runtime", create_runtime)
    overrides = "stop.steps=8000", "evaluation.every_steps=2000", "evaluation.episodes=4"
    status = run_training(tmp_path, "env=tictactoe", "device=cpu", *overrides)
    assert status.stopped_by == "stop.steps"
    assert status.counters.updates > 50
    assert status.counters.malformed_records == 0
    evaluation_rows = [row for row in read_metrics(tmp_path) if "score" in row]
    assert len(evaluation_rows) >= 2
    assert evaluation_rows[-1]["steps"] == status.counters.steps
    assert [future.done() for future in runtimes[0]._stopped_futures] == [True, True]
    assert sys.getswitchinterval() == pytest.approx(1e-5, abs=2e-6)
