"""Complement Naive Bayes."""

import numpy as np

from streamclf.kernels.arithmetic import log, logs
from streamclf.kernels.jit import Array, lean_kernel
from streamclf.models.linear.cells import Cells, span
from streamclf.models.linear.model import LinearModel
from streamclf.models.naive_bayes import smoothing


class ComplementNaiveBayes(LinearModel):
    """The class wins whose complement, all the other classes together, explains the text worst.

    score(c) = -Σ x_w log((n_w - n_cw + α) / (n - n_c + α|V|)). Rennie, Shih, Teevan and Karger 2003.

    >>> from streamclf import Classifier
    >>> classifier = Classifier("complement-nb")
    >>> classifier.learn(["card lost", "card fee"], ["lost", "fee"])
    >>> classifier.predict(["lost"]).labels
    ['lost']
    """

    @property
    def alpha(self) -> float:
        return smoothing(self.settings, 1.0)

    def class_terms(self) -> tuple[Array, Array]:
        whole = self.feature_totals.sum() + self.alpha * self.tokens
        return np.zeros_like(self.feature_totals), logs(
            (self.feature_totals.sum() - self.feature_totals + self.alpha * self.tokens) / whole
        )

    def materialize(self, rows: Array) -> None:
        _materialize(self.counts.cells, rows, len(self.class_counts), self.alpha, self.cache.weights)


@lean_kernel
def _materialize(cells: Cells, rows: Array, n_classes: int, alpha: float, weights: Array) -> None:
    for row in rows:
        total = cells.totals[row]
        for cell in span(cells, row, n_classes):
            weights[cell] = log((total + alpha) / (total - cells.sums[cell] + alpha))
