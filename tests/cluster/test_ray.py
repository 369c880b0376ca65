"""The real command on real Ray and Redis: shutdown, clean-up and network isolation."""

import contextlib
import ipaddress
import json
import os
import pty
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from randori.cluster.ray.local import start_local_ray
from randori.runs.metrics import read_metrics
from tests.helpers import CLI_COMMAND, run_cli_subprocess

LONG_RUN_OVERRIDES = ("env=tictactoe", "stop.minutes=10", "checkpoints.every_seconds=600")


def test_run_listens_on_loopback_only_and_saves_after_two_sigints(launch):
    run = launch(*LONG_RUN_OVERRIDES, "workers=3")
    run.wait_until_training()
    endpoints = []
    for process in [psutil.Process(run.driver.pid), *run.list_live_descendants()]:
        with contextlib.suppress(psutil.NoSuchProcess):
            for connection in process.net_connections():
                endpoints += filter(None, [connection.laddr, connection.raddr])
    addresses = {
        ipaddress.ip_address(endpoint.ip.removeprefix("::ffff:")) for endpoint in endpoints
    }
    assert addresses and all(address.is_loopback for address in addresses)

    for _ in range(2):
        os.killpg(run.driver.pid, signal.SIGINT)
        time.sleep(0.1)
    stdout, stderr = run.wait_for_exit()
    assert (run.driver.returncode, json.loads(stdout)["stopped_by"]) == (130, "SIGINT")
    assert "dashboard: http://127.0.0.1:" in stderr and "Traceback" not in stderr
    run.assert_all_steps_saved()

    total_step_count = json.loads(stdout)["steps"] + 5000
    resumed = run_cli_subprocess(
        "resume", run.run_directory.path, f"stop.steps={total_step_count}", "ray.dashboard=false"
    )
    assert resumed.returncode == 0, resumed.stderr
    assert "Stopped by stop.steps" in resumed.stdout and "randori analyze" in resumed.stdout
    assert run.run_directory.load_latest_checkpoint().counters.steps >= total_step_count


def test_sigterm_saves_checkpoint_and_only_learner_loads_pytorch(launch):
    run = launch(*LONG_RUN_OVERRIDES, "ray.dashboard=false")
    run.wait_until_training()
    processes = (
        psutil.Process(run.driver.pid),
        run.find_process("WorkerActor"),
        run.find_process("LearnerActor"),
    )
    if sys.platform == "linux":
        has_torch = ["libtorch" in str(process.memory_maps()) for process in processes]
        assert has_torch == [False, False, True]
    os.killpg(run.driver.pid, signal.SIGTERM)
    assert json.loads(run.wait_for_exit()[0])["stopped_by"] == "SIGTERM"
    run.assert_all_steps_saved()


def test_closed_terminal_saves_checkpoint(launch):
    controller_fd, terminal_fd = pty.openpty()
    run = launch(*LONG_RUN_OVERRIDES, "ray.dashboard=false", stdout=terminal_fd, stderr=terminal_fd)
    os.close(terminal_fd)
    terminal_output = b""
    while b"policy loss" not in terminal_output:
        terminal_output += os.read(controller_fd, 4096)
    assert b"time left" in terminal_output and b"\x1b[" in terminal_output
    run.wait_until_training()
    os.close(controller_fd)
    os.killpg(run.driver.pid, signal.SIGHUP)
    run.wait_for_exit()
    run.assert_all_steps_saved()


def test_sigkill_leaves_no_process_and_preserves_kernel_cache(launch):
    run = launch(*LONG_RUN_OVERRIDES)
    run.wait_until_training()
    private_home = Path(run.find_process(start_local_ray.__module__).cmdline()[-2])
    assert private_home.is_dir() and not any(private_home.rglob("*.nbi"))  # Numba's cache.
    run.driver.kill()
    run.wait_for_exit()
    assert run.run_directory.load_latest_checkpoint() is not None


def test_stop_minutes_includes_start_up_time(launch):
    run = launch("env=Taxi-v4", "algorithm=q_learning", "stop.minutes=0.6", "ray.dashboard=false")
    output, errors = run.wait_for_exit()
    assert output, errors
    summary = json.loads(output)
    first_row = read_metrics(run.run_directory.path)[0]
    assert summary["stopped_by"] == "stop.minutes" and summary["seconds"] >= 36
    assert first_row["seconds"] > 2


@pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0 or not shutil.which("ip"),
    reason="a network namespace needs root and iproute2",
)
def test_run_sends_no_packet_to_other_hosts(tmp_path):
    """In an isolated namespace, the default route is a veth interface that counts packets."""
    train_command = [
        *CLI_COMMAND,
        "train",
        "env=tictactoe",
        "stop.steps=40000",
        f"run_dir={tmp_path}",
    ]
    statistics_command = "ip -json -stats link show out"
    script = f"""
        ip link set lo up
        ip link add out type veth peer name end
        ip link set out addrgenmode none arp off up
        ip link set end addrgenmode none up
        ip address add 192.0.2.1/24 dev out
        ip route add default dev out
        {shlex.join(train_command)} >&2
        {statistics_command}
        echo probe >/dev/udp/192.0.2.2/9
        {statistics_command}
    """
    result = subprocess.run(["unshare", "--net", "bash", "-ec", script], capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    packet_counts = [
        json.loads(line)[0]["stats64"]["tx"]["packets"] for line in result.stdout.splitlines()
    ]
    assert packet_counts == [0, 1]  # The probe shows that a packet would have been counted.
