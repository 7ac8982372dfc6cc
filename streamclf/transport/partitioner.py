"""Maps keys to partitions, as Kafka's Java client places them."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

_MULTIPLIER = 0x5BD1E995
_SEED = 0x9747B28C
_MASK = 0xFFFFFFFF
# From this many keys of one length, hashing them as columns is faster.
_COLUMNS_FROM = 16


def partition_numbers(keys: Sequence[bytes | None], partitions: int, unkeyed: int) -> list[int]:
    """Return the partition of each key.

    >>> partition_numbers([b"foobar", None], 1000, unkeyed=7)
    [166, 7]
    """
    by_length: defaultdict[int, list[int]] = defaultdict(list)
    for index, key in enumerate(keys):
        if key is not None:
            by_length[len(key)].append(index)
    numbers = np.full(len(keys), unkeyed)
    for length, indices in by_length.items():
        padding = bytes(-length % 4)
        padded = padding.join([keys[index] or b"" for index in indices]) + padding
        if length and len(indices) >= _COLUMNS_FROM:
            columns = np.frombuffer(padded, "<u4").reshape(len(indices), -1).T
            numbers[indices] = _murmur2(columns, length) % partitions
        else:
            words = struct.unpack(f"<{len(padded) // 4}I", padded)
            each = (length + 3) // 4
            for row, index in enumerate(indices):
                numbers[index] = _murmur2(words[row * each : (row + 1) * each], length) % partitions
    return list(numbers.tolist())


def _murmur2(words: Iterable[Any], length: int) -> Any:
    """Hash one key's zero-padded words, or many keys whose words are given as columns."""
    state: Any = _SEED ^ length
    for index, word in enumerate(words):
        if index < length // 4:
            word = word * _MULTIPLIER & _MASK
            state = (state * _MULTIPLIER & _MASK) ^ ((word ^ word >> 24) * _MULTIPLIER & _MASK)
        else:
            state = (state ^ word) * _MULTIPLIER & _MASK
    state = (state ^ state >> 13) * _MULTIPLIER & _MASK
    return (state ^ state >> 15) & 0x7FFFFFFF
