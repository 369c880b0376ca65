"""A command replaces only a regular file of the format that it writes, and reports write errors."""

import json
import os
import resource
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.cli_runner import run_cli_in_process
from tests.helpers import CLI_COMMAND, FIXTURE_RUNS_DIRECTORY, run_cli_subprocess

WRITERS = {"npz": ("export", "run", "--npz"), "html": ("report", "run", "-o")}
TRAIN_COMMAND = [
    *(*CLI_COMMAND, "train", "algorithm=q_learning", "env=FrozenLake-v1", "runtime=inline"),
    *("stop.steps=1000", "run_dir=run", "--json"),
]


@pytest.fixture
def run_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(FIXTURE_RUNS_DIRECTORY / "format-1-q_learning", tmp_path / "run")


def read_file_versions(root):
    return {path: (path.lstat().st_ino, path.lstat().st_mtime_ns) for path in root.rglob("*")}


@pytest.mark.parametrize("writer", [*WRITERS.values(), ("export", "run", "--onnx")])
@pytest.mark.parametrize(
    ("destination", "reason"),
    [
        ("run/metrics.jsonl", "is part of the run"),
        ("run/checkpoints/best.safetensors", "is part of the run"),
        ("linked_checkpoints/step-000000009999.safetensors", "is part of the run"),
        ("checkpoint_copy", "exists and is not a"),
        ("notes.txt", "exists and is not a"),
        ("link", "is a symbolic link"),
        ("fifo", "is not a regular file"),
        (".", "is a directory"),
        ("", "is a directory"),
    ],
)
def test_invalid_destination_is_rejected_and_no_file_changes(
    run_directory, writer, destination, reason
):
    shutil.copy("run/checkpoints/best.safetensors", "checkpoint_copy")
    Path("notes.txt").write_text("Notes")
    Path("link").symlink_to("missing")
    Path("linked_checkpoints").symlink_to("run/checkpoints")
    os.mkfifo("fifo")
    expected_versions = read_file_versions(run_directory.parent)
    assert reason in run_cli_in_process(*writer, destination)
    assert read_file_versions(run_directory.parent) == expected_versions


@pytest.mark.parametrize("suffix", WRITERS)
def test_empty_file_and_earlier_output_are_replaced(run_directory, suffix):
    path = run_directory / f"output.{suffix}"
    path.touch()
    for _ in range(2):
        previous_inode = path.stat().st_ino
        assert run_cli_in_process(*WRITERS[suffix], path) == 0
        assert path.stat().st_size and path.stat().st_ino != previous_inode


def test_earlier_onnx_export_is_replaced(tmp_path):
    run_directory = FIXTURE_RUNS_DIRECTORY / "format-1-dqn"
    for _ in range(2):
        assert run_cli_in_process("export", run_directory, "--onnx", tmp_path / "model") == 0


def test_match_prints_its_score_when_sgf_files_cannot_be_written(tmp_path):
    arguments = "match", "random", "random", "--env", "go5", "--games", 2, "--json"
    assert run_cli_in_process(*arguments) == 0  # Fills Numba's cache, which the limit would block.
    result = run_cli_subprocess(
        *arguments,
        *("--sgf", tmp_path),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20)),
    )
    summary = json.loads(result.stdout)
    assert summary["wins"] + summary["draws"] + summary["losses"] == 2
    assert result.returncode == 1 and "cannot write" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_train_fails_when_its_result_cannot_be_written(tmp_path, unbuffered):
    with Path("/dev/full").open("w") as full_device:
        result = subprocess.run(
            TRAIN_COMMAND,
            stdout=full_device,
            stderr=subprocess.PIPE,
            text=True,
            cwd=tmp_path,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
        )
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1] == "randori: [Errno 28] No space left on device"
    assert list(tmp_path.glob("run/checkpoints/step-*"))


def test_train_succeeds_with_closed_standard_streams(tmp_path):
    command = ["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *TRAIN_COMMAND]
    assert subprocess.run(command, cwd=tmp_path).returncode == 0
    assert (tmp_path / "run/metrics.jsonl").read_text()
