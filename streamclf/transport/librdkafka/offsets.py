"""A group's committed offsets, through a consumer that never joins.

The admin client's own call is not used: it can crash while a coordinator is being elected, and it never finds
a coordinator again after a broker has restarted.
"""

from confluent_kafka import Consumer, KafkaException
from confluent_kafka import TopicPartition as ClientPartition

from streamclf.transport.faults import raise_if_final
from streamclf.transport.librdkafka.config import Clients, fault_of
from streamclf.transport.protocol import OffsetAndMetadata, TopicPartition

_ATTEMPT_TIMEOUT = 1.0


class LibrdkafkaOffsets:
    def __init__(self, clients: Clients, group: str) -> None:
        config = {"group.id": group, "enable.auto.commit": False, "isolation.level": "read_committed"}
        self._consumer = clients.open(Consumer, config | {"retry.backoff.ms": 20})
        self._doing = f"read the offsets of group {group}"

    def committed(self, partitions: list[TopicPartition]) -> dict[TopicPartition, OffsetAndMetadata]:
        try:
            found = self._consumer.committed(
                [ClientPartition(*each) for each in partitions], _ATTEMPT_TIMEOUT
            )
        except KafkaException as raised:
            raise fault_of(raised.args[0], self._doing) from None
        finally:
            # A denied group only times out above, and is reported here.
            while (event := self._consumer.poll(0)) is not None and (error := event.error()):
                raise_if_final(fault_of(error, self._doing))
        marks = {}
        for each in found:
            if each.error:
                raise fault_of(each.error, self._doing)
            if each.offset >= 0:
                marks[TopicPartition(each.topic, each.partition)] = OffsetAndMetadata(
                    each.offset, each.metadata or ""
                )
        return marks

    def close(self) -> None:
        self._consumer.close()
