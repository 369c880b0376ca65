"""The interfaces through which a run adapts an algorithm to its hardware.

An algorithm that implements them has `auto` settings, and can train on several learners.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from randori.algorithms.base import Actor, Trainer


class Workload(NamedTuple):
    """The settings of each worker that can change during a run."""

    simulations: int  # For each move.
    games: int  # The maximum number of concurrent games.
    record_steps: int  # The minimum number of steps in a record.


class BatchSettings(NamedTuple):
    """The settings of the gradient step that can change during a run."""

    batch_size: int  # Over all ranks.
    learning_rate: float  # At the start of the schedule.
    final_learning_rate: float


class Rank(NamedTuple):
    """One of the `size` processes of a data-parallel learner. The leader has `number` 0."""

    number: int = 0
    size: int = 1


class ScalableActor(Actor):
    """An actor whose `Workload` can change between steps."""

    @abstractmethod
    def set_workload(self, workload: Workload) -> None:
        """Continue the games in progress under `workload`. It may be called before `load`.

        `workload.games` never exceeds the number that the actor was created with.
        """


class ScalableTrainer(Trainer):
    """A trainer whose batch size can change between updates, and which can be data-parallel."""

    @abstractmethod
    def set_batch_settings(self, settings: BatchSettings) -> None:
        """Use `settings` from the next update on."""

    @abstractmethod
    def join_group(self, rank: Rank) -> None:
        """Become one rank of PyTorch's default process group. Called before any record is added.

        From then on, every rank receives the same calls to `add`, `refill`, `set_batch_settings`
        and `update`. No other method may communicate with the other ranks.
        """


class ScalableAlgorithm(ABC):
    """An algorithm whose actor is a `ScalableActor`, and whose trainer is a `ScalableTrainer`."""

    @abstractmethod
    def get_workload(self) -> Workload:
        """Return the configured values. Where a setting is `auto`, that is its base value."""

    @abstractmethod
    def get_batch_settings(self) -> BatchSettings:
        """Return the configured values. Where a setting is `auto`, that is its base value."""

    @abstractmethod
    def get_max_simulations(self, task: Any) -> int:
        """Return the largest simulation count for which a worker has the memory."""
