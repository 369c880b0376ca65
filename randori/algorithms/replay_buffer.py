"""The learner's local copy of the replay window, from which batches are sampled."""

import math

import numpy as np

from randori.core.arrays import Array


class ReplayBuffer:
    """A ring buffer of structured rows, limited by both `max_rows` and `max_megabytes`.

    The operating system allocates its memory only as rows are written. After `select_shard` it
    stores only some of the rows, but `capacity` and its length still count all of them.
    """

    def __init__(self, row_dtype: np.dtype, max_rows: int, max_megabytes: int) -> None:
        rows_within_memory_limit = (max_megabytes << 20) // row_dtype.itemsize
        self.capacity = max(1, min(max_rows, rows_within_memory_limit))
        self._rows = np.zeros(self.capacity, row_dtype)  # [capacity / shard_count]
        self._shard_index = 0
        self._shard_count = 1
        self._appended_count = 0
        self._written_count = 0  # The appended rows that belong to this shard.

    def __len__(self) -> int:
        return min(self._appended_count, self.capacity)

    @property
    def can_sample(self) -> bool:
        """Whether every shard has a row."""
        return self._appended_count >= self._shard_count

    def select_shard(self, shard_index: int, shard_count: int) -> None:
        """Store only the rows whose number is `shard_index` modulo `shard_count`."""
        assert not self._appended_count
        self._shard_index = shard_index
        self._shard_count = shard_count
        self._rows = np.zeros(math.ceil(self.capacity / shard_count), self._rows.dtype)

    def append_rows(self, **columns: Array) -> None:
        """Add rows, overwriting the oldest. `columns` has an array [n, ...] for each field."""
        row_count = len(next(iter(columns.values())))
        first_row = (self._shard_index - self._appended_count) % self._shard_count
        stored_rows = range(first_row, row_count, self._shard_count)[-len(self._rows) :]
        indices = (self._written_count + np.arange(len(stored_rows))) % len(self._rows)
        for name, column in columns.items():
            self._rows[name][indices] = column[stored_rows.start :: stored_rows.step]
        self._appended_count += row_count
        self._written_count += len(stored_rows)

    def sample_indices(self, count: int, newest_count: int, rng: np.random.Generator) -> Array:
        """Draw `count` row indices uniformly, with replacement, from the `newest_count` newest."""
        newest_stored_count = math.ceil(min(newest_count, self.capacity) / self._shard_count)
        ages = rng.integers(min(newest_stored_count, self._written_count), size=count)
        return (self._written_count - 1 - ages) % len(self._rows)

    def get_rows(self, indices: Array) -> Array:
        return self._rows.take(indices)

    def sample_rows(self, count: int, newest_count: int, rng: np.random.Generator) -> Array:
        return self.get_rows(self.sample_indices(count, newest_count, rng))
