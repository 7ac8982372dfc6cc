"""Which examples are retained, and in which of a model's slots."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain, pairwise

import numpy as np

from streamclf.kernels.jit import Array

# A class this small keeps its examples, however old, as long as such classes fill at most half the room.
FLOOR = 50


class Retention:
    """The oldest example leaves first. Keys are 64-bit hashes of ids; an example without one has `~slot`."""

    def __init__(self, max_examples: int) -> None:
        self.max_examples = max_examples
        self.class_counts: list[int] = []  # by class
        self.present = 0  # classes that have examples
        self._queue: OrderedDict[int, int] = OrderedDict()  # key to slot, oldest first
        self._classes: list[Sequence[int]] = []  # by slot
        self._vacant: list[int] = []

    def __len__(self) -> int:
        return len(self._queue)

    def admit(
        self, keys: Sequence[int | None], classes: Sequence[Sequence[int]]
    ) -> tuple[Array, Array, list[int]]:
        """Each example's slot, whether it corrects the example there, and `present` just before it."""
        queue, class_counts = self._queue, self.class_counts
        slots: list[int] = []
        corrections, present = np.zeros(len(keys), bool), []
        for key, labels in zip(keys, classes, strict=True):
            present.append(self.present)
            if key is not None and key in queue:
                corrections[len(slots)] = True
                slot = self._vacate(key)
            elif len(queue) >= self.max_examples:
                slot = self._vacate(self._oldest())
            elif self._vacant:
                slot = self._vacant.pop()
            else:
                slot = len(queue)
                self._classes.append(())
            queue[~slot if key is None else key] = slot
            self._classes[slot] = labels
            for label in labels:
                if label == len(class_counts):
                    class_counts.append(0)
                self.present += not class_counts[label]
                class_counts[label] += 1
            slots.append(slot)
        return np.array(slots, np.int32), corrections, present

    def release(self, keys: Sequence[int]) -> Array:
        """The slots of those keys that were retained."""
        slots = [self._vacate(key) for key in keys if key in self._queue]
        self._vacant += slots
        return np.array(slots, np.int32)

    def state(self) -> dict[str, Array]:
        return {
            "keys": np.array([max(key, 0) for key in self._queue], np.uint64),
            "slots": np.fromiter(self._queue.values(), np.int32),
            "vacant": np.array(self._vacant, np.int32),
            "labels": np.fromiter(map(len, self._classes), np.int32),
            "classes": np.fromiter(chain.from_iterable(self._classes), np.int32),
            "class_counts": np.array(self.class_counts, np.int64),
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        pairs = zip(state["keys"].tolist(), state["slots"].tolist(), strict=True)
        self._queue = OrderedDict((key or ~slot, slot) for key, slot in pairs)
        classes = tuple(state["classes"].tolist())
        self._classes = [classes[a:b] for a, b in pairwise(accumulate(state["labels"].tolist(), initial=0))]
        self._vacant, self.class_counts = state["vacant"].tolist(), state["class_counts"].tolist()
        self.present = sum(map(bool, self.class_counts))

    def _oldest(self) -> int:
        """The key to evict. Examples of small classes go to the back of the queue instead."""
        floor = min(FLOOR, self.max_examples // (2 * max(1, len(self.class_counts))))
        while True:
            key = next(iter(self._queue))
            for label in self._classes[self._queue[key]]:
                if self.class_counts[label] <= floor:
                    self._queue.move_to_end(key)
                    break
            else:
                return key

    def _vacate(self, key: int) -> int:
        slot = self._queue.pop(key)
        for label in self._classes[slot]:
            self.class_counts[label] -= 1
            self.present -= not self.class_counts[label]
        self._classes[slot] = ()
        return slot
