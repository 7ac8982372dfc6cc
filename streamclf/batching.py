"""Batches that are bounded in bytes as well as in length."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

BATCH_BYTES = 8 << 20


def batched_by_size(items: Iterable[T], size_of: Callable[[T], int], length: int = 2000) -> Iterator[list[T]]:
    """Yield lists that end at `length` items, or with the item that takes them to `BATCH_BYTES`.

    >>> list(batched_by_size([1, 2, 3, 9_000_000, 5], size_of=int, length=3))
    [[1, 2, 3], [9000000], [5]]
    """
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) >= length or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
