"""Everything that rests on kafka-python's internals, which is why pyproject.toml has an upper pin on it.

| Part | Delete it when |
|---|---|
| `broker_ids` | The admin client's `describe_cluster` works on Kafka 3.6 |
| `lingering` | The producer takes many records in one call |
| `TransactionCoordinator` | No supported Kafka release drops transaction markers (KAFKA-20734) |
| `refetch_batch` | The consumer reads a batch in which a header's name is not UTF-8 |
| `BrokerConnections` | The last two are gone |
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from kafka import IsolationLevel, codec
from kafka import TopicPartition as ClientPartition
from kafka.errors import CorruptRecordError
from kafka.net import KafkaConnectionManager, NetworkSelector
from kafka.protocol.consumer import FetchRequest
from kafka.protocol.producer import (
    AddOffsetsToTxnRequest,
    AddPartitionsToTxnRequest,
    EndTxnRequest,
    InitProducerIdRequest,
)
from kafka.record import MemoryRecords
from kafka.record.util import decode_varint

from streamclf.errors import RetriableError
from streamclf.transport import properties
from streamclf.transport.driver import CALL_TIMEOUT, attempts
from streamclf.transport.faults import damaged_batch, fault
from streamclf.transport.kafka_python.config import CALL_TIMEOUT_MS, Clients
from streamclf.transport.protocol import Record, TopicPartition

log = logging.getLogger(__name__)

# kafka-python's own clients have the same limit.
_LARGEST_ANSWER_BYTES = 100_000_000
# Later versions leave it to a record to add a partition.
_TRANSACTION_VERSION = 3
# Later versions know topics only by their ids.
_FETCH_VERSION = 12
_LONG_LINGER_MS = 100
# A batch's attributes hold the index of its codec in this list.
_DECOMPRESSORS = [bytes, codec.gzip_decode, codec.snappy_decode, codec.lz4_decode, codec.zstd_decode]


class BrokerConnections(KafkaConnectionManager):  # type: ignore[misc]
    """Connections for raw requests. They have no thread, so the calling thread runs their event loop."""

    def __init__(self, **options: object) -> None:
        self.selector = NetworkSelector()
        super().__init__(self.selector, **options)

    def request(self, node: int, request: Any) -> Any:
        return self.run(self.send, request, node)


@contextmanager
def connected(clients: Clients) -> Iterator[BrokerConnections]:
    connections = clients.open(
        BrokerConnections, request_timeout_ms=CALL_TIMEOUT_MS, receive_message_max_bytes=_LARGEST_ANSWER_BYTES
    )
    with closing(connections.selector), closing(connections):
        connections.bootstrap(CALL_TIMEOUT_MS)
        yield connections


def broker_ids(admin: Any) -> list[int]:
    """List the brokers that are up. The admin client's `describe_cluster` fails before Kafka 3.7."""
    return [broker["node_id"] for broker in admin._manager.run(admin._get_cluster_metadata, [])["brokers"]]


@contextmanager
def lingering(producer: Any) -> Iterator[None]:
    """Have a producer send only full batches meanwhile. Each request costs as much as dozens of records."""
    config = producer._accumulator.config
    usual, config["linger_ms"] = config["linger_ms"], max(config["linger_ms"], _LONG_LINGER_MS)
    try:
        yield
    finally:
        config["linger_ms"] = usual
        producer._sender.wakeup()


class TransactionCoordinator:
    """Makes a transaction that writes only its markers, through raw requests, since no producer can."""

    def __init__(self, connections: BrokerConnections, transactional_id: str, node: int) -> None:
        self._connections = connections
        self._id = transactional_id
        self._node = node
        self._producer: dict[str, object] = {}

    def init_producer(self, timeout_ms: int) -> None:
        """Fence the id's producer, and wait until its last transaction has ended."""
        answer = self._request(
            InitProducerIdRequest(
                transactional_id=self._id,
                transaction_timeout_ms=timeout_ms,
                max_version=_TRANSACTION_VERSION,
            )
        )
        self.resume(answer.producer_id, answer.producer_epoch)

    def resume(self, producer_id: int, epoch: int) -> None:
        """Act as the id's current producer, which leaves its open transaction as it is."""
        self._producer = {"transactional_id": self._id, "producer_id": producer_id, "producer_epoch": epoch}

    def add_offsets(self, group: str) -> None:
        self._request(
            AddOffsetsToTxnRequest(**self._producer, group_id=group, max_version=_TRANSACTION_VERSION)
        )

    def add_partition(self, partition: TopicPartition) -> None:
        topic = AddPartitionsToTxnRequest.AddPartitionsToTxnTopic(
            name=partition.topic, partitions=[partition.number]
        )
        fields = {f"v3_and_below_{name}": value for name, value in self._producer.items()}
        self._request(
            AddPartitionsToTxnRequest(
                **fields, v3_and_below_topics=[topic], max_version=_TRANSACTION_VERSION
            ),
            lambda answer: (
                answer.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
            ),
        )

    def end(self, *, commit: bool) -> None:
        self._request(EndTxnRequest(**self._producer, committed=commit, max_version=_TRANSACTION_VERSION))

    def _request(
        self, request: Any, error_of: Callable[[Any], int] = lambda answer: answer.error_code
    ) -> Any:
        for _ in attempts(CALL_TIMEOUT):
            if not (code := error_of(answer := self._connections.request(self._node, request))):
                return answer
            # Most often the coordinator is still writing the markers of the transaction before.
            error = fault(code, f"use transactional id {self._id}", f"error {code}")
            if not isinstance(error, RetriableError):
                break
        raise error


