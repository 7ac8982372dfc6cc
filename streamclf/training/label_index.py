"""The winning label of each example, which makes learning exactly-once however often a label is delivered."""

import struct
from collections.abc import Mapping
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest, xxh32_intdigest

from streamclf.examples import Item, Label, TextWithMetadata, class_key, names_of
from streamclf.training.records import Example, Rank, Stamp

T = TypeVar("T")

_ENTRY = struct.Struct("<Bqiqq??qqIq?I")
_TWO_NUMBERS = struct.Struct("<Qq")
_DELIVERY = struct.Struct("<QBqiq")
_encode = msgspec.msgpack.Encoder(order="sorted").encode


class LabelOrder(NamedTuple):
    """A label's stamp and the time at which it was received, which together order an example's labels."""

    rank: int
    timestamp: int
    partition: int
    offset: int
    received: int

    @classmethod
    def of(cls, example: Example) -> "LabelOrder":
        return cls(*example.stamp, example.time if example.received is None else example.received)

    @property
    def ahead(self) -> bool:
        """Whether the timestamp lay in the future when the label was received, and so cannot be trusted."""
        return self.timestamp > self.received

    def beats(self, other: "LabelOrder") -> bool:
        """The higher rank wins, and then the later label."""
        if (self.ahead or other.ahead) and self._shares_partition_with(other):
            return self.offset > other.offset
        return self._by_time() > other._by_time()

    def _shares_partition_with(self, other: "LabelOrder") -> bool:
        # Offsets that run against the order of reading come from a topic that was made again.
        in_order = (self.offset - other.offset) * (self.received - other.received) >= 0
        same = self.rank == other.rank >= Rank.INLINE and self.partition == other.partition
        return same and in_order and self.offset != other.offset

    def _by_time(self) -> tuple[int, ...]:
        return self.rank, min(self.timestamp, self.received), self.timestamp, self.partition, self.offset


class IndexEntry(NamedTuple):
    """What the index remembers of one example. A digest of 0 stands for no text, label or metadata."""

    order: LabelOrder
    # Whether the example's key is `first_text`. If not, it is 0.
    keyed: bool
    # Whether it began as feedback that had no message.
    from_feedback: bool
    first_text: int
    text: int
    label: int
    # The offset of the newest record that holds the text, or -1.
    text_offset: int
    scored: bool
    # The digest of the metadata beside the text.
    metadata: int

    @property
    def key(self) -> int:
        return self.first_text if self.keyed else 0


def text_digest(item: Item | None) -> int:
    """Metadata is no part of the digest, so that a text names its example with or without it."""
    if isinstance(item, TextWithMetadata):
        item = item.text
    return 0 if item is None else xxh3_64_intdigest(_encode(item)) >> 1 or 1


def metadata_digest(item: Item | None) -> int:
    return (xxh32_intdigest(_encode(item.features)) or 1) if isinstance(item, TextWithMetadata) else 0


def label_digest(label: Label | None) -> int:
    """Labels that name the same classes have the same digest."""
    return 0 if label is None else _classes_digest(*names_of(label))


def example_hash(hashed_id: int, key: int) -> int:
    """Return the id that an example has in the classifier and in the quality figures."""
    return _slot(hashed_id, key) if key else hashed_id


