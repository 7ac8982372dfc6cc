"""The base of the models that need only totals by token and class."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamclf.features.bags import CATEGORY, KIND_BITS
from streamclf.features.vocabulary import ROWS
from streamclf.kernels.arrays import flatten, unflatten
from streamclf.kernels.jit import Array, inlined, integer, lean_kernel, subroutine
from streamclf.models import store as stores
from streamclf.models.protocol import Model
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

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.store = stores.empty_store(settings.max_classes)
        totals = np.zeros((1, 0, 4 if self.numeric else 0))
        self.stats = ClassStats(np.zeros((1, 0), np.int32), totals, np.zeros(1, np.int32))

    @property
    def used(self) -> ClassStats:
        """The tallies, without the room to spare."""
        return ClassStats(*(array[: self.store.vocabulary.counters[ROWS]] for array in self.stats))

    def apply(self, changes: Changes) -> None:
        stores.close_gaps(self.store)
        done, n_classes = 0, max(len(self.store.class_sizes), int(changes.classes.max()) + 1)
        while done < len(changes.slots):
            self.store = stores.reserve(self.store, changes, done)
            shape = len(self.store.vocabulary.hashes), n_classes
            if shape != self.stats.counts.shape:
                self.stats = ClassStats(*(_padded(array, shape) for array in self.used))
            done = _apply(self.store, changes, self.stats, done)

    def state(self) -> dict[str, Array]:
        return flatten(store=stores.trimmed(self.store), stats=self.used)

    def restore(self, state: Mapping[str, Array]) -> None:
        self.store, self.stats = stores.restored(state), unflatten(self.stats, state, "stats")


def _padded(array: Array, shape: tuple[int, int]) -> Array:
    larger = np.zeros((*shape[: array.ndim], *array.shape[2:]), array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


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
    """Knuth's two-sum."""
    before = totals[place]
    after = totals[place] = before + amount
    added = after - before
    totals[place + 1] += (before - (after - added)) + (amount - added)
