"""The interface between the driver and the runtime that hosts a run's actors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

from randori.actors.evaluator import EloAnchor, EvaluationResult, Evaluator
from randori.actors.worker import Worker
from randori.cluster.actor_registry import ActorRegistry
from randori.core.arrays import Arrays
from randori.core.hardware import Hardware
from randori.learner.learner import Learner, LearnerReport
from randori.replay.messages import Weights
from randori.replay.transport import RedisConnectionInfo
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import ConfigDict, WorkerCount

# The duration of one `Runtime.step`. The driver checks its stop conditions between steps.
TIME_SLICE_SECONDS = 0.2


@dataclass(frozen=True)
class ActorInitArgs:
    """The arguments with which every actor of a run is initialized."""

    config_dict: ConfigDict
    connection_info: RedisConnectionInfo
    initial_checkpoint: Checkpoint
    stage_inputs: Arrays

    def create_worker(self, serial_number: int, hardware: Hardware) -> Worker:
        # The ID is unique in the run: a resumed run saves a new incarnation before any experience.
        worker_id = self.initial_checkpoint.counters.incarnation + 1, serial_number
        return Worker(
            self.config_dict, self.connection_info, worker_id, hardware, self.stage_inputs
        )

    def create_learner(
        self, checkpoint: Checkpoint, hardware: Hardware, rank_count: int = 1, worker_count: int = 1
    ) -> Learner:
        return Learner(
            self.config_dict,
            self.connection_info,
            checkpoint,
            hardware,
            self.stage_inputs,
            rank_count=rank_count,
            worker_count=worker_count,
        )

    def create_evaluator(
        self, hardware: Hardware, elo_anchor: EloAnchor | None = None
    ) -> Evaluator:
        return Evaluator(
            self.config_dict,
            self.connection_info,
            self.initial_checkpoint,
            hardware,
            self.stage_inputs,
            elo_anchor,
        )


class StepRequest(NamedTuple):
    """The driver's parameters for one `Runtime.step`."""

    run_seconds: float  # The run's active time.
    requested_workers: WorkerCount
    next_evaluation_step: float  # The latest weights are evaluated once the run has these steps.
    first_required_record: int  # The oldest record that the last checkpoint needs.
    progress_line: str = ""  # For the log of a Ray learner.


class LearnerRestartRequest(NamedTuple):
    """An event: the learner has exited, or must move to another node or GPU."""


RuntimeEvent = LearnerReport | EvaluationResult | LearnerRestartRequest


class Runtime(ABC):
    """A host for a run's workers, learner and evaluator."""

    registry: ActorRegistry[Any]

    @abstractmethod
    def start_learner(self, checkpoint: Checkpoint) -> None:
        """Starts a learner that continues from `checkpoint`."""

    @abstractmethod
    def stop_learner(self) -> None:
        """Discards the learner, if there is one, without a checkpoint."""

    @abstractmethod
    def step(self, request: StepRequest) -> list[RuntimeEvent]:
        """Runs the actors for about TIME_SLICE_SECONDS, and returns the events that occurred."""

    @abstractmethod
    def create_checkpoint(self) -> Checkpoint | None:
        """Returns the learner's current state, or None while there is no learner."""

    @abstractmethod
    def stop_training(self) -> list[RuntimeEvent]:
        """Ends all training, and returns the events that were not yet reported."""

    @abstractmethod
    def evaluate_weights(self, weights: Weights) -> list[RuntimeEvent]:
        """Evaluates `weights`, and blocks until it is done. The driver may interrupt the call."""

    @abstractmethod
    def close(self) -> None:
        """Releases the actors."""
