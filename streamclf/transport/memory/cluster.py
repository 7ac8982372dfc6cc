"""The brokers' side of the in-memory transport."""

from collections import defaultdict
from collections.abc import Callable
from itertools import count
from threading import Condition
from typing import Any

from streamclf.errors import RetriableError
from streamclf.transport.driver import TRANSACTION_TIMEOUT
from streamclf.transport.faults import Code, fault, missing_topic
from streamclf.transport.memory.group import GroupCoordinator
from streamclf.transport.memory.log import Log, Transaction
from streamclf.transport.protocol import Headers, Record, Topic, TopicPartition

_DEFAULT_CONFIG = {
    "cleanup.policy": "delete",
    "max.message.bytes": "1048588",
    "message.timestamp.type": "CreateTime",
    "retention.bytes": "-1",
    "retention.ms": "604800000",
    "segment.ms": "604800000",
}
_BATCH_OVERHEAD = 70


class Cluster:
    """The brokers' state, for any thread. Clients hold `changed`, and an operator's methods take it."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.clock = clock
        self.changed = Condition()
        # While set, no client reaches a broker.
        self.down = False
        self.brokers = 1
        # Writes to these topics are not acknowledged, as under NOT_ENOUGH_REPLICAS.
        self.refusing: set[str] = set()
        self._serials = count(1)
        self.topics: dict[str, Topic] = {}
        self.groups: defaultdict[str, GroupCoordinator] = defaultdict(GroupCoordinator)
        # These map each transactional id to the one producer that may use it, and to its open transaction.
        self.owners: dict[str, object] = {}
        self.transactions: dict[str, Transaction] = {}
        self._logs: defaultdict[TopicPartition, Log] = defaultdict(Log)

    def add_partitions(self, topic: str, total: int) -> None:
        with self.changed:
            self.topics[topic] = self.topics[topic]._replace(partitions=total)

    def delete(self, topic: str) -> None:
        """Drop the topic's log and its committed offsets. Readers keep their positions, as real ones do."""
        with self.changed:
            del self.topics[topic]
            tables: list[dict[TopicPartition, Any]] = [self._logs]
            tables += [group.offsets for group in self.groups.values()]
            tables += [transaction.offsets for transaction in self.transactions.values()]
            for table in tables:
                for partition in [partition for partition in table if partition.topic == topic]:
                    del table[partition]

    def delete_before(self, partition: TopicPartition, offset: int) -> None:
        with self.changed:
            self.log(partition).delete_before(offset)

    def clean(self, *, keep_tombstones: bool = True) -> None:
        """Apply each topic's `cleanup.policy` now: compaction, and retention by `retention.ms`."""
        with self.changed:
            for partition, log in self._logs.items():
                config = self.topics[partition.topic].config
                if "compact" in config["cleanup.policy"]:
                    log.compact(keep_tombstones=keep_tombstones)
                if "delete" in config["cleanup.policy"] and (age := int(config["retention.ms"])) >= 0:
                    log.delete_before(log.offset_at(self._now_ms() - age))

    def create(self, name: str, topic: Topic) -> None:
        if name not in self.topics:
            config = {**_DEFAULT_CONFIG, **topic.config}
            self.topics[name] = Topic(
                topic.partitions, config, f"topic-{next(self._serials)}", topic.replication or 1
            )

    def partition_counts(self) -> dict[str, int]:
        return {name: topic.partitions for name, topic in self.topics.items()}

    def log(self, partition: TopicPartition) -> Log:
        topic = self.topics.get(partition.topic)
        if topic is None or not 0 <= partition.number < topic.partitions:
            raise missing_topic(partition.topic)
        return self._logs[partition]

    def append(
        self,
        partition: TopicPartition,
        key: bytes | None,
        value: bytes | None,
        headers: Headers,
        transaction: Transaction | None,
    ) -> None:
        log, config = self.log(partition), self.topics[partition.topic].config
        size = len(key or b"") + len(value or b"") + sum(len(n) + len(v or b"") for n, v in headers)
        if size + _BATCH_OVERHEAD > int(config["max.message.bytes"]):
            raise fault(Code.MESSAGE_TOO_LARGE, f"write to topic {partition.topic}")
        if key is None and "compact" in config["cleanup.policy"]:
            raise fault(Code.INVALID_RECORD, f"write to topic {partition.topic}")
        log.append(Record(partition, log.next_offset, self._now_ms(), key, value, headers), transaction)

    def init_producer(self, transactional_id: str, owner: object) -> None:
        """Fence the id's earlier producer, and abort what it left open."""
        self.end_transaction(transactional_id, commit=False)
        self.owners[transactional_id] = owner

    def transaction(self, transactional_id: str, owner: object) -> Transaction:
        if self.owners.get(transactional_id) is not owner:
            raise RetriableError("the transaction timed out, or another producer took its id")
        return self.transactions.setdefault(transactional_id, Transaction(self.clock()))

    def end_transaction(self, transactional_id: str, *, commit: bool) -> None:
        if transaction := self.transactions.pop(transactional_id, None):
            transaction.state = "committed" if commit else "aborted"
            for log in transaction.logs:
                log.append_marker(transaction)
            if commit:
                self.groups[transaction.group].offsets |= transaction.offsets
            self.changed.notify_all()

    def expire(self) -> None:
        """End the sessions and transactions whose time is up."""
        now = self.clock()
        for group in self.groups.values():
            for session in [session for session in group.sessions if session.expires <= now]:
                group.leave(session)
        for transactional_id, transaction in list(self.transactions.items()):
            if now - transaction.began >= TRANSACTION_TIMEOUT:
                self.init_producer(transactional_id, None)

    def _now_ms(self) -> int:
        return int(self.clock() * 1000)
