"""Putting back together a new subject that has fallen apart, so that it is announced once.

Suspects are clustered among themselves, where the words that one subject's messages share look common.
Here the pieces are compared again, against all the traffic.
"""

import numpy as np
from scipy.sparse import csr_array, vstack

from streamclf.clustering import cuts
from streamclf.clustering.linkage import linkage
from streamclf.clustering.novelty import Assessment
from streamclf.clustering.vectors import unit_rows
from streamclf.features.jit import Array

# Pieces that stand out from the traffic by words this alike are one subject.
SAME_WORDS = 0.5
# A piece under this size says too little by its words. It joins a larger one that holds this many of
# its neighbours for each that it holds itself.
SMALL = 20
NEXT_DOOR = 0.12
# A stray has less than this share as many of its neighbours in its cluster as the median member has.
STRAY = 0.5
_PROFILED = 200


def fused(pieces: list[Array], texts: list[str], assessed: Assessment) -> list[Array]:
    """Lists of members, most typical first. The largest list is first. Strays are in none."""
    if len(pieces) > 1:
        pieces = _joined(pieces, _by_words(pieces, texts, assessed))
        pieces = _joined(pieces, _by_neighbours(pieces, assessed))
    return sorted((_without_strays(members, assessed) for members in pieces), key=len, reverse=True)


def _without_strays(members: Array, assessed: Assessment) -> Array:
    """Promotion would teach them under the wrong label."""
    inside = assessed.neighbours[members] @ np.isin(assessed.sample, members)
    kept: Array = members[inside >= STRAY * np.median(inside)]
    return kept


def _by_words(pieces: list[Array], texts: list[str], assessed: Assessment) -> Array:
    def mean_vector(members: Array) -> csr_array:
        vectors = assessed.lexicon.vectors([texts[i] for i in members[:: -(-len(members) // _PROFILED)]])
        return csr_array(np.ones((1, vectors.shape[0])) / vectors.shape[0]) @ vectors

    # The products of the means less the background, which would be dense, and then points that have them.
    means, background = vstack([mean_vector(members) for members in pieces]), assessed.background
    offsets = means @ background
    products = (means @ means.T).toarray() - offsets - offsets[:, None] + background @ background
    squares, axes = np.linalg.eigh(products)
    points = unit_rows(axes * np.sqrt(np.maximum(squares, 0)))
    return cuts.by_height(cuts.Tree.over(linkage(points, "average"), np.ones(len(points))), 1 - SAME_WORDS, 1)


def _by_neighbours(pieces: list[Array], assessed: Assessment) -> Array:
    links, subjects = assessed.links(pieces), np.arange(len(pieces))
    for i in range(1, len(pieces)):
        larger = links[i, :i].argmax()
        if len(pieces[i]) < SMALL and links[i, larger] > NEXT_DOOR * links[i, i]:
            subjects[i] = subjects[larger]
    return subjects


def _joined(pieces: list[Array], subjects: Array) -> list[Array]:
    wholes = []
    for subject in np.unique(subjects):
        parts = [pieces[i] for i in np.flatnonzero(subjects == subject)]
        # Interleaved, so that the most typical of every part still come first.
        ranks = np.concatenate([np.arange(len(part)) / len(part) for part in parts])
        wholes.append(np.concatenate(parts)[np.argsort(ranks, kind="stable")])
    return sorted(wholes, key=len, reverse=True)
