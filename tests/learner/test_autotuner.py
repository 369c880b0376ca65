"""The values that `auto` settings take, and their way to the workers and the trainer."""

import itertools
import math

import pytest

from randori.actors.worker import Worker
from randori.algorithms.scaling import BatchSettings, Workload
from randori.cluster.network_size import choose_network_size
from randori.core import hardware
from randori.core.errors import RandoriError
from randori.core.hardware import Hardware
from randori.learner import autotuner
from randori.learner.autotuner import Autotuner, SimulationController
from randori.learner.learner import Learner
from randori.runs.checkpoint import Checkpoint
from randori.runs.counters import Counters
from randori.runs.directory import RunDirectory
from randori.runs.metrics import read_metrics
from tests.helpers import compose_config, compose_config_dict


@pytest.fixture(autouse=True)
def _hide_gpus(monkeypatch):
    monkeypatch.setattr(hardware, "count_gpus", lambda: 0)


@pytest.mark.parametrize(
    ("worker_count", "episode_count", "expected"),
    [
        (1, 0, 128),
        (16, 0, 128),
        (17, 0, 64),
        (256, 0, 8),
        (10_000, 0, 8),
        (256, 500_000, 64),  # 4% is 20,000 games, or 78 for each worker.
        (256, 10**9, 128),
    ],
)
def test_games_in_flight_are_a_small_fraction_of_the_run(worker_count, episode_count, expected):
    assert autotuner.choose_game_count(128, worker_count, episode_count) == expected


@pytest.mark.parametrize(
    ("worker_count", "step_count", "expected"),
    [
        (1, 10**9, 512),
        (64, 0, 512),
        (256, 0, 128),
        (256, 15_000_000, 1024),  # 2% is 300,000 steps, or 1,172 for each worker.
        (256, 10**9, 8192),
    ],
)
def test_record_size_follows_workers_and_steps(worker_count, step_count, expected):
    assert autotuner.choose_record_steps(512, worker_count, step_count) == expected


@pytest.mark.parametrize(
    ("worker_count", "run_seconds", "expected"),
    [(2, 10, 2), (8, 10, 1), (256, 10, 0.5), (256, 1000, 10), (2, 10**6, 32)],
)
def test_broadcast_interval_follows_workers_and_time(worker_count, run_seconds, expected):
    assert autotuner.choose_broadcast_seconds(2, worker_count, run_seconds) == expected


@pytest.mark.parametrize(
    ("rank_count", "step_count", "expected"),
    [(1, 10**9, 256), (4, 0, 512), (4, 115_200, 768), (4, 10**9, 1024), (2, 0, 368)],
)
def test_batch_size_follows_ranks_and_steps(rank_count, step_count, expected):
    assert autotuner.choose_batch_size(256, rank_count, step_count) == expected


def run_controller(controller, counters, worker_count, period_count):
    """A record takes the learner 0.09 s, and a worker 0.2 s plus 0.01 s for each simulation."""
    for _ in range(period_count * max(worker_count, 16)):
        simulations = controller.simulations
        controller.add_record((0.2 + 0.01 * simulations) / simulations)
        controller.add_learner_seconds(0.09)
        counters.updates += 1
        counters.seconds += 0.1
        controller.update_simulations(counters, worker_count)
    return controller.simulations


def test_simulations_follow_the_spare_time_of_workers():
    controller = SimulationController(min_simulations=16, max_simulations=500, simulations=16)
    counters = Counters()
    assert run_controller(controller, counters, worker_count=2, period_count=5) == 16
    # A record is due every 0.1 s, so each of 20 workers has 2 s, or 180 simulations.
    assert run_controller(controller, counters, 20, 12) == pytest.approx(180, rel=0.15)
    assert run_controller(controller, counters, 100, 5) == 500
    assert run_controller(controller, counters, 2, 10) == 16


def test_simulations_are_halved_for_the_early_steps():
    tuner = Autotuner(compose_config("auto.simulations=16", "auto.early_steps=1000"), rank_count=1)
    counts = []
    for step_count in (0, 999, 1000):
        tuner.update_settings(Counters(step_count), worker_count=1)
        counts.append(tuner.workload.simulations)
    assert counts == [8, 8, 16]


@pytest.mark.parametrize(("workers", "expected"), [("2", 32), ("auto", 16)])
def test_extra_worker_does_not_deepen_the_search(workers, expected):
    """At 16 simulations, one worker keeps the learner 90% busy."""
    tuner = Autotuner(compose_config("auto.simulations=8", f"workers={workers}"), rank_count=1)
    for period in range(1, 4):
        for _ in range(16):
            tuner.controller.add_record(0.1 / 16)
            tuner.controller.add_learner_seconds(0.09)
        tuner.update_settings(Counters(updates=100 * period, seconds=period), worker_count=2)
    assert tuner.workload.simulations == expected


@pytest.mark.parametrize("seconds_per_simulation", [0.0, -1.0, math.nan, math.inf])
def test_controller_ignores_invalid_measurements(seconds_per_simulation):
    controller = SimulationController(min_simulations=16, max_simulations=500, simulations=16)
    for _ in range(100):
        controller.add_record(seconds_per_simulation)
        controller.add_learner_seconds(1)
    controller.update_simulations(Counters(updates=100, seconds=100), worker_count=1)
    assert controller.simulations == 16


