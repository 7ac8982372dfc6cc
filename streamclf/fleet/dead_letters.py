"""Giving dead letters another try, the way a worker would and under the present settings.

Nothing is written to the topics that they came from, which other programs may read. A label keeps its
stamp, so it cannot undo a correction that came after it. What was forgotten or pruned is left to expire,
since any record written for it would keep its text past the deadline for erasure.
"""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, get_args

from streamclf.errors import RetriableError
from streamclf.fleet.session import Session
from streamclf.formats.dead_letters import Kind, read_dead_letter, reason_of
from streamclf.formats.mapping import FieldMap
from streamclf.formats.messages import MessageDecoder
from streamclf.ids import id_hash
from streamclf.labels.intake import FeedbackRepartitioner
from streamclf.monitoring import catalogue
from streamclf.monitoring.metrics import Metrics
from streamclf.runtime import Runtime
from streamclf.serving.publisher import PredictionPublisher
from streamclf.settings import Settings
from streamclf.topics import TopicNames, partitions_of
from streamclf.training.edits import Edits
from streamclf.training.log import TrainingLog
from streamclf.training.replica import Replica
from streamclf.transport.driver import RecordBatch
from streamclf.transport.protocol import (
    Group,
    Member,
    OffsetAndMetadata,
    OffsetRange,
    Record,
    TopicPartition,
    Transport,
    transactional_id,
)
from streamclf.transport.scan import scan

_BATCH = 2000
_PATIENCE_SECONDS = 90


class Replayed(NamedTuple):
    classified: int
    labels: int
    still_bad: int
    truncated: int
    erased: int


@dataclass(frozen=True)
class ReplayPlan:
    """The dead letters that a replay would try. Those that come later are left for the next replay."""

    _session: Session = field(repr=False)
    _ranges: dict[TopicPartition, OffsetRange] = field(repr=False)
    dead_letters: int

    def apply(self) -> Replayed:
        session = self._session
        session.require_same_log()
        redrive = Redrive(session.settings, session.transport, session.log, self._ranges)
        if self.dead_letters:
            redrive.run(session.replica())
        return Replayed(**redrive.counts())


def count_reasons(session: Session) -> dict[str, int]:
    letters = chain.from_iterable(scan(session.transport, unreplayed(session.settings, session.transport)))
    return dict(Counter(map(reason_of, letters)).most_common())


def plan_replay(session: Session) -> ReplayPlan:
    ranges = unreplayed(session.settings, session.transport)
    return ReplayPlan(session, ranges, sum(map(len, scan(session.transport, ranges))))


def unreplayed(settings: Settings, transport: Transport) -> dict[TopicPartition, OffsetRange]:
    partitions = partitions_of(transport.describe([TopicNames.of(settings).dead_letters]))
    committed = transport.committed(settings.replay_group, partitions)
    return {
        partition: OffsetRange(max(start, committed.get(partition, OffsetAndMetadata(0)).offset), end)
        for partition, (start, end) in transport.watermarks(partitions).items()
    }


