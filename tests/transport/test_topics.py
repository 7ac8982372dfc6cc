"""The contract for topics, writers, readers and fetchers, which every adapter passes."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka.partitioner import murmur2

from streamclf.errors import RetriableError, StreamclfError
from streamclf.transport.protocol import OffsetRange, Topic, TopicPartition
from tests.broker.fixtures import on_each_kafka_version
from tests.fleet.harness import PATIENCE, until
from tests.transport.harness import numbered, read_all, read_to, values_in, write

pytestmark = on_each_kafka_version


@pytest.fixture
def log(transport, unique):
    transport.create({unique: Topic(1, {})})
    return TopicPartition(unique, 0)


def test_describes_only_topics_that_exist_with_their_full_config(transport, unique):
    transport.create({unique: Topic(3, {"retention.ms": "123456"})})
    (described,) = transport.describe([unique, f"{unique}.absent"]).values()
    assert described.partitions == 3
    assert described.config["retention.ms"] == "123456"
    assert described.config["cleanup.policy"] == "delete"
    assert transport.describe([]) == {}


def test_creators_may_race_and_the_first_settings_stand(transport, unique):
    with ThreadPoolExecutor() as threads:
        list(threads.map(transport.create, [{unique: Topic(2, {})}] * 3))
    transport.create({unique: Topic(5, {})})
    assert transport.describe([unique])[unique].partitions == 2


def test_writing_to_a_missing_topic_names_it(transport, unique):
    with pytest.raises(StreamclfError, match=f"{unique}.*does not exist") as raised:
        write(transport, unique, [b"lost"])
    assert not isinstance(raised.value, RetriableError)


def test_records_come_back_whole_and_in_order(transport, log):
    keys, values = [b"k", None, b"", b"gone"], [b"v", b"", b"\xff\x00", None]
    headers = [[("trace", b"1"), ("trace", b"2")], None, [("é", b"")], None]
    write(transport, log.topic, values, keys=keys, headers=headers)
    records = read_all(transport, log.topic)
    assert [(r.partition, r.offset, r.key, r.value, r.headers) for r in records] == [
        (log, offset, keys[offset], values[offset], headers[offset] or []) for offset in range(4)
    ]
    assert all(abs(record.timestamp / 1000 - time.time()) < 600 for record in records)
    assert transport.watermarks([log]) == {log: OffsetRange(0, 4)}


def test_nulls_that_input_can_hold_are_sent(transport, log):
    write(transport, log.topic, [None], keys=[None], headers=[[("flag", None)]])
    (record,) = read_all(transport, log.topic)
    assert not record.value
    assert [(name, value or None) for name, value in record.headers] == [("flag", None)]


def test_keys_are_placed_by_murmur2_unless_a_partition_is_given(transport, unique):
    transport.create({unique: Topic(5, {})})
    draw = random.Random(0)
    write(transport, unique, [draw.randbytes(size) for size in [*range(60), *[0, 3, 8, 37] * 20]])
    write(transport, unique, [b"placed"] * 9, keys=numbered(0, 9), partition=3)
    records = read_all(transport, unique)
    assert len(records) == 149
    for record in records:
        expected = 3 if record.value == b"placed" else (murmur2(record.key) & 0x7FFFFFFF) % 5
        assert record.partition.number == expected


def test_records_of_4_mb_pass_where_the_topic_allows(transport, unique, cleanup):
    transport.create({unique: Topic(1, {"max.message.bytes": "5000000"})})
    values = [b"before", os.urandom(4 * 1024 * 1024), b"after"]
    write(transport, unique, values, keys=[b"k"] * 3)
    assert [record.value for record in read_all(transport, unique)] == values
    fetcher, partition = cleanup(transport.fetcher()), TopicPartition(unique, 0)
    assert until(lambda: fetcher.fetch({partition: [1]}, 0.05))[partition, 1].value == values[1]


@pytest.mark.parametrize(
    ("key", "size", "cause"),
    [
        (b"k", 200_000, "max.message.bytes"),
        (b"k", 6_000_000, "max.message.bytes"),
        (None, 1, "without a key"),
    ],
)
def test_a_rejected_record_is_final_and_poisons_nothing(transport, unique, cleanup, key, size, cause):
    transport.create({unique: Topic(1, {"max.message.bytes": "100000", "cleanup.policy": "compact"})})
    writer = cleanup(transport.writer())
    writer.send(unique, [key], [os.urandom(size)])
    with pytest.raises(StreamclfError, match=f"{unique}.*{cause}") as raised:
        writer.flush(PATIENCE)
    assert not isinstance(raised.value, RetriableError)
    writer.send(unique, [b"k"], [b"fine"])
    writer.flush(PATIENCE)
    assert values_in(transport, unique) == [b"fine"]


def test_a_send_larger_than_the_queue_arrives_in_order(transport, log):
    values = [b"%d" % number + bytes(500_000) for number in range(90)]
    write(transport, log.topic, values, keys=[b"k"] * 90)
    assert [record.value for record in read_all(transport, log.topic)] == values


def test_offsets_by_time(transport, log):
    write(transport, log.topic, [b"old"])
    time.sleep(0.01)
    write(transport, log.topic, [b"new"])
    old, new = (record.timestamp for record in read_all(transport, log.topic))
    assert [transport.offsets_at([log], at)[log] for at in (0, old, old + 1, new + 1)] == [0, 0, 1, 2]


def test_a_reader_adds_seeks_and_drops_partitions(transport, unique, cleanup):
    transport.create({unique: Topic(2, {})})
    first, second = TopicPartition(unique, 0), TopicPartition(unique, 1)
    write(transport, unique, numbered(0, 10), partition=0)
    write(transport, unique, numbered(10, 20), partition=1)
    reader = cleanup(transport.reader())
    assert reader.poll(10, 0) == []

    reader.seek({first: 4})
    assert reader.position(first) == 4
    assert [record.value for record in until(lambda: reader.poll(1, 0))] == [b"4"]
    assert reader.position(first) == 5
    reader.seek({second: 8})
    values = {record.value for record in read_to(reader, {first: 10, second: 10})}
    assert values == {*numbered(5, 10), b"18", b"19"}

    reader.drop([second])
    write(transport, unique, [b"unread"], partition=1)
    reader.seek({first: 8})
    assert reader.position(first) == 8
    assert [record.value for record in read_to(reader, {first: 10})] == [b"8", b"9"]


def test_nothing_from_before_a_seek_outlives_it(transport, log, cleanup):
    write(transport, log.topic, numbered(0, 1000))
    reader, draw = cleanup(transport.reader()), random.Random(0)
    for _ in range(10):
        offset = draw.randrange(900)
        reader.seek({log: offset})
        assert reader.position(log) == offset
        records = until(lambda: reader.poll(50, 0.01))
        assert [record.offset for record in records] == list(range(offset, reader.position(log)))


def test_a_reader_finds_a_partition_added_while_it_reads(transport, log, cleanup, add_partitions):
    write(transport, log.topic, [b"old"])
    reader, added = cleanup(transport.reader()), TopicPartition(log.topic, 1)
    reader.seek({log: 0})
    read_to(reader, {log: 1})
    add_partitions(log.topic, 2)
    write(transport, log.topic, [b"new"], partition=1)
    reader.seek({added: 0})
    assert [record.value for record in read_to(reader, {added: 1})] == [b"new"]


def test_a_long_poll_returns_with_the_first_record(transport, log, cleanup):
    reader = cleanup(transport.reader())
    reader.seek({log: 0})
    with ThreadPoolExecutor() as threads:
        polled = threads.submit(reader.poll, 1000, 2 * PATIENCE)
        write(transport, log.topic, [b"one"])
        assert [record.value for record in polled.result(PATIENCE)] == [b"one"]


def test_an_offset_that_aged_out_becomes_the_earliest_and_is_reported(transport, log, cleanup, delete_before):
    write(transport, log.topic, numbered(0, 10))
    delete_before(log, 6)
    assert transport.watermarks([log]) == {log: OffsetRange(6, 10)}
    gaps = []
    reader = cleanup(transport.reader(lambda *gap: gaps.append(gap)))
    reader.seek({log: 2})
    assert [record.value for record in read_to(reader, {log: 10})] == numbered(6, 10)
    assert gaps == [(log, 4)]


@pytest.mark.parametrize("timeout", [0, 0.01])
def test_a_fetcher_finds_sparse_dense_and_departed_offsets(
    transport, unique, cleanup, delete_before, timeout
):
    transport.create({unique: Topic(3, {})})
    partitions = [TopicPartition(unique, number) for number in range(3)]
    for partition in partitions:
        blocks = [b"%d:%d:" % (partition.number, offset) + bytes(8000) for offset in range(100)]
        write(transport, unique, blocks, keys=[None] * 100, partition=partition.number)
    delete_before(partitions[0], 20)
    fetcher = cleanup(transport.fetcher())

    def fetch_all(*offsets):
        wanted, found = dict(zip(partitions, map(set, offsets), strict=True)), {}

        def done():
            for (partition, offset), record in fetcher.fetch(wanted, timeout).items():
                wanted[partition].remove(offset)
                found[partition.number, offset] = record and record.value.rstrip(b"\0")
            return not any(wanted.values())

        until(done)
        return found

    for offsets in [([3, 19, 20, 99], range(100), [50, 500]), ([21, 5], [], [49, 0, 50])]:
        assert fetch_all(*offsets) == {
            (number, offset): b"%d:%d:" % (number, offset) if (0 if number else 20) <= offset < 100 else None
            for number in range(3)
            for offset in offsets[number]
        }


def test_a_fetch_ends_at_its_bytes_and_goes_on_in_the_next_call(transport, unique, cleanup):
    transport.create({unique: Topic(1, {})})
    write(transport, unique, [bytes(60_000)] * 300, keys=[None] * 300, partition=0)
    fetcher, partition, wanted = cleanup(transport.fetcher()), TopicPartition(unique, 0), {0, 299}
    while wanted:
        ((_, offset),) = until(lambda: fetcher.fetch({partition: wanted}, 5, 1000))
        wanted.remove(offset)
