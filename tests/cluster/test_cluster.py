"""Jobs on a real multi-host Ray cluster. The tests share one run, and depend on order."""

import json
import os
import shutil
import sys
import time
from pathlib import Path
from urllib.parse import quote

import pytest
import yaml

from randori.runs.control import RunControl
from randori.runs.directory import RunDirectory
from tests.browser import CHROMIUM_PATH
from tests.helpers import REPOSITORY, assert_one_line_error, wait_until
from tests.hosts import DASHBOARD_URL, HEAD_ADDRESS, HostNetwork, can_create_hosts

pytestmark = pytest.mark.skipif(not can_create_hosts(), reason="hosts need root and iproute2")

EXPERIMENT_YAML = """
algorithm: gumbel_zero
algorithm.play: {games: 32, record_steps: 128}
evaluation: {every_steps: 2000, episodes: 2, opponent_simulations: 10}
checkpoints: {every_seconds: 5}
ray.worker_gpus: 1.0  # None then fits beside the learner, so each CPU has exactly one worker.
"""


class SubmittedJob:
    """A training job on a cluster that starts with a head node and a spot node."""

    def __init__(self, network):
        self.network = network
        self.head = network.head
        self.spot_host = network.add_host()
        self.gpu_host = None  # A test adds it.
        self.head.start_ray("--num-cpus=1")
        self.spot_host.start_ray("--num-cpus=1", "--labels=ray.io/market-type=spot")
        (network.client.disk / "mine.yaml").write_text(EXPERIMENT_YAML)
        overrides = "experiment=mine.yaml", "run_dir=c4", "mirror=copy", "stop.minutes=20"
        self.id = network.run_remote_command("submit", "--no-wait", *overrides)["job"]
        self.run_directory = RunDirectory(self.head.disk / "randori/c4")

    def wait_for_status(self, predicate):
        def poll_status():
            status = RunControl(self.run_directory.path).read_status()
            assert status.get("state") != "failed", status
            return status if status and predicate(status) else None

        return wait_until(poll_status, 240)

    def wait_for_progress(self):
        step_count = self.wait_for_status(lambda status: status["state"] == "running")["steps"]
        return self.wait_for_status(lambda status: status["steps"] > step_count + 1000)

    def read_log(self):
        paths = self.head.disk.glob(f"ray/session_2*/logs/job-driver-{self.id}.log")
        return next(paths).read_text()


def get_active_worker_nodes(status):
    return {worker["node"] for worker in status["workers"] if worker["steps"]}


def get_command_line(process):
    return " ".join(process.info["cmdline"])


def list_redis_processes(host):
    return [process for process in host.list_processes() if process.name().endswith("-server")]


@pytest.fixture(scope="module")
def job():
    network = HostNetwork()
    try:
        yield SubmittedJob(network)
    finally:
        network.close()


def test_submitted_job_receives_experience_from_every_node(job):
    status = job.wait_for_status(
        lambda status: get_active_worker_nodes(status) == {HEAD_ADDRESS, job.spot_host.address}
    )
    assert status["learner"]["node"] == HEAD_ADDRESS
    assert job.run_directory.read_config()["algorithm"]["play"]["games"] == 32
    assert not (job.spot_host.disk / "randori").exists()


def test_learner_moves_to_added_gpu_node_and_restarts_there(job):
    job.gpu_host = job.network.add_host()
    job.gpu_host.start_ray("--num-cpus=1", "--num-gpus=1")
    status = job.wait_for_status(
        lambda status: len(get_active_worker_nodes(status)) == 3 and status["incarnation"] == 2
    )
    assert (status["learner"]["node"], status["restarts"]) == (job.gpu_host.address, 0)
    processes = job.gpu_host.list_processes()
    learner = next(
        process for process in processes if "ray::LearnerActor" in get_command_line(process)
    )
    learner.kill()
    status = job.wait_for_status(lambda status: status["incarnation"] == 3)
    assert (status["learner"]["node"], status["restarts"]) == (job.gpu_host.address, 1)
    assert "cannot use it" in job.read_log()


