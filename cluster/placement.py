"""Computes the number of workers, and divides the cores and GPUs among a run's actors."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from randori.algorithms.scaling import ScalableAlgorithm
from randori.networks.shapes import BoardNetwork, Table
from randori.runs.config import Config, WorkerCount

MAX_LEARNER_THREADS = 8  # Small networks gain nothing from more.
MAX_AUTO_RANKS = 8  # More would need batches that are too large for a short run.
MIN_AUTO_RANK_BATCH_SIZE = 16
MIN_AUTO_RANK_NODE_CORES = 4  # `learners=auto` leaves a smaller node to the workers.
MAX_EVALUATOR_THREADS = 4
# The fractions are reservations for Ray's scheduler. The device itself is time-shared.
LEARNER_GPU_FRACTION = 0.125
EVALUATOR_GPU_FRACTION = 0.125
# More than half, so that Ray never places two such workers on one GPU, but small enough for the
# learner and the evaluator to fit on the same GPU.
THREADED_WORKER_GPU_FRACTION = 1 - LEARNER_GPU_FRACTION - EVALUATOR_GPU_FRACTION
SINGLE_THREAD_WORKER_GPU_FRACTION = 0.25  # One search thread cannot keep a GPU busy.
MIN_GPUS_FOR_DEDICATED_LEARNER = 4  # Three self-play GPUs nearly saturate one learner GPU.


def count_learner_threads(core_count: float, core_fraction: float) -> int:
    return min(MAX_LEARNER_THREADS, max(1, int(core_count * core_fraction)))


class LearnerPlan(NamedTuple):
    """The processes of a learner without a GPU."""

    node_indices: list[int]  # For each rank.
    thread_count: int  # Of each rank.

    @property
    def core_count(self) -> int:
        return len(self.node_indices) * self.thread_count


def _count_ranks(config: Config, max_auto_count: float) -> int:
    if not isinstance(config.algorithm, ScalableAlgorithm):
        return 1
    if config.learners != "auto":
        return config.learners
    batch_limit = config.algorithm.get_batch_settings().batch_size // MIN_AUTO_RANK_BATCH_SIZE
    return int(max(1, min(MAX_AUTO_RANKS, max_auto_count, batch_limit)))


def plan_cpu_learner(
    config: Config, core_counts: Sequence[float], worker_count: float = math.inf
) -> LearnerPlan:
    """Places the learner's ranks on nodes with `core_counts`, in order of preference.

    Each node offers `learner_share` of its cores. The ranks fill as few nodes as possible, and
    share cores only if `learners` is a number that exceeds the offer. One rank keeps up with
    about one worker, so `auto` has no more ranks than `worker_count`.
    """
    is_auto = config.learners == "auto"
    min_core_count = MIN_AUTO_RANK_NODE_CORES if is_auto else 1
    offers = [
        max(1, int(core_count * config.learner_share)) if core_count >= min_core_count else 0
        for core_count in core_counts
    ]
    rank_count = _count_ranks(config, min(sum(offers), worker_count))
    if rank_count == 1:
        return LearnerPlan([0], count_learner_threads(core_counts[0], config.learner_share))

    def list_slots(thread_count: int) -> list[int]:
        return [index for index, offer in enumerate(offers) for _ in range(offer // thread_count)]

    # Threads speed up a rank less than they would a worker, so `auto` takes half of the offer.
    usable_core_count = sum(offers) // 2 if is_auto else sum(offers)
    thread_count = min(MAX_LEARNER_THREADS, max(1, usable_core_count // rank_count))
    while thread_count > 1 and len(list_slots(thread_count)) < rank_count:
        thread_count -= 1
    slots = itertools.cycle(list_slots(thread_count) or [0])
    return LearnerPlan(sorted(itertools.islice(slots, rank_count)), thread_count)


def count_evaluator_threads(core_count: float) -> int:
    """Returns the threads of an evaluator with a GPU, which is idle most of the time."""
    return min(MAX_EVALUATOR_THREADS, max(1, int(core_count)))


def count_gpu_worker_threads(core_count: float, worker_count: float) -> int:
    """Divides a node's cores among its GPU workers, leaving an eighth for the other actors."""
    return max(1, math.ceil(core_count * 7 / 8 / worker_count))


