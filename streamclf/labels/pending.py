"""The labels that a worker has read from the join log, and the state that each is in."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import Any

from streamclf.labels.blocks import LabelEvent
from streamclf.transport.protocol import TopicPartition

# A record's partition and offset.
Position = tuple[TopicPartition, int]

# What the Python objects of one label take, beside the bytes of its record.
_OVERHEAD_BYTES = 900


class LabelState(IntEnum):
    # It is ready to be looked up in the join index.
    NEW = auto()
    # Its message has not come.
    WAITING = auto()
    # An earlier label of the same id is being fetched or appended, and its outcome matters to this one.
    QUEUED = auto()
    # A record that holds its message or its text is being read.
    FETCHING = auto()
    # Its example is on the way to the training log, and has not been seen there.
    APPENDING = auto()
    # It cannot be used. Its dead letter is sent with the commit that passes it.
    REJECTED = auto()
    # It was applied, found to be a duplicate or dead-lettered.
    DONE = auto()


NEW, WAITING, QUEUED, FETCHING, APPENDING, REJECTED, DONE = LabelState

TRANSITIONS = {
    NEW: {WAITING, QUEUED, FETCHING},
    WAITING: {NEW},
    QUEUED: {NEW},
    FETCHING: {NEW, WAITING, APPENDING, REJECTED, DONE},
    APPENDING: {NEW, REJECTED, DONE},
    REJECTED: {DONE},
}


@dataclass(slots=True, eq=False)
class PendingLabel:
    event: LabelEvent
    hashed_id: int
    # Where its block is in the join log.
    position: Position
    state: LabelState = NEW
    # Whether its grace has passed with no message.
    overdue: bool = False
    # How many times it has been joined to a text.
    joins: int = 1
    # While it is fetching: what to do with the record that it has asked for.
    on_fetched: Callable[[Any], None] | None = None
    # While it is rejected: the reason for its dead letter, and the outcome that it counts as.
    rejection: tuple[str, str] = ("", "")
    # Its bytes in memory. The record's value counts twice, since the text is a copy of it.
    size: int = field(init=False)

    def __post_init__(self) -> None:
        source = self.event.source
        self.size = _OVERHEAD_BYTES + 2 * len(source.value or b"") + len(source.key or b"")
        for name, value in source.headers:
            self.size += len(name) + len(value or b"")


class PendingLabels:
    """Every label that is not done. Only `move` changes a state. The loop's thread uses it."""

    def __init__(self) -> None:
        self.size = 0
        self._by_state: dict[LabelState, dict[PendingLabel, None]] = {state: {} for state in TRANSITIONS}
        # The waiting labels of each id, and the queued ones, in order.
        self._by_id: dict[LabelState, dict[int, deque[PendingLabel]]] = {WAITING: {}, QUEUED: {}}
        # The ids that have a label which is fetching or appending.
        self._busy: set[int] = set()
        self._offsets: defaultdict[TopicPartition, Counter[int]] = defaultdict(Counter)

    def add(self, label: PendingLabel) -> None:
        partition, offset = label.position
        self._offsets[partition][offset] += 1
        self._by_state[NEW][label] = None
        self.size += label.size

    def move(self, label: PendingLabel, state: LabelState) -> None:
        old, hashed_id = label.state, label.hashed_id
        assert state in TRANSITIONS[old], f"a label cannot go from {old.name} to {state.name}"
        del self._by_state[old][label]
        label.state, label.on_fetched = state, None
        if state is DONE:
            self.size -= label.size
        else:
            self._by_state[state][label] = None
        if state >= REJECTED > old:
            self._let_commits_pass(label)
        if state in self._by_id:
            self._by_id[state].setdefault(hashed_id, deque()).append(label)
        if state is FETCHING or state is APPENDING:
            self._busy.add(hashed_id)
        elif old is FETCHING or old is APPENDING or state is WAITING:
            self._busy.discard(hashed_id)
            self._wake_next_queued(hashed_id)

    def wake(self, hashed_ids: Iterable[int]) -> None:
        """Have these ids' waiting labels looked up again."""
        waiting = self._by_id[WAITING]
        for hashed_id in sorted(waiting.keys() & hashed_ids):
            for label in waiting.pop(hashed_id):
                self.move(label, NEW)

    @property
    def in_progress(self) -> int:
        """How many labels are being looked up or fetched."""
        return len(self._by_state[NEW]) + len(self._by_state[FETCHING])

    def count(self, state: LabelState) -> int:
        return len(self._by_state[state])

    def in_state(self, state: LabelState) -> list[PendingLabel]:
        """Return these labels, in the order in which they entered the state."""
        return list(self._by_state[state])

    def is_busy(self, hashed_id: int) -> bool:
        return hashed_id in self._busy

    def has_waiting(self, hashed_id: int) -> bool:
        return hashed_id in self._by_id[WAITING]

    def first_offset(self, partition: TopicPartition) -> int | None:
        """Return the offset of the partition's first label that no commit may pass."""
        return next(iter(self._offsets[partition]), None)

    def _wake_next_queued(self, hashed_id: int) -> None:
        if queue := self._by_id[QUEUED].get(hashed_id):
            self.move(queue.popleft(), NEW)
            if not queue:
                del self._by_id[QUEUED][hashed_id]

    def _let_commits_pass(self, label: PendingLabel) -> None:
        partition, offset = label.position
        counts = self._offsets[partition]
        counts[offset] -= 1
        if not counts[offset]:
            del counts[offset]
