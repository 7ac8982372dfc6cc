"""Produces records with kafka-python."""

import random
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import cache
from itertools import repeat
from typing import Any, NamedTuple

from kafka import KafkaProducer
from kafka.errors import KafkaError, TopicAuthorizationFailedError

from streamclf.background import in_background
from streamclf.errors import RetriableError, StreamclfError
from streamclf.transport import properties
from streamclf.transport.driver import (
    CALL_TIMEOUT,
    TRANSACTION_TIMEOUT_MS,
    Assignment,
    OutgoingRecords,
    wait_for_close,
)
from streamclf.transport.faults import missing_topic
from streamclf.transport.kafka_python.config import (
    CALL_TIMEOUT_MS,
    Clients,
    to_client_offsets,
    translate_error,
    translated,
)
from streamclf.transport.kafka_python.internals import lingering
from streamclf.transport.partitioner import partition_numbers
from streamclf.transport.protocol import Group, Headers, Offsets

# A queued record costs this many bytes beyond its value, mostly for its future.
_RECORD_OVERHEAD = 1000
_CHUNK = 1000
# Fewer records are queued before the usual linger is over.
_WORTH_LINGERING = 100


class _Sent(NamedTuple):
    topic: str
    futures: list[Any]
    size: int


class KafkaPythonProducer:
    """A `Producer` for one thread at a time, which bounds the client's queue and checks each delivery."""

    def __init__(self, clients: Clients, group: Group | None, require: Callable[[str], None]) -> None:
        transactional_id = group.transactional_id if group else None
        self._require_once = cache(require)
        self._producer = clients.open(
            KafkaProducer,
            enable_idempotence=True,
            transactional_id=transactional_id,
            transaction_timeout_ms=TRANSACTION_TIMEOUT_MS,
            linger_ms=properties.LINGER_MS,
            batch_size=properties.batch_bytes(group),
            max_request_size=properties.MAX_REQUEST_BYTES,
            max_block_ms=CALL_TIMEOUT_MS,
            request_timeout_ms=properties.DELIVERY_TIMEOUT_MS // 2,
            delivery_timeout_ms=properties.DELIVERY_TIMEOUT_MS,
            retry_backoff_ms=20,
        )
        self._transactional = bool(transactional_id)
        self._in_transaction = False
        # The client's own queue has no bound, and its `flush` reports no failure.
        self._unconfirmed: deque[_Sent] = deque()
        if transactional_id:
            try:
                with translated(f"use transactional id {transactional_id}"):
                    self._producer.init_transactions()
            except StreamclfError:
                # With its request unanswered, closing can take for ever.
                in_background(self.close)
                raise

    def send(self, records: OutgoingRecords) -> None:
        self._require_once(records.topic)
        is_large = len(records.values) >= _WORTH_LINGERING
        with (
            translated(f"write to topic {records.topic}"),
            lingering(self._producer) if is_large else nullcontext(),
        ):
            self._begin()
            for start in range(0, len(records.values), _CHUNK):
                self._wait_for_queue_space()
                self._queue(records.part(slice(start, start + _CHUNK)))

    def flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while self._unconfirmed:
            if not self._confirm_oldest(deadline):
                return False
        return True

    def commit(self, offsets: Offsets, assignment: Assignment, timeout: float) -> None:
        with translated("commit a transaction"):
            self._begin()
            if offsets:
                self._producer.send_offsets_to_transaction(
                    to_client_offsets(offsets), assignment.group_metadata
                )
            self._producer.commit_transaction()
        self._in_transaction = False

    def close(self) -> None:
        if self._in_transaction:
            wait_for_close(in_background(self._producer.abort_transaction))
        # It refuses to close until its queue is delivered or has expired.
        while True:
            with suppress(KafkaError):
                self._producer.close(timeout=1)
                return

    def _begin(self) -> None:
        if self._transactional and not self._in_transaction:
            self._producer.begin_transaction()
            self._in_transaction = True

    def _place(self, topic: str, keys: Sequence[bytes | None], partition: int | None) -> list[int]:
        """Choose the partitions. The client's own partitioner is slow, as it sorts them for each record."""
        count = len(self._producer.partitions_for(topic))
        if partition is None:
            return partition_numbers(keys, count, unkeyed=random.randrange(count))
        if partition >= count:
            raise missing_topic(topic)
        return [partition] * len(keys)

    def _queue(self, records: OutgoingRecords) -> None:
        topic, keys, values, headers, partition = records
        numbers = self._place(topic, keys, partition)
        send, now = self._producer.send, int(time.time() * 1000)
        # It refuses a null header value, and a record with neither key nor value. Empty is the nearest.
        futures = [
            send(topic, b"" if value is key is None else value, key, own and _without_nulls(own), number, now)
            for key, value, own, number in zip(keys, values, headers or repeat(None), numbers, strict=False)
        ]
        size = sum(map(len, filter(None, values))) + _RECORD_OVERHEAD * len(values)
        self._unconfirmed.append(_Sent(topic, futures, size))

    def _wait_for_queue_space(self) -> None:
        while self._unconfirmed and self._confirm_oldest(deadline=0):
            pass
        while sum(sent.size for sent in self._unconfirmed) > properties.QUEUE_BYTES:
            if not self._confirm_oldest(time.monotonic() + CALL_TIMEOUT):
                raise RetriableError("Kafka takes no more records just now")

    def _confirm_oldest(self, deadline: float) -> bool:
        topic, futures, _ = self._unconfirmed[0]
        for future in (each for each in futures if not each.value):
            with suppress(KafkaError):
                future.get(max(deadline - time.monotonic(), 0))
            if not future.is_done:
                return False
            if future.exception:
                raise translate_error(
                    future.exception, f"write to topic {_denied_topic(future.exception) or topic}"
                )
        self._unconfirmed.popleft()
        return True


def _without_nulls(headers: Headers) -> Headers:
    return [(name, value or b"") for name, value in headers]


def _denied_topic(error: Exception) -> str | None:
    """Return the topic that was denied, if any. In a transaction it fails the records of all topics."""
    named = error.args if isinstance(error, TopicAuthorizationFailedError) else ()
    return next((min(topics) for topics in named if isinstance(topics, set)), None)
