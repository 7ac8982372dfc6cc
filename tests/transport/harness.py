"""Small means to drive any transport from a test."""

from contextlib import closing, suppress

from streamclf.errors import RetriableError
from streamclf.transport.protocol import Rewound, TopicPartition
from tests.fleet.harness import PATIENCE, until


def numbered(start, stop):
    return [b"%d" % number for number in range(start, stop)]


def partitions_of(transport, topic):
    return [TopicPartition(topic, number) for number in range(transport.describe([topic])[topic].partitions)]


def write(transport, topic, values, *, keys=None, **options):
    with closing(transport.writer()) as writer:
        writer.send(topic, keys or values, values, **options)
        writer.flush(PATIENCE)


def read_to(reader, ends):
    records = []

    def caught_up():
        records.extend(reader.poll(5000, 0.02))
        return all(reader.position(partition) >= end for partition, end in ends.items())

    until(caught_up)
    return records


def read_all(transport, topic):
    bounds = transport.watermarks(partitions_of(transport, topic))
    with closing(transport.reader()) as reader:
        reader.seek({partition: start for partition, (start, _) in bounds.items()})
        return read_to(reader, {partition: end for partition, (_, end) in bounds.items()})


def values_in(transport, topic):
    return sorted(record.value for record in read_all(transport, topic))


class Copier:
    """The least worker: it copies what it reads to `target`, and commits before it gives up partitions."""

    def __init__(self, transport, group, target):
        self.target = target
        self.seen = []
        self.gaps = []
        self.held = {}
        self.member = transport.member(group, self)

    def before_revoke(self):
        with suppress(RetriableError):
            self.commit()

    def on_gap(self, partition, lost):
        self.gaps.append((partition, lost))

    def turn(self, limit=1000, timeout=0):
        batch = self.member.poll(limit, timeout)
        self.member.send(self.target, batch.keys, batch.values, headers=batch.headers())
        self.seen += batch.values
        return self

    def join(self):
        until(lambda: self.turn().member.assignment())
        return self

    def copy(self, count):
        until(lambda: len(self.turn(timeout=0.02).seen) >= count)
        return self

    def commit(self, timeout=PATIENCE):
        self.member.commit(self.held, timeout)

    def try_commit(self, timeout=PATIENCE):
        """The kind of fault, or None."""
        try:
            self.commit(timeout)
        except RetriableError as fault:
            return Rewound if isinstance(fault, Rewound) else RetriableError
        return None

    def close(self):
        self.member.close()