def test_node_resumes_after_network_partition(job):
    def count_spot_node_steps(status):
        workers = status["workers"]
        return sum(worker["steps"] for worker in workers if worker["node"] == job.spot_host.address)

    job.spot_host.set_link_state("down")
    time.sleep(4)
    previous_step_count = count_spot_node_steps(job.wait_for_progress())
    job.spot_host.set_link_state("up")
    job.wait_for_status(lambda status: count_spot_node_steps(status) > previous_step_count)


def test_training_continues_after_node_loss(job):
    job.spot_host.power_off()
    wait_until(lambda: "/2.0 CPU" in job.head.run_command("ray", "status").stdout)
    status = job.wait_for_status(lambda status: len(status["workers"]) == 2)
    assert get_active_worker_nodes(status) == {HEAD_ADDRESS, job.gpu_host.address}
    job.wait_for_progress()


def test_remote_scale_reports_unplaceable_workers(job):
    status = job.network.run_remote_command("scale", "c4", 5)
    assert "3 of 5 workers cannot be placed" in status["problems"][0]
    assert status["state"] == "running" and status["weights_version"] > 0
    assert status["bottleneck"]["side"] in ("learner", "workers") and status["replay"]["fill"] > 0
    wait_until(lambda: "{'CPU': 1.0}: 3+" in job.head.run_command("ray", "status").stdout, 30)
    RunControl(job.run_directory.path).request_scale("auto")


