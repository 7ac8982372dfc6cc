"""Fetches records with librdkafka."""

import logging
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message
from confluent_kafka import TopicPartition as ClientPartition

from streamclf.background import in_background
from streamclf.errors import StreamclfError
from streamclf.transport import properties
from streamclf.transport.batches import header_bytes, total_length
from streamclf.transport.driver import Access
from streamclf.transport.faults import damaged_batch, raise_if_final
from streamclf.transport.librdkafka.config import Clients, prefetch_metadata, translate_error, translated
from streamclf.transport.protocol import Headers, Record, TopicPartition

log = logging.getLogger(__name__)

_SEQUENTIAL = {
    "fetch.wait.max.ms": properties.FETCH_WAIT_MS,
    "queued.min.messages": 30_000,
    "queued.max.messages.kbytes": 2 * properties.FETCH_BYTES // 1024,
    "fetch.queue.backoff.ms": 10,
}
_PRECOMPRESSED = _SEQUENTIAL | {"fetch.min.bytes": properties.PRECOMPRESSED_LEAST_BYTES}
_RANDOM = {
    "fetch.wait.max.ms": properties.RANDOM_FETCH_WAIT_MS,
    "max.partition.fetch.bytes": properties.RANDOM_FETCH_BYTES,
    # Nothing is fetched ahead, since the next read is most likely elsewhere.
    "queued.min.messages": 1,
    "fetch.queue.backoff.ms": 1,
}
# librdkafka unpacks all of a fetch as it arrives, and zstd can shrink a record several thousand times. So
# fetches are small. Each broker has one in flight, so the brokers share the bytes, within these bounds.
_SHARED_FETCH_BYTES, _LEAST_FETCH_BYTES, _MOST_FETCH_BYTES = 256 << 10, 64 << 10, 128 << 10
_PRECOMPRESSED_FETCH_BYTES = 1 << 20
# librdkafka wants this to be no more than `fetch.max.bytes`, though only a producer uses it.
_FIXED = {"message.max.bytes": 1000}
# Only values count towards the queue's bytes. While keys and headers exceed an allowance for each record,
# by more than the excess in all, the queue is kept short instead.
_UNCOUNTED_ALLOWANCE, _UNCOUNTED_EXCESS = 4 << 10, 4 << 20
_SHORT_QUEUE = {"queued.min.messages": 64}
_DAMAGED = {KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED}


class MessageBatch:
    """A `Batch` over librdkafka's messages."""

    def __init__(self, messages: list[Message]) -> None:
        self._messages = messages
        self.keys: list[bytes | None] = list(map(Message.key, messages))
        self.values: list[bytes | None] = list(map(Message.value, messages))
        self._headers = self._read_headers()
        self.uncounted_bytes = total_length(self.keys) + header_bytes(self._headers)
        self.nbytes = total_length(self.values) + self.uncounted_bytes

    def topics(self) -> list[Any]:
        return list(map(Message.topic, self._messages))

    def headers(self) -> list[Headers | None]:
        return self._headers

    def record(self, index: int) -> Record:
        message = self._messages[index]
        return Record(
            _partition(message),
            message.offset() or 0,
            message.timestamp()[1],
            self.keys[index],
            self.values[index],
            self._headers[index] or [],
        )

    def _read_headers(self) -> list[Any]:
        # Each message is asked once. After a failure it would hand out a list that crashes the interpreter.
        answers = map(Message.headers, self._messages)
        found: list[Any] = []
        while len(found) < len(self._messages):
            try:
                found.extend(answers)
            except (SystemError, UnicodeDecodeError):
                message = self._messages[len(found)]
                source = {
                    "topic": message.topic(),
                    "partition": message.partition(),
                    "offset": message.offset(),
                }
                log.warning(
                    "a header's name is not UTF-8, so the record is read without headers", extra=source
                )
                found.append(None)
        return found


# Records share their partition's tuple, which spares the garbage collector one for each.
_shared_partition = lru_cache(maxsize=4096)(TopicPartition)


def _partition(message: Message) -> TopicPartition:
    return _shared_partition(message.topic() or "", message.partition() or 0)


