"""Group membership with librdkafka.

A commit has no deadline, and the consumer serves one thread at a time. So one thread of its own makes every
call, and the worker waits only as long as it likes. In a rebalance that thread stays in the callback, still
taking commits, until the worker lets the partitions go.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue

from confluent_kafka import OFFSET_END, Consumer
from confluent_kafka import TopicPartition as ClientPartition

from streamclf.background import in_background, result_within, run_into
from streamclf.transport import properties
from streamclf.transport.driver import Assignment, OnRevoke
from streamclf.transport.faults import raise_if_final
from streamclf.transport.librdkafka.config import Clients, to_client_offsets, translate_error, translated
from streamclf.transport.protocol import Group, Offsets, TopicPartition


class LibrdkafkaMembership:
    """A `GroupMembership` for the member's thread, which queues its calls for the consumer's own thread."""

    def __init__(self, clients: Clients, group: Group, on_revoke: OnRevoke) -> None:
        config: dict[str, object] = {
            "group.id": group.name,
            "group.protocol": "classic",
            "partition.assignment.strategy": "roundrobin",
            "heartbeat.interval.ms": properties.HEARTBEAT_MS,
            "enable.auto.commit": False,
            "topic.metadata.refresh.interval.ms": properties.METADATA_AGE_MS,
        }
        self._consumer = clients.open(Consumer, config)
        self._consumer.subscribe(
            sorted({*group.read, *group.held}),
            on_assign=self._assigned,
            on_revoke=lambda *_: self._block_rebalance(orderly=True),
            on_lost=lambda *_: self._block_rebalance(orderly=False),
        )
        self._name = group.name
        self._on_revoke = on_revoke
        self._assignment: Assignment | None = None
        # While a rebalance is blocked, this says whether it is orderly.
        self._revoking: bool | None = None
        self._closing = False
        self._calls: SimpleQueue[tuple[Future[None], Callable[[], None]] | None] = SimpleQueue()
        self._polling, self._polled_at = self._submit(self._poll), time.monotonic()
        self._serving = in_background(self._serve)

    def poll(self) -> Assignment | None:
        if self._revoking is not None:
            self._on_revoke(self._revoking)
            self._assignment = self._revoking = None
            self._calls.put(None)
        elif time.monotonic() - self._polled_at >= properties.GROUP_POLL_SECONDS and self._polling.done():
            self._polling.result()
            self._polling, self._polled_at = self._submit(self._poll), time.monotonic()
        return self._assignment

    def commit(self, offsets: Offsets, timeout: float) -> None:
        committing = self._submit(lambda: self._commit(offsets))
        try:
            result_within(committing, timeout, "committing offsets")
        finally:
            committing.cancel()

    def close(self) -> None:
        self._closing = True
        self._calls.put(None)
        self._serving.result()
        self._consumer.close()

    def _submit(self, call: Callable[[], None]) -> Future[None]:
        future: Future[None] = Future()
        self._calls.put((future, call))
        return future

    def _serve(self) -> None:
        while not self._closing and (waiting := self._calls.get()):
            run_into(*waiting)

    def _poll(self) -> None:
        event = self._consumer.poll(0)
        if event is not None and (error := event.error()):
            doing = f"read topic {event.topic()}" if event.topic() else f"join group {self._name}"
            raise_if_final(translate_error(error, doing))

    def _commit(self, offsets: Offsets) -> None:
        doing = f"commit for group {self._name}"
        with translated(doing):
            results = self._consumer.commit(offsets=to_client_offsets(offsets), asynchronous=False)
        for result in results:
            if result.error:
                raise translate_error(result.error, doing)

    def _assigned(self, consumer: Consumer, assigned: list[ClientPartition]) -> None:
        partitions = frozenset(TopicPartition(each.topic, each.partition) for each in assigned)
        unfetched = [ClientPartition(*partition, OFFSET_END) for partition in partitions]
        consumer.assign(unfetched)
        consumer.pause(unfetched)
        self._assignment = Assignment(partitions, consumer.consumer_group_metadata())

    def _block_rebalance(self, *, orderly: bool) -> None:
        self._revoking = orderly
        self._serve()
