"""Fetches records with kafka-python."""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from kafka import KafkaConsumer
from kafka import TopicPartition as ClientPartition
from kafka.errors import (
    CorruptRecordError,
    KafkaError,
    LogTruncationError,
    OffsetOutOfRangeError,
    UnsupportedCodecError,
)

from streamclf.errors import RetriableError, StreamclfError
from streamclf.transport import properties
from streamclf.transport.batches import RecordBatch
from streamclf.transport.driver import Access
from streamclf.transport.faults import raise_if_final
from streamclf.transport.kafka_python.config import Clients, translate_error, translated
from streamclf.transport.kafka_python.internals import connected, refetch_batch
from streamclf.transport.protocol import Record, TopicPartition

# An empty poll costs two hops to the IO thread and leaves cycles to collect, so a reader pauses after one.
_IDLE_PAUSE_SECONDS = 0.02

_SEQUENTIAL = {"fetch_max_wait_ms": properties.FETCH_WAIT_MS}
_PRECOMPRESSED = _SEQUENTIAL | {"fetch_min_bytes": properties.PRECOMPRESSED_LEAST_BYTES}
_RANDOM = {
    "fetch_max_wait_ms": properties.RANDOM_FETCH_WAIT_MS,
    "max_partition_fetch_bytes": properties.RANDOM_FETCH_BYTES,
}


class ConsumerRecordBatch(RecordBatch):
    """A `Batch` over the consumer's own records, which have a key, a value and headers like ours."""

    _records: list[Any]

    def topics(self) -> list[str]:
        return [record.topic for record in self._records]

    def record(self, index: int) -> Record:
        record = self._records[index]
        partition = TopicPartition(record.topic, record.partition)
        return Record(partition, record.offset, record.timestamp, record.key, record.value, record.headers)


class KafkaPythonConsumer:
    """A `Consumer` for one thread. The client fetches on an IO thread of its own."""

    def __init__(self, clients: Clients, access: Access) -> None:
        self._clients = clients
        self._consumer = clients.open(
            KafkaConsumer,
            # This raises `OffsetOutOfRangeError`, where the other values would jump in silence.
            auto_offset_reset="none",
            fetch_max_bytes=properties.FETCH_BYTES,
            **{"sequential": _SEQUENTIAL, "precompressed": _PRECOMPRESSED, "random": _RANDOM}[access],
        )
        # Reading is known to have reached these offsets. The client may be further on.
        self._positions: dict[TopicPartition, int] = {}
        self._idle_pause = 0 if access == "random" else _IDLE_PAUSE_SECONDS
        self._paused_until = 0.0
        self.out_of_range: set[TopicPartition] = set()

    def seek(self, offsets: Mapping[TopicPartition, int]) -> None:
        self._assign(self._positions | dict(offsets))
        for partition, offset in offsets.items():
            self._consumer.seek(ClientPartition(*partition), offset)

    def drop(self, partitions: Collection[TopicPartition]) -> None:
        self._assign({key: offset for key, offset in self._positions.items() if key not in partitions})

    def poll(self, limit: int, timeout: float) -> RecordBatch:
        if not timeout and time.monotonic() < self._paused_until:
            return RecordBatch([])
        if not self._positions:
            time.sleep(timeout)
            return RecordBatch([])
        polled = {}
        try:
            polled = self._consumer.poll(timeout * 1000, limit)
        except CorruptRecordError:
            return RecordBatch(self._refetch(limit))
        except KafkaError as error:
            self._handle_error(error)
        self._paused_until = 0 if polled else time.monotonic() + self._idle_pause
        self._positions |= {TopicPartition(*key): records[-1].offset + 1 for key, records in polled.items()}
        return ConsumerRecordBatch(list(chain.from_iterable(polled.values())))

    def position(self, partition: TopicPartition) -> int:
        try:
            self._positions[partition] = self._consumer.position(ClientPartition(*partition), 0)
        except KafkaError as error:
            self._handle_error(error)
        return self._positions[partition]

    def close(self) -> None:
        self._consumer.close(autocommit=False)

    def _assign(self, positions: dict[TopicPartition, int]) -> None:
        if positions.keys() != self._positions.keys():
            self._consumer.assign([ClientPartition(*partition) for partition in positions])
        self._positions = positions

    def _handle_error(self, error: Any) -> None:
        if isinstance(error, OffsetOutOfRangeError | LogTruncationError):
            keys = error.args[0] if isinstance(error, OffsetOutOfRangeError) else error.divergent_offsets
            self.out_of_range.update(TopicPartition(*key) for key in keys)
        elif isinstance(error, UnsupportedCodecError):
            raise StreamclfError("cannot read a batch: the library for its compression is missing") from None
        else:
            topics = " or ".join(sorted({partition.topic for partition in self._positions}))
            raise_if_final(translate_error(error, f"read topic {topics}"))

    def _refetch(self, limit: int) -> list[Record]:
        """Read past a batch that the consumer cannot decode. It names no partition, so all are tried."""
        positions = {partition: self.position(partition) for partition in self._positions}
        records: list[Record] = []
        with suppress(RetriableError), translated("read a batch"), connected(self._clients) as connections:
            for partition, offset in positions.items():
                if offset < (self._consumer.highwater(ClientPartition(*partition)) or 0):
                    found, after = refetch_batch(connections, partition, offset)
                    room = limit - len(records)
                    records += found[:room]
                    positions[partition] = found[room].offset if len(found) > room else after
        # A poll would spin for ever on the batch that failed, unless its partition is no longer assigned.
        self._assign({})
        self._consumer.poll(0)
        self.seek(positions)
        return records
