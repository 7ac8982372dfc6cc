"""The clusters topic: what discovery has published, and the members of a cluster. It blocks."""

import base64
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from streamclf.discovery.records import Cluster, Found, Run
from streamclf.ids import id_hash, id_hashes
from streamclf.labels.recent_messages import message_blocks, texts_in
from streamclf.transport.protocol import Headers, OffsetRange, Record, Sender, TopicPartition, Transport
from streamclf.transport.scan import scan

# Beside the JSON, which stays readable: the hashes of the members' ids, most typical first.
_MEMBERS = "streamclf-members"
_NO_CLUSTER = -1
_MAX_MEMBERS = 50_000
_RECORDS_READ_BACK = 20_000
_IDS_REMEMBERED = 5000

_decode = msgspec.json.Decoder(Cluster).decode


class Subject(NamedTuple):
    cluster: Cluster
    run: Run
    members: bytes


class Subjects(NamedTuple):
    """Only finished runs count. A refresh gives a new one, so threads can share it."""

    position: int = 0
    # The newest run, and its clusters.
    run: Run | None = None
    newest: tuple[Subject, ...] = ()
    # The last record of each cluster id, oldest first.
    known: tuple[Cluster, ...] = ()

    def refreshed(self, transport: Transport, topic: str) -> "Subjects":
        partition = TopicPartition(topic, 0)
        first, end = transport.watermarks([partition])[partition]
        start = position = max(first, self.position, end - _RECORDS_READ_BACK)
        run, newest, known = self.run, self.newest, {cluster.id: cluster for cluster in self.known}
        runs: dict[str, dict[int, Subject]] = {}
        for record in chain.from_iterable(scan(transport, {partition: OffsetRange(start, end)})):
            if (subject := _subject(record)) is None:
                continue
            so_far = runs.setdefault(subject.run.id, {})
            if subject.cluster.id != _NO_CLUSTER:
                so_far[subject.cluster.id] = subject
            if len(so_far) == subject.run.clusters:
                run, position = subject.run, record.offset + 1
                newest = tuple(runs.pop(run.id).values())
                for cluster, _, _ in newest:
                    known.pop(cluster.id, None)
                    known[cluster.id] = cluster
        return Subjects(position, run, newest, tuple(known.values())[-_IDS_REMEMBERED:])


def publish(sender: Sender, topic: str, run: Run, found: list[Found], ids: list[str]) -> None:
    """`ids` are the window's. A run that found nothing says so in a record of the usual shape."""
    hashes = id_hashes(ids).astype("<u8")
    found = found or [Found(Cluster(id=_NO_CLUSTER, size=0, novelty=0), np.empty(0, int))]
    clusters = [msgspec.structs.replace(one.cluster, run=run) for one in found]
    headers: list[Headers | None] = [
        [(_MEMBERS, base64.b64encode(hashes[one.members[:_MAX_MEMBERS]].tobytes()))] for one in found
    ]
    keys = [str(cluster.id).encode() for cluster in clusters]
    sender.send(topic, keys, list(map(msgspec.json.encode, clusters)), headers=headers, partition=0)


def member_texts(transport: Transport, join_topic: str, subject: Subject) -> dict[str, str]:
    """By id, most typical first. Members that have aged out of the join log are left out."""
    stretches = {
        TopicPartition(join_topic, number): OffsetRange(*ends)
        for number, ends in enumerate(subject.run.window)
    }
    by_hash = {
        id_hash(id_): (id_, text) for id_, text in texts_in(message_blocks(transport, stretches)).items()
    }
    hashes = np.frombuffer(base64.b64decode(subject.members), "<u8").tolist()
    return dict(by_hash[hashed_id] for hashed_id in hashes if hashed_id in by_hash)


def _subject(record: Record) -> Subject | None:
    try:
        cluster = _decode(record.value or b"")
    except (ValueError, RecursionError):
        return None
    return Subject(cluster, cluster.run, dict(record.headers).get(_MEMBERS) or b"") if cluster.run else None
