"""A transaction that the brokers do not end, as after a dropped marker, holds the group's offsets."""

from confluent_kafka import Consumer, Producer, TopicPartition

from tests.fleet.harness import PATIENCE, FleetHarness

_LONGEST_TRANSACTION_MS = 900_000


def test_a_worker_starts_and_ends_its_predecessors_transaction(broker, unique, client, tmp_path):
    settings = {"kafka__delivery": "exactly-once", "fleet__instance": "a"}
    config = {"bootstrap.servers": broker.bootstrap, "log_level": 0}
    with FleetHarness(broker.bootstrap, unique, client, tmp_path, **settings) as fleet:
        offsets = [TopicPartition(fleet.create("messages", 1), 0, 0)]
        producer = Producer(
            config | {"transactional.id": f"{unique}/a", "transaction.timeout.ms": _LONGEST_TRANSACTION_MS}
        )
        producer.init_transactions(PATIENCE)
        producer.begin_transaction()
        with Consumer(config | {"group.id": unique}) as consumer:
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), PATIENCE)
        assert fleet.start().wait_ready().events("partitions taken up")
