"""Reads a batch that kafka-python's consumer cannot: one with a header name that is not UTF-8."""

import logging
from collections.abc import Iterator
from typing import Any

from kafka import IsolationLevel, codec
from kafka import TopicPartition as ClientPartition
from kafka.errors import CorruptRecordError
from kafka.protocol.consumer import FetchRequest
from kafka.record import MemoryRecords
from kafka.record.util import decode_varint

from streamclf.errors import RetriableError
from streamclf.transport import properties
from streamclf.transport.faults import damaged_batch, fault
from streamclf.transport.kafka_python.config import CALL_TIMEOUT_MS
from streamclf.transport.kafka_python.connections import Connections
from streamclf.transport.protocol import Record, TopicPartition

log = logging.getLogger(__name__)

# Later versions know topics only by their ids.
_FETCH_VERSION = 12
# By their numbers in a batch's attributes.
_DECOMPRESSORS = [bytes, codec.gzip_decode, codec.snappy_decode, codec.lz4_decode, codec.zstd_decode]


def salvage(connections: Connections, partition: TopicPartition, offset: int) -> tuple[list[Record], int]:
    """The rest of the next visible batch, unless the consumer can read it, and where to go on from."""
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


def _fetch(connections: Connections, partition: TopicPartition, offset: int) -> Any:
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
    fetched = connections.ask(leader, request).responses[0].partitions[0]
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
