"""A support vector machine with squared hinge loss, solved online in its dual.

With one label, an example's class should lead each rival by 1 (Weston and Watkins 1999). With several, its
classes should score 1 and the others at most 0. Each new example gets a few steps of coordinate descent,
and so do some retained ones, much as in LaRank (Bordes et al. 2007). The weights are a sum of the examples'
amounts times their dual variables, so an example can be taken out again. An evicted example leaves its
share behind. Only existing cells have weights.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int32, uint32, uint64

from streamclf.features.bags import KIND_BITS, NUMBER
from streamclf.features.vocabulary import ROWS
from streamclf.kernels.arithmetic import mix64
from streamclf.kernels.arrays import grown
from streamclf.kernels.jit import Array, inlined, integer, lean_kernel, subroutine
from streamclf.kernels.numba_internals import SIMD_WIDTH
from streamclf.models.auto.learners import tf_idf_norm
from streamclf.models.linear.cells import Cells, span
from streamclf.models.linear.counts import Counts
from streamclf.models.linear.products import CellList, list_cells, multiply, unpack
from streamclf.models.store import FIRST, N_CLASSES, N_SLOTS, example

# One example has dual variables for at most _DUALS classes, and one visit moves at most _STEPS.
_DUALS, _STEPS = 16, 3
# This is half the inverse of the usual C.
_SOFTNESS = float32(0.4)
_TOLERANCE = float32(0.02)
# A text whose tokens are typically in more examples than this takes shorter steps.
_FEW_REPEATS = float32(8)
# A label that the model contradicts may well be wrong, so it pushes no harder than one that it is unsure of.
_STEEPEST = float32(1)
_NEVER = float32(np.inf)
# These are the columns of `OnlineSVM.ring`.
_NEXT, _PREVIOUS = range(2)
SLOT_BYTES = _DUALS * (2 + 4) + 2 * 4


class OnlineSVM(NamedTuple):
    dual_classes: Array  # int16 (slots, _DUALS)
    duals: Array  # float32 (slots, _DUALS), over the length of the example's tf-idf vector; 0 is unused
    ring: Array  # int32 (slots, 2): the examples of each class, by its first label, as a circular list
    next_visit: Array  # int32 by class: the slot to visit next, or -1


def empty_svm(max_classes: int) -> OnlineSVM:
    by_slot = np.zeros((0, _DUALS), np.int16), np.zeros((0, _DUALS), float32), np.zeros((0, 2), int32)
    return OnlineSVM(*by_slot, np.full(max_classes, -1, int32))


def reserve(svm: OnlineSVM, slots: int) -> OnlineSVM:
    by_slot = (grown(array, slots) for array in svm[:3])
    return OnlineSVM._make([*by_slot, svm.next_visit])


@lean_kernel
def clear_empty_classes(svm: OnlineSVM, counts: Counts) -> None:
    """Zero the weights of the classes that have no examples, and other examples' dual variables for them."""
    store, cells = counts.store, counts.cells
    for slot in range(store.counters[N_SLOTS]):
        for k in range(_DUALS):
            if not store.class_counts[svm.dual_classes[slot, k]]:
                svm.duals[slot, k] = 0
    for row in range(store.vocabulary.counters[ROWS]):
        for cell in span(cells, row, store.counters[N_CLASSES]):
            if not store.class_counts[cells.classes[cell]]:
                cells.learned[cell] = 0


@subroutine
def add_example(svm: OnlineSVM, counts: Counts, slot: int) -> None:
    """Put an example that was just counted last in line in its class."""
    labels, ring = example(counts.store, slot)[2], svm.ring
    if len(labels):
        following = svm.next_visit[labels[0]]
        if following < 0:
            following = svm.next_visit[labels[0]] = ring[slot, _PREVIOUS] = slot
        preceding = ring[following, _PREVIOUS]
        ring[slot, _NEXT], ring[slot, _PREVIOUS] = following, preceding
        ring[preceding, _NEXT] = ring[following, _PREVIOUS] = slot


@subroutine
def unlearn_example(svm: OnlineSVM, counts: Counts, slot: int, multi_label: bool, changes: Array) -> None:
    """Take an example whose label was wrong out of the weights, and then `detach_example` it."""
    rows, amounts, labels = example(counts.store, slot)
    n_classes = counts.store.counters[N_CLASSES]
    for label in range(n_classes + SIMD_WIDTH):
        changes[label] = 0
    for k in range(_DUALS):
        changes[svm.dual_classes[slot, k]] -= svm.duals[slot, k]
        if not multi_label:
            changes[labels[0]] += svm.duals[slot, k]
    cell_list = list_cells(counts.cells, rows, n_classes, counts.scratch)
    _push(counts.cells, cell_list, amounts, changes, n_classes)
    detach_example(svm, counts, slot)


@subroutine
def detach_example(svm: OnlineSVM, counts: Counts, slot: int) -> None:
    """Stop visiting the example in a slot, if there is one, before it is subtracted from the counts.

    What it taught stays until later examples overrule it: taking it out would unbalance the weights
    faster than rehearsal mends them.
    """
    labels = example(counts.store, slot)[2]
    for k in range(_DUALS):
        svm.duals[slot, k] = 0
    if len(labels):
        following, preceding = svm.ring[slot, _NEXT], svm.ring[slot, _PREVIOUS]
        svm.ring[preceding, _NEXT], svm.ring[following, _PREVIOUS] = following, preceding
        if svm.next_visit[labels[0]] == slot:
            svm.next_visit[labels[0]] = -1 if following == slot else following


