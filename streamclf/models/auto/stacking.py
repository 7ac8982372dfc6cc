"""How far to trust each member, learned from what they said of each example before they learned it.

The mix minimises log loss by an online Newton step, which also calibrates the probabilities.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, uint64

from streamclf.kernels.arithmetic import scramble
from streamclf.kernels.jit import Array, inlined, subroutine
from streamclf.models.auto.members import MEMBERS, PRIOR
from streamclf.models.linear.scoring import IMPOSSIBLE

# By member: the mix to start from, and how far off it may be. With one label, and with several.
_ONE = (5.0, 0.17, 1.0, 5.0, -0.4, 0.0), (2.5, 0.15, 1.0, 5.0, 0.6, 0.0)
_SEVERAL = (15.0, 0.0, 0.0, 7.0, 0.0, -6.0), (4.0, 0.0, 0.3, 3.0, 0.3, 2.0)
# With each step, this share of the first doubt returns, so that the mix follows the members as they grow.
_DRIFT = 4e-5
# The mix has few parameters, so after this many examples it learns from only one in so many.
_ALL_UNTIL, _ONE_IN = 2000, 4
# Labels come in bursts while a label's share of the last few, beyond its overall share, averages this.
_RECENT, _BURST = 16, 0.1
# Indices into `Stack.averages`.
_BURSTINESS, USUAL_LEAD, _LEADS = range(3)


class Stack(NamedTuple):
    mix: Array  # float64 by member
    covariance: Array  # float64 (members, members): the doubt about the mix
    doubt: Array  # float64 by member: the variances that it started with
    recent: Array  # int32: the last few labels
    averages: Array  # float64


def first_stack(multi_label: bool) -> Stack:
    mix, deviations = np.array(_SEVERAL if multi_label else _ONE)
    doubt = deviations * deviations
    return Stack(mix, np.diag(doubt), doubt, np.full(_RECENT, -1, np.int32), np.zeros(3))


@subroutine
def blend(stack: Stack, scores: Array, members: Array, blended: Array) -> None:
    for label in range(len(blended)):
        blended[label] = 0 if members[label] else IMPOSSIBLE
    for member in range(MEMBERS):
        weight = float32(stack.mix[member])
        for label in range(len(blended)):
            blended[label] += weight * scores[member, label]


@inlined
def note_lead(stack: Stack, lead: Any) -> None:
    """The average starts from 0, so that a model with few examples finds little strange."""
    stack.averages[_LEADS] += 1
    rate = 1 / min(stack.averages[_LEADS] + 5, 200)
    stack.averages[USUAL_LEAD] += rate * (lead - stack.averages[USUAL_LEAD])


@inlined
def is_sampled(serial: int) -> Any:
    return serial < _ALL_UNTIL or scramble(uint64(serial)) % uint64(_ONE_IN) == 0


@inlined
def in_burst(stack: Stack, label: int, share: float, serial: int) -> Any:
    """Note a label. In a burst, whichever member favours the latest class looks best, which misleads."""
    repeats = 0
    for other in stack.recent:
        repeats += other == label
    stack.recent[serial % _RECENT] = label
    stack.averages[_BURSTINESS] += (repeats / _RECENT - share - stack.averages[_BURSTINESS]) / _RECENT
    return stack.averages[_BURSTINESS] > _BURST


@subroutine
def adjust(stack: Stack, scores: Array, probabilities: Array, labels: Array, work: Array) -> None:
    """Step towards the labels. `work` is scratch space: float64 (2, members)."""
    gradient, direction, covariance = work[0], work[1], stack.covariance
    for member in range(MEMBERS):
        gradient[member] = 0
    for label in range(len(probabilities)):
        if probabilities[label] > 1e-5:
            for member in range(MEMBERS):
                gradient[member] += probabilities[label] * scores[member, label]
    for label in labels:
        if label >= 0:
            for member in range(MEMBERS):
                gradient[member] -= scores[member, label]
    curvature = 1.0
    for member in range(MEMBERS):
        direction[member] = 0
        for other in range(MEMBERS):
            direction[member] += covariance[member, other] * gradient[other]
        curvature += direction[member] * gradient[member]
    for member in range(MEMBERS):
        stack.mix[member] -= direction[member] / curvature
        for other in range(MEMBERS):
            covariance[member, other] -= direction[member] * direction[other] / curvature
        covariance[member, member] += _DRIFT * (stack.doubt[member] - covariance[member, member])
    # No member counts against its own opinion. The others make up for it, as far as they are correlated.
    for member in range(PRIOR):
        if stack.mix[member] < 0:
            excess = stack.mix[member] / covariance[member, member]
            for other in range(MEMBERS):
                stack.mix[other] -= excess * covariance[other, member]
