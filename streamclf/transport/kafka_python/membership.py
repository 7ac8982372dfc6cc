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
from streamclf.transport.driver import Assignment, OnRevoke
from streamclf.transport.faults import raise_if_final
from streamclf.transport.kafka_python.config import Clients, to_client_offsets, translate_error, translated
from streamclf.transport.protocol import Group, Offsets, TopicPartition

_JOIN_POLL_MS = 500


class _RebalanceEvent(Exception):
    """The listener raises this, to get back to the thread that polls."""


class _Assigned(_RebalanceEvent): ...


class _Revoked(_RebalanceEvent): ...


class _Lost(_RebalanceEvent): ...


class _RaisingListener(ConsumerRebalanceListener):  # type: ignore[misc]
    has_assignment = False

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        raise _Assigned

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        if self.has_assignment:
            raise _Revoked

    def on_partitions_lost(self, lost: Collection[Any]) -> None:
        if self.has_assignment:
            raise _Lost


class KafkaPythonMembership:
    """A `GroupMembership` for the member's thread. A background thread has the consumer while it joins."""

    def __init__(self, clients: Clients, group: Group, on_revoke: OnRevoke) -> None:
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
        self._on_revoke = on_revoke
        self._listener = _RaisingListener()
        self._consumer.subscribe(self._topics, listener=self._listener)
        self._assignment: Assignment | None = None
        self._polled_at = 0.0
        self._closing = False
        # The consumer belongs to this call's thread until it is done.
        self._joining: Future[Assignment | None] = in_background(self._join)

    def poll(self) -> Assignment | None:
        if not self._assignment:
            self._assignment = self._joining.result() if self._joining.done() else None
            self._listener.has_assignment = bool(self._assignment)
        elif time.monotonic() - self._polled_at >= properties.GROUP_POLL_SECONDS:
            self._polled_at = time.monotonic()
            if event := self._poll(0):
                generation = self._consumer.group_metadata().generation_id
                self._on_revoke(isinstance(event, _Revoked) and generation >= 0)
                self._assignment, self._listener.has_assignment = None, False
                self._joining = in_background(self._join)
        return self._assignment

    def commit(self, offsets: Offsets, timeout: float) -> None:
        with translated(f"commit for group {self._name}"):
            self._consumer.commit(to_client_offsets(offsets), timeout * 1000)

    def close(self) -> None:
        self._closing, self._listener.has_assignment = True, False
        wait([self._joining])
        self._consumer.close(autocommit=False)

    def _join(self) -> Assignment | None:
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
            if isinstance(self._poll(_JOIN_POLL_MS), _Assigned) and (assignment := self._read_assignment()):
                return assignment
        return None

    def _read_assignment(self) -> Assignment | None:
        assigned = self._consumer.assignment()
        self._consumer.pause(*assigned)
        for key in assigned:
            # With a position, it looks up no offsets.
            self._consumer.seek(key, 0)
        # This is read now, since an expired session reports generation -1, which fences nothing.
        group_metadata = self._consumer.group_metadata()
        return (
            Assignment(frozenset(TopicPartition(*key) for key in assigned), group_metadata)
            if group_metadata.generation_id >= 0
            else None
        )

    def _poll(self, timeout_ms: int) -> _RebalanceEvent | None:
        try:
            self._consumer.poll(timeout_ms)
        except KafkaError as error:
            if isinstance(error.__cause__, _RebalanceEvent):
                return error.__cause__
            raise_if_final(translate_error(error, f"join group {self._name}"))
            time.sleep(min(timeout_ms / 1000, properties.GROUP_POLL_SECONDS))
        return None
