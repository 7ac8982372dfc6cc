"""Sums by token and class, kept in step with the stored examples."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamclf.features.vocabulary import ROWS, find_into
from streamclf.kernels.arrays import flatten, keep_rows, unflatten
from streamclf.kernels.jit import Array, integer, lean_kernel, subroutine
from streamclf.kernels.numba_internals import SIMD_WIDTH
from streamclf.models import store as stores
from streamclf.models.linear import cells as tables
from streamclf.models.linear.cells import Cells, add, drop, empty_cells, most_needed, subtract
from streamclf.models.linear.pool import USED
from streamclf.models.linear.products import Scratch, scratch_for
from streamclf.models.store import N_CLASSES, Changes, ExampleStore, example, fits, insert, remove


class Counts(NamedTuple):
    """All that a linear model has counted. It is used under the Classifier's lock."""

    store: ExampleStore
    cells: Cells
    scratch: Scratch
    feature_totals: Array  # float64 by class: the total of its sums
    squares: Array  # float64 by class: the total of their squares
    max_new_cells: int  # the most that one example may take


def empty_counts(max_classes: int, dtype: type, max_new_cells: int) -> Counts:
    store, cells = stores.empty_store(max_classes, dtype), empty_cells()
    return Counts(
        store, cells, scratch_for(cells), np.zeros(max_classes), np.zeros(max_classes), max_new_cells
    )


def changed(counts: Counts, changes: Changes, kernel: Callable[..., Any], *rest: Any) -> Counts:
    """Run a kernel like `apply_from` over the changes, and make room whenever it asks."""
    stores.close_gaps(counts.store)
    done, short = kernel(counts, changes, 0, *rest)
    while short:
        store = stores.reserve(counts.store, changes, done)
        cells = tables.reserve(counts.cells, len(store.vocabulary.hashes), short)
        counts = Counts(store, cells, scratch_for(cells), *counts[3:])
        done, short = kernel(counts, changes, done, *rest)
    return counts


def compacted(counts: Counts) -> Counts:
    used = counts.store.vocabulary.counters.item(ROWS)
    store, kept = stores.compacted(counts.store)
    for array in (counts.cells.rows, counts.cells.totals):
        keep_rows(array, kept, used)
    tables.close_gaps(counts.cells, len(kept), len(store.class_sizes))
    return counts._replace(store=store, scratch=scratch_for(counts.cells))


def state_of(counts: Counts) -> dict[str, Array]:
    cells = tables.trimmed(counts.cells, counts.store.vocabulary.counters[ROWS])
    by_class = {"feature_totals": counts.feature_totals, "squares": counts.squares}
    return flatten(store=stores.trimmed(counts.store), cells=cells, **by_class)


def restored(state: Mapping[str, Array], max_new_cells: int) -> Counts:
    cells = unflatten(empty_cells(), state, "cells")
    by_class = np.array(state["feature_totals"]), np.array(state["squares"])
    return Counts(stores.restored(state), cells, scratch_for(cells), *by_class, max_new_cells)


@lean_kernel
def apply_from(counts: Counts, changes: Changes, first: int) -> tuple[int, int]:
    """Make the changes from `first` on. Return where it stopped, and the `shortage` there or else 0."""
    for i in range(first, len(changes.slots)):
        short = shortage(counts, changes, i)
        if short:
            return i, short
        replace(counts, changes, i)
    return len(changes.slots), 0


@subroutine
def shortage(counts: Counts, changes: Changes, i: int) -> int:
    """Return 0 if change i is sure to fit, or else how many cells it may need.

    This also leaves the vocabulary rows of its tokens in the scratch space.
    """
    if not fits(counts.store, changes, i):
        return 1
    tokens = changes.bags.indices[changes.bags.indptr[i] : changes.bags.indptr[i + 1]]
    n_classes, needed = counts.store.counters[N_CLASSES], 1
    for label in changes.classes[i]:
        n_classes = max(n_classes, label + 1)
    find_into(counts.store.vocabulary, tokens, counts.scratch.rows[: len(tokens)])
    for row in counts.scratch.rows[: len(tokens)]:
        needed += most_needed(counts.cells, row, changes.classes.shape[1], n_classes)
    needed = min(needed, counts.max_new_cells + 4 * (n_classes + SIMD_WIDTH))
    return 0 if counts.cells.free_lists[USED] + needed <= len(counts.cells.classes) else needed


@subroutine
def replace(counts: Counts, changes: Changes, i: int) -> None:
    """Subtract the example in the slot of change i, if there is one, and add the new one."""
    store, cells, slot = counts.store, counts.cells, integer(changes.slots[i])
    rows, values, labels = example(store, slot)
    for label in labels:
        for j in range(len(rows)):
            if values[j]:
                counts.squares[label] -= subtract(cells, rows[j], label, np.float32(values[j]))
                counts.feature_totals[label] -= values[j]
    remove(store, slot)
    for row in rows:
        if not store.vocabulary.doc_freq[row]:
            drop(cells, row)
    insert(store, changes, i)
    rows, values, labels = example(store, slot)
    ceiling = cells.free_lists[USED] + counts.max_new_cells
    for j in range(len(rows)):
        amount = np.float32(values[j])
        if cells.free_lists[USED] > ceiling:
            values[j] = 0  # The token then has no cells to be subtracted from.
            continue
        for label in labels:
            counts.squares[label] += add(cells, rows[j], label, amount, store.counters[N_CLASSES])
            counts.feature_totals[label] += amount
