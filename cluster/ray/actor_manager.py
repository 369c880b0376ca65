"""Creates and kills a run's Ray actors, tracks their tasks, and handles their failures."""

import itertools
import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import ray
import redis

from randori.cluster.actor_registry import ActorRegistry, ActorStatus
from randori.cluster.ray.actors import (
    EvaluatorActor,
    FollowerActor,
    LearnerActor,
    NodeLocation,
    RankInitArgs,
    WorkerActor,
)
from randori.cluster.ray.failures import (
    FAILURE_RESET_CHECKPOINT_COUNT,
    ActorFailure,
    FailureHistory,
    record_failure,
)
from randori.cluster.ray.nodes import list_live_nodes
from randori.core.errors import RandoriError

log = logging.getLogger(__name__)

CLOSE_TIMEOUT_SECONDS = 5  # A worker that has not closed its environments by then is killed.
MAX_ERROR_LENGTH = 600
# When one rank's connection fails, Ray may need this long to report that another rank has died.
RANK_DEATH_TIMEOUT_SECONDS = 2
_RANK_ROLES = ("learner", "follower")
_ACTOR_CLASSES = {
    "learner": LearnerActor,
    "follower": FollowerActor,
    "worker": WorkerActor,
    "evaluator": EvaluatorActor,
}


@dataclass(eq=False)
class ManagedActor(ActorStatus):
    """The status of a Ray actor, with its handle and its reserved resources."""

    role: str = ""  # A key of `_ACTOR_CLASSES`.
    handle: Any = None
    gpu_fraction: float = 0
    cpu_count: float = 0  # The CPUs that the actor reserves.
    node_id: str | None = None
    failure_history: FailureHistory = ()  # The failures of the actors that this one replaces.
    checkpoint_count: int = 0  # Since the actor started.
    creation_time: float = field(default_factory=time.monotonic)


class _PendingClose(NamedTuple):
    """A worker's `close` task, and the time at which the worker is killed regardless."""

    task: Any
    deadline: float


