"""Writes the commit and abort markers that brokers have dropped (KAFKA-20734).

A coordinator takes a partition that has no leader for a deleted one, and ends the transaction without it.
There the transaction stays open. It stalls `read_committed` readers, and then shares the fate of its id's
next transaction: aborted output appears, or committed output vanishes. So an empty transaction must come
next, and end as the open one did.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

from kafka import KafkaAdminClient
from kafka import TopicPartition as ClientPartition
from kafka.admin import TransactionState
from kafka.errors import TransactionalIdNotFoundError

from streamclf.background import in_background
from streamclf.errors import StreamclfError
from streamclf.transport.driver import TRANSACTION_TIMEOUT, Markers
from streamclf.transport.kafka_python.config import CALL_TIMEOUT_MS, Clients, translated
from streamclf.transport.kafka_python.connections import broker_ids, connected
from streamclf.transport.kafka_python.coordinator import Coordinator
from streamclf.transport.protocol import Group, TopicPartition, Transport, transactional_id

log = logging.getLogger(__name__)

_LAST_SOUND_VERSION = (4, 1)
# It takes two rounds to find an open transaction, which lets a worker that is alive see to its own first.
_PATROL_SECONDS = TRANSACTION_TIMEOUT
_COMMITTED = {TransactionState.PREPARE_COMMIT, TransactionState.COMPLETE_COMMIT}


class _Open(NamedTuple):
    """A transaction that is open in one partition."""

    partition: TopicPartition
    producer: int
    first_offset: int
    last_timestamp: int


class DroppedMarkers(Markers):
    def __init__(self, transport: Transport, clients: Clients, group: Group) -> None:
        self._transport = transport
        self._clients = clients
        self._group = group
        self._patrolled_at = time.monotonic()
        self._seen_open: set[_Open] = set()
        # Whether to commit each, in case its repair fails after the coordinator has forgotten.
        self._verdicts: dict[_Open, bool] = {}

    def restore(self) -> None:
        name = str(self._group.transactional_id)
        with self._admin(f"use transactional id {name}") as admin:
            if not _drops_markers(admin):
                return
            # Every partition must answer before the coordinator is made to forget how the last one ended.
            seen = self._open_transactions(admin)
            self._require_offsets(admin)
            if last := _last_transaction(admin, name):
                # One that is still going on never reached its commit, so whatever hangs is its own.
                self._end_again(admin, name, last, seen, commit=last.state in _COMMITTED)

    def patrol(self) -> None:
        if time.monotonic() - self._patrolled_at >= _PATROL_SECONDS:
            self._patrolled_at = time.monotonic()
            in_background(self._patrol).add_done_callback(lambda done: _log_failure(done.exception()))

    def _patrol(self) -> None:
        earlier, self._seen_open = self._seen_open, set()
        with self._admin("look for open transactions") as admin:
            if not _drops_markers(admin):
                return
            self._seen_open = self._open_transactions(admin)
            stale = earlier & self._seen_open
            for name in self._ids_of(admin, {each.producer for each in stale}):
                if (last := _last_transaction(admin, name)) is None:
                    continue
                stuck = {each.partition for each in stale if each.producer == last.producer_id}
                if stuck - last.topic_partitions:
                    self._require_offsets(admin)
                    # These are an earlier transaction's. A worker goes on to the next only after a commit,
                    # or once `restore` has left nothing open.
                    commit = last.state in {*_COMMITTED, TransactionState.ONGOING}
                    self._end_again(admin, name, last, stale, commit=commit)

    def _end_again(self, admin: Any, name: str, last: Any, seen: set[_Open], *, commit: bool) -> None:
        for each in seen:
            if each.producer == last.producer_id:
                commit = self._verdicts.setdefault(each, commit)
        with connected(self._clients) as connections:
            coordinator = Coordinator(connections, name, last.coordinator_id)
            coordinator.take_over()
            hanging = {each for each in self._open_transactions(admin) if each.producer == last.producer_id}
            # A commit seems to succeed without its markers. It is the transaction after it that fails.
            own = name == self._group.transactional_id
            if older := {each for each in hanging if own and each.last_timestamp <= self.committed_until}:
                for each in older:
                    coordinator.add_partition(each.partition)
                coordinator.end(commit=True)
            for each in hanging - older:
                coordinator.add_partition(each.partition)
            # Always, since it takes the right to read every group's offsets to see whether these hang.
            coordinator.add_offsets(self._group.name)
            coordinator.end(commit=commit)
        for each in hanging:
            self._verdicts.pop(each, None)
        if hanging:
            fields = {"transactional_id": name, "partitions": len(hanging)}
            log.warning("ended a transaction that the brokers had left open", extra=fields)

    def _require_offsets(self, admin: Any) -> None:
        """Raises while the partition of the group's offsets has no leader, since it would miss its marker."""
        admin.describe_groups([self._group.name])

    def _open_transactions(self, admin: Any) -> set[_Open]:
        found = set()
        for topic, (count, *_) in self._transport.describe(self._group.written).items():
            with translated(f"look for open transactions in topic {topic}"):
                states = admin.describe_producers([ClientPartition(topic, number) for number in range(count)])
            found |= {
                _Open(TopicPartition(*key), each.producer_id, offset, each.last_timestamp)
                for key, state in states.items()
                for each in state.active_producers
                if (offset := each.current_transaction_start_offset) >= 0
            }
        return found

    def _ids_of(self, admin: Any, producers: set[int]) -> list[str]:
        """Those that are this group's, since other applications may write to its topics."""
        by_broker = admin.list_transactions(producer_id_filters=producers) if producers else {}
        names = (listed.transactional_id for listed in chain.from_iterable(by_broker.values()))
        return [name for name in names if name.startswith(transactional_id(self._group.name, ""))]

    @contextmanager
    def _admin(self, doing: str) -> Iterator[Any]:
        """A new one each time, since it never looks for a coordinator again."""
        # A client that fails to connect leaves its thread behind, so the brokers must answer first.
        self._transport.describe(self._group.written)
        with (
            self._clients.open(KafkaAdminClient, request_timeout_ms=CALL_TIMEOUT_MS) as admin,
            translated(doing),
        ):
            yield admin


def _drops_markers(admin: Any) -> bool:
    live = broker_ids(admin)
    return any(admin.get_broker_version_data(node).broker_version > _LAST_SOUND_VERSION for node in live)


def _last_transaction(admin: Any, name: str) -> Any:
    try:
        return admin.describe_transactions([name])[name]
    except TransactionalIdNotFoundError:
        return None


def _log_failure(error: BaseException | None) -> None:
    if isinstance(error, StreamclfError):
        log.debug("cannot look for open transactions just now", extra={"cause": str(error)})
    elif error:
        log.error("the search for open transactions failed", exc_info=error)
