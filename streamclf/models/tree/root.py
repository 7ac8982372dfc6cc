"""The stored examples, laid out for growth."""

import numpy as np

from streamclf.features.bags import ATTRIBUTE, CATEGORY, KIND_BITS, NUMBER, kinds
from streamclf.features.vocabulary import ROWS
from streamclf.kernels.jit import Array, lean_kernel
from streamclf.models.store import CLASS, FIRST, ExampleStore, example
from streamclf.models.tree.impurity import CRITERIA, GINI, TrainingSet, bits_up_to
from streamclf.models.tree.splits import ENTRY, NodeData
from streamclf.models.tree.words import TermClassCounts, empty_term_counts
from streamclf.settings.model import ModelSettings

# An attribute with more values than this, and under two examples for each, is taken for an identifier.
_FEW_VALUES = 20


def root_of(store: ExampleStore, settings: ModelSettings) -> tuple[TrainingSet, TermClassCounts, NodeData]:
    slots = np.flatnonzero(store.slots[:, FIRST])
    slots = slots[np.argsort(store.slots[slots, CLASS], kind="stable")]
    kind_of = kinds(store.vocabulary.hashes[: store.vocabulary.counters[ROWS]])
    doc_freq = store.vocabulary.doc_freq[: len(kind_of)]
    count, classes, uses = len(slots), len(store.class_sizes), doc_freq[kind_of < NUMBER].sum()
    term_counts = empty_term_counts(
        np.empty(uses, np.uint32), np.zeros(count + 1, np.int64), len(kind_of), classes
    )

    sizes = np.where((kind_of == NUMBER) | (kind_of == ATTRIBUTE), doc_freq, 0)
    ends, keys, owners = sizes.cumsum(), np.empty(sizes.sum(), np.int64), np.zeros(len(kind_of), np.intp)
    _gather(store, slots, term_counts, keys, ends - sizes, owners)
    choices = np.bincount(owners, minlength=len(kind_of))
    identifiers = (choices > _FEW_VALUES) & (2 * choices > doc_freq)
    useless = (kind_of == ATTRIBUTE) & ((choices < 2) | identifiers)
    rows = np.flatnonzero((sizes > 0) & ~useless)
    entries = _entries(rows, [keys[ends[row] - sizes[row] : ends[row]] for row in rows])

    criterion = CRITERIA.index(settings.criterion)
    sample = TrainingSet(
        kinds=kind_of,
        classes=store.slots[slots, CLASS].astype(np.uint32),
        weights=np.ones(count),
        branches=np.zeros(count, np.int32),
        left=np.zeros(classes),
        known=np.zeros(classes),
        whole_bits=bits_up_to(count),
        criterion=criterion,
        min_leaf=float(settings.min_leaf),
        min_gain=float(settings.min_gain),
        multiway=criterion != GINI,
    )
    examples = np.zeros(count, ENTRY)
    examples["example"] = np.arange(count)
    return sample, term_counts, NodeData(examples, np.ones(count), entries, store.class_sizes.copy())


@lean_kernel
def _gather(
    store: ExampleStore,
    slots: Array,
    term_counts: TermClassCounts,
    keys: Array,
    cursors: Array,
    owners: Array,
) -> None:
    """Copy words to the term counts, and each feature to its row's cursor as a key that sorts by value.

    An ATTRIBUTE's value is the row of the token before it, and it is that row's owner.
    """
    words = 0
    for i, slot in enumerate(slots):
        rows, values, _ = example(store, slot)
        for j, row in enumerate(rows):
            kind, value = store.vocabulary.hashes[row] & KIND_BITS, values[j]
            if kind < NUMBER:
                term_counts.rows[words] = row
                words += 1
            elif kind != CATEGORY:
                if kind == ATTRIBUTE:
                    value, owners[rows[j - 1]] = np.float32(rows[j - 1]), row
                # The bits of positive floats are in the order of their values.
                size = np.float32(abs(value)).view(np.int32)
                keys[cursors[row]] = (-size if value < 0 else size) << 32 | i
                cursors[row] += 1
        term_counts.indptr[i + 1] = words


def _entries(rows: Array, keys: list[Array]) -> Array:
    """Sort the keys of each row, and unpack them into ENTRY records."""
    entries = np.empty(sum(map(len, keys)), ENTRY)
    start = 0
    for row, own in zip(rows.tolist(), keys, strict=True):
        own.sort()
        _unpack(row, own, entries[start : start + len(own)])
        start += len(own)
    return entries


@lean_kernel
def _unpack(row: int, keys: Array, entries: Array) -> None:
    for i, key in enumerate(keys):
        entry, size = entries[i], np.int32(abs(key >> 32)).view(np.float32)
        entry.row, entry.example, entry.value = row, key & 0xFFFFFFFF, -size if key < 0 else size
