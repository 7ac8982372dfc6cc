"""The model as a function of the training log: every worker that applies the same records holds the same."""

import logging
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from streamclf.classifier import REVISION, Classifier, Predictions
from streamclf.errors import BadInput
from streamclf.examples import Item
from streamclf.ids import id_hash
from streamclf.settings import Settings
from streamclf.training import records
from streamclf.training.edits import Edits
from streamclf.training.history import History, Step
from streamclf.training.label_index import RETRACTED, Entry, LabelIndex, content_of
from streamclf.training.quality import Quality, Scored
from streamclf.training.records import Edit, Example, Manifest
from streamclf.transport.protocol import Record

logger = logging.getLogger(__name__)

# Stamps outlast the examples, so that a late redelivery of an evicted one is still known.
_LEDGER_IDS_PER_EXAMPLE = 4
_LEDGER_IDS_AT_LEAST = 1_000_000

ERASED = "the id was forgotten, or its label pruned"
Outcome = Literal["learned", "corrected", "retracted", "confirmed", "outranked", "refused"]


class Applied(NamedTuple):
    """What one example did. `confirmed` raised the id's stamp and left the model alone."""

    record: Record
    example: Example
    hashed_id: int
    outcome: Outcome
    reason: str = ""


class Answers(NamedTuple):
    """Predictions, with the model that made them."""

    predictions: Predictions
    version: str
    offset: int


class _Bookkeeping(msgspec.Struct):
    position: int
    offset: int
    edits: list[tuple[int, Edit]]
    voided: list[int]
    scored: list[Scored]
    audited: list[Scored]
    history: list[Step]


