"""The retained examples, as vocabulary rows and values, so that a model can subtract any one exactly."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamclf.features import vocabulary as vocabularies
from streamclf.features.bags import Bags
from streamclf.features.tfidf import known_share, smooth_idfs
from streamclf.features.vocabulary import ROWS, Vocabulary, empty_vocabulary, find, has_room, hold, release
from streamclf.kernels.arrays import grown, release_pages, unflatten
from streamclf.kernels.jit import Array, inlined, integer, lean_kernel, subroutine

# These are the columns of `ExampleStore.slots`. FIRST is 0 in a vacant slot. CLASS is the first label.
FIRST, LENGTH, N_LABELS, CLASS = range(4)
# These index `ExampleStore.counters`. N_CLASSES, N_SLOTS and N_SEEN count all that were ever used.
N_EXAMPLES, N_CLASSES, N_SLOTS, N_SEEN, N_ENTRIES, _END = range(6)
# A change with this class only empties its slot.
VACANT = -2
# The gaps that removed examples leave are closed when they pass this share of the entries.
GAP_SHARE = 1 / 16


class ExampleStore(NamedTuple):
    """Every model keeps its examples in one of these. It is used under the Classifier's lock."""

    vocabulary: Vocabulary
    slots: Array  # int64 (slots, 4)
    rows: Array  # int32 by entry: an example's vocabulary rows, and then its classes
    values: Array  # by entry
    class_counts: Array  # float64 by class, up to `max_classes`
    counters: Array  # int64

    @property
    def class_sizes(self) -> Array:
        """Return `class_counts` for the classes that have been used."""
        return self.class_counts[: self.counters[N_CLASSES]]


class Changes(NamedTuple):
    """What each of some slots is to hold, in order."""

    bags: Bags
    classes: Array  # int32 (changes, most labels), padded with -1
    slots: Array  # int32


def removals(slots: Array) -> Changes:
    bags = Bags(np.zeros(0, np.uint64), np.zeros(0, np.float32), np.zeros(len(slots) + 1, np.int64))
    return Changes(bags, np.full((len(slots), 1), VACANT, np.int32), slots.astype(np.int32))


def empty_store(max_classes: int, dtype: type = np.float32) -> ExampleStore:
    slots, rows, counts = np.zeros((0, 4), np.int64), np.zeros(1, np.int32), np.zeros(max_classes)
    return ExampleStore(
        empty_vocabulary(), slots, rows, rows.astype(dtype), counts, np.array([0, 0, 0, 0, 0, 1])
    )


def reserve(store: ExampleStore, changes: Changes, i: int) -> ExampleStore:
    """Make room for the changes from i on. The vocabulary gets room for one, since few tokens are new."""
    indptr, counters = changes.bags.indptr, store.counters
    entries = int(counters[_END] + indptr[-1] - indptr[i]) + changes.classes[i:].size + 1
    return store._replace(
        vocabulary=vocabularies.reserve(store.vocabulary, int(indptr[i + 1] - indptr[i])),
        slots=grown(store.slots, int(changes.slots.max()) + 1),
        rows=grown(store.rows, entries),
        values=grown(store.values, entries),
    )


def close_gaps(store: ExampleStore, share: float = GAP_SHARE) -> None:
    """Slide the examples together, if the gaps between them are over this share of the entries."""
    if store.counters.item(_END) - 1 > (1 + share) * (store.counters.item(N_ENTRIES) + share * 2**16):
        _slide(store, np.argsort(store.slots[: store.counters[N_SLOTS], FIRST]))
        for array in (store.rows, store.values):
            release_pages(array[store.counters[_END] :])


def memory_use(
    store: ExampleStore, token_bytes: int, entry_bytes: int = 0, slot_bytes: int = 0
) -> tuple[int, int]:
    """Return the live and the freed bytes, with what a model adds for each entry and for each slot."""
    rows, tokens, _ = store.vocabulary.counters.tolist()
    own_bytes = (store.rows.itemsize + store.values.itemsize) * (1 + GAP_SHARE)
    by_entry = int(store.counters.item(N_ENTRIES) * (own_bytes + entry_bytes))
    by_slot = store.counters.item(N_SLOTS) * (4 * store.slots.itemsize + slot_bytes)
    return tokens * token_bytes + by_entry + by_slot, (rows - 1 - tokens) * token_bytes


def compacted(store: ExampleStore) -> tuple[ExampleStore, Array]:
    """Close the gaps among the entries and among the rows. Also return the old number of each row."""
    close_gaps(store, 0)
    new_rows = np.zeros(store.vocabulary.counters[ROWS], np.int32)
    vocabulary, kept = vocabularies.compacted(store.vocabulary)
    new_rows[kept] = np.arange(len(kept))
    _renumber(store, new_rows)
    return store._replace(vocabulary=vocabulary), kept


def drop_empty_classes(store: ExampleStore) -> None:
    store.counters[N_CLASSES] = np.flatnonzero(store.class_counts).max(initial=-1) + 1


