"""A run continues with correct counters when real processes die, stall or run out of space."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
import redis

from randori.cluster.ray.failures import ActorFailure, record_failure
from randori.cluster.redis.server import start_private_server
from randori.core.errors import RandoriError
from randori.replay.messages import ExperienceMessage, decode_message
from randori.replay.transport import RedisConnectionInfo, RedisTransport
from randori.runs.control import RunControl
from randori.runs.directory import RunDirectory
from randori.runs.metrics import read_metrics
from tests.helpers import (
    CLI_COMMAND,
    assert_one_line_error,
    resume_training,
    run_cli_subprocess,
    run_training,
    wait_until,
)
from tests.hosts import can_create_hosts

# The window holds every record, so that the counters can be checked against them.
FULL_WINDOW_OVERRIDES = ("env=tictactoe", "stop.minutes=10", "algorithm.learn.window.growth=1")
SHORT_RUN_OVERRIDES = ("env=tictactoe", "stop.steps=3000", "evaluation.episodes=2")
MALFORMED_RECORD = b"malformed"


def count_archived_experience(run_directory):
    """Returns the steps and episodes in the replay archive, which must have no duplicates."""
    records = [
        data
        for _, data in run_directory.replay_archive.read_messages(1)
        if data != MALFORMED_RECORD
    ]
    assert len(set(records)) == len(records)
    experiences = [decode_message(data, ExperienceMessage).experience for data in records]
    step_count = sum(experience.steps for experience in experiences)
    episode_count = sum(experience.episodes for experience in experiences)
    return step_count, episode_count


def stop_run(run):
    """Runs `randori stop`, checks for a clean exit, and returns the saved counters."""
    result = run_cli_subprocess("stop", run.run_directory.path, "--json")
    assert json.loads(result.stdout)["state"] == "stopped", result.stderr
    stderr = run.wait_for_exit()[1]
    assert run.driver.returncode == 0 and "Traceback" not in stderr, stderr
    steps = [row["steps"] for row in read_metrics(run.run_directory.path) if "episodes" in row]
    assert steps == sorted(set(steps))
    return run.run_directory.load_latest_checkpoint().counters


def test_killed_worker_and_learner_restart_without_losing_experience(launch):
    run = launch(*FULL_WINDOW_OVERRIDES, "ray.dashboard=false", "checkpoints.every_seconds=8")
    run.wait_for_progress()
    assert_one_line_error(
        run_cli_subprocess("resume", run.run_directory.path), "in use by a live run"
    )
    run.find_process("ray::WorkerActor").kill()
    run.wait_for_status(lambda status: status["restarts_by_role"] == {"worker": 1})
    wait_until(lambda: run.run_directory.load_latest_checkpoint().counters.steps)
    run.wait_for_progress()
    run.find_process("ray::LearnerActor").kill()
    status = run.wait_for_status(
        lambda status: all(worker["incarnation"] == 2 for worker in status["workers"])
    )
    assert status["restarts"] == 2

    status = json.loads(run_cli_subprocess("scale", run.run_directory.path, 1, "--json").stdout)
    assert len(status["workers"]) == 1
    run.wait_for_progress()
    counters = stop_run(run)
    assert count_archived_experience(run.run_directory) == (counters.steps, counters.episodes)
    # The updates for the last record may still be pending.
    assert 0 <= 2 * counters.steps // 256 - counters.updates <= 16
    assert run.run_directory.read_config()["workers"] == 1


def test_run_survives_suspended_full_and_restarted_redis(launch):
    overrides = "evaluation.gate.games=2", "checkpoints.every_seconds=3"
    run = launch(*FULL_WINDOW_OVERRIDES, *overrides, "ray.dashboard=false", "runtime=ray")
    run.wait_for_progress()
    server = run.find_process("-server 127.0.0.1")
    with Path(server.cwd(), "redis.conf").open() as file:
        config = dict(line.split()[:2] for line in file)
    url = f"redis://127.0.0.1:{config['port']}"
    password = config["requirepass"]
    client = redis.Redis.from_url(url, password=password)
    transport = RedisTransport(RedisConnectionInfo(url, run.run_directory.key_prefix, password))
    transport.push_record("other", 1, MALFORMED_RECORD, epoch=1)
    run.wait_for_status(lambda status: status["malformed_records"] == 1)

    server.suspend()
    time.sleep(11)  # Past the clients' timeout, so that they send their records again.
    server.resume()
    run.wait_for_progress()

    client.config_set("maxmemory", 1)
    run.wait_for_status(lambda status: "maxmemory" in str(status["problems"]))
    client.config_set("maxmemory", 0)
    run.wait_for_progress()
    assert run.wait_for_status(lambda status: not status["problems"])["restarts"] == 0
    earlier_counters = run.run_directory.load_latest_checkpoint().counters

    server.kill()
    run.wait_for_status(lambda status: status["incarnation"] == 2)
    assert run.wait_for_progress()["restarts_by_role"] == {"redis": 1}
    counters = stop_run(run)
    archived_step_count, _ = count_archived_experience(run.run_directory)
    assert earlier_counters.steps < archived_step_count <= counters.steps
    assert counters.malformed_records == 1
    record_numbers = [number for number, _ in run.run_directory.replay_archive.read_messages(1)]
    assert record_numbers[: earlier_counters.cursor] == list(range(1, earlier_counters.cursor + 1))


def test_run_finishes_when_replay_window_exceeds_redis_maxmemory(tmp_path, monkeypatch):
    with start_private_server() as server:
        client = redis.Redis.from_url(server.url, password=server.password)
        client.config_set("maxmemory", client.info("memory")["used_memory"] + 1_000_000)
        monkeypatch.setenv("RANDORI_REDIS_PASSWORD", server.password)
        overrides = (
            *FULL_WINDOW_OVERRIDES,
            "stop.steps=90000",
            "algorithm.learn.samples_per_step=0.1",
        )
        counters = run_training(tmp_path, *overrides, f"redis.url={server.url}").counters
        assert "errorstat_OOM" in client.info("errorstats") and not client.keys()
    assert counters.steps >= 90_000
    assert count_archived_experience(RunDirectory(tmp_path)) == (counters.steps, counters.episodes)


def test_run_resumes_after_driver_is_killed_during_checkpoint_write(launch):
    run = launch(*FULL_WINDOW_OVERRIDES, "runtime=inline", "checkpoints.every_seconds=0.01")
    run.wait_for_progress()

    def has_partial_checkpoint():
        return any(run.run_directory.path.glob("checkpoints/.*.partial"))

    def suspend_during_write():
        """Returns whether the driver is now suspended in the middle of a write."""
        if not has_partial_checkpoint():
            return False
        os.kill(run.driver.pid, signal.SIGSTOP)
        wait_until(lambda: psutil.Process(run.driver.pid).status() == psutil.STATUS_STOPPED)
        if has_partial_checkpoint():
            return True
        os.kill(run.driver.pid, signal.SIGCONT)
        return False

    while not suspend_during_write():
        assert run.driver.poll() is None
    run.driver.kill()
    run.wait_for_exit()
    status = json.loads(run_cli_subprocess("status", run.run_directory.path, "--json").stdout)
    assert status["state"] == "interrupted"
    assert status["steps"] == run.run_directory.load_latest_checkpoint().counters.steps
    counters = resume_training(
        run.run_directory.path, f"stop.steps={status['steps'] + 1000}"
    ).counters
    assert count_archived_experience(run.run_directory) == (counters.steps, counters.episodes)
    assert not any(run.run_directory.path.rglob("*.partial"))


@pytest.mark.skipif(not can_create_hosts(), reason="mounting a small disk needs root")
def test_full_disk_is_reported_and_run_resumes(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    overrides = (
        *FULL_WINDOW_OVERRIDES,
        "runtime=inline",
        "checkpoints.every_seconds=0.5",
        f"run_dir={disk}/run",
    )
    script = f"""
        mount -t tmpfs -o size=2m none {disk}
        {shlex.join([*CLI_COMMAND, "train", *overrides])}
        cp -r {disk}/run {tmp_path}
    """
    result = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script], capture_output=True, text=True
    )
    assert "No space left" in result.stderr.splitlines()[-1] and "Traceback" not in result.stderr
    step_count = RunDirectory(tmp_path / "run").load_latest_checkpoint().counters.steps
    counters = resume_training(tmp_path / "run", f"stop.steps={step_count + 1000}").counters
    assert counters.steps > step_count > 0


def test_only_consecutive_matching_failures_on_live_nodes_raise():
    failures = []
    for index in range(20):
        failures.append(ActorFailure("killed", death_node_id=f"lost {index}"))
        failures.append(ActorFailure("OSError" if index % 2 else "KeyError"))
    failures += [ActorFailure("IndexError: row 7"), ActorFailure("IndexError: row 12")]
    history = ()
    for failure in failures:
        history = record_failure("worker", history, failure, {"alive"})
    with pytest.raises(RandoriError, match="3 times in a row: IndexError: row 31"):
        record_failure("worker", history, ActorFailure("IndexError: row 31"), {"alive"})


@pytest.mark.parametrize("url_template", ["{}/copy", "memory://runs/{}"])
def test_run_resumes_from_mirror(url_template, tmp_path):
    mirror = f"mirror={url_template.format(tmp_path)}"
    run_directory = RunDirectory(tmp_path / "run")
    earlier_counters = run_training(
        run_directory.path, *SHORT_RUN_OVERRIDES, mirror, "algorithm.learn.window.growth=1"
    ).counters
    with pytest.raises(RandoriError, match="holds another run"):
        run_training(tmp_path / "other", *SHORT_RUN_OVERRIDES, mirror)
    run_directory.path.rename(tmp_path / "old")
    counters = resume_training(run_directory.path, mirror, "stop.steps=6000").counters
    assert counters.steps > earlier_counters.steps
    assert count_archived_experience(run_directory) == (counters.steps, counters.episodes)
    with pytest.raises(RandoriError, match="is ahead of"):
        resume_training(tmp_path / "old", "stop.steps=9000")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_run_connects_to_redis_with_tls_and_password_file(tmp_path):
    key_path = tmp_path / "key.pem"
    certificate_path = tmp_path / "certificate.pem"
    command = shlex.split("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -days 2")
    command += ["-addext", "subjectAltName=IP:127.0.0.1"]
    command += ["-keyout", key_path, "-out", certificate_path]
    subprocess.run(command, check=True, capture_output=True)
    with start_private_server() as server:
        client = redis.Redis.from_url(server.url, password=server.password)
        port = server.url.split(":")[-1]
        tls_files = "tls-cert-file", str(certificate_path), "tls-key-file", str(key_path)
        client.config_set("port", 0)
        client.config_set(*tls_files, "tls-auth-clients", "no", "tls-port", port)
        (tmp_path / "password").write_text(f"{server.password}\r\n")
        url = f"redis.url=rediss://127.0.0.1:{port}?ssl_ca_certs={certificate_path}"
        status = run_training(
            tmp_path / "run", *SHORT_RUN_OVERRIDES, url, f"redis.password_file={tmp_path}/password"
        )
    assert status.counters.steps >= 3000


def test_status_reads_finished_run_with_or_without_status_file(tictactoe_run, tmp_path):
    run_path = shutil.copytree(tictactoe_run, tmp_path / "run")
    for _ in range(2):
        status = json.loads(run_cli_subprocess("status", run_path, "--json").stdout)
        checkpoint = RunDirectory(run_path).load_latest_checkpoint()
        assert (status["state"], status["steps"]) == ("finished", checkpoint.counters.steps)
        assert status["weights_version"] == checkpoint.counters.updates
        (run_path / "status.json").unlink(missing_ok=True)
    assert not RunControl(run_path).is_live()
    assert_one_line_error(run_cli_subprocess("scale", run_path, 2), "not running")
    assert_one_line_error(run_cli_subprocess("status", tmp_path / "nowhere"), "not a run directory")


def test_run_resumes_after_driver_is_killed_before_first_checkpoint(launch):
    run = launch(*SHORT_RUN_OVERRIDES, "runtime=inline")
    wait_until((run.run_directory.path / "id").exists)
    run.driver.kill()
    run.wait_for_exit()
    assert not run.run_directory.has_checkpoints()
    assert resume_training(run.run_directory.path).counters.steps >= 3000
