"""The way of one label from NEW to a complete example. docs/architecture.md draws the states."""

from collections import defaultdict
from typing import NamedTuple

from streamclf.labels import matching
from streamclf.labels.blocks import Message
from streamclf.labels.index import ABSENT
from streamclf.labels.matching import Match
from streamclf.labels.pending import FETCHING, QUEUED, WAITING, PendingLabel, PendingLabels, Position
from streamclf.settings import Settings
from streamclf.training.records import Example, Rank
from streamclf.training.state import LogState
from streamclf.transport.protocol import TopicPartition


class Joined(NamedTuple):
    """A label with its example. With no example, it is a duplicate or else it missed its message."""

    label: PendingLabel
    example: Example | None
    missed: bool = False


class JoinPass:
    """Advances labels against the log's state of one moment. It only notes what has to be fetched."""

    def __init__(
        self,
        settings: Settings,
        pending: PendingLabels,
        state: LogState,
        wanted: defaultdict[Position, list[PendingLabel]],
        training: TopicPartition,
        now_ms: int,
    ) -> None:
        self._pending = pending
        self._index = state.labels
        self._edits = state.edits
        self._wanted = wanted
        self._training = training
        self._window_start = now_ms - round(settings.join.max_age * 1000)
        # A change to a database row replaces the row, so its id is never a second example's.
        self._ids_are_unique = settings.input.envelope == "debezium"
        self._joined: list[Joined] = []

    def take(self) -> list[Joined]:
        """Return the labels that have become complete since the last call."""
        joined, self._joined = self._joined, []
        return joined

    def begin(self, label: PendingLabel, first: int, newest: int) -> None:
        """Take up a NEW label. The offsets are of the blocks with its id's first and newest message."""
        event, hashed_id, partition = label.event, label.hashed_id, label.position[0]
        if self._pending.is_busy(hashed_id):
            return self._pending.move(label, QUEUED)
        if event.label is None and not label.overdue and self._pending.has_waiting(hashed_id):
            # A retraction takes back the label before it, wherever that one ends up.
            return self._pending.move(label, WAITING)
        self._pending.move(label, FETCHING)
        if self._index.has_seen(hashed_id, event.stamp):
            self._joined.append(Joined(label, None))
        elif first == ABSENT or event.label is None:
            self._without_message(label)
        else:
            label.first_block = partition, first
            needs_newest = event.stamp.rank is Rank.FEEDBACK and (
                event.model_version or self._index.newest(hashed_id)
            )
            self._wanted[partition, newest if needs_newest else first].append(label)
        return None

    def with_messages(self, label: PendingLabel, found: tuple[Message, Message] | None) -> None:
        """Go on with a block that was fetched. `found` holds the id's first and last message in it."""
        if found is None:
            return self._without_message(label)
        message, last = found
        if label.example is not None:
            label.example.item = last.item
            return self._complete(label, label.example)
        if label.first_block is not None and last.position != label.first_block:
            # Its text is fetched again if it is needed, so that no label holds one between two fetches.
            label.newest = last._replace(item=None)
            return self._wanted[label.first_block].append(label)
        event, label.newest = label.event, label.newest or last
        if event.stamp.rank is Rank.FEEDBACK and not self._ids_are_unique:
            message = matching.current_message(self._index, label.hashed_id, message, label.newest)
        if event.item is None:
            return self._matched(label, matching.match_by_id(self._index, label.hashed_id, message))
        return self._match_by_text(label, message)

    def with_stored_text(self, label: PendingLabel, stored: object) -> None:
        """Go on with the record of the training log that was fetched for its text."""
        if isinstance(stored, Example) and label.example is not None:
            label.example.item = stored.item
            label.example.published = label.example.published or stored.published
            self._complete(label, label.example)
        else:
            self._wait(label)

    def _without_message(self, label: PendingLabel) -> None:
        entry = self._index.newest(label.hashed_id)
        if label.event.label is None:
            self._matched(label, Match(entry.key if entry else 0))
        elif label.event.item is not None:
            self._match_by_text(label, None)
        # The id may be about to come with other text, so an older example is corrected only after the grace.
        elif (
            entry and entry.text and (label.overdue or matching.awaits_no_message(entry, self._window_start))
        ):
            self._matched(label, Match(entry.key, text_offset=entry.text_offset))
        else:
            self._wait(label)

    def _match_by_text(self, label: PendingLabel, message: Message | None) -> None:
        replaces = label.event.stamp.rank is Rank.FEEDBACK or self._ids_are_unique
        self._matched(
            label,
            matching.match_by_text(self._index, label.hashed_id, label.event, message, replaces=replaces),
        )

    def _matched(self, label: PendingLabel, match: Match) -> None:
        label.example = matching.example_for(label.event, match)
        if match.text_offset is not None:
            self._wanted[self._training, match.text_offset].append(label)
        elif match.message is not None and match.message.item is None:
            self._wanted[match.message.position].append(label)
        else:
            self._complete(label, label.example)

    def _complete(self, label: PendingLabel, example: Example) -> None:
        published = example.published
        if matching.repeats_prediction(label.event, [published, label.newest and label.newest.published]):
            # It is the model's own word, so it is only a guess, and replaces no other label.
            if published is None or self._index.get(label.hashed_id, example.key) is not None:
                return self._joined.append(Joined(label, None))
            example.stamp = example.stamp._replace(rank=Rank.GUESSED)
            example.label = self._edits.renamed(example.label, published.model_offset)
        return self._joined.append(Joined(label, example))

    def _wait(self, label: PendingLabel) -> None:
        if label.overdue:
            self._joined.append(Joined(label, None, missed=True))
        else:
            self._pending.move(label, WAITING)
