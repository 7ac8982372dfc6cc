"""The shared commit logic under each fault that the in-memory transport can inject."""

from types import SimpleNamespace

import pytest

from streamclf.errors import RetriableError
from streamclf.transport.memory import MemoryTransport
from streamclf.transport.protocol import OffsetAndMetadata, OffsetRange, Rewound, Topic, TopicPartition
from tests.transport.harness import numbered, partitions_of, read_all, values_in, write

VALUES = numbered(0, 8)


@pytest.fixture
def clock():
    return SimpleNamespace(now=1000.0)


@pytest.fixture
def memory(clock):
    return MemoryTransport(lambda: clock.now)


@pytest.fixture
def pipeline(memory, pipeline_on, exactly_once):
    pipeline = pipeline_on(memory, exactly_once=exactly_once)
    write(memory, pipeline.source, VALUES)
    return pipeline


def at_step(transport, wanted, action):
    def on_step(step):
        if step == wanted:
            transport.link.on_step = lambda step: None
            action()

    transport.link.on_step = on_step


def finish(worker):
    for _ in range(3):
        worker.turn().try_commit(0)


def assert_complete(memory, pipeline, exactly_once):
    copies = values_in(memory, pipeline.target)
    assert (copies if exactly_once else sorted(set(copies))) == VALUES


@pytest.mark.parametrize("step", ["flush", "flushed", "commit", "offsets-sent", "committed"])
@pytest.mark.parametrize("successor", ["same id", "another id"])
def test_a_crash_at_any_step_loses_nothing(memory, clock, pipeline, exactly_once, step, successor):
    doomed = memory.another()
    doomed.link.hold_sends = True
    at_step(doomed, step, doomed.link.crash)
    pipeline.worker("same id", transport=doomed).turn().try_commit(0)
    doomed.link.crash()

    heir = pipeline.worker(successor)
    assert heir.turn().member.assignment() is None
    clock.now += 45
    finish(heir)
    assert_complete(memory, pipeline, exactly_once)


@pytest.mark.parametrize("step", ["flush", "flushed", "commit", "committed"])
def test_a_lost_answer_at_any_step_loses_nothing(memory, pipeline, exactly_once, step):
    def fail():
        raise RetriableError("no answer")

    worker = pipeline.worker().turn()
    at_step(memory, step, fail)
    assert worker.try_commit(0)
    finish(worker)
    assert_complete(memory, pipeline, exactly_once)


def test_there_is_no_assignment_while_a_commit_is_in_doubt(memory, pipeline_on):
    pipeline = pipeline_on(memory, exactly_once=True)
    worker = pipeline.worker().turn()
    worker.held = held = {TopicPartition(pipeline.held, 0): OffsetAndMetadata(5)}
    at_step(memory, "offsets-sent", lambda: setattr(memory.link, "offline", True))
    assert worker.try_commit(0) is Rewound
    assert worker.turn().member.assignment() is None
    with pytest.raises(RetriableError, match="open transaction"):
        memory.another().committed(pipeline.name, held)
    memory.link.offline = False
    assert worker.turn().member.assignment()
    assert memory.committed(pipeline.name, held) == {}


def test_lost_sends_rewind(memory, pipeline):
    memory.link.hold_sends = True
    worker = pipeline.worker().turn()
    memory.link.lose_sends()
    assert worker.try_commit(0) is Rewound
    finish(worker)
    assert values_in(memory, pipeline.target) == VALUES


def test_an_outage_repeats_nothing(memory, pipeline, exactly_once):
    memory.link.hold_sends = True
    worker = pipeline.worker().turn()
    memory.cluster.down = True
    assert worker.try_commit(0) is (Rewound if exactly_once else RetriableError)
    assert worker.member.poll(10, 0).values == []
    memory.cluster.down = False
    finish(worker)
    assert values_in(memory, pipeline.target) == VALUES


def test_a_zombie_is_fenced_and_sees_no_assignment_before_its_next(memory, pipeline, exactly_once):
    stalled = memory.another()
    zombie = pipeline.worker("zombie", transport=stalled).turn()
    stalled.link.expire_sessions()
    heir = pipeline.worker("heir").turn()
    assert zombie.try_commit(0) is (Rewound if exactly_once else RetriableError)
    heir.commit(0)
    heir.close()
    assert zombie.turn().member.assignment() is None
    assert len(zombie.turn().member.assignment()) == 8
    assert_complete(memory, pipeline, exactly_once)


def test_a_writer_that_gave_up_sends_nothing_later(memory):
    memory.create({"log": Topic(1, {})})
    writer = memory.writer()
    writer.send("log", [None], [b"first"])
    memory.link.offline = True
    writer.send("log", [None], [b"given up"])
    with pytest.raises(RetriableError):
        writer.flush(0)
    memory.link.offline = False
    writer.send("log", [None], [b"last"])
    writer.flush(0)
    assert values_in(memory, "log") == [b"first", b"last"]


def test_cleaning_compacts_and_expires_by_each_topics_policy(memory, clock):
    memory.create(
        {"table": Topic(1, {"cleanup.policy": "compact"}), "stream": Topic(1, {"retention.ms": "5000"})}
    )
    write(memory, "table", [b"old", b"doomed", b"new", None], keys=[b"a", b"b", b"a", b"b"])
    write(memory, "stream", [b"old"])
    clock.now += 6
    write(memory, "stream", [b"new"])
    memory.cluster.clean()
    assert [(record.offset, record.value) for record in read_all(memory, "table")] == [(2, b"new"), (3, None)]
    assert memory.watermarks([TopicPartition("stream", 0)]) == {
        TopicPartition("stream", 0): OffsetRange(1, 2)
    }
    memory.cluster.clean(keep_tombstones=False)
    assert values_in(memory, "table") == [b"new"]


def test_commits_of_the_first_release_are_read(pipeline_on):
    transport = MemoryTransport()
    pipeline = pipeline_on(transport, partitions=2)
    (old, added), held = partitions_of(transport, pipeline.source), TopicPartition(pipeline.held, 0)
    for number in range(2):
        write(transport, pipeline.source, numbered(0, 5), partition=number)
    stored = {old: OffsetAndMetadata(3, "partitions=1"), held: OffsetAndMetadata(0, '{"model": {}}')}
    transport.cluster.groups[pipeline.name].offsets |= stored
    starts = pipeline.worker(start="latest").join().member.start_offsets()
    assert (starts[old].offset, starts[added].offset, starts[held]) == (3, 0, stored[held])


def test_a_topic_that_refuses_writes_holds_up_no_other(memory, cleanup):
    memory.create({"refusing": Topic(1, {}), "willing": Topic(1, {})})
    memory.cluster.refusing.add("refusing")
    writer = cleanup(memory.writer())
    for topic in ("refusing", "willing"):
        writer.send(topic, [None], [b"one"])
    with pytest.raises(RetriableError):
        writer.flush(0)
    assert [values_in(memory, topic) for topic in ("refusing", "willing")] == [[], [b"one"]]
