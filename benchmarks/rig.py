"""Fleets, traffic and meters for the benchmarks that need a broker."""

import os
import re
import tempfile
import threading
import time
import uuid
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import msgspec
from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from benchmarks.datasets import path_of
from streamclf import Fleet
from tests.fleet.harness import FleetHarness, until

PARTITIONS = 4


@contextmanager
def new_fleet(bootstrap, client="librdkafka", **settings):
    """With the product's defaults, but for a free port. Its topics are deleted afterwards."""
    name = f"bench-{uuid.uuid4().hex[:8]}"
    with tempfile.TemporaryDirectory() as folder:
        try:
            with FleetHarness(bootstrap, name, client, folder) as fleet:
                del fleet.settings["topics__partitions"]
                fleet.settings |= settings
                yield fleet
        finally:
            admin = AdminClient({"bootstrap.servers": bootstrap})
            if topics := [topic for topic in admin.list_topics(timeout=30).topics if topic.startswith(name)]:
                for deletion in admin.delete_topics(topics).values():
                    deletion.result()


def teach(fleet, data, name):
    fleet.cli("teach", path_of(data, name, "train"))


def wait_up_to_date(fleet, patience=600):
    """Return the fleet's status once it reflects every label. Asking is not free, so it is done seldom."""

    def status():
        time.sleep(2)
        found = client.status()
        return found if found.up_to_date else None

    names = {name.replace("__", "."): value for name, value in fleet.settings.items()}
    with Fleet(settings=names) as client:
        return until(status, "the teacher", patience)


def fit_teacher(fleet):
    """Let a worker with no input fit the teacher, as it has in a fleet that has run for a while."""
    worker = fleet.start(input__topics=fleet.create("idle")).wait_ready()
    wait_up_to_date(fleet)
    worker.stop()


def nth_message(test, number):
    """The test split over and over, each text made distinct by a reference number."""
    return {"id": str(number), "text": f"{test.items[number % len(test.items)]} {number}"}


def nth_label(test, number):
    return test.labels[number % len(test.labels)]


def fill(fleet, topic, test, numbers, encode=msgspec.json.encode):
    for number in numbers:
        fleet.producer.produce(topic, encode(nth_message(test, number)), str(number))
        if number % 100_000 == 0:
            fleet.producer.flush()
    fleet.producer.flush()


@contextmanager
def topic_size(bootstrap, topic):
    """Gives a function that counts the topic's offsets without reading them."""
    with closing(Consumer({"bootstrap.servers": bootstrap, "group.id": "meter", "log_level": 0})) as consumer:
        numbers = until(lambda: consumer.list_topics(topic, 30).topics[topic].partitions, topic)
        latest = [TopicPartition(topic, number, -1) for number in numbers]

        def size():
            return sum(found.offset for found in consumer.offsets_for_times(latest, 30))

        def has_leaders():
            with suppress(KafkaException):
                return size() >= 0

        until(has_leaders, f"leaders of {topic}")
        yield size


def drain(process, size, total, seconds):
    """Return messages a second, and CPU seconds a message, over `seconds` or until near the backlog's end.

    The first second or tenth is left out.
    """

    def running_size():
        assert process.poll() is None, "the pipeline exited"
        return size()

    def sample_after(wait, share):
        deadline = time.monotonic() + wait
        while (reached := running_size()) < share * total and time.monotonic() < deadline:
            time.sleep(0.1)
        return reached, time.monotonic(), cpu_seconds(process)

    until(running_size, "the first output", patience=600)
    first, began, spent_before = sample_after(1, 0.1)
    last, ended, spent = sample_after(seconds, 0.9)
    assert first < last < total, "the backlog was too small to time"
    return (last - first) / (ended - began), (spent - spent_before) / (last - first)


def cpu_seconds(process, children=False):
    """Of all its threads, or else of the children that have ended."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[13:15] if children else fields[11:13])) / os.sysconf("SC_CLK_TCK")


def memory_mb(process, field="VmHWM"):
    """The peak by default; VmRSS is the present."""
    return (
        int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6
    )


def children_mb(process):
    """Return the sum of the peak memory of the child processes that run now."""
    with suppress(OSError, TypeError):
        lists = Path(f"/proc/{process.pid}/task").glob("*/children")
        pids = [pid for children in lists for pid in children.read_text().split()]
        # Until it runs a program of its own, a child shares its parent's memory, and reports it as its own.
        command = Path(f"/proc/{process.pid}/cmdline").read_bytes()
        started = [pid for pid in pids if Path(f"/proc/{pid}/cmdline").read_bytes() != command]
        return sum(memory_mb(SimpleNamespace(pid=pid)) for pid in started)
    return 0


@contextmanager
def steadily(rate, send):
    """Call `send(n)` for n = 0, 1, ... at this rate, in a thread."""
    stop = threading.Event()

    def run():
        began, sent = time.monotonic(), 0
        while not stop.wait(max(1 / rate, 0.001)):
            due = int((time.monotonic() - began) * rate)
            for number in range(sent, due):
                send(number)
            sent = due

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def send_label(fleet, test, number):
    value = msgspec.json.encode({"id": str(number), "label": nth_label(test, number)})
    fleet.producer.produce(fleet.topic("feedback"), value)
