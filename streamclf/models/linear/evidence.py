"""How much each word of some items speaks for a class, under a linear model."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy import uint64

from streamclf.features.bags import ATTRIBUTE, KIND_BITS, WORD, Bags
from streamclf.kernels.arithmetic import MULTIPLIER, mix64
from streamclf.kernels.jit import Array, integer, lean_kernel
from streamclf.kernels.packed import Packed
from streamclf.kernels.simd import total
from streamclf.kernels.strings import Strings, taken
from streamclf.models.linear.cells import Cells, locate, span


class Evidence(NamedTuple):
    """Each word or feature of each item, in order."""

    names: Strings  # by token
    tokens: Array  # int64: the first token of each
    weights: Array  # float64
    indptr: Array  # int64: where each item's tokens begin

    def by_name(self) -> dict[str, float]:
        return dict(zip(taken(self.names, self.tokens), self.weights.tolist(), strict=True))

    def strongest(self, most: int) -> list[list[str]]:
        """Return each item's words that have the largest positive weights."""
        tokens, weights = self.tokens[self.weights > 0], self.weights[self.weights > 0]
        bounds = tokens.searchsorted(self.indptr)
        firsts = bounds[:-1].repeat(np.diff(bounds))
        ranked = tokens[np.lexsort((-weights, firsts))][np.arange(len(tokens)) - firsts < most]
        names, ends = list(taken(self.names, ranked)), np.minimum(np.diff(bounds), most).cumsum()
        return [names[start:end] for start, end in pairwise([0, *ends.tolist()])]


def summed_by_name(bags: Bags, names: Strings, contributions: Array) -> Evidence:
    """Credit each word with the contributions of all the tokens that came from it."""
    assert len(names) == len(contributions) == len(bags.indices)
    sums, is_word = np.zeros(len(names)), np.zeros(len(names), bool)
    places = np.empty(4 * int(np.diff(bags.indptr).max()) + 1, np.int64)
    _sum_by_name(bags, names.packed, contributions, np.empty(len(names), uint64), places, sums, is_word)
    return Evidence(names, np.flatnonzero(is_word), sums[is_word], bags.indptr)


@lean_kernel
def add_advantages(
    cells: Cells, weights: Array, rows: Array, winners: Array, n_classes: int, sums: Array
) -> None:
    """Add to each row's sum how far its weight in its winner is above its mean weight."""
    for j, row in enumerate(rows):
        own = span(cells, row, n_classes)
        sums[j] += weights[locate(cells, row, winners[j])] - total(weights[own.start : own.stop]) / n_classes


@lean_kernel
def _sum_by_name(
    bags: Bags,
    names: Packed,
    contributions: Array,
    digests: Array,
    places: Array,
    sums: Array,
    is_word: Array,
) -> None:
    """Add each contribution to the item's first token of that name, which a hash table in `places` finds."""
    for i in range(len(bags.indptr) - 1):
        start, end, size = bags.indptr[i], bags.indptr[i + 1], 1
        while size < 2 * (end - start):
            size *= 2
        for place in range(size):
            places[place] = -1
        for j in range(start, end):
            digest = MULTIPLIER
            for code in names.utf8[names.bounds[j] : names.bounds[j + 1]]:
                digest = (digest ^ uint64(code)) * MULTIPLIER
            digests[j], place = digest, integer(mix64(digest) & uint64(size - 1))
            while places[place] >= 0 and digests[places[place]] != digest:
                place = (place + 1) & (size - 1)
            first = places[place] = j if places[place] < 0 else places[place]
            kind = bags.indices[j] & uint64(KIND_BITS)
            sums[first] += contributions[j]
            is_word[first] |= (kind == WORD) | (kind == ATTRIBUTE)
