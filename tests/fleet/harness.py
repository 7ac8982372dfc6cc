"""A fleet on real Kafka, driven as users drive it: by the command line, a Kafka client and HTTP."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, ConfigSource, NewTopic
from prometheus_client.parser import text_string_to_metric_families

PATIENCE = 120
STREAMCLF = [sys.executable, "-m", "streamclf"]
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def until(condition, what="the condition", patience=PATIENCE):
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < patience, f"gave up waiting for {what}"
        # Asking often would take the CPU from what is awaited.
        time.sleep(min(0.05 + waited / 20, 0.25))
    return result


def environment(settings):
    """`join__grace=1` becomes STREAMCLF_JOIN__GRACE=1."""
    return {f"STREAMCLF_{name.upper()}": str(value) for name, value in settings.items()}


def write_rows(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


class WorkerProcess:
    """A running `streamclf run`, seen through its log and its HTTP port."""

    def __init__(self, command, env, log_path):
        self.log_path = log_path
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._port = None

    @property
    def log(self):
        return self.log_path.read_text()

    def events(self, name):
        lines = [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if line["event"].startswith(name)]

    @property
    def port(self):
        if self._port is None:
            self._port = until(lambda: self._alive() and self.events("started"), "the start")[0]["port"]
        return self._port

    def get(self, path):
        self._alive()
        try:
            with _direct.open(f"http://127.0.0.1:{self.port}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as refusal:
            return refusal.code, refusal.read().decode()

    def wait_ready(self):
        until(lambda: self._alive() and self.get("/readyz")[0] == 200, "readiness")
        return self

    def series(self, name):
        """Return a metric's values by label: under a string if it has one label, else under a tuple."""
        self._alive()
        lines = [line for line in self.get("/metrics")[1].split("\n") if line.startswith(name)]
        samples = [s for family in text_string_to_metric_families("\n".join(lines)) for s in family.samples]
        keyed = {tuple(sample.labels.values()): sample.value for sample in samples if sample.name == name}
        return {key[0] if len(key) == 1 else key: value for key, value in keyed.items()}

    def metric(self, name):
        return sum(self.series(name).values())

    def stop(self):
        """Send SIGTERM, and return the exit code."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(PATIENCE)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _alive(self):
        assert self.process.poll() is None, f"the worker exited with {self.process.returncode}:\n{self.log}"
        return True


class Tail:
    """Collects the committed records of a topic, from its start."""

    def __init__(self, bootstrap, topic):
        self.records = []
        self._consumer = Consumer(
            {
                "bootstrap.servers": bootstrap,
                "group.id": "tail",
                "enable.auto.commit": False,
                "isolation.level": "read_committed",
                "auto.offset.reset": "earliest",
                "fetch.wait.max.ms": 20,
                "fetch.queue.backoff.ms": 10,
                "log_level": 0,
            }
        )
        partitions = until(lambda: self._consumer.list_topics(topic, 30).topics[topic].partitions, topic)
        self._consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in partitions])

    def read(self):
        while batch := self._consumer.consume(10_000, 0.05):
            self.records += [record for record in batch if record.error() is None]
        return self.records

    def wait(self, count):
        until(lambda: len(self.read()) >= count, f"{count} records")
        return self.records

    def rows(self, count=0):
        return [json.loads(record.value()) for record in self.wait(count)]

    def close(self):
        self._consumer.close()


class FleetHarness:
    """Runs one fleet's workers and commands, and reads and writes its topics, which it names by suffix."""

    def __init__(self, bootstrap, name, client, folder, **settings):
        self.bootstrap, self.name, self.folder = bootstrap, name, Path(folder)
        self.settings = {
            "kafka__bootstrap": bootstrap,
            "kafka__client": client,
            "fleet__name": name,
            "metrics__port": 0,
            "topics__partitions": 4,
            "snapshot__dir": self.folder / "snapshots",
            **settings,
        }
        self.workers = []
        self._tails = {}
        self._failures = []
        self.producer = self._new_producer()

    def _new_producer(self):
        return Producer(
            {
                "bootstrap.servers": self.bootstrap,
                "partitioner": "murmur2_random",
                "enable.idempotence": True,
                "message.max.bytes": 5_000_000,
                "queue.buffering.max.messages": 0,
                "on_delivery": self._note_failure,
                "delivery.report.only.error": True,
                "log_level": 0,
            }
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()
        for tail in self._tails.values():
            tail.close()

    def env(self, **settings):
        return os.environ | environment(self.settings | settings)

    def cli(self, *arguments, check=True, stdin="", **settings):
        done = subprocess.run(
            [*STREAMCLF, *map(str, arguments)],
            env=self.env(**settings),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=5 * PATIENCE,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def json(self, *arguments, **settings):
        return json.loads(self.cli(*arguments, "--json", **settings).stdout)

    def teach(self, texts, labels, ids=None):
        rows = [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]
        if ids is not None:
            rows = [row | {"id": id_} for row, id_ in zip(rows, ids, strict=True)]
        return self.json("teach", write_rows(self.folder / "taught.jsonl", rows))

    def start(self, **settings):
        log_path = self.folder / f"{self.name}-worker-{len(self.workers)}.log"
        self.workers.append(WorkerProcess([*STREAMCLF, "run"], self.env(**settings), log_path))
        return self.workers[-1]

    def start_ready(self, count=1, **settings):
        workers = [self.start(**settings) for _ in range(count)]
        return [worker.wait_ready() for worker in workers]

    def topic(self, suffix):
        return f"{self.name}.{suffix}"

    def admin(self):
        return AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0})

    def create(self, suffix, partitions=1, **config):
        """Create a topic. A keyword such as `retention_ms` sets the config `retention.ms`."""
        config = {key.replace("_", "."): str(value) for key, value in config.items()}
        admin, topic = self.admin(), self.topic(suffix)
        admin.create_topics([NewTopic(topic, partitions, config=config)])[topic].result()
        until(lambda: admin.list_topics(topic, 30).topics[topic].partitions, topic)
        return topic

    def delete(self, suffix):
        """Delete a topic, and drop what this harness's own clients remember of it."""
        admin, topic = self.admin(), self.topic(suffix)
        if suffix in self._tails:
            self._tails.pop(suffix).close()
        admin.delete_topics([topic])[topic].result()
        until(lambda: topic not in admin.list_topics(timeout=30).topics, f"the deletion of {topic}")
        self.producer = self._new_producer()

    def recreate(self, suffix, partitions=None, **config):
        """Delete a topic and create it again, empty, with the same partitions and settings by default."""
        admin, topic = self.admin(), self.topic(suffix)
        partitions = partitions or len(admin.list_topics(topic, 30).topics[topic].partitions)
        (described,) = admin.describe_configs([ConfigResource("topic", topic)]).values()
        overrides = {
            name.replace(".", "_"): entry.value
            for name, entry in described.result().items()
            if ConfigSource(entry.source) is ConfigSource.DYNAMIC_TOPIC_CONFIG
        }
        self.delete(suffix)
        return self.create(suffix, partitions, **overrides | config)

    def send(self, suffix, rows, **options):
        """Send each dict as JSON with its id as the key, and bytes or None as they are with no key."""
        topic = self.topic(suffix)
        for row in rows:
            if isinstance(row, dict):
                key = str(row["id"]) if "id" in row else None
                self.producer.produce(topic, json.dumps(row).encode(), **{"key": key, **options})
            else:
                self.producer.produce(topic, row, **options)
        self.flush()

    def flush(self):
        """Return once all that was given to `producer` is acknowledged."""
        assert self.producer.flush(PATIENCE) == 0
        assert not self._failures

    def tail(self, suffix):
        if suffix not in self._tails:
            self._tails[suffix] = Tail(self.bootstrap, self.topic(suffix))
        return self._tails[suffix]

    def committed(self, suffix="messages"):
        """Return the group's committed offset for each partition that has one."""
        consumer = Consumer({"bootstrap.servers": self.bootstrap, "group.id": self.name, "log_level": 0})
        try:
            topic = self.topic(suffix)
            asked = [
                TopicPartition(topic, n) for n in consumer.list_topics(topic, 30).topics[topic].partitions
            ]
            return {
                found.partition: found.offset for found in consumer.committed(asked, 30) if found.offset >= 0
            }
        finally:
            consumer.close()

    def total(self, name, label):
        """Return one series of a counter, summed over the workers that are running."""
        running = [worker for worker in self.workers if worker.process.poll() is None]
        return sum(worker.series(name).get(label, 0) for worker in running)

    def _note_failure(self, error, _):
        self._failures.append(error)
