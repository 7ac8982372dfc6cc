"""Sums by token and class, with the examples behind them, so that any one can be subtracted exactly."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamclf.features import vocabulary as vocabularies
from streamclf.features.text import Bags
from streamclf.features.vocabulary import (
    ROWS,
    Vocabulary,
    empty_vocabulary,
    find_into,
    has_room,
    hold,
    release,
)
from streamclf.kernels.arrays import grown
from streamclf.kernels.jit import Array, inlined, integer, lean_kernel, subroutine
from streamclf.models.linear import cells as tables
from streamclf.models.linear.cells import Cells, add, drop, empty_cells, most_needed, subtract
from streamclf.models.linear.pool import USED, allocate, empty_free_lists, free, order_for
from streamclf.models.linear.products import Scratch, scratch_for
from streamclf.models.protocol import TrainBatch

# Indices into `Counts.tally`.
EXAMPLES, N_CLASSES, SLOTS, SERIAL = range(4)
# Columns of `Examples.slots`. An example's block holds its vocabulary rows, and then its classes.
FIRST, LENGTH, LABELS = range(3)


class Examples(NamedTuple):
    slots: Array  # int32 (slots, 3); FIRST is 0 in a vacant one
    entries: Array  # int32
    amounts: Array  # float32 by entry: whole numbers, as added to the sums
    free_lists: Array


class Counts(NamedTuple):
    vocabulary: Vocabulary
    cells: Cells
    examples: Examples
    scratch: Scratch
    class_counts: Array  # float64 by class: examples
    feature_totals: Array  # float64 by class: the total of its sums
    squares: Array  # float64 by class: the total of their squares
    counters: Array  # int64: examples retained; and classes, slots and examples so far


class Changes(NamedTuple):
    """A lesson as kernels take it. `rows` is scratch space, as long as the hashes."""

    bags: Bags
    classes: Array
    slots: Array
    rows: Array


def empty_counts(max_classes: int, planes: int) -> Counts:
    entries = np.zeros(0, np.int32)
    examples = Examples(np.zeros((0, 3), np.int32), entries, np.zeros(0, np.float32), empty_free_lists())
    by_class = np.zeros(max_classes), np.zeros(max_classes), np.zeros(max_classes)
    cells = empty_cells(planes)
    return Counts(empty_vocabulary(), cells, examples, scratch_for(cells), *by_class, np.zeros(4, np.int64))


def fit_batch(counts: Counts, batch: TrainBatch, bags: Bags, learn: Callable[..., Any], *rest: Any) -> Counts:
    """Run a kernel like `learn_from` over a lesson, making room whenever it asks."""
    changes = Changes(bags, batch.classes, batch.slots, np.empty(len(bags.indices), np.int32))
    done, short = learn(counts, changes, 0, *rest)
    while short:
        counts = _reserve(counts, changes, short)
        done, short = learn(counts, changes, done, *rest)
    return counts


def _reserve(counts: Counts, changes: Changes, more_cells: int) -> Counts:
    vocabulary = vocabularies.reserve(counts.vocabulary, int(np.diff(changes.bags.indptr).max()))
    slots, entries, amounts, free_lists = counts.examples
    length = int(free_lists[USED]) + 2 * (len(changes.rows) + changes.classes.size) + 1
    slots = grown(slots, int(changes.slots.max()) + 1)
    cells = tables.reserve(counts.cells, len(vocabulary.hashes), more_cells)
    return counts._replace(
        vocabulary=vocabulary,
        cells=cells,
        scratch=scratch_for(cells),
        examples=Examples(slots, grown(entries, length), grown(amounts, length), free_lists),
    )


def state_of(counts: Counts) -> dict[str, Array]:
    """Views of the parts that are in use."""
    vocabulary, cells, examples = counts[:3]
    rows, used, entries = vocabulary.counters[ROWS], cells.free_lists[USED], examples.free_lists[USED]
    parts = {
        "vocabulary": (vocabulary.hashes[:rows], vocabulary.doc_freq[:rows], vocabulary.counters),
        "cells": (
            cells.rows[:rows],
            cells.totals[:rows],
            cells.classes[:used],
            cells.sums[:used],
            cells.learned[:, :used],
            cells.free_lists,
        ),
        "examples": (
            examples.slots,
            examples.entries[:entries],
            examples.amounts[:entries],
            examples.free_lists,
        ),
        "classes": counts[4:],
    }
    return {f"{part}.{i}": array for part, arrays in parts.items() for i, array in enumerate(arrays)}


def restored(state: Mapping[str, Array]) -> Counts:
    def part(name: str, arrays: int) -> list[Array]:
        return [np.array(state[f"{name}.{i}"], order="C") for i in range(arrays)]

    vocabulary = vocabularies.indexed(*part("vocabulary", 3))
    cells = Cells(*part("cells", 6))
    return Counts(vocabulary, cells, Examples(*part("examples", 4)), scratch_for(cells), *part("classes", 4))


@lean_kernel
def learn_from(counts: Counts, changes: Changes, first: int) -> tuple[int, int]:
    """Learn from example `first` on. Return where it stopped and, unless that is the end, `shortage`."""
    for i in range(first, len(changes.slots)):
        short = shortage(counts, changes, i)
        if short:
            return i, short
        remove(counts, integer(changes.slots[i]))
        insert(counts, changes, i)
    return len(changes.slots), 0


@lean_kernel
def forget(counts: Counts, slots: Array) -> None:
    for slot in slots:
        remove(counts, integer(slot))


@subroutine
def shortage(counts: Counts, changes: Changes, i: int) -> int:
    """0 if example i is sure to fit, or else how many cells it may need. Also look up its rows."""
    start, end = changes.bags.indptr[i], changes.bags.indptr[i + 1]
    vocabulary, cells, examples = counts.vocabulary, counts.cells, counts.examples
    labels, n_classes = changes.classes.shape[1], counts.counters[N_CLASSES]
    for label in changes.classes[i]:
        n_classes = max(n_classes, label + 1)
    find_into(vocabulary, changes.bags.indices[start:end], changes.rows[start:end])
    needed = 1
    for row in changes.rows[start:end]:
        needed += most_needed(cells, row, labels, n_classes)
    fits = (
        cells.free_lists[USED] + needed <= len(cells.classes)
        and has_room(vocabulary, end - start)
        and examples.free_lists[USED] + 2 * (end - start + labels) <= len(examples.entries)
        and changes.slots[i] < len(examples.slots)
    )
    return 0 if fits else needed


@subroutine
def insert(counts: Counts, changes: Changes, i: int) -> None:
    """Add example i, whose slot is vacant."""
    examples, slot = counts.examples, changes.slots[i]
    start, length = changes.bags.indptr[i], changes.bags.indptr[i + 1] - changes.bags.indptr[i]
    labels = 0
    for label in changes.classes[i]:
        labels += label >= 0
        counts.counters[N_CLASSES] = max(counts.counters[N_CLASSES], label + 1)
    first = allocate(examples.free_lists, examples.entries, order_for(length + labels))
    examples.slots[slot, FIRST], examples.slots[slot, LENGTH], examples.slots[slot, LABELS] = (
        first,
        length,
        labels,
    )
    for j in range(length):
        examples.entries[first + j] = hold(counts.vocabulary, changes.bags.indices[start + j])
        examples.amounts[first + j] = changes.bags.data[start + j]
    for k in range(labels):
        label = examples.entries[first + length + k] = changes.classes[i, k]
        counts.class_counts[label] += 1
        for entry in range(first, first + length):
            row, amount = examples.entries[entry], examples.amounts[entry]
            counts.squares[label] += add(counts.cells, row, label, amount, counts.counters[N_CLASSES])
            counts.feature_totals[label] += amount
    counts.counters[EXAMPLES] += 1
    counts.counters[SERIAL] += 1
    counts.counters[SLOTS] = max(counts.counters[SLOTS], slot + 1)


@subroutine
def remove(counts: Counts, slot: int) -> None:
    """Subtract the example in a slot, if there is one."""
    examples = counts.examples
    first = examples.slots[slot, FIRST]
    if not first:
        return
    rows, amounts, labels = example(examples, slot)
    for label in labels:
        counts.class_counts[label] -= 1
        for j in range(len(rows)):
            counts.squares[label] -= subtract(counts.cells, rows[j], label, amounts[j])
            counts.feature_totals[label] -= amounts[j]
    for row in rows:
        if release(counts.vocabulary, row):
            drop(counts.cells, row)
    free(examples.free_lists, examples.entries, first, order_for(len(rows) + len(labels)))
    examples.slots[slot, FIRST] = examples.slots[slot, LENGTH] = examples.slots[slot, LABELS] = 0
    counts.counters[EXAMPLES] -= 1


@inlined
def example(examples: Examples, slot: int) -> tuple[Array, Array, Array]:
    """A slot's vocabulary rows, their amounts, and its classes."""
    first = examples.slots[slot, FIRST]
    end = first + examples.slots[slot, LENGTH]
    labels = examples.entries[end : end + examples.slots[slot, LABELS]]
    return examples.entries[first:end], examples.amounts[first:end], labels
