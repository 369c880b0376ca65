"""own-machines.yaml, from `ray up` to `ray down`. The tests share one cluster, and depend on order.

They take minutes, and run only if RANDORI_TEST_IMAGE names an image in Podman's store that was
built from docker/Dockerfile. Every host has its own network and process namespaces, so that the
launcher's commands can reach no other process.
"""

import json
import os

import pytest
import yaml

from randori.runs.directory import RunDirectory
from tests.container_hosts import boot_container_host, has_required_programs
from tests.helpers import REPOSITORY, wait_until
from tests.hosts import HEAD_ADDRESS, HostNetwork, can_create_hosts

IMAGE_NAME = os.environ.get("RANDORI_TEST_IMAGE")
TUNNEL_URL = "http://127.0.0.1:8265"
LAUNCHER_ARGUMENTS = ("cluster.yaml", "--yes")

pytestmark = pytest.mark.skipif(
    not (IMAGE_NAME and has_required_programs() and can_create_hosts()),
    reason="needs RANDORI_TEST_IMAGE, Podman, Docker's client, sshd, rsync, root and iproute2",
)


class LaunchedCluster:
    """A head, a worker, and the user's machine with the edited launcher file."""

    def __init__(self, network):
        self.client = network.client
        self.hosts = [network.head, network.add_host()]
        self.addresses = {host.address for host in self.hosts}
        (self.client.disk / ".ray/auth_token").chmod(0o600)
        key_path = self.client.disk / ".ssh/randori"
        key_path.parent.mkdir()
        self.client.run_command("ssh-keygen", "-t", "ed25519", "-N", "", "-f", key_path)
        for host in self.hosts:
            boot_container_host(host, key_path.with_suffix(".pub").read_text())
        config = yaml.safe_load((REPOSITORY / "cluster/launch/own-machines.yaml").read_text())
        config["provider"] |= {"head_ip": HEAD_ADDRESS, "worker_ips": [self.hosts[1].address]}
        config["auth"]["ssh_private_key"] = str(key_path)  # ssh ignores HOME when it expands `~`.
        config["docker"] |= {"image": IMAGE_NAME, "pull_before_run": False}
        (self.client.disk / "cluster.yaml").write_text(yaml.safe_dump(config))

    def list_raylet_pids(self):
        processes = [process for host in self.hosts for process in host.list_processes()]
        return {
            process.pid
            for process in processes
            if "".join(process.info["cmdline"][:1]).endswith("/raylet")
        }

    def wait_for_nodes(self):
        script = "import ray; ray.init('auto'); print(sum(node['Alive'] for node in ray.nodes()))"
        command = "docker", "exec", "randori", "python", "-c", script
        wait_until(lambda: len(self.list_raylet_pids()) == 2)
        wait_until(lambda: self.hosts[0].run_command(*command).stdout.strip() == "2")

    def run_ray_up(self):
        self.client.run_command("ray", "up", *LAUNCHER_ARGUMENTS, "--no-config-cache")

    def run_remote_command(self, *arguments):
        result = self.client.run_command("randori", *arguments, "--address", TUNNEL_URL, "--json")
        return json.loads(result.stdout)


@pytest.fixture(scope="module")
def cluster():
    network = HostNetwork()
    try:
        yield LaunchedCluster(network)
    finally:
        network.close()


def test_ray_up_starts_every_node_without_root(cluster):
    cluster.run_ray_up()
    cluster.wait_for_nodes()
    for host in cluster.hosts:
        assert host.run_command("docker", "exec", "randori", "id", "-u").stdout == "1000\n"


def test_doctor_passes_through_tunnel(cluster):
    client = cluster.client
    client.start_process("ray", "dashboard", "cluster.yaml", "--no-config-cache")
    wait_until(lambda: ":8265" in client.run_command("ss", "--listening", "-nt").stdout)
    checks = cluster.run_remote_command("doctor")["checks"]
    assert {check["status"] for check in checks} == {"ok"}
    assert {check["node"] for check in checks} == {None, *cluster.addresses}


def test_run_is_submitted_scaled_stopped_and_fetched(cluster):
    def get_active_worker_nodes():
        command = "randori", "status", "lake", "--address", TUNNEL_URL, "--json"
        output = cluster.client.run_command(*command, check=False).stdout
        workers = json.loads(output)["workers"] if output else []
        return {worker["node"] for worker in workers if worker["steps"]}

    overrides = "algorithm=q_learning", "run_dir=lake", "workers=1", "stop.minutes=10"
    cluster.run_remote_command("submit", "--no-wait", *overrides)
    wait_until(get_active_worker_nodes)
    cluster.run_remote_command("scale", "lake", "auto")
    wait_until(lambda: get_active_worker_nodes() == cluster.addresses)
    status = cluster.run_remote_command("stop", "lake")
    cluster.run_remote_command("fetch", "lake")
    checkpoint = RunDirectory(cluster.client.disk / "runs/lake").load_latest_checkpoint()
    assert checkpoint.counters.steps == status["steps"] > 0


def test_second_ray_up_replaces_ray_on_every_node(cluster):
    old_pids = cluster.list_raylet_pids()
    cluster.run_ray_up()
    wait_until(lambda: old_pids.isdisjoint(cluster.list_raylet_pids()))
    cluster.wait_for_nodes()


def test_ray_down_removes_containers_and_retains_runs(cluster):
    cluster.client.run_command("ray", "down", *LAUNCHER_ARGUMENTS)
    wait_until(lambda: not cluster.list_raylet_pids(), 30)
    for host in cluster.hosts:
        assert host.run_command("docker", "ps", "--quiet").stdout == ""
    command = "docker", "run", "--rm", "--net=host", "--volume=randori-runs:/data", IMAGE_NAME
    assert "step-" in cluster.hosts[0].run_command(*command, "ls", "/data/lake/checkpoints").stdout
