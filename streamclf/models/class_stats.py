"""The base of the models that need only totals by token and class."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamclf.features.bags import CATEGORY, KIND_BITS
from streamclf.features.vocabulary import ROWS, TOKEN_BYTES
from streamclf.kernels.arrays import flatten, resized, unflatten
from streamclf.kernels.jit import Array, inlined, integer, lean_kernel, subroutine
from streamclf.models import store as stores
from streamclf.models.protocol import FEATURE_SIZE, MemoryUse, Model, TrainBatch, class_capacity
from streamclf.models.store import CLASS, Changes, ExampleStore, example, fits, insert, remove
from streamclf.settings.model import ModelSettings

# Each total is followed by its rounding error. So an outlier that is subtracted takes no digits with it.
SUM, SQUARES = 0, 2


class ClassStats(NamedTuple):
    counts: Array  # int32 (rows, classes)
    totals: Array  # float64 (rows, classes, 4), of numbers; the last axis is empty in a model of categories
    choices: Array  # int32 by ATTRIBUTE row: how many categories it has


class ClassStatsModel(Model):
    """Its extractor gives only NUMBER tokens, or only CATEGORY tokens with their ATTRIBUTE after each."""

    numeric: bool
    # One token takes this many bytes for each class, with the copies that growing and predicting make.
    cell_bytes: int
    # Records mostly share their features, so the features of one may take much of the budget.
    example_share = 1 / 3

    def __init__(self, settings: ModelSettings, max_bytes: int) -> None:
        super().__init__(settings, max_bytes)
        self.store = stores.empty_store(settings.max_classes)
        totals = np.zeros((1, 0, 4 if self.numeric else 0))
        self.stats = ClassStats(np.zeros((1, 0), np.int32), totals, np.zeros(1, np.int32))
        self.fitted: Any = None  # what a subclass has worked out from the totals since they last changed

    @property
    def used(self) -> ClassStats:
        """Return views of the statistics, without the spare rows."""
        return ClassStats(*(array[: self.store.vocabulary.counters[ROWS]] for array in self.stats))

    def changes_for(self, batch: TrainBatch) -> Changes:
        n_classes = max(len(self.store.class_sizes), int(batch.classes.max()) + 1)
        self.token_bytes = self._token_bytes(class_capacity(n_classes))
        return super().changes_for(batch)

    def memory_use(self, n_classes: int) -> MemoryUse:
        token_bytes = self._token_bytes(n_classes)
        return MemoryUse(*stores.memory_use(self.store, token_bytes), 2 * token_bytes // FEATURE_SIZE + 32)

    def compact(self) -> None:
        self.store, kept = stores.compacted(self.store)
        self.stats, self.fitted = ClassStats(*(array[kept] for array in self.stats)), None

    def drop_empty_classes(self) -> None:
        stores.drop_empty_classes(self.store)
        self._resize(len(self.store.class_sizes))

    def apply(self, changes: Changes) -> None:
        stores.close_gaps(self.store)
        done, n_classes = 0, max(len(self.store.class_sizes), int(changes.classes.max()) + 1)
        while done < len(changes.slots):
            self.store = stores.reserve(self.store, changes, done)
            self._resize(n_classes)
            done = _apply(self.store, changes, self.stats, done)

    def state(self) -> dict[str, Array]:
        return flatten(store=stores.trimmed(self.store), stats=self.used)

    def restore(self, state: Mapping[str, Array]) -> None:
        self.store, self.stats = stores.restored(state), unflatten(self.stats, state, "stats")

    def _token_bytes(self, n_classes: int) -> int:
        return TOKEN_BYTES + 4 + n_classes * self.cell_bytes

    def _resize(self, n_classes: int) -> None:
        shape, self.fitted = (len(self.store.vocabulary.hashes), n_classes), None
        if shape != self.stats.counts.shape:
            self.stats = ClassStats(*(resized(array, shape) for array in self.used))


@lean_kernel
def _apply(store: ExampleStore, changes: Changes, stats: ClassStats, i: int) -> int:
    while fits(store, changes, i):
        _update_stats(store, changes.slots[i], -1, stats)
        remove(store, integer(changes.slots[i]))
        insert(store, changes, i)
        _update_stats(store, changes.slots[i], 1, stats)
        i += 1
    return i


@subroutine
def _update_stats(store: ExampleStore, slot: int, sign: int, stats: ClassStats) -> None:
    rows, values, _ = example(store, slot)
    label = store.slots[slot, CLASS]
    for j, row in enumerate(rows):
        stats.counts[row, label] += sign
        totals = stats.totals[row, label]
        if len(totals):
            value = np.float64(values[j])
            _add(totals, SUM, sign * value)
            _add(totals, SQUARES, sign * value * value)
            if not stats.counts[row, label]:
                totals[0] = totals[1] = totals[2] = totals[3] = 0
        elif store.vocabulary.hashes[row] & KIND_BITS == CATEGORY and store.vocabulary.doc_freq[row] == 1:
            stats.choices[rows[j + 1]] += sign


@inlined
def _add(totals: Array, place: int, amount: float) -> None:
    """Add to a total, and keep the rounding error in the next place, by Knuth's two-sum."""
    before = totals[place]
    after = totals[place] = before + amount
    added = after - before
    totals[place + 1] += (before - (after - added)) + (amount - added)
