"""Finds the distinct rows of an array, so that a network evaluates a repeated observation once."""

from functools import cache

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import managed_kernel, mix_bits


@managed_kernel
def _index_rows(words: Array, multipliers: Array) -> tuple[Array, Array]:
    """Insert the rows of `words`, uint32 [n, size], into a hash table with linear probing."""
    row_count, word_count = words.shape
    table = np.full(2 * row_count, -1)  # The index of a distinct row, or -1.
    first_rows = np.empty(row_count, np.int64)
    indices = np.empty(row_count, np.int64)
    distinct_count = 0
    for row in range(row_count):
        row_hash = np.uint64(0)
        for column in range(word_count):
            row_hash += multipliers[column] * words[row, column]
        bucket = np.int64(mix_bits(row_hash) % np.uint64(len(table)))
        while table[bucket] >= 0:
            first_row = first_rows[table[bucket]]
            difference = np.uint32(0)
            for column in range(word_count):
                difference |= words[row, column] ^ words[first_row, column]
            if not difference:
                break
            bucket = (bucket + 1) % len(table)
        if table[bucket] < 0:
            table[bucket] = distinct_count
            first_rows[distinct_count] = row
            distinct_count += 1
        indices[row] = table[bucket]
    return first_rows[:distinct_count], indices


@cache
def _get_multipliers(count: int) -> Array:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)


def find_distinct_rows(rows: Array) -> tuple[Array, Array]:
    """Return the distinct rows [k, size] of float32 `rows`, and each row's index among them [n].

    It takes linear time, whereas `np.unique` sorts.
    """
    words = np.require(rows, requirements=["C", "W"]).view(np.uint32)
    first_rows, indices = _index_rows(words, _get_multipliers(words.shape[1]))
    return rows.take(first_rows, axis=0), indices
