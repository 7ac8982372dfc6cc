"""A cache of each cell's weight. Learning makes all of it stale; a text renews the rows that it needs."""

from typing import NamedTuple

import numpy as np
from numpy import float32, uint32, uint64

from streamclf.features.tfidf import smooth_idf
from streamclf.kernels.arrays import grown, zeros
from streamclf.kernels.jit import Array, inlined, lean_kernel
from streamclf.kernels.numba_internals import SIMD_WIDTH, prefetch
from streamclf.models.linear.cells import Cells, span
from streamclf.models.linear.counts import Counts
from streamclf.models.store import N_EXAMPLES

_ROWS_AHEAD = 6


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
    return WeightCache(weights, grown(idfs, len(cells.rows)), grown(fresh, len(cells.rows) + 1), counters)


@lean_kernel
def collect_stale(cache: WeightCache, rows: Array, counts: Counts) -> int:
    """Append the stale ones of these rows to `fresh`, to be materialized. Return where they begin."""
    first: int = cache.counters[0]
    end, doc_freq = first, counts.store.vocabulary.doc_freq
    # A stale row is marked at once, so that it is listed once. With no branch, the cache misses overlap.
    for row in rows:
        idf = cache.idfs[uint32(row)]
        cache.idfs[uint32(row)], cache.fresh[uint64(end)] = idf + float32(idf == 0), row
        end += idf == 0
    for row in cache.fresh[first:end]:
        prefetch(counts.cells.rows, 4 * row)
        prefetch(counts.cells.totals, row)
        cache.idfs[uint32(row)] = smooth_idf(doc_freq[uint32(row)], counts.store.counters[N_EXAMPLES])
    cache.counters[0] = end
    return first


@inlined
def prefetch_ahead(cells: Cells, weights: Array, rows: Array, at: int, n_classes: int) -> None:
    """Begin to load the cells that a loop over these rows will soon materialize. It is now at `rows[at]`."""
    for row in rows[at + _ROWS_AHEAD if at else 0 : at + _ROWS_AHEAD + 1]:
        own = span(cells, row, n_classes)
        prefetch(cells.classes, own.start)
        for cell in range(own.start, own.stop, uint64(SIMD_WIDTH)):
            prefetch(cells.sums, cell)
            prefetch(cells.sums, cell + uint64(SIMD_WIDTH // 2))
            prefetch(cells.learned, cell)
            prefetch(weights, cell)
