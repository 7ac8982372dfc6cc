"""Which labels of the training log count, and how well they were predicted. It holds no model."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamclf.classifier.allowed_classes import AllowedClasses
from streamclf.errors import BadInput
from streamclf.examples import names_of
from streamclf.ids import id_hash
from streamclf.settings import Settings
from streamclf.training import records
from streamclf.training.edits import Edits, drop_reason
from streamclf.training.history import History, HistoryEntry
from streamclf.training.label_index import (
    IndexEntry,
    LabelIndex,
    LabelOrder,
    example_hash,
    label_digest,
    metadata_digest,
    text_digest,
)
from streamclf.training.quality import QualityWindow, ScoredExample
from streamclf.training.records import Comparison, Edit, Example, Manifest, Rank, SharedSettings, TeacherFit
from streamclf.transport.protocol import Record

logger = logging.getLogger(__name__)

# Index entries outlast the examples, so that a late repeat of an evicted one is still known.
_INDEX_ENTRIES_PER_EXAMPLE = 4
_INDEX_ENTRIES_AT_LEAST = 1_000_000

ERASED = "the id was forgotten, or its label pruned"
TEXT_REPLACED = "the example's text was replaced while the label was joined to it; send the label again"
# A `confirmed` label says what its example already has, so it leaves the model alone.
Outcome = Literal["learned", "corrected", "retracted", "confirmed", "outranked", "refused"]


@dataclass(slots=True)
class Verdict:
    """What one example record of the log does. A learner may still refuse it, and then gives the reason."""

    record: Record
    example: Example
    hashed_id: int
    outcome: Outcome
    reason: str = ""
    # The entry that the label index gets, if the label counts.
    entry: IndexEntry | None = None
    # Whether it is a retraction only because its class was dropped.
    dropped: bool = False

    @property
    def example_hash(self) -> int:
        return example_hash(self.hashed_id, self.example.key)


class _Saved(msgspec.Struct):
    position: int
    model_offset: int
    label_offset: int
    teacher_fit: TeacherFit | None
    edits: list[tuple[int, Edit]]
    shared_settings: str
    scored: list[ScoredExample]
    audited: list[ScoredExample]
    history: list[HistoryEntry]
    comparison: Comparison | None


class LogState:
    """All that follows from the training log but the model. The thread that applies records owns it."""

    def __init__(self, settings: Settings, manifest: Manifest, edits: Edits) -> None:
        """`edits` must hold every edit among the records to come, since a later one makes the state stale."""
        self.edits = edits
        self.labels = LabelIndex(
            max(_INDEX_ENTRIES_AT_LEAST, _INDEX_ENTRIES_PER_EXAMPLE * settings.training.max_examples)
        )
        self.quality = QualityWindow(settings.metrics.window)
        self.audit = QualityWindow(settings.metrics.window)
        self.history = History()
        self.shared_settings = "{}"
        # When a discovery run was last asked for.
        self.discovery_requested = 0
        # The next offset to read, and the last one that changed the model.
        self.position = self.model_offset = 0
        # The last offset at which a label or an edit changed the model.
        self.label_offset = 0
        # The teacher's newest record, without its output.
        self.teacher_fit: TeacherFit | None = None
        self.comparison: Comparison | None = None
        # How many erased examples were met. Each needs a tombstone.
        self.erased = 0
        # Whether the log has to be replayed from its start.
        self.stale = False
        self.frozen: str | None = None
        self._log = manifest.short_name
        self._allowed = AllowedClasses(settings.model.classes)

    def judge(
        self, batch: Iterable[Record], *, replaying: bool, on_fit: Callable[[TeacherFit], None] | None = None
    ) -> Iterator[list[Verdict]]:
        """Yield runs of verdicts that do not depend on each other. `record` each run before taking the next.

        It stops at a new edit. Past a record that cannot be applied, it only watches for an edit.
        `on_fit` gets each record of the teacher, between two runs.
        """
        run: dict[int, Verdict] = {}
        room = self.labels.room
        for record in batch:
            if self._invalidates(record, replaying):
                self.stale = True
                break
            self.position = record.offset + 1
            if (stored := self._decode(record)) is None:
                continue
            example = stored if isinstance(stored, Example) else None
            hashed_id = id_hash(example.id) if example else 0
            refusal, dropped = self._revise(example, record.offset) if example else ("", False)
            # A verdict rests on the label index, so whatever could change it there is recorded first. A
            # retraction begins a run, so that a learner can take it before the rest.
            if run and (not example or example.label is None or hashed_id in run or len(run) + 1 >= room):
                yield list(run.values())
                run, room = {}, self.labels.room
            if self.frozen:
                continue
            if example:
                run[hashed_id] = self._verdict(record, example, hashed_id, refusal, dropped)
            elif isinstance(stored, Edit):
                self._changed(record, type(stored).__name__.lower(), str(record.offset))
            elif isinstance(stored, TeacherFit):
                # It stays out of the history, which must not depend on whether older ones were compacted.
                self.model_offset, self.teacher_fit = (
                    record.offset,
                    msgspec.structs.replace(stored, output=b""),
                )
                if on_fit:
                    on_fit(stored)
            elif isinstance(stored, SharedSettings):
                self.shared_settings = stored.values
            elif isinstance(stored, Comparison):
                self.comparison = stored
            elif record.key == records.DISCOVER_KEY:
                self.discovery_requested = record.timestamp
            elif isinstance(stored, BadInput):
                self.freeze(record.offset, str(stored))
        if run:
            yield list(run.values())

    def record(self, run: list[Verdict]) -> None:
        """Take in a run of verdicts, once the learners have had their say."""
        for verdict in run:
            example, entry = verdict.example, verdict.entry
            if verdict.outcome == "outranked":
                # A worker may deliver a label again after its rollback. A command repeats one on purpose.
                if example.origin == "labels":
                    self.labels.spend(verdict.hashed_id, example.stamp)
            elif verdict.outcome != "refused" and entry is not None:
                self.labels.put(verdict.hashed_id, entry)
                self._score(verdict.example_hash, example, entry)
                if verdict.outcome != "confirmed":
                    self._changed(verdict.record, example.origin, example.run)

    def freeze(self, offset: int, reason: str) -> None:
        """Stop applying records. Skipping one would make this model differ from the other workers'."""
        self.frozen = f"from offset {offset} of the training log, {reason}"
        logger.error("learning is frozen", extra={"reason": self.frozen})

    def state(self) -> dict[str, NDArray[Any]]:
        saved = _Saved(
            self.position,
            self.model_offset,
            self.label_offset,
            self.teacher_fit,
            self.edits.records,
            self.shared_settings,
            self.quality.scored(),
            self.audit.scored(),
            list(self.history.entries),
            self.comparison,
        )
        return self.labels.state() | {"saved": np.frombuffer(msgspec.json.encode(saved), np.uint8)}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        saved = msgspec.json.decode(state["saved"].tobytes(), type=_Saved)
        self.position, self.model_offset, self.shared_settings = (
            saved.position,
            saved.model_offset,
            saved.shared_settings,
        )
        self.label_offset, self.teacher_fit = saved.label_offset, saved.teacher_fit
        self.edits, self.comparison = Edits(saved.edits), saved.comparison
        self.quality.restore(saved.scored)
        self.audit.restore(saved.audited)
        self.history.entries.extend(saved.history)
        self.labels.restore(state)

    def _invalidates(self, record: Record, replaying: bool) -> bool:
        # A gap was made by compaction, so an erasure that lies ahead may have removed examples from it.
        if record.offset != self.position and not replaying:
            return True
        new = record.offset > self.edits.last_offset
        return new and records.is_edit(record) and isinstance(records.read(record, self._log), Edit)

    def _decode(self, record: Record) -> records.Stored | BadInput | None:
        try:
            return None if self.frozen else records.decode(record, self._log)
        except BadInput as unreadable:
            return None if self.edits.undone(record.offset) else unreadable

    def _revise(self, example: Example, offset: int) -> tuple[str, bool]:
        """Give an example today's classes. Return why its label is refused, and whether a drop took it."""
        had_label = example.label is not None
        if drop := self.edits.revise(example, offset):
            return drop_reason(drop), False
        return self._allowed.refusal(names_of(example.label)) or "", had_label and example.label is None

    def _verdict(
        self, record: Record, example: Example, hashed_id: int, refusal: str, dropped: bool
    ) -> Verdict:
        if self.edits.erased(record.offset, hashed_id, example):
            self.erased += 1
            return Verdict(record, example, hashed_id, "refused", ERASED)
        if self.edits.undone(record.offset) or self.labels.outranks(hashed_id, example):
            return Verdict(record, example, hashed_id, "outranked")
        if self.labels.has_other_text(hashed_id, example):
            return Verdict(record, example, hashed_id, "refused", TEXT_REPLACED)
        if refusal:
            return Verdict(record, example, hashed_id, "refused", refusal)
        if dropped:
            # It takes back any earlier label, and then yields to every later one, whatever the rank.
            self.labels.spend(hashed_id, example.stamp)
            example.stamp, example.replace = example.stamp._replace(rank=Rank.GUESSED), True
        before = self.labels.get(hashed_id, example.key)
        after = _next_entry(before, example, record.offset)
        if dropped:
            # A label by id alone can still find the text.
            text, metadata = text_digest(example.item), metadata_digest(example.item)
            after = after._replace(text=text, metadata=metadata, text_offset=record.offset)
        return Verdict(record, example, hashed_id, _outcome(before, after), entry=after, dropped=dropped)

    def _score(self, hashed: int, example: Example, entry: IndexEntry) -> None:
        if not entry.scored or example.label is None or (example.published and example.published.rule):
            self.quality.remove(hashed)
            self.audit.remove(hashed)
        elif example.published is None:
            self.quality.correct(hashed, example.label)
            self.audit.correct(hashed, example.label)
        else:
            self.quality.score(hashed, example.label, example.published.label)
            if example.published.audit:
                self.audit.score(hashed, example.label, example.published.label)

    def _changed(self, record: Record, cause: str, run: str) -> None:
        self.model_offset = self.label_offset = record.offset
        self.history.add(cause, run, record.offset, record.timestamp)


