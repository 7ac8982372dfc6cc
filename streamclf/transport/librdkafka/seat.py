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

from streamclf.background import in_background, result_within, settle
from streamclf.transport import properties
from streamclf.transport.driver import OnLeave, Term
from streamclf.transport.faults import raise_if_final
from streamclf.transport.librdkafka.config import Clients, fault_of, offsets_of, translated
from streamclf.transport.protocol import Group, Offsets, TopicPartition


class LibrdkafkaSeat:
    def __init__(self, clients: Clients, group: Group, on_leave: OnLeave) -> None:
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
            on_revoke=lambda *_: self._hold_rebalance(orderly=True),
            on_lost=lambda *_: self._hold_rebalance(orderly=False),
        )
        self._name = group.name
        self._on_leave = on_leave
        self._term: Term | None = None
        # While a rebalance is held: whether it is orderly.
        self._leaving: bool | None = None
        self._closing = False
        self._calls: SimpleQueue[tuple[Future[None], Callable[[], None]] | None] = SimpleQueue()
        self._polling, self._polled_at = self._submit(self._poll), time.monotonic()
        self._serving = in_background(self._serve)

    def poll(self) -> Term | None:
        if self._leaving is not None:
            self._on_leave(self._leaving)
            self._term = self._leaving = None
            self._calls.put(None)
        elif time.monotonic() - self._polled_at >= properties.SEAT_POLL_EVERY and self._polling.done():
            self._polling.result()
            self._polling, self._polled_at = self._submit(self._poll), time.monotonic()
        return self._term

    def commit(self, marks: Offsets, timeout: float) -> None:
        committing = self._submit(lambda: self._commit(marks))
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
            settle(*waiting)

    def _poll(self) -> None:
        event = self._consumer.poll(0)
        if event is not None and (error := event.error()):
            doing = f"read topic {event.topic()}" if event.topic() else f"join group {self._name}"
            raise_if_final(fault_of(error, doing))

    def _commit(self, marks: Offsets) -> None:
        doing = f"commit for group {self._name}"
        with translated(doing):
            results = self._consumer.commit(offsets=offsets_of(marks), asynchronous=False)
        for result in results:
            if result.error:
                raise fault_of(result.error, doing)

    def _assigned(self, consumer: Consumer, assigned: list[ClientPartition]) -> None:
        partitions = frozenset(TopicPartition(each.topic, each.partition) for each in assigned)
        unfetched = [ClientPartition(*partition, OFFSET_END) for partition in partitions]
        consumer.assign(unfetched)
        consumer.pause(unfetched)
        self._term = Term(partitions, consumer.consumer_group_metadata())

    def _hold_rebalance(self, *, orderly: bool) -> None:
        self._leaving = orderly
        self._serve()
