"""The base of the models that need only totals by token and class."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamclf.examples import Item
from streamclf.features.text import KIND_BITS, Bags
from streamclf.features.vocabulary import ROWS
from streamclf.kernels.jit import Array, inlined, lean_kernel, subroutine
from streamclf.models.protocol import Model, TrainBatch
from streamclf.models.stored import store as stores
from streamclf.models.stored.entries import CATEGORY
from streamclf.models.stored.store import CLASS, Changes, Store, example, fits, replace
from streamclf.settings.model import ModelSettings

# Each total is followed by its rounding error. So an outlier that is subtracted takes no digits with it.
SUM, SQUARES = 0, 2


class ClassStats(NamedTuple):
    counts: Array  # int32 (rows, classes)
    totals: Array  # float64 (rows, classes, 4), of numbers; the last axis is empty in a model of categories
    choices: Array  # int32 by ATTRIBUTE row: how many categories it has


class ClassStatsModel(Model):
    numeric: bool

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.store = stores.empty_store()
        totals = np.zeros((1, 0, 4 if self.numeric else 0))
        self.stats = ClassStats(np.zeros((1, 0), np.int32), totals, np.zeros(1, np.int32))

    @abstractmethod
    def bags(self, items: Sequence[Item]) -> Bags:
        """Only NUMBER tokens, or only CATEGORY tokens that are each followed by their ATTRIBUTE."""

    @property
    def used(self) -> ClassStats:
        """The tallies, without the room to spare."""
        return ClassStats(*(array[: self.store.vocabulary.counters[ROWS]] for array in self.stats))

    def partial_fit(self, batch: TrainBatch) -> None:
        self.change(stores.additions(batch, self.bags(batch.items)))

    def unlearn(self, slots: Array) -> None:
        self.change(stores.removals(slots))

    def change(self, changes: Changes) -> None:
        done = 0
        while done < len(changes.slots):
            self.store = stores.reserve(self.store, changes, done)
            shape = len(self.store.vocabulary.hashes), len(self.store.class_counts)
            if shape != self.stats.counts.shape:
                self.stats = ClassStats(*(_padded(array, shape) for array in self.used))
            done = _apply(self.store, changes, self.stats, done)

    def state(self) -> dict[str, Array]:
        return stores.state_of(self.store) | self.used._asdict()

    def restore(self, state: Mapping[str, Array]) -> None:
        self.store = stores.restored(state)
        self.stats = ClassStats(*(np.array(state[name]) for name in ClassStats._fields))


def _padded(array: Array, shape: tuple[int, int]) -> Array:
    larger = np.zeros((*shape[: array.ndim], *array.shape[2:]), array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


@lean_kernel
def _apply(store: Store, changes: Changes, stats: ClassStats, i: int) -> int:
    while fits(store, changes, i):
        _update_stats(store, changes.slots[i], -1, stats)
        replace(store, changes, i)
        _update_stats(store, changes.slots[i], 1, stats)
        i += 1
    return i


@subroutine
def _update_stats(store: Store, slot: int, sign: int, stats: ClassStats) -> None:
    rows, values = example(store, slot)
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
