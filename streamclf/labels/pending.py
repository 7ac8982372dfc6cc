"""The labels that a worker has read from the join log, and the state that each is in."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import IntEnum, auto

from streamclf.labels.blocks import LabelEvent, Message
from streamclf.training.records import Example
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
    # It was applied, found to be a duplicate or dead-lettered, so a commit may pass it.
    DONE = auto()


NEW, WAITING, QUEUED, FETCHING, APPENDING, DONE = LabelState

TRANSITIONS = {
    NEW: {WAITING, QUEUED, FETCHING, APPENDING, DONE},
    WAITING: {NEW},
    QUEUED: {NEW},
    FETCHING: {NEW, WAITING, FETCHING, APPENDING, DONE},
    APPENDING: {NEW, DONE},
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
    # While it is fetching: the block of its id's first message, the id's newest message, and an example
    # that lacks only its text.
    first_block: Position | None = None
    newest: Message | None = None
    example: Example | None = None
    # Its bytes in memory. The record's value counts twice, since the text is a copy of it.
    size: int = field(init=False)

    def __post_init__(self) -> None:
        source = self.event.source
        self.size = _OVERHEAD_BYTES + 2 * len(source.value or b"") + len(source.key or b"")
        for name, value in source.headers:
            self.size += len(name) + len(value or b"")


class PendingLabels:
    """Every label that is not done. `move` is the only way to change a state. The loop's thread uses it."""

    def __init__(self) -> None:
        self.size = 0
        self._by_state: dict[LabelState, dict[PendingLabel, None]] = {state: {} for state in TRANSITIONS}
        # The waiting and queued labels of each id, in order.
        self._parked: dict[int, dict[PendingLabel, None]] = {}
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
        label.state = state
        if state is DONE:
            self._release(label)
        else:
            self._by_state[state][label] = None
        if state is not FETCHING:
            label.first_block = label.newest = label.example = None
        if state is WAITING or state is QUEUED:
            self._parked.setdefault(hashed_id, {})[label] = None
        elif old is WAITING or old is QUEUED:
            del self._parked[hashed_id][label]
            if not self._parked[hashed_id]:
                del self._parked[hashed_id]
        if state is FETCHING or state is APPENDING:
            self._busy.add(hashed_id)
        elif old is FETCHING or old is APPENDING:
            self._busy.discard(hashed_id)
            if hashed_id in self._parked:
                self.wake(hashed_id, only=QUEUED)

    def wake(self, hashed_id: int, only: LabelState | None = None) -> None:
        """Have this id's waiting and queued labels looked up again."""
        for label in list(self._parked.get(hashed_id, ())):
            if only is None or label.state is only:
                self.move(label, NEW)

    def wake_any(self, hashed_ids: list[int]) -> None:
        for hashed_id in self._parked.keys() & hashed_ids:
            self.wake(hashed_id)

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
        return any(label.state is WAITING for label in self._parked.get(hashed_id, ()))

    def first_offset(self, partition: TopicPartition) -> int | None:
        """Return the offset of the partition's first label that is not done."""
        return next(iter(self._offsets[partition]), None)

    def _release(self, label: PendingLabel) -> None:
        partition, offset = label.position
        counts = self._offsets[partition]
        counts[offset] -= 1
        if not counts[offset]:
            del counts[offset]
        self.size -= label.size
