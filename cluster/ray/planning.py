"""Computes how many Ray actors a run should have on the current nodes."""

from typing import NamedTuple

from randori.cluster.placement import GpuPlan, count_local_workers, plan_cpu_learner, plan_gpus
from randori.cluster.ray.nodes import (
    ClusterNode,
    get_cluster_resources,
    list_learner_nodes,
    list_live_nodes,
)
from randori.core.hardware import count_gpus
from randori.runs.config import Config, WorkerCount


class ActorPlan(NamedTuple):
    """The number of workers, and the GPU fractions of all actors, for a run on `nodes`."""

    nodes: list[ClusterNode]
    gpu_plan: GpuPlan
    worker_count: int

    @property
    def gpu_worker_count(self) -> int:
        return min(self.worker_count, self.gpu_plan.max_worker_count)

    @property
    def cpu_worker_count(self) -> int:
        return self.worker_count - self.gpu_worker_count


class LearnerPlacement(NamedTuple):
    """Where the ranks of the learner run, and what each of them uses."""

    node_ids: list[str | None]  # For each rank. None is any node that is not a spot node.
    gpu_fraction: float = 0
    thread_count: int | None = None  # If None, `learner_share` of the rank's node.


def place_learner(config: Config, plan: ActorPlan) -> LearnerPlacement:
    if gpu_fraction := plan.gpu_plan.learner_fraction:
        return LearnerPlacement([None] * plan.gpu_plan.learner_count, gpu_fraction)
    nodes = list_learner_nodes(plan.nodes)
    if not nodes:
        return LearnerPlacement([None])
    core_counts = [node.cpu_count for node in nodes]
    node_indices, thread_count = plan_cpu_learner(config, core_counts, plan.worker_count)
    node_ids: list[str | None] = [nodes[index].id for index in node_indices]
    return LearnerPlacement(node_ids, thread_count=thread_count if len(node_ids) > 1 else None)


def plan_cluster_actors(
    config: Config, requested_workers: WorkerCount, namespace: str, cpu_worker_count: int
) -> ActorPlan:
    """Plans for a cluster that other runs may share.

    The run's actors are in `namespace`, and `cpu_worker_count` of its workers now reserve a CPU.
    """
    nodes = list_live_nodes()
    resources = get_cluster_resources(nodes, namespace, cpu_worker_count)
    gpu_count = int(sum(node.gpu_count for node in nodes)) // (1 + resources.other_run_count)
    has_learner_gpu = any(node.gpu_count and not node.is_spot for node in nodes)
    gpu_plan = plan_gpus(config, gpu_count, has_learner_gpu)
    worker_count = resources.resolve_worker_count(requested_workers)
    if requested_workers == "auto":
        if gpu_plan.workers_use_all_cores:
            usable_cpu_count = int(sum(node.cpu_count for node in nodes if not node.gpu_count))
            worker_count = min(worker_count, usable_cpu_count)
        worker_count += gpu_plan.max_worker_count  # They reserve no CPU.
    return ActorPlan(nodes, gpu_plan, worker_count)


def plan_private_actors(config: Config, requested_workers: WorkerCount) -> ActorPlan:
    """Plans for a private Ray instance. The driver is on its only node, so it tests the GPUs."""
    node = list_live_nodes()[0]
    gpu_plan = plan_gpus(config, int(node.gpu_count), has_learner_gpu=node.gpu_count > 0)
    if gpu_plan.learner_fraction and not count_gpus():
        gpu_plan = GpuPlan()
    if requested_workers != "auto":
        worker_count = requested_workers
    elif gpu_plan.workers_use_all_cores:
        worker_count = gpu_plan.max_worker_count
    else:
        learner_core_count = gpu_plan.learner_count
        if not gpu_plan.learner_fraction:
            learner_core_count = plan_cpu_learner(config, [node.cpu_count]).core_count
        worker_count = count_local_workers(node.cpu_count, learner_core_count)
    return ActorPlan([node], gpu_plan, worker_count)
