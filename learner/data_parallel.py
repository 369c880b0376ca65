"""Keeps the trainers of a data-parallel learner in step.

Only the leader runs the learner loop and uses Redis. It broadcasts each call that changes its
trainer, and every follower makes the same call on its own trainer. Nothing is pickled.
"""

import contextlib
import enum
from datetime import timedelta
from typing import Any, NoReturn

import torch
import torch.distributed as dist

from randori.algorithms.base import Experience
from randori.algorithms.scaling import BatchSettings, Rank, ScalableTrainer
from randori.core.arrays import Arrays, Metrics
from randori.core.errors import MalformedMessageError
from randori.replay.messages import (
    ExperienceMessage,
    WeightsVersion,
    decode_message,
    encode_message,
)

LEADER_RANK = 0
# The leader may wait for records indefinitely. If it dies, the driver kills its followers.
FOLLOWER_IDLE_TIMEOUT = timedelta(days=20)
_HEADER_LENGTH = 4  # A `_Command`, and up to three numeric arguments.
_UNUSED_VERSION = WeightsVersion(0, 0, 0, 0)


class _Command(enum.IntEnum):
    """A method of the trainer. The comments name the arguments in the header."""

    ADD = enum.auto()  # The size of the encoded record, which a second broadcast carries.
    REFILL = enum.auto()  # As for ADD.
    SET_BATCH_SETTINGS = enum.auto()  # The fields of `BatchSettings`.
    UPDATE = enum.auto()  # The run's progress.


def _send_command(command: _Command, *arguments: float) -> None:
    header = [command, *arguments]
    header += [0] * (_HEADER_LENGTH - len(header))
    dist.broadcast(torch.tensor(header, dtype=torch.float64), LEADER_RANK)


def _receive_command() -> tuple[_Command, list[float]]:
    header = torch.empty(_HEADER_LENGTH, dtype=torch.float64)
    options = dist.BroadcastOptions()
    options.rootRank = LEADER_RANK
    options.timeout = FOLLOWER_IDLE_TIMEOUT
    group: Any = dist.group.WORLD
    group.broadcast([header], options).wait()
    command, *arguments = header.tolist()
    return _Command(int(command)), arguments


def _send_experience(command: _Command, experience: Experience) -> None:
    data = bytearray(encode_message(ExperienceMessage(_UNUSED_VERSION, experience)))
    _send_command(command, len(data))
    dist.broadcast(torch.frombuffer(data, dtype=torch.uint8), LEADER_RANK)


def _receive_experience(byte_count: int) -> Experience:
    data = torch.empty(byte_count, dtype=torch.uint8)
    dist.broadcast(data, LEADER_RANK)
    return decode_message(data.numpy().tobytes(), ExperienceMessage).experience


class LeaderTrainer(ScalableTrainer):
    """A proxy of the leader's `trainer`, which sends each change to the followers."""

    def __init__(self, trainer: ScalableTrainer) -> None:
        self._trainer = trainer
        self.updates = trainer.updates

    def add(self, experience: Experience) -> None:
        _send_experience(_Command.ADD, experience)
        self._trainer.add(experience)

    def refill(self, experience: Experience) -> None:
        _send_experience(_Command.REFILL, experience)
        self._trainer.refill(experience)

    def set_batch_settings(self, settings: BatchSettings) -> None:
        _send_command(_Command.SET_BATCH_SETTINGS, *settings)
        self._trainer.set_batch_settings(settings)

    def update(self, progress: float) -> Metrics:
        _send_command(_Command.UPDATE, progress)
        metrics = self._trainer.update(progress)
        self.updates = self._trainer.updates
        return metrics

    def has_work(self) -> bool:
        return self._trainer.has_work()

    def window_steps(self) -> int:
        return self._trainer.window_steps()

    def weights(self) -> Arrays:
        return self._trainer.weights()

    def state(self) -> Arrays:
        return self._trainer.state()

    def start_from(self, weights: Arrays) -> None:
        raise RuntimeError("each rank loads its weights before it joins the group")

    def join_group(self, rank: Rank) -> None:
        raise RuntimeError("the trainer has joined its group already")


def execute_next_command(trainer: ScalableTrainer) -> None:
    """Waits for the leader's next call, and makes it on a follower's `trainer`."""
    command, arguments = _receive_command()
    match command:
        case _Command.ADD | _Command.REFILL:
            experience = _receive_experience(int(arguments[0]))
            store_experience = trainer.add if command == _Command.ADD else trainer.refill
            with contextlib.suppress(MalformedMessageError):  # The leader drops it too.
                store_experience(experience)
        case _Command.SET_BATCH_SETTINGS:
            batch_size, *learning_rates = arguments
            trainer.set_batch_settings(BatchSettings(int(batch_size), *learning_rates))
        case _Command.UPDATE:
            trainer.update(arguments[0])


def follow_leader(trainer: ScalableTrainer) -> NoReturn:
    """Runs a follower until its process is killed, or raises once the leader has died."""
    while True:
        execute_next_command(trainer)