def _fetch_bytes(access: Access, brokers: int) -> int:
    if access == "sequential":
        return min(max(_SHARED_FETCH_BYTES // max(brokers, 1), _LEAST_FETCH_BYTES), _MOST_FETCH_BYTES)
    # A random read has a small limit for each partition.
    return properties.FETCH_BYTES if access == "random" else _PRECOMPRESSED_FETCH_BYTES


class LibrdkafkaConsumer:
    """A `Consumer` for one thread. The client fetches on threads of its own."""

    def __init__(self, clients: Clients, group: str, access: Access, brokers: int) -> None:
        self._clients = clients
        self._config = {
            # A group is required, though this consumer neither joins nor commits.
            "group.id": group,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
            "check.crcs": True,
            # This tells the position when the log ends in a compaction gap.
            "enable.partition.eof": True,
            "fetch.max.bytes": _fetch_bytes(access, brokers),
            "fetch.error.backoff.ms": 100,
            **{"sequential": _SEQUENTIAL, "precompressed": _PRECOMPRESSED, "random": _RANDOM}[access],
        }
        self._consumer = clients.open(Consumer, self._config, _FIXED)
        self._excess, self._short_queue = 0, False
        # Reading is known to have reached these offsets. The client may be further on.
        self._positions: dict[TopicPartition, int] = {}
        self._topics: set[str] = set()
        self.out_of_range: set[TopicPartition] = set()

    def seek(self, offsets: Mapping[TopicPartition, int]) -> None:
        self.drop(offsets)
        with translated("seek"):
            self._consumer.incremental_assign(
                [ClientPartition(*key, offset) for key, offset in offsets.items()]
            )
        self._positions |= offsets
        for partition in offsets:
            prefetch_metadata(self._consumer, partition.topic, self._topics)

    def drop(self, partitions: Collection[TopicPartition]) -> None:
        if dropped := [partition for partition in partitions if partition in self._positions]:
            with translated("stop reading"):
                self._consumer.incremental_unassign([ClientPartition(*partition) for partition in dropped])
            for partition in dropped:
                del self._positions[partition]

    def poll(self, limit: int, timeout: float) -> MessageBatch:
        deadline = time.monotonic() + timeout
        messages = self._records(self._consumer.consume(limit, 0))
        # `consume` would wait out its whole timeout for a full batch.
        while not (messages or self.out_of_range) and (left := deadline - time.monotonic()) > 0:
            # The client cuts a timeout to whole milliseconds, so the last one would be spent spinning.
            if (first := self._consumer.poll(left + 0.001)) is not None:
                messages = self._records([first, *self._consumer.consume(limit - 1, 0)])
        batch = MessageBatch(messages)
        self._fit_queue(batch.uncounted_bytes - _UNCOUNTED_ALLOWANCE * len(messages))
        return batch

    def position(self, partition: TopicPartition) -> int:
        # The offset is negative until something is consumed.
        (consumed,) = self._consumer.position([ClientPartition(*partition)])
        return max(consumed.offset, self._positions[partition])

    def close(self) -> None:
        self._consumer.close()

    def _fit_queue(self, excess: int) -> None:
        """Shorten the queue, or lengthen it again. That takes a new client, which reads on from here."""
        self._excess = min(max(self._excess + excess, 0), 2 * _UNCOUNTED_EXCESS)
        short = self._excess > (0 if self._short_queue else _UNCOUNTED_EXCESS)
        if short == self._short_queue:
            return
        # The records in hand must not be lost, so after a failure the old client goes on until the next try.
        with suppress(StreamclfError, KafkaException):
            positions = {partition: self.position(partition) for partition in self._positions}
            new = self._clients.open(Consumer, self._config | (_SHORT_QUEUE if short else {}), _FIXED)
            new.incremental_assign([ClientPartition(*key, offset) for key, offset in positions.items()])
            in_background(self._consumer.close)
            self._consumer, self._positions, self._short_queue, self._topics = new, positions, short, set()
            for partition in positions:
                prefetch_metadata(new, partition.topic, self._topics)

    def _records(self, messages: list[Message]) -> list[Message]:
        """Handle the events that come mixed in with the records, and return the records."""
        errors = list(map(Message.error, messages))
        if not any(errors):
            return messages
        for message, error in zip(messages, errors, strict=True):
            if error and _partition(message) in self._positions:
                self._handle_error(_partition(message), message.offset() or 0, error)
        return [message for message, error in zip(messages, errors, strict=True) if not error]

    def _handle_error(self, partition: TopicPartition, offset: int, error: KafkaError) -> None:
        if error.code() == KafkaError._PARTITION_EOF:
            self._positions[partition] = offset
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            self.out_of_range.add(partition)
        elif error.code() in _DAMAGED:
            # librdkafka would go on past the batch.
            raise damaged_batch(partition.topic, offset)
        else:
            raise_if_final(translate_error(error, f"read topic {partition.topic}"))
