"""The learner loop of every algorithm: read records, train on them, and release the workers."""

import copy
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from randori.algorithms.base import Trainer
from randori.algorithms.scaling import BatchSettings, Rank, ScalableTrainer, Workload
from randori.core.arrays import Array, Arrays, Metrics
from randori.core.errors import DivergedError, MalformedMessageError, RandoriError
from randori.core.hardware import Hardware
from randori.learner.autotuner import Autotuner
from randori.learner.metrics_aggregator import MetricsAggregator
from randori.learner.trainer_factory import DROPPED_RECORDS_KEY, create_rank_trainer, create_trainer
from randori.replay.messages import (
    ExperienceMessage,
    Weights,
    WeightsVersion,
    decode_message,
    encode_message,
)
from randori.replay.transport import WORKLOAD_KEY, RedisConnectionInfo, RedisTransport
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import Config, ConfigDict
from randori.runs.counters import Counters

_DIVERGENCE_HINT = "lower the learning rate, and resume from the last checkpoint"


class ReplayUsage(NamedTuple):
    """The number of steps in the replay window, and the window's current capacity in steps."""

    step_count: int = 0
    capacity: int = 0


@dataclass(frozen=True)
class LearnerReport:
    """The learner's progress, as sent to the driver."""

    counters: Counters
    metric_rows: list[Metrics]  # Since the previous report.
    is_done: bool  # Whether the learner has read and trained on all of `stop.steps`.
    busy_seconds: float
    replay_usage: ReplayUsage


class _RetainedRecord(NamedTuple):
    """A record in the replay window."""

    number: int
    step_count: int


def _get_weights_version(counters: Counters) -> WeightsVersion:
    return WeightsVersion(0, counters.incarnation, counters.updates, counters.steps)


def get_checkpoint_weights(checkpoint: Checkpoint) -> Weights:
    return Weights(_get_weights_version(checkpoint.counters), checkpoint.weights)


def _create_leader_trainer(
    config: Config,
    checkpoint: Checkpoint,
    hardware: Hardware,
    stage_inputs: Arrays | None,
    rank_count: int,
) -> Trainer:
    if rank_count == 1:
        return create_trainer(config, checkpoint, hardware, stage_inputs)
    from randori.learner.data_parallel import LEADER_RANK, LeaderTrainer  # It imports PyTorch.

    rank = Rank(LEADER_RANK, rank_count)
    return LeaderTrainer(create_rank_trainer(config, checkpoint, hardware, stage_inputs, rank))


