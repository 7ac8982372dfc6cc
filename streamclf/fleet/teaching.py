"""Sending examples to the training log. All are checked against the fleet's model before any is sent."""

import weakref
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, NamedTuple

import msgspec

from streamclf.classifier.validation import InputValidator, listed
from streamclf.errors import BadInput
from streamclf.examples import clean_label
from streamclf.fleet.session import Session
from streamclf.formats.files import Rows
from streamclf.settings import Settings
from streamclf.training.records import Origin
from streamclf.training.writer import ExampleWriter, Refused


class Sent(NamedTuple):
    sent: int
    # Of those that were sent, how many replace an example with the same id.
    replaced: int
    # These were left out: the fleet has that very label, has one that outranks it, or has forgotten the id.
    known: int
    outranked: int
    forgotten: int
    # How many of the oldest examples the cap, `max_examples`, will push out.
    pushed_out: int
    max_examples: int


class Upload:
    """Examples that wait to be sent. Their temporary file lasts as long as this object does."""

    def __init__(self, session: Session, origin: Origin) -> None:
        self._session = session
        self.replica = session.replica()
        stack = ExitStack()
        self.writer = stack.enter_context(ExampleWriter(session.log, self.replica, origin))
        weakref.finalize(self, stack.close)

    def send(self) -> Sent:
        writer, cap = self.writer, self._session.settings.training.max_examples
        with self._session.progress.sending(writer.accepted) as advance:
            writer.send(advance)
        left_out = writer.known, writer.outranked, writer.forgotten
        return Sent(writer.accepted, writer.replaced, *left_out, writer.pushed_out(cap), cap)


def teach(session: Session, batches: Iterable[Rows], row_name: str) -> Sent:
    upload = Upload(session, "teach")
    for rows in batches:
        try:
            upload.writer.add_labelled(rows.ids, rows.items, rows.labels)
        except Refused as refused:
            raise BadInput(f"{row_name} {rows.numbers[refused.index]}: {refused}; nothing was sent") from None
    session.require_same_log()
    return upload.send()


def clean_rows(
    settings: Settings, items: Iterable[Any], labels: Iterable[Any], ids: Iterable[Any] | None
) -> Rows:
    """Check a caller's examples as the library does, and put them in the form that the log stores."""
    items, labels = listed(items, "items"), listed(labels, "labels")
    ids = [None] * len(items) if ids is None else listed(ids, "ids")
    if not len(items) == len(labels) == len(ids):
        raise BadInput(f"there are {len(items)} items, {len(labels)} labels and {len(ids)} ids")
    rows, validator = Rows([], [], [], list(range(len(items))), 0), InputValidator(settings.model)
    for index, (id_, item, label) in enumerate(zip(ids, items, labels, strict=True)):
        try:
            rows.ids.append(None if id_ is None else str(id_))
            rows.items.append(validator.clean(item))
            rows.labels.append(clean_label(label))
            msgspec.json.encode((rows.ids[-1], rows.items[-1]))
        except (BadInput, UnicodeEncodeError) as fault:
            reason = fault if isinstance(fault, BadInput) else "it holds a lone surrogate"
            raise BadInput(f"example {index}: {reason}; nothing was sent") from None
    return rows
