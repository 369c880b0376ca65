"""Test hosts in Linux namespaces: each has a separate network, process table and disk.

No host has a route to an outside address.
"""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs
import psutil

from tests.helpers import REPOSITORY, wait_until

HEAD_ADDRESS = "198.51.100.1"
DASHBOARD_URL = f"http://{HEAD_ADDRESS}:8265"


def can_create_hosts():
    if sys.platform != "linux" or os.geteuid() != 0 or not shutil.which("ip"):
        return False
    command = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "true"]
    return subprocess.run(command, capture_output=True).returncode == 0


@contextlib.contextmanager
def isolate_network():
    """Moves this thread, and what it then starts, to a network namespace with only loopback."""
    with Path("/proc/thread-self/ns/net").open() as original_namespace:
        os.unshare(os.CLONE_NEWNET)
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            os.setns(original_namespace, os.CLONE_NEWNET)


class Host:
    """A simulated machine. Its `disk` directory is mounted at `home_directory` inside it.

    `home_directory` is the same path on every host, so hosts cannot share files through it.
    """

    def __init__(self, root_directory, number, token):
        self.address = f"198.51.100.{number}"
        self.link_name = f"to{number}"  # The end of its veth pair that is on the head's bridge.
        self.disk = root_directory / str(number)
        self.home_directory = root_directory / "disk"
        (self.disk / ".ray").mkdir(parents=True)
        (self.disk / ".ray/auth_token").write_text(token)
        # Without this file, Ray probes cloud metadata addresses.
        (self.disk / "ray_bootstrap_config.yaml").write_text("{}")
        self.environment = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(REPOSITORY),
            "HOME": str(self.home_directory),
            "XDG_CACHE_HOME": str(platformdirs.user_cache_path()),  # Shares the compiled kernels.
            "RAY_TMPDIR": str(self.home_directory),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",
            "RAY_health_check_period_ms": "1000",  # So that a lost node is detected in seconds.
            "RAY_health_check_timeout_ms": "3000",
            "RAY_health_check_failure_threshold": "6",
        }
        unshare = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
        # The script is process 1 of the host. It reaps orphans, and exits when its stdin closes.
        script = 'mount --bind "$0" "$1"; ip link set lo up; echo; read _'
        self._unshare_process = subprocess.Popen(
            [*unshare, "bash", "-ec", script, self.disk, self.home_directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._unshare_process.stdout.readline()
        self.pid = psutil.Process(self._unshare_process.pid).children()[0].pid

    def _build_command(self, *arguments):
        nsenter = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--pid"]
        return [*nsenter, "sh", "-c", 'cd && exec "$@"', "host", *map(str, arguments)]

    def run_command(self, *arguments, check=True):
        result = subprocess.run(
            self._build_command(*arguments),
            env=self.environment,
            input="",
            capture_output=True,
            text=True,
        )
        if check:
            assert result.returncode == 0, result.stdout + result.stderr
        return result

    def start_process(self, *arguments):
        return subprocess.Popen(
            self._build_command(*arguments),
            env=self.environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def start_ray(self, *options):
        if self.address == HEAD_ADDRESS:
            role_options = ["--head", f"--dashboard-host={HEAD_ADDRESS}"]
        else:
            role_options = [f"--address={HEAD_ADDRESS}:6379"]
        common_options = [
            f"--node-ip-address={self.address}",
            "--metrics-export-port=8080",
            "--object-store-memory=80000000",
        ]
        self.run_command("ray", "start", *role_options, *common_options, *options)

    def list_processes(self):
        """Returns the processes in this host's network namespace, with `info["cmdline"]` set."""
        namespace = Path(f"/proc/{self.pid}/ns/net").readlink()
        processes = []
        for process in psutil.process_iter(["cmdline"]):
            with contextlib.suppress(OSError):
                if Path(f"/proc/{process.pid}/ns/net").readlink() == namespace:
                    processes.append(process)
        return processes

    def set_link_state(self, state):
        self.run_command("ip", "link", "set", "eth0", state)

    def power_off(self):
        """Kills all processes of the host, unless it is already off."""
        if self._unshare_process.poll() is not None:
            return
        self._unshare_process.kill()
        self._unshare_process.communicate()
        wait_until(lambda: _has_exited(self.pid), 30)


def _has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class HostNetwork:
    """Hosts on one bridge, which is on `head`. `client` is the user's machine, outside Ray."""

    def __init__(self):
        # It is under /tmp, because the paths of Ray's sockets have a length limit.
        self._root_directory = Path(tempfile.mkdtemp(dir="/tmp"))
        (self._root_directory / "disk").mkdir()
        self.token = secrets.token_hex(32)
        self.hosts = []
        self.head = self.add_host()
        self.client = self.add_host()

    def add_host(self):
        host = Host(self._root_directory, len(self.hosts) + 1, self.token)
        self.hosts.append(host)
        if host.address == HEAD_ADDRESS:
            host.run_command("ip", "link", "add", "eth0", "type", "bridge")
        else:
            head_ip_link = ["nsenter", f"--target={self.head.pid}", "--net", "ip", "link"]
            peer = ["peer", "name", "eth0", "netns", str(host.pid)]
            subprocess.run(
                [*head_ip_link, "add", host.link_name, "type", "veth", *peer], check=True
            )
            subprocess.run(
                [*head_ip_link, "set", host.link_name, "master", "eth0", "up"], check=True
            )
        host.run_command("ip", "address", "add", f"{host.address}/24", "dev", "eth0")
        host.set_link_state("up")
        return host

    def run_remote_command(self, *arguments):
        """Runs `randori ARGUMENTS` on `client` against the cluster, and returns its JSON output."""
        result = self.client.run_command(
            "randori", *arguments, "--address", DASHBOARD_URL, "--json"
        )
        return json.loads(result.stdout)

    def close(self):
        for host in reversed(self.hosts):
            host.power_off()
        shutil.rmtree(self._root_directory)
