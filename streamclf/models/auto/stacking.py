"""How far to trust each learner, learned from what they said of each example before they learned it.

The mix minimises log loss by an online Newton step, which also calibrates the probabilities.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, uint64

from streamclf.kernels.arithmetic import mix64
from streamclf.kernels.jit import Array, inlined, lean_kernel, subroutine
from streamclf.models.auto.calibration import Calibration, initial_calibration
from streamclf.models.auto.learners import N_LEARNERS, PRIOR
from streamclf.models.linear.scoring import IMPOSSIBLE, Typical

# These hold each learner's first weight and its standard deviation, for one label and for several.
_ONE = (5.0, 0.17, 1.0, 5.0, -0.4, 0.0), (2.5, 0.15, 1.0, 5.0, 0.6, 0.0)
_SEVERAL = (15.0, 0.0, 0.0, 7.0, 0.0, -6.0), (4.0, 0.0, 0.3, 3.0, 0.3, 2.0)
# With each step, this share of the prior variance returns, so that the mix follows the learners.
_DRIFT = 4e-5
# The mix has few parameters, so after this many examples it learns from only one in so many.
_ALL_UNTIL, _ONE_IN = 2000, 4
# Labels come in bursts while a label's share of the last few, beyond its overall share, averages this.
_RECENT, _BURST = 16, 0.1
# These index `Stacker.averages`.
_BURSTINESS, _MEAN_MARGIN, _MEAN_KNOWN, _N_MARGINS, _N_LABELLED = range(5)


class Stacker(NamedTuple):
    mix: Array  # float64 by learner
    covariance: Array  # float64 (learners, learners): the uncertainty of the mix
    prior_variance: Array  # float64 by learner: the variances that it started with
    recent: Array  # int32: the last few labels
    averages: Array  # float64
    calibration: Calibration


def initial_stacker(multi_label: bool) -> Stacker:
    mix, deviations = np.array(_SEVERAL if multi_label else _ONE)
    prior_variance = deviations * deviations
    recent = np.full(_RECENT, -1, np.int32)
    return Stacker(mix, np.diag(prior_variance), prior_variance, recent, np.zeros(5), initial_calibration())


@subroutine
def mix_scores(stacker: Stacker, scores: Array, class_counts: Array, logits: Array) -> None:
    for label in range(len(logits)):
        logits[label] = 0 if class_counts[label] else IMPOSSIBLE
    for learner in range(N_LEARNERS):
        weight = float32(stacker.mix[learner])
        for label in range(len(logits)):
            logits[label] += weight * scores[learner, label]


@inlined
def update_typical(stacker: Stacker, margin: Any, known_share: Any) -> None:
    """Update the running averages. They start from 0, so that a young model finds little strange."""
    stacker.averages[_N_MARGINS] += 1
    rate = 1 / min(stacker.averages[_N_MARGINS] + 5, 200)
    stacker.averages[_MEAN_MARGIN] += rate * (margin - stacker.averages[_MEAN_MARGIN])
    stacker.averages[_MEAN_KNOWN] += rate * (known_share - stacker.averages[_MEAN_KNOWN])


@lean_kernel
def typical_of(stacker: Stacker, class_counts: Array) -> Typical:
    """Return the averages, with the mean size of the class that an example is in."""
    examples = squares = 0.0
    for count in class_counts:
        examples, squares = examples + count, squares + count * count
    return Typical(stacker.averages[_MEAN_MARGIN], stacker.averages[_MEAN_KNOWN], squares / max(examples, 1))


@inlined
def is_sampled(stacker: Stacker) -> Any:
    """Count a label from a person, and say whether the mix should learn from it."""
    serial = uint64(stacker.averages[_N_LABELLED])
    stacker.averages[_N_LABELLED] += 1
    return serial < uint64(_ALL_UNTIL) or mix64(serial) % uint64(_ONE_IN) == 0


@inlined
def in_burst(stacker: Stacker, label: int, share: float, serial: int) -> Any:
    """Note a label, and say whether labels come in a burst. A burst would mislead the mix."""
    repeats = 0
    for other in stacker.recent:
        repeats += other == label
    stacker.recent[serial % _RECENT] = label
    stacker.averages[_BURSTINESS] += (repeats / _RECENT - share - stacker.averages[_BURSTINESS]) / _RECENT
    return stacker.averages[_BURSTINESS] > _BURST


@subroutine
def newton_step(stacker: Stacker, scores: Array, probabilities: Array, labels: Array, work: Array) -> None:
    """Step towards the labels. `work` is scratch space: float64 (2, learners)."""
    gradient, direction, covariance = work[0], work[1], stacker.covariance
    for learner in range(N_LEARNERS):
        gradient[learner] = 0
    for label in range(len(probabilities)):
        if probabilities[label] > 1e-5:
            for learner in range(N_LEARNERS):
                gradient[learner] += probabilities[label] * scores[learner, label]
    for label in labels:
        if label >= 0:
            for learner in range(N_LEARNERS):
                gradient[learner] -= scores[learner, label]
    curvature = 1.0
    for learner in range(N_LEARNERS):
        direction[learner] = 0
        for other in range(N_LEARNERS):
            direction[learner] += covariance[learner, other] * gradient[other]
        curvature += direction[learner] * gradient[learner]
    for learner in range(N_LEARNERS):
        stacker.mix[learner] -= direction[learner] / curvature
        for other in range(N_LEARNERS):
            covariance[learner, other] -= direction[learner] * direction[other] / curvature
        covariance[learner, learner] += _DRIFT * (
            stacker.prior_variance[learner] - covariance[learner, learner]
        )
    # No learner counts against its own opinion. The others make up for it, as far as they are correlated.
    for learner in range(PRIOR):
        if stacker.mix[learner] < 0:
            excess = stacker.mix[learner] / covariance[learner, learner]
            for other in range(N_LEARNERS):
                stacker.mix[other] -= excess * covariance[other, learner]
