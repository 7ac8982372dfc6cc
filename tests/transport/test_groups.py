"""The contract for group members, which every adapter passes in both delivery modes."""

import time
from collections import Counter

import pytest

from streamclf.errors import RetriableError, StreamclfError
from streamclf.transport import properties
from streamclf.transport.protocol import Group, OffsetAndMetadata, Rewound, TopicPartition
from tests.broker.fixtures import on_each_kafka_version
from tests.fleet.harness import until
from tests.transport.harness import Copier, numbered, partitions_of, read_all, values_in, write

pytestmark = on_each_kafka_version


@pytest.fixture
def pipeline(pipeline_on, transport, exactly_once):
    return pipeline_on(transport, exactly_once=exactly_once)


@pytest.fixture
def plain(pipeline_on, transport):
    return pipeline_on(transport)


@pytest.fixture
def transactional(pipeline_on, transport):
    return pipeline_on(transport, exactly_once=True, partitions=1)


def test_a_successor_goes_on_from_the_commit(transport, pipeline):
    write(transport, pipeline.source, numbered(0, 50), headers=[[("trace", b"1")]] * 50)
    write(transport, pipeline.held, [b"never fetched"])
    held, sources = TopicPartition(pipeline.held, 2), partitions_of(transport, pipeline.source)
    first = pipeline.worker().copy(50)
    assert first.member.assignment() == {*sources, *partitions_of(transport, pipeline.held)}
    assert transport.committed(pipeline.name, [held, *sources]) == {}
    first.held = {held: OffsetAndMetadata(1, "a note")}
    first.commit()
    ends = {
        partition: OffsetAndMetadata(end) for partition, (_, end) in transport.watermarks(sources).items()
    }
    assert transport.committed(pipeline.name, [held, *sources]) == ends | first.held
    first.close()

    write(transport, pipeline.source, numbered(50, 60))
    second = pipeline.worker().copy(10)
    second.commit()
    assert sorted(second.seen) == numbered(50, 60)
    until(lambda: len(read_all(transport, pipeline.target)) >= 60)
    copies = read_all(transport, pipeline.target)
    assert sorted(record.value for record in copies) == sorted(numbered(0, 60))
    assert sum(record.headers == [("trace", b"1")] for record in copies) == 50


def test_a_batch_keeps_to_its_limit_and_knows_its_sources(transport, plain):
    write(transport, plain.source, numbered(0, 10), partition=1)
    member, source = plain.worker().member, TopicPartition(plain.source, 1)
    records = []
    while len(records) < 10:
        batch = member.poll(3, 0.05)
        assert len(batch.values) <= 3
        assert batch.topics() == [plain.source] * len(batch.values)
        records += map(batch.record, range(len(batch.values)))
        assert member.positions().get(source, 0) == len(records)
    assert [(r.partition, r.offset, r.value) for r in records] == [(source, n, b"%d" % n) for n in range(10)]


def test_rewinding_reads_again_from_the_commit(transport, pipeline, exactly_once):
    write(transport, pipeline.source, numbered(0, 5))
    worker = pipeline.worker().copy(5)
    worker.commit()
    write(transport, pipeline.source, numbered(5, 10))
    worker.copy(10).member.rewind()
    assert worker.member.assignment() is None
    worker.copy(15).commit()
    assert sorted(worker.seen[10:]) == numbered(5, 10)
    until(lambda: set(values_in(transport, pipeline.target)) == set(numbered(0, 10)))
    if exactly_once:
        assert values_in(transport, pipeline.target) == numbered(0, 10)


def test_a_member_can_unread_a_batch_and_commit_only_its_held_offsets(transport, pipeline):
    source, held = TopicPartition(pipeline.source, 0), TopicPartition(pipeline.held, 0)
    write(transport, pipeline.source, numbered(0, 5), partition=0)
    worker = pipeline.worker().copy(5)
    worker.member.seek({source: 3})
    assert worker.member.positions()[source] == 3
    assert worker.copy(7).seen[5:] == [b"3", b"4"]
    worker.member.commit(
        {held: OffsetAndMetadata(7), TopicPartition("another", 0): OffsetAndMetadata(1)}, 60, read=False
    )
    assert transport.committed(pipeline.name, [source, held]) == {held: OffsetAndMetadata(7)}
    until(lambda: len(values_in(transport, pipeline.target)) == 7)


def test_scaling_up_and_down_under_load_repeats_nothing(transport, pipeline, cleanup):
    writer, sent = cleanup(transport.writer()), []

    def run_until_even(*workers):
        def even():
            values = numbered(len(sent), len(sent) + 20)
            writer.send(pipeline.source, values, values)
            sent.extend(values)
            for worker in workers:
                worker.turn(limit=15)
            # Other work, with no poll.
            time.sleep(0.02)
            shares = [worker.member.assignment() or () for worker in workers]
            return sum(map(len, shares)) == 8 and all(shares) and all(worker.seen for worker in workers)

        until(even)
        for topic in (pipeline.source, pipeline.held):
            counts = [sum(p.topic == topic for p in worker.member.assignment()) for worker in workers]
            assert max(counts) - min(counts) <= 1

    stays = pipeline.worker("a")
    run_until_even(stays)
    others = [pipeline.worker("b"), pipeline.worker("c")]
    run_until_even(stays, *others)
    for worker in others:
        worker.commit()
    for worker in others:
        worker.close()
    run_until_even(stays)
    writer.flush(60)
    stays.copy(len(sent) - sum(len(worker.seen) for worker in others)).commit()
    until(lambda: len(values_in(transport, pipeline.target)) >= len(sent))
    assert Counter(values_in(transport, pipeline.target)) == Counter(sent)


