"""The nearest shrunken centroid."""

import numpy as np

from streamclf.kernels.arithmetic import logs
from streamclf.models.centroid import Centroid, Centroids, Moments

DEFAULT_DELTA = 1.0


class ShrunkenCentroid(Centroid):
    """Class means drawn towards the overall mean. Tibshirani, Hastie, Narasimhan and Chu 2002.

    Class k's offset in feature i shrinks by Δ m_k (s_i + s_0), but not past 0. Here s_i is the pooled
    deviation within classes, s_0 its median, and m_k = sqrt(1/n_k - 1/n). The class wins with the least
    Σ (x_i - mean_ik)² / (s_i + s_0)² - 2 log P(k). A feature whose offsets all reach 0 has no say.

    >>> from streamclf import Classifier
    >>> classifier = Classifier("shrunken-centroid", delta=2)
    >>> pets = [{"kg": 3, "age": 1}, {"kg": 5, "age": 9}, {"kg": 30, "age": 3}, {"kg": 34, "age": 12}]
    >>> classifier.learn(pets, ["cat", "cat", "dog", "dog"])
    >>> classifier.predict([{"kg": 28, "age": 12}], explain=True).words
    [['kg']]
    """

    def place(self, moments: Moments) -> Centroids:
        counts, means, centre = moments.counts, moments.means, moments.centre[:, None]
        delta = DEFAULT_DELTA if self.settings.delta is None else self.settings.delta
        examples, deviations = counts.sum(axis=1), np.sqrt(moments.within)
        scales = deviations + (np.median(deviations[examples > 0]) if examples.any() else 0)
        # A feature that does not vary within classes is measured by how it varies between them.
        scales = np.where(scales > 0, scales, np.sqrt(moments.overall))
        errors = np.sqrt(1 / np.maximum(counts, 1) - 1 / np.maximum(examples, 1)[:, None]) * scales[:, None]
        offsets = np.sign(means - centre) * np.maximum(np.abs(means - centre) - delta * errors, 0)
        surviving = (scales > 0) & offsets[:, self.store.class_sizes > 0].any(axis=1)
        weights = np.divide(1, scales**2, out=np.zeros_like(scales), where=surviving)
        return Centroids(centre + offsets, weights, logs(np.maximum(self.store.class_sizes, 1)).astype(float))
