"""What only a real broker can show: other producers' batches, compaction, zombies and a crash."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import confluent_kafka
import kafka
import pytest

from streamclf.errors import RetriableError
from streamclf.transport.protocol import OffsetAndMetadata, Rewound, Topic, TopicPartition
from tests.broker.fixtures import CLIENTS
from tests.fleet.harness import PATIENCE, until
from tests.transport.harness import numbered, partitions_of, read_all, values_in, write


@pytest.fixture
def real(connect_to, broker, client):
    return connect_to(broker.bootstrap, client)


def test_reads_every_codec_from_both_kinds_of_producer(real, broker, unique):
    real.create({unique: Topic(1, {})})
    values = []
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        values += [f"{codec} from {name} ".encode() * 500 for name in CLIENTS]
        with kafka.KafkaProducer(bootstrap_servers=broker.bootstrap, compression_type=codec) as producer:
            producer.send(unique, values[-2]).get(PATIENCE)
        with confluent_kafka.Producer(
            {"bootstrap.servers": broker.bootstrap, "compression.type": codec}
        ) as producer:
            producer.produce(unique, values[-1])
    assert [record.value for record in read_all(real, unique)] == values


class _NotUtf8(str):
    def encode(self, *_):
        return b"\xff"


@pytest.mark.parametrize("codec", [None, "gzip", "snappy", "lz4", "zstd"])
def test_a_header_name_that_is_not_utf8_loses_no_record(real, broker, pipeline_on, caplog, codec):
    pipeline = pipeline_on(real, partitions=2)
    write(real, pipeline.source, numbered(0, 5), partition=0)
    options = {"linger_ms": 10_000, "compression_type": codec, "transactional_id": pipeline.name}
    with kafka.KafkaProducer(bootstrap_servers=broker.bootstrap, **options) as producer:
        producer.init_transactions()
        for key, end in ((b"aborted", producer.abort_transaction), (b"kept", producer.commit_transaction)):
            producer.begin_transaction()
            producer.send(pipeline.source, b"odd" * 99, key, [(_NotUtf8("x"), b"")], 1, timestamp_ms=5000)
            producer.send(pipeline.source, None, key, [("name", b"value")], 1, timestamp_ms=4000)
            producer.send(pipeline.source, b"last", None, [(_NotUtf8("x"), b"")], 1, timestamp_ms=6000)
            producer.flush()
            end()
    write(real, pipeline.source, [b"next batch"], partition=1)

    member, records = pipeline.worker().member, []

    def read():
        batch = member.poll(2, 0.02)
        assert len(batch.values) <= 2
        records.extend(map(batch.record, range(len(batch.values))))
        return len(records) >= 9

    until(read)
    *plain, odd, null, last, following = sorted(records)
    assert [each.value for each in (*plain, last, following)] == [*numbered(0, 5), b"last", b"next batch"]
    assert odd[1:5] == (4, 5000, b"kept", b"odd" * 99)
    assert null[1:] == (5, 4000, b"kept", None, [("name", b"value")])
    assert "not UTF-8" in caplog.text


def test_reads_across_a_compaction_gap(real, unique, cleanup):
    real.create({unique: Topic(1, {"cleanup.policy": "compact", "max.compaction.lag.ms": "100"})})
    log = TopicPartition(unique, 0)
    write(real, unique, numbered(0, 4), keys=[b"kept", b"again", b"again", b"again"])

    def compacted():
        write(real, unique, [b"tick"])
        return b"1" not in values_in(real, unique)

    until(compacted)
    fetcher = cleanup(real.fetcher())
    found = until(lambda: fetcher.fetch({log: [0, 1, 3]}, 5))
    assert {offset: record and record.value for (_, offset), record in found.items()} == {
        0: b"0",
        1: None,
        3: b"3",
    }


def test_both_clients_share_a_group(connect_to, broker, pipeline_on):
    transports = [connect_to(broker.bootstrap, client) for client in CLIENTS]
    pipeline = pipeline_on(transports[0])
    workers = [pipeline.worker(transport=transport) for transport in transports]
    until(lambda: [len(worker.turn().member.assignment() or ()) for worker in workers] == [4, 4])
    write(transports[0], pipeline.source, numbered(0, 50))
    until(lambda: sum(len(worker.turn().seen) for worker in workers) >= 50)
    assert sorted(workers[0].seen + workers[1].seen) == sorted(numbered(0, 50))


@pytest.mark.parametrize("metadata", ["", "{}", "é" * 100])
def test_both_clients_read_a_commits_metadata(real, connect_to, broker, pipeline_on, exactly_once, metadata):
    pipeline = pipeline_on(real, exactly_once=exactly_once, partitions=1)
    worker = pipeline.worker().join()
    worker.held = {TopicPartition(pipeline.held, 0): OffsetAndMetadata(3, metadata)}
    worker.commit()
    for client in CLIENTS:
        assert connect_to(broker.bootstrap, client).committed(pipeline.name, worker.held) == worker.held


def test_a_zombie_commits_nothing(real, connect_to, broker, client, pipeline_on, exactly_once):
    interval = "max_poll_interval_ms" if client == "kafka-python" else "max.poll.interval.ms"
    impatient = connect_to(broker.bootstrap, client, session_timeout=1.5, properties={interval: 1500})
    pipeline = pipeline_on(real, exactly_once=exactly_once, partitions=1)
    write(real, pipeline.source, [b"one"])
    zombie = pipeline.worker("zombie", transport=impatient).copy(1)
    heir = pipeline.worker("heir").copy(1)

    assert zombie.try_commit() is (Rewound if exactly_once else RetriableError)
    assert real.committed(pipeline.name, partitions_of(real, pipeline.source)) == {}
    heir.commit()
    heir.close()
    until(lambda: zombie.turn().member.assignment() is None)
    write(real, pipeline.source, [b"two"])
    zombie.copy(2).commit()
    expected = [b"one", b"two"] if exactly_once else [b"one", b"one", b"two"]
    assert until(lambda: b"two" in (found := values_in(real, pipeline.target)) and found) == expected


def test_both_clients_outlast_a_killed_broker_in_both_modes(own_broker, connect_to, pipeline_on, cleanup):
    def scenario(client, exactly_once):
        transport = connect_to(own_broker.bootstrap, client)
        pipeline = pipeline_on(transport, f"{client}-{exactly_once}", exactly_once=exactly_once, partitions=2)
        write(transport, pipeline.source, numbered(0, 100))
        worker = pipeline.worker().copy(100)
        worker.commit()
        write(transport, pipeline.source, numbered(100, 200))
        unsent = until(lambda: (batch := worker.member.poll(10, 0.1)).values and batch)
        leaver = pipeline_on(transport, f"{pipeline.name}-leaver", exactly_once=exactly_once).worker().join()
        writer, reader = cleanup(transport.writer()), cleanup(transport.reader())
        reader.seek({TopicPartition(pipeline.held, 0): 0})
        yield

        worker.member.send(pipeline.target, unsent.keys, unsent.values)
        assert worker.turn().try_commit(timeout=1) is (Rewound if exactly_once else RetriableError)
        assert reader.poll(1, 0.1) == []
        writer.send(pipeline.held, [None], [b"label"], partition=0)
        with pytest.raises(RetriableError):
            writer.flush(1)
        with pytest.raises(RetriableError, match="cannot connect"):
            transport.describe([pipeline.source])
        leaver.member.send(leaver.target, [None], [b"never delivered"])
        leaver.close()
        yield

        until(lambda: _succeeds(write, transport, pipeline.source, numbered(200, 300)))
        until(
            lambda: _succeeds(
                lambda: (writer.send(pipeline.held, [None], [b"label"], partition=0), writer.flush(5))
            )
        )
        assert until(lambda: reader.poll(1, 0.1))[0].value == b"label"

        def finished():
            fault = worker.turn(timeout=0.2).try_commit(5)
            return not fault and sum(worker.member.positions().values()) >= 300

        until(finished)
        copies = until(lambda: len(set(found := values_in(transport, pipeline.target))) == 300 and found)
        assert len(copies) == len(values_in(transport, pipeline.source)) or not exactly_once
        yield

    scenarios = [scenario(*case) for case in product(CLIENTS, (False, True))]
    with ThreadPoolExecutor(len(scenarios)) as threads:
        for between in (own_broker.kill, own_broker.start, lambda: None):
            list(threads.map(next, scenarios))
            between()


def _succeeds(call, *arguments):
    try:
        call(*arguments)
    except RetriableError:
        return False
    return True
