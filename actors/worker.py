"""The worker loop of every algorithm: load the latest weights, act, and push a record."""

import random
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from randori.algorithms.scaling import ScalableActor, Workload
from randori.core.arrays import Arrays
from randori.core.hardware import Hardware
from randori.replay.messages import (
    ExperienceMessage,
    Weights,
    WeightsVersion,
    decode_message,
    encode_message,
)
from randori.replay.transport import (
    CHAMPION_SLOT,
    LATEST_SLOT,
    WORKLOAD_KEY,
    RedisConnectionInfo,
    RedisTransport,
)
from randori.runs.config import Config, ConfigDict

MAX_WEIGHT_BYTES_PER_SECOND = 200e6  # The rate at which all workers together may fetch weights.
# A shorter delay between fetches of weights is skipped, since it would add lag and save little.
MIN_FETCH_DELAY_SECONDS = 0.5


@dataclass(frozen=True)
class WorkerReport:
    """A worker's cumulative totals, and the version of the weights that it uses."""

    step_count: int  # In the records that it has pushed.
    busy_seconds: float
    weights_version: WeightsVersion | None


class _UnsentRecord(NamedTuple):
    """An encoded `ExperienceMessage` that Redis has not yet acknowledged."""

    data: bytes
    step_count: int


class Worker:
    """The loop that steps an algorithm's actor and sends its experience to the learner.

    `worker_id` must be unique within a run, across restarts. It also seeds the actor. `clock`
    returns the time in seconds.
    """

    def __init__(
        self,
        config_dict: ConfigDict,
        connection_info: RedisConnectionInfo,
        worker_id: tuple[int, ...],
        hardware: Hardware,
        stage_inputs: Arrays | None = None,
        *,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        config = Config.from_dict(config_dict)
        context = config.make_setup(
            "worker", *worker_id, hardware=hardware, stage_inputs=stage_inputs
        )
        self._actor = config.training_algorithm.actor(context)
        self._transport = RedisTransport(connection_info)
        self._name = ".".join(map(str, worker_id))
        self._step_count = 0
        self._busy_seconds = 0.0
        self._clock = clock

        self._workload: Workload | None = None
        self._is_workload_due = True  # It is fetched again after each record and each broadcast.
        # Workers that take turns with the learner never wait for it, so they report no search time.
        self._reports_search_time = not config.is_repeatable and (
            config.runtime == "ray" or hardware.has_gpu
        )
        self._seconds_per_simulation = 0.0  # Since the last record.

        self._epoch: int | None = None  # Of the learner's latest cursor.
        self._sequence_number = 0
        self._unsent_record: _UnsentRecord | None = None
        # The numbers of this worker's records that the learner has not yet released.
        self._pending_records: deque[int] = deque()
        self._max_pending_records = config.flow.records_ahead

        self._weights_slot = CHAMPION_SLOT if config.evaluation.gate.games else LATEST_SLOT
        self._next_fetch_time = 0.0
        self._fetched_weights: bytes | None = None  # Not yet loaded into the actor.
        self._weights_version: WeightsVersion | None = None
        self._oldest_used_version: WeightsVersion | None = None  # Since the last record.

    def _is_blocked(self) -> bool:
        """Whether the worker lacks its first cursor or weights, or is too far ahead."""
        has_weights = bool(self._weights_version or self._fetched_weights)
        if self._epoch is None or not has_weights:
            return True
        return len(self._pending_records) >= self._max_pending_records

    def step(self, timeout: float = 0, worker_count: int = 1) -> None:
        """Steps the actor once or, while blocked by the learner, waits up to `timeout` seconds.

        After a `redis.RedisError` it can be called again, and no experience is lost.
        """
        self._push_unsent_record()
        self._poll_learner(timeout if self._is_blocked() else 0, worker_count)
        if self._is_blocked():
            return
        start_time = self._clock()
        self._update_workload()
        self._load_fetched_weights()
        self._oldest_used_version = self._oldest_used_version or self._weights_version
        experience = self._actor.step()
        if self._workload and self._reports_search_time:
            step_seconds = self._clock() - start_time
            self._seconds_per_simulation += step_seconds / self._workload.simulations
        if experience and self._oldest_used_version:
            message = ExperienceMessage(
                self._oldest_used_version, experience, self._seconds_per_simulation
            )
            self._unsent_record = _UnsentRecord(encode_message(message), experience.steps)
            self._sequence_number += 1
            self._oldest_used_version = None
            self._seconds_per_simulation = 0.0
            self._is_workload_due = True
        self._busy_seconds += self._clock() - start_time
        self._push_unsent_record()

    def _update_workload(self) -> None:
        """Passes the learner's latest `Workload` to the actor, if it may have changed."""
        if not (self._is_workload_due and isinstance(self._actor, ScalableActor)):
            return
        data = self._transport.get_value(WORKLOAD_KEY)
        self._is_workload_due = False
        if data and (workload := decode_message(data, Workload)) != self._workload:
            self._actor.set_workload(workload)
            self._workload = workload

    def _load_fetched_weights(self) -> None:
        if self._fetched_weights:
            weights = decode_message(self._fetched_weights, Weights)
            self._actor.load(weights.arrays)
            self._weights_version = weights.version
            self._fetched_weights = None

    def _poll_learner(self, timeout: float, worker_count: int) -> None:
        """Fetches new weights, and removes the released records from `_pending_records`."""
        may_fetch = self._clock() >= self._next_fetch_time
        update = self._transport.poll_updates(timeout, self._weights_slot if may_fetch else None)
        if update.weights_data:
            self._fetched_weights = update.weights_data
            self._is_workload_due = True
            delay = len(update.weights_data) * worker_count / MAX_WEIGHT_BYTES_PER_SECOND
            if delay > MIN_FETCH_DELAY_SECONDS:  # Jitter keeps the workers from fetching together.
                self._next_fetch_time = self._clock() + delay * random.uniform(0.5, 1.5)
        if update.cursor is None:
            return
        if update.epoch != self._epoch:  # Redis was restored without the pending records.
            self._pending_records.clear()
            self._epoch = update.epoch
        while self._pending_records and self._pending_records[0] <= update.cursor:
            self._pending_records.popleft()

    def _push_unsent_record(self) -> None:
        record = self._unsent_record
        if record is None:
            return
        record_number = self._transport.push_record(
            self._name, self._sequence_number, record.data, self._epoch or 0
        )
        if record_number:
            self._pending_records.append(record_number)
            self._step_count += record.step_count
        self._unsent_record = None

    def close(self) -> None:
        self._actor.close()

    def get_report(self) -> WorkerReport:
        return WorkerReport(self._step_count, self._busy_seconds, self._weights_version)
