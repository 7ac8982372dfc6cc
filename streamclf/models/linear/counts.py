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
from streamclf.models.linear.pool import USED, allocate, empty_ledger, free, order_for
from streamclf.models.linear.products import Scratch, scratch_for
from streamclf.models.protocol import Lesson

# Indices into `Counts.tally`.
EXAMPLES, WIDTH, SLOTS, SERIAL = range(4)
# Columns of `Examples.slots`. An example's block holds its vocabulary rows, and then its classes.
FIRST, LENGTH, LABELS = range(3)


class Examples(NamedTuple):
    slots: Array  # int32 (slots, 3); FIRST is 0 in a vacant one
    entries: Array  # int32
    amounts: Array  # float32 by entry: whole numbers, as added to the sums
    ledger: Array


class Counts(NamedTuple):
    vocabulary: Vocabulary
    cells: Cells
    examples: Examples
    scratch: Scratch
    members: Array  # float64 by class: examples
    masses: Array  # float64 by class: the total of its sums
    squares: Array  # float64 by class: the total of their squares
    tally: Array  # int64: examples retained; and classes, slots and examples so far


class Batch(NamedTuple):
    """A lesson as kernels take it. `rows` is scratch space, as long as the hashes."""

    bags: Bags
    classes: Array
    slots: Array
    rows: Array


def empty_counts(max_classes: int, planes: int) -> Counts:
    entries = np.zeros(0, np.int32)
    examples = Examples(np.zeros((0, 3), np.int32), entries, np.zeros(0, np.float32), empty_ledger())
    by_class = np.zeros(max_classes), np.zeros(max_classes), np.zeros(max_classes)
    cells = empty_cells(planes)
    return Counts(empty_vocabulary(), cells, examples, scratch_for(cells), *by_class, np.zeros(4, np.int64))


def taught(counts: Counts, lesson: Lesson, bags: Bags, learn: Callable[..., Any], *rest: Any) -> Counts:
    """Run a kernel like `learn_from` over a lesson, making room whenever it asks."""
    batch = Batch(bags, lesson.classes, lesson.slots, np.empty(len(bags.hashes), np.int32))
    done, short = learn(counts, batch, 0, *rest)
    while short:
        counts = _with_room(counts, batch, short)
        done, short = learn(counts, batch, done, *rest)
    return counts


def _with_room(counts: Counts, batch: Batch, more_cells: int) -> Counts:
    vocabulary = vocabularies.with_room(counts.vocabulary, int(np.diff(batch.bags.bounds).max()))
    slots, entries, amounts, ledger = counts.examples
    length = int(ledger[USED]) + 2 * (len(batch.rows) + batch.classes.size) + 1
    slots = grown(slots, int(batch.slots.max()) + 1)
    cells = tables.with_room(counts.cells, len(vocabulary.hashes), more_cells)
    return counts._replace(
        vocabulary=vocabulary,
        cells=cells,
        scratch=scratch_for(cells),
        examples=Examples(slots, grown(entries, length), grown(amounts, length), ledger),
    )


