"""Sends records, with one way to recover: whatever goes wrong, the producer is replaced.

Neither client can be trusted after a fault. One rejected record poisons kafka-python's producer, and
librdkafka's transaction does not outlive a broker's crash.
"""

import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, wait
from typing import Any

from streamclf.background import Spawn, result_within
from streamclf.errors import RetriableError, StreamclfError
from streamclf.transport.driver import (
    CALL_TIMEOUT,
    TRANSACTION_TIMEOUT,
    Assignment,
    OutgoingRecords,
    Producer,
    wait_for_close,
)
from streamclf.transport.protocol import Headers, Offsets, TopicPartition

# This many sends are held back while a commit is being confirmed. One more waits for it.
_MAX_DEFERRED_SENDS = 32


class RecoveringProducer:
    """Keeps a failed send's error for the next flush or commit, and replaces the producer after one.

    One thread uses it. Opening, committing, confirming and closing run on background threads.
    """

    def __init__(self, open_producer: Callable[[], Producer], spawn: Spawn) -> None:
        self._open_producer = open_producer
        self._spawn = spawn
        self._opening: Future[Producer] | None = None
        self._committing: list[Future[None]] = []
        self._confirming: Future[None] | None = None
        self._deferred: list[OutgoingRecords] = []
        # These topics were written to since the last transaction.
        self._topics: set[str] = set()
        self._fault: StreamclfError | None = None
        # This says whether anything was sent since the last flush or commit.
        self.has_pending = False

    @property
    def confirmation_failed(self) -> bool:
        return bool(self._confirming and self._confirming.done() and self._confirming.exception())

    def open(self) -> Future[Producer]:
        """Begin to open the producer, unless there is one. That ends any open transaction of its id."""
        if self._opening is None or (self._opening.done() and self._opening.exception()):
            self._opening = self._spawn(self._open_producer)
        return self._opening

    def send(
        self,
        topic: str,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        *,
        headers: Sequence[Headers | None] | None = None,
        partition: int | None = None,
    ) -> None:
        if self._fault or not values:
            return
        self.has_pending = True
        self._topics.add(topic)
        records = OutgoingRecords(topic, keys, values, headers, partition)
        # A send that waits is copied, since the caller may reuse its lists.
        self._deferred.append(records.part(slice(None)) if self._confirming else records)
        self.send_deferred()

    def send_deferred(self) -> None:
        """Pass the held sends to the producer, unless they can wait for the last commit's confirmation."""
        waiting = (
            self._confirming and not self._confirming.done() and len(self._deferred) <= _MAX_DEFERRED_SENDS
        )
        if self._deferred and not (waiting or self._fault):
            try:
                self._ready_producer(CALL_TIMEOUT)
            except StreamclfError as fault:
                self._fault = fault

    def delivered(self, timeout: float) -> bool:
        """Say whether every send was acknowledged in time. Raise if one was lost or rejected."""
        if self._fault:
            raise self._fault
        try:
            return not self.has_pending or self._ready_producer(timeout).flush(timeout)
        except StreamclfError as fault:
            self._fault = fault
            raise

    def commit(
        self,
        offsets: Offsets,
        assignment: Assignment,
        deadline: float,
        confirm: Callable[[Collection[str], Collection[TopicPartition]], None],
    ) -> None:
        """Commit the transaction. The next one begins only after `confirm` has passed, in the background."""
        producer = self._ready_producer(deadline - time.monotonic())
        timeout = max(deadline - time.monotonic(), 0)
        self._committing = [self._spawn(lambda: producer.commit(offsets, assignment, timeout))]
        result_within(self._committing[0], timeout, "committing a transaction")
        topics, self._topics = self._topics, set()
        self._confirming = self._spawn(lambda: confirm(topics, offsets))

    def discard(self) -> Future[Any]:
        """Forget the producer, its queue and its fault. The next send opens another."""
        opening, committing = self._opening, self._committing
        self._opening, self._committing, self._fault, self.has_pending = None, [], None, False
        self._confirming, self._deferred, self._topics = None, [], set()

        def close() -> None:
            wait(committing, TRANSACTION_TIMEOUT)
            if opening and not opening.exception():
                opening.result().close()

        return self._spawn(close)

    def _ready_producer(self, timeout: float) -> Producer:
        """Return the producer once it may begin a transaction, and has been given the held sends."""
        producer = result_within(self.open(), timeout, "opening a producer")
        if self._confirming:
            result_within(self._confirming, timeout, "confirming a commit")
            self._confirming = None
        while self._deferred:
            producer.send(self._deferred.pop(0))
        return producer


class RecoveringWriter(RecoveringProducer):
    """The `Writer` of every transport. It belongs to one thread at a time."""

    def flush(self, timeout: float) -> None:
        try:
            if not self.delivered(timeout):
                raise RetriableError("Kafka did not acknowledge the records in time")
        except StreamclfError:
            self.discard()
            raise
        self.has_pending = False

    def close(self) -> None:
        wait_for_close(self.discard())
