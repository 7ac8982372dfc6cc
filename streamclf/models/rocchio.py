"""Rocchio's classifier."""

import numpy as np

from streamclf.features.extractors import PlainFeatures
from streamclf.kernels.arithmetic import log, logs
from streamclf.kernels.jit import Array, lean_kernel
from streamclf.models.linear.cells import Cells, span
from streamclf.models.linear.model import SummarisedModel
from streamclf.models.linear.weight_cache import WeightCache
from streamclf.models.store import N_EXAMPLES
from streamclf.settings.model import ModelSettings

# Probabilities are a softmax of the cosines times this.
_SHARPNESS = 25


class Rocchio(SummarisedModel):
    """The class wins whose centroid has the greatest cosine with the text's tf-idf vector. Joachims 1997.

    The sums s hold (1 + log tf), scaled to one length for each example, and no idf. With idf = a - b, where
    only b = log(1 + df) depends on the word, a centroid's squared length is a²Σs² - 2aΣs²b + Σs²b².
    The summary holds those three sums for each class.

    >>> from streamclf import Classifier
    >>> classifier = Classifier("rocchio")
    >>> classifier.learn(["card lost", "card fee"], ["lost", "fee"])
    >>> classifier.predict(["lost"]).labels
    ['lost']
    """

    extractor = PlainFeatures("unit")
    value_type = np.uint16
    tf_idf = True

    def __init__(self, settings: ModelSettings, max_bytes: int) -> None:
        super().__init__(settings, max_bytes)
        self.summary = np.zeros((settings.max_classes, 3))
        self._scales = np.zeros(0)

    def summarise(self, rows: Array, sign: int) -> None:
        doc_freq = self.store.vocabulary.doc_freq
        _summarise(self.counts.cells, rows, doc_freq, len(self.class_counts), sign, self.summary)

    def class_terms(self) -> tuple[Array, Array]:
        a = 1 + float(logs(self.store.counters[[N_EXAMPLES]] + 1)[0])
        plain, once, twice = self.summary[: len(self.class_counts)].T
        self._scales = _SHARPNESS / np.sqrt(np.maximum(a * a * plain - 2 * a * once + twice, 1))
        return np.zeros_like(plain), np.zeros_like(plain)

    def materialize(self, rows: Array) -> None:
        _materialize(self.counts.cells, rows, self._scales, self.cache)


@lean_kernel
def _summarise(cells: Cells, rows: Array, doc_freq: Array, n_classes: int, sign: int, summary: Array) -> None:
    for row in rows:
        b = log(doc_freq[row] + 1)
        for cell in span(cells, row, n_classes):
            square, moments = cells.sums[cell] * cells.sums[cell], summary[cells.classes[cell]]
            moments[0] += sign * square
            moments[1] += sign * np.rint(square * b)
            moments[2] += sign * np.rint(square * b * b)


@lean_kernel
def _materialize(cells: Cells, rows: Array, scales: Array, cache: WeightCache) -> None:
    for row in rows:
        for cell in span(cells, row, len(scales)):
            cache.weights[cell] = cells.sums[cell] * cache.idfs[row] * scales[cells.classes[cell]]
