"""The transport on kafka-python."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from kafka import KafkaAdminClient, OffsetSpec
from kafka import TopicPartition as ClientPartition
from kafka.admin import ConfigResource

from streamclf.settings.kafka import KafkaSettings
from streamclf.transport.driver import (
    Access,
    Consumer,
    GroupMembership,
    OnRevoke,
    Producer,
    TransactionRepair,
)
from streamclf.transport.faults import Code, fault
from streamclf.transport.kafka_python.config import CALL_TIMEOUT_MS, Clients, translated
from streamclf.transport.kafka_python.consumer import KafkaPythonConsumer
from streamclf.transport.kafka_python.internals import broker_ids
from streamclf.transport.kafka_python.membership import KafkaPythonMembership
from streamclf.transport.kafka_python.offsets import KafkaPythonOffsets
from streamclf.transport.kafka_python.producer import KafkaPythonProducer
from streamclf.transport.kafka_python.transaction_repair import HangingTransactionRepair
from streamclf.transport.protocol import Group, Topic, TopicPartition
from streamclf.transport.remote import GroupOffsets, OffsetQuery, RemoteTransport, topic_id

# Only this timer tells the admin client of a broker that is back.
_BROKER_LIST_AGE_MS = 2000


def _topic(described: dict[str, Any]) -> Topic:
    replicas = [len(partition["replica_nodes"]) for partition in described["partitions"]]
    uuid = UUID(str(described.get("topic_id") or UUID(int=0)))
    return Topic(len(replicas), {}, topic_id(uuid.bytes), min(replicas, default=0))


class KafkaPythonTransport(RemoteTransport):
    """A `Transport` on kafka-python's clients. Any thread may call it."""

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__(settings)
        self._clients = Clients(settings, self._diagnosis)
        self._admin = self._request(
            lambda: self._clients.open(
                KafkaAdminClient, request_timeout_ms=CALL_TIMEOUT_MS, metadata_max_age_ms=_BROKER_LIST_AGE_MS
            )
        )

    def close(self) -> None:
        super().close()
        self._admin.close()

    def _consumer(self, access: Access) -> Consumer:
        # A consumer that fails to connect leaves its thread behind, so the brokers must answer first.
        self.describe([])
        return KafkaPythonConsumer(self._clients, access)

    def _membership(self, group: Group, on_revoke: OnRevoke) -> GroupMembership:
        return KafkaPythonMembership(self._clients, group, on_revoke)

    def _producer(self, group: Group | None) -> Producer:
        return KafkaPythonProducer(self._clients, group, self._require)

    def _repair(self, group: Group) -> TransactionRepair:
        return HangingTransactionRepair(self._clients, group, self._metadata, self._stored_offsets)

    def _topics(self, topics: list[str]) -> dict[str, Topic]:
        with translated("describe topics"):
            described = self._admin.describe_topics(topics)
        for topic in described:
            if (code := topic["error_code"]) not in (0, Code.UNKNOWN_TOPIC_OR_PARTITION):
                raise fault(code, f"describe topic {topic['name']}", f"error {code}")
        return {topic["name"]: _topic(topic) for topic in described if not topic["error_code"]}

    def _broker_count(self) -> int:
        with translated("describe the cluster"):
            return len(broker_ids(self._admin))

    def _configs(self, topics: list[str]) -> dict[str, dict[str, str]]:
        with translated("describe topics"):
            resources = [ConfigResource("topic", name) for name in topics]
            described = self._admin.describe_configs(resources, config_filter="all")
        return {
            topic: {name: entry["value"] for name, entry in config.items() if entry["value"] is not None}
            for topic, config in described.get("topic", {}).items()
        }

    def _create(self, topics: Mapping[str, Topic]) -> dict[str, tuple[int, str]]:
        new = {
            name: {
                "num_partitions": topic.partitions,
                "replication_factor": topic.replication or -1,
                "configs": dict(topic.config),
            }
            for name, topic in topics.items()
        }
        with translated("create topics"):
            results = self._admin.create_topics(new, raise_errors=False)["topics"]
        return {
            each["name"]: (each["error_code"], each.get("error_message") or "")
            for each in results
            if each["error_code"]
        }

    def _offsets(self, partitions: list[TopicPartition], query: OffsetQuery) -> dict[TopicPartition, int]:
        spec = query if isinstance(query, int) else OffsetSpec[query.upper()]
        specs = {ClientPartition(*partition): spec for partition in partitions}
        with translated("look up offsets"):
            found = self._admin.list_partition_offsets(specs, isolation_level="read_committed")
        return {TopicPartition(*key): answer.offset for key, answer in found.items()}

    def _group_offsets(self, group: str) -> GroupOffsets:
        self._topics([])
        return KafkaPythonOffsets(self._clients, group)
