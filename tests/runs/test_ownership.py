"""A run modifies only the directory and mirror that it owns, and only the files it wrote."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from randori.core.errors import RandoriError
from randori.runs.checkpoint import Checkpoint
from randori.runs.directory import RunDirectory
from randori.runs.mirror import Mirror, MirrorStore
from randori.runs.ownership import OwnershipError
from tests.helpers import resume_training, run_training, wait_until
from tests.run_files import TABULAR_OVERRIDES, read_files, train_tabular

LONG_RUN_OVERRIDES = (*TABULAR_OVERRIDES, "stop.minutes=2", "checkpoints.every_seconds=0.01")


@pytest.fixture
def run_path(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def mirror_path(tmp_path):
    return tmp_path / "mirror"


@pytest.fixture
def mirrored_run(run_path, mirror_path):
    return train_tabular(run_path, f"mirror={mirror_path}").run_directory


def call_once_after_checkpoints(run_path, action):
    """Return a status callback that calls `action` once. The driver blocks while it runs."""
    pending_actions = [action]

    def on_status(status):
        if pending_actions and len(RunDirectory(run_path).list_checkpoint_paths()) >= 3:
            pending_actions.pop()()

    return on_status


def delete_visible_files(directory):
    for path in directory.glob("[!.]*"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def extend_run(path, *overrides):
    steps = RunDirectory(path).load_latest_checkpoint().counters.steps
    return resume_training(path, f"stop.steps={steps + 1}", *overrides)


@pytest.mark.parametrize("change", ["delete", "rename", "empty"])
def test_losing_live_directory_fails_run_and_keeps_mirror(change, run_path, mirror_path, tmp_path):
    mirrored_names = set()

    def lose_directory():
        newest_name = list(RunDirectory(run_path).list_checkpoint_paths().values())[-1].name
        wait_until((mirror_path / "checkpoints" / newest_name).exists)
        wait_until((mirror_path / "config.yaml").exists)
        mirrored_names.update(RunDirectory(mirror_path).list_files())
        if change == "rename":
            run_path.rename(tmp_path / "renamed")
        elif change == "delete":
            shutil.rmtree(run_path)
        else:
            delete_visible_files(run_path)

    on_status = call_once_after_checkpoints(run_path, lose_directory)
    with pytest.raises(OwnershipError, match="deleted, moved or replaced"):
        run_training(run_path, *LONG_RUN_OVERRIDES, f"mirror={mirror_path}", show=on_status)
    assert not read_files(run_path)
    assert {"id", "metrics.jsonl"} < mirrored_names <= RunDirectory(mirror_path).list_files().keys()
    steps = RunDirectory(mirror_path).load_latest_checkpoint().counters.steps
    overrides = [] if change == "rename" else [f"mirror={mirror_path}"]
    resumed_path = tmp_path / "renamed" if change == "rename" else run_path
    status = resume_training(resumed_path, f"stop.steps={steps + 1}", *overrides)
    assert (
        RunDirectory(mirror_path).load_latest_checkpoint().counters.steps
        == status.counters.steps
        > steps
    )


def test_suspended_run_leaves_new_run_at_its_path_unchanged(run_path):
    expected_files = {}

    def replace_run():
        shutil.rmtree(run_path)
        train_tabular(run_path)
        expected_files.update(read_files(run_path))

    with pytest.raises(OwnershipError):
        run_training(
            run_path, *LONG_RUN_OVERRIDES, show=call_once_after_checkpoints(run_path, replace_run)
        )
    assert read_files(run_path) == expected_files


def test_only_one_of_two_simultaneous_runs_claims_mirror(tmp_path, mirror_path, monkeypatch):
    barrier = threading.Barrier(2, timeout=30)
    list_names = MirrorStore.list_names

    def list_names_together(store):
        names = list_names(store)
        barrier.wait()
        return names

    def claim_mirror(name):
        run = RunDirectory(tmp_path / name)
        with run.acquire_lock() as ownership:
            try:
                with Mirror(MirrorStore(str(mirror_path)), run, ownership).claim_store():
                    barrier.wait()
                    return "claimed"
            except RandoriError as error:
                barrier.wait()
                return str(error)

    monkeypatch.setattr(MirrorStore, "list_names", list_names_together)
    with ThreadPoolExecutor(2) as executor:
        winner, loser = sorted(executor.map(claim_mirror, "ab"))
    assert winner == "claimed" and "holds another run" in loser


def test_mirror_is_reserved_before_first_copy_and_released_after_failed_start(
    tmp_path, run_path, mirror_path
):
    run = RunDirectory(run_path)
    override = f"mirror={mirror_path}"
    with (
        run.acquire_lock() as ownership,
        Mirror(MirrorStore(str(mirror_path)), run, ownership).claim_store(),
        pytest.raises(RandoriError, match="holds another run"),
    ):
        train_tabular(tmp_path / "other", override)
    assert train_tabular(tmp_path / "other", override).state == "finished"


def test_copied_run_cannot_claim_mirror_of_original(mirrored_run, mirror_path, tmp_path):
    copy_path = shutil.copytree(mirrored_run.path, tmp_path / "copy")
    expected_files = read_files(mirror_path)
    with pytest.raises(RandoriError, match=f"follows {mirrored_run.path}.*mirror=null"):
        extend_run(copy_path)
    assert extend_run(copy_path, "mirror=null").state == "finished"
    assert read_files(mirror_path) == expected_files
    assert extend_run(mirrored_run.path).state == "finished"


def test_live_run_stops_copying_once_restored_run_has_claimed_mirror(
    run_path, mirror_path, tmp_path, caplog
):
    expected_files = {}

    def restore_elsewhere():
        newest_name = list(RunDirectory(run_path).list_checkpoint_paths().values())[-1].name
        wait_until((mirror_path / "checkpoints" / newest_name).exists)
        wait_until((mirror_path / "config.yaml").exists)
        steps = RunDirectory(run_path).load_latest_checkpoint().counters.steps
        resume_training(tmp_path / "restored", f"mirror={mirror_path}", f"stop.steps={steps + 1}")
        expected_files.update(read_files(mirror_path))
        (run_path / ".stop").touch()

    on_status = call_once_after_checkpoints(run_path, restore_elsewhere)
    run_training(run_path, *LONG_RUN_OVERRIDES, f"mirror={mirror_path}", show=on_status)
    assert read_files(mirror_path) == expected_files
    assert "another copy of this run has claimed it" in caplog.text


def test_relative_mirror_is_independent_of_later_working_directory(
    run_path, mirror_path, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    train_tabular(run_path, "mirror=mirror")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    steps = extend_run(run_path).counters.steps
    assert RunDirectory(mirror_path).load_latest_checkpoint().counters.steps == steps

    run = RunDirectory(run_path)
    run.write_config(run.read_config() | {"mirror": "mirror"})  # As format 1 may store it.
    (mirror_path / ".owner").unlink()
    with pytest.raises(RandoriError, match="relative mirror"):
        extend_run(run_path)
    assert not any((tmp_path / "elsewhere").iterdir())
    monkeypatch.chdir(tmp_path)
    extend_run(run_path)
    assert run.read_config()["mirror"] == str(mirror_path)


def test_damaged_checkpoints_are_repaired_from_mirror(mirrored_run, mirror_path):
    extend_run(mirrored_run.path)
    oldest_path, _, newest_path = mirrored_run.list_checkpoint_paths().values()
    expected_tables = {}
    for path in (oldest_path, newest_path):
        expected_tables[path.name] = Checkpoint.load(path).weights["table"]
        path.write_bytes(path.read_bytes()[:100])
    assert resume_training(mirrored_run.path, "stop.steps=30000").counters.incarnation == 3
    for directory in (mirrored_run.path, mirror_path):
        for name, expected_table in expected_tables.items():
            table = Checkpoint.load(directory / "checkpoints" / name).weights["table"]
            assert np.array_equal(table, expected_table)


def test_mirror_deletes_only_files_that_run_removed(mirrored_run, mirror_path):
    user_names = "checkpoints/favourite.safetensors", "replay/5.records", "code/notes.py"
    for name in user_names:
        (mirror_path / name).parent.mkdir(exist_ok=True)
        (mirror_path / name).write_text("mine")
    (mirrored_run.path / "checkpoints/favourite.safetensors").write_text("another")
    for _ in range(3):
        extend_run(mirrored_run.path, "checkpoints.recent=2", "checkpoints.history=0")
    assert [(mirror_path / name).read_text() for name in user_names] == ["mine"] * 3
    mirrored_steps = RunDirectory(mirror_path).list_checkpoint_paths().keys()
    assert (
        mirrored_steps == mirrored_run.list_checkpoint_paths().keys() and len(mirrored_steps) == 2
    )


@pytest.mark.parametrize("name", ["id", "metrics.jsonl", "code/game.py"])
def test_user_files_are_not_overwritten_by_mirror_or_restore(
    name, mirrored_run, mirror_path, tmp_path
):
    user_directory = tmp_path / "mine"
    (user_directory / name).parent.mkdir(parents=True)
    (user_directory / name).write_text("mine")
    with pytest.raises(RandoriError, match="set mirror to an empty directory"):
        train_tabular(tmp_path / "other", f"mirror={user_directory}")
    with pytest.raises(RandoriError, match="into a new directory"):
        resume_training(user_directory, f"mirror={mirror_path}", "stop.steps=20000")
    assert read_files(user_directory) == {name: b"mine"}


def test_restored_run_resumes_after_rejected_first_attempt(mirrored_run, mirror_path, tmp_path):
    with pytest.raises(RandoriError, match="used its budget"):
        resume_training(tmp_path / "restored", f"mirror={mirror_path}")
    assert extend_run(tmp_path / "restored").state == "finished"
