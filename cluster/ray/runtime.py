"""Hosts a run on Ray: submits tasks to its actors, and scales them with the cluster's nodes."""

import math
import secrets
import time
from collections.abc import Sequence
from typing import Any

import ray

from randori.actors.evaluator import EloAnchor, EvaluationResult
from randori.actors.worker import WorkerReport
from randori.cluster.ray.actor_manager import ManagedActor, RayActorManager
from randori.cluster.ray.actors import RankInitArgs, RedisFailure
from randori.cluster.ray.nodes import (
    MARKET_TYPE_LABEL,
    NAMESPACE_PREFIX,
    NODE_ID_LABEL,
    SPOT_MARKET_TYPE,
)
from randori.cluster.ray.planning import (
    ActorPlan,
    place_learner,
    plan_cluster_actors,
    plan_private_actors,
)
from randori.cluster.runtime import (
    TIME_SLICE_SECONDS,
    ActorInitArgs,
    LearnerRestartRequest,
    Runtime,
    RuntimeEvent,
    StepRequest,
)
from randori.core.errors import RandoriError
from randori.core.hardware import count_gpus
from randori.learner.learner import LearnerReport
from randori.replay.messages import Weights
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import Config, WorkerCount

TASK_QUEUE_LENGTH = 2  # Pending tasks for each actor, so that no actor waits for the driver.
WORKER_TASKS_PER_SECOND = 100  # For all workers together: more workers get longer tasks.
RECONCILE_INTERVAL_SECONDS = 1.0
PLACEMENT_WARNING_SECONDS = 15  # An actor that has no node after this long is reported.
LEARNER_PLACEMENT_TIMEOUT_SECONDS = 60  # The learner is then recreated: its node may be lost.
LEARNER_GROWTH_FACTOR = 2  # The learner restarts once new nodes would multiply its ranks by this.

_NON_SPOT_SELECTOR = {MARKET_TYPE_LABEL: f"!{SPOT_MARKET_TYPE}"}
_NODE_ERROR_PREFIX = "redis from "  # With a node's address, a topic of `active_errors`.


def _is_placement_overdue(actor: ManagedActor, timeout: float = PLACEMENT_WARNING_SECONDS) -> bool:
    return actor.node_address is None and time.monotonic() - actor.creation_time > timeout


