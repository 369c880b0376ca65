"""One run's keys in Redis, and the atomic operations on them.

    records         stream  the replay window and the unread records, numbered from 1
    weights:SLOT    stream  one entry: the latest weights in that slot
    cursor          stream  one entry: the last record that the learner has released
    value:KEY       string  the workers' workload, or an address of one of the learner's ranks
    meta            hash    the epoch, the learner's incarnation, and each worker's last push

The weights and the cursor are streams so that a worker can wait for both in one blocking read.
Their entry IDs start with the epoch, which increases each time the keys are restored from disk.
In cluster mode, a script or a read can name several keys only if they are in one hash slot, so the
run's key prefix contains a hash tag.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import redis

from randori.core.errors import RandoriError
from randori.replay.client import SOCKET_TIMEOUT_SECONDS, connect_to_redis, translate_cluster_errors

LATEST_SLOT = "latest"  # The learner's latest weights.
CHAMPION_SLOT = "champion"  # The last weights that passed the gate.
WORKLOAD_KEY = "workload"  # The value that holds the workers' encoded `Workload`.
PAGE_SIZE = 64  # Records for each round trip, when the whole window is transferred.

# KEYS: meta, records.
_PUSH_RECORD_SCRIPT = """
local worker = ARGV[1]
local sequence = tonumber(ARGV[2])
local data = ARGV[3]
local epoch = ARGV[4]
local last_sequence, last_number, current_epoch =
  unpack(redis.call('HMGET', KEYS[1], 'sequence:' .. worker, 'number:' .. worker, 'epoch'))
if (current_epoch or '0') ~= epoch then return 0 end
if last_sequence and sequence <= tonumber(last_sequence) then return tonumber(last_number) end
local number = redis.call('HINCRBY', KEYS[1], 'records', 1)
redis.call('XADD', KEYS[2], number .. '-0', 'data', data)
redis.call('HSET', KEYS[1], 'sequence:' .. worker, sequence, 'number:' .. worker, number)
return number
"""

# Replaces the only entry of a stream, which wakes its blocked readers. KEYS[1] must be meta.
_REPLACE_ENTRY_FUNCTION = """
local function replace_entry(key, data)
  local epoch = redis.call('HGET', KEYS[1], 'epoch') or 0
  local id = epoch .. '-' .. redis.call('HINCRBY', KEYS[1], 'announcements', 1)
  redis.call('XADD', key, 'MAXLEN', 1, id, 'data', data)
end
"""

# KEYS: meta, weights.
_SET_WEIGHTS_SCRIPT = _REPLACE_ENTRY_FUNCTION + "replace_entry(KEYS[2], ARGV[1])"

# KEYS: meta, records, cursor, weights.
_PUBLISH_UPDATE_SCRIPT = (
    _REPLACE_ENTRY_FUNCTION
    + """
local incarnation = tonumber(ARGV[1])
local cursor = ARGV[2]
local first_retained = ARGV[3]
local weights = ARGV[4]
local last_incarnation, last_cursor = unpack(redis.call('HMGET', KEYS[1], 'learner', 'released'))
if incarnation < tonumber(last_incarnation or 0) then return 0 end
-- Trim first, since a full Redis rejects a script whose first write adds data.
redis.call('XTRIM', KEYS[2], 'MINID', first_retained)
-- A restarted learner reads some records again, but the workers need not wait for them twice.
if tonumber(cursor) < tonumber(last_cursor or 0) then cursor = last_cursor end
redis.call('HSET', KEYS[1], 'learner', incarnation, 'released', cursor)
replace_entry(KEYS[3], cursor)
if weights ~= '' then replace_entry(KEYS[4], weights) end
return 1
"""
)


@dataclass(frozen=True)
class RedisConnectionInfo:
    """The location of one run's keys: a Redis server and a key prefix."""

    url: str
    key_prefix: str  # For a cluster, it must contain a hash tag, as in `randori:{1a2b}`.
    password: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class PollResult:
    """The changes since a worker's previous poll. An unchanged value is None."""

    cursor: int | None = None
    weights_data: bytes | None = None
    epoch: int = 0  # Of the latest cursor.


