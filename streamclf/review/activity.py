"""What reviewers are doing: who holds which message, and which labels are still on their way to the model.

Each `serve` tells the others through notes in the join log. docs/storage.md describes them.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice

import msgspec

from streamclf.examples import Label, hashable
from streamclf.review.examples import ExampleTable
from streamclf.training.label_index import label_digest
from streamclf.training.records import Rank
from streamclf.transport.protocol import Headers, Record

FORMAT = 1
LEASE_SECONDS = 300
# Whoever gives no name holds messages as this reviewer.
ANONYMOUS = ""
_HEADER = "streamclf-review"
_MOST_LEASES, _MOST_PENDING, _MOST_AUDITS = 100_000, 100_000, 1000
_ENTRIES_A_NOTE = 500
# A label is given up for refused once a label from this much later has been learned.
_OVERTAKEN_MS = 60_000


class Lease(msgspec.Struct, array_like=True, frozen=True):
    """A message that was handed to a reviewer, who has it to themselves until a time."""

    hashed_id: int
    reviewer: str
    until: float
    reason: str
    # Whether the reviewer has given it back.
    skipped: bool = False


class Decision(msgspec.Struct, array_like=True, frozen=True):
    """A label, or with none a retraction, that is durable."""

    hashed_id: int
    digest: int
    label: Label | None
    time: int
    # How far the training log had been read by then.
    position: int


class Audit(msgspec.Struct, array_like=True, frozen=True):
    """What the model guessed for a message of the audit sample, just before a person labelled it."""

    hashed_id: int
    digest: int
    guess: Label | None
    model_offset: int
    # How many examples had a person's label by then.
    labelled: int


class _Note(msgspec.Struct):
    format: int
    sender: bytes
    leases: list[Lease] = []
    decisions: list[Decision] = []
    audits: list[Audit] = []


class Activity:
    """Any thread may use it. `publish` is given the headers of each note to send, and must not block."""

    def __init__(self, publish: Callable[[Headers], None]) -> None:
        self._publish = publish
        self._name = os.urandom(8)
        self._lock = threading.Lock()
        self._leases: dict[int, Lease] = {}
        self._skips: dict[tuple[str, int], None] = {}
        self._pending: dict[int, Decision] = {}
        self._audits: dict[int, Audit] = {}
        self._learned_up_to = 0

    def record(
        self,
        *,
        leases: Iterable[Lease] = (),
        decisions: Iterable[Decision] = (),
        audits: Iterable[Audit] = (),
    ) -> None:
        """Take in what has happened here, and tell the other servers."""
        columns = iter(leases), iter(decisions), iter(audits)
        while True:
            note = _Note(FORMAT, self._name, *(list(islice(column, _ENTRIES_A_NOTE)) for column in columns))  # type: ignore[arg-type]
            if not (note.leases or note.decisions or note.audits):
                return
            self._take(note)
            self._publish([(_HEADER, msgspec.msgpack.encode(note))])

    def read(self, record: Record) -> None:
        """Take in a record of the join log, if it has another server's note."""
        if record.headers and (encoded := dict(record.headers).get(_HEADER)):
            with suppress(msgspec.DecodeError):
                note = msgspec.msgpack.decode(encoded, type=_Note)
                if note.format == FORMAT and note.sender != self._name:
                    self._take(note)

    def leases(self) -> dict[int, Lease]:
        """Return the leases that hold, oldest first."""
        now = time.time()
        with self._lock:
            return {hashed_id: one for hashed_id, one in self._leases.items() if one.until > now}

    def reason_of(self, hashed_id: int) -> str | None:
        """Return why a message was last handed out, even if that lease is over."""
        lease = self._leases.get(hashed_id)
        return lease.reason if lease else None

    def skipped_by(self, reviewer: str) -> list[int]:
        """Return the messages that a reviewer has skipped, the earliest first."""
        with self._lock:
            return [hashed_id for name, hashed_id in self._skips if name == reviewer]

    def audits(self) -> list[Audit]:
        with self._lock:
            return list(self._audits.values())

    def pending(self, table: ExampleTable, hashed_ids: Iterable[int] | None = None) -> dict[int, Decision]:
        """Return the newest decision that the table has yet to show, for each of these ids or of all."""
        with self._lock:
            asked = self._pending if hashed_ids is None else self._pending.keys() & hashed_ids
            # Finding one learned can overtake an earlier one, so that comes first.
            unlearned = [
                one for key in list(asked) if self._keep_if_unlearned(one := self._pending[key], table)
            ]
            return {one.hashed_id: one for one in unlearned if self._keep_if_expected(one, table)}

    def pending_labels(self, table: ExampleTable) -> list[Label]:
        """Return the distinct labels among `pending`. Only one decision for each has to be looked up."""
        labels: dict[object, Label | None] = {}
        with self._lock:
            decisions = list(self._pending.values())
            for key, one in zip(hashable([one.label for one in decisions]), decisions, strict=True):
                if (
                    key not in labels
                    and self._keep_if_unlearned(one, table)
                    and self._keep_if_expected(one, table)
                ):
                    labels[key] = one.label
        return [label for label in labels.values() if label is not None]

    def _keep_if_unlearned(self, decision: Decision, table: ExampleTable) -> bool:
        if is_learned := _is_learned(decision, table):
            del self._pending[decision.hashed_id]
            self._learned_up_to = max(self._learned_up_to, decision.time)
        return not is_learned

    def _keep_if_expected(self, decision: Decision, table: ExampleTable) -> bool:
        edits, overdue_at = table.state.edits, decision.time + _OVERTAKEN_MS
        is_expected = (
            decision.hashed_id not in edits.forgotten
            and overdue_at > self._learned_up_to
            # A label that was learned, and then rolled back or pruned, looks as if it had never come.
            and not (edits.last_offset >= decision.position and overdue_at < time.time() * 1000)
        )
        if not is_expected:
            del self._pending[decision.hashed_id]
        return is_expected

    def _take(self, note: _Note) -> None:
        with self._lock:
            for lease in note.leases:
                self._leases.pop(lease.hashed_id, None)
                self._leases[lease.hashed_id] = lease
                if lease.skipped:
                    self._skips.pop((lease.reviewer, lease.hashed_id), None)
                    self._skips[lease.reviewer, lease.hashed_id] = None
            for decision in note.decisions:
                if decision.time >= self._pending.get(decision.hashed_id, decision).time:
                    self._pending[decision.hashed_id] = decision
            for audit in note.audits:
                # Only the first guess was made without the label.
                self._audits.setdefault(audit.hashed_id, audit)
            for table, most in (
                (self._leases, _MOST_LEASES),
                (self._skips, _MOST_LEASES),
                (self._pending, _MOST_PENDING),
                (self._audits, _MOST_AUDITS),
            ):
                for key in list(islice(table, max(0, len(table) - most))):
                    del table[key]  # type: ignore[arg-type]


def _is_learned(decision: Decision, table: ExampleTable) -> bool:
    labels = table.state.labels
    entry = labels.find(decision.hashed_id, decision.digest)
    if decision.label is None:
        entry = labels.newest(decision.hashed_id)
    if entry is None or entry.order.rank != Rank.FEEDBACK:
        return False
    # A topic may stamp its records by the broker's clock, which can be behind this one.
    is_same = entry.label == label_digest(decision.label) and entry.text_offset >= decision.position
    return is_same or entry.order.timestamp >= decision.time
