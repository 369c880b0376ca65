"""Run directories written by released versions open and resume. Never regenerate the fixtures."""

import pkgutil
import shutil
import sys
import types

import numpy as np
import pytest
import safetensors
import yaml

import randori
from randori.conf import targets
from randori.core import user_code
from randori.core.builtin_classes import BUILTIN_CLASS_PATHS
from randori.core.errors import RandoriError
from randori.runs.config import Config
from randori.runs.directory import RunDirectory
from randori.runs.formats import FORMAT_1_CLASS_NAMES, FORMAT_VERSION
from tests.cli_runner import run_cli_in_process
from tests.helpers import FIXTURE_RUNS_DIRECTORY, list_missing_parameters, resume_training


@pytest.mark.parametrize(
    ("name", "observation", "expected_value"),
    [
        ("format-1-gumbel_zero", "C3", -0.0084),
        ("format-1-connect4", "4453", 0.3493),
        ("format-1-q_learning", 14, 0.5242),
        ("format-1-dqn", [0.1, 0.2, 0.0, -0.1], -0.3521),
    ],
)
def test_released_run_loads_and_resumes(name, observation, expected_value, tmp_path, caplog):
    run = RunDirectory(shutil.copytree(FIXTURE_RUNS_DIRECTORY / name, tmp_path / "run"))
    player = randori.load(run.path, simulations=0)
    assert player.value(observation) == pytest.approx(expected_value, abs=1e-3)
    before = run.load_latest_checkpoint().counters
    after = resume_training(run.path, f"stop.steps={before.steps + 1}").counters
    assert after.steps > before.steps and after.updates > before.updates
    assert after.first_kept == 1 or name.endswith("q_learning")  # The replay window was restored.
    assert not caplog.text


def test_released_staged_run_loads_and_resumes(tmp_path, caplog):
    shutil.unpack_archive(
        FIXTURE_RUNS_DIRECTORY / "format-1-alphago.tar.xz", tmp_path, filter="data"
    )
    run = RunDirectory(tmp_path / "format-1-alphago")
    assert randori.load(f"{run.path}:value", 0).value("C3") == pytest.approx(0.485, abs=1e-3)
    assert randori.load(run.path, simulations=0).act("C3") == "E5"
    assert randori.load(run.path, simulations=100).act("C3 pass") == "pass"  # It wins at once.
    before = run.get_stage_directory("value").load_latest_checkpoint().counters
    after = resume_training(run.path, "stop.steps=4000").counters
    assert after.steps > before.steps and after.updates > before.updates
    assert not caplog.text


def test_released_trainer_state_round_trips():
    checkpoint = RunDirectory(FIXTURE_RUNS_DIRECTORY / "format-1-connect4").load_latest_checkpoint()
    config = Config.from_dict(checkpoint.config)
    trainer = config.algorithm.trainer(config.make_setup("learner"))
    trainer.restore(checkpoint.state)
    assert trainer.state().keys() == checkpoint.state.keys()
    assert all(
        np.array_equal(array, checkpoint.state[name]) for name, array in trainer.state().items()
    )


CARTPOLE_OBSERVATION = [0.1, 0.2, 0.0, -0.1]
# By run in the archive: an observation, then the action and value that version 0.3.0 gave.
EXPECTED_OUTPUTS = {
    "gumbel_zero": ("5", "8", -0.0622),
    "alphazero": ("5", "8", -0.0657),
    "alphago_zero": ("5", "2", -0.1222),
    "q_learning": (0, 2, 0.4860),
    "sarsa": (0, 1, 0.3914),
    "expected_sarsa": (0, 2, 0.4434),
    "reinforce": (CARTPOLE_OBSERVATION, 1, None),
    "actor_critic": (CARTPOLE_OBSERVATION, 1, 9.7282),
    "ppo": (CARTPOLE_OBSERVATION, 1, 8.7262),
    "dqn": (CARTPOLE_OBSERVATION, 0, 0.3755),
    "user_code": ("1", "0", 0.2343),  # A user-defined game, network and algorithm.
    "warm_start": ("C3", "E5", 0.2718),  # An `sl` stage, followed by self-play.
    "alphago": ("C3", "A1", 0.4344),
}


@pytest.fixture
def runs_directory(tmp_path):
    shutil.unpack_archive(
        FIXTURE_RUNS_DIRECTORY / "format-1-algorithms.tar.xz", tmp_path, filter="data"
    )
    return tmp_path