@pytest.mark.parametrize(
    ("overrides", "workload", "batch_settings"),
    [
        ((), Workload(12, 8, 128), BatchSettings(256, 0.012 * 2**0.5, 0.0001 * 2**0.5)),
        (
            ("auto.games=256", "algorithm.play.record_steps=9", "algorithm.learn.batch_size=100"),
            Workload(12, 16, 9),
            BatchSettings(100, 0.012, 0.0001),
        ),
        (
            ("algorithm.play.games=100", "algorithm.learn.learning_rate=0.5"),
            Workload(12, 100, 128),
            BatchSettings(256, 0.5, 0.5),
        ),
    ],
)
def test_number_pins_its_setting_only(overrides, workload, batch_settings):
    tuner = Autotuner(compose_config(*overrides), rank_count=4)
    tuner.update_settings(Counters(), worker_count=256)
    assert tuner.workload == workload
    assert tuner.batch_settings == pytest.approx(batch_settings)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (("auto.games=null",), "algorithm.play.games=auto needs a base value; set auto.games"),
        (("auto.games=9", "algorithm.play.games=8"), "auto.games has no effect"),
        (("learners=0",), "learners=0 is not allowed"),
        (("learners=2", "runtime=inline"), "learners=2 needs runtime=ray"),
        (("learners=2", "algorithm=ppo"), "ppo trains on one learner"),
    ],
)
def test_invalid_scaling_setting_raises_error_with_hint(overrides, message):
    with pytest.raises(RandoriError, match=message):
        compose_config(*overrides)


@pytest.mark.parametrize(
    ("overrides", "core_count", "expected"),
    [
        (("stop.minutes=3",), 2, {"blocks": 2, "channels": 32}),
        (("stop.minutes=0.1",), 1, {"blocks": 1, "channels": 32}),
        (("stop.minutes=3",), 128, {"blocks": 4, "channels": 64}),  # 64 times the budget.
        (("stop.steps=64e6",), 1, {"blocks": 4, "channels": 64}),
        (("stop.minutes=3", "stop.steps=1000"), 128, {"blocks": 1, "channels": 32}),
        (("stop.steps=64e6", "network.channels=24"), 1, {"blocks": 4}),
        (("stop.steps=1e15",), 1, {"blocks": 20, "channels": 256}),
        (("env=tictactoe", "stop.steps=1e15"), 1, {"channels": 32}),
    ],
)
def test_network_grows_with_the_budget(overrides, core_count, expected):
    assert choose_network_size(compose_config(*overrides), core_count) == expected


def test_run_records_the_chosen_values(connect4_run):
    config_dict = RunDirectory(connect4_run).read_config()
    assert (config_dict["network"]["blocks"], config_dict["network"]["channels"]) == (1, 32)
    assert config_dict["algorithm"]["search"]["simulations"] == "auto"
    last_row = [row for row in read_metrics(connect4_run) if "updates" in row][-1]
    expected = {"simulations": 12, "games_per_worker": 128, "batch_size": 128, "learners": 1}
    assert last_row.items() >= expected.items()


@pytest.mark.parametrize(
    ("override", "is_deepened"),
    [
        ("runtime=ray", True),
        ("runtime=inline", False),
        ("algorithm.search.simulations=32", False),
    ],
)
def test_worker_searches_deeper_only_if_it_would_wait(override, is_deepened, address):
    """Each reading of the learner's clock takes a thousand times as long as one of the worker's."""
    config_dict = compose_config_dict(
        "env=tictactoe", "auto.games=16", "auto.record_steps=32", "auto.batch_size=16", override
    )
    checkpoint = Checkpoint(config_dict, Counters(), {}, {})
    learner = Learner(
        config_dict, address, checkpoint, Hardware(), clock=itertools.count().__next__
    )
    worker_clock = itertools.count(step=0.001).__next__
    worker = Worker(config_dict, address, (1, 0), Hardware(), clock=worker_clock)
    while learner.counters.cursor < 12:
        worker.step()
        while learner.step(run_seconds=learner.counters.cursor, worker_count=1):
            pass
    expected_simulations = 64 if is_deepened else 32
    assert worker._actor.pools[0].search.settings.simulations == expected_simulations
    assert learner.counters.malformed_records == 0  # The games in progress survived the change.
    assert learner.collect_report(is_final=True).metric_rows[-1]["simulations"] == (
        expected_simulations
    )


def test_workload_changes_the_number_of_concurrent_games():
    config = compose_config("env=tictactoe", "algorithm.play.precision=float32")
    actor = config.algorithm.actor(config.make_setup("worker"))
    (pool,) = actor.pools
    actor.set_workload(Workload(simulations=4, games=8, record_steps=10))
    assert pool.search.active_tree_count == 8
    actor.load(config.algorithm.trainer(config.make_setup("learner")).weights())
    assert 10 <= next(filter(None, iter(actor.step, 0))).steps < 100
    actor.set_workload(Workload(simulations=4, games=64, record_steps=10))
    assert pool.search.active_tree_count == 64
    actor.set_workload(Workload(simulations=4, games=16, record_steps=1000))
    next(filter(None, iter(actor.step, 0)))
    assert pool.search.active_tree_count == 16
