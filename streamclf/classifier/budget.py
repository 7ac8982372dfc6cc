"""The bound on a model's bytes, and on the size of the pieces that work is done in."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from streamclf.classifier.retention import Retention
from streamclf.examples import TextWithMetadata
from streamclf.features.metadata import CROSSED_TOKENS, MOST_CROSSED
from streamclf.kernels.jit import Array
from streamclf.kernels.strings import Strings
from streamclf.models.protocol import FEATURE_SIZE, MemoryUse, Model, class_capacity

# A piece has at most this many items, this total size, and this many probabilities.
# Pieces are large, since on a worker's second thread each one waits for the GIL.
_PIECE_ITEMS, _PIECE_SIZE, _PIECE_PROBABILITIES = 8192, 700_000, 1_000_000
# Even an empty example takes as much as a text of this many characters.
_LEAST_SIZE = 16
# These are shares of the budget: the room that one example may need, how much an eviction frees beyond
# that, and how much freed memory may wait to be used again.
_HEADROOM, _STEP, _MOST_FREED = 1 / 16, 1 / 32, 1 / 16


class MemoryBudget:
    """Evicts examples so that a model stays within `model.max_bytes`. The Classifier's lock guards it.

    Measuring the model after each example would be slow, and after each batch would make the model depend on
    the batching. So a measurement grants credit, each example spends the most that one of its size could
    take, and the model is measured again when the credit runs out.
    """

    def __init__(self, model: Model, retention: Retention, reserved: int) -> None:
        """`reserved` is the bytes that are taken whatever the model has learned."""
        self._model, self._retention, self._max_bytes = model, retention, model.max_bytes - reserved
        # The credit is in units of size. It holds only for classes that are numbered under the capacity.
        self.credit = self.capacity = 0
        self._live_after_shrinking = 0

    def make_room(self, size: int, classes: Sequence[int], guessed: bool) -> bool:
        """Evict until an example fits. Return False for a guess that would push out a person's label."""
        capacity = class_capacity(max(len(self._retention.class_counts), max(classes, default=0) + 1))
        if size <= self.credit and capacity <= self.capacity:
            return True
        model, retention, budget = self._model, self._retention, self._max_bytes
        use = model.memory_use(capacity)
        step = budget * _STEP
        needed = max(budget * _HEADROOM, min(size * use.per_size, budget * model.example_share))
        # People's labels leave a step free, and a small guess may use half of the headroom too.
        if guessed:
            needed = min(needed, max(step, size * use.per_size))
        limit = budget - needed - (0 if guessed else step)
        # Guesses leave in half steps, so that the newest stay.
        goal = limit - (step / 2 if guessed else step)
        crowded = self._live(use) > limit
        while (live := self._live(use)) > limit and (retention.guesses if guessed else retention):
            keys = retention.to_evict((live - goal) / live, only_guesses=guessed)
            model.evict(retention.release(keys))
            use = model.memory_use(capacity)
        # Guesses widen the rows of the labels' tokens, and that outlasts them until it fills their room.
        if guessed and crowded and not retention.guesses and goal < live != self._live_after_shrinking:
            retention.drop_empty_classes()
            model.shrink()
            use = model.memory_use(capacity)
            live = self._live_after_shrinking = self._live(use)
        if guessed and live > limit and retention:
            self.credit = 0
            return False
        # New examples mostly take the memory that old ones freed, so compaction waits until that fails.
        room = budget - live - max(0, use.freed - budget * _MOST_FREED)
        if room < needed and use.freed:
            model.compact()
            room = budget - live
        self.credit, self.capacity = int(room) // use.per_size, capacity
        return True

    def surely_fits(self, size: int, n_classes: int) -> bool:
        """Say whether examples of this total size would evict none, whatever their words."""
        use = self._model.memory_use(class_capacity(n_classes))
        return self._live(use) + 2 * size * use.per_size <= self._max_bytes * (1 - _HEADROOM - _STEP)

    def _live(self, use: MemoryUse) -> int:
        """The originals have a budget of their own, so that they seldom cost the model an example."""
        return max(use.live + self._retention.nbytes, self._retention.originals.nbytes)

    def piece_end(self, ends: list[int], classes: Sequence[Sequence[int]], start: int, n_classes: int) -> int:
        """Return where the examples from `start` on must stop, for the next measurement or for their size.

        `ends` holds the running total of their sizes, from 0. No class has a number of `n_classes` or more.
        """
        stop = _piece_end(ends, start, min(self.credit, _PIECE_SIZE), n_classes)
        if n_classes > self.capacity:
            wide = (i for i in range(start + 1, stop) if max(classes[i], default=0) >= self.capacity)
            return next(wide, stop)
        return stop

    def state(self) -> dict[str, Array]:
        return {"position": np.array([self.credit, self.capacity, self._live_after_shrinking])}

    def restore(self, state: Mapping[str, Array]) -> None:
        self.credit, self.capacity, self._live_after_shrinking = state["position"].tolist()


def sizes_of(items: Sequence[Any]) -> list[int]:
    """Measure texts in characters, and records in FEATURE_SIZE for each feature."""
    return [_LEAST_SIZE + (len(item) if isinstance(item, str) else _size_of(item)) for item in items]


def _size_of(item: Any) -> int:
    if not isinstance(item, TextWithMetadata):
        return FEATURE_SIZE * len(item or ())
    texts: Any = filter(str.__instancecheck__, item.features.values())
    prose = sum(map(len, texts))
    # A unit of size stands for up to three tokens.
    crosses = min(len(item.features), MOST_CROSSED) * min(len(item.text), CROSSED_TOKENS // 3)
    return len(item.text) + prose + crosses + FEATURE_SIZE * len(item.features)


def pieces(items: Sequence[Any], n_classes: int) -> Iterator[Sequence[Any]]:
    """Split items to predict, so that the memory for the work is bounded."""
    if len(items) <= 1:
        yield items
        return
    ends: Any = items.packed.bounds if isinstance(items, Strings) else [0, *accumulate(sizes_of(items))]
    start = 0
    while start < len(items):
        stop = _piece_end(ends, start, _PIECE_SIZE, n_classes)
        yield items if stop - start == len(items) else items[start:stop]
        start = stop


def _piece_end(ends: list[int], start: int, size: int, n_classes: int) -> int:
    stop = bisect_right(ends, ends[start] + size, start) - 1
    most = min(_PIECE_ITEMS, _PIECE_PROBABILITIES // (n_classes or 1))
    return max(start + 1, min(stop, start + most))
