"""Fetches records with librdkafka."""

import logging
import time
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message
from confluent_kafka import TopicPartition as ClientPartition

from streamclf.transport import properties
from streamclf.transport.faults import damaged_batch, raise_if_final
from streamclf.transport.librdkafka.config import Clients, prefetch_metadata, translate_error, translated
from streamclf.transport.protocol import Batch, Headers, Record, TopicPartition

log = logging.getLogger(__name__)

_SEQUENTIAL = {
    "fetch.wait.max.ms": properties.FETCH_WAIT_MS,
    "queued.min.messages": 30_000,
    "queued.max.messages.kbytes": 2 * properties.FETCH_BYTES // 1024,
    "fetch.queue.backoff.ms": 10,
}
_RANDOM = {
    "fetch.wait.max.ms": properties.RANDOM_FETCH_WAIT_MS,
    "max.partition.fetch.bytes": properties.RANDOM_FETCH_BYTES,
    # Nothing is fetched ahead, since the next read is most likely elsewhere.
    "queued.min.messages": 1,
    "fetch.queue.backoff.ms": 1,
}
_DAMAGED = {KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED}


class MessageBatch:
    """A `Batch` over librdkafka's messages."""

    def __init__(self, messages: list[Message]) -> None:
        self._messages = messages
        self.keys: list[bytes | None] = list(map(Message.key, messages))
        self.values: list[bytes | None] = list(map(Message.value, messages))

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

    @cached_property
    def _headers(self) -> list[Any]:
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


def _partition(message: Message) -> TopicPartition:
    return TopicPartition(message.topic() or "", message.partition() or 0)


class LibrdkafkaConsumer:
    """A `Consumer` for one thread. The client fetches on threads of its own."""

    def __init__(self, clients: Clients, group: str, *, random_access: bool) -> None:
        config = {
            # A group is required, though this consumer neither joins nor commits.
            "group.id": group,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
            "check.crcs": True,
            # This tells the position when the log ends in a compaction gap.
            "enable.partition.eof": True,
            "fetch.max.bytes": properties.FETCH_BYTES,
            "fetch.error.backoff.ms": 100,
        }
        self._consumer = clients.open(Consumer, config | (_RANDOM if random_access else _SEQUENTIAL))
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

    def poll(self, limit: int, timeout: float) -> Batch:
        deadline = time.monotonic() + timeout
        messages = self._records(self._consumer.consume(limit, 0))
        # `consume` would wait out its whole timeout for a full batch.
        while not (messages or self.out_of_range) and (left := deadline - time.monotonic()) > 0:
            if (first := self._consumer.poll(left)) is not None:
                messages = self._records([first, *self._consumer.consume(limit - 1, 0)])
        return MessageBatch(messages)

    def position(self, partition: TopicPartition) -> int:
        # The offset is negative until something is consumed.
        (consumed,) = self._consumer.position([ClientPartition(*partition)])
        return max(consumed.offset, self._positions[partition])

    def close(self) -> None:
        self._consumer.close()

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
