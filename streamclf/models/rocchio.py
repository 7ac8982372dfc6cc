"""Rocchio's classifier."""

from collections.abc import Sequence

import numpy as np

from streamclf.examples import Item
from streamclf.features.text import Bags
from streamclf.kernels.arithmetic import log, logs
from streamclf.kernels.jit import Array, lean_kernel
from streamclf.models.linear.cells import Cells, span
from streamclf.models.linear.counts import EXAMPLES
from streamclf.models.linear.folded import Folded
from streamclf.models.linear.model import SummarisedModel
from streamclf.models.linear.scoring import EQUAL_WEIGHTS, to_unit_length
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

    tf_idf = True

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.summary = np.zeros((settings.max_classes, 3))
        self._scales = np.zeros(0)

    def bags(self, items: Sequence[Item]) -> Bags:
        bags = super().bags(items)
        to_unit_length(bags, EQUAL_WEIGHTS, True)
        return bags

    def summarise(self, rows: Array, sign: int) -> None:
        documents = self.counts.vocabulary.documents
        _summarise(self.counts.cells, rows, documents, len(self.members), sign, self.summary)

    def class_terms(self) -> tuple[Array, Array]:
        a = 1 + float(logs(self.counts.tally[[EXAMPLES]] + 1)[0])
        plain, once, twice = self.summary[: len(self.members)].T
        self._scales = _SHARPNESS / np.sqrt(np.maximum(a * a * plain - 2 * a * once + twice, 1))
        return np.zeros_like(plain), np.zeros_like(plain)

    def fold(self, rows: Array) -> None:
        _fold(self.counts.cells, rows, self._scales, self.folded)


@lean_kernel
def _summarise(cells: Cells, rows: Array, documents: Array, width: int, sign: int, summary: Array) -> None:
    for row in rows:
        b = log(documents[row] + 1)
        for cell in span(cells, row, width):
            square, moments = cells.sums[cell] * cells.sums[cell], summary[cells.classes[cell]]
            moments[0] += sign * square
            moments[1] += sign * np.rint(square * b)
            moments[2] += sign * np.rint(square * b * b)


@lean_kernel
def _fold(cells: Cells, rows: Array, scales: Array, folded: Folded) -> None:
    for row in rows:
        for cell in span(cells, row, len(scales)):
            folded.weights[cell] = cells.sums[cell] * folded.rarities[row] * scales[cells.classes[cell]]
