"""Recognising boilerplate from labelled examples: sentences that recur, and say nothing of the class.

The sentences of the latest examples are counted by class. One is boilerplate if it is spread over the classes
much as all the examples are. One that keeps to a class, or to a few, is what those classes are about.
The values in boilerplate are counted too, since the number in "Error code: 404" may well tell the class.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from streamclf.kernels.arithmetic import log
from streamclf.kernels.jit import Array, inlined, integer, kernel, lean_kernel, subroutine

# Classes are counted in this many groups, by their remainder.
GROUPS = 16
# Each example also counts as a sentence with this key. Key 0 is an empty cell, or a subtracted entry.
_EXAMPLE = uint64(1)
# A place in the history takes this many bytes, with its two cells.
ENTRY_BYTES = 8 + 4 + 1 + 2 * (8 + 2 * GROUPS)
# A history is at most this long, so that a count fits its cell. Half of it is dropped when it is full.
MOST_ENTRIES = 1 << 16
# Of a longer text, the first and the last half of this many sentences are counted.
_MOST_SENTENCES = 128
# This many of the values in a text's boilerplate are counted.
MOST_VALUES = 32
_LEAST_REPEATS = 3
# While the examples are all of one class, as a sorted file starts, boilerplate is in this share of them.
_LEAST_SHARE = 0.05
# Boilerplate occurs in classes that have this share of the examples, and is this mixed relative to them all.
_LEAST_COVERAGE, _LEAST_IMPURITY = 0.55, 0.4
# A value tells the class if chance would gather it in one group with a probability under exp(-this).
_LEAST_SURPRISE = 8.0


class History(NamedTuple):
    """The sentences that were counted, oldest first. An example's entries follow its _EXAMPLE entry."""

    keys: Array  # uint64
    slots: Array  # int32
    groups: Array  # uint8
    length: Array  # int64 (1,)


class SentenceCounts(NamedTuple):
    """A history, and a hash table of its sums. The Classifier's lock guards it."""

    history: History
    keys: Array  # uint64 by cell
    counts: Array  # uint16 (cells, GROUPS)


def empty_counts(entries: int) -> SentenceCounts:
    """`entries` is a power of two."""
    columns = (np.zeros(entries - 1, dtype) for dtype in (uint64, np.int32, np.uint8))
    history = History._make([*columns, np.zeros(1, np.int64)])
    return SentenceCounts(history, np.zeros(2 * entries, uint64), np.zeros((2 * entries, GROUPS), np.uint16))


@subroutine
def find_boilerplate(counts: SentenceCounts, keys: Array, repeats: Array) -> None:
    """For each sentence, write how often it came if it is boilerplate, and else 0."""
    overall = counts.counts[_cell(counts, _EXAMPLE)]
    examples, impurity = _impurity(overall)
    for j in range(len(keys)):
        cell, repeats[j] = _cell(counts, keys[j] | uint64(2)), 0
        if not counts.keys[cell]:
            continue
        own = counts.counts[cell]
        n, own_impurity = _impurity(own)
        is_mixed = own_impurity >= _LEAST_IMPURITY * impurity if impurity else n >= _LEAST_SHARE * examples
        if n >= _LEAST_REPEATS and is_mixed:
            # This is an unbiased estimate of the sum of p²/q, whose inverse is the coverage.
            concentration, groups, pairs = 0.0, 0, n * (n - 1)
            for group in range(GROUPS):
                concentration += own[group] * (own[group] - 1.0) / max(overall[group], 1)
                groups += overall[group] > 0
            standard_error = np.sqrt(2 * (groups - 1) / pairs)
            if concentration * examples / pairs - 2 * standard_error <= 1 / _LEAST_COVERAGE:
                repeats[j] = n


@subroutine
def tells_the_class(counts: SentenceCounts, key: Any) -> bool:
    """Say whether most of a value's occurrences are in one group, beyond chance by Chernoff's bound."""
    cell = _cell(counts, key | uint64(2))
    if not counts.keys[cell]:
        return False
    own, overall = counts.counts[cell], counts.counts[_cell(counts, _EXAMPLE)]
    n, examples = _impurity(own)[0], _impurity(overall)[0]
    for group in range(GROUPS):
        inside, outside = integer(own[group]), n - integer(own[group])
        if inside > outside and inside * examples > n * overall[group]:
            expected = n * overall[group] / examples
            surprise = inside * log(inside / expected) + outside * log(max(outside, 1) / (n - expected))
            return bool(inside >= _LEAST_REPEATS and surprise >= _LEAST_SURPRISE)
    return False


