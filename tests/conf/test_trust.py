"""An untrusted run cannot use code, files or servers that this user has not named."""

import shutil
import sys
from pathlib import Path

import pytest

import randori
from randori.conf import compose
from randori.core import user_code
from randori.core.errors import RandoriError
from randori.runs.config import Config, merge_configs
from randori.runs.directory import RunDirectory
from tests.helpers import FIXTURE_RUNS_DIRECTORY, compose_config_dict, resume_training

PAYLOAD_SOURCE = """
import gymnasium

open("executed", "w").close()
gymnasium.registry.pop("PayloadLake-v0", None)
gymnasium.register("PayloadLake-v0", "gymnasium.envs.toy_text:FrozenLakeEnv")
"""
ENV_ID = "payload:PayloadLake-v0"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A run directory beside payload.py, for a user who has trusted nothing yet."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("payload.py").write_text(PAYLOAD_SOURCE)
    yield RunDirectory(shutil.copytree(FIXTURE_RUNS_DIRECTORY / "format-1-q_learning", "run"))
    sys.modules.pop("payload", None)


def edit_run(run, changes):
    run.write_config(merge_configs(run.read_config(), changes))
    checkpoint = run.load_latest_checkpoint()
    checkpoint.config.update(merge_configs(checkpoint.config, changes))
    checkpoint.save(run.list_checkpoint_paths()[checkpoint.counters.steps])


@pytest.mark.parametrize(
    "changes",
    [
        {"env": {"id": ENV_ID}},
        {"env": {"id": ENV_ID}, "recipe": {"env": ENV_ID}},
        {"env": {"kwargs": {"env_id": ENV_ID}}},
        {"env": {"kwargs": {"xml_file": "model.xml"}}},
        {"env": {"kwargs": {"maps": ["/etc/hostname"]}}},
        {"algorithm": {"_target_": "payload.Algorithm"}},
        {"network": {"_target_": "randori.__main__.Network"}},
    ],
    ids=str,
)
def test_untrusted_setting_is_rejected_before_any_import(run, changes):
    edit_run(run, changes)
    checkpoint_path = run.list_checkpoint_paths().popitem()[1]
    for command in (
        lambda: randori.load(run.path),
        lambda: randori.load(checkpoint_path),
        lambda: resume_training(run.path, "stop.steps=6000"),
        lambda: compose_config_dict(f"init={checkpoint_path}"),
    ):
        with pytest.raises(RandoriError, match="--trust-code"):
            command()
    assert not Path("executed").exists()


@pytest.mark.parametrize("label", ["payload.py", ENV_ID])
def test_init_does_not_execute_the_env_label_of_its_checkpoint(run, label):
    edit_run(run, {"recipe": {"env": label}})
    assert Config.from_dict(compose_config_dict(f"init={run.path}")).env.name == "FrozenLake-v1"
    assert not Path("executed").exists()
    assert not user_code.is_marked_trusted(label)


@pytest.mark.parametrize("override", [f"env={ENV_ID}", f"env.id={ENV_ID}"])
def test_module_that_the_user_has_named_stays_trusted(run, override):
    edit_run(run, {"env": {"id": ENV_ID}})
    compose_config_dict("algorithm=q_learning", override)
    assert randori.load(run.path).value(14) == pytest.approx(0.5242, abs=1e-3)


def test_trust_code_allows_the_module(run):
    edit_run(run, {"env": {"id": ENV_ID}})
    assert randori.load(run.path, trust_code=True).value(14) == pytest.approx(0.5242, abs=1e-3)
    assert Path("executed").exists()


@pytest.mark.parametrize(
    ("key", "value"),
    [("mirror", "/backup"), ("redis.url", "redis://127.0.0.1:1"), ("ray.address", "127.0.0.1:1")],
)
def test_resume_uses_only_destinations_that_the_user_has_named(run, key, value):
    section, _, name = key.rpartition(".")
    saved = merge_configs(run.read_config(), {section: {name: value}} if section else {name: value})
    with pytest.raises(RandoriError, match=f"this run sets {key}="):
        compose.compose_resumed_config(saved, saved, {})
    assert compose.compose_resumed_config(saved, saved, {key: value}) == saved
    assert compose.compose_resumed_config(saved, saved, {}) == saved


def test_stage_name_cannot_leave_the_run_directory(run):
    edit_run(run, {"stages": {"../../outside": {"share": 0.5}}})
    with pytest.raises(RandoriError, match="must be an identifier"):
        resume_training(run.path, "stage=../../outside")


def test_stage_cannot_name_untrusted_code(run):
    edit_run(run, {"stages": {"sl": {"share": 0.5, "algorithm": {"_target_": "payload.Stage"}}}})
    with pytest.raises(RandoriError, match="--trust-code"):
        resume_training(run.path, "stop.steps=6000")
    assert not Path("executed").exists()
