"""Measures of how well confidence tells right from wrong. They keep histograms, so memory is flat."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamclf.evaluation.contingency import ratio

CALIBRATION_BINS = 15
# Thresholds are spaced evenly in log odds, since confidences crowd near 0 and 1.
_LOG_ODDS_LIMIT = 16
_THRESHOLDS = 1024


class CalibrationBin(NamedTuple):
    guesses: int
    confidence: float
    accuracy: float


class Calibration:
    """Compares confidence with accuracy, in equal-width bins that include their upper edge.

    >>> calibration = Calibration()
    >>> calibration.add([0.75, 0.75], [True, False])
    >>> calibration.error()
    0.25
    """

    def __init__(self) -> None:
        self._sums = np.zeros((3, CALIBRATION_BINS))

    def add(self, confidences: ArrayLike, hits: ArrayLike) -> None:
        values = np.asarray(confidences, float)
        bins = np.digitize(values, np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS, right=True)
        self._sums += [
            np.bincount(bins, weights, CALIBRATION_BINS)
            for weights in (None, values, np.asarray(hits, float))
        ]

    def bins(self) -> list[CalibrationBin]:
        return [
            CalibrationBin(int(n), confidence / n, hits / n)
            for n, confidence, hits in self._sums.T.tolist()
            if n
        ]

    def error(self) -> float | None:
        """Return the expected calibration error: each bin's gap from its accuracy, weighted by size."""
        counts, confidences, hits = self._sums
        return ratio(float(np.abs(confidences - hits).sum()), float(counts.sum()))


class OperatingPoint(NamedTuple):
    """Holds the coverage and precision of answering only above a confidence threshold."""

    threshold: float
    coverage: float
    precision: float


class ScoreHistogram:
    """Counts the wrong and right answers at each level of confidence, for each group of answers."""

    def __init__(self) -> None:
        self._counts = np.zeros((1, _THRESHOLDS, 2), np.int64)

    def add(self, groups: ArrayLike, confidences: ArrayLike, hits: ArrayLike) -> None:
        """Count answers under their groups, which are numbered from zero."""
        rows, values = np.asarray(groups, np.intp), np.asarray(confidences, float).clip(0, 1)
        if (needed := rows.max(initial=0) + 1) > len(self._counts):
            self._counts = np.pad(self._counts, ((0, needed), (0, 0), (0, 0)))
        with np.errstate(divide="ignore"):
            log_odds = np.log(values) - np.log1p(-values)
        levels = ((log_odds / _LOG_ODDS_LIMIT + 1) * (_THRESHOLDS / 2)).clip(0, _THRESHOLDS - 1)
        np.add.at(self._counts, (rows, levels.astype(np.intp), np.asarray(hits, np.intp)), 1)

    def _cumulative_counts(self, group: int | None) -> NDArray[np.int64]:
        """Return how many answers, and how many right ones, are at or above each level."""
        wrong, right = (self._counts.sum(axis=0) if group is None else self._counts[group])[::-1].T
        return np.cumsum([wrong + right, right], axis=1)

    def operating_points(self, total: int) -> list[OperatingPoint]:
        """Return all groups' points, highest threshold first. Coverage is a share of `total`."""
        answers, hits = self._cumulative_counts(None)
        log_odds = np.linspace(_LOG_ODDS_LIMIT, -_LOG_ODDS_LIMIT, _THRESHOLDS + 1)[1:]
        used = np.diff(answers, prepend=0) > 0
        columns = 1 / (1 + np.exp(-log_odds[used])), answers[used] / total, hits[used] / answers[used]
        return [OperatingPoint(*point) for point in np.transpose(columns).tolist()]

    def break_even(self, group: int | None, positives: int) -> float | None:
        """Return the precision where it equals recall, which is when `positives` answers pass.

        A case that was never added is never found. Ties are interpolated.
        """
        answers, hits = self._cumulative_counts(group)
        found = np.interp(positives, np.r_[0, answers], np.r_[0, hits])
        return ratio(float(found), positives)
