"""Reads records at chosen offsets. Each partition is read upwards, and all share each round trip."""

import math
import time
from bisect import bisect_left
from collections.abc import Collection, Mapping

from streamclf.transport.batches import record_bytes
from streamclf.transport.protocol import Fetched, Reader, TopicPartition

# A seek wastes the fetch in flight, so reading through this many unwanted records is no slower.
_SCAN_DISTANCE = 4
_POLL_LIMIT = 1000


class RecordFetcher:
    """A `Fetcher` that steers one reader. It belongs to one thread at a time."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._positions: dict[TopicPartition, int] = {}

    def fetch(
        self, wanted: Mapping[TopicPartition, Collection[int]], timeout: float, most_bytes: float = math.inf
    ) -> Fetched:
        deadline = time.monotonic() + timeout
        remaining = {partition: sorted(set(offsets)) for partition, offsets in wanted.items() if offsets}
        found: Fetched = {}
        size = 0
        self._seek_next(remaining)
        while remaining and size < most_bytes:
            found |= (more := self._collect(remaining, max(deadline - time.monotonic(), 0)))
            size += sum(map(record_bytes, filter(None, more.values())))
            remaining = {partition: offsets for partition, offsets in remaining.items() if offsets}
            self._seek_next(remaining)
            if time.monotonic() >= deadline:
                break
        return found

    def close(self) -> None:
        self._reader.close()

    def _seek_next(self, remaining: Mapping[TopicPartition, list[int]]) -> None:
        """Seek to each partition's next wanted offset, or back to its lowest, and drop the others."""
        if idle := [partition for partition in self._positions if partition not in remaining]:
            self._reader.drop(idle)
            for partition in idle:
                del self._positions[partition]
        seeks = {}
        for partition, offsets in remaining.items():
            position = self._positions.get(partition)
            target = offsets[bisect_left(offsets, position or 0) % len(offsets)]
            if position is None or not 0 <= target - position <= _SCAN_DISTANCE:
                seeks[partition] = target
        if seeks:
            self._reader.seek(seeks)
            self._positions |= seeks

    def _collect(self, remaining: Mapping[TopicPartition, list[int]], timeout: float) -> Fetched:
        """Poll once, and take from `remaining` each offset that reading has passed."""
        records = {
            (record.partition, record.offset): record for record in self._reader.poll(_POLL_LIMIT, timeout)
        }
        reached = {partition: offset + 1 for partition, offset in records}
        found: Fetched = {}
        for partition, offsets in remaining.items():
            before = self._positions[partition]
            after = self._positions[partition] = reached.get(partition) or self._reader.position(partition)
            # A reader moves backwards only from beyond the end of the log.
            end = bisect_left(offsets, after) if after >= before else None
            passed = slice(bisect_left(offsets, before), end)
            found |= {(partition, offset): records.get((partition, offset)) for offset in offsets[passed]}
            del offsets[passed]
        return found