class Redrive:
    def __init__(
        self,
        settings: Settings,
        transport: Transport,
        log: TrainingLog,
        stretches: Mapping[TopicPartition, OffsetRange],
    ) -> None:
        self._settings = settings
        self._transport = transport
        self._log = log
        self._topic = TopicNames.of(settings).dead_letters
        self._decoder = MessageDecoder(settings)
        self._message_fields = FieldMap(settings.input, settings.registry, "text", ())
        self._feedback_fields = FieldMap(settings.feedback, settings.registry, "label", ())
        self._metrics = Metrics()
        self._counts: Counter[str] = Counter()
        # Those that fail again land past these ends, for the next replay.
        self._ends = {partition: end for partition, (_, end) in stretches.items()}

    def run(self, replica: Replica) -> None:
        group = self._settings.replay_group
        exactly_once = self._settings.kafka.exactly_once
        name = transactional_id(self._settings.group, "replay") if exactly_once else None
        written = TopicNames.of(self._settings).outputs
        seat = Group(group, read=[self._topic], held=[], written=written, transactional_id=name)
        with closing(self._transport.member(seat, self)) as member:
            routing = FeedbackRepartitioner(self._settings, member, self._log, self._metrics, Runtime())
            outputs = PredictionPublisher(self._settings, member, routing, self._metrics, Runtime())
            moved_at = time.monotonic()
            while not self._finished(member):
                batch = member.poll(_BATCH, 0.2)
                letters = [batch.record(index) for index in range(len(batch.values))]
                if letters:
                    due = [one for one in letters if one.offset < self._ends[one.partition]]
                    self._retry(due, routing, outputs, replica)
                    self._commit(member)
                    moved_at = time.monotonic()
                elif time.monotonic() - moved_at > _PATIENCE_SECONDS:
                    raise RetriableError(f"topic {self._topic} gave nothing; is another replay running?")
            self._commit(member)

    def counts(self) -> dict[str, int]:
        messages, feedback = (
            self._metrics.counts(catalogue.MESSAGES),
            self._metrics.counts(catalogue.FEEDBACK),
        )
        return {
            "classified": messages["classified"] + messages["abstained"],
            "labels": self._counts["label"] + self._counts["feedback"] - feedback["invalid"],
            "still_bad": messages["dead_lettered"] + feedback["invalid"],
            "truncated": self._counts["truncated"],
            "erased": self._counts["erased"],
        }

    def before_revoke(self) -> None:
        """Each batch is committed as it ends."""

    def on_gap(self, partition: TopicPartition, lost: int) -> None:
        """Dead letters expire by design."""

    def _finished(self, member: Member) -> bool:
        positions = member.positions()
        return all(positions.get(partition, -1) >= end for partition, end in self._ends.items())

    def _commit(self, member: Member) -> None:
        positions = member.positions()
        member.seek(
            {partition: end for partition, end in self._ends.items() if positions.get(partition, 0) > end}
        )
        member.commit({}, _PATIENCE_SECONDS)

    def _retry(
        self,
        letters: list[Record],
        routing: FeedbackRepartitioner,
        outputs: PredictionPublisher,
        replica: Replica,
    ) -> None:
        originals = self._originals(letters, replica.edits)
        routing.feedback(originals["feedback"])
        if originals["message"]:
            batch = RecordBatch(originals["message"])
            messages, options = self._decoder.decode(batch), self._settings.output
            answers = replica.answer(messages.items, top_k=options.top_k, explain=options.explain)
            outputs.classified(batch, messages, answers)
        if originals["label"]:
            batch = RecordBatch(originals["label"])
            messages = self._decoder.decode(batch)
            routing.inline_labels(batch, messages)
            for index, reason in messages.bad:
                routing.dead_letters.send(batch.record(index), "label", reason)
                self._metrics.count(catalogue.FEEDBACK, "invalid")

    def _originals(self, letters: list[Record], edits: Edits) -> dict[str, list[Record]]:
        """The records that may be tried again, by kind."""
        originals: dict[str, list[Record]] = {kind: [] for kind in get_args(Kind)}
        for read in map(read_dead_letter, letters):
            if read is None or read.kind not in originals:
                self._counts["truncated"] += 1
            else:
                originals[read.kind].append(read.original)
        for kind, records in originals.items():
            if records and edits.any_erasure:
                originals[kind] = list(self._unerased(kind, records, edits))
            self._counts[kind] += len(originals[kind])
            self._counts["erased"] += len(records) - len(originals[kind])
        return originals

    def _unerased(self, kind: str, records: list[Record], edits: Edits) -> Iterator[Record]:
        batch = RecordBatch(records)
        # A record that is still bad may well have a good id.
        fields = self._feedback_fields if kind == "feedback" else self._message_fields
        ids = dict(enumerate(fields.ids(fields.read(batch.values, {})[0], batch, {})))
        if kind != "feedback":
            # A good message that has none goes by its position.
            messages = self._decoder.decode(batch)
            ids.update(zip(messages.rows, messages.ids, strict=True))
        for record, id_ in zip(records, ids.values(), strict=True):
            pruned = kind != "message" and record.timestamp < edits.pruned_before
            if not (pruned or (id_ and id_hash(id_) in edits.forgotten)):
                yield record
