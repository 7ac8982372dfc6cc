"""How the words of a node's examples fall among the classes.

A test on a word mostly peels a few texts off the many, so trees of text are deep. The larger branch
therefore inherits its parent's counts, less the texts that left, and only their classes are gone over again.
"""

from typing import Any, NamedTuple

import numpy as np

from streamclf.kernels.jit import Array, inlined, subroutine
from streamclf.models.tree.impurity import ROUNDING, Group, TrainingSet, term
from streamclf.models.tree.splits import PRESENCE, consider

# `size` and `inside` are the Group of the examples that have the word, and `outside` is what taking them away
# adds to the node's terms. `last` is its latest USE. `change` is the weight that one class is about to gain.
WORD = np.dtype(
    [("row", np.uint32), ("last", np.int32)]
    + [(name, float) for name in ("size", "inside", "outside", "change")]
)
# A use holds an example that has a word, and the use before it or -1.
USE = np.dtype([("example", np.uint32), ("before", np.int32)])
# A cell holds the examples of one class that have a word, and their part of its `outside`.
CELL = np.dtype([("word", np.uint64), ("weight", float), ("outside", float)])
# These index `TermClassCounts.totals`.
WORDS, EXAMPLES = range(2)


class TermClassCounts(NamedTuple):
    rows: Array  # uint32: the words of example i are `rows[bounds[i] : bounds[i + 1]]`
    indptr: Array
    places: Array  # uint32 by vocabulary row: its place in `words`, if that has the row
    words: Array  # WORD records
    uses: Array  # USE records
    cells: Array  # CELL records, class by class
    spans: Array  # (classes, 2): where each class's cells start and end
    totals: Array  # how many words and examples there were when they were last counted afresh


def empty_term_counts(rows: Array, indptr: Array, vocabulary: int, classes: int) -> TermClassCounts:
    by_row = np.zeros(vocabulary, np.uint32), np.empty(vocabulary, WORD)
    by_use = np.empty(len(rows), USE), np.empty(len(rows), CELL)
    return TermClassCounts(
        rows, indptr, *by_row, *by_use, np.zeros((classes, 2), np.int64), np.zeros(2, np.int64)
    )


@subroutine
def count_words(sample: TrainingSet, term_counts: TermClassCounts, examples: Array, counts: Array) -> None:
    """Count the words of these examples afresh. `counts` is how many there are of each class."""
    words = uses = cells = first = 0
    for i, entry in enumerate(examples):
        for row in term_counts.rows[
            term_counts.indptr[entry.example] : term_counts.indptr[entry.example + 1]
        ]:
            if term_counts.places[row] >= words or term_counts.words[term_counts.places[row]].row != row:
                term_counts.places[row], word = words, term_counts.words[words]
                word.row, word.last = row, -1
                word.size = word.inside = word.outside = word.change = 0
                words += 1
            word = term_counts.words[term_counts.places[row]]
            # Kept only if the word is new to the class. A branch on that could not be predicted.
            cell = term_counts.cells[cells]
            cell.word, cell.weight, cell.outside = term_counts.places[row], 0, 0
            cells += word.change == 0
            word.change += sample.weights[entry.example]
            term_counts.uses[uses].example, term_counts.uses[uses].before, word.last = (
                entry.example,
                word.last,
                uses,
            )
            uses += 1
        if _ends_class(sample, examples, i):
            label = sample.classes[entry.example]
            term_counts.spans[label, 0], term_counts.spans[label, 1], first = first, cells, cells
            _apply_class_changes(sample, term_counts, label, counts[label])
    term_counts.totals[WORDS], term_counts.totals[EXAMPLES] = words, len(examples)


@subroutine
def subtract(sample: TrainingSet, term_counts: TermClassCounts, examples: Array, counts: Array) -> None:
    """Take these examples out, which leaves `counts` of each class."""
    for i, entry in enumerate(examples):
        for row in term_counts.rows[
            term_counts.indptr[entry.example] : term_counts.indptr[entry.example + 1]
        ]:
            term_counts.words[term_counts.places[row]].change -= sample.weights[entry.example]
        if _ends_class(sample, examples, i):
            label = sample.classes[entry.example]
            _apply_class_changes(sample, term_counts, label, counts[label])


@subroutine
def score_words(sample: TrainingSet, term_counts: TermClassCounts, node: Group, splits: Array) -> int:
    """Write the split on each word that has one, and return how many there are."""
    found = 0
    for word in term_counts.words[: term_counts.totals[WORDS]]:
        split = splits[found]
        split.row, split.start, split.end, split.gain = word.row, 0, 0, -np.inf
        inside, outside = (
            Group(word.size, word.inside),
            Group(node.size - word.size, node.terms + word.outside),
        )
        consider(sample, split, PRESENCE, 0, inside, outside, node, node.size)
        found += split.gain > -ROUNDING
    return found


@subroutine
def route_word(sample: TrainingSet, term_counts: TermClassCounts, row: int) -> None:
    """Send the examples that have the word down branch 0."""
    use = term_counts.words[term_counts.places[row]].last
    while use >= 0:
        sample.branches[term_counts.uses[use].example] = 0
        use = term_counts.uses[use].before


@subroutine
def _apply_class_changes(sample: TrainingSet, term_counts: TermClassCounts, label: int, count: float) -> None:
    """Apply the changes to a class that now has `count` examples."""
    whole = term(sample, count)
    for cell in term_counts.cells[term_counts.spans[label, 0] : term_counts.spans[label, 1]]:
        word = term_counts.words[cell.word]
        weight = cell.weight + word.change
        outside = term(sample, count - weight) - whole
        word.size += word.change
        word.inside += term(sample, weight) - term(sample, cell.weight)
        word.outside += outside - cell.outside
        cell.weight, cell.outside, word.change = weight, outside, 0


@inlined
def _ends_class(sample: TrainingSet, examples: Array, i: int) -> Any:
    classes = sample.classes
    return i + 1 == len(examples) or classes[examples[i].example] != classes[examples[i + 1].example]
