"""A cache of each cell's weight. Learning makes all of it stale; a text renews the rows that it needs."""

from typing import NamedTuple

import numpy as np
from numpy import float32, uint32

from streamclf.features.tfidf import smooth_idf
from streamclf.kernels.arrays import grown, zeros
from streamclf.kernels.jit import Array, lean_kernel
from streamclf.models.linear.cells import Cells
from streamclf.models.store import N_EXAMPLES, ExampleStore


class WeightCache(NamedTuple):
    weights: Array  # float32 by cell
    idfs: Array  # float32 by row: idf, or 0 if the row is stale
    fresh: Array  # int32: the rows that are not
    counters: Array  # int64: how many those are


def empty_cache() -> WeightCache:
    return WeightCache(np.zeros(0, float32), np.zeros(0, float32), np.zeros(0, np.int32), np.zeros(1, int))


def invalidated(cache: WeightCache, cells: Cells) -> WeightCache:
    """Return the cache with every row stale, and with room for all of these cells."""
    weights, idfs, fresh, counters = cache
    idfs[fresh[: counters[0]]] = counters[0] = 0
    if len(weights) < len(cells.sums):
        weights = zeros(cells.sums.shape, float32)
    return WeightCache(weights, grown(idfs, len(cells.rows)), grown(fresh, len(cells.rows)), counters)


@lean_kernel
def collect_stale(cache: WeightCache, rows: Array, store: ExampleStore) -> int:
    """Append the stale ones of these rows to `fresh`, to be materialized. Return where they begin."""
    first: int = cache.counters[0]
    end, doc_freq, n_examples = first, store.vocabulary.doc_freq, store.counters[N_EXAMPLES]
    for row in rows:
        if not cache.idfs[uint32(row)]:
            cache.idfs[row], cache.fresh[end] = smooth_idf(doc_freq[row], n_examples), row
            end += 1
    cache.counters[0] = end
    return first
