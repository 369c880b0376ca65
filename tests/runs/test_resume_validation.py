"""`resume` validates everything before it changes anything, and keeps what it cannot read."""

import shutil
from pathlib import Path

import pytest

from randori.actors.evaluator import EvaluationResult, Evaluator
from randori.core.errors import RandoriError
from randori.runs.directory import RunDirectory
from randori.runs.metrics import read_metrics
from tests.helpers import FIXTURE_RUNS_DIRECTORY, resume_training
from tests.run_files import read_files, train_tabular


@pytest.fixture
def run(tmp_path):
    return train_tabular(tmp_path / "run").run_directory


@pytest.fixture
def staged_run(tmp_path):
    shutil.unpack_archive(
        FIXTURE_RUNS_DIRECTORY / "format-1-alphago.tar.xz", tmp_path, filter="data"
    )
    run = RunDirectory(tmp_path / "format-1-alphago")
    assert run.id
    return run


def assert_rejected_unchanged(run, message, *overrides):
    expected_files = read_files(run.path)
    with pytest.raises(RandoriError, match=message):
        resume_training(run.path, "stop.steps=20000", *overrides)
    files = read_files(run.path)
    for snapshot in (files, expected_files):
        snapshot.pop("status.json", None)
    assert files == expected_files


def test_run_without_step_checkpoints_is_rejected(run):
    for path in run.list_checkpoint_paths().values():
        path.unlink()
    assert_rejected_unchanged(run, "holds no step-N.safetensors")


def test_stage_without_step_checkpoints_is_rejected(staged_run):
    for path in staged_run.get_stage_directory("rl").list_checkpoint_paths().values():
        path.unlink()
    assert_rejected_unchanged(staged_run, "stages/rl has trained")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-8-sig"])
def test_unreadable_metrics_are_rejected(run, encoding):
    path = run.path / "metrics.jsonl"
    path.write_text(path.read_text(), encoding=encoding)
    assert_rejected_unchanged(run, r"line 1 of .*metrics\.jsonl")


def test_truncated_last_metrics_line_is_dropped(run):
    expected_rows = read_metrics(run.path)
    with (run.path / "metrics.jsonl").open("ab") as file:
        file.write(b'{"steps":99')
    resume_training(run.path, "stop.steps=20000")
    assert read_metrics(run.path)[: len(expected_rows)] == expected_rows


def test_missing_replay_is_reported(tmp_path, caplog):
    run_path = shutil.copytree(FIXTURE_RUNS_DIRECTORY / "format-1-connect4", tmp_path / "run")
    shutil.rmtree(run_path / "replay")
    assert resume_training(run_path, "stop.steps=41").counters.steps > 40
    assert "replay/ lacks 2 of the replay window's 2 records" in caplog.text


def test_damaged_checkpoints_are_renamed_and_kept(run):
    paths = list(run.list_checkpoint_paths().values())[-1], run.best_path
    for path in paths:
        path.write_bytes(b"damaged")
    resume_training(run.path)
    assert [Path(f"{path}.damaged.1").read_bytes() for path in paths] == [b"damaged"] * 2


def test_rejected_mirror_is_not_saved(staged_run, tmp_path):
    train_tabular(tmp_path / "other", f"mirror={tmp_path}/mirror")
    for stage in ((), ("stage=rl",)):
        assert_rejected_unchanged(staged_run, "another run", f"mirror={tmp_path}/mirror", *stage)


def test_stage_moves_back_if_its_replacement_cannot_start(staged_run, tmp_path):
    unreachable_redis = f"redis.url=unix://{tmp_path}/no.sock"
    assert_rejected_unchanged(staged_run, "Redis", "stage=rl", unreachable_redis)


def test_stage_of_mirrored_run_is_retrained(staged_run, tmp_path):
    resume_training(staged_run.path, "stop.steps=4000", f"mirror={tmp_path}/mirror")
    old_files = read_files(staged_run.get_stage_directory("rl").path)
    assert resume_training(staged_run.path, "stage=rl", "stop.steps=100").counters.incarnation == 1
    mirror = RunDirectory(tmp_path / "mirror")
    assert read_files(mirror.get_stage_directory("rl.1").path) == old_files
    assert read_files(mirror.path / "stages") == read_files(staged_run.path / "stages")
    assert (
        staged_run.load_player_checkpoint().weights.keys()
        == mirror.load_player_checkpoint().weights.keys()
    )


def test_other_records_are_rejected(staged_run, tmp_path):
    overrides = "stage=rollout", f"records={tmp_path}"
    assert_rejected_unchanged(staged_run, "cannot change records", *overrides)


def test_damaged_records_file_is_rejected(staged_run):
    staged_run.records_path.write_bytes(b"damaged")
    assert_rejected_unchanged(staged_run, r"records\.safetensors is damaged")


@pytest.mark.parametrize(
    ("override", "rerated_score"),
    [("evaluation.episodes=7", None), ("evaluation.opponent_simulations=7", -1.0)],
)
def test_worse_weights_never_replace_best(run, override, rerated_score, monkeypatch):
    best = run.load_best_checkpoint()

    def rate_newer_weights_lower(evaluator, weights=None):
        if weights is None:
            return None
        is_best = weights.version.steps == best.counters.steps
        return EvaluationResult(weights, {"greedy_return": -1.0 if is_best else -2.0}, 0.0)

    monkeypatch.setattr(Evaluator, "evaluate_weights", rate_newer_weights_lower)
    resume_training(run.path, "stop.steps=20000", override)
    assert read_metrics(run.path)[-1]["greedy_return"] == -2.0
    assert run.load_best_checkpoint().counters.steps == best.counters.steps
    assert run.load_best_checkpoint().score == (rerated_score or best.score)
