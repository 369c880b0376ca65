"""Checks every node of a cluster, from a Ray job on its head."""

import contextlib
from collections.abc import Sequence

import ray

from randori.cluster.doctor.installation import get_library_versions
from randori.cluster.doctor.node import ClusterDescription, check_node
from randori.cluster.doctor.results import CheckResult, run_checks
from randori.cluster.doctor.settings import DoctorSettings
from randori.cluster.ray.nodes import (
    NODE_ID_LABEL,
    ClusterNode,
    connect_to_ray,
    get_current_node,
    list_live_nodes,
)
from randori.core.errors import RandoriError

NODE_TIMEOUT_SECONDS = 60


def _list_ray_ports() -> dict[str, list[int]]:
    """Returns the ports of each node's raylet and object store, by the node's address."""
    return {
        node["NodeManagerAddress"]: [node["NodeManagerPort"], node["ObjectManagerPort"]]
        for node in ray.nodes()
        if node["Alive"]
    }


def _get_node_results(
    node: ClusterNode, task: ray.ObjectRef[list[CheckResult]]
) -> list[CheckResult]:
    try:
        return ray.get(task, timeout=0)
    except ray.exceptions.GetTimeoutError:
        message = f"no response in {NODE_TIMEOUT_SECONDS} s; allow all TCP ports between the nodes"
    except ray.exceptions.RayError as error:
        last_line = str(error).strip().rpartition("\n")[2]
        message = f"cannot run a task ({last_line}); see the node's logs in the dashboard"
    return [CheckResult(node.address, "ray", "failed", message)]


def _check_nodes(
    cluster: ClusterDescription, nodes: Sequence[ClusterNode], settings: DoctorSettings
) -> list[CheckResult]:
    """Checks all `nodes` concurrently. The first one is the head."""
    remote_check = ray.remote(num_cpus=0, max_retries=0)(check_node)
    tasks = []
    for node in nodes:
        run_path = settings.run_path if node == nodes[0] else None
        check_on_node = remote_check.options(label_selector={NODE_ID_LABEL: node.id})
        tasks.append(check_on_node.remote(cluster, node.address, node.gpu_count, run_path))
    ray.wait(tasks, num_returns=len(tasks), timeout=NODE_TIMEOUT_SECONDS)
    return [
        result
        for node, task in zip(nodes, tasks, strict=True)
        for result in _get_node_results(node, task)
    ]


def check_cluster(settings: DoctorSettings, requirements: list[str]) -> list[CheckResult]:
    with connect_to_ray("auto"), contextlib.ExitStack() as exit_stack:
        nodes = list_live_nodes()
        head = get_current_node(nodes)
        nodes.sort(key=lambda node: (node != head, node.address))
        head_results = run_checks(settings.list_mirror_checks(), head.address)
        redis_url = redis_password = None
        try:
            redis_url, redis_password, _ = settings.open_redis(head.address, exit_stack)
        except (RandoriError, OSError) as error:
            head_results.append(CheckResult(head.address, "redis", "failed", str(error)))
        head_versions = get_library_versions(requirements)
        cluster = ClusterDescription(
            requirements, head_versions, _list_ray_ports(), redis_url, redis_password
        )
        return head_results + _check_nodes(cluster, nodes, settings)