def state_of(counts: Counts) -> dict[str, Array]:
    """Views of the parts that are in use."""
    vocabulary, cells, examples = counts[:3]
    rows, used, entries = vocabulary.tally[ROWS], cells.ledger[USED], examples.ledger[USED]
    parts = {
        "vocabulary": (vocabulary.hashes[:rows], vocabulary.documents[:rows], vocabulary.tally),
        "cells": (
            cells.rows[:rows],
            cells.totals[:rows],
            cells.classes[:used],
            cells.sums[:used],
            cells.learned[:, :used],
            cells.ledger,
        ),
        "examples": (examples.slots, examples.entries[:entries], examples.amounts[:entries], examples.ledger),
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
def learn_from(counts: Counts, batch: Batch, first: int) -> tuple[int, int]:
    """Learn from example `first` on. Return where it stopped and, unless that is the end, `shortage`."""
    for i in range(first, len(batch.slots)):
        short = shortage(counts, batch, i)
        if short:
            return i, short
        remove(counts, integer(batch.slots[i]))
        insert(counts, batch, i)
    return len(batch.slots), 0


@lean_kernel
def forget(counts: Counts, slots: Array) -> None:
    for slot in slots:
        remove(counts, integer(slot))


@subroutine
def shortage(counts: Counts, batch: Batch, i: int) -> int:
    """0 if example i is sure to fit, or else how many cells it may need. Also look up its rows."""
    start, end = batch.bags.bounds[i], batch.bags.bounds[i + 1]
    vocabulary, cells, examples = counts.vocabulary, counts.cells, counts.examples
    labels, width = batch.classes.shape[1], counts.tally[WIDTH]
    for label in batch.classes[i]:
        width = max(width, label + 1)
    find_into(vocabulary, batch.bags.hashes[start:end], batch.rows[start:end])
    needed = 1
    for row in batch.rows[start:end]:
        needed += most_needed(cells, row, labels, width)
    fits = (
        cells.ledger[USED] + needed <= len(cells.classes)
        and has_room(vocabulary, end - start)
        and examples.ledger[USED] + 2 * (end - start + labels) <= len(examples.entries)
        and batch.slots[i] < len(examples.slots)
    )
    return 0 if fits else needed


@subroutine
def insert(counts: Counts, batch: Batch, i: int) -> None:
    """Add example i, whose slot is vacant."""
    examples, slot = counts.examples, batch.slots[i]
    start, length = batch.bags.bounds[i], batch.bags.bounds[i + 1] - batch.bags.bounds[i]
    labels = 0
    for label in batch.classes[i]:
        labels += label >= 0
        counts.tally[WIDTH] = max(counts.tally[WIDTH], label + 1)
    first = allocate(examples.ledger, examples.entries, order_for(length + labels))
    examples.slots[slot, FIRST], examples.slots[slot, LENGTH], examples.slots[slot, LABELS] = (
        first,
        length,
        labels,
    )
    for j in range(length):
        examples.entries[first + j] = hold(counts.vocabulary, batch.bags.hashes[start + j])
        examples.amounts[first + j] = batch.bags.counts[start + j]
    for k in range(labels):
        label = examples.entries[first + length + k] = batch.classes[i, k]
        counts.members[label] += 1
        for entry in range(first, first + length):
            row, amount = examples.entries[entry], examples.amounts[entry]
            counts.squares[label] += add(counts.cells, row, label, amount, counts.tally[WIDTH])
            counts.masses[label] += amount
    counts.tally[EXAMPLES] += 1
    counts.tally[SERIAL] += 1
    counts.tally[SLOTS] = max(counts.tally[SLOTS], slot + 1)


@subroutine
def remove(counts: Counts, slot: int) -> None:
    """Subtract the example in a slot, if there is one."""
    examples = counts.examples
    first = examples.slots[slot, FIRST]
    if not first:
        return
    rows, amounts, labels = example(examples, slot)
    for label in labels:
        counts.members[label] -= 1
        for j in range(len(rows)):
            counts.squares[label] -= subtract(counts.cells, rows[j], label, amounts[j])
            counts.masses[label] -= amounts[j]
    for row in rows:
        if release(counts.vocabulary, row):
            drop(counts.cells, row)
    free(examples.ledger, examples.entries, first, order_for(len(rows) + len(labels)))
    examples.slots[slot, FIRST] = examples.slots[slot, LENGTH] = examples.slots[slot, LABELS] = 0
    counts.tally[EXAMPLES] -= 1


@inlined
def example(examples: Examples, slot: int) -> tuple[Array, Array, Array]:
    """A slot's vocabulary rows, their amounts, and its classes."""
    first = examples.slots[slot, FIRST]
    end = first + examples.slots[slot, LENGTH]
    labels = examples.entries[end : end + examples.slots[slot, LABELS]]
    return examples.entries[first:end], examples.amounts[first:end], labels
