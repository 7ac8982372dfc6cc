"""Follows partitions, and goes on from the earliest offset when a position has aged out."""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress

from streamclf.background import Spawn
from streamclf.errors import RetriableError
from streamclf.transport.driver import Consumer, wait_for_close
from streamclf.transport.faults import MissingTopic
from streamclf.transport.protocol import Batch, OnGap, Record, TopicPartition, Transport


class PartitionReader:
    """The `Reader` of every transport. It belongs to one thread at a time."""

    def __init__(
        self, transport: Transport, consumer: Consumer, spawn: Spawn, on_gap: OnGap | None = None
    ) -> None:
        self._transport = transport
        self._consumer = consumer
        self._spawn = spawn
        self._on_gap = on_gap

    def seek(self, offsets: Mapping[TopicPartition, int]) -> None:
        self._consumer.out_of_range.difference_update(offsets)
        self._consumer.seek(offsets)

    def drop(self, partitions: Collection[TopicPartition]) -> None:
        self._consumer.out_of_range.difference_update(partitions)
        self._consumer.drop(partitions)

    def poll(self, limit: int, timeout: float) -> list[Record]:
        batch = self.poll_batch(limit, timeout)
        return list(map(batch.record, range(len(batch.values))))

    def poll_batch(self, limit: int, timeout: float) -> Batch:
        deadline = time.monotonic() + timeout
        batch = self._consumer.poll(limit, timeout)
        if self._consumer.out_of_range:
            with suppress(RetriableError, MissingTopic):
                self._skip_gaps()
            if not batch.values:
                return self._consumer.poll(limit, max(deadline - time.monotonic(), 0))
        return batch

    def position(self, partition: TopicPartition) -> int:
        return self._consumer.position(partition)

    def close(self) -> None:
        wait_for_close(self._spawn(self._consumer.close))

    def _skip_gaps(self) -> None:
        # A position past the end means a truncated or recreated log, and the earliest loses nothing of it.
        for partition, bounds in self._transport.watermarks(sorted(self._consumer.out_of_range)).items():
            lost = bounds.start - self.position(partition)
            self.seek({partition: bounds.start})
            if self._on_gap and lost > 0:
                self._on_gap(partition, lost)
