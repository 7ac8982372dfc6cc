"""Two brokers hold every partition. The one that coordinates groups and transactions dies for good."""

from collections import Counter
from contextlib import ExitStack, closing
from itertools import product

from confluent_kafka.admin import AdminClient, NewTopic

from streamclf.settings.kafka import KafkaSettings
from streamclf.tickets import tickets
from streamclf.transport import connect
from streamclf.transport.protocol import TopicPartition
from tests.broker.fixtures import CLIENTS
from tests.broker.local import SecondBroker
from tests.fleet.harness import FleetHarness, until

# Each client is told of one broker, at random, to send its administrative requests to.
_ADMINS = 6


def test_workers_and_commands_go_on_without_it(own_broker, tmp_path):
    own_broker.stop()
    own_broker.properties["default.replication.factor"] = "2"
    own_broker.write_properties()
    own_broker.start()
    texts, labels = tickets(600)
    rows = [{"id": str(n), "text": text, "label": labels[n]} for n, text in enumerate(texts)]
    with SecondBroker(own_broker) as second, ExitStack() as stack:
        admin = AdminClient({"bootstrap.servers": own_broker.bootstrap, "log_level": 0})
        internal = [
            NewTopic(name, 1, replica_assignment=[[2, 1]])
            for name in ("__consumer_offsets", "__transaction_state")
        ]
        for created in admin.create_topics(internal).values():
            created.result()
        fleets = {
            (client, mode): stack.enter_context(
                FleetHarness(own_broker.bootstrap, f"{client}-{mode}", client, tmp_path, kafka__delivery=mode)
            )
            for client, mode in product(CLIENTS, ["at-least-once", "exactly-once"])
        }
        workers = [worker.wait_ready() for worker in [fleet.start() for fleet in fleets.values()]]
        transports = [
            stack.enter_context(
                closing(connect(KafkaSettings(bootstrap=own_broker.bootstrap, client=client)))
            )
            for client in CLIENTS
            for _ in range(_ADMINS)
        ]
        log = TopicPartition(next(iter(fleets.values())).topic("training"), 0)
        assert all(transport.watermarks([log]) for transport in transports)

        for fleet in fleets.values():
            fleet.send("messages", rows[:300])
        second.kill()
        for fleet in fleets.values():
            fleet.send("messages", rows[300:])

        for worker in workers:
            until(lambda worker=worker: worker.metric("streamclf_model_examples") == len(rows), "the labels")
            worker.wait_ready()
        assert all(transport.watermarks([log])[log].end > len(rows) for transport in transports)
        for (_, mode), fleet in fleets.items():
            until(lambda fleet=fleet: sum(fleet.committed().values()) == len(rows), "the commits")
            tail = fleet.tail("predictions")
            until(lambda tail=tail: len({row["id"] for row in tail.rows()}) == len(rows), "the predictions")
            assert mode == "at-least-once" or set(Counter(row["id"] for row in tail.rows()).values()) == {1}
