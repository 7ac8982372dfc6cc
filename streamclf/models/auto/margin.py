"""The margin learner: a support vector machine with squared hinge loss, solved online in its dual.

With one label, an example's class should lead each rival by 1 (Weston and Watkins 1999). With several, its
classes should score 1 and the others at most 0. Each new example gets a few steps of coordinate descent,
and so do some retained ones, much as in LaRank (Bordes et al. 2007). The weights are a sum of the examples'
amounts times their dual variables, so an example can be taken out again. An evicted example leaves its
share behind. Only existing cells have weights.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int32, uint32, uint64

from streamclf.kernels.arithmetic import scramble
from streamclf.kernels.arrays import grown
from streamclf.kernels.jit import Array, inlined, integer, subroutine
from streamclf.kernels.simd import LANES
from streamclf.models.auto.members import weigh
from streamclf.models.linear.cells import Cells
from streamclf.models.linear.counts import FIRST, SLOTS, WIDTH, Counts, example
from streamclf.models.linear.products import Reach, multiply, reach_of, unpack

# The most classes that one example has dual variables for, and the most that one visit moves.
_DUALS, _STEPS = 16, 3
# Half the inverse of the usual C.
_SOFTNESS = float32(0.4)
_TOLERANCE = float32(0.02)
_NEVER = float32(np.inf)
# Columns of `Margin.ring`.
_NEXT, _PREVIOUS = range(2)


class Margin(NamedTuple):
    rivals: Array  # int32 (slots, _DUALS): classes
    duals: Array  # float32 (slots, _DUALS), over the length of the example's tf-idf vector; 0 is unused
    ring: Array  # int32 (slots, 2): the examples of each class, by its first label, as a circular list
    turns: Array  # int32 by class: the slot to visit next, or -1


def empty_margin(max_classes: int) -> Margin:
    by_slot = np.zeros((0, _DUALS), int32), np.zeros((0, _DUALS), float32), np.zeros((0, 2), int32)
    return Margin(*by_slot, np.full(max_classes, -1, int32))


def with_room(margin: Margin, slots: int) -> Margin:
    if slots <= len(margin.ring):
        return margin
    return Margin(
        grown(margin.rivals, slots), grown(margin.duals, slots), grown(margin.ring, slots), margin.turns
    )


@subroutine
def enrol(margin: Margin, counts: Counts, slot: int) -> None:
    """Put an example that was just counted last in line in its class."""
    labels, ring = example(counts.examples, slot)[2], margin.ring
    if len(labels):
        following = margin.turns[labels[0]]
        if following < 0:
            following = margin.turns[labels[0]] = ring[slot, _PREVIOUS] = slot
        preceding = ring[following, _PREVIOUS]
        ring[slot, _NEXT], ring[slot, _PREVIOUS] = following, preceding
        ring[preceding, _NEXT] = ring[following, _PREVIOUS] = slot


@subroutine
def withdraw(margin: Margin, counts: Counts, slot: int, multi_label: bool, changes: Array) -> None:
    """Take an example whose label was wrong out of the weights, and then `retire` it."""
    rows, amounts, labels = example(counts.examples, slot)
    width = counts.tally[WIDTH]
    for label in range(width + LANES):
        changes[label] = 0
    for k in range(_DUALS):
        changes[margin.rivals[slot, k]] -= margin.duals[slot, k]
        if not multi_label:
            changes[labels[0]] += margin.duals[slot, k]
    _push(counts.cells, reach_of(counts.cells, rows, width, counts.scratch), amounts, changes, width)
    retire(margin, counts, slot)


@subroutine
def retire(margin: Margin, counts: Counts, slot: int) -> None:
    """Stop visiting the example in a slot, if there is one, before it is subtracted from the counts.

    What it taught stays until later examples overrule it: taking it out would unbalance the weights
    faster than rehearsal mends them.
    """
    labels = example(counts.examples, slot)[2]
    for k in range(_DUALS):
        margin.duals[slot, k] = 0
    if len(labels):
        following, preceding = margin.ring[slot, _NEXT], margin.ring[slot, _PREVIOUS]
        margin.ring[preceding, _NEXT], margin.ring[following, _PREVIOUS] = following, preceding
        if margin.turns[labels[0]] == slot:
            margin.turns[labels[0]] = -1 if following == slot else following


@subroutine
def train(
    margin: Margin, counts: Counts, slot: int, rehearsals: int, seed: int, multi_label: bool, scores: Array
) -> None:
    """Visit a new example, and then old ones: by turns one of its strongest rival, and any one.

    The rival's examples push back, which is what keeps a burst of one class from swamping the others.
    """
    rival = _visit(margin, counts, slot, multi_label, scores)
    for turn in range(rehearsals):
        if turn % 2 == 0 and rival >= 0 and margin.turns[rival] >= 0:
            old = margin.turns[rival]
            margin.turns[rival] = margin.ring[old, _NEXT]
        else:
            chance = scramble(scramble(uint64(seed)) + uint64(turn))
            old = int32(chance % uint64(max(counts.tally[SLOTS], 1)))
        if counts.examples.slots[old, FIRST]:
            _visit(margin, counts, integer(old), multi_label, scores)


@subroutine
def _visit(margin: Margin, counts: Counts, slot: int, multi_label: bool, work: Array) -> int:
    """Step on the dual variables that are furthest from optimal. Return the strongest rival, or -1."""
    rows, amounts, labels = example(counts.examples, slot)
    cells, scratch, width = counts.cells, counts.scratch, counts.tally[WIDTH]
    length, reach = weigh(counts, rows, amounts), reach_of(cells, rows, width, scratch)
    if not length:
        return -1
    for j in range(len(rows)):
        scratch.x[j] *= scratch.rarities[j] / length
    multiply(cells, reach, scratch.x, cells.learned[0], width, work[0])
    scores, changes = work[0, :width], work[1]
    for label in range(width + LANES):
        changes[label] = 0
    rivals, duals = margin.rivals[slot], margin.duals[slot]
    # From here on, `scores` holds by how much each class should move, if its dual variable were 0.
    goal = float32(0) if multi_label else scores[labels[0]] - float32(1)
    for label in range(len(scores)):
        scores[label] = goal - scores[label] if counts.members[label] else _NEVER
    for label in labels:
        scores[label] = scores[label] + float32(1) if multi_label else _NEVER
    strongest, lead, moved = -1, float32(0), False
    for _ in range(_STEPS + multi_label * len(labels)):
        label, k, gradient = _steepest(rivals, duals, labels, length, lead, scores)
        if label < 0:
            break
        old = duals[k] * length
        new = old + gradient / (float32(1 if multi_label else 2) + _SOFTNESS)
        new = max(new, float32(0)) if _among(label, labels) else min(new, float32(0))
        rivals[k], duals[k] = label, new / length
        changes[label] += (new - old) / length
        scores[label] -= new - old
        lead += float32(0) if multi_label else old - new
        strongest = label if strongest < 0 and new < 0 else strongest
        moved = True
    if lead:
        changes[labels[0]] = lead / length
    if moved:
        _push(cells, reach, amounts, changes, width)
    return strongest


@inlined
def _steepest(
    rivals: Array, duals: Array, labels: Array, length: Any, lead: Any, moves: Array
) -> tuple[int, int, Any]:
    """The class whose dual variable has the steepest gradient, the variable's place, and the gradient."""
    best, place, steepest, vacant = -1, -1, _TOLERANCE, -1
    for k in range(_DUALS):
        if not duals[k]:
            vacant = k
            continue
        gradient = moves[rivals[k]] + lead - _SOFTNESS * duals[k] * length
        if abs(gradient) > abs(steepest):
            best, place, steepest = rivals[k], k, gradient
    if vacant >= 0:
        for label in labels:
            if abs(steepest) < moves[label] < _NEVER and not _has_dual(label, rivals, duals):
                best, place, steepest = label, vacant, moves[label]
        for label in range(len(moves)):
            if moves[label] + lead < -abs(steepest) and not (
                _among(label, labels) or _has_dual(label, rivals, duals)
            ):
                best, place, steepest = label, vacant, moves[label] + lead
    return best, place, steepest


@inlined
def _among(label: int, labels: Array) -> bool:
    found = False
    for other in labels:
        found |= other == label
    return found


@inlined
def _has_dual(label: int, rivals: Array, duals: Array) -> bool:
    found = False
    for k in range(_DUALS):
        found |= (rivals[k] == label) & (duals[k] != 0)
    return found


@inlined
def _push(cells: Cells, reach: Reach, amounts: Array, changes: Array, width: int) -> None:
    """Add an example's amounts, times each class's change, to the weights."""
    weights = cells.learned[0]
    for entry in reach.short:
        j, cell = unpack(entry)
        weights[cell] += changes[uint32(cells.classes[cell])] * amounts[j]
    for label in range(width):
        if changes[label]:
            for entry in reach.long:
                j, start = unpack(entry)
                weights[uint32(start + label)] += changes[label] * amounts[j]
