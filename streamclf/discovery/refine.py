"""After the cut, texts move to the cluster that suits them best, as a tree never mends an early mistake.

Smoothing can carry a text away from its own words, so here they count as well.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from streamclf.discovery.vectors import membership, unit_rows
from streamclf.kernels.jit import Array

SMOOTHED_WEIGHT = 0.3
# A text is a leftover if it fits its best cluster less than this share as well as the members do.
MIN_FIT = 0.3
ROUNDS = 8
_BLOCK = 128


class Centroids(NamedTuple):
    """Each cluster's mean tf-idf vector and mean smoothed vector."""

    words: csr_array
    points: Array

    @classmethod
    def of(cls, vectors: csr_array, points: Array, labels: Array) -> "Centroids":
        means = membership(labels)
        return cls(means @ vectors, means @ points)

    def closest(self, vectors: csr_array, points: Array) -> tuple[Array, Array]:
        """Return each text's best cluster or -1, and its fit there. The mean member's fit is 1."""
        labels, scores, usual = np.full(len(points), -1), np.zeros(len(points)), np.ones(len(self.points) + 1)
        for start in range(0, len(self.points), _BLOCK):
            rows = slice(start, start + _BLOCK)
            words, smoothed = self.words[rows].toarray(), self.points[rows]
            lengths = np.linalg.norm(words, axis=1) + SMOOTHED_WEIGHT * np.linalg.norm(smoothed, axis=1)
            usual[start : start + len(words)] = lengths
            block = vectors @ unit_rows(words).T
            block += points @ (SMOOTHED_WEIGHT * unit_rows(smoothed).T)
            best = block.argmax(axis=1)
            score = block[np.arange(len(best)), best]
            labels, scores = np.where(score > scores, start + best, labels), np.maximum(score, scores)
        fit = scores / usual[labels]
        return np.where(fit >= MIN_FIT, labels, -1), fit


def refine_labels(vectors: csr_array, points: Array, labels: Array) -> Array:
    clusters = np.arange(labels.max(initial=-1) + 1)
    for _ in range(ROUNDS):
        moved = Centroids.of(vectors, points, labels).closest(vectors, points)[0]
        # A cluster that would be left empty keeps its members, so that the count holds.
        while len(emptied := np.setdiff1d(clusters, moved)):
            moved = np.where(np.isin(labels, emptied), labels, moved)
        if np.array_equal(moved, labels):
            break
        labels = moved
    return labels
