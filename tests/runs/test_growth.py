import math

import numpy as np
import pytest

import randori
from randori.core.errors import RandoriError
from randori.runs import growth
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import Config, merge_configs
from randori.runs.counters import Counters
from randori.runs.directory import RunDirectory
from tests.helpers import compose_config_dict, resume_training, run_training

FINAL_SIZE = "network.blocks=8", "network.channels=96"
BASE_SIZE = {"blocks": 2, "channels": 32}


def get_size(checkpoint):
    return checkpoint.config["network"]["blocks"], checkpoint.config["network"]["channels"]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (("stop.minutes=60",), {"blocks": 5, "channels": 64}),  # 2^(-2/3) of each dimension.
        (("stop.minutes=10",), {"blocks": 6, "channels": 80}),  # 45 s would be too short a phase.
        (("stop.minutes=5",), {"blocks": 8, "channels": 96}),
        (("stop.steps=1e9", "runtime=inline"), {"blocks": 8, "channels": 96}),
    ],
)
def test_initial_size(overrides, expected):
    config = Config.from_dict(compose_config_dict(*FINAL_SIZE, *overrides))
    assert growth.select_initial_size(config, BASE_SIZE) == expected


@pytest.mark.parametrize(
    ("minutes", "expected_size", "expected_progress"),
    [(0, (5, 64), 0.075), (4.5, (6, 80), 0.3), (17, (6, 80), 0.3), (18, (8, 96), math.inf)],
)
def test_size_follows_the_schedule(minutes, expected_size, expected_progress):
    config_dict = compose_config_dict(*FINAL_SIZE, "stop.minutes=60")
    initial_config = merge_configs(config_dict, {"network": {"blocks": 5, "channels": 64}})
    checkpoint = Checkpoint(initial_config, Counters(seconds=60 * minutes), {}, {})
    grown, progress = growth.grow_checkpoint(checkpoint, config_dict)
    assert (get_size(grown), progress) == (expected_size, expected_progress)


def test_checkpoint_from_before_growth_takes_the_size_of_the_best_one():
    config_dict = compose_config_dict(*FINAL_SIZE, "stop.minutes=60")
    checkpoint, best = (
        Checkpoint(merge_configs(config_dict, {"network": size}), Counters(), {}, {})
        for size in ({"blocks": 5, "channels": 64}, {"blocks": 6, "channels": 80})
    )
    grown, progress = growth.grow_checkpoint(checkpoint, config_dict, best)
    assert (get_size(grown), progress) == ((6, 80), 0.3)


def test_pinned_network_has_its_size_from_the_start():
    config_dict = compose_config_dict("network.blocks=3", "network.channels=14", "stop.minutes=60")
    checkpoint = Checkpoint(config_dict, Counters(), {}, {})
    grown, progress = growth.grow_checkpoint(checkpoint, config_dict)
    assert (get_size(grown), progress) == ((3, 14), math.inf)


def test_long_run_grows_by_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(growth, "GROWTH_POINTS", (0.5,))
    monkeypatch.setattr(growth, "MIN_GROWTH_SECONDS", 0)
    settings = {
        "env": "tictactoe",
        "runtime": "inline",
        "network.blocks": "auto",
        "auto.blocks": 2,
        "auto.steps": 3000,
        "auto.core_minutes": 1,
        "stop.steps": 40_000,  # Over 11.4 times the base, which gives 3 blocks of 48 channels.
        "stop.minutes": 13,
        "checkpoints.recent": 100,
        "evaluation.gate.games": 4,
    }
    randori.train(run_dir=tmp_path, **settings)
    run_directory = RunDirectory(tmp_path)
    checkpoints = [Checkpoint.load(path) for path in run_directory.list_checkpoint_paths().values()]
    assert (get_size(checkpoints[0]), get_size(checkpoints[-1])) == ((2, 32), (3, 48))
    first_grown = next(checkpoint for checkpoint in checkpoints if get_size(checkpoint) == (3, 48))
    assert 20_000 <= first_grown.counters.steps < 40_000
    assert get_size(run_directory.load_best_checkpoint()) == (3, 48)
    assert run_directory.read_config()["network"]["blocks"] == 3


@pytest.fixture
def small_run(tmp_path):
    run_training(tmp_path / "run", "env=tictactoe", "stop.steps=2000", "evaluation.episodes=2")
    return RunDirectory(tmp_path / "run")


def test_growth_retains_the_outputs_and_the_progress(small_run):
    checkpoint = small_run.load_latest_checkpoint()
    config_dict = merge_configs(checkpoint.config, {"network": {"blocks": 3, "channels": 48}})
    grown, _ = growth.grow_checkpoint(checkpoint, config_dict)
    outputs = []
    for version in (checkpoint, grown):
        config = Config.from_dict(version.config)
        infer = config.algorithm.evaluator(config.make_setup("player"), version.weights, exact=True)
        states = config.game.sample_positions(16, np.random.default_rng(0))
        outputs.append(np.column_stack(infer(config.game.observe(states))))
    np.testing.assert_allclose(*outputs, atol=1e-5)
    assert get_size(grown) == (3, 48)
    assert grown.counters == checkpoint.counters
    assert grown.state["steps_added"] == checkpoint.state["steps_added"]


def test_resume_grows_the_network_but_never_shrinks_it(small_run):
    status = resume_training(small_run.path, "network.blocks=2", "stop.steps=4000")
    assert get_size(small_run.load_latest_checkpoint()) == (2, 32)
    assert status.counters.steps >= 4000
    with pytest.raises(RandoriError, match=r"resume cannot change network\.blocks"):
        resume_training(small_run.path, "network.blocks=1", "stop.steps=6000")
