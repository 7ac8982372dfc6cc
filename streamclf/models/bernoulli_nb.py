"""Bernoulli Naive Bayes."""

from typing import Any

import numpy as np

from streamclf.features.extractors import PlainFeatures
from streamclf.kernels.arithmetic import log, logs
from streamclf.kernels.arrays import resized
from streamclf.kernels.jit import Array, inlined, lean_kernel
from streamclf.models.linear.cells import Cells, span
from streamclf.models.linear.model import SummarisedModel
from streamclf.models.naive_bayes import smoothing
from streamclf.models.protocol import MemoryUse
from streamclf.settings.model import ModelSettings


class BernoulliNaiveBayes(SummarisedModel):
    """A word's absence counts as well as its presence. McCallum and Nigam 1998.

    P(w|c) = (documents in c with w + α) / (documents in c + 2α). The summary holds, by class and by n, how
    many words are in exactly n of its documents: all that the product over absent words needs.

    >>> from streamclf import Classifier
    >>> classifier = Classifier("bernoulli-nb", alpha=1)
    >>> classifier.learn(["card lost", "card fee"], ["lost", "fee"])
    >>> round(classifier.predict(["lost"]).confidences[0], 4)
    0.8
    """

    extractor = PlainFeatures("binary")
    value_type = np.uint16

    def __init__(self, settings: ModelSettings, max_bytes: int) -> None:
        super().__init__(settings, max_bytes)
        self.alpha = smoothing(settings, 0.01)
        self.summary = np.zeros((0, 1), np.int32)

    def summarise(self, rows: Array, sign: int) -> None:
        needed = np.array([len(self.class_counts), self.class_counts.max(initial=0) + 1], int)
        if ((needed > self.summary.shape) | (4 * needed < self.summary.shape)).any():
            self.summary = resized(self.summary, tuple(1 << int(n - 1).bit_length() for n in needed))
        _summarise(self.counts.cells, rows, len(self.class_counts), sign, self.summary)

    def memory_use(self, n_classes: int) -> MemoryUse:
        use = super().memory_use(n_classes)
        # The summary has up to four times the columns that it needs.
        return use._replace(live=use.live + 16 * n_classes * int(self.class_counts.max(initial=0)))

    def class_terms(self) -> tuple[Array, Array]:
        biases = np.zeros(len(self.class_counts))
        _all_absent(self.summary, self.class_counts, self.tokens, self.alpha, biases)
        return biases - biases.max(initial=-np.inf, where=self.class_counts > 0), -logs(
            self.class_counts / self.alpha + 1
        )

    def materialize(self, rows: Array) -> None:
        _materialize(self.counts.cells, rows, self.class_counts, self.alpha, self.cache.weights)


@lean_kernel
def _summarise(cells: Cells, rows: Array, n_classes: int, sign: int, summary: Array) -> None:
    for row in rows:
        for cell in span(cells, row, n_classes):
            if cells.sums[cell]:
                summary[cells.classes[cell], int(cells.sums[cell])] += sign


@lean_kernel
def _all_absent(summary: Array, class_counts: Array, tokens: int, alpha: float, biases: Array) -> None:
    """Write the log of each class's prior times its probability of a text with no words."""
    for label, size in enumerate(class_counts):
        unseen = tokens
        for n in range(1, int(size) + 1):
            if summary[label, n]:
                biases[label] -= summary[label, n] * _log1p((n + alpha) / (size - n + alpha))
                unseen -= summary[label, n]
        biases[label] += log(max(size, 1)) - unseen * _log1p(alpha / (size + alpha))


@inlined
def _log1p(x: float) -> Any:
    """Return log(1 + x), and undo the rounding of 1 + x, which a whole vocabulary would multiply."""
    rounded = np.float32(1 + x)
    return log(rounded) + (1 + x - rounded) / rounded


@lean_kernel
def _materialize(cells: Cells, rows: Array, class_counts: Array, alpha: float, weights: Array) -> None:
    for row in rows:
        for cell in span(cells, row, len(class_counts)):
            n, size = cells.sums[cell], class_counts[cells.classes[cell]]
            weights[cell] = log((n / alpha + 1) * (size + alpha) / (size - n + alpha))
