"""The retained examples as they were given, from which any release can learn a saved model again."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, cast

import msgspec

from streamclf.examples import Item, item_of, row_of

# Python takes about this many bytes to keep one more item.
_ENTRY_BYTES = 100
# An item's JSON takes at most this many bytes for each unit of its size. Every model's `per_size` is more.
_BYTES_PER_SIZE = 16


class Originals:
    """Each retained item as JSON, by its slot. The Classifier's lock guards it.

    A model keeps only hashes, which mean nothing to another revision. A worker keeps no originals, since it
    has the training log.
    """

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self.by_slot: dict[int, bytes] = {}
        self.nbytes = 0

    def sizes(self, items: Sequence[Item], sizes: list[int]) -> list[int]:
        """Raise the size of a record with very long values, so that the memory budget notices it."""
        if not self.enabled or set(map(type, items)) == {str}:
            return sizes
        return [
            size if type(item) is str else max(size, len(encode(item)) // _BYTES_PER_SIZE)
            for item, size in zip(items, sizes, strict=True)
        ]

    def keep(self, slots: Iterable[int], items: Iterable[Item]) -> None:
        if self.enabled:
            new = dict(zip(slots, map(encode, items), strict=True))
            self.drop(self.by_slot.keys() & new.keys())
            self.by_slot |= new
            self.nbytes += sum(map(len, new.values())) + _ENTRY_BYTES * len(new)

    def drop(self, slots: Iterable[int]) -> None:
        for slot in slots:
            if (original := self.by_slot.pop(slot, None)) is not None:
                self.nbytes -= len(original) + _ENTRY_BYTES

    def copy(self) -> "Originals":
        twin = Originals(self.enabled)
        twin.by_slot, twin.nbytes = self.by_slot.copy(), self.nbytes
        return twin


def encode(item: Item) -> bytes:
    """Return an item as the JSON object of a saved model's row."""
    fields = {"text": item} if isinstance(item, str) else row_of(item)
    try:
        return msgspec.json.encode(fields)
    except (TypeError, UnicodeEncodeError):
        # Only the slower encoder takes a subclass of str, or a lone surrogate.
        return json.dumps(fields).encode()


def decode(row: dict[str, Any]) -> Item:
    return cast(Item, item_of(row.get("text"), row.get("features")))
