"""Connects to a Ray cluster, and queries its nodes and the other runs on it."""

import contextlib
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import ray

from randori.cluster.placement import ClusterResources
from randori.core.errors import RandoriError

MARKET_TYPE_LABEL = "ray.io/market-type"
NODE_ID_LABEL = "ray.io/node-id"
ACCELERATOR_TYPE_LABEL = "ray.io/accelerator-type"
SPOT_MARKET_TYPE = "spot"
NAMESPACE_PREFIX = "randori-"  # Of the Ray namespace of every run.
# Ray counts these as `GPU` too, but they do not run CUDA. Apple's are M1, M2-Pro and so on.
_NON_CUDA_ACCELERATOR_PATTERN = re.compile(r"M\d|Apple|AMD|Intel")


@contextlib.contextmanager
def connect_to_ray(address: str) -> Iterator[None]:
    """Connects this process to the Ray cluster at `address` for the duration of the block."""
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        message = " ".join(str(error).split())[:200]
        raise RandoriError(f"cannot connect to Ray at {address}: {message}") from error
    try:
        yield
    finally:
        ray.shutdown()


@dataclass(frozen=True)
class ClusterNode:
    """A machine in a Ray cluster."""

    id: str
    address: str
    cpu_count: float
    gpu_count: float  # CUDA devices only.
    is_spot: bool

    @classmethod
    def from_node_info(cls, node_info: dict[str, Any]) -> ClusterNode:
        """Converts an element of `ray.nodes()`."""
        resources = node_info["Resources"]
        labels = node_info["Labels"]
        is_cuda = not _NON_CUDA_ACCELERATOR_PATTERN.match(labels.get(ACCELERATOR_TYPE_LABEL, ""))
        return cls(
            id=node_info["NodeID"],
            address=node_info["NodeManagerAddress"],
            cpu_count=resources.get("CPU", 0),
            gpu_count=resources.get("GPU", 0) if is_cuda else 0,
            is_spot=labels.get(MARKET_TYPE_LABEL) == SPOT_MARKET_TYPE,
        )


def list_live_nodes() -> list[ClusterNode]:
    return [
        ClusterNode.from_node_info(node_info) for node_info in ray.nodes() if node_info["Alive"]
    ]


def get_current_node(nodes: list[ClusterNode]) -> ClusterNode:
    """Returns the element of `nodes` that this process runs on."""
    node_id = ray.get_runtime_context().get_node_id()
    return next(node for node in nodes if node.id == node_id)


def list_learner_nodes(nodes: list[ClusterNode]) -> list[ClusterNode]:
    """Returns the nodes that are not spot nodes, in order of preference for a CPU learner.

    The driver's node is first if it offers CPUs, since Redis runs there. The others follow by their
    number of CPUs.
    """
    driver_node = get_current_node(nodes)

    def get_priority(node: ClusterNode) -> tuple[bool, float, bool]:
        is_driver_node = node == driver_node
        return is_driver_node and node.cpu_count > 0, node.cpu_count, is_driver_node

    return sorted((node for node in nodes if not node.is_spot), key=get_priority, reverse=True)


def get_cluster_resources(
    nodes: list[ClusterNode], namespace: str, worker_count: int
) -> ClusterResources:
    """Returns the resources as seen by the run in `namespace`, which has `worker_count` workers."""
    actors: Any = ray.util.list_named_actors(all_namespaces=True)
    other_actors = [
        actor
        for actor in actors
        if actor["namespace"].startswith(NAMESPACE_PREFIX) and actor["namespace"] != namespace
    ]
    return ClusterResources(
        cpu_count=sum(node.cpu_count for node in nodes),
        free_cpu_count=ray.available_resources().get("CPU", 0),
        worker_count=worker_count,
        other_run_count=len({actor["namespace"] for actor in other_actors}),
        other_worker_count=sum(actor["name"].startswith("worker") for actor in other_actors),
    )
