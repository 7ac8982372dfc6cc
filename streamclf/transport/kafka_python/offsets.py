"""A group's committed offsets, through a consumer that never joins.

Unlike the admin client, a consumer waits for a transaction that holds the offsets.
"""

from kafka import KafkaConsumer
from kafka import TopicPartition as ClientPartition

from streamclf.transport.kafka_python.config import CALL_TIMEOUT_MS, METADATA_TERMINATOR, Clients, translated
from streamclf.transport.protocol import OffsetAndMetadata, Offsets, TopicPartition


class KafkaPythonOffsets:
    def __init__(self, clients: Clients, group: str) -> None:
        self._consumer = clients.open(KafkaConsumer, group_id=group, retry_backoff_ms=20)
        self._group = group

    def committed(self, partitions: list[TopicPartition]) -> Offsets:
        offsets = {}
        with translated(f"read the offsets of group {self._group}"):
            for partition in partitions:
                key = ClientPartition(*partition)
                if found := self._consumer.committed(key, metadata=True, timeout_ms=CALL_TIMEOUT_MS):
                    offsets[partition] = OffsetAndMetadata(
                        found.offset, (found.metadata or "").removesuffix(METADATA_TERMINATOR)
                    )
        return offsets

    def close(self) -> None:
        self._consumer.close(autocommit=False)
