"""The retained examples by slot, as vocabulary rows and values."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamclf.features import vocabulary as vocabularies
from streamclf.features.text import KIND_BITS, WORD, Bags
from streamclf.features.vocabulary import (
    ROWS,
    UNKNOWN,
    Vocabulary,
    empty_vocabulary,
    find,
    has_room,
    hold,
    release,
)
from streamclf.kernels.arithmetic import smooth_idf
from streamclf.kernels.arrays import grown
from streamclf.kernels.jit import Array, inlined, lean_kernel, subroutine
from streamclf.models.linear.pool import USED, allocate, empty_free_lists, free, order_for
from streamclf.models.protocol import TrainBatch
from streamclf.models.stored.entries import CATEGORY, NUMBER

# Columns of `Store.slots`. FIRST is 0 in a vacant one.
FIRST, LENGTH, CLASS = range(3)
# The class of a change that only empties its slot.
VACANT = -1


class Store(NamedTuple):
    vocabulary: Vocabulary
    slots: Array  # int64 (slots, 3)
    rows: Array  # int32 by entry
    values: Array  # float32 by entry
    free_lists: Array
    class_counts: Array  # int64: the examples of each class so far


class Changes(NamedTuple):
    """In order, what each of some slots is to hold."""

    bags: Bags
    classes: Array  # int32
    slots: Array  # int32


def additions(batch: TrainBatch, bags: Bags) -> Changes:
    return Changes(bags, np.ascontiguousarray(batch.classes[:, 0]), batch.slots)


def removals(slots: Array) -> Changes:
    bags = Bags(np.zeros(0, np.uint64), np.zeros(0, np.float32), np.zeros(len(slots) + 1, np.int64))
    return Changes(bags, np.full(len(slots), VACANT, np.int32), slots.astype(np.int32))


def empty_store() -> Store:
    entries = np.zeros(0, np.int32), np.zeros(0, np.float32)
    return Store(
        empty_vocabulary(), np.zeros((0, 3), np.int64), *entries, empty_free_lists(), np.zeros(0, np.int64)
    )


def reserve(store: Store, changes: Changes, i: int) -> Store:
    """Room for all the changes, but in the vocabulary only for change i, since few tokens are new."""
    indptr = changes.bags.indptr
    entries = int(store.free_lists[USED] + 2 * (indptr[-1] - indptr[i])) + len(changes.slots) - i
    new_classes = int(changes.classes.max()) + 1 - len(store.class_counts)
    return Store(
        vocabularies.reserve(store.vocabulary, int(indptr[i + 1] - indptr[i])),
        grown(store.slots, int(changes.slots.max()) + 1),
        grown(store.rows, entries),
        grown(store.values, entries),
        store.free_lists,
        np.append(store.class_counts, np.zeros(new_classes, np.int64))
        if new_classes > 0
        else store.class_counts,
    )


def changed(store: Store, changes: Changes) -> Store:
    done = 0
    while done < len(changes.slots):
        store = reserve(store, changes, done)
        done = _apply(store, changes, done)
    return store


def state_of(store: Store) -> dict[str, Array]:
    """Views of the parts that are in use."""
    vocabulary, used = store.vocabulary, store.free_lists[USED]
    rows = vocabulary.counters[ROWS]
    return {
        "hashes": vocabulary.hashes[:rows],
        "doc_freq": vocabulary.doc_freq[:rows],
        "counters": vocabulary.counters,
        "slots": store.slots[: np.flatnonzero(store.slots[:, FIRST]).max(initial=-1) + 1],
        "rows": store.rows[:used],
        "values": store.values[:used],
        "free_lists": store.free_lists,
        "class_counts": store.class_counts,
    }


def restored(state: Mapping[str, Array]) -> Store:
    vocabulary = vocabularies.indexed(*(np.array(state[name]) for name in ("hashes", "doc_freq", "counters")))
    return Store(vocabulary, *(np.array(state[name]) for name in Store._fields[1:]))


def looked_up(store: Store, bags: Bags) -> tuple[Array, Array]:
    """Each token's row, and each item's familiarity: the share of its features, or words by idf, known."""
    rows, familiarity = find(store.vocabulary, bags.indices), np.empty(len(bags.indptr) - 1, np.float32)
    _share_known(bags, rows, store.vocabulary.doc_freq, store.class_counts.sum(), familiarity)
    return rows, familiarity


@inlined
def example(store: Store, slot: int) -> tuple[Array, Array]:
    """A slot's rows and values."""
    first = store.slots[slot, FIRST]
    end = first + store.slots[slot, LENGTH]
    return store.rows[first:end], store.values[first:end]


@inlined
def fits(store: Store, changes: Changes, i: int) -> Any:
    return i < len(changes.slots) and has_room(
        store.vocabulary, changes.bags.indptr[i + 1] - changes.bags.indptr[i]
    )


@subroutine
def replace(store: Store, changes: Changes, i: int) -> None:
    """Make change i, which `fits`."""
    slot = store.slots[changes.slots[i]]
    if slot[FIRST]:
        for entry in range(slot[FIRST], slot[FIRST] + slot[LENGTH]):
            release(store.vocabulary, store.rows[entry])
        free(store.free_lists, store.rows, slot[FIRST], order_for(slot[LENGTH]))
        store.class_counts[slot[CLASS]] -= 1
        slot[FIRST] = slot[LENGTH] = slot[CLASS] = 0
    if changes.classes[i] != VACANT:
        start, length = changes.bags.indptr[i], changes.bags.indptr[i + 1] - changes.bags.indptr[i]
        first = allocate(store.free_lists, store.rows, order_for(length))
        for j in range(length):
            store.rows[first + j] = hold(store.vocabulary, changes.bags.indices[start + j])
            store.values[first + j] = changes.bags.data[start + j]
        slot[FIRST], slot[LENGTH], slot[CLASS] = first, length, changes.classes[i]
        store.class_counts[slot[CLASS]] += 1


@lean_kernel
def _apply(store: Store, changes: Changes, i: int) -> int:
    while fits(store, changes, i):
        replace(store, changes, i)
        i += 1
    return i


@lean_kernel
def _share_known(bags: Bags, rows: Array, doc_freq: Array, examples: int, shares: Array) -> None:
    for i in range(len(shares)):
        known = total = 0.0
        for j in range(bags.indptr[i], bags.indptr[i + 1]):
            kind = bags.indices[j] & KIND_BITS
            if kind in (WORD, NUMBER, CATEGORY):
                weight = smooth_idf(doc_freq[rows[j]], examples) if kind == WORD else 1.0
                total += weight
                known += weight * (rows[j] != UNKNOWN)
        shares[i] = known / total if known else 0
