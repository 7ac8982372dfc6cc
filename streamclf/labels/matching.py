"""Which example a label is about. An id alone does not say, since ids are used again for other texts.

The functions here only decide. docs/labels.md gives the same rules for users.
"""

from typing import NamedTuple

from streamclf.examples import Item, TextWithMetadata, item_of, parts_of
from streamclf.labels.blocks import JoinedMessage, LabelEvent
from streamclf.training.label_index import IndexEntry, LabelIndex, text_digest
from streamclf.training.records import Example, Published, Rank


class Match(NamedTuple):
    """The example that a label is about, and where its text is if the label brought none."""

    key: int
    published: Published | None = None
    # The text is that of this message, or else that of the training log's record at this offset.
    message: JoinedMessage | None = None
    text_offset: int | None = None


def current_message(
    index: LabelIndex, hashed_id: int, first: JoinedMessage, newest: JoinedMessage
) -> JoinedMessage:
    """Return the message that an id names now: its first, unless other text came after that was labelled."""
    entry = index.find(hashed_id, first.digest)
    if newest.digest == first.digest:
        return first
    if entry is None or entry.order.rank == Rank.GUESSED:
        # An inline label has made an example of the newest, and there is none of the first.
        inline = index.find(hashed_id, newest.digest)
        return newest if inline and inline.scored else first
    labelled_at = min(entry.order.timestamp, entry.order.received)
    return newest if labelled_at <= newest.time or index.find(hashed_id, newest.digest) else first


def match_by_id(index: LabelIndex, hashed_id: int, message: JoinedMessage) -> Match:
    """A label with no text is about its id's message, and keeps any text or metadata that a person gave."""
    entry = index.find(hashed_id, message.digest)
    if entry is None:
        return Match(message.digest, message.published, message)
    if entry.text in (0, message.digest) and entry.metadata in (0, message.metadata):
        return Match(entry.key, message.published, message)
    return Match(entry.key, message.published, text_offset=entry.text_offset)


def match_by_text(
    index: LabelIndex, hashed_id: int, event: LabelEvent, message: JoinedMessage | None, *, replaces: bool
) -> Match:
    """Match a label that brings its text. Only with `replaces` may that take the place of another text."""
    digest = text_digest(event.item)
    same, of_message = index.find(hashed_id, digest), message and index.find(hashed_id, message.digest)
    # 1. An example has this text, or had it until a person edited it.
    if same and (replaces or same.text in (0, digest) or same.order.rank > event.stamp.rank):
        about_message = message and (same == of_message or digest == message.digest)
        return Match(same.key, message.published if message and about_message else event.published)
    # 2. It is an inline label, and so a new example. An id's first is scored against its first prediction.
    if not replaces:
        is_first = message and (digest == message.digest or not index.newest(hashed_id))
        return Match(digest, message.published if message and is_first else event.published)
    # 3. The id's message has no example yet, so this text becomes that example.
    if message and not of_message:
        return Match(message.digest, message.published)
    # 4. It replaces the text of the message's example, or else of the id's.
    if message and of_message:
        return Match(of_message.key, message.published)
    named = index.get(hashed_id, 0) or index.newest(hashed_id)
    return Match(named.key if named else 0, event.published)


def with_metadata_source(
    index: LabelIndex, hashed_id: int, match: Match, message: JoinedMessage | None
) -> Match:
    """Say where feedback with a text finds the metadata that it lacks: in its example or its message."""
    entry = index.get(hashed_id, match.key)
    if entry and entry.metadata:
        return match._replace(text_offset=entry.text_offset)
    if message and message.metadata and entry == index.find(hashed_id, message.digest):
        return match._replace(message=message)
    return match


def completed(given: Item | None, found: Item | None) -> Item | None:
    """Return a label's item, with the text and the fields that it lacks taken from the one found for it."""
    if given is None or not isinstance(found, TextWithMetadata):
        return found if given is None else given
    text, features = parts_of(given)
    # A subject line goes with the text that it is part of, which a person may have redacted.
    kept = found.features if text == found.text else found.beyond_text()
    return item_of(text or found.text, kept | (features or {}))


def awaits_no_message(entry: IndexEntry, since_ms: int) -> bool:
    """Say whether an example came lately as feedback with text, so that a label by id corrects it at once."""
    return entry.from_feedback and not entry.scored and entry.order.received >= since_ms


def example_for(event: LabelEvent, match: Match) -> Example:
    example = Example(event.id, event.stamp, "labels", label=event.label, published=match.published)
    example.item = completed(event.item, match.message and match.message.item)
    example.key, example.received = match.key, event.routed_at
    example.by_id = event.item is None and event.label is not None
    return example
