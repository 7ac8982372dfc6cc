"""Accuracy as a stream goes by."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_MAX_POINTS = 48


class CurvePoint(NamedTuple):
    examples: int
    recent: float
    overall: float


class LearningCurve:
    """Counts right guesses in bins of equal width. The width doubles when there are too many bins.

    >>> curve = LearningCurve()
    >>> curve.add([False, True])
    >>> curve.points()
    [CurvePoint(examples=1, recent=0.0, overall=0.0), CurvePoint(examples=2, recent=1.0, overall=0.5)]
    """

    def __init__(self) -> None:
        self._hits = np.zeros(_MAX_POINTS)
        self._bin_width = 1
        self._seen = 0

    def add(self, hits: ArrayLike) -> None:
        weights = np.asarray(hits, float)
        positions = self._seen + np.arange(len(weights))
        self._seen += len(weights)
        while self._seen > self._bin_width * _MAX_POINTS:
            self._hits = np.pad(self._hits.reshape(-1, 2).sum(axis=1), (0, _MAX_POINTS // 2))
            self._bin_width *= 2
        self._hits += np.bincount(positions // self._bin_width, weights, _MAX_POINTS)

    def points(self) -> list[CurvePoint]:
        if not self._seen:
            return []
        # A last bin that is not full would be noisy, so it joins the one before.
        full = self._seen // self._bin_width
        ends = [*range(self._bin_width, full * self._bin_width, self._bin_width), self._seen]
        hits = np.add.reduceat(self._hits, np.arange(full))
        recent, overall = hits / np.diff(ends, prepend=0), hits.cumsum() / ends
        return list(map(CurvePoint, ends, recent.tolist(), overall.tolist()))