class Learner:
    """The loop that feeds records to an algorithm's trainer and broadcasts its weights.

    It continues from `checkpoint`, whose weights and state are empty if there is nothing to load.
    If `rank_count` exceeds 1, this process must be the leader of a process group of that size.
    `worker_count` is the expected number of workers, and `clock` returns the time in seconds.
    """

    def __init__(
        self,
        config_dict: ConfigDict,
        connection_info: RedisConnectionInfo,
        checkpoint: Checkpoint,
        hardware: Hardware,
        stage_inputs: Arrays | None = None,
        *,
        rank_count: int = 1,
        worker_count: int = 1,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._config_dict = config_dict
        self._config = Config.from_dict(config_dict)
        self.counters = copy.copy(checkpoint.counters)
        self.counters.incarnation += 1
        # Redis also retains the records from this number on, for a learner that replaces this one.
        self.first_required_record = math.inf
        self._busy_seconds = 0.0
        self._clock = clock
        self._trainer = _create_leader_trainer(
            self._config, checkpoint, hardware, stage_inputs, rank_count
        )

        self._transport = RedisTransport(connection_info)
        self._retained_records = deque[_RetainedRecord]()
        self._retained_step_count = 0
        self._dropped_numbers = deque[int]()  # Of the window's stale and malformed records.
        self._refill_window(checkpoint.state.get(DROPPED_RECORDS_KEY))

        self._autotuner = Autotuner(self._config, rank_count)
        self._batch_settings: BatchSettings | None = self._autotuner.batch_settings
        self._published_workload: Workload | None = None
        self._apply_auto_settings(worker_count)

        self._metrics = MetricsAggregator(self.counters, self._progress)
        self._released_cursor = self.counters.cursor  # The last record that is fully trained on.
        self._publish_update(includes_weights=True)

    @property
    def _progress(self) -> float:
        return self._config.stop.compute_progress(self.counters.steps, self.counters.seconds)

    @property
    def _has_reached_step_limit(self) -> bool:
        return self.counters.steps >= (self._config.stop.steps or math.inf)

    @property
    def is_done(self) -> bool:
        return self._has_reached_step_limit and not self._trainer.has_work()

    def step(self, run_seconds: float, worker_count: int, wait: float = 0) -> bool:
        """Does a bounded amount of training, or blocks up to `wait` seconds for records.

        `run_seconds` is the run's active time. Returns whether the trainer has more work before it
        needs another record. After a `redis.RedisError` it can be called again.
        """
        self.counters.seconds = max(run_seconds, self.counters.seconds)
        if not self._trainer.has_work():
            self._apply_auto_settings(max(1, worker_count))
        needs_experience = not self._trainer.has_work() and not self._has_reached_step_limit
        records = self._read_records(worker_count, wait) if needs_experience else []
        start_time = self._clock()
        for number, data in records:
            if not self._has_reached_step_limit:
                self._ingest_record(number, data)
        if self._trainer.has_work():
            self._update_weights()
        if not self._trainer.has_work():
            self._released_cursor = self.counters.cursor
        is_broadcast_due = self._is_broadcast_due()
        if is_broadcast_due or self._released_cursor != self._published_cursor:
            self._publish_update(includes_weights=is_broadcast_due)
        if self._metrics.is_row_due(self.counters, self._progress):
            self._metrics.finish_row(self.counters, self._progress)
        step_seconds = self._clock() - start_time
        self._busy_seconds += step_seconds
        if controller := self._autotuner.controller:
            controller.add_learner_seconds(step_seconds)
        return self._trainer.has_work()

    def _apply_auto_settings(self, worker_count: int) -> None:
        """Chooses the `auto` settings, and passes any changes to the trainer and the workers."""
        autotuner = self._autotuner
        autotuner.update_settings(self.counters, worker_count)
        batch_settings = autotuner.batch_settings
        is_trainer_outdated = batch_settings != self._batch_settings
        if batch_settings and is_trainer_outdated and isinstance(self._trainer, ScalableTrainer):
            self._trainer.set_batch_settings(batch_settings)
            self._batch_settings = batch_settings
        if autotuner.workload and autotuner.workload != self._published_workload:
            self._transport.set_value(WORKLOAD_KEY, encode_message(autotuner.workload))
            self._published_workload = autotuner.workload

    def _read_records(self, worker_count: int, timeout: float) -> list[tuple[int, bytes]]:
        """Reads at most `worker_count` records, so the workers refill the stream meanwhile."""
        flow = self._config.flow
        cursor = self.counters.cursor
        min_count = 1
        if flow.max_lag is not None:
            # Each batch adds lag to the records in flight, so many workers need large batches.
            in_flight_count = worker_count * flow.records_ahead
            min_count = min(worker_count, math.ceil(in_flight_count / max(1, flow.max_lag / 2)))
        if min_count > 1 and not self._transport.read_records(cursor + min_count - 1, 1, timeout):
            return []
        return self._transport.read_records(cursor, worker_count, timeout)

    def _ingest_record(self, number: int, data: bytes) -> None:
        """Passes a record to the trainer, or drops it if it is stale or malformed."""
        counters = self.counters
        max_lag = self._config.flow.max_lag
        counters.cursor = number
        try:
            message = decode_message(data, ExperienceMessage)
            lag = max(0, counters.updates - message.weights_version.updates)
            is_from_other_learner = message.weights_version.incarnation != counters.incarnation
            if max_lag is not None and (lag > max_lag or is_from_other_learner):
                counters.stale_records += 1
                self._dropped_numbers.append(number)
                return
            self._trainer.add(message.experience)
        except MalformedMessageError:
            counters.malformed_records += 1
            self._dropped_numbers.append(number)
            return
        experience = message.experience
        counters.steps += experience.steps
        counters.episodes += experience.episodes
        self._metrics.add_metrics({"lag": lag})
        self._metrics.set_gauges(self._autotuner.get_metrics())
        if controller := self._autotuner.controller:
            controller.add_record(message.seconds_per_simulation)
        self._metrics.add_metrics(experience.metrics, weight=experience.episodes)
        self._retain_record(number, experience.steps)

    def _refill_window(self, dropped_numbers: Array | None) -> None:
        """Returns the window's accepted records to the trainer. Raises if one no longer decodes.

        `dropped_numbers` is None for a checkpoint that has only a count of malformed records. That
        many may then be skipped.
        """
        counters = self.counters
        skippable_count = counters.malformed_records if dropped_numbers is None else 0
        skipped_numbers = set() if dropped_numbers is None else set(dropped_numbers.tolist())
        for number, data in self._transport.scan_records(counters.first_kept - 1, counters.cursor):
            if number in skipped_numbers:
                continue
            try:
                experience = decode_message(data, ExperienceMessage).experience
                self._trainer.refill(experience)
            except MalformedMessageError as error:
                if not skippable_count:
                    raise RandoriError(
                        f"replay record {number} was accepted before, but no longer decodes: "
                        f"{error}; to resume without the replay window, move replay/ away"
                    ) from error
                skippable_count -= 1
                skipped_numbers.add(number)
            else:
                self._retain_record(number, experience.steps)
        self._dropped_numbers.extend(sorted(skipped_numbers))

    def _retain_record(self, number: int, step_count: int) -> None:
        """Appends a record to the window, and evicts the oldest records beyond its capacity."""
        records = self._retained_records
        records.append(_RetainedRecord(number, step_count))
        self._retained_step_count += step_count
        capacity = self._trainer.window_steps()
        while records and self._retained_step_count - records[0].step_count >= capacity:
            self._retained_step_count -= records.popleft().step_count

    def _update_weights(self) -> None:
        metrics = self._trainer.update(self._progress)
        for name, value in metrics.items():
            if not math.isfinite(value):
                raise DivergedError(f"{name} became {value}; {_DIVERGENCE_HINT}")
        self.counters.updates = self._trainer.updates
        self._metrics.add_metrics(metrics)

    def _is_broadcast_due(self) -> bool:
        flow = self._config.flow
        return (
            self.counters.updates > self._broadcast_version.updates
            and self.counters.steps - self._broadcast_version.steps >= flow.broadcast_steps
            and (
                self._config.is_repeatable
                or self._clock() - self._broadcast_time >= self._autotuner.broadcast_seconds
            )
        )

    def _publish_update(self, includes_weights: bool) -> None:
        """Releases the workers, trims the window in Redis, and may broadcast the weights."""
        counters = self.counters
        version = _get_weights_version(counters)
        weights_data = b""
        if includes_weights:
            weights_data = encode_message(
                Weights(version, _require_finite(self._trainer.weights()))
            )

        records = self._retained_records
        counters.first_kept = records[0].number if records else counters.cursor + 1
        while self._dropped_numbers and self._dropped_numbers[0] < counters.first_kept:
            self._dropped_numbers.popleft()
        first_retained_record = counters.first_kept
        if self._trainer.window_steps():
            first_retained_record = int(min(first_retained_record, self.first_required_record))

        self._transport.publish_update(
            counters.incarnation, self._released_cursor, first_retained_record, weights_data
        )
        self._published_cursor: int = self._released_cursor
        if includes_weights:
            self._broadcast_version: WeightsVersion = version
            self._broadcast_time: float = self._clock()

    def collect_report(self, is_final: bool = False) -> LearnerReport:
        """Returns a report with the new metric rows. A final one includes the unfinished row."""
        if is_final:
            self._metrics.finish_row(self.counters, self._progress)
        return LearnerReport(
            counters=copy.copy(self.counters),
            metric_rows=self._metrics.pop_rows(),
            is_done=self.is_done,
            busy_seconds=self._busy_seconds,
            replay_usage=ReplayUsage(self._retained_step_count, self._trainer.window_steps()),
        )

    def create_checkpoint(self) -> Checkpoint:
        weights = _require_finite(self._trainer.weights())
        trainer_state = _require_finite(self._trainer.state())
        state = trainer_state | {DROPPED_RECORDS_KEY: np.array(self._dropped_numbers, np.int64)}
        return Checkpoint(self._config_dict, copy.copy(self.counters), weights, state)


def _require_finite(arrays: Arrays) -> Arrays:
    """Returns `arrays`, and raises `DivergedError` if any has a NaN or an infinite value."""
    for name, array in arrays.items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise DivergedError(f"{name} became NaN or infinite; {_DIVERGENCE_HINT}")
    return arrays
