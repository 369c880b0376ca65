"""The Ray actors. Each wraps one plain object, and runs it in short tasks.

`RayActorManager` and `RayRuntime` call the public methods by name, in strings. The modules of
the learner's process group import PyTorch, so only the functions that need them import them.
"""

import math
import os
import time
from collections.abc import Callable
from typing import NamedTuple

import ray
import redis

from randori.actors.evaluator import EloAnchor, EvaluationResult
from randori.actors.worker import WorkerReport
from randori.algorithms.scaling import Rank
from randori.cluster.placement import (
    count_evaluator_threads,
    count_gpu_worker_threads,
    count_learner_threads,
)
from randori.cluster.progress_text import LearnerLog
from randori.cluster.ray.nodes import ClusterNode, get_current_node, list_live_nodes
from randori.cluster.runtime import TIME_SLICE_SECONDS, ActorInitArgs, StepRequest
from randori.core import user_code
from randori.core.hardware import Hardware, count_allowed_cores
from randori.learner.learner import LearnerReport
from randori.learner.trainer_factory import create_rank_trainer
from randori.replay.messages import Weights
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import Config

WORKER_NICENESS = 5  # On shared cores the learner then has priority, which keeps the lag low.


class NodeLocation(NamedTuple):
    """The node that an actor runs on."""

    node_id: str
    address: str


class RankInitArgs(NamedTuple):
    """The arguments with which every rank of the learner is initialized."""

    init_args: ActorInitArgs
    checkpoint: Checkpoint
    group_id: str  # Unique to this set of ranks.
    rank_count: int
    thread_count: int | None  # If None, `learner_share` of the rank's node.
    worker_count: int  # The planned number.


class RedisFailure(NamedTuple):
    """The result of a task that a Redis error ended. The actor retries in its next task."""

    message: str
    is_out_of_memory: bool


class _BaseActor:
    """The base class of the Ray actors.

    A subclass creates its wrapped object in `start`, since Ray hides the exception of a failed
    `__init__`.
    """

    def __init__(self, display_name: str, home_directory: str | None) -> None:
        self._display_name = display_name
        user_code.trust_everything()  # The driver has checked the code that it sends.
        if (
            home_directory
        ):  # A private Ray instance replaces HOME, but user code needs the real one.
            os.environ["HOME"] = home_directory

    def __repr__(self) -> str:
        return self._display_name

    def get_location(self) -> NodeLocation:
        return NodeLocation(ray.get_runtime_context().get_node_id(), ray.util.get_node_ip_address())


def _get_hardware(thread_count: int) -> Hardware:
    return Hardware("cuda" if ray.get_gpu_ids() else "cpu", thread_count)


def _count_node_cores(node: ClusterNode) -> float:
    return min(count_allowed_cores(), node.cpu_count or count_allowed_cores())


def _get_rank_hardware(rank_args: RankInitArgs) -> Hardware:
    core_count = _count_node_cores(get_current_node(list_live_nodes()))
    core_fraction = Config.from_dict(rank_args.init_args.config_dict).learner_share
    return _get_hardware(rank_args.thread_count or count_learner_threads(core_count, core_fraction))


def _join_ranks(rank_args: RankInitArgs, rank: Rank, hardware: Hardware) -> None:
    from randori.learner.process_group import RedisStore, join_process_group

    store = RedisStore(rank_args.init_args.connection_info, rank_args.group_id)
    join_process_group(store, rank, ray.util.get_node_ip_address(), hardware.has_gpu)


def _repeat_step(step: Callable[[float], bool | None], seconds: float) -> RedisFailure | None:
    """Calls `step(remaining_seconds)` until `seconds` have elapsed or it returns True."""
    deadline = time.monotonic() + seconds
    try:
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            if step(remaining_seconds):
                break
    except redis.RedisError as error:
        time.sleep(TIME_SLICE_SECONDS)
        return RedisFailure(str(error), isinstance(error, redis.OutOfMemoryError))
    return None


