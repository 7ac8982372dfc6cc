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
    """Each retained item by its slot: an ASCII text as it is, and any other as JSON, which is smaller.

    A model keeps only hashes, which mean nothing to another revision. A worker keeps no originals, since it
    has the training log. The Classifier's lock guards it.
    """

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self._by_slot: dict[int, str | bytes] = {}
        self.nbytes = 0

    def __len__(self) -> int:
        return len(self._by_slot)

    def item(self, slot: int) -> Item:
        kept = self._by_slot[slot]
        return kept if isinstance(kept, str) else decode(json.loads(kept))

    def encoded(self, slot: int) -> bytes:
        kept = self._by_slot[slot]
        return encode(kept) if isinstance(kept, str) else kept

    def prepare(
        self, items: list[Item], sizes: Sequence[int]
    ) -> tuple[Sequence[Item | bytes], Sequence[int]]:
        """Return items for `keep`, and their sizes, raised so that the budget notices very long values.

        Records are encoded here, so that measuring and keeping them share one encoding.
        """
        if not self.enabled or set(map(type, items)) == {str}:
            return items, sizes
        prepared = [item if type(item) is str else encode(item) for item in items]
        if max(map(len, prepared)) // _BYTES_PER_SIZE <= min(sizes):
            return prepared, sizes
        return prepared, [
            max(size, len(one) // _BYTES_PER_SIZE) for one, size in zip(prepared, sizes, strict=True)
        ]

    def keep(self, slots: Iterable[int], items: Iterable[Item | bytes]) -> None:
        if self.enabled:
            new = {
                slot: item if type(item) is bytes or (type(item) is str and item.isascii()) else encode(item)
                for slot, item in zip(slots, cast(Iterable[Any], items), strict=True)
            }
            if not self._by_slot.keys().isdisjoint(new):
                self.drop(new)
            self._by_slot |= new
            self.nbytes += sum(map(len, new.values())) + _ENTRY_BYTES * len(new)

    def drop(self, slots: Iterable[int]) -> None:
        for slot in slots:
            if (original := self._by_slot.pop(slot, None)) is not None:
                self.nbytes -= len(original) + _ENTRY_BYTES

    def copy(self) -> "Originals":
        twin = Originals(self.enabled)
        twin._by_slot, twin.nbytes = self._by_slot.copy(), self.nbytes
        return twin


def encode(item: Item) -> bytes:
    """Return an item as the JSON object of a saved model's row."""
    fields = row_of(item)
    try:
        return msgspec.json.encode(fields)
    except (TypeError, UnicodeEncodeError):
        # Only the slower encoder takes a subclass of str, or a lone surrogate.
        return json.dumps(fields).encode()


def decode(row: dict[str, Any]) -> Item:
    return cast(Item, item_of(row.get("text"), row.get("features")))