@subroutine
def train(
    svm: OnlineSVM, counts: Counts, slot: int, rehearsals: int, seed: int, multi_label: bool, scores: Array
) -> None:
    """Visit a new example, and then old ones: by turns one of its strongest rival, and any one.

    The rival's examples push back, which is what keeps a burst of one class from swamping the others.
    """
    rival = _visit(svm, counts, slot, multi_label, scores)
    for turn in range(rehearsals):
        if turn % 2 == 0 and rival >= 0 and svm.next_visit[rival] >= 0:
            old = svm.next_visit[rival]
            svm.next_visit[rival] = svm.ring[old, _NEXT]
        else:
            chance = mix64(mix64(uint64(seed)) + uint64(turn))
            old = int32(chance % uint64(max(counts.store.counters[N_SLOTS], 1)))
        if counts.store.slots[old, FIRST]:
            _visit(svm, counts, integer(old), multi_label, scores)


@subroutine
def _visit(svm: OnlineSVM, counts: Counts, slot: int, multi_label: bool, work: Array) -> int:
    """Step on the dual variables that are furthest from optimal. Return the strongest rival, or -1."""
    rows, amounts, labels = example(counts.store, slot)
    cells, scratch, n_classes = counts.cells, counts.scratch, counts.store.counters[N_CLASSES]
    length, cell_list = tf_idf_norm(counts, rows, amounts), list_cells(cells, rows, n_classes, scratch)
    if not length:
        return -1
    for j in range(len(rows)):
        scratch.x[j] *= scratch.idfs[j] / length
    share = float32(1) if multi_label else _step_size(counts, rows, amounts, length)
    step_size = share / (float32(1 if multi_label else 2) + _SOFTNESS)
    multiply(cells, cell_list, scratch.x, cells.learned, n_classes, work[0])
    scores, changes = work[0, :n_classes], work[1]
    for label in range(n_classes + SIMD_WIDTH):
        changes[label] = 0
    dual_classes, duals = svm.dual_classes[slot], svm.duals[slot]
    # From here on, `scores` holds by how much each class should move, if its dual variable were 0.
    goal = float32(0) if multi_label else scores[labels[0]] - float32(1)
    for label in range(len(scores)):
        scores[label] = goal - scores[label] if counts.store.class_counts[label] else _NEVER
    for label in labels:
        scores[label] = scores[label] + float32(1) if multi_label else _NEVER
    strongest, own_step, moved = -1, float32(0), False
    for _ in range(_STEPS + multi_label * len(labels)):
        label, k, gradient = _steepest(dual_classes, duals, labels, length, own_step, scores)
        if label < 0:
            break
        old = duals[k] * length
        new = old + step_size * (gradient if multi_label else max(gradient, -_STEEPEST))
        new = max(new, float32(0)) if _among(label, labels) else min(new, float32(0))
        dual_classes[k], duals[k] = label, new / length
        changes[label] += (new - old) / length
        scores[label] -= new - old
        own_step += float32(0) if multi_label else old - new
        strongest = label if strongest < 0 and new < 0 else strongest
        moved = True
    if own_step:
        changes[labels[0]] = own_step / length
    if moved:
        _push(cells, cell_list, amounts, changes, n_classes)
    return strongest


@inlined
def _step_size(counts: Counts, rows: Array, amounts: Array, length: Any) -> Any:
    """Return the share of a full step to take. A record always takes the whole.

    A full step for one copy of a machine-written text moves all its copies, whose labels may differ. So the
    step shrinks with the harmonic mean of how many examples have each of the text's tokens.
    """
    vocabulary, rarity = counts.store.vocabulary, float32(0)
    if vocabulary.hashes[rows[0]] & uint64(KIND_BITS) >= NUMBER:
        return float32(1)
    for j in range(len(rows)):
        value = float32(amounts[j]) * counts.scratch.idfs[j]
        rarity += value * value / float32(vocabulary.doc_freq[uint32(rows[j])])
    return min(float32(1), _FEW_REPEATS * rarity / (length * length))


@inlined
def _steepest(
    dual_classes: Array, duals: Array, labels: Array, length: Any, own_step: Any, moves: Array
) -> tuple[int, int, Any]:
    """Return the class whose dual variable has the steepest gradient, its place, and the gradient."""
    best, place, steepest, vacant = -1, -1, _TOLERANCE, -1
    for k in range(_DUALS):
        if not duals[k]:
            vacant = k
            continue
        gradient = moves[dual_classes[k]] + own_step - _SOFTNESS * duals[k] * length
        if abs(gradient) > abs(steepest):
            best, place, steepest = dual_classes[k], k, gradient
    if vacant >= 0:
        for label in labels:
            if abs(steepest) < moves[label] < _NEVER and not _has_dual(label, dual_classes, duals):
                best, place, steepest = label, vacant, moves[label]
        for label in range(len(moves)):
            if moves[label] + own_step < -abs(steepest) and not (
                _among(label, labels) or _has_dual(label, dual_classes, duals)
            ):
                best, place, steepest = label, vacant, moves[label] + own_step
    return best, place, steepest


@inlined
def _among(label: int, labels: Array) -> bool:
    found = False
    for other in labels:
        found |= other == label
    return found


@inlined
def _has_dual(label: int, dual_classes: Array, duals: Array) -> bool:
    found = False
    for k in range(_DUALS):
        found |= (dual_classes[k] == label) & (duals[k] != 0)
    return found


@inlined
def _push(cells: Cells, cell_list: CellList, amounts: Array, changes: Array, n_classes: int) -> None:
    """Add an example's amounts, times each class's change, to the weights."""
    weights = cells.learned
    for entry in cell_list.short:
        j, cell = unpack(entry)
        weights[cell] += changes[uint32(cells.classes[cell])] * float32(amounts[j])
    for label in range(n_classes):
        if changes[label]:
            for entry in cell_list.long:
                j, start = unpack(entry)
                weights[uint32(start + label)] += changes[label] * float32(amounts[j])