class WorkerActor(_BaseActor):
    """The Ray actor that wraps a `Worker`."""

    def start(self, init_args: ActorInitArgs, serial_number: int) -> None:
        thread_count = 1
        if gpu_fraction := ray.get_runtime_context().get_assigned_resources().get("GPU"):
            node = get_current_node(list_live_nodes())
            worker_count = node.gpu_count * math.floor(1 / gpu_fraction)
            thread_count = count_gpu_worker_threads(_count_node_cores(node), worker_count)
        self._worker = init_args.create_worker(serial_number, _get_hardware(thread_count))
        os.nice(WORKER_NICENESS)

    def collect_experience(self, seconds: float, worker_count: int) -> WorkerReport | RedisFailure:
        """Steps the worker for `seconds`."""
        failure = _repeat_step(lambda timeout: self._worker.step(timeout, worker_count), seconds)
        return failure or self._worker.get_report()

    def close(self) -> None:
        self._worker.close()


class LearnerActor(_BaseActor):
    """The Ray actor that wraps a `Learner`. It leads the other ranks, if there are any."""

    def start(self, rank_args: RankInitArgs) -> LearnerReport:
        hardware = _get_rank_hardware(rank_args)
        if rank_args.rank_count > 1:
            _join_ranks(rank_args, Rank(0, rank_args.rank_count), hardware)
        self._learner = rank_args.init_args.create_learner(
            rank_args.checkpoint, hardware, rank_args.rank_count, rank_args.worker_count
        )
        self._log = LearnerLog()
        return self._learner.collect_report()

    def run_time_slice(
        self, request: StepRequest, worker_count: int
    ) -> LearnerReport | RedisFailure:
        """Steps the learner for TIME_SLICE_SECONDS, or until it is done."""
        self._log.log_progress(request.progress_line)
        learner = self._learner
        learner.first_required_record = request.first_required_record
        # The task was queued behind another, so `request.run_seconds` may be out of date.
        end_seconds = max(request.run_seconds, learner.counters.seconds) + TIME_SLICE_SECONDS

        def step_learner(remaining_seconds: float) -> bool:
            if not learner.is_done:
                learner.step(end_seconds - remaining_seconds, worker_count, remaining_seconds)
            return learner.is_done

        return _repeat_step(step_learner, TIME_SLICE_SECONDS) or learner.collect_report()

    def collect_final_report(self) -> LearnerReport:
        return self._learner.collect_report(is_final=True)

    def create_checkpoint(self) -> Checkpoint:
        return self._learner.create_checkpoint()


class FollowerActor(_BaseActor):
    """The Ray actor of each rank of a data-parallel learner, other than its leader."""

    def start(self, rank_args: RankInitArgs, rank_number: int) -> None:
        """Trains with the leader. The task never finishes unless it fails."""
        from randori.learner.data_parallel import follow_leader

        hardware = _get_rank_hardware(rank_args)
        rank = Rank(rank_number, rank_args.rank_count)
        _join_ranks(rank_args, rank, hardware)
        config = Config.from_dict(rank_args.init_args.config_dict)
        stage_inputs = rank_args.init_args.stage_inputs
        follow_leader(
            create_rank_trainer(config, rank_args.checkpoint, hardware, stage_inputs, rank)
        )


class EvaluatorActor(_BaseActor):
    """The Ray actor that wraps an `Evaluator`."""

    def start(self, init_args: ActorInitArgs, elo_anchor: EloAnchor | None) -> None:
        thread_count = count_evaluator_threads(count_allowed_cores()) if ray.get_gpu_ids() else 1
        self._evaluator = init_args.create_evaluator(_get_hardware(thread_count), elo_anchor)

    def evaluate_weights(self, weights: Weights | None = None) -> EvaluationResult | None:
        """Evaluates `weights`, or else the latest ones. Returns None after a Redis error."""
        try:
            return self._evaluator.evaluate_weights(weights)
        except redis.RedisError:
            time.sleep(TIME_SLICE_SECONDS)
            return None
