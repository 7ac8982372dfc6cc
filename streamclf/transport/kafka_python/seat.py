"""Group membership with kafka-python.

Its listeners run on the IO thread, where no commit can be made. But one that raises calls off the rejoin:
the exception comes out of `poll` with the generation still valid, and the next `poll` starts over. And a
join that ends between two polls is thrown away, so a thread polls without a break until it is done.
"""

import time
from collections.abc import Collection
from concurrent.futures import Future, wait
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.errors import KafkaError

from streamclf.background import in_background
from streamclf.errors import RetriableError
from streamclf.runtime import Backoff
from streamclf.transport import properties
from streamclf.transport.driver import OnLeave, Term
from streamclf.transport.faults import raise_if_final
from streamclf.transport.kafka_python.config import Clients, fault_of, offsets_of, translated
from streamclf.transport.protocol import Group, Offsets, TopicPartition

_JOIN_POLL_MS = 500


class _Interruption(Exception):
    """Raised by the listener, to get back to the thread that polls."""


class _Assigned(_Interruption): ...


class _Revoked(_Interruption): ...


class _Lost(_Interruption): ...


class _Interrupter(ConsumerRebalanceListener):  # type: ignore[misc]
    seated = False

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        raise _Assigned

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        if self.seated:
            raise _Revoked

    def on_partitions_lost(self, lost: Collection[Any]) -> None:
        if self.seated:
            raise _Lost


class KafkaPythonSeat:
    def __init__(self, clients: Clients, group: Group, on_leave: OnLeave) -> None:
        session = clients.settings.session_timeout
        self._consumer = clients.open(
            KafkaConsumer,
            group_id=group.name,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            metadata_max_age_ms=properties.METADATA_AGE_MS,
            heartbeat_interval_ms=properties.HEARTBEAT_MS,
            **({"session_timeout_ms": int(session * 1000)} if session else {}),
        )
        self._name = group.name
        self._topics = sorted({*group.read, *group.held})
        self._on_leave = on_leave
        self._interrupter = _Interrupter()
        self._consumer.subscribe(self._topics, listener=self._interrupter)
        self._term: Term | None = None
        self._polled_at = 0.0
        self._closing = False
        # The consumer belongs to this call's thread until it is done.
        self._joining: Future[Term | None] = in_background(self._join)

    def poll(self) -> Term | None:
        if not self._term:
            self._term = self._joining.result() if self._joining.done() else None
            self._interrupter.seated = bool(self._term)
        elif time.monotonic() - self._polled_at >= properties.SEAT_POLL_EVERY:
            self._polled_at = time.monotonic()
            if interruption := self._poll(0):
                generation = self._consumer.group_metadata().generation_id
                self._on_leave(isinstance(interruption, _Revoked) and generation >= 0)
                self._term, self._interrupter.seated = None, False
                self._joining = in_background(self._join)
        return self._term

    def commit(self, marks: Offsets, timeout: float) -> None:
        with translated(f"commit for group {self._name}"):
            self._consumer.commit(offsets_of(marks), timeout * 1000)

    def close(self) -> None:
        self._closing, self._interrupter.seated = True, False
        wait([self._joining])
        self._consumer.close(autocommit=False)

    def _join(self) -> Term | None:
        backoff = Backoff(first=0.05, most=0.5)
        while not self._closing:
            try:
                with translated(f"join group {self._name}"):
                    # As the group's leader it shares out only the partitions that it knows of.
                    for topic in self._topics:
                        self._consumer.partitions_for_topic(topic)
            except RetriableError:
                backoff.failed()
                time.sleep(backoff.remaining)
                continue
            if isinstance(self._poll(_JOIN_POLL_MS), _Assigned) and (term := self._take_term()):
                return term
        return None

    def _take_term(self) -> Term | None:
        assigned = self._consumer.assignment()
        self._consumer.pause(*assigned)
        for key in assigned:
            # With a position, it looks up no offsets.
            self._consumer.seek(key, 0)
        # Kept from now, since after a session expires it says generation -1, which fences nothing.
        proof = self._consumer.group_metadata()
        return (
            Term(frozenset(TopicPartition(*key) for key in assigned), proof)
            if proof.generation_id >= 0
            else None
        )

    def _poll(self, timeout_ms: int) -> _Interruption | None:
        try:
            self._consumer.poll(timeout_ms)
        except KafkaError as error:
            if isinstance(error.__cause__, _Interruption):
                return error.__cause__
            raise_if_final(fault_of(error, f"join group {self._name}"))
            time.sleep(min(timeout_ms / 1000, properties.SEAT_POLL_EVERY))
        return None