@pytest.mark.skipif(not shutil.which("prometheus"), reason="needs Prometheus")
def test_every_grafana_panel_gets_data_from_prometheus(job):
    client = job.network.client
    config = yaml.safe_load((REPOSITORY / "docker/prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "2s"
    scrape_config = config["scrape_configs"][0]
    scrape_config["authorization"]["credentials_file"] = f"{client.home_directory}/.ray/auth_token"
    metrics_port = scrape_config.pop("dns_sd_configs")[0]["port"]
    scrape_config["static_configs"] = [{"targets": [f"{HEAD_ADDRESS}:{metrics_port}"]}]
    (client.disk / "prometheus.yml").write_text(yaml.safe_dump(config))
    client.start_process(
        "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=metrics"
    )

    def query_prometheus(query):
        url = "http://127.0.0.1:9090/api/v1/query?query=" + quote(query.replace("$run", "c4"))
        script = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"
        reply = client.run_command(sys.executable, "-Sc", script, url, check=False).stdout
        return reply and json.loads(reply)["data"]["result"]

    dashboard = json.loads((REPOSITORY / "docker/grafana/dashboards/randori.json").read_text())
    for panel in dashboard["panels"]:
        wait_until(lambda panel=panel: query_prometheus(panel["targets"][0]["expr"]), 60)
    assert query_prometheus("ray_randori_nothing") == []


@pytest.mark.skipif(not CHROMIUM_PATH, reason="needs Chromium")
def test_ray_dashboard_shows_actor_names(job, tmp_path):
    screenshot_path = os.environ.get("RANDORI_DASHBOARD_PICTURE", tmp_path / "dashboard.png")
    script_path = REPOSITORY / "tests/dashboard_visit.py"
    arguments = f"{DASHBOARD_URL}/#/actors", "evaluator of c4", screenshot_path
    text = job.network.client.run_command(sys.executable, script_path, *arguments).stdout
    assert "LearnerActor" in text and "worker-0 of c4" in text


@pytest.mark.skipif(not CHROMIUM_PATH, reason="needs Chromium")
def test_ray_dashboard_shows_progress_on_pages_of_job_and_learner(job, tmp_path):
    client = job.network.client

    def visit_page(route, expected_text):
        arguments = f"{DASHBOARD_URL}/#/{route}", expected_text, tmp_path / "dashboard.png"
        script_path = REPOSITORY / "tests/dashboard_visit.py"
        return client.run_command(sys.executable, script_path, *arguments).stdout

    job.wait_for_progress()
    list_command = "ray", "list", "actors", "--format=json", f"--address={DASHBOARD_URL}"
    filters = "--filter=class_name=LearnerActor", "--filter=state=ALIVE"
    (learner,) = json.loads(client.run_command(*list_command, *filters).stdout)
    wait_until(lambda: "positions/s" in job.read_log())
    assert "positions/s" in visit_page(f"actors/{learner['actor_id']}", "budget used")
    assert "RUNNING" in visit_page(f"jobs/{job.id}", "positions/s")
    assert "budget used" not in job.read_log()  # Ray does not repeat the learner's lines.


def test_secrets_are_absent_from_logs_command_lines_and_run_directory(job):
    server = list_redis_processes(job.head)[0]
    with Path(server.cwd(), "redis.conf").open() as file:
        config = dict(line.split(maxsplit=1) for line in file)
    assert config["bind"].strip() == HEAD_ADDRESS
    processes = job.head.list_processes() + job.gpu_host.list_processes()
    texts = [get_command_line(process).encode() for process in processes]
    for host in job.network.hosts:
        for pattern in ("ray/session_2*/logs/**/*", "randori/**/*"):
            texts += [path.read_bytes() for path in host.disk.glob(pattern) if path.is_file()]
    for secret in (config["requirepass"].strip(), job.network.token):
        assert not any(secret.encode() in text for text in texts)


def test_ray_job_stop_saves_checkpoint_and_fetch_downloads_it(job):
    client = job.network.client
    step_count = job.wait_for_progress()["steps"]
    client.run_command("ray", "job", "stop", "--address", DASHBOARD_URL, job.id)
    status = job.network.run_remote_command("status", "c4")
    assert (status["state"], status["stopped_by"]) == ("stopped", "SIGTERM")
    saved_counters = job.run_directory.load_latest_checkpoint().counters
    assert saved_counters.steps >= step_count
    assert job.run_directory.replay_archive.get_last_sequence_number() == saved_counters.cursor
    assert "positions/s" in job.read_log()
    job.network.run_remote_command("fetch", "c4")
    assert RunDirectory(client.disk / "runs/c4").load_latest_checkpoint().counters == saved_counters
    wait_until(lambda: not list_redis_processes(job.head), 10)


def test_job_resumes_from_mirror_and_shares_cluster_with_another_job(job):
    client = job.network.client
    saved_counters = job.run_directory.load_latest_checkpoint().counters
    shutil.rmtree(job.run_directory.path)
    job.network.run_remote_command(
        "submit", "--no-wait", "--resume", "c4", "mirror=copy", "device=cpu"
    )
    assert job.wait_for_progress()["steps"] > saved_counters.steps

    command = "randori", "train", "algorithm=q_learning", "stop.steps=100000", "run_dir=lake"
    client.run_command(
        "ray", "job", "submit", "--address", DASHBOARD_URL, "--", *command, "device=cpu"
    )
    assert (
        RunDirectory(job.head.disk / "randori/lake").load_latest_checkpoint().counters.steps
        >= 100_000
    )
    status = job.network.run_remote_command("stop", "c4")
    assert (status["state"], status["stopped_by"]) == ("stopped", "randori stop")


def test_submit_uploads_user_defined_game(job):
    shutil.copy(REPOSITORY / "examples/dots_and_boxes.py", job.network.client.disk)
    overrides = "env=dots_and_boxes.py", "stop.steps=1000", "evaluation.episodes=2", "device=cpu"
    result = job.network.run_remote_command("submit", *overrides, "run_dir=dots")
    assert result["state"] == "succeeded"
    assert (
        RunDirectory(job.head.disk / "randori/dots").load_latest_checkpoint().counters.steps >= 1000
    )


def test_wrong_token_is_rejected(job):
    command = "randori", "status", "c4", "--address", DASHBOARD_URL
    result = job.network.client.run_command("env", "RAY_AUTH_TOKEN=x", *command, check=False)
    assert_one_line_error(result, "token")
