"""A group's committed offsets, through a consumer that never joins.

The admin client's own call is not used: it can crash while a coordinator is being elected, and it never finds
a coordinator again after a broker has restarted.
"""

from confluent_kafka import Consumer
from confluent_kafka import TopicPartition as ClientPartition

from streamclf.transport.faults import raise_if_final
from streamclf.transport.librdkafka.config import Clients, translate_error, translated
from streamclf.transport.protocol import OffsetAndMetadata, Offsets, TopicPartition

_TIMEOUT = 1.0


class LibrdkafkaOffsets:
    def __init__(self, clients: Clients, group: str) -> None:
        config = {"group.id": group, "enable.auto.commit": False, "isolation.level": "read_committed"}
        self._consumer = clients.open(Consumer, config | {"retry.backoff.ms": 20})
        self._doing = f"read the offsets of group {group}"

    def committed(self, partitions: list[TopicPartition]) -> Offsets:
        try:
            with translated(self._doing):
                found = self._consumer.committed([ClientPartition(*each) for each in partitions], _TIMEOUT)
        finally:
            # A denied group only times out above, and is reported here.
            while (event := self._consumer.poll(0)) is not None and (error := event.error()):
                raise_if_final(translate_error(error, self._doing))
        if failed := [each.error for each in found if each.error]:
            raise translate_error(failed[0], self._doing)
        return {
            TopicPartition(each.topic, each.partition): OffsetAndMetadata(each.offset, each.metadata or "")
            for each in found
            if each.offset >= 0
        }

    def close(self) -> None:
        self._consumer.close()
