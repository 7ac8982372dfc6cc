"""Real workers on the in-memory transport, stepped by hand under a clock that the test moves."""

import json
import time
from contextlib import contextmanager
from itertools import chain

from streamclf import Fleet
from streamclf.background import at_once
from streamclf.monitoring import catalogue
from streamclf.runtime import Runtime
from streamclf.settings.load import load_settings
from streamclf.training.log import TrainingLog
from streamclf.training.replay import catch_up
from streamclf.training.writer import ExampleWriter
from streamclf.transport.memory import MemoryTransport
from streamclf.transport.protocol import partitions_of
from streamclf.transport.scan import scan
from streamclf.worker.service import Service

_DEFAULTS = {"topics.partitions": 3, "discovery.period": 0, "snapshot.period": 0, "join.grace": 30}


class MemoryFleet:
    def __init__(self, **settings):
        """`join__grace=1` is join.grace."""
        self.now = time.time()
        self.flags = _DEFAULTS | {name.replace("__", "."): value for name, value in settings.items()}
        self.settings = load_settings(flags=self.flags)
        self.transport = MemoryTransport(lambda: self.now)
        self.log = TrainingLog(self.transport, self.settings, create=True)
        self.services = []
        self.links = {}
        self._writer = self.transport.writer()
        self._started = 0

    def start(self, spawn=at_once, **settings):
        self._started += 1
        flags = self.flags | {"fleet.instance": f"pod-{self._started}"}
        flags |= {name.replace("__", "."): value for name, value in settings.items()}
        transport = self.transport.another()
        service = Service(load_settings(flags=flags), transport, Runtime(lambda: self.now, spawn, self.sleep))
        self.services.append(service)
        self.links[service] = transport.link
        return service

    def stop(self, service):
        self.services.remove(service)
        service.drain()
        service.close()

    def crash(self, service):
        self.services.remove(service)
        self.links[service].crash()
        self.links[service].expire_sessions()

    def sleep(self, seconds):
        self.now += seconds

    def run(self, seconds=5, step=0.25):
        for _ in range(round(seconds / step)):
            self.now += step
            for service in self.services:
                service.step(0)

    def send(self, suffix, *rows, key=None, headers=None):
        """Each a millisecond after the one before."""
        for row in rows:
            self.now += 0.001
            value = json.dumps(row).encode() if isinstance(row, dict) else row
            self._writer.send(f"streamclf.{suffix}", [key], [value], headers=[headers])
            self._writer.flush(1)

    def records(self, suffix):
        partitions = partitions_of(self.transport.describe([f"streamclf.{suffix}"]))
        return list(chain.from_iterable(scan(self.transport, self.transport.watermarks(partitions))))

    def rows(self, suffix):
        return [json.loads(record.value) for record in self.records(suffix)]

    def reasons(self):
        return [dict(record.headers)["streamclf-reason"].decode() for record in self.records("dead-letters")]

    def client(self, settings=None):
        return Fleet(settings=settings or self.settings, transport=self.transport)

    def remake(self, suffix):
        """Delete a topic, and make it again with the same settings."""
        name = f"streamclf.{suffix}"
        topic = self.transport.cluster.topics[name]
        self.transport.cluster.delete(name)
        self.transport.create({name: topic})

    def expire_offsets(self):
        del self.transport.cluster.groups["streamclf"]

    @contextmanager
    def clock_at(self, time):
        """Stamp what is sent meanwhile as a producer with a wrong clock would."""
        now, self.now = self.now, time
        yield
        self.now = now + 0.001

    def replica(self):
        """The model of a worker that starts now."""
        return catch_up(self.log, self.settings)

    def teach(self, items, labels, ids=None, origin="teach"):
        with ExampleWriter(self.log, self.replica(), origin) as writer:
            writer.add_labelled(ids or [None] * len(items), items, labels)
            writer.send()
        return writer

    def count(self, metric=catalogue.FEEDBACK):
        """The outcomes that have happened, summed over the workers."""
        counts = [service.metrics.counts(metric) for service in self.services]
        sums = {name: sum(each.get(name, 0) for each in counts) for name in chain.from_iterable(counts)}
        return {name: total for name, total in sums.items() if total}


def gauge(service, metric):
    """Its value, or its values by their first label."""
    readings = [reading for reading in service.metrics.readings() if reading.metric == metric]
    if metric.labels:
        return {reading.labels[0]: reading.value for reading in readings}
    return readings[0].value if readings else None