def changed(store: ExampleStore, changes: Changes) -> ExampleStore:
    close_gaps(store)
    done = 0
    while (done := _apply(store, changes, done)) < len(changes.slots):
        store = reserve(store, changes, done)
    return store


def trimmed(store: ExampleStore) -> ExampleStore:
    """Return views of the parts that are in use, to be saved."""
    close_gaps(store, 0)
    slots, end = store.slots[: store.counters[N_SLOTS]], store.counters[_END]
    vocabulary = vocabularies.trimmed(store.vocabulary)
    return ExampleStore(vocabulary, slots, store.rows[:end], store.values[:end], *store[4:])


def restored(state: Mapping[str, Array], name: str = "store") -> ExampleStore:
    store = unflatten(empty_store(0), state, name)
    return store._replace(vocabulary=vocabularies.indexed(store.vocabulary))


def look_up(store: ExampleStore, bags: Bags) -> tuple[Array, Array]:
    """Return each token's row, and the share of each item that is known."""
    rows, shares = find(store.vocabulary, bags.indices), np.empty(len(bags.indptr) - 1, np.float32)
    _known_shares(bags, rows, idfs_of(store, rows), shares)
    return rows, shares


def idfs_of(store: ExampleStore, rows: Array | slice) -> Array:
    return smooth_idfs(store.vocabulary.doc_freq[rows], store.counters.item(N_EXAMPLES))


@inlined
def example(store: ExampleStore, slot: int) -> tuple[Array, Array, Array]:
    """Return a slot's vocabulary rows, their values, and its classes. All are empty if it is vacant."""
    first = store.slots[slot, FIRST]
    end = first + store.slots[slot, LENGTH]
    return store.rows[first:end], store.values[first:end], store.rows[end : end + store.slots[slot, N_LABELS]]


@inlined
def fits(store: ExampleStore, changes: Changes, i: int) -> Any:
    if i == len(changes.slots) or changes.slots[i] >= len(store.slots):
        return False
    length = changes.bags.indptr[i + 1] - changes.bags.indptr[i]
    end = store.counters[_END] + length + changes.classes.shape[1]
    return end <= len(store.rows) and has_room(store.vocabulary, length)


@subroutine
def remove(store: ExampleStore, slot: int) -> None:
    """Empty a slot. Its entries stay readable until the gaps are closed."""
    rows, _, labels = example(store, slot)
    for row in rows:
        release(store.vocabulary, row)
    for label in labels:
        store.class_counts[label] -= 1
    store.counters[N_EXAMPLES] -= store.slots[slot, FIRST] != 0
    store.counters[N_ENTRIES] -= len(rows) + len(labels)
    for column in range(4):
        store.slots[slot, column] = 0


@subroutine
def insert(store: ExampleStore, changes: Changes, i: int) -> None:
    """Make change i, which `fits` and whose slot is vacant."""
    if changes.classes[i, 0] == VACANT:
        return
    bags, counters, slot = changes.bags, store.counters, store.slots[changes.slots[i]]
    end = slot[FIRST] = counters[_END]
    for j in range(bags.indptr[i], bags.indptr[i + 1]):
        store.rows[end], store.values[end] = hold(store.vocabulary, bags.indices[j]), bags.data[j]
        end += 1
    slot[LENGTH], slot[CLASS] = end - slot[FIRST], changes.classes[i, 0]
    for label in changes.classes[i]:
        if label >= 0:
            store.rows[end + slot[N_LABELS]], store.values[end + slot[N_LABELS]] = label, 0
            slot[N_LABELS] += 1
            store.class_counts[label] += 1
            counters[N_CLASSES] = max(counters[N_CLASSES], label + 1)
    counters[_END] = end + slot[N_LABELS]
    counters[N_ENTRIES] += slot[LENGTH] + slot[N_LABELS]
    counters[N_EXAMPLES] += 1
    counters[N_SEEN] += 1
    counters[N_SLOTS] = max(counters[N_SLOTS], changes.slots[i] + 1)


@lean_kernel
def _apply(store: ExampleStore, changes: Changes, i: int) -> int:
    while fits(store, changes, i):
        remove(store, integer(changes.slots[i]))
        insert(store, changes, i)
        i += 1
    return i


@lean_kernel
def _slide(store: ExampleStore, order: Array) -> None:
    end = 1
    for slot in order:
        first = store.slots[slot, FIRST]
        if first:
            store.slots[slot, FIRST] = end
            for entry in range(first, first + store.slots[slot, LENGTH] + store.slots[slot, N_LABELS]):
                store.rows[end], store.values[end] = store.rows[entry], store.values[entry]
                end += 1
    store.counters[_END] = end


@lean_kernel
def _renumber(store: ExampleStore, new_rows: Array) -> None:
    for slot in range(store.counters[N_SLOTS]):
        rows = example(store, slot)[0]
        for j in range(len(rows)):
            rows[j] = new_rows[rows[j]]


@lean_kernel
def _known_shares(bags: Bags, rows: Array, idfs: Array, shares: Array) -> None:
    for i in range(len(shares)):
        own = slice(bags.indptr[i], bags.indptr[i + 1])
        shares[i] = known_share(bags.indices[own], rows[own], idfs[own])
