"""The contract for topics that are deleted, and perhaps made again under the same name."""

from collections import Counter
from contextlib import closing

import pytest

from streamclf.transport import member, properties
from streamclf.transport.memory import MemoryTransport
from streamclf.transport.protocol import OffsetAndMetadata, Rewound, Topic, TopicPartition
from tests.fleet.harness import until
from tests.transport.harness import numbered, read_to, values_in, write

OLD, NEW = numbered(0, 50), numbered(1000, 1200)


@pytest.fixture(autouse=True)
def notice_soon(monkeypatch):
    monkeypatch.setattr(properties, "METADATA_AGE_MS", 500)
    monkeypatch.setattr(member, "_TOPIC_CHECK_SECONDS", 0.2)


@pytest.fixture
def pipeline(pipeline_on, transport, exactly_once):
    return pipeline_on(transport, exactly_once=exactly_once, partitions=1)


@pytest.fixture
def plain(pipeline_on, transport):
    return pipeline_on(transport, partitions=1)


@pytest.fixture
def recreate(transport, delete_topic):
    def make_again(topic, values=(), partitions=1):
        delete_topic(topic)
        transport.create({topic: Topic(partitions, {})})
        write(transport, topic, list(values))

    return make_again


def copy_until(worker, pipeline, expected):
    def copied():
        worker.turn(timeout=0.05).try_commit()
        return set(found := values_in(pipeline.transport, pipeline.target)) >= set(expected) and found

    return until(copied)


def reasons(caplog, topic):
    return [
        each.reason
        for each in caplog.records
        if getattr(each, "topic", None) == topic and hasattr(each, "reason")
    ]


def test_a_running_member_reads_the_new_topic_whole(transport, pipeline, recreate, exactly_once, caplog):
    worker = pipeline.worker(start="latest").join()
    write(transport, pipeline.source, OLD)
    worker.copy(50).commit()
    first_id = transport.describe([pipeline.source])[pipeline.source].id
    recreate(pipeline.source, NEW)
    assert transport.describe([pipeline.source])[pipeline.source].id not in ("", first_id)
    copies = copy_until(worker, pipeline, OLD + NEW)
    if exactly_once:
        assert Counter(copies) == Counter(OLD + NEW)
    until(lambda: worker.turn() and len(reasons(caplog, pipeline.source)) > 1)
    assert reasons(caplog, pipeline.source)[1:] == ["the topic was deleted and made again"]


def test_a_commit_never_puts_an_old_position_on_the_new_topic(transport, pipeline, recreate, exactly_once):
    write(transport, pipeline.source, OLD)
    worker = pipeline.worker().copy(50)
    recreate(pipeline.source, NEW)
    assert worker.try_commit() is (Rewound if exactly_once else None)
    assert transport.committed(pipeline.name, [TopicPartition(pipeline.source, 0)]) == {}


def test_latest_skips_nothing_of_a_topic_that_was_made_again_between_two_runs(transport, plain, recreate):
    held = TopicPartition(plain.held, 0)
    with closing(plain.worker(start="latest").join()) as first:
        first.held = first.member.start_offsets()
        first.commit()
    recreate(plain.source, NEW)
    # This run ends before it has committed any input.
    with closing(plain.worker(start="latest").join()) as second:
        second.member.commit({held: OffsetAndMetadata(0, "a note")}, 60, read=False)
    assert plain.worker(start="latest").copy(200).seen == NEW


def test_a_held_topic_that_is_made_again_starts_at_its_earliest(transport, plain, recreate, cleanup):
    held = TopicPartition(plain.held, 0)
    write(transport, plain.held, OLD)
    worker, reader = plain.worker(start="latest").join(), cleanup(transport.reader())
    assert worker.member.start_offsets()[held] == OffsetAndMetadata(50)
    reader.seek({held: 0})
    read_to(reader, {held: 50})
    worker.member.commit({held: OffsetAndMetadata(50, "a note")}, 60)
    recreate(plain.held, NEW)
    until(lambda: worker.turn().member.assignment() is None)
    assert until(lambda: worker.turn().member.start_offsets().get(held)) == OffsetAndMetadata(0)
    reader.seek({held: 0})
    assert [record.value for record in read_to(reader, {held: 200})] == NEW


def test_other_partitions_go_on_while_a_held_topic_is_absent(transport, pipeline, delete_topic, cleanup):
    held = TopicPartition(pipeline.held, 0)
    worker, reader = pipeline.worker().join(), cleanup(transport.reader())
    reader.seek({held: 0})
    assert reader.poll(10, 0.2) == []
    delete_topic(pipeline.held)
    worker.held = {held: OffsetAndMetadata(7)}
    write(transport, pipeline.source, OLD)
    copy_until(worker, pipeline, OLD)
    until(lambda: worker.turn().member.assignment() == {TopicPartition(pipeline.source, 0)})
    assert reader.poll(10, 1) == []
    worker.held = {}
    transport.create({pipeline.held: Topic(2, {})})
    write(transport, pipeline.held, [b"back"], partition=0)
    until(lambda: len(worker.turn().member.assignment() or ()) == 3)
    assert worker.member.start_offsets()[held] == OffsetAndMetadata(0)
    reader.seek({held: 0})
    assert [record.value for record in read_to(reader, {held: 1})] == [b"back"]


def test_input_waits_for_a_written_topic_that_is_absent(transport, pipeline, delete_topic):
    write(transport, pipeline.source, OLD)
    worker = pipeline.worker().copy(50)
    worker.commit()
    delete_topic(pipeline.target)
    write(transport, pipeline.source, NEW)
    assert worker.copy(51).try_commit(1)
    transport.create({pipeline.target: Topic(1, {})})
    assert set(copy_until(worker, pipeline, NEW)) == set(NEW)


def test_an_absent_written_topic_does_not_have_the_input_read_over_and_over(pipeline_on):
    now = 0.0
    transport = MemoryTransport(lambda: now)
    pipeline = pipeline_on(transport, partitions=1)
    write(transport, pipeline.source, [b"one"])
    worker = pipeline.worker()
    transport.cluster.delete(pipeline.target)
    for _ in range(600):
        now += 0.1
        worker.turn().try_commit()
    assert 1 < len(worker.seen) < 12
    transport.create({pipeline.target: Topic(1, {})})
    worker.turn().commit()
    assert values_in(transport, pipeline.target) == [b"one"]


def test_a_writer_goes_on_in_a_topic_that_was_made_again(transport, plain, recreate, cleanup):
    worker = plain.worker()
    write(transport, plain.source, OLD)
    worker.copy(50).commit()
    recreate(plain.target)
    write(transport, plain.source, NEW)
    assert set(copy_until(worker, plain, NEW)) == set(NEW)
