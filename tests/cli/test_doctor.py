"""`randori doctor` on this machine. tests/cluster/test_jobs.py runs it on a cluster."""

import json
import socket
import subprocess
import sys

import pytest
import redis

from randori.cluster.doctor import gpu, installation, machine
from randori.cluster.doctor.redis_check import check_redis
from randori.cluster.doctor.results import run_checks
from randori.cluster.redis.server import start_private_server
from tests.cli_runner import run_cli_in_process


@pytest.fixture(autouse=True)
def token_path(tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_AUTH_TOKEN", raising=False)
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", str(tmp_path / "token"))
    return tmp_path / "token"


def run_doctor(capsys, *overrides):
    """Returns the exit status, and the message of each check that failed."""
    exit_status = run_cli_in_process("doctor", "--json", *overrides)
    checks = json.loads(capsys.readouterr().out)["checks"]
    return exit_status, {
        row["check"]: row["message"] for row in checks if row["status"] == "failed"
    }


def describe_check(check, *arguments):
    (result,) = run_checks({"check": lambda: check(*arguments)})
    return f"{result.status}: {result.message}"


def install_metadata(directory, name, version, *requirements):
    lines = [f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {requirement}" for requirement in requirements]
    (directory / f"{name}-{version}.dist-info").mkdir()
    (directory / f"{name}-{version}.dist-info/METADATA").write_text("\n".join(lines))


def test_healthy_machine_passes_and_no_file_is_created(tmp_path, capsys):
    assert run_cli_in_process("doctor", f"run_dir={tmp_path}/run", f"mirror={tmp_path}/copy") == 0
    check_names = [line.split()[1] for line in capsys.readouterr().out.splitlines()]
    assert " ".join(check_names) == "python libraries gpu disk token ports redis mirror"
    assert not list(tmp_path.iterdir())


def test_every_fault_is_reported_with_its_hint(tmp_path, token_path, capsys):
    token_path.write_text("\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port_override = f"redis.port={listener.getsockname()[1]}"
        exit_status, failures = run_doctor(capsys, port_override, f"run_dir={token_path}/run")
    assert exit_status == 1 and failures.keys() == {"disk", "token", "ports", "redis"}
    assert failures["disk"].endswith("(Not a directory); set run_dir to another directory")
    assert "is empty; delete it" in failures["token"]
    assert failures["ports"].endswith("(Address already in use); set another redis.port")


def test_external_redis_needs_password(redis_server, tmp_path, capsys):
    url_override = f"redis.url={redis_server.url}"
    assert "rejected the password" in run_doctor(capsys, url_override)[1]["redis"]
    (tmp_path / "password").write_text(redis_server.password)
    assert run_doctor(capsys, url_override, f"redis.password_file={tmp_path}/password") == (0, {})


def test_redis_with_eviction_or_without_scripts_is_reported():
    with start_private_server() as server:
        client = redis.Redis.from_url(server.url, password=server.password)
        client.config_set("maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
        assert describe_check(check_redis, *server[:2]).startswith("warning: redis://")
        client.execute_command("ACL SETUSER default -@scripting")
        assert "rejected a command" in describe_check(check_redis, *server[:2])
        assert not client.keys()
    assert "cannot connect" in describe_check(check_redis, *server[:2])


def test_unknown_key_is_rejected():
    assert "did you mean 'redis.url'" in run_cli_in_process("doctor", "redis.ulr=redis://a")


def test_unreachable_cluster_is_a_failed_check(token_path):
    token_path.write_text("token")
    command = sys.executable, "-m", "randori", "doctor", "--address", "127.0.0.1:1"
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, "")
    assert result.stdout.startswith("failed   cluster    cannot connect to Ray at")


def test_missing_library_is_a_failed_check():
    script = "import sys, randori.cli.main as m; sys.modules['numba'] = None; m.main(['doctor'])"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, "")
    last_line = result.stdout.splitlines()[-1]
    assert last_line.startswith("failed   imports") and "numba" in last_line


@pytest.mark.parametrize(
    ("requirement", "head_version", "expected"),
    [
        ("upper>=2", "2.0", "ok"),
        ("upper>=2", "2.1", "warning: upper is 2.0, but 2.1 on the head"),
        ("upper>=3", "2.0", "failed: upper is 2.0+cpu, but Randori needs >=3"),
        ("upper[more]", "2.0", "failed: lower is 1.5, but upper needs <1"),
        ("absent-library", "2.0", "failed: absent-library is missing"),
    ],
)
def test_library_versions_are_checked(requirement, head_version, expected, tmp_path, monkeypatch):
    install_metadata(tmp_path, "upper", "2.0+cpu", "lower>=1", 'lower<1; extra == "more"')
    install_metadata(tmp_path, "lower", "1.5", "upper")
    monkeypatch.syspath_prepend(tmp_path)
    description = describe_check(
        installation.check_libraries, [requirement], {"upper": head_version}
    )
    assert description.startswith(expected)


def test_full_disk_and_readable_token_are_reported(token_path, monkeypatch):
    monkeypatch.setattr(machine, "MINIMUM_FREE_BYTES", 10**18)
    assert "GB free; delete files, or set run_dir" in describe_check(
        machine.check_disks, token_path
    )
    token_path.write_text("token")
    token_path.chmod(0o644)
    assert describe_check(machine.check_token_file).startswith("warning: every user can read")


def test_closed_peer_port_is_reported():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ports = {"127.0.0.1": [listener.getsockname()[1], 1]}
        description = describe_check(machine.check_peer_ports, ports)
    assert description.startswith(
        "failed: cannot connect to 1 of Ray's 2 ports, such as 127.0.0.1:1"
    )


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo 'Tesla T4, 535.183.01'", "failed: the driver is 535.183.01, but PyTorch's CUDA 13"),
        ("echo 'Tesla V100, 580.65.06'", "failed: PyTorch cannot run a kernel on 1 x Tesla V100"),
        ("echo 'Driver/library version mismatch'; exit 18", "failed: nvidia-smi failed (Driver/"),
        (None, "warning: an NVIDIA card is present, but not usable"),
    ],
)
def test_unusable_gpu_is_reported(script, expected, tmp_path, monkeypatch):
    """A script stands in for nvidia-smi, and a directory for the PCI bus."""
    (tmp_path / "device").mkdir()
    (tmp_path / "device/vendor").write_text("0x10de\n")
    (tmp_path / "device/class").write_text("0x030200\n")
    if script:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setattr("torch.version.cuda", "13.0")
    monkeypatch.setattr("randori.core.hardware.count_gpus", lambda: 0)
    monkeypatch.setattr(gpu, "PCI_DEVICES_DIRECTORY", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert describe_check(gpu.check_gpu).startswith(expected)
