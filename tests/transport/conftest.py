from contextlib import ExitStack, closing

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions

from streamclf.settings.kafka import KafkaSettings
from streamclf.transport import connect
from streamclf.transport.memory import MemoryTransport
from streamclf.transport.protocol import Group, Topic
from tests.fleet.harness import until
from tests.transport.harness import Copier


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield lambda opened: stack.enter_context(closing(opened))


@pytest.fixture(params=["at-least-once", "exactly-once"])
def exactly_once(request):
    return request.param == "exactly-once"


@pytest.fixture
def connect_to(cleanup):
    return lambda bootstrap, client, **settings: cleanup(
        connect(KafkaSettings(bootstrap=bootstrap, client=client, **settings))
    )


class Pipeline:
    """A source, a held topic and a target, and the workers between them."""

    def __init__(self, transport, name, cleanup, *, exactly_once=False, partitions=4):
        self.transport, self.name = transport, name
        self.source, self.held, self.target = (f"{name}.{role}" for role in ("source", "held", "target"))
        self._cleanup, self._exactly_once = cleanup, exactly_once
        transport.create({topic: Topic(partitions, {}) for topic in (self.source, self.held, self.target)})

    def worker(self, name="a", *, start="earliest", transport=None):
        transactional_id = f"{self.name}/{name}" if self._exactly_once else None
        group = Group(
            self.name,
            [self.source],
            [self.held],
            dict.fromkeys([self.source, self.held], start),
            transactional_id,
            [self.target],
        )
        return self._cleanup(Copier(transport or self.transport, group, self.target))


@pytest.fixture
def pipeline_on(unique, cleanup):
    return lambda transport, name=unique, **options: Pipeline(transport, name, cleanup, **options)


@pytest.fixture
def admin(broker):
    return AdminClient({"bootstrap.servers": broker.bootstrap})


@pytest.fixture
def delete_before(transport, request):
    """What retention does, at once."""
    if isinstance(transport, MemoryTransport):
        return transport.cluster.delete_before
    admin = request.getfixturevalue("admin")

    def delete(partition, offset):
        (deleted,) = admin.delete_records([TopicPartition(*partition, offset)]).values()
        deleted.result()

    return delete


@pytest.fixture
def add_partitions(transport, request):
    if isinstance(transport, MemoryTransport):
        return transport.cluster.add_partitions
    admin = request.getfixturevalue("admin")

    def add(topic, total):
        admin.create_partitions([NewPartitions(topic, total)])[topic].result()
        until(lambda: transport.describe([topic])[topic].partitions == total)

    return add


@pytest.fixture
def delete_topic(transport, request):
    if isinstance(transport, MemoryTransport):
        return transport.cluster.delete
    admin = request.getfixturevalue("admin")

    def delete(topic):
        admin.delete_topics([topic])[topic].result()
        until(lambda: not transport.describe([topic]))

    return delete
