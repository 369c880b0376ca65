"""`submit`, `fetch` and `doctor` on a real cluster with faults. The tests depend on order."""

import json
import os
import sys

import pytest

from randori.cluster.ray.jobs import RESPONSE_PREFIX
from randori.runs.directory import RunDirectory
from randori.runs.metrics import read_metrics
from tests.helpers import REPOSITORY, assert_one_line_error, wait_until
from tests.hosts import DASHBOARD_URL, HEAD_ADDRESS, HostNetwork, can_create_hosts

pytestmark = pytest.mark.skipif(not can_create_hosts(), reason="hosts need root and iproute2")

PROXY_PORT = 8000
BLOCKED_PORT = 7000


@pytest.fixture(scope="module")
def network():
    """The first `python` on the head's PATH fails. The other node has an old library and no GPU."""
    host_network = HostNetwork()
    try:
        head = host_network.head
        (head.disk / "python").symlink_to("/bin/false")
        head.environment["PATH"] = f"{head.home_directory}:{head.environment['PATH']}"
        head.start_ray("--num-cpus=1")
        node = host_network.add_host()
        (node.disk / "choix-0.1.dist-info").mkdir()
        (node.disk / "choix-0.1.dist-info/METADATA").write_text("Name: choix\nVersion: 0.1\n")
        node.environment["PYTHONPATH"] += f":{node.home_directory}"
        node.start_ray("--num-cpus=1", "--num-gpus=1")
        yield host_network
    finally:
        host_network.close()


def test_doctor_reports_faults_of_each_node(network):
    node = network.hosts[-1]
    node.run_command("ip", "rule", "add", "ipproto", "tcp", "dport", BLOCKED_PORT, "prohibit")
    command = "randori", "doctor", f"redis.port={BLOCKED_PORT}", "--address", DASHBOARD_URL
    result = network.client.run_command(*command, "--json", check=False)
    assert result.returncode == 1, result.stderr
    checks = {(row["node"], row["check"]): row for row in json.loads(result.stdout)["checks"]}
    failures = {key: row["message"] for key, row in checks.items() if row["status"] != "ok"}
    assert failures.keys() == {(node.address, name) for name in ("libraries", "gpu", "redis")}
    assert "choix is 0.1, but Randori needs >=" in failures[node.address, "libraries"]
    assert "Ray lists 1 GPU" in failures[node.address, "gpu"]
    assert f"{HEAD_ADDRESS}:{BLOCKED_PORT}" in failures[node.address, "redis"]
    assert {(None, "token"), (HEAD_ADDRESS, "redis"), (node.address, "ports")} < checks.keys()


def test_submit_follows_log_when_proxy_rejects_websocket(network):
    client = network.client
    client.start_process(
        sys.executable, REPOSITORY / "tests/http_proxy.py", PROXY_PORT, DASHBOARD_URL
    )
    wait_until(lambda: f":{PROXY_PORT}" in client.run_command("ss", "-lnt").stdout, 30)
    overrides = "algorithm=q_learning", "stop.steps=2000", "runtime=inline", "run_dir=lake"
    result = client.run_command(
        "randori", "submit", "--address", f"127.0.0.1:{PROXY_PORT}", *overrides
    )
    assert "succeeded" in result.stdout
    assert result.stderr.count("Saved in") == 1


def test_fetch_leaves_no_archive_in_logs_of_head(network):
    network.run_remote_command("fetch", "lake")
    checkpoint = RunDirectory(network.client.disk / "runs/lake").load_latest_checkpoint()
    assert checkpoint.counters.steps >= 2000
    log_paths = list(network.head.disk.glob("ray/session_2*/logs/**/*.*"))
    assert any(path.name.startswith("job-driver-fetch") for path in log_paths)
    assert not any(RESPONSE_PREFIX.encode() in path.read_bytes() for path in log_paths)


def test_error_on_head_is_reported_in_one_line(network):
    command = "randori", "fetch", "missing", "--address", DASHBOARD_URL
    result = network.client.run_command(*command, check=False)
    assert_one_line_error(result, "on the cluster: ", "missing is not a run directory")


@pytest.mark.skipif("RANDORI_SLOW_TESTS" not in os.environ, reason="needs RANDORI_SLOW_TESTS")
def test_alphago_stages_train_in_a_job(network):
    client = network.client
    match_options = "--env", "go5", "--games", 100, "--sgf", "games"
    client.run_command("randori", "match", "mcts:100", "mcts:100", *match_options)
    overrides = (
        *("algorithm=alphago", "env=go5", "records=games", "run_dir=alphago", "device=cpu"),
        *("network.blocks=1", "network.channels=16", "stop.steps=30000", "workers=2"),
        *("stages.rl.algorithm.exam_games=10", "stages.value.algorithm.exam_games=100"),
    )
    assert network.run_remote_command("submit", *overrides)["state"] == "succeeded"
    network.run_remote_command("fetch", "alphago")
    run_directory = RunDirectory(client.disk / "runs/alphago")
    metrics = {}
    for stage_name in ("sl", "rollout", "rl", "value"):
        stage_directory = run_directory.get_stage_directory(stage_name)
        assert stage_directory.load_latest_checkpoint().counters.updates > 0
        metrics[stage_name] = read_metrics(stage_directory.path)[-1]
    assert metrics["sl"]["accuracy"] > 0.15
    assert metrics["value"]["held_out_error"] < metrics["value"]["constant_error"]
    match_options = "--games", 10, "--simulations", 20, "--json"
    result = client.run_command("randori", "match", "runs/alphago", "random", *match_options)
    assert json.loads(result.stdout)["wins"] > 5
