"""Putting back together a new subject that has fallen apart, so that it is announced once.

Suspects are clustered among themselves, where the words that one subject's messages share look common.
Here the pieces are compared again, by their neighbours among all the traffic.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from streamclf.discovery.novelty import Assessment
from streamclf.discovery.vectors import membership
from streamclf.kernels.jit import Array

# Pieces are one subject if they have this many neighbours in each other for each in themselves.
NEXT_DOOR = 0.1
# A piece under this size joins its nearest by its own neighbours alone, as it is few of the other's.
SMALL = 20
# A stray has less than this share as many of its neighbours in its cluster as the median member has.
STRAY = 0.5


def fused(pieces: list[Array], assessed: Assessment) -> list[Array]:
    """Lists of members, most typical first. The largest list is first. Strays are in none."""
    if len(pieces) > 1:
        pieces = _joined(pieces, _by_neighbours(pieces, assessed))
    return sorted((_without_strays(members, assessed) for members in pieces), key=len, reverse=True)


def _without_strays(members: Array, assessed: Assessment) -> Array:
    """Promotion would teach them under the wrong label."""
    inside = assessed.neighbours[members] @ np.isin(assessed.sample, members)
    kept: Array = members[inside >= STRAY * np.median(inside)]
    return kept


def _by_neighbours(pieces: list[Array], assessed: Assessment) -> Array:
    labels = np.full(len(assessed.novelty), -1)
    for label, members in enumerate(pieces):
        labels[members] = label
    means = membership(labels)
    # Row i, column j: the share of piece i's neighbours that are in piece j.
    links = (means @ assessed.neighbours @ means[:, assessed.sample].sign().T).toarray()
    inside = links.diagonal().copy()
    np.fill_diagonal(links, 0)
    same = links * links.T > NEXT_DOOR**2 * np.outer(inside, inside)
    leaning = (np.array([len(piece) for piece in pieces]) < SMALL) & (links.max(axis=1) > NEXT_DOOR * inside)
    same[leaning, links[leaning].argmax(axis=1)] = True
    return np.asarray(connected_components(same, directed=False)[1])


def _joined(pieces: list[Array], subjects: Array) -> list[Array]:
    wholes = []
    for subject in np.unique(subjects):
        parts = [pieces[i] for i in np.flatnonzero(subjects == subject)]
        # Interleaved, so that the most typical of every part still come first.
        ranks = np.concatenate([np.arange(len(part)) / len(part) for part in parts])
        wholes.append(np.concatenate(parts)[np.argsort(ranks, kind="stable")])
    return sorted(wholes, key=len, reverse=True)
