"""The stored examples, laid out for growth."""

import numpy as np

from streamclf.features.jit import Array, lean_kernel
from streamclf.features.text import KIND_BITS
from streamclf.features.vocabulary import ROWS
from streamclf.models.stored.entries import ATTRIBUTE, CATEGORY, NUMBER, kinds
from streamclf.models.stored.store import CLASS, FIRST, LENGTH, Store, example
from streamclf.models.tree.branching import Reached
from streamclf.models.tree.impurity import CRITERIA, GINI, Sample, bits_up_to
from streamclf.models.tree.splits import ENTRY
from streamclf.models.tree.words import Census, blank_census
from streamclf.settings.model import ModelSettings

# An attribute with more values than this, and under two examples for each, is taken for an identifier.
_FEW_VALUES = 20


def root_of(store: Store, settings: ModelSettings) -> tuple[Sample, Census, Reached]:
    slots = np.flatnonzero(store.slots[:, FIRST])
    slots = slots[_order(store.slots[slots, CLASS])]
    kind_of = kinds(store.vocabulary.hashes[: store.vocabulary.tally[ROWS]])
    count, classes, tokens = len(slots), len(store.members), store.slots[:, LENGTH].sum()
    census = blank_census(np.empty(tokens, np.uint32), np.zeros(count + 1, np.int64), len(kind_of), classes)
    entries, owners = np.empty(tokens, ENTRY), np.zeros(len(kind_of), np.intp)
    entries = entries[: _gather(store, slots, census, entries, owners)]

    choices = np.bincount(owners, minlength=len(kind_of))
    identifiers = (choices > _FEW_VALUES) & (2 * choices > store.vocabulary.documents[: len(kind_of)])
    useless = (kind_of == ATTRIBUTE) & ((choices < 2) | identifiers)
    entries = _sorted(entries.compress(~useless[entries["row"]]))

    criterion = CRITERIA.index(settings.criterion)
    sample = Sample(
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
    return sample, census, Reached(examples, np.ones(count), entries, store.members.astype(float))


@lean_kernel
def _gather(store: Store, slots: Array, census: Census, entries: Array, owners: Array) -> int:
    """Words go to the census, and features to the entries, which are counted.

    An ATTRIBUTE's value is the row of the token before it, and it is that row's owner.
    """
    words = features = 0
    for i, slot in enumerate(slots):
        rows, values = example(store, slot)
        for j, row in enumerate(rows):
            kind = store.vocabulary.hashes[row] & KIND_BITS
            if kind < NUMBER:
                census.rows[words] = row
                words += 1
            elif kind != CATEGORY:
                entry = entries[features]
                entry.row, entry.example, entry.value = row, i, values[j]
                features += 1
                if kind == ATTRIBUTE:
                    entry.value, owners[rows[j - 1]] = rows[j - 1], row
        census.bounds[i + 1] = words
    return features


def _sorted(entries: Array) -> Array:
    """By row, and then by value."""
    # The bits of floats are in the order of their sizes.
    sizes = np.abs(entries["value"]).view(np.int32)
    by_value = _order(np.where(entries["value"] < 0, -sizes, sizes))
    return entries.take(by_value[_order(entries["row"][by_value])])


def _order(keys: Array) -> Array:
    """A stable `argsort` of 32-bit integers, several times faster than numpy's."""
    order: Array = np.sort(keys.astype(np.int64) << 32 | np.arange(len(keys))) & 0xFFFFFFFF
    return order