def count_local_workers(core_count: float, learner_core_count: int) -> int:
    """Returns the worker count for `workers=auto` on one machine.

    It is one more than the cores that the learner leaves free. Back-pressure blocks whichever side
    is ahead, so the extra worker uses the cores that would otherwise be idle.
    """
    return max(1, int(core_count) - learner_core_count + 1)


@dataclass(frozen=True)
class ClusterResources:
    """A cluster's CPUs, and their use by this run and by other runs."""

    cpu_count: float
    free_cpu_count: float
    worker_count: int  # This run's workers that reserve a CPU.
    other_run_count: int = 0
    other_worker_count: int = 0  # The other runs' workers, placed or pending.

    def resolve_worker_count(self, requested_workers: WorkerCount) -> int:
        """`auto` uses the CPUs that other runs leave free, but at least an equal fraction."""
        if requested_workers != "auto":
            return requested_workers
        cpu_count = int(self.cpu_count)
        equal_count = cpu_count // (1 + self.other_run_count)
        target_count = max(equal_count, cpu_count - self.other_worker_count)
        # Other runs release CPUs for pending workers. Other Ray programs do not.
        obtainable_count = self.worker_count + int(self.free_cpu_count) + self.other_worker_count
        return max(1, min(target_count, obtainable_count))


@dataclass(frozen=True)
class GpuPlan:
    """The fraction of a GPU that each kind of actor reserves."""

    learner_fraction: float = 0
    evaluator_fraction: float = 0
    worker_fraction: float = 0
    max_worker_count: int = 0
    # Each GPU worker searches on a fraction of its node's cores, so that node gets no CPU workers.
    workers_use_all_cores: bool = False
    learner_count: int = 1  # NCCL needs a separate GPU for each rank.


def plan_gpus(config: Config, gpu_count: int, has_learner_gpu: bool) -> GpuPlan:
    """Divides this run's `gpu_count` GPUs among its actors.

    `has_learner_gpu` says whether any GPU is on a node that is not a spot node.
    """
    if config.device == "cpu" or isinstance(config.network, Table):
        return GpuPlan()
    if not isinstance(config.network, BoardNetwork):  # Its workers act with ONNX Runtime.
        if not has_learner_gpu:
            return GpuPlan()
        return GpuPlan(learner_fraction=config.ray.worker_gpus or 1)

    thread_count = config.algorithm.count_gpu_search_threads(config.env)
    is_threaded = thread_count * SINGLE_THREAD_WORKER_GPU_FRACTION >= 1
    default_fraction = (
        THREADED_WORKER_GPU_FRACTION if is_threaded else SINGLE_THREAD_WORKER_GPU_FRACTION
    )
    worker_fraction = config.ray.worker_gpus or default_fraction
    workers_per_gpu = math.floor(1 / worker_fraction)
    learner_fraction = 0.0
    evaluator_fraction = 0.0
    worker_count = gpu_count * workers_per_gpu
    learner_count = 1
    if has_learner_gpu:
        learner_count = max(1, min(gpu_count, _count_ranks(config, max_auto_count=1)))
        is_dedicated = gpu_count >= MIN_GPUS_FOR_DEDICATED_LEARNER or learner_count > 1
        evaluator_fraction = EVALUATOR_GPU_FRACTION
        learner_fraction = 1 - evaluator_fraction if is_dedicated else LEARNER_GPU_FRACTION
        free_fraction = 1 - learner_fraction - evaluator_fraction
        worker_count += math.floor(free_fraction / worker_fraction)
        worker_count -= learner_count * workers_per_gpu
    worker_count = max(0, worker_count)
    uses_all_cores = is_threaded and worker_count > 0
    return GpuPlan(
        learner_fraction,
        evaluator_fraction,
        worker_fraction,
        worker_count,
        uses_all_cores,
        learner_count,
    )
