"""Multinomial Naive Bayes."""

import numpy as np
from numpy import float32

from streamclf.kernels.arithmetic import log, logs
from streamclf.kernels.jit import Array, lean_kernel
from streamclf.models.linear.cells import Cells, span
from streamclf.models.linear.model import LinearModel
from streamclf.settings.model import ModelSettings


def smoothing(settings: ModelSettings, default: float) -> float:
    """Return α, kept just above 0 so that every logarithm is finite."""
    return default if settings.alpha is None else max(settings.alpha, 1e-10)


class NaiveBayes(LinearModel):
    """P(c) = documents in c / documents, and P(w|c) = (n_cw + α) / (n_c + α|V|). McCallum and Nigam 1998.

    >>> from streamclf import Classifier
    >>> classifier = Classifier("naive-bayes", alpha=1)
    >>> classifier.learn(["card lost", "card fee"], ["lost", "fee"])
    >>> round(classifier.predict(["lost"]).confidences[0], 4)
    0.6667
    """

    @property
    def alpha(self) -> float:
        return smoothing(self.settings, 0.1)

    def class_terms(self) -> tuple[Array, Array]:
        return logs(np.maximum(self.class_counts, 1)), -logs(self.feature_totals / self.alpha + self.tokens)

    def materialize(self, rows: Array) -> None:
        _materialize(self.counts.cells, rows, len(self.class_counts), self.alpha, self.cache.weights)


@lean_kernel
def _materialize(cells: Cells, rows: Array, n_classes: int, alpha: float, weights: Array) -> None:
    for row in rows:
        for cell in span(cells, row, n_classes):
            weights[cell] = log(float32(1) + float32(cells.sums[cell]) * float32(1 / alpha))