class RayActorManager:
    """The owner of a run's Ray actors and of their pending tasks. A task is a Ray `ObjectRef`."""

    def __init__(self, namespace: str, run_name: str, is_ray_private: bool) -> None:
        self.registry = ActorRegistry[ManagedActor]()
        self.evaluator: ManagedActor | None = None
        self.followers: list[ManagedActor] = []  # The ranks of the learner after its first.
        self._namespace = namespace
        self._run_name = run_name
        self._home_directory = str(Path.home()) if is_ray_private else None
        self._remote_classes: dict[str, Any] = {
            role: ray.remote(actor_class) for role, actor_class in _ACTOR_CLASSES.items()
        }
        self._serial_numbers = defaultdict[str, Iterator[int]](itertools.count)
        # By role: the histories of failed actors, which their replacements inherit.
        self._failure_histories = defaultdict[str, list[FailureHistory]](list)
        self._actor_by_task: dict[Any, ManagedActor] = {}
        self._pending_closes: dict[ManagedActor, _PendingClose] = {}

    @property
    def learner(self) -> ManagedActor | None:
        return self.registry.learner

    @property
    def ranks(self) -> list[ManagedActor]:
        return [self.learner, *self.followers] if self.learner else []

    @property
    def workers(self) -> list[ManagedActor]:
        return self.registry.workers

    @property
    def actors(self) -> list[ManagedActor]:
        return [actor for actor in (*self.ranks, self.evaluator, *self.workers) if actor]

    def create_actor(self, role: str, *start_arguments: Any, **options: Any) -> None:
        """Creates an actor and submits its `start`. A worker also receives its serial number."""
        serial_number = next(self._serial_numbers[role])
        actor = self._spawn_actor(role, serial_number, **options)
        if role == "worker":
            self.workers.append(actor)
            start_arguments = *start_arguments, serial_number
        elif role == "follower":
            self.followers.append(actor)
        else:
            self.evaluator = actor
        self.submit_task(actor, "start", *start_arguments)

    def create_learner(
        self, rank_args: RankInitArgs, gpu_fraction: float, label_selectors: list[dict[str, str]]
    ) -> None:
        """Creates and starts a rank for each label selector. They are only ever killed together."""
        rank_args_ref = ray.put(rank_args)
        leader_selector, *follower_selectors = label_selectors
        serial_number = next(self._serial_numbers["learner"])
        leader = self._spawn_actor(
            "learner", serial_number, gpu_fraction=gpu_fraction, label_selector=leader_selector
        )
        self.registry.learner = leader
        self.submit_task(leader, "start", rank_args_ref)
        for rank_number, label_selector in enumerate(follower_selectors, start=1):
            self.create_actor(
                "follower",
                rank_args_ref,
                rank_number,
                gpu_fraction=gpu_fraction,
                label_selector=label_selector,
            )

    def _spawn_actor(
        self,
        role: str,
        serial_number: int,
        cpu_count: float = 0,
        gpu_fraction: float = 0,
        **ray_options: Any,
    ) -> ManagedActor:
        is_numbered = serial_number or role in ("worker", "follower")
        name = f"{role}-{serial_number}" if is_numbered else role
        remote_class = self._remote_classes[role].options(
            name=name,
            namespace=self._namespace,
            num_cpus=cpu_count,
            num_gpus=gpu_fraction,
            **ray_options,
        )
        handle = remote_class.remote(f"{name} of {self._run_name}", self._home_directory)
        actor = ManagedActor(
            name, role=role, handle=handle, cpu_count=cpu_count, gpu_fraction=gpu_fraction
        )
        if self._failure_histories[role]:
            actor.failure_history = self._failure_histories[role].pop()
        self.submit_task(actor, "get_location")
        return actor

    def kill_actor(self, actor: ManagedActor) -> None:
        """Kills `actor`. If it is a rank of the learner, all ranks are killed."""
        for killed_actor in self.ranks if actor.role in _RANK_ROLES else [actor]:
            ray.kill(killed_actor.handle)
            for task in self._list_tasks(killed_actor):
                del self._actor_by_task[task]
        if actor.role == "worker":
            self.workers.remove(actor)
        elif actor.role in _RANK_ROLES:
            self.registry.learner = None
            self.followers.clear()
        else:
            self.evaluator = None

    def request_close(self, worker: ManagedActor) -> None:
        """Makes `worker` close its environments after its current task. It is then killed."""
        if worker in self._pending_closes:
            return
        for task in self._list_tasks(worker):
            ray.cancel(task)
            del self._actor_by_task[task]
        timeout = CLOSE_TIMEOUT_SECONDS if worker.node_address else 0
        close_task = worker.handle.close.remote()
        self._pending_closes[worker] = _PendingClose(close_task, time.monotonic() + timeout)

    def remove_worker(self, worker: ManagedActor) -> None:
        self.request_close(worker)
        self.workers.remove(worker)

    def _kill_closed_workers(self, is_blocking: bool) -> None:
        for worker, (task, deadline) in list(self._pending_closes.items()):
            remaining_seconds = max(0, deadline - time.monotonic())
            finished_tasks, _ = ray.wait([task], timeout=remaining_seconds if is_blocking else 0)
            if finished_tasks or remaining_seconds == 0:
                ray.kill(worker.handle)
                del self._pending_closes[worker]

    def close(self) -> None:
        """Kills all actors, once the workers have closed their environments."""
        for worker in self.workers:
            self.request_close(worker)
        self._kill_closed_workers(is_blocking=True)
        for actor in [*self.actors, *self._pending_closes]:
            ray.kill(actor.handle)

    def submit_task(self, actor: ManagedActor, method_name: str, *arguments: Any) -> Any:
        task = getattr(actor.handle, method_name).remote(*arguments)
        self._actor_by_task[task] = actor
        return task

    def _list_tasks(self, *actors: ManagedActor) -> list[Any]:
        """Returns the pending tasks of `actors`, in the order of their submission."""
        return [task for task, owner in self._actor_by_task.items() if owner in actors]

    def has_pending_task(self, actor: ManagedActor) -> bool:
        return actor in self._actor_by_task.values()

    def poll_results(self, timeout: float) -> Iterator[tuple[ManagedActor, Any]]:
        """Waits up to `timeout` for one task, and yields the result of every finished task."""
        self._kill_closed_workers(is_blocking=False)
        tasks = list(self._actor_by_task)
        if not tasks:
            time.sleep(timeout)
            return
        ray.wait(tasks, timeout=timeout)
        finished_tasks, _ = ray.wait(tasks, num_returns=len(tasks), timeout=0)
        for task in finished_tasks:
            if completion := self.wait_for_task(task):
                yield completion

    def wait_for_actor(self, actor: ManagedActor) -> list[Any]:
        """Waits for all pending tasks of `actor`, and returns their results."""
        completions = [self.wait_for_task(task) for task in self._list_tasks(actor)]
        return [result for _, result in filter(None, completions)]

    def wait_for_task(self, task: Any) -> tuple[ManagedActor, Any] | None:
        """Waits for `task`, and returns its actor and its result.

        Returns None if the actor has failed or was killed, and for a `NodeLocation`, which is
        stored in the actor's status.
        """
        if self.followers and self._actor_by_task.get(task) is self.learner:
            self._wait_unless_follower_fails(task)
        actor = self._actor_by_task.pop(task, None)
        if actor is None:
            return None
        try:
            result = ray.get(task)
        except ray.exceptions.RayError as error:
            self._handle_actor_failure(actor, error)
            return None
        if isinstance(result, NodeLocation):
            actor.node_id = result.node_id
            actor.node_address = result.address
            return None
        return actor, result

    def _wait_unless_follower_fails(self, leader_task: Any) -> None:
        """The leader would block until its timeout if a follower raised, or lost its node."""
        while leader_task in self._actor_by_task:
            tasks = [leader_task, *self._list_tasks(*self.followers)]
            (finished_task,), _ = ray.wait(tasks)
            if finished_task == leader_task:
                return
            self.wait_for_task(finished_task)

    def _find_dead_rank(self) -> tuple[ManagedActor, Exception] | None:
        """Returns a rank whose process has died, and Ray's error for it."""
        probes = {rank.handle.get_location.remote(): rank for rank in self.ranks}
        finished_probes, _ = ray.wait(
            list(probes), num_returns=len(probes), timeout=RANK_DEATH_TIMEOUT_SECONDS
        )
        for probe in finished_probes:
            try:
                ray.get(probe)
            except ray.exceptions.RayError as error:
                return probes[probe], error
        return None

    def _handle_actor_failure(self, actor: ManagedActor, error: Exception) -> None:
        """Kills `actor`, and raises if its failure must end the run."""
        is_rank = actor.role in _RANK_ROLES
        # The failures of all ranks count as the learner's.
        counted_actor = self.ranks[0] if is_rank else actor
        if is_rank and self.followers and isinstance(_get_cause(error), RuntimeError):
            # Gloo and NCCL raise in the surviving ranks when one dies.
            actor, error = self._find_dead_rank() or (actor, error)
        self.kill_actor(actor)
        cause = _get_cause(error)
        if isinstance(cause, RandoriError):
            raise cause from None
        if isinstance(cause, redis.RedisError):  # It does not count as a failure of the actor.
            self.registry.active_errors["redis"] = f"the {actor.role} cannot use Redis: {cause}"
            return
        failure = _classify_failure(actor, error, cause)
        history = self._record_actor_failure(counted_actor, failure)
        if cause:  # `error` includes the traceback, which is logged only the first time.
            description = f"failed: {error if len(history) == 1 else failure.message}"
        else:
            description = "was lost"
        log.warning("%s on %s %s", actor.name, actor.node_address or "an unknown node", description)

    def _record_actor_failure(self, actor: ManagedActor, failure: ActorFailure) -> FailureHistory:
        """Counts a restart, and stores the history that the actor's replacement inherits."""
        was_stable = actor.checkpoint_count >= FAILURE_RESET_CHECKPOINT_COUNT
        previous_history = () if was_stable else actor.failure_history
        live_node_ids = {node.id for node in list_live_nodes()}
        history = record_failure(actor.role, previous_history, failure, live_node_ids)
        histories = self._failure_histories[actor.role]
        del histories[: -len(self.workers) - 1]  # Bounds the list if actors are not replaced.
        histories.append(history)
        self.registry.restart_counts[actor.role] += 1
        return history


def _get_cause(error: Exception) -> BaseException | None:
    """Returns the exception that an actor's task raised, or None if the actor has died."""
    return error.cause if isinstance(error, ray.exceptions.RayTaskError) else None


def _classify_failure(
    actor: ManagedActor, error: Exception, cause: BaseException | None
) -> ActorFailure:
    """Converts Ray's `error`. `cause` is the exception that the actor's task raised, if any."""
    if cause:
        return ActorFailure(f"{type(cause).__name__}: {cause}")
    message = " ".join(str(error).split())
    has_setup_failed = isinstance(error, ray.exceptions.RuntimeEnvSetupError) or (
        isinstance(error, ray.exceptions.ActorDiedError) and error.actor_init_failed
    )
    if has_setup_failed:  # The message ends with the exception.
        return ActorFailure(message[-MAX_ERROR_LENGTH:])
    return ActorFailure(message[:MAX_ERROR_LENGTH], death_node_id=actor.node_id or "unplaced")
