"""Putting back together a new subject that has fallen apart, so that it is announced once.

Candidates are clustered among themselves, where the words that one subject's messages share look common.
Here the pieces are compared again, by their neighbours among all the traffic.
"""

import numpy as np
from scipy.sparse import diags_array

from streamclf.discovery.novelty import NoveltyScores
from streamclf.discovery.vectors import membership
from streamclf.kernels.jit import Array

# Pieces are one subject if they have this many neighbours in each other for each in themselves.
MERGE_THRESHOLD = 0.07
# Pieces that fill the window have no other neighbours to choose, so they need up to this many more.
CROWDING = 0.1
# A piece under this size joins its nearest by its own neighbours alone, as it is few of the other's.
SMALL = 20
# An outlier has less than this share as many of its neighbours in its cluster as the median member has.
OUTLIER = 0.5


def merge_clusters(pieces: list[Array], scored: NoveltyScores) -> list[Array]:
    """Merge the pieces of each subject and drop their outliers. The largest cluster is returned first."""
    if len(pieces) > 1:
        pieces = _joined(pieces, _by_neighbours(pieces, scored))
    return sorted((_without_outliers(members, scored) for members in pieces), key=len, reverse=True)


def _without_outliers(members: Array, scored: NoveltyScores) -> Array:
    """Drop the members with few neighbours in the cluster, which promotion would label wrongly."""
    inside = scored.neighbours[members] @ np.isin(scored.sample, members)
    kept: Array = members[inside >= OUTLIER * np.median(inside)]
    return kept


def _by_neighbours(pieces: list[Array], scored: NoveltyScores) -> Array:
    labels = np.full(len(scored.novelty), -1)
    for label, members in enumerate(pieces):
        labels[members] = label
    indicator = membership(labels).sign()
    # Row i, column j counts the neighbours that piece i has in piece j. A text is its own neighbour too,
    # which makes faint likenesses count for little.
    outward = indicator @ diags_array(scored.outward) @ scored.neighbours
    links = (outward @ indicator[:, scored.sample].T).toarray()
    links += np.diag(indicator @ (1 - scored.outward))
    sizes, subjects = indicator.sum(axis=1), np.arange(len(pieces))
    # The closest two merge first, and are then judged as one, so that no chain of pieces joins two subjects.
    while True:
        leaning = links / (links.diagonal()[:, None] + 1e-9)
        closeness = np.where(sizes[:, None] < SMALL, leaning, np.sqrt(leaning * leaning.T))
        closeness -= CROWDING * np.add.outer(sizes, sizes) / len(labels)
        np.fill_diagonal(closeness, 0)
        if closeness.max() <= MERGE_THRESHOLD:
            return subjects
        absorbed, kept = np.unravel_index(closeness.argmax(), closeness.shape)
        subjects[subjects == absorbed] = kept
        for totals in (links, links.T, sizes):
            totals[kept] += totals[absorbed]
            totals[absorbed] = 0


def _joined(pieces: list[Array], subjects: Array) -> list[Array]:
    wholes = []
    for subject in np.unique(subjects):
        parts = [pieces[i] for i in np.flatnonzero(subjects == subject)]
        # The parts are interleaved, so that the most typical of every part still come first.
        ranks = np.concatenate([np.arange(len(part)) / len(part) for part in parts])
        wholes.append(np.concatenate(parts)[np.argsort(ranks, kind="stable")])
    return wholes
