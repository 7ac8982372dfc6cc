"""Transactions that end while their partitions have no leader, so that Kafka 4.4.0 drops their markers."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from streamclf.transport.kafka_python import markers
from streamclf.transport.protocol import Rewound
from tests.broker.fixtures import CLIENTS
from tests.broker.local import SecondBroker
from tests.fleet.harness import PATIENCE, until
from tests.transport.harness import values_in, write

_LONG_TRANSACTION_SECONDS = 120


def finish(pipeline, worker, expected):
    """Nothing is stuck, and a later commit neither adds to the earlier output nor takes from it."""
    write(pipeline.transport, pipeline.source, [b"two"])

    def copied():
        worker.step(timeout=0.1).try_commit(5)
        return b"two" in (found := values_in(pipeline.transport, pipeline.target)) and found

    assert until(copied, f"the output of {pipeline.name}") == expected


def await_output(pipeline, config, offset):
    with Consumer(config | {"group.id": "none", "isolation.level": "read_uncommitted"}) as consumer:
        until(lambda: consumer.get_watermark_offsets(TopicPartition(pipeline.target, 0))[1] > offset)


def worker_aborts(pipeline, config):
    worker = pipeline.worker().copy(1)
    await_output(pipeline, config, offset=0)
    yield
    worker.member.rewind()
    yield
    finish(pipeline, worker, [b"one", b"two"])


def worker_commits_and_then_fails(pipeline, config):
    worker = pipeline.worker().copy(1)
    worker.commit()
    worker.member.send(pipeline.target, [None], [b"extra"])
    await_output(pipeline, config, offset=2)
    yield
    worker.commit()
    worker.member.send(pipeline.target, [None], [b"never delivered"])
    assert worker.try_commit(1) is Rewound
    yield
    finish(pipeline, worker, [b"extra", b"one", b"two"])


def worker_dies(verdict, successor, *, hasty=False):
    def story(pipeline, config):
        """A bare producer stands for a worker that got as far as sending its offsets."""
        timeout = {"transaction.timeout.ms": _LONG_TRANSACTION_SECONDS * 1000}
        producer = Producer(config | timeout | {"transactional.id": f"{pipeline.name}/a"})
        producer.init_transactions(PATIENCE)
        producer.begin_transaction()
        producer.produce(pipeline.target, b"one")
        producer.flush(PATIENCE)
        with Consumer(config | {"group.id": pipeline.name}) as consumer:
            offsets = [TopicPartition(pipeline.source, 0, 1)]
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), PATIENCE)
        yield
        getattr(producer, f"{verdict}_transaction")(PATIENCE)
        if hasty:
            worker = pipeline.worker(successor)
            worker.member.send(pipeline.target, [None], [b"too soon"])
            assert worker.try_commit(1) is Rewound
            worker.member.close()
        yield
        finish(pipeline, pipeline.worker(successor), [b"one", b"two"])

    return story


# Only the offsets lose their leader, and the worker is back before they are.
HASTY = worker_dies("commit", "a", hasty=True)
STORIES = [
    HASTY,
    worker_aborts,
    worker_commits_and_then_fails,
    *(worker_dies(*case) for case in product(["abort", "commit"], ["a", "another"])),
]


def test_output_is_neither_repeated_nor_lost_nor_stuck(own_broker, connect_to, pipeline_on, monkeypatch):
    for client in ("kafka_python", "librdkafka"):
        name = f"streamclf.transport.{client}.producer.TRANSACTION_TIMEOUT"
        monkeypatch.setattr(name, _LONG_TRANSACTION_SECONDS)
    monkeypatch.setattr(markers, "_PATROL_SECONDS", 4)
    config = {"bootstrap.servers": own_broker.bootstrap, "log_level": 0}
    admin = AdminClient(config)
    cases = {f"{client}.{n}": (client, story) for client in CLIENTS for n, story in enumerate(STORIES)}

    def place(topics, node):
        new = [NewTopic(topic, 1, replica_assignment=[[node]]) for topic in topics]
        for created in admin.create_topics(new).values():
            created.result()

    def run(name, client, story):
        pipeline = pipeline_on(
            connect_to(own_broker.bootstrap, client), name, exactly_once=True, partitions=1
        )
        write(pipeline.transport, pipeline.source, [b"one"])
        yield from story(pipeline, config)
        yield

    with SecondBroker(own_broker) as second, ThreadPoolExecutor(len(cases)) as threads:
        staying = [f"{name}.target" for name, (_, story) in cases.items() if story is HASTY]
        place(["__transaction_state", *staying], 1)
        place([f"{name}.{role}" for name in cases for role in ("source", "held")], 1)
        place(["__consumer_offsets", *({f"{name}.target" for name in cases} - {*staying})], 2)
        runs = [run(name, *case) for name, case in cases.items()]
        for between in (second.stop, second.start, lambda: None):
            list(threads.map(next, runs))
            between()
