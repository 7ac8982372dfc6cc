"""How a fleet's topics are created, and what their settings mean for erasure."""

from pathlib import Path

import pytest

from streamclf.errors import StreamclfError
from streamclf.fleet.preflight import Preflight
from streamclf.settings import Settings
from streamclf.topics import NoDeadline, erasure_seconds, open_topics, owned_topics
from streamclf.transport.memory import MemoryTransport
from streamclf.transport.protocol import Topic
from tests.broker.fixtures import CLIENTS
from tests.broker.local import SecondBroker
from tests.fleet.harness import until
from tests.transport.harness import write

DAY = 86_400
POLICY = Path(__file__).parents[1] / "broker" / "ServerlessPolicy.java"


def settings_of(name="streamclf", **topics):
    return Settings.model_validate({"fleet": {"name": name}, "topics": {"partitions": 2} | topics})


def warnings_of(settings, transport):
    findings = Preflight(settings, transport).report().findings
    return {each.subject: each.detail for each in findings if each.status != "ok"}


def open_with(transport, role, config):
    name = f"streamclf.{role}"
    usual = owned_topics(settings_of(), brokers=1)[name]
    transport.create({name: usual._replace(config=usual.config | config)})
    return open_topics(transport, settings_of())


@pytest.mark.parametrize(
    ("brokers", "asked", "replication", "in_sync"),
    [
        (1, None, 1, "1"),
        (2, None, 2, "1"),
        (3, None, 3, "2"),
        (9, None, 3, "2"),
        (9, 5, 5, "3"),
        (9, 1, 1, "1"),
    ],
)
def test_replication_follows_the_brokers_and_the_setting(brokers, asked, replication, in_sync):
    transport, settings = MemoryTransport(), settings_of(replication=asked)
    transport.cluster.brokers = brokers
    made = open_topics(transport, settings).values()
    assert {(each.replication, each.config["min.insync.replicas"]) for each in made} == {
        (replication, in_sync)
    }
    assert warnings_of(settings, transport) == {}


@pytest.mark.parametrize("in_sync", ["1", "4"])
def test_check_warns_of_a_min_insync_replicas_that_does_not_fit(in_sync):
    transport = MemoryTransport()
    transport.cluster.brokers = 3
    transport.create({"streamclf.clusters": Topic(1, {"min.insync.replicas": in_sync}, replication=3)})
    open_topics(transport, settings_of())
    assert warnings_of(settings_of(), transport)["streamclf.clusters"].endswith("set it to 2")


def test_topics_on_two_brokers_whose_policy_forbids_settings(start_broker, connect_to, caplog):
    broker = start_broker(properties={"create.topic.policy.class.name": POLICY.stem}, classpath=[POLICY])
    open_topics(connect_to(broker.bootstrap, CLIENTS[0]), settings_of("lone"))
    second = SecondBroker(broker)
    # Only the controller applies the policy, and only it has the class.
    del second.properties["create.topic.policy.class.name"]
    with second:
        for client in CLIENTS:
            transport, settings = connect_to(broker.bootstrap, client), settings_of(client)
            until(lambda transport=transport: transport.broker_count() == 2)
            made = open_topics(transport, settings)
            assert {topic.replication for topic in made.values()} == {2}
            assert "replication factor is 1" in warnings_of(settings_of("lone"), transport)["lone.training"]

            (said,) = [each for each in caplog.records if getattr(each, "topic", "") == f"{client}.training"]
            assert said.left_out == "file.delete.delay.ms, max.compaction.lag.ms"
            assert "This cluster does not support" in said.reason
            ((topic, warning),) = warnings_of(settings, transport).items()
            assert (topic, "no max.compaction.lag.ms" in warning) == (f"{client}.training", True)
            del made[topic]
            # The brokers' own segment.ms is a week, and their file.delete.delay.ms a minute.
            assert erasure_seconds(transport, settings, made, 0) == 14 * DAY + 60

            with pytest.raises(StreamclfError, match=r"The quota is 100 partitions"):
                open_topics(transport, settings_of(f"{client}-large", partitions=101))
            with pytest.raises(StreamclfError, match=r"topics\.replication.*only 2 broker"):
                open_topics(transport, settings_of(f"{client}-safe", replication=3))


@pytest.mark.parametrize(
    ("role", "config", "cause"),
    [
        ("feedback", {"cleanup.policy": "compact"}, "cleanup.policy"),
        ("messages", {"cleanup.policy": "compact"}, "cleanup.policy"),
        ("join", {"retention.ms": "-1"}, "retention.ms"),
        ("training", {"max.compaction.lag.ms": str(2**63 - 1)}, "max.compaction.lag.ms"),
        ("training", {"redpanda.remote.write": "true"}, "tiered storage"),
        ("training", {"redpanda.storage.mode": "tiered"}, "tiered storage"),
    ],
)
def test_there_is_no_deadline_where_a_topic_keeps_text(role, config, cause):
    transport = MemoryTransport()
    topics = open_with(transport, role, config)
    with pytest.raises(NoDeadline, match=f"streamclf.{role} .*{cause}"):
        erasure_seconds(transport, settings_of(), topics, 0)
    assert cause in warnings_of(settings_of(), transport)[f"streamclf.{role}"]


@pytest.mark.parametrize(
    ("role", "config", "seconds"),
    [
        ("feedback", {"cleanup.policy": "compact,delete"}, 8 * DAY),
        ("feedback", {"redpanda.remote.write": "true"}, 8 * DAY),
        ("feedback", {"file.delete.delay.ms": str(DAY * 1000)}, 9 * DAY),
        ("training", {"max.compaction.lag.ms": "1000"}, 1 + DAY / 2),
    ],
)
def test_the_deadline_follows_the_topics_real_settings(role, config, seconds):
    transport, name = MemoryTransport(), f"streamclf.{role}"
    topic = open_with(transport, role, config)[name]
    assert erasure_seconds(transport, settings_of(), {name: topic}, 0) == seconds


def test_a_record_that_is_stamped_ahead_delays_or_voids_the_deadline():
    transport = MemoryTransport(lambda: 10 * DAY)
    topics = open_topics(transport, settings_of())
    write(transport, "streamclf.feedback", [b"label"])
    assert erasure_seconds(transport, settings_of(), topics, 10 * DAY) == 8 * DAY
    assert erasure_seconds(transport, settings_of(), topics, 10 * DAY - 3000) == 8 * DAY + 3600
    with pytest.raises(NoDeadline, match="over a day ahead"):
        erasure_seconds(transport, settings_of(), topics, 8 * DAY)
