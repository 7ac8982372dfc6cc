"""The nearest centroid."""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from streamclf.examples import Features, Item
from streamclf.features.bags import Bags
from streamclf.kernels.jit import Array, kernel
from streamclf.models.class_stats import SQUARES, SUM, ClassStatsModel
from streamclf.models.linear.scoring import IMPOSSIBLE, softmax
from streamclf.models.protocol import ModelOutput
from streamclf.models.store import look_up


class Moments(NamedTuple):
    """By vocabulary row, over the examples that have the feature."""

    counts: Array  # (rows, classes)
    means: Array  # (rows, classes); 0 in a class that never has the feature
    centre: Array  # the mean of all classes together
    within: Array  # the pooled variance within classes; 0 until a class has two examples
    overall: Array  # the variance of all classes together


class Centroids(NamedTuple):
    """A class's score is its bias, less the sum of weight * (x - mean)² / 2 over an item's features."""

    means: Array  # (rows, classes)
    weights: Array  # by row
    biases: Array  # by class


class Centroid(ClassStatsModel):
    """The class wins whose mean is nearest by Euclidean distance.

    Probabilities take each class for a ball of one size: a softmax of -distance² / 2σ², where σ² is the
    mean variance within classes.

    >>> from streamclf import Classifier
    >>> classifier = Classifier("centroid")
    >>> classifier.learn([{"kg": 3}, {"kg": 5}, {"kg": 30}], ["cat", "cat", "dog"])
    >>> classifier.predict([{"kg": 16}, {"kg": 18}]).labels
    ['cat', 'dog']
    """

    numeric = True
    cell_bytes = 100

    def place(self, moments: Moments) -> Centroids:
        known = moments.counts.any(axis=1)
        variance = math.fsum(moments.within.tolist()) or math.fsum(moments.overall.tolist())
        weight = known.sum() / variance if variance else 0.0
        return Centroids(moments.means, np.where(known, weight, 0), np.zeros(len(self.store.class_sizes)))

    @property
    def centroids(self) -> Centroids:
        self.fitted = self.fitted or self._fit()
        return cast(Centroids, self.fitted)

    def _fit(self) -> Centroids:
        counts, totals, _ = self.used
        sums = totals[..., SUM] + totals[..., SUM + 1]
        squares = (totals[..., SQUARES] + totals[..., SQUARES + 1]).sum(axis=1)
        examples, classes = np.maximum(counts.sum(axis=1), 1), np.count_nonzero(counts, axis=1)
        means, centre = sums / np.maximum(counts, 1), sums.sum(axis=1) / examples
        within = _beyond_rounding(squares - (sums * means).sum(axis=1), squares)
        overall = _beyond_rounding(squares - examples * centre**2, squares)
        return self.place(
            Moments(counts, means, centre, within / np.maximum(examples - classes, 1), overall / examples)
        )

    def predict_proba(self, items: Sequence[Item]) -> ModelOutput:
        bags = self.extractor.transform(items)
        rows, familiarity = look_up(self.store, bags)
        probabilities = np.zeros((len(items), len(self.store.class_sizes)), np.float32)
        if self.store.class_sizes.any():
            biases = np.where(self.store.class_sizes > 0, self.centroids.biases, -np.inf)
            _score(self.centroids._replace(biases=biases), bags, rows, probabilities)
        return ModelOutput(probabilities, familiarity)

    def evidence(self, item: Item, winner: int) -> dict[str, float]:
        """Say how much nearer each feature is to the winner than to the average class."""
        bags = self.extractor.transform([item])
        rows, _ = look_up(self.store, bags)
        costs = self.centroids.weights[rows, None] * (bags.data[:, None] - self.centroids.means[rows]) ** 2
        contributions = (costs[:, self.store.class_sizes > 0] - costs[:, [winner]]).mean(axis=1)
        return dict(zip(cast(Features, item), contributions.tolist(), strict=True))


def _beyond_rounding(scatter: Array, squares: Array) -> Array:
    """Zero any scatter that is only rounding error, as that of a constant is."""
    return np.where(scatter > 1e-14 * squares, scatter, 0)


@kernel
def _score(centroids: Centroids, bags: Bags, rows: Array, probabilities: Array) -> None:
    scores = np.empty(len(centroids.biases))
    for i in range(len(probabilities)):
        for label in range(len(scores)):
            scores[label] = centroids.biases[label]
        for j in range(bags.indptr[i], bags.indptr[i + 1]):
            means, weight, value = centroids.means[rows[j]], centroids.weights[rows[j]] / 2, bags.data[j]
            for label in range(len(scores)):
                scores[label] -= weight * (value - means[label]) ** 2
        best = -np.inf
        for score in scores:
            best = max(best, score)
        for label in range(len(scores)):
            probabilities[i, label] = max(scores[label] - best, IMPOSSIBLE)
        softmax(probabilities[i])