class Replica:
    def __init__(self, settings: Settings, manifest: Manifest, edits: Edits) -> None:
        """`edits` must hold every edit of the stretch that will be applied: a later one makes it stale."""
        self.manifest = manifest
        self.edits = edits
        self.lineage = lineage(settings, manifest)
        self.classifier = Classifier.from_settings(settings.model, settings.training)
        self.ledger = LabelIndex(
            max(_LEDGER_IDS_AT_LEAST, _LEDGER_IDS_PER_EXAMPLE * settings.training.max_examples)
        )
        self.quality = Quality(settings.metrics.window)
        self.audit = Quality(settings.metrics.window)
        self.history = History()
        # The next offset to read, and the last one that changed the model.
        self.position = 0
        self.offset = 0
        self.restored_position = 0
        self.stale = False
        self.frozen: str | None = None
        # Held while records are applied. Other threads take it to see the replica between two batches.
        self.lock = threading.Lock()
        self._window = settings.metrics.window
        self._voided: set[int] = set()
        self._queued: dict[int, Applied] = {}

    @property
    def version(self) -> str:
        return f"{self.lineage}-{self.offset}" + ("-frozen" if self.frozen else "")

    def answer(self, items: Sequence[Item], *, top_k: int, explain: bool) -> Answers:
        with self.lock:
            predictions = self.classifier.predict(items, top_k=top_k, explain=explain)
            return Answers(predictions, self.version, self.offset)

    def apply(self, batch: Iterable[Record]) -> list[Applied]:
        """Stops at a new edit. Past a record that it cannot apply, it only watches for an edit."""
        applied: list[Applied] = []
        with self.lock:
            for record in batch:
                if record.offset > self.edits.last_offset and records.edit_in(record):
                    self.stale = True
                    break
                self.position = record.offset + 1
                if record.value is not None and not self.frozen:
                    self._take(record, record.value, applied)
            self._learn_queued(applied)
        return applied

    def refusals(self, examples: list[Example]) -> dict[int, str]:
        """Why the model would not learn some of these, by their place in the list."""
        return self.classifier.refusals(*_columns(examples))

    def _take(self, record: Record, value: bytes, applied: list[Applied]) -> None:
        undone = self.edits.undone(record.offset)
        try:
            stored = records.decode(value)
        except BadInput as unreadable:
            if not undone:
                self._learn_queued(applied)
                self._freeze(record.offset, str(unreadable))
            return
        if isinstance(stored, Example):
            self._take_example(record, stored, undone, applied)
        elif isinstance(stored, Edit):
            self._learn_queued(applied)
            self._changed(record, type(stored).__name__.lower(), str(record.offset))

    def _take_example(self, record: Record, example: Example, undone: bool, applied: list[Applied]) -> None:
        hashed_id = id_hash(example.id)
        if self.edits.erased(record.offset, hashed_id, example):
            applied.append(Applied(record, example, hashed_id, "refused", ERASED))
            return
        if undone and example.origin == "labels":
            # A worker may deliver it again after the rollback, and that must not bring it back.
            self._voided.add(_delivery(example))
        # A verdict rests on the ledger, so whatever could change it there is settled first.
        if hashed_id in self._queued or example.label is None or len(self._queued) >= self.ledger.room:
            self._learn_queued(applied)
        entry = self.ledger.get(hashed_id)
        if (
            undone
            or (entry and entry.stamp >= example.stamp)
            or (self._voided and _delivery(example) in self._voided)
        ):
            applied.append(Applied(record, example, hashed_id, "outranked"))
            return
        example.label = self.edits.renamed(example.label, record.offset)
        if example.published:
            example.published.label = self.edits.renamed(
                example.published.label, example.published.model_offset
            )
        self._queued[hashed_id] = Applied(record, example, hashed_id, _outcome(example, entry))

    def _learn_queued(self, applied: list[Applied]) -> None:
        queued, self._queued = list(self._queued.values()), {}
        if not queued or self.frozen:
            return
        try:
            applied += self._learn(queued)
        except Exception as bug:
            # Every worker meets the same record. Stopping would take classification down with learning.
            self._freeze(queued[0].record.offset, f"learning raised {type(bug).__name__}")
            logger.exception("learning failed")

    def _learn(self, queued: list[Applied]) -> list[Applied]:
        """A retraction, if there is one, is first in the queue."""
        if queued[0].outcome == "retracted":
            self.classifier.retract([queued[0].hashed_id])
        lessons = [one for one in queued if one.outcome in ("learned", "corrected")]
        reasons = self.refusals([one.example for one in lessons])
        refused = {lessons[index].hashed_id: reason for index, reason in reasons.items()}
        if lessons := [one for one in lessons if one.hashed_id not in refused]:
            columns = _columns([one.example for one in lessons])
            self.classifier.learn(*columns, ids=[one.hashed_id for one in lessons])
        for one in queued:
            if one.hashed_id not in refused:
                self._book(one)
        return [
            one._replace(outcome="refused", reason=refused[one.hashed_id])
            if one.hashed_id in refused
            else one
            for one in queued
        ]

    def _book(self, one: Applied) -> None:
        record, example, hashed_id = one.record, one.example, one.hashed_id
        before = self.ledger.get(hashed_id)
        scored = before is not None and before.scored
        text_offset = record.offset
        if example.label is None:
            scored, text_offset = False, before.text_offset if before else -1
            self.quality.withdraw(hashed_id)
            self.audit.withdraw(hashed_id)
        elif scored:
            self.quality.correct(hashed_id, example.label)
            self.audit.correct(hashed_id, example.label)
        elif example.published:
            scored = True
            self.quality.score(hashed_id, example.label, example.published.label)
            if example.published.audit:
                self.audit.score(hashed_id, example.label, example.published.label)
        self.ledger.put(hashed_id, Entry(example.stamp, text_offset, content_of(example), scored))
        if one.outcome != "confirmed":
            self._changed(record, example.origin, example.run)

    def _changed(self, record: Record, cause: str, run: str) -> None:
        self.offset = record.offset
        self.history.note(cause, run, record.offset, record.timestamp)

    def _freeze(self, offset: int, reason: str) -> None:
        self.frozen = self.frozen or f"from offset {offset} of the training log, {reason}"
        logger.error("learning is frozen", extra={"reason": self.frozen})

    def state(self) -> dict[str, NDArray[Any]]:
        bookkeeping = _Bookkeeping(
            self.position,
            self.offset,
            self.edits.records,
            list(self._voided),
            self.quality.scored(),
            self.audit.scored(),
            list(self.history.steps),
        )
        return {
            "bookkeeping": np.frombuffer(msgspec.json.encode(bookkeeping), np.uint8),
            **{f"ledger.{name}": array for name, array in self.ledger.state().items()},
            **{f"model.{name}": array for name, array in self.classifier.state().items()},
        }

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        kept = msgspec.json.decode(state["bookkeeping"].tobytes(), type=_Bookkeeping)
        self.position = self.restored_position = kept.position
        self.offset = kept.offset
        self.edits = Edits(kept.edits)
        self.quality = Quality(self._window, kept.scored)
        self.audit = Quality(self._window, kept.audited)
        self.history = History(kept.history)
        self._voided = set(kept.voided)
        self.ledger.restore(_part(state, "ledger."))
        self.classifier.restore(_part(state, "model."))


def lineage(settings: Settings, manifest: Manifest) -> str:
    """A version without its offset: the log, then the settings and the algorithms' revision."""
    recipe = [REVISION, settings.model.model_dump(mode="json"), settings.training.model_dump(mode="json")]
    return f"{manifest.short_name}-{xxh3_64_hexdigest(msgspec.json.encode(recipe))[:8]}"


def _outcome(example: Example, entry: Entry | None) -> Outcome:
    if entry is not None and entry.content == content_of(example):
        return "confirmed"
    if example.label is None:
        return "retracted"
    return "learned" if entry is None or entry.content == RETRACTED else "corrected"


def _delivery(example: Example) -> int:
    return xxh3_64_intdigest(msgspec.msgpack.encode((example.id, example.stamp)))


def _columns(examples: list[Example]) -> tuple[list[Any], list[Any]]:
    return [example.item for example in examples], [example.label for example in examples]


def _part(state: Mapping[str, NDArray[Any]], prefix: str) -> dict[str, NDArray[Any]]:
    return {name.removeprefix(prefix): state[name] for name in state if name.startswith(prefix)}
