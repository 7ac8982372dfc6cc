"""The demo's customers, agents and operator. They use only the topics, as a user's own programs would."""

import random
import time
import uuid
from collections import Counter, deque
from typing import NamedTuple

import msgspec

from streamclf.discovery.records import Cluster, PublishedCluster
from streamclf.discovery.topic import ClusterHistory
from streamclf.errors import StreamclfError
from streamclf.fleet import Fleet
from streamclf.tickets import NEW_SUBJECT, SUBJECTS, ticket, tickets
from streamclf.topics import TopicNames
from streamclf.training.log import TrainingLog
from streamclf.transport.protocol import partitions_of

_TAUGHT = 30
_TICKETS_A_SECOND = 200
_LABELLED_SHARE = 0.2
_LABEL_DELAY_SECONDS = 2
_NEW_SUBJECT_SHARE = 0.15
_ANSWER_TIMEOUT_SECONDS = 5
_MAX_SENT_KEPT = 100_000
_RECENT = 600


class Outcome(NamedTuple):
    """A ticket with its true subject, and what the fleet predicted for it."""

    text: str
    subject: str
    label: str | None
    confidence: float


class _Prediction(msgspec.Struct):
    id: str
    label: str | None
    confidence: float


class Scenario:
    """Sends tickets and late labels, and promotes a new subject. The main thread calls `step` in a loop."""

    def __init__(self, fleet: Fleet, new_subject_after: float) -> None:
        self.events: list[tuple[float, str]] = []
        self.outcomes: deque[Outcome] = deque(maxlen=_RECENT)
        self.counts: Counter[str] = Counter()
        self.subjects = ClusterHistory()
        self._fleet = fleet
        self._names = TopicNames.of(fleet.settings)
        transport = fleet.transport
        topics = TrainingLog(transport, fleet.settings, create=True).topics
        self._new_subject_after = new_subject_after
        self._writer, self._reader = transport.writer(), transport.reader()
        ends = transport.watermarks(partitions_of({self._names.predictions: topics[self._names.predictions]}))
        self._reader.seek({partition: end for partition, (_, end) in ends.items()})
        self._rng = random.Random(0)
        self._run = uuid.uuid4().hex[:6]
        self._sent: dict[str, tuple[str, str]] = {}
        self._due_labels: deque[tuple[float, str, str]] = deque()
        self._reported: set[str] = set()
        self._polled_at = 0.0
        self._began = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def teach(self) -> None:
        if self._fleet.status().classes.keys() - {*SUBJECTS, NEW_SUBJECT}:
            raise StreamclfError(
                f"fleet {self._fleet.settings.fleet.name} has classes of its own; give the demo a --name"
            )
        self._fleet.teach(*tickets(_TAUGHT, seed=1))

    def begin(self) -> None:
        self._began = time.monotonic()
        self._report("taught", f"Taught {_TAUGHT} generated tickets on {len(SUBJECTS)} subjects.")

    def step(self) -> None:
        self._send_tickets()
        self._send_labels()
        self._writer.flush(30)
        self._read_predictions()
        if self.elapsed >= _ANSWER_TIMEOUT_SECONDS and not self.counts["answered"]:
            command = f"streamclf run --name {self._fleet.settings.fleet.name}"
            self._report("unanswered", f"No worker has answered yet. Is `{command}` running?")
        if self.elapsed - self._polled_at >= 1:
            self._polled_at = self.elapsed
            self._poll_clusters()

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def _send_tickets(self) -> None:
        due = min(int(self.elapsed * _TICKETS_A_SECOND) - self.counts["sent"], _TICKETS_A_SECOND)
        new_share = _NEW_SUBJECT_SHARE if self.elapsed >= self._new_subject_after else 0
        if new_share:
            self._report("appears", "Customers begin to write about phishing, which no class covers.")
        records = []
        for _ in range(due):
            self.counts["sent"] += 1
            id_ = f"{self._run}-{self.counts['sent']}"
            subject = NEW_SUBJECT if self._rng.random() < new_share else self._rng.choice(SUBJECTS)
            self._sent[id_] = (text := ticket(subject, self._rng), subject)
            records.append({"id": id_, "text": text})
            # Agents can only choose among the classes that there are.
            if self._rng.random() < _LABELLED_SHARE and (
                subject != NEW_SUBJECT or "promoted" in self._reported
            ):
                self._due_labels.append((self.elapsed + _LABEL_DELAY_SECONDS, id_, subject))
        if len(self._sent) > _MAX_SENT_KEPT * 2:
            self._sent = dict(list(self._sent.items())[-_MAX_SENT_KEPT:])
        self._send(self._names.inputs[0], records)

    def _send_labels(self) -> None:
        records = []
        while self._due_labels and self._due_labels[0][0] <= self.elapsed:
            _, id_, subject = self._due_labels.popleft()
            records.append({"id": id_, "label": subject})
            self._report("labels", "Labels start to arrive, late and by id alone.")
        self.counts["labelled"] += len(records)
        self._send(self._names.feedback, records)

    def _send(self, topic: str, records: list[dict[str, str]]) -> None:
        self._writer.send(
            topic, [record["id"].encode() for record in records], list(map(msgspec.json.encode, records))
        )

    def _read_predictions(self) -> None:
        for record in self._reader.poll(10 * _TICKETS_A_SECOND, 0):
            prediction = msgspec.json.decode(record.value or b"", type=_Prediction)
            if prediction.id in self._sent:
                self.counts["answered"] += 1
                self.outcomes.append(
                    Outcome(*self._sent[prediction.id], prediction.label, prediction.confidence)
                )
                if prediction.label == NEW_SUBJECT:
                    self._report("classified", f"Tickets are now classified as {NEW_SUBJECT}.")

    def _poll_clusters(self) -> None:
        self.subjects = self.subjects.refreshed(self._fleet.transport, self._names.clusters)
        for subject in self.subjects.newest:
            if subject.cluster.novel and self._is_about_new_subject(subject):
                self._promote(subject.cluster)

    def _is_about_new_subject(self, subject: PublishedCluster) -> bool:
        """Judge a cluster by its typical messages, as an operator would."""
        seen = [self._sent.get(example.id, ("", ""))[1] for example in subject.cluster.examples]
        return seen.count(NEW_SUBJECT) * 2 > len(seen)

    def _promote(self, cluster: Cluster) -> None:
        terms = ", ".join(cluster.terms[:4])
        if self._report(f"flagged {cluster.id}", f"Discovery flags cluster {cluster.id}: {terms}."):
            sent = self._fleet.promote(cluster.id, NEW_SUBJECT).sent
            self._reported.add("promoted")
            self.events.append((self.elapsed, f"Its {sent} tickets are promoted to the class {NEW_SUBJECT}."))

    def _report(self, what: str, line: str) -> bool:
        """Add an event unless `what` was reported before, and say whether it was added."""
        if what in self._reported:
            return False
        self._reported.add(what)
        self.events.append((self.elapsed, line))
        return True
