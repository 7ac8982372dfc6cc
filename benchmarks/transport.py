"""What the transport costs over each bare client: copying, random fetches, idle polls and latency."""

import os
import random
import statistics
import sys
import threading
import time
import uuid
from contextlib import closing
from itertools import chain

import confluent_kafka
import kafka

from benchmarks.results import Result, at_least, at_most, parser_for, report
from streamclf.settings.kafka import KafkaSettings
from streamclf.transport import connect
from streamclf.transport.protocol import Group, Topic, TopicPartition
from tests.broker import any_broker
from tests.transport.harness import Copier, numbered, write

MESSAGES = {"librdkafka": 1_500_000, "kafka-python": 100_000}
POLL_LIMIT = 2000
MESSAGE = b'{"id": "t1234567", "text": "I am still waiting on my card, when will it come?"}'
BLOCK_PARTITIONS, BLOCKS_EACH, BLOCK_BYTES = 12, 500, 32 * 1024


def new_topic(transport, partitions):
    name = f"benchmark-{uuid.uuid4().hex[:8]}"
    transport.create({name: Topic(partitions, {"retention.ms": "600000"})})
    return name


def drain(count, turn, commit, commit_every=1.0):
    """Messages a second, and CPU microseconds a message, from the first batch to the last commit."""
    while not (first := turn()):
        pass
    done, began, cpu = first, time.monotonic(), time.process_time()
    committed = began
    while done < count:
        done += turn()
        if time.monotonic() - committed >= commit_every:
            commit()
            committed = time.monotonic()
    commit()
    timed = count - first
    return timed / (time.monotonic() - began), (time.process_time() - cpu) / timed * 1e6


def bare_librdkafka(bootstrap, source, target, count):
    shared = {"bootstrap.servers": bootstrap}
    reading = {"auto.offset.reset": "earliest", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    producer = confluent_kafka.Producer({**shared, "linger.ms": 5, "delivery.report.only.error": True})
    with closing(confluent_kafka.Consumer({**shared, **reading, "group.id": target})) as consumer:
        consumer.subscribe([source])

        def turn():
            messages = consumer.consume(POLL_LIMIT, 0.02)
            for message in messages:
                producer.produce(target, message.value(), message.key())
            while len(producer) > 90_000:
                producer.poll(0.001)
            return len(messages)

        return drain(count, turn, lambda: (producer.flush(), consumer.commit()))


def bare_kafka_python(bootstrap, source, target, count):
    reading = {"auto_offset_reset": "earliest", "enable_auto_commit": False, "group_id": target}
    with (
        kafka.KafkaConsumer(bootstrap_servers=bootstrap, **reading) as consumer,
        kafka.KafkaProducer(bootstrap_servers=bootstrap, linger_ms=5, batch_size=65_536) as producer,
    ):
        consumer.subscribe([source])
        consumer.partitions_for_topic(source)

        def turn():
            records = [record for each in consumer.poll(500, POLL_LIMIT).values() for record in each]
            for record in records:
                producer.send(target, record.value, record.key)
            return len(records)

        return drain(count, turn, lambda: (producer.flush(), consumer.commit()))


def through_member(transport, source, count, *, exactly_once):
    target = new_topic(transport, 4)
    group = Group(target, [source], [], transactional_id=target if exactly_once else None)
    with closing(Copier(transport, group, target)) as copier:

        def turn():
            copier.seen.clear()
            return len(copier.turn(POLL_LIMIT, 0.02).seen)

        return drain(count, turn, copier.commit, 0.2 if exactly_once else 1.0)


def copying(transport, bootstrap, client):
    source, count = new_topic(transport, 4), MESSAGES[client]
    write(transport, source, [MESSAGE] * count, keys=numbered(0, count))
    bare = bare_librdkafka if client == "librdkafka" else bare_kafka_python
    bare_rate, bare_cpu = bare(bootstrap, source, new_topic(transport, 4), count)
    yield Result("bare copy loop, messages/s", f"{bare_rate:,.0f} ({bare_cpu:.2f} µs of CPU each)")
    rate, cpu = through_member(transport, source, count, exactly_once=False)
    yield Result("at-least-once copy, messages/s", f"{rate:,.0f} ({cpu:.2f} µs of CPU each)")
    exact_rate, cpu = through_member(transport, source, count, exactly_once=True)
    yield at_least(
        "exactly-once over at-least-once", exact_rate / rate, 0.7, detail=f"({cpu:.2f} µs of CPU each)"
    )


def fetching(transport):
    topic, block = new_topic(transport, BLOCK_PARTITIONS), os.urandom(BLOCK_BYTES)
    for number in range(BLOCK_PARTITIONS):
        write(transport, topic, [block] * BLOCKS_EACH, keys=[None] * BLOCKS_EACH, partition=number)
    draw = random.Random(0)
    for name, each in [("random", 10), ("dense", BLOCKS_EACH // 2)]:
        with closing(transport.fetcher()) as fetcher:
            done, began, cpu = 0, time.monotonic(), time.process_time()
            while time.monotonic() - began < 3:
                wanted = {
                    TopicPartition(topic, number): set(draw.sample(range(BLOCKS_EACH), each))
                    for number in range(BLOCK_PARTITIONS)
                }
                while any(wanted.values()):
                    for partition, offset in fetcher.fetch(wanted, 0.01):
                        wanted[partition].remove(offset)
                        done += 1
            rate, cost = done / (time.monotonic() - began), (time.process_time() - cpu) / done * 1e6
        yield at_least(f"{name} 32 KB blocks/s", rate, 2000, "{:,.0f}", f"({cost:.0f} µs of CPU each)")


def waiting(transport):
    source, target = new_topic(transport, 4), new_topic(transport, 1)
    with (
        closing(Copier(transport, Group(target, [source], []), target).join()) as copier,
        closing(transport.reader()) as reader,
        closing(transport.writer()) as writer,
    ):
        reader.seek({TopicPartition(target, 0): 0})
        began, cpu = time.monotonic(), time.process_time()
        while time.monotonic() - began < 2:
            copier.turn(POLL_LIMIT, 0.02)
            reader.poll(POLL_LIMIT, 0)
        yield Result("idle member and reader", f"{(time.process_time() - cpu) / 2:.1%} of a core")

        def feed():
            for key in numbered(0, 3000):
                writer.send(source, [key], [b"%f" % time.time()])
                time.sleep(0.001)

        delays = []

        def watch():
            while len(delays) < 3000:
                delays.extend(time.time() - float(record.value) for record in reader.poll(POLL_LIMIT, 0.1))

        threads = [threading.Thread(target=call) for call in (feed, watch)]
        for thread in threads:
            thread.start()
        while len(copier.seen) < 3000:
            copier.turn(POLL_LIMIT, 0.02)
        for thread in threads:
            thread.join()
        yield at_most("produce to copy, median", statistics.median(delays) * 1000, 15, "{:.1f} ms")


def measure(clients):
    with any_broker() as broker:
        for client in clients:
            with closing(connect(KafkaSettings(bootstrap=broker.bootstrap, client=client))) as transport:
                jobs = waiting(transport), copying(transport, broker.bootstrap, client), fetching(transport)
                for result in chain(*jobs):
                    yield result._replace(work=f"{client}: {result.work}")


def main():
    parser = parser_for(__doc__, data=False)
    parser.add_argument("--data", help="not used")
    parser.add_argument("--client", choices=MESSAGES, action="append")
    sys.exit(report("Transport", measure(parser.parse_args().client or MESSAGES)))


if __name__ == "__main__":
    main()
