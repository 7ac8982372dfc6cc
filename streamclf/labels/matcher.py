"""The way of one label from NEW to a complete example. docs/architecture.md draws the states."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from streamclf.examples import text_of
from streamclf.labels import matching
from streamclf.labels.blocks import JoinedMessage
from streamclf.labels.index import ABSENT, JoinIndex
from streamclf.labels.matching import Match
from streamclf.labels.pending import FETCHING, QUEUED, WAITING, PendingLabel, PendingLabels, Position
from streamclf.stage import StageContext
from streamclf.training.label_index import LabelIndex, label_digest, text_digest
from streamclf.training.records import Example, Published, Rank

# An id's first and last message in one block, or None if the block has only its hash.
Found = tuple[JoinedMessage, JoinedMessage] | None

_MISSED = "no message with this id is in the join window; send the label with its text"
_MAYBE_A_COPY = "it has a model_version, so it may be a copy of a prediction; send it without that field"


class Joined(NamedTuple):
    """A label with its example. With none, it is rejected for the reason given, or else is a duplicate."""

    label: PendingLabel
    example: Example | None
    reason: str = ""
    outcome: str = "invalid"


class LabelMatcher:
    """Finds each label's example. It reads no record itself, but asks for it. The loop's thread uses it."""

    def __init__(self, context: StageContext, pending: PendingLabels) -> None:
        # The labels that wait for each record to be fetched.
        self.wanted: defaultdict[Position, list[PendingLabel]] = defaultdict(list)
        self._context = context
        self._pending = pending
        # A change to a database row replaces the row, so its id is never a second example's.
        self._ids_are_unique = context.settings.input.envelope == "debezium"
        self._joined: list[Joined] = []

    def take(self) -> list[Joined]:
        """Return the labels that have become complete since the last call."""
        joined, self._joined = self._joined, []
        return joined

    def begin(self, label: PendingLabel, first: int, index: JoinIndex) -> None:
        """Take up a NEW label. `first` is the offset of the block with its id's first message."""
        event, hashed_id, (partition, offset) = label.event, label.hashed_id, label.position
        if self._pending.is_busy(hashed_id):
            self._pending.move(label, QUEUED)
            return
        if event.label is None and not label.overdue and self._pending.has_waiting(hashed_id):
            # A retraction takes back the label before it, wherever that one ends up.
            self._pending.move(label, WAITING)
            return
        self._pending.move(label, FETCHING)
        examples = self._examples
        if examples.has_seen(hashed_id, event.stamp):
            self._joined.append(Joined(label, None))
        elif first == ABSENT or event.label is None:
            self._without_message(label)
        elif self._may_mean_a_later_message(label) and first < (
            newest := index.find_newest(hashed_id, offset)
        ):
            self._fetch(label, (partition, newest), partial(self._with_newest, label, (partition, first)))
        else:
            self._fetch(label, (partition, first), partial(self._with_first, label, None))

    @property
    def _examples(self) -> LabelIndex:
        return self._context.follower.replica.state.labels

    def _may_mean_a_later_message(self, label: PendingLabel) -> bool:
        labelled = self._examples.newest(label.hashed_id) is not None
        return label.event.stamp.rank is Rank.FEEDBACK and (labelled or label.event.model_version is not None)

    def _with_newest(self, label: PendingLabel, first: Position, found: Found) -> None:
        # Its text is fetched again if it is needed, so that no label holds one between two fetches.
        newest = found[1]._replace(item=None) if found else None
        self._fetch(label, first, partial(self._with_first, label, newest))

    def _with_first(self, label: PendingLabel, newest: JoinedMessage | None, found: Found) -> None:
        if found is None:
            self._without_message(label)
            return
        event, message, newest = label.event, found[0], newest or found[1]
        is_feedback = event.stamp.rank is Rank.FEEDBACK
        names_first = self._ids_are_unique or text_digest(event.item) == message.digest
        if is_feedback and not names_first:
            message = matching.current_message(self._examples, label.hashed_id, message, newest)
        # Features alone mend the metadata of a message that has some.
        if event.item is None or (isinstance(event.item, dict) and message.metadata and is_feedback):
            self._find_text(
                label, matching.match_by_id(self._examples, label.hashed_id, message), newest.published
            )
        else:
            self._match_by_text(label, message)

    def _without_message(self, label: PendingLabel) -> None:
        entry = self._examples.newest(label.hashed_id)
        window_start = self._context.runtime.now_ms() - round(self._context.settings.join.max_age * 1000)
        if label.event.label is None:
            self._find_text(label, Match(entry.key if entry else 0))
        elif label.event.item is not None:
            self._match_by_text(label, None)
        # The id may be about to come with other text, so an older example is corrected only after the grace.
        elif entry and entry.text and (label.overdue or matching.awaits_no_message(entry, window_start)):
            self._find_text(label, Match(entry.key, text_offset=entry.text_offset))
        else:
            self._wait(label)

    def _match_by_text(self, label: PendingLabel, message: JoinedMessage | None) -> None:
        event = label.event
        replaces = event.stamp.rank is Rank.FEEDBACK or self._ids_are_unique
        match = matching.match_by_text(self._examples, label.hashed_id, event, message, replaces=replaces)
        if event.stamp.rank is Rank.FEEDBACK and text_of(event.item):
            match = matching.with_metadata_source(self._examples, label.hashed_id, match, message)
        self._find_text(label, match)

    def _find_text(self, label: PendingLabel, match: Match, repeated: Published | None = None) -> None:
        """`repeated` is the prediction for the id's newest message, of which the label could be a copy."""
        example = matching.example_for(label.event, match)

        def with_text(found: Found | Example) -> None:
            if found is not None:
                source = found if isinstance(found, Example) else found[1]
                example.item = matching.completed(label.event.item, source.item)
                example.published = example.published or source.published
            elif not text_of(label.event.item):
                self._wait(label)
                return
            self._complete(label, example, repeated)

        if match.text_offset is not None:
            self._fetch(label, (self._context.log.partition, match.text_offset), with_text)
        elif match.message is not None and match.message.item is None:
            self._fetch(label, match.message.position, with_text)
        else:
            self._complete(label, example, repeated)

    def _complete(self, label: PendingLabel, example: Example, repeated: Published | None) -> None:
        """A label that only repeats a prediction is a guess, and replaces no other label."""
        published, joined = example.published, Joined(label, example)
        if example.by_id and label.event.model_version is not None:
            predicted = {label_digest(one.label) for one in (published, repeated) if one}
            if published is None:
                joined = Joined(label, None, _MAYBE_A_COPY)
            elif label_digest(example.label) in predicted:
                example.stamp = example.stamp._replace(rank=Rank.GUESSED)
                edits = self._context.follower.replica.state.edits
                example.label = edits.renamed(example.label, published.model_offset)
                if self._examples.get(label.hashed_id, example.key) is not None:
                    joined = Joined(label, None)
        self._joined.append(joined)

    def _wait(self, label: PendingLabel) -> None:
        if label.overdue:
            self._joined.append(Joined(label, None, _MISSED, "missed"))
        else:
            self._pending.move(label, WAITING)

    def _fetch(self, label: PendingLabel, position: Position, then: Callable[[Any], None]) -> None:
        label.on_fetched = then
        self.wanted[position].append(label)