@pytest.mark.parametrize("name", EXPECTED_OUTPUTS)
def test_format_1_run_plays_reports_and_resumes(name, runs_directory, caplog):
    observation, expected_action, expected_value = EXPECTED_OUTPUTS[name]
    run = RunDirectory(runs_directory / name)
    last_stage = run.get_stage_directory("value") if name == "alphago" else run
    with user_code.open_trust_scope(name == "user_code"):
        player = randori.load(last_stage.path, simulations=0)
        assert player.act(observation) == expected_action
        if expected_value is not None:
            assert player.value(observation) == pytest.approx(expected_value, abs=1e-3)

        assert run_cli_in_process("report", run.path, "--games", 0) == 0
        assert "<svg" in (run.path / "report.html").read_text()

        before = last_stage.load_latest_checkpoint().counters
        total_steps = 2500 if name == "alphago" else 2 * before.steps
        after = resume_training(run.path, f"stop.steps={total_steps}").counters
        assert after.steps > before.steps and after.updates > before.updates
        assert not caplog.text

        config_dict = run.read_config()
        assert list_missing_parameters(Config.from_dict(config_dict), config_dict) == ["stage"]
    assert yaml.safe_load((run.path / "config.yaml").read_text())["format"] == FORMAT_VERSION
    with safetensors.safe_open(last_stage.list_checkpoint_paths()[after.steps], "numpy") as file:
        assert '"_target_":"randori.' not in file.metadata()["header"]
    assert "_target_: randori." not in (run.path / "config.yaml").read_text()


@pytest.mark.parametrize(
    ("version", "name", "observation", "expected_action", "expected_value"),
    [  # The outputs are those of the release that wrote the run: 0.4.0 or 0.5.0.
        (2, "openspiel", "", "1", -0.3147),
        (2, "alphazero", "5", "9", 0.3756),
        (2, "ppo", CARTPOLE_OBSERVATION, 0, 12.5560),
        (2, "actor_critic", CARTPOLE_OBSERVATION, 1, 13.9749),
        (3, "connect4", "4453", "2", 0.0134),
    ],
)
def test_later_format_plays_and_resumes(
    version, name, observation, expected_action, expected_value, tmp_path, caplog
):
    shutil.unpack_archive(
        FIXTURE_RUNS_DIRECTORY / f"format-{version}-algorithms.tar.xz", tmp_path, filter="data"
    )
    run = RunDirectory(tmp_path / name)
    player = randori.load(run.path, simulations=0)
    assert player.act(observation) == expected_action
    assert player.value(observation) == pytest.approx(expected_value, abs=1e-3)
    before = run.load_latest_checkpoint().counters
    after = resume_training(run.path, f"stop.steps={2 * before.steps}").counters
    assert after.steps > before.steps and after.updates > before.updates
    assert not caplog.text
    config_dict = run.read_config()
    assert list_missing_parameters(Config.from_dict(config_dict), config_dict) == ["stage"]


def test_migration_gives_config_file_and_checkpoint_the_same_stable_names(runs_directory):
    run = RunDirectory(runs_directory / "warm_start")
    assert run.read_config() == run.load_latest_checkpoint().config
    sections = targets.get_class_sections(run.read_config())
    assert {key: section["_target_"] for key, section in sections.items()} == {
        "env": "go",
        "network": "resnet",
        "algorithm": "zero",
        "stages.sl.algorithm": "alphago_sl",
    }


def test_format_1_run_opens_after_a_builtin_class_is_moved(runs_directory, monkeypatch):
    module = types.ModuleType("moved_module")
    module.Renamed = type("Renamed", (user_code.resolve_target("tabular"),), {})
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setitem(BUILTIN_CLASS_PATHS, "tabular", "moved_module:Renamed")
    config = Config.from_dict(
        RunDirectory(runs_directory / "sarsa").load_latest_checkpoint().config
    )
    assert type(config.algorithm) is module.Renamed


def test_every_stable_name_resolves_to_a_class():
    assert set(FORMAT_1_CLASS_NAMES.values()) <= BUILTIN_CLASS_PATHS.keys()
    assert all(
        isinstance(pkgutil.resolve_name(path), type) for path in BUILTIN_CLASS_PATHS.values()
    )


@pytest.mark.parametrize(
    ("version", "message"), [(FORMAT_VERSION + 1, "newer Randori"), (0, "expected 1")]
)
def test_unknown_format_is_rejected(version, message, tmp_path):
    (tmp_path / "config.yaml").write_text(f"format: {version}")
    with pytest.raises(RandoriError, match=message):
        RunDirectory(tmp_path).read_config()
