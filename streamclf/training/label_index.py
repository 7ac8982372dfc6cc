"""The winning stamp of each id, which makes learning exactly-once however often a label is delivered."""

import struct
from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from streamclf.examples import class_key, names_of
from streamclf.training.records import Example, Stamp

_PACKED = struct.Struct("<BqqqqQ?")
RETRACTED = 0


class Entry(NamedTuple):
    stamp: tuple[int, int, int, int]
    # Of the newest record that holds this id's text, or -1.
    text_offset: int
    # A hash of the text and label, or RETRACTED.
    content: int
    scored: bool


def content_of(example: Example) -> int:
    if example.label is None:
        return RETRACTED
    classes = sorted(map(class_key, names_of(example.label)))
    return xxh3_64_intdigest(msgspec.msgpack.encode((example.item, classes), order="sorted")) or 1


class LabelIndex:
    """Holds the newest `capacity` ids or a tenth fewer. Entries are packed, to a third of the memory."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: dict[int, bytes] = {}

    @property
    def room(self) -> int:
        """How many new ids fit before the oldest leave."""
        return self._capacity - len(self._entries)

    def get(self, hashed_id: int) -> Entry | None:
        packed = self._entries.get(hashed_id)
        if packed is None:
            return None
        fields = _PACKED.unpack(packed)
        return Entry(fields[:4], *fields[4:])

    def outranks(self, hashed_id: int, stamp: Stamp) -> bool:
        entry = self.get(hashed_id)
        return entry is not None and entry.stamp >= stamp

    def put(self, hashed_id: int, entry: Entry) -> None:
        self._entries.pop(hashed_id, None)
        self._entries[hashed_id] = _PACKED.pack(*entry.stamp, *entry[1:])
        if not self.room:
            # In bulk, since taking a dict's oldest key over and over is quadratic.
            self._entries = dict(islice(self._entries.items(), self._capacity // 10 + 1, None))

    def state(self) -> dict[str, NDArray[Any]]:
        return {
            "ids": np.fromiter(self._entries, np.uint64, len(self._entries)),
            "entries": np.frombuffer(b"".join(self._entries.values()), f"V{_PACKED.size}"),
        }

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._entries = dict(zip(state["ids"].tolist(), state["entries"].tolist(), strict=True))