class LabelIndex:
    """Remembers about the newest `capacity` examples. Entries are packed, to a third of the memory.

    An id's most recently labelled example is stored under the id's hash. Its other examples, which few ids
    have, are stored under a hash of the id with each digest that can name them.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: dict[int, bytes] = {}
        # Hashes of the labels that were superseded, outranked or rolled back. A repeat of one is ignored.
        self._spent: dict[int, None] = {}

    @property
    def room(self) -> int:
        """How many labels can be recorded before any entry is evicted. A label adds three slots at most."""
        return min(self._capacity - len(self._entries), self._capacity - len(self._spent)) // 3

    def newest(self, hashed_id: int) -> IndexEntry | None:
        """Return the id's example that was labelled last."""
        packed = self._entries.get(hashed_id)
        if packed is None:
            return None
        fields = _ENTRY.unpack(packed)
        return IndexEntry(LabelOrder(*fields[:5]), *fields[5:])

    def find(self, hashed_id: int, digest: int) -> IndexEntry | None:
        """Return the id's example that has this key, or that has or first had the text with this digest."""
        entry = self.newest(hashed_id)
        if entry is None or digest in _names(entry):
            return entry
        # A retraction that came before any label has no text, and stands for whichever follows.
        return self.newest(_slot(hashed_id, digest)) or (None if entry.text else entry)

    def get(self, hashed_id: int, key: int) -> IndexEntry | None:
        entry = self.find(hashed_id, key) if hashed_id in self._entries else None
        return entry if entry is not None and entry.key == key else None

    def has_seen(self, hashed_id: int, stamp: Stamp) -> bool:
        """Say whether the log holds this very label already, for any example of the id."""
        entry = self.newest(hashed_id)
        if entry is not None and entry.order[:4] == stamp:
            return True
        return bool(self._spent) and _delivery(hashed_id, stamp) in self._spent

    def outranks(self, hashed_id: int, example: Example) -> bool:
        """Say whether this label is a repeat, or loses to the label that its example has."""
        if self.has_seen(hashed_id, example.stamp):
            return True
        entry = self.get(hashed_id, example.key)
        return entry is not None and not example.replace and not LabelOrder.of(example).beats(entry.order)

    def has_other_text(self, hashed_id: int, example: Example) -> bool:
        """Say whether a label by id was joined to a text that its example no longer has."""
        entry = self.get(hashed_id, example.key) if example.by_id and not example.replace else None
        return entry is not None and bool(entry.label) and entry.text != text_digest(example.item)

    def spend(self, hashed_id: int, stamp: tuple[int, ...]) -> None:
        """Remember a label that does not count, or no longer does, so that a repeat cannot bring it back."""
        self._spent[_delivery(hashed_id, stamp)] = None
        if len(self._spent) >= self._capacity:
            self._spent = self._trimmed(self._spent)

    def put(self, hashed_id: int, entry: IndexEntry) -> None:
        newest = self.newest(hashed_id)
        if newest is not None:
            self.spend(hashed_id, newest.order[:4])
            if newest.key != entry.key:
                if (earlier := self.get(hashed_id, entry.key)) is not None:
                    for name in _names(earlier):
                        self._entries.pop(_slot(hashed_id, name), None)
                slots = (_slot(hashed_id, name) for name in _names(newest))
                self._entries |= dict.fromkeys(slots, self._entries[hashed_id])
            del self._entries[hashed_id]
        self._entries[hashed_id] = _ENTRY.pack(*entry.order, *entry[1:])
        if len(self._entries) >= self._capacity:
            self._entries = self._trimmed(self._entries)

    def state(self) -> dict[str, NDArray[Any]]:
        return {
            "slots": np.fromiter(self._entries, np.uint64, len(self._entries)),
            "entries": np.fromiter(self._entries.values(), f"V{_ENTRY.size}", len(self._entries)),
            "spent": np.fromiter(self._spent, np.uint64, len(self._spent)),
        }

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._entries = dict(zip(state["slots"].tolist(), state["entries"].tolist(), strict=True))
        self._spent = dict.fromkeys(state["spent"].tolist())

    def _trimmed(self, table: dict[int, T]) -> dict[int, T]:
        # A tenth goes at once, since taking a dict's oldest key over and over is quadratic.
        return dict(islice(table.items(), self._capacity // 10 + 1, None))


@lru_cache(maxsize=1024)
def _classes_digest(*names: str) -> int:
    return xxh32_intdigest(_encode(sorted(map(class_key, names)))) or 1


def _names(entry: IndexEntry) -> tuple[int, int, int]:
    return entry.key, entry.first_text, entry.text


def _slot(hashed_id: int, digest: int) -> int:
    return xxh3_64_intdigest(_TWO_NUMBERS.pack(hashed_id, digest))


def _delivery(hashed_id: int, stamp: tuple[int, ...]) -> int:
    return xxh3_64_intdigest(_DELIVERY.pack(hashed_id, *stamp))