def refetch_batch(
    connections: BrokerConnections, partition: TopicPartition, offset: int
) -> tuple[list[Record], int]:
    """Return the next visible batch, unless the consumer can read it, and the offset to go on from."""
    fetched = _fetch(connections, partition, offset)
    aborted = {(each.producer_id, each.first_offset) for each in fetched.aborted_transactions or ()}
    for batch, raw in _batches(bytes(fetched.records or b"")):
        if not batch.validate_crc():
            raise damaged_batch(partition.topic, offset)
        # Older formats have neither headers nor transactions.
        if batch.magic < 2:
            break
        begun = {
            (who, first) for who, first in aborted if who == batch.producer_id and first < batch.next_offset
        }
        if batch.is_control_batch:
            aborted -= begun
        elif not begun:
            if _is_readable(batch):
                break
            source = {"topic": partition.topic, "partition": partition.number, "offset": offset}
            log.warning("a header's name is not UTF-8, so it is read with escapes", extra=source)
            return [
                each for each in _records(partition, batch, raw) if each.offset >= offset
            ], batch.next_offset
        offset = batch.next_offset
    return [], offset


def _fetch(connections: BrokerConnections, partition: TopicPartition, offset: int) -> Any:
    cluster, doing = connections.cluster, f"read topic {partition.topic}"
    connections.run(connections.wait_for, cluster.add_topic(partition.topic), CALL_TIMEOUT_MS)
    if (leader := cluster.leader_for_partition(ClientPartition(*partition))) is None:
        raise RetriableError(f"cannot {doing} just now: it has no leader")
    wanted = FetchRequest.FetchTopic.FetchPartition(
        partition=partition.number, fetch_offset=offset, partition_max_bytes=properties.BATCH_BYTES
    )
    request = FetchRequest(
        isolation_level=IsolationLevel.READ_COMMITTED,
        topics=[FetchRequest.FetchTopic(topic=partition.topic, partitions=[wanted])],
        max_version=_FETCH_VERSION,
    )
    fetched = connections.request(leader, request).responses[0].partitions[0]
    if fetched.error_code:
        raise fault(fetched.error_code, doing, f"error {fetched.error_code}")
    return fetched


def _batches(data: bytes) -> Iterator[tuple[Any, bytes]]:
    start = 0
    for batch in iter(MemoryRecords(data).next_batch, None):
        yield batch, data[start : (start := start + batch.size_in_bytes)]


def _is_readable(batch: Any) -> bool:
    try:
        list(batch)
    except CorruptRecordError:
        return False
    return True


def _records(partition: TopicPartition, batch: Any, raw: bytes) -> Iterator[Record]:
    data, at = _DECOMPRESSORS[batch.compression_type](raw[batch.HEADER_STRUCT.size :]), 0

    def number() -> int:
        nonlocal at
        value, at = decode_varint(data, at)
        return int(value)

    def field() -> bytes | None:
        nonlocal at
        size = number()
        return None if size < 0 else bytes(data[at : (at := at + size)])

    appended = batch.timestamp_type == batch.LOG_APPEND_TIME
    for _ in range(batch.records_count):
        _size, _attributes, delay, position = number(), number(), number(), number()
        timestamp = batch.max_timestamp if appended else batch.first_timestamp + delay
        key, value = field(), field()
        headers = [((field() or b"").decode(errors="backslashreplace"), field()) for _ in range(number())]
        yield Record(partition, batch.base_offset + position, timestamp, key, value, headers)