@inlined
def _impurity(by_group: Array) -> tuple[int, float]:
    """Return the total, and the chance that two of the occurrences are of different groups."""
    total = pairs = 0
    for group in range(GROUPS):
        count = integer(by_group[group])
        total, pairs = total + count, pairs + count * (count - 1)
    return total, 1 - pairs / (total * (total - 1)) if total > 1 else 0.0


@subroutine
def add_example(counts: SentenceCounts, keys: Array, values: Array, slot: int, group: int) -> None:
    """Count each of an example's distinct sentences and values once."""
    history = counts.history
    if history.length[0] + min(len(keys), _MOST_SENTENCES) + len(values) >= len(history.keys):
        _drop_older_half(counts)
    first = history.length[0]
    _append(counts, _EXAMPLE, slot, group)
    for j in range(len(keys) + len(values)):
        if min(j, len(keys) - 1 - j) < _MOST_SENTENCES // 2:
            key, is_new = (keys[j] if j < len(keys) else values[j - len(keys)]) | uint64(2), True
            for earlier in history.keys[first : history.length[0]]:
                is_new &= earlier != key
            if is_new:
                _append(counts, key, slot, group)


@subroutine
def subtract_example(counts: SentenceCounts, slot: int) -> None:
    """Subtract the latest example of a slot, if the history still has it."""
    history = counts.history
    for entry in range(history.length[0] - 1, -1, -1):
        if history.slots[entry] == slot and _subtract_entry(counts, entry):
            break


@kernel
def subtract_examples(counts: SentenceCounts, slots: Array) -> None:
    """Do as `subtract_example` for each of these distinct slots, in one pass over the history."""
    history, left = counts.history, len(slots)
    wanted = np.zeros(slots.max() + 1, np.bool_)
    for slot in slots:
        wanted[slot] = True
    for entry in range(history.length[0] - 1, -1, -1):
        slot = history.slots[entry]
        if 0 <= slot < len(wanted) and wanted[slot] and _subtract_entry(counts, entry):
            wanted[slot], left = False, left - 1
            if not left:
                break


@inlined
def _subtract_entry(counts: SentenceCounts, entry: int) -> bool:
    """Subtract an entry unless that was done before, and say whether it was its example's first."""
    history = counts.history
    key, history.keys[entry] = history.keys[entry], 0
    if key:
        counts.counts[_cell(counts, key), history.groups[entry]] -= 1
    return bool(key == _EXAMPLE)


@lean_kernel
def recount(counts: SentenceCounts) -> None:
    """Fill an empty table from the history."""
    history = counts.history
    for entry in range(history.length[0]):
        if history.keys[entry]:
            _count(counts, history.keys[entry], history.groups[entry])


@subroutine
def _drop_older_half(counts: SentenceCounts) -> None:
    history, length = counts.history, counts.history.length[0]
    first = length // 2
    while first < length and history.keys[first] != _EXAMPLE:
        first += 1
    for cell in range(len(counts.keys)):
        if counts.keys[cell]:
            counts.keys[cell] = 0
            for group in range(GROUPS):
                counts.counts[cell, group] = 0
    history.length[0] = 0
    for entry in range(first, length):
        if history.keys[entry]:
            _append(counts, history.keys[entry], history.slots[entry], history.groups[entry])


@inlined
def _append(counts: SentenceCounts, key: Any, slot: int, group: int) -> None:
    history, entry = counts.history, counts.history.length[0]
    history.keys[entry], history.slots[entry], history.groups[entry] = key, slot, group
    history.length[0] += 1
    _count(counts, key, group)


@inlined
def _count(counts: SentenceCounts, key: Any, group: int) -> None:
    cell = _cell(counts, key)
    counts.keys[cell] = key
    counts.counts[cell, group] += 1


@inlined
def _cell(counts: SentenceCounts, key: Any) -> Any:
    """Return the key's cell, or the empty one where it would go."""
    mask = uint64(len(counts.keys) - 1)
    cell = (key >> uint64(32)) & mask
    while counts.keys[cell] and counts.keys[cell] != key:
        cell = (cell + uint64(1)) & mask
    return cell
