"""A last correction to the confidence in the best class, by Platt scaling that is learned online.

The mix minimises log loss, which the rare gross errors of wrong labels dominate. That leaves it too sure of
easy texts and too unsure of hard ones. So the odds of the best class become exp(slope * log(odds) + bias).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from streamclf.kernels.arithmetic import exp, log
from streamclf.kernels.jit import Array, inlined, lean_kernel, subroutine
from streamclf.kernels.simd import largest, position_of, total

# These are the variances of the slope and the bias at first. With each step, this share of them returns.
_PRIOR_VARIANCE, _DRIFT = np.array([0.1**2, 0.15**2]), 1e-3
_LEAST_SLOPE = 0.25


class Calibration(NamedTuple):
    line: Array  # float64: the slope and the bias
    covariance: Array  # float64 (2, 2)


def initial_calibration() -> Calibration:
    return Calibration(np.array([1.0, 0.0]), np.diag(_PRIOR_VARIANCE))


@lean_kernel
def calibrate_rows(line: Array, probabilities: Array) -> None:
    for i in range(len(probabilities)):
        calibrate(line, probabilities[i])


@inlined
def calibrate(line: Array, probabilities: Array) -> tuple[int, Any]:
    """Correct one item's probabilities, and keep their order. Return the best class and its former logit."""
    top = largest(probabilities, float32(0))
    best = position_of(top, probabilities)
    probabilities[best] = 0
    rest = total(probabilities)
    if rest < float32(1e-30):
        probabilities[best] = top
        return -1, float32(0)
    logit = log(top / rest)
    odds = exp(min(float32(line[0]) * logit + float32(line[1]), float32(40)))
    odds = max(odds, float32(1.0001) * largest(probabilities, float32(0)) / rest)
    scale = float32(1) / (rest * (float32(1) + odds))
    for label in range(len(probabilities)):
        probabilities[label] *= scale
    probabilities[best] = odds / (float32(1) + odds)
    return best, logit


@subroutine
def update_calibration(calibration: Calibration, logit: Any, confidence: Any, is_right: bool) -> None:
    """Take a Gauss-Newton step on the squared error, which one confident mistake cannot dominate."""
    line, covariance = calibration
    weight = 4.0 * confidence * (1.0 - confidence)
    curvature = weight * weight / 4
    direction = covariance[0, 0] * logit + covariance[0, 1], covariance[1, 0] * logit + covariance[1, 1]
    damping = 1 + curvature * (direction[0] * logit + direction[1])
    for i in range(2):
        line[i] += direction[i] * weight * (is_right - confidence) / damping
        for j in range(2):
            covariance[i, j] -= direction[i] * direction[j] * curvature / damping
            covariance[i, j] += _DRIFT * (_PRIOR_VARIANCE[i] * (i == j) - covariance[i, j])
    line[0] = max(line[0], _LEAST_SLOPE)
