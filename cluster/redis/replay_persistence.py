"""Synchronizes the replay window between Redis and disk, and recovers from Redis failures."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator

import redis

from randori.cluster.actor_registry import ActorRegistry, ActorStatus
from randori.core.errors import RandoriError
from randori.replay.transport import CHAMPION_SLOT, LATEST_SLOT, RedisConnectionInfo, RedisTransport
from randori.runs.counters import Counters
from randori.runs.replay_archive import ReplayArchive

log = logging.getLogger(__name__)

REDIS_TIMEOUT_SECONDS = 600  # Raise RandoriError if no Redis health check succeeds for this long.


class ReplayPersistence:
    """The driver's connection to Redis, which saves and restores the replay window.

    It also stores the champion weights of a gated run in Redis, again after each restoration.
    """

    def __init__(
        self,
        connection_info: RedisConnectionInfo,
        archive: ReplayArchive,
        ensure_server_running: Callable[[], None],
    ) -> None:
        self._transport = RedisTransport(connection_info)
        self._archive = archive
        self._ensure_server_running = ensure_server_running
        self._champion_data = b""  # Encoded weights. Empty if there is no champion.
        self._is_champion_pending = False  # Whether `_champion_data` has yet to be sent to Redis.
        self._last_healthy_time = time.monotonic()
        self.is_window_complete = False  # Whether Redis has all of the last checkpoint's window.
        self.are_keys_missing = True  # Whether Redis has lost the run's keys, or never had them.
        self.error_message: str | None = None  # The last Redis error, until a health check passes.

    @contextlib.contextmanager
    def suppress_redis_errors(self) -> Iterator[None]:
        """Exits the block on a Redis error, and stores the error in `error_message`."""
        try:
            yield
        except redis.RedisError as error:
            self.error_message = f"Redis is not working: {error}"
            if isinstance(error, redis.ConnectionError):
                self._ensure_server_running()

    def _read_window(self, counters: Counters) -> Iterator[tuple[int, bytes]]:
        """Yields the archived records of the replay window, and warns if any are missing."""
        expected_count = counters.cursor - counters.first_kept + 1
        record_count = 0
        for record in self._archive.read_messages(counters.first_kept):
            record_count += 1
            yield record
        if record_count < expected_count:
            log.warning(
                "replay/ lacks %s of the replay window's %s records; training goes on without them",
                expected_count - record_count,
                expected_count,
            )

    def restore_window(self, counters: Counters) -> None:
        """Loads the archived window into Redis, for a learner that starts from `counters`."""
        self.are_keys_missing = True  # It stays set if Redis fails below.
        self._archive.drop_messages_after(counters.cursor)
        self.is_window_complete = self._transport.restore_records(
            self._read_window(counters), counters.cursor, epoch=counters.incarnation + 1
        )
        self.are_keys_missing = False
        self._is_champion_pending = bool(self._champion_data)
        if not self.is_window_complete:
            log.warning("Redis has memory for only part of the replay window; raise its maxmemory")

    def set_champion(self, weights_data: bytes) -> None:
        """Sends the champion's encoded weights. After a Redis error, `check_health` retries."""
        self._champion_data = weights_data
        self._is_champion_pending = True
        with self.suppress_redis_errors():
            self._send_pending_champion()

    def _send_pending_champion(self) -> None:
        if self._is_champion_pending:
            self._transport.set_weights(CHAMPION_SLOT, self._champion_data)
            self._is_champion_pending = False

    def check_health(self, cursor: int, registry: ActorRegistry[ActorStatus]) -> None:
        """Checks that Redis still has the run's keys, and frees memory if Redis is full."""
        with self.suppress_redis_errors():
            try:
                if registry.is_redis_full:  # The driver's small writes may still succeed.
                    registry.is_redis_full = False
                    raise redis.OutOfMemoryError("it has reached its maxmemory")
                self._check_keys(cursor, registry)
            except redis.OutOfMemoryError:
                self._free_memory(cursor)
                raise
        if time.monotonic() - self._last_healthy_time > REDIS_TIMEOUT_SECONDS:
            raise RandoriError(
                f"{self.error_message}; no health check has passed for "
                f"{REDIS_TIMEOUT_SECONDS // 60} minutes"
            )

    def _check_keys(self, cursor: int, registry: ActorRegistry[ActorStatus]) -> None:
        if self.are_keys_missing:
            return
        expected_slots = []
        if registry.learner and registry.learner.is_started:
            expected_slots.append(LATEST_SLOT)
        if self._champion_data and not self._is_champion_pending:
            expected_slots.append(CHAMPION_SLOT)
        if not self._transport.check_integrity(cursor, expected_slots):
            log.warning("Redis has lost the run's keys; restoring them")
            registry.restart_counts["redis"] += 1
            self.are_keys_missing = True
            return
        self._send_pending_champion()
        self.error_message = None
        self._last_healthy_time = time.monotonic()

    def _free_memory(self, cursor: int) -> None:
        """Moves the older half of the consumed records to disk. The learner has its own copy."""
        self.archive_records(0, cursor)
        self.is_window_complete = False
        self._transport.drop_older_half(cursor)

    def archive_records(self, first_record: int, last_record: int) -> None:
        """Copies to disk the records in this inclusive range that are newer than the archive."""
        last_skipped_record = max(self._archive.get_last_sequence_number(), first_record - 1)
        if last_skipped_record < last_record:
            records = self._transport.scan_records(last_skipped_record, last_record)
            self._archive.append_segment(records, last_record)

    def close(self) -> None:
        """Deletes the run's keys, and closes the connection."""
        with contextlib.suppress(redis.RedisError):
            self._transport.delete_keys()
        self._transport.close()
