"""The launcher, Kubernetes and Docker files, validated offline by their standard tools."""

import json
import os
import shlex
import shutil
import subprocess

import psutil
import pytest
import yaml

from randori.cluster.placement import ClusterResources
from tests.helpers import REPOSITORY, assert_one_line_error, compose_config, run_cli_subprocess

LAUNCH_DIRECTORY = REPOSITORY / "cluster/launch"
DOCKER_DIRECTORY = REPOSITORY / "docker"


@pytest.mark.parametrize("name", ["own-machines", "aws"])
def test_launcher_files_pass_ray_validation(name):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((LAUNCH_DIRECTORY / f"{name}.yaml").read_text()))
    validate_config(config)
    assert config["setup_commands"] == []
    with pytest.raises(Exception, match="max_worker"):
        validate_config(config | {"max_worker": 1})


@pytest.mark.parametrize("name", ["own-machines", "aws"])
def test_launcher_files_share_token_with_user_of_image(name, tmp_path):
    from ray.autoscaler.sdk import get_docker_host_mount_location

    config = yaml.safe_load((LAUNCH_DIRECTORY / f"{name}.yaml").read_text())
    token_path = tmp_path / "~/.ray/auth_token"
    token_path.parent.mkdir(parents=True)
    token_path.touch(0o600)
    mount_location = get_docker_host_mount_location(config["cluster_name"])
    (command,) = config["initialization_commands"]
    assert mount_location in command
    subprocess.run(["bash", "-c", command.replace(mount_location, str(tmp_path))], check=True)
    assert (token_path.stat().st_mode & 0o777, token_path.stat().st_gid) == (0o640, os.getgid())
    assert "--group-add=$(id -g)" in config["docker"]["run_options"]


def test_aws_nodes_are_valid_ec2_requests():
    botocore_session = pytest.importorskip("botocore.session")
    from botocore.validate import validate_parameters

    ec2_model = botocore_session.get_session().get_service_model("ec2")
    config = yaml.safe_load((LAUNCH_DIRECTORY / "aws.yaml").read_text())
    for node_type in config["available_node_types"].values():
        request = node_type["node_config"] | {"MinCount": 1, "MaxCount": 1}
        validate_parameters(request, ec2_model.operation_model("RunInstances").input_shape)
        assert request["InstanceType"] in ec2_model.shape_for("InstanceType").enum
        assert "ImageId" in request


@pytest.mark.skipif(not shutil.which("setsid"), reason="needs setsid")
def test_replace_ray_kills_only_processes_of_previous_call(tmp_path):
    def start_daemon(*prefix):
        command = [*prefix, "sh", "-c", "sleep 60 >/dev/null & echo $!"]
        output = subprocess.check_output(command, env=os.environ | {"TMPDIR": str(tmp_path)})
        return psutil.Process(int(output))

    script_path = DOCKER_DIRECTORY / "replace-ray"
    daemons = [start_daemon(), start_daemon(script_path), start_daemon(script_path)]
    try:
        assert [daemon.is_running() for daemon in daemons] == [True, False, True]
    finally:
        for daemon in filter(psutil.Process.is_running, daemons):
            daemon.kill()


def test_rayjob_is_valid_for_ray_autoscaler_and_kubernetes():
    import kubernetes_validate
    from ray.autoscaler._private.kuberay import autoscaling_config

    volume_claim, job = yaml.safe_load_all((LAUNCH_DIRECTORY / "rayjob.yaml").read_text())
    assert job["spec"]["ttlSecondsAfterFinished"] >= 3600  # The time for `randori fetch`.
    spec = job["spec"]["rayClusterSpec"]
    cluster = {"metadata": {"name": "a", "namespace": "b"}, "spec": spec}
    autoscaler_config = autoscaling_config._derive_autoscaling_config_from_ray_cr(cluster)
    node_types = autoscaler_config["available_node_types"]
    assert node_types["headgroup"]["resources"]["GPU"] == 1
    assert node_types["spot"]["labels"] == {"ray.io/market-type": "spot"}
    groups = spec["headGroupSpec"], *spec["workerGroupSpecs"]
    pod_header = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}
    pods = [pod_header | group["template"] for group in groups]
    for resource in (volume_claim, *pods):
        kubernetes_validate.validate(resource, "1.33", strict=True)
    script = shlex.split(job["spec"]["entrypoint"])[-1]
    overrides = script.partition("randori train")[2].partition(";")[0].split()
    assert compose_config(*overrides).workers == 64


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs Docker Compose")
def test_compose_file_is_valid_and_publishes_on_loopback_only():
    secrets = {"RAY_AUTH_TOKEN": "hunter2", "RANDORI_REDIS_PASSWORD": "hunter2"}
    command = [
        "docker-compose",
        "--file",
        DOCKER_DIRECTORY / "compose.yaml",
        "config",
        "--format",
        "json",
    ]
    text = subprocess.check_output(command, env=os.environ | secrets, text=True)
    services = json.loads(text)["services"]
    assert set(services) == {"head", "worker", "redis", "prometheus", "grafana"}
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 3
    assert "hunter2" not in json.dumps(services)


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")
def test_promtool_accepts_prometheus_config():
    command = ["promtool", "check", "config", "--syntax-only", DOCKER_DIRECTORY / "prometheus.yml"]
    assert subprocess.run(command, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("free_cpu_count", "worker_count", "other_run_count", "other_worker_count", "expected"),
    [(10, 0, 0, 0, 10), (3, 0, 0, 0, 3), (0, 0, 1, 10, 5), (0, 10, 1, 5, 5), (0, 10, 1, 1, 9)],
)
def test_auto_worker_count_shares_cluster_with_other_runs(
    free_cpu_count, worker_count, other_run_count, other_worker_count, expected
):
    cpu_count = 10
    resources = ClusterResources(
        cpu_count, free_cpu_count, worker_count, other_run_count, other_worker_count
    )
    assert resources.resolve_worker_count("auto") == expected


@pytest.mark.parametrize("override", ["redis.url=redis://:hunter2@a", "mirror=s3://a:hunter2@b/c"])
@pytest.mark.parametrize("resume_arguments", [(), ("--resume", "run")])
def test_submit_rejects_password_in_url_without_printing_it(override, resume_arguments):
    result = run_cli_subprocess(
        "submit", "--address", "http://127.0.0.1:1", *resume_arguments, override
    )
    assert_one_line_error(result, "take the")
    assert "hunter2" not in result.stderr