def _next_entry(before: IndexEntry | None, example: Example, offset: int) -> IndexEntry:
    order, text = LabelOrder.of(example), text_digest(example.item)
    first_text = example.key or (before.first_text if before else 0) or text
    from_feedback = before.from_feedback if before else order.rank == Rank.FEEDBACK and not example.key
    identity = bool(example.key), from_feedback, first_text
    if example.label is None:
        text, offset = (before.text, before.text_offset) if before else (0, -1)
        return IndexEntry(order, *identity, text, 0, offset, False, before.metadata if before else 0)
    scored = before is not None and before.scored and not example.replace
    if scored or example.guessed:
        # An example is scored once, and only a person's label says whether a prediction was right.
        example.published = None
    scored = scored or example.published is not None
    return IndexEntry(
        order, *identity, text, label_digest(example.label), offset, scored, metadata_digest(example.item)
    )


def _content(entry: IndexEntry) -> tuple[int, int, int]:
    return entry.text, entry.metadata, entry.label


def _outcome(before: IndexEntry | None, after: IndexEntry) -> Outcome:
    if before is not None and _content(before) == _content(after):
        # A person's label for a guessed example is new evidence, even where the two agree.
        return (
            "learned" if after.label and before.order.rank == Rank.GUESSED < after.order.rank else "confirmed"
        )
    if not after.label:
        return "retracted"
    return "corrected" if before is not None and before.label else "learned"