def test_latest_is_committed_before_any_record_and_survives_a_rewind(transport, pipeline):
    write(transport, pipeline.source, [b"history"])
    first = pipeline.worker(start="latest").join()
    assert len(first.member.positions()) == 4
    write(transport, pipeline.source, [b"news"])
    first.copy(1).member.rewind()
    assert first.copy(2).seen == [b"news", b"news"]
    first.commit()
    first.close()
    write(transport, pipeline.source, numbered(0, 9))
    assert sorted(pipeline.worker(start="latest").copy(9).seen) == numbered(0, 9)


def test_starts_at_a_time(transport, plain):
    write(transport, plain.source, numbered(0, 9))
    moment = max(record.timestamp for record in read_all(transport, plain.source)) + 1
    time.sleep(0.01)
    write(transport, plain.source, [b"later"])
    assert plain.worker(start=moment).copy(1).seen == [b"later"]


def test_a_partition_added_later_is_read_from_its_start(monkeypatch, transport, plain, add_partitions):
    monkeypatch.setattr(properties, "METADATA_AGE_MS", 200)
    worker = plain.worker(start="latest").join()
    worker.commit()
    add_partitions(plain.source, 5)
    write(transport, plain.source, [b"early bird"], partition=4)
    assert worker.copy(1).seen == [b"early bird"]


def test_a_commit_that_aged_out_is_reported_as_a_gap(transport, plain, delete_before):
    source = TopicPartition(plain.source, 0)
    write(transport, plain.source, numbered(0, 3), partition=0)
    first = plain.worker().copy(3)
    first.commit()
    first.close()
    write(transport, plain.source, numbered(3, 10), partition=0)
    delete_before(source, 8)
    second = plain.worker().copy(2)
    assert (second.seen, second.gaps) == ([b"8", b"9"], [(source, 5)])


def test_a_held_offset_that_aged_out_is_reported_once(transport, plain, delete_before):
    held = TopicPartition(plain.held, 0)
    write(transport, plain.held, numbered(0, 10), partition=0)
    worker = plain.worker().join()
    worker.member.commit({held: OffsetAndMetadata(3, "a note")}, 60)
    delete_before(held, 8)
    for _ in range(2):
        worker.member.rewind()
        assert worker.join().member.start_offsets()[held] == OffsetAndMetadata(8, "a note")
    assert worker.gaps == [(held, 5)]


def test_a_group_without_offsets_says_once_where_each_topic_starts(plain, caplog):
    worker = plain.worker(start="latest").join()
    worker.member.rewind()
    worker.join()
    said = [each for each in caplog.records if each.message == "starting a topic without committed offsets"]
    assert [(each.topic, each.start) for each in said] == [(plain.held, "latest"), (plain.source, "latest")]
    assert "offsets.retention.minutes" in said[0].reason


def test_rejected_output_is_final_and_commits_nothing(transport, pipeline):
    write(transport, pipeline.source, [b"one"])
    worker = pipeline.worker().copy(1)
    worker.member.send(pipeline.target, [b"k"], [bytes(range(256)) * 8000])
    for _ in range(2):
        with pytest.raises(StreamclfError, match=r"max\.message\.bytes") as raised:
            worker.commit()
        assert not isinstance(raised.value, RetriableError)
    assert transport.committed(pipeline.name, partitions_of(transport, pipeline.source)) == {}


def test_a_missing_topic_is_named(transport, unique):
    with pytest.raises(StreamclfError, match=f"{unique}.*does not exist"):
        Copier(transport, Group(unique, [unique], []), unique)


def test_readers_pass_markers_and_never_see_open_or_aborted_output(transport, transactional, cleanup):
    target = TopicPartition(transactional.target, 0)
    worker = transactional.worker().join()
    worker.member.send(target.topic, [None], [b"kept"])
    worker.commit()
    until(lambda: transport.watermarks([target])[target].end == 2)
    # With nothing new, a commit leaves no marker.
    worker.commit()
    write(transport, target.topic, [b"plain"])
    assert transport.watermarks([target])[target].end == 3

    worker.member.send(target.topic, [None], [b"aborted"])

    def held_back():
        write(transport, target.topic, [b"filler"])
        return transport.watermarks([target])[target].end == end

    end = None
    while not held_back():
        end = transport.watermarks([target])[target].end
    worker.close()
    until(lambda: transport.watermarks([target])[target].end > end)
    assert set(values_in(transport, target.topic)) == {b"kept", b"plain", b"filler"}
    fetcher = cleanup(transport.fetcher())
    assert until(lambda: fetcher.fetch({target: [1]}, 0.05)) == {(target, 1): None}


def test_positions_pass_a_marker_at_the_end_of_the_input(transport, transactional, cleanup):
    upstream = transactional.worker().join()
    upstream.member.send(transactional.target, [None], [b"one"])
    upstream.commit()
    group = Group(f"{transactional.name}.next", [transactional.target], [])
    worker = cleanup(Copier(transport, group, transactional.held))
    until(lambda: worker.turn().member.positions() == {TopicPartition(transactional.target, 0): 2})
    assert worker.seen == [b"one"]


def test_a_second_user_of_a_transactional_id_fences_the_first(transport, transactional, cleanup):
    write(transport, transactional.source, [b"one"])
    first = transactional.worker("same").copy(1)
    group = Group(
        f"{transactional.name}.other", [transactional.held], [], transactional_id=f"{transactional.name}/same"
    )
    usurper = cleanup(Copier(transport, group, transactional.target)).join()
    assert first.try_commit() is Rewound
    usurper.close()
    first.copy(2).commit()
    assert until(lambda: values_in(transport, transactional.target)) == [b"one"]