class RayRuntime(Runtime):
    """A runtime that hosts each worker, the learner and the evaluator in a Ray actor.

    On a private Ray instance, workers beyond the number of CPUs reserve none, so all are placed.
    """

    def __init__(self, init_args: ActorInitArgs, run_name: str, is_ray_private: bool) -> None:
        self._config = Config.from_dict(init_args.config_dict)
        self._is_ray_private = is_ray_private
        self._init_args = init_args
        self._init_args_ref = ray.put(init_args)
        self._namespace = f"{NAMESPACE_PREFIX}{secrets.token_hex(6)}"
        self._manager = RayActorManager(self._namespace, run_name, is_ray_private)
        self.registry = self._manager.registry
        self._step_count = 0  # From the learner's latest report.
        self._last_reconcile_time = -math.inf
        self._requested_workers = self._config.workers
        self._elo_anchor: EloAnchor | None = None  # For a replacement evaluator.
        if self._config.ray.worker_gpus and is_ray_private and not count_gpus():
            raise RandoriError("ray.worker_gpus is set, but there is no GPU to share")

    def _plan_actors(self) -> ActorPlan:
        if self._is_ray_private:
            return plan_private_actors(self._config, self._requested_workers)
        cpu_worker_count = sum(not worker.gpu_fraction for worker in self._manager.workers)
        return plan_cluster_actors(
            self._config, self._requested_workers, self._namespace, cpu_worker_count
        )

    def start_learner(self, checkpoint: Checkpoint) -> None:
        plan = self._plan_actors()
        node_ids, gpu_fraction, thread_count = place_learner(self._config, plan)
        if gpu_fraction:
            # Other actors may occupy part of every GPU. They are recreated once it is placed.
            for actor in self._manager.actors:
                if actor.gpu_fraction:
                    self._manager.kill_actor(actor)
        label_selectors = [
            {NODE_ID_LABEL: node_id} if node_id else _NON_SPOT_SELECTOR for node_id in node_ids
        ]
        rank_args = RankInitArgs(
            self._init_args,
            checkpoint,
            group_id=secrets.token_hex(6),
            rank_count=len(node_ids),
            thread_count=thread_count,
            worker_count=max(1, plan.worker_count),
        )
        self._manager.create_learner(rank_args, gpu_fraction, label_selectors)

    def stop_learner(self) -> None:
        if self._manager.learner:
            self._manager.kill_actor(self._manager.learner)

    def step(self, request: StepRequest) -> list[RuntimeEvent]:
        manager = self._manager
        start_time = time.monotonic()
        events: list[RuntimeEvent] = []
        is_reconcile_due = start_time - self._last_reconcile_time >= RECONCILE_INTERVAL_SECONDS
        if is_reconcile_due or request.requested_workers != self._requested_workers:
            events += self._reconcile_actors(request.requested_workers)

        evaluator = manager.evaluator
        is_evaluation_due = self._step_count >= request.next_evaluation_step
        if evaluator and is_evaluation_due and not manager.has_pending_task(evaluator):
            manager.submit_task(evaluator, "evaluate_weights")

        for actor, result in manager.poll_results(TIME_SLICE_SECONDS):
            run_seconds = request.run_seconds + time.monotonic() - start_time
            task_count = 1 if actor.is_started else TASK_QUEUE_LENGTH
            for _ in range(task_count):
                self._submit_next_task(actor, request._replace(run_seconds=run_seconds))
            actor.is_started = True
            events += self._handle_result(actor, result)
        if not manager.learner:
            events.append(LearnerRestartRequest())
        return events

    def _submit_next_task(self, actor: ManagedActor, request: StepRequest) -> None:
        manager = self._manager
        if actor.role == "learner":
            running_count = sum(worker.is_started for worker in manager.workers)
            manager.submit_task(actor, "run_time_slice", request, max(1, running_count))
        elif actor.role == "worker":
            worker_count = len(manager.workers)
            task_seconds = max(1.0, worker_count / WORKER_TASKS_PER_SECOND)
            manager.submit_task(actor, "collect_experience", task_seconds, worker_count)

    def _handle_result(self, actor: ManagedActor, result: Any) -> list[RuntimeEvent]:
        """Updates the registry from a task's result, and returns the events for the driver."""
        active_errors = self.registry.active_errors
        topic = f"{_NODE_ERROR_PREFIX}{actor.node_address}"
        match result:
            case RedisFailure():
                active_errors[topic] = f"{actor.node_address} cannot use Redis: {result.message}"
                self.registry.is_redis_full |= result.is_out_of_memory
            case WorkerReport():
                active_errors.pop(topic, None)
                actor.record_report(result)
            case LearnerReport():
                active_errors.pop(topic, None)
                active_errors.pop("redis", None)
                self._step_count = result.counters.steps
                actor.throughput.add_sample(self._step_count, result.busy_seconds)
                return [result]
            case EvaluationResult():
                self._elo_anchor = result.new_elo_anchor or self._elo_anchor
                return [result]
        return []

    def _reconcile_actors(self, requested_workers: WorkerCount) -> list[RuntimeEvent]:
        """Creates and kills actors to match the plan for the current nodes."""
        self._requested_workers = requested_workers
        self._last_reconcile_time = time.monotonic()
        plan = self._plan_actors()
        ranks = self._manager.ranks
        learner_fraction = plan.gpu_plan.learner_fraction
        # Other actors reserve a GPU only after the learner has reserved its fraction.
        is_learner_placed = bool(ranks) and all(
            rank.node_address and rank.gpu_fraction == learner_fraction for rank in ranks
        )
        self._reconcile_evaluator(plan.gpu_plan.evaluator_fraction, is_learner_placed)
        self._reconcile_gpu_workers(plan, is_learner_placed)
        self._reconcile_cpu_workers(plan)
        self._clear_placement_errors(plan)
        if not self._is_ray_private:
            self._report_placement_errors(plan)
        return [LearnerRestartRequest()] if ranks and self._must_move_learner(plan) else []

    def _must_move_learner(self, plan: ActorPlan) -> bool:
        ranks = self._manager.ranks
        placement = place_learner(self._config, plan)
        return (
            any(_is_placement_overdue(rank, LEARNER_PLACEMENT_TIMEOUT_SECONDS) for rank in ranks)
            or ranks[0].gpu_fraction != placement.gpu_fraction
            or len(placement.node_ids) >= LEARNER_GROWTH_FACTOR * len(ranks)
        )

    def _reconcile_evaluator(self, gpu_fraction: float, is_learner_placed: bool) -> None:
        manager = self._manager
        if manager.evaluator and manager.evaluator.gpu_fraction != gpu_fraction:
            manager.kill_actor(manager.evaluator)
        if manager.evaluator or (gpu_fraction and not is_learner_placed):
            return
        label_selector = _NON_SPOT_SELECTOR
        if gpu_fraction and manager.learner:
            label_selector = {NODE_ID_LABEL: str(manager.learner.node_id)}
        manager.create_actor(
            "evaluator",
            self._init_args_ref,
            self._elo_anchor,
            gpu_fraction=gpu_fraction,
            label_selector=label_selector,
        )

    def _reconcile_gpu_workers(self, plan: ActorPlan, is_learner_placed: bool) -> None:
        """GPU workers reserve no CPU, so CPU workers never prevent their placement."""
        workers = [worker for worker in self._manager.workers if worker.gpu_fraction]
        target_count = plan.gpu_worker_count if is_learner_placed else 0
        self._remove_excess_workers(workers, target_count)
        for _ in range(target_count - len(workers)):
            self._manager.create_actor(
                "worker", self._init_args_ref, gpu_fraction=plan.gpu_plan.worker_fraction
            )

    def _reconcile_cpu_workers(self, plan: ActorPlan) -> None:
        workers = [worker for worker in self._manager.workers if not worker.gpu_fraction]
        gpu_node_ids = [node.id for node in plan.nodes if node.gpu_count]
        self._remove_excess_workers(workers, plan.cpu_worker_count, gpu_node_ids)
        label_selector = {}
        if self._requested_workers == "auto" and plan.gpu_plan.workers_use_all_cores:
            label_selector = {NODE_ID_LABEL: f"!in({','.join(gpu_node_ids)})"}
        for _ in range(plan.cpu_worker_count - len(workers)):
            reserved_count = sum(actor.cpu_count for actor in self._manager.actors)
            has_free_cpu = reserved_count + 1 <= sum(node.cpu_count for node in plan.nodes)
            cpu_count = 1 if has_free_cpu or not self._is_ray_private else 0
            self._manager.create_actor(
                "worker", self._init_args_ref, cpu_count=cpu_count, label_selector=label_selector
            )

    def _remove_excess_workers(
        self, workers: list[ManagedActor], retained_count: int, avoided_node_ids: Sequence[str] = ()
    ) -> None:
        """Removes unplaced workers first, and then those on the nodes in `avoided_node_ids`."""
        ranked_workers = sorted(
            workers,
            key=lambda worker: (not worker.node_address, worker.node_id in avoided_node_ids),
        )
        for worker in ranked_workers[retained_count:]:
            self._manager.remove_worker(worker)

    def _clear_placement_errors(self, plan: ActorPlan) -> None:
        """Removes the errors about unplaced actors, and the Redis errors of lost nodes."""
        active_errors = self.registry.active_errors
        live_topics = {f"{_NODE_ERROR_PREFIX}{node.address}" for node in plan.nodes}
        for topic in list(active_errors):
            is_from_lost_node = topic.startswith(_NODE_ERROR_PREFIX) and topic not in live_topics
            if is_from_lost_node or topic in ("workers", "learner"):
                del active_errors[topic]

    def _report_placement_errors(self, plan: ActorPlan) -> None:
        active_errors = self.registry.active_errors
        cpu_count = int(sum(node.cpu_count for node in plan.nodes))
        overdue_workers = list(filter(_is_placement_overdue, self._manager.workers))
        overdue_gpu_count = sum(worker.gpu_fraction > 0 for worker in overdue_workers)
        unplaced_count = max(plan.cpu_worker_count - cpu_count, len(overdue_workers))
        if overdue_gpu_count:
            active_errors["workers"] = (
                f"{overdue_gpu_count} workers wait for a free GPU; device=cpu needs none"
            )
        elif unplaced_count:
            active_errors["workers"] = (
                f"{unplaced_count} of {plan.cpu_worker_count} workers cannot be placed: each needs "
                f"a free CPU, and the cluster has {cpu_count} in total. They stay pending until "
                "nodes are added, for example by an autoscaler"
            )
        learner = self._manager.learner
        if learner and any(map(_is_placement_overdue, self._manager.ranks)):
            resource = "a free GPU; device=cpu needs none" if learner.gpu_fraction else "a node"
            active_errors["learner"] = f"the learner, which avoids spot nodes, waits for {resource}"

    def _call_and_wait(
        self, actor: ManagedActor | None, method_name: str, *arguments: Any
    ) -> list[RuntimeEvent]:
        """Submits a task if `actor` is placed, and returns the events of all its pending tasks."""
        if not (actor and actor.node_address):
            return []
        self._manager.submit_task(actor, method_name, *arguments)
        events = []
        for result in self._manager.wait_for_actor(actor):
            events += self._handle_result(actor, result)
        return events

    def create_checkpoint(self) -> Checkpoint | None:
        manager = self._manager
        if not (manager.learner and manager.learner.is_started):
            return None
        task = manager.submit_task(manager.learner, "create_checkpoint")
        completion = manager.wait_for_task(task)
        for actor in manager.actors:
            if actor.is_started:
                actor.checkpoint_count += 1
        return completion[1] if completion else None

    def stop_training(self) -> list[RuntimeEvent]:
        for worker in self._manager.workers:
            self._manager.request_close(worker)
        learner = self._manager.learner
        if not (learner and learner.is_started):
            return []
        return self._call_and_wait(learner, "collect_final_report")

    def evaluate_weights(self, weights: Weights) -> list[RuntimeEvent]:
        return self._call_and_wait(self._manager.evaluator, "evaluate_weights", weights)

    def close(self) -> None:
        self._manager.close()