def _compute_block_milliseconds(timeout: float) -> int | None:
    """Returns XREAD's BLOCK argument, below the socket timeout. None means a non-blocking read."""
    if timeout <= 0:
        return None
    return max(1, round(min(timeout, SOCKET_TIMEOUT_SECONDS / 2) * 1000))


def _parse_id_prefix(entry_id: bytes) -> int:
    """Returns the first part of a stream entry's ID: a record number or an epoch."""
    return int(entry_id.partition(b"-")[0])


def _parse_records(entries: Iterable[Any]) -> list[tuple[int, bytes]]:
    """Returns the number and the data of each stream entry."""
    return [(_parse_id_prefix(entry_id), fields.get(b"data", b"")) for entry_id, fields in entries]


class RedisTransport:
    """A client for one run's keys in Redis.

    Any method may raise `redis.RedisError`, and is then safe to retry.
    """

    def __init__(self, connection_info: RedisConnectionInfo) -> None:
        self._connection_info = connection_info
        self._key_prefix = connection_info.key_prefix
        self._meta_key = self._format_key("meta")
        self._records_key = self._format_key("records")
        self._cursor_key = self._format_key("cursor")
        self._last_entry_ids: dict[bytes, bytes] = {}  # By stream, as read by `poll_updates`.
        self._heartbeat_count = 0  # As last written by `check_integrity`.

    @cached_property
    def _client(self) -> Any:
        """It connects on first use, so that the constructor raises no `redis.RedisError`."""
        return connect_to_redis(self._connection_info.url, self._connection_info.password)

    def _run_script(self, source: str, keys: list[bytes], arguments: list[Any]) -> Any:
        return self._client.register_script(source)(keys, arguments)

    def _format_key(self, name: str) -> bytes:
        return f"{self._key_prefix}:{name}".encode()

    def _format_weights_key(self, slot: str) -> bytes:
        return self._format_key(f"weights:{slot}")

    def push_record(
        self, worker_name: str, sequence_number: int, data: bytes, epoch: int = 0
    ) -> int:
        """Appends a record and returns its number. A repeated `sequence_number` adds nothing.

        If `epoch` is not the current epoch, it drops the record and returns 0, because an earlier
        attempt may have arrived before the keys were restored.
        """
        keys = [self._meta_key, self._records_key]
        arguments = [worker_name, sequence_number, data, epoch]
        return int(self._run_script(_PUSH_RECORD_SCRIPT, keys, arguments))

    def poll_updates(self, timeout: float, slot: str | None = LATEST_SLOT) -> PollResult:
        """Waits up to `timeout` seconds for a new cursor or, unless `slot` is None, new weights."""
        keys = [self._cursor_key]
        if slot:
            keys.append(self._format_weights_key(slot))
        entry_ids = {key: self._last_entry_ids.get(key, b"0") for key in keys}
        new_data = self._read_latest_entries(entry_ids, timeout)
        if timeout > 0 and len(new_data) < len(keys):
            # Redis may wake a blocked reader with only one of two streams that changed together.
            new_data |= self._read_latest_entries(entry_ids, timeout=0)
        self._last_entry_ids |= entry_ids
        cursor_data = new_data.get(self._cursor_key)
        return PollResult(
            cursor=None if cursor_data is None else int(cursor_data),
            weights_data=new_data.get(keys[1]) if slot else None,
            epoch=_parse_id_prefix(entry_ids[self._cursor_key]),
        )

    def _read_latest_entries(
        self, entry_ids: dict[bytes, bytes], timeout: float
    ) -> dict[bytes, bytes]:
        """Returns the data of each stream that has a newer entry, and advances `entry_ids`."""
        reply = self._client.xread(entry_ids, block=_compute_block_milliseconds(timeout))
        new_data = {}
        for key, entries in reply or ():
            entry_id, fields = entries[-1]
            entry_ids[key] = entry_id
            new_data[key] = fields[b"data"]
        return new_data

    def get_weights(self, slot: str = LATEST_SLOT) -> bytes | None:
        """Returns the encoded weights in `slot`, or None if it is empty."""
        entries = self._client.xrevrange(self._format_weights_key(slot), count=1)
        if not entries:
            return None
        _, fields = entries[0]
        data: bytes = fields[b"data"]
        return data

    def set_weights(self, slot: str, weights_data: bytes) -> None:
        """For the driver. A learner uses `publish_update`, which rejects a replaced learner."""
        keys = [self._meta_key, self._format_weights_key(slot)]
        self._run_script(_SET_WEIGHTS_SCRIPT, keys, [weights_data])

    def set_value(self, key: str, data: bytes) -> None:
        self._client.set(self._format_key(f"value:{key}"), data)

    def get_value(self, key: str) -> bytes | None:
        data: bytes | None = self._client.get(self._format_key(f"value:{key}"))
        return data

    def read_records(
        self, after_number: int, max_count: int, timeout: float = 0
    ) -> list[tuple[int, bytes]]:
        """Returns the records after `after_number`, waiting up to `timeout` seconds for one."""
        block = _compute_block_milliseconds(timeout)
        reply = self._client.xread({self._records_key: f"{after_number}-0"}, max_count, block)
        if not reply:
            return []
        _, entries = reply[0]
        return _parse_records(entries)

    def scan_records(self, after_number: int, last_number: int) -> Iterator[tuple[int, bytes]]:
        """Yields the records after `after_number`, up to and including `last_number`."""
        while entries := self._client.xrange(
            self._records_key, after_number + 1, last_number, PAGE_SIZE
        ):
            page = _parse_records(entries)
            yield from page
            after_number, _ = page[-1]

    def publish_update(
        self, incarnation: int, cursor: int, first_retained_record: int, weights_data: bytes
    ) -> None:
        """Releases the records up to `cursor`, trims the window, and sends any `weights_data`."""
        weights_key = self._format_weights_key(LATEST_SLOT)
        keys = [self._meta_key, self._records_key, self._cursor_key, weights_key]
        arguments = [incarnation, cursor, first_retained_record, weights_data]
        if not self._run_script(_PUBLISH_UPDATE_SCRIPT, keys, arguments):
            raise RandoriError(
                f"a newer learner has replaced incarnation {incarnation} of this run"
            )

    @translate_cluster_errors()  # For the pipeline.
    def restore_records(
        self, records: Iterable[tuple[int, bytes]], cursor: int, epoch: int
    ) -> bool:
        """Replaces all keys with a saved window. Returns False if only its newest part fits.

        `epoch` is the incarnation of the next learner.
        """
        self.delete_keys()
        is_complete = True
        pipeline = self._client.pipeline(transaction=False)
        for number, data in records:
            pipeline.xadd(self._records_key, {"data": data}, f"{number}-0")
            if len(pipeline) == PAGE_SIZE or number == cursor:
                try:
                    pipeline.execute()
                except redis.OutOfMemoryError:
                    is_complete = False
                    self.drop_older_half(cursor)
        pipeline.hset(self._meta_key, mapping={"records": cursor, "epoch": epoch, "learner": epoch})
        pipeline.execute()
        self._heartbeat_count = 0
        return is_complete

    def drop_older_half(self, cursor: int) -> None:
        """Deletes the older half of the records up to `cursor`."""
        for oldest_number, _ in self.read_records(after_number=0, max_count=1):
            first_retained = (oldest_number + cursor) // 2 + 1
            self._client.xtrim(self._records_key, minid=first_retained, approximate=False)

    def check_integrity(self, cursor: int, expected_slots: Iterable[str]) -> bool:
        """Returns False if Redis has lost keys, or was rolled back, since `restore_records`.

        Each call increments a heartbeat counter in Redis, so a lower stored value shows a rollback.
        """
        epoch, record_count, heartbeat_count = self._client.hmget(
            self._meta_key, "epoch", "records", "heartbeats"
        )
        if epoch is None or int(record_count) < cursor:
            return False
        if int(heartbeat_count or 0) < self._heartbeat_count:
            return False
        self._heartbeat_count = self._client.hincrby(self._meta_key, "heartbeats")
        return all(self._client.exists(self._format_weights_key(slot)) for slot in expected_slots)

    def delete_keys(self) -> None:
        self._client.unlink(self._meta_key)  # First, so that no worker can push in the meantime.
        for key in self._client.scan_iter(self._format_key("*"), count=1000):
            self._client.unlink(key)

    def close(self) -> None:
        if "_client" in vars(self):  # Otherwise it has never connected.
            self._client.close()
