"""Checks one node of a cluster, in a Ray task on that node."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from randori.cluster.doctor import installation, machine
from randori.cluster.doctor.gpu import check_gpu
from randori.cluster.doctor.results import Check, CheckResult, run_checks


@dataclass(frozen=True)
class ClusterDescription:
    """What the head tells each node about the cluster."""

    requirements: list[str]
    head_versions: dict[str, str]
    ports_by_host: dict[str, list[int]]
    redis_url: str | None  # None if the head could not start or find the server.
    redis_password: str | None = field(repr=False)


def _check_cluster_redis(url: str, password: str | None) -> str:
    from randori.cluster.doctor.redis_check import check_redis  # The node may lack redis-py.

    return check_redis(url, password)


def check_node(
    cluster: ClusterDescription, address: str, gpu_count: float, run_path: Path | None
) -> list[CheckResult]:
    """`run_path` is None unless the node is the head, which alone writes the run directory."""
    checks: dict[str, Check] = {
        "python": installation.check_python,
        "libraries": partial(
            installation.check_libraries, cluster.requirements, cluster.head_versions
        ),
        "gpu": partial(check_gpu, gpu_count),
        "disk": partial(machine.check_disks, run_path),
        "ports": partial(machine.check_peer_ports, cluster.ports_by_host),
    }
    if cluster.redis_url:
        checks["redis"] = partial(_check_cluster_redis, cluster.redis_url, cluster.redis_password)
    return run_checks(checks, address)
