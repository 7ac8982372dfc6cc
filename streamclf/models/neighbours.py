"""Exact nearest neighbours, for many queries in one pass over the examples.

The index is inverted on the queries' tokens. So learning has no index to mend, and the idf in every example's
length is always current. Each token has a line: its weight in a block of queries or, if it is a feature, its
value in a block of examples. A sum over lines is then a sum for the whole block.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, uint32

from streamclf.features.bags import CATEGORY, Bags, kinds
from streamclf.features.vocabulary import UNKNOWN
from streamclf.kernels.arrays import zeros
from streamclf.kernels.jit import Array, inlined, kernel, lean_kernel
from streamclf.kernels.numba_internals import SIMD_WIDTH, load, splat
from streamclf.kernels.numba_internals import store as store_vector
from streamclf.models.store import CLASS, FIRST, ExampleStore, example

_BLOCK = 4 * SIMD_WIDTH
LINE_BYTES = 4 * _BLOCK
# A cosine distance under this is rounding.
_SAME_TEXT = 1e-6


class Neighbours(NamedTuple):
    distances: Array  # float64 (queries, k), nearest first; infinite where there are fewer than k
    slots: Array  # int32 (queries, k)
    tied: Array  # int32 (queries, classes): examples that were left out, though as near as the last one kept


class QueryIndex(NamedTuple):
    places: Array  # uint32 by vocabulary row: its line, or 0 if no query has it
    lines: Array  # float32 (lines, _BLOCK); line 0 is all zeros
    sums: Array  # float32 (_BLOCK)


def no_neighbours(queries: int, k: int, classes: int) -> Neighbours:
    return Neighbours(
        np.full((queries, k), np.inf),
        np.zeros((queries, k), np.int32),
        np.zeros((queries, classes), np.int32),
    )


def by_cosine(store: ExampleStore, idf: Array, bags: Bags, rows: Array, found: Neighbours) -> None:
    """Find neighbours by 1 - the cosine of tf-idf vectors. A neighbour shares a token with its query."""
    weights = bags.data * idf[rows] * (rows != UNKNOWN)
    for start in range(0, len(found.slots), _BLOCK):
        indptr = bags.indptr[start : start + _BLOCK + 1]
        index = _index_for(store, rows[indptr[0] : indptr[-1]])
        _search_texts(store, idf, index, Bags(rows, weights, indptr), found, start)


def by_difference(store: ExampleStore, bags: Bags, rows: Array, found: Neighbours) -> None:
    """Find neighbours by Σ (query - example)² over the query's tokens. A category is 1, and a gap is 0."""
    index = _index_for(store, rows)
    # An unknown category differs from every example's, and an unknown number has no say.
    values = bags.data * ((rows != UNKNOWN) | (kinds(bags.indices) == CATEGORY))
    slots = np.flatnonzero(store.slots[:, FIRST])
    _search_records(store, slots, index, Bags(index.places[rows], values, bags.indptr), found)


def _index_for(store: ExampleStore, rows: Array) -> QueryIndex:
    places = np.zeros(len(store.vocabulary.hashes), uint32)
    return QueryIndex(places, zeros((_number(rows, places), _BLOCK), float32), zeros((_BLOCK,), float32))


@lean_kernel
def _number(rows: Array, places: Array) -> int:
    """Give each known row a place, from 1 on. Return one past the last."""
    lines = 1
    for row in rows:
        if row != UNKNOWN and not places[row]:
            places[row] = lines
            lines += 1
    return lines


@kernel
def _search_texts(
    store: ExampleStore, idf: Array, index: QueryIndex, block: Bags, found: Neighbours, start: int
) -> None:
    """Search for one block of queries, which begins at `start` and has vocabulary rows for tokens."""
    (rows, weights, indptr), limits = block, np.full(_BLOCK, -1.0)
    for query in range(len(indptr) - 1):
        square, limits[query] = 0.0, 1 - _SAME_TEXT
        for j in range(indptr[query], indptr[query + 1]):
            square += weights[j] ** 2
        for j in range(indptr[query], indptr[query + 1] if square else 0):
            index.lines[index.places[rows[j]], query] = weights[j] / np.sqrt(square)
    picks, factors = np.zeros(len(index.lines), uint32), np.zeros(len(index.lines), float32)
    for slot in range(len(store.slots)):
        count, length = _pick_words(store, slot, idf, index.places, picks, factors)
        _sum_lines(index, picks[:count], factors, False)
        near = 0
        for query in range(_BLOCK if count else 0):
            near += 1 - index.sums[query] / length <= limits[query]
        for query in range(_BLOCK if near else 0):
            distance = max(1 - index.sums[query] / length, _SAME_TEXT)
            if distance <= limits[query]:
                limits[query] = min(_offer(store, found, start + query, slot, distance), limits[query])


@lean_kernel
def _search_records(
    store: ExampleStore, slots: Array, index: QueryIndex, queries: Bags, found: Neighbours
) -> None:
    """Search for queries that have places for tokens. float32 rules out most examples, and float64 ranks."""
    for start in range(0, len(slots), _BLOCK):
        block = slots[start : start + _BLOCK]
        _lay_out(store, block, index)
        for query in range(len(found.slots)):
            own = slice(queries.indptr[query], queries.indptr[query + 1])
            places, values, last = queries.indices[own], queries.data[own], found.distances[query, -1]
            _sum_lines(index, places, values, True)
            limit, near = _with_rounding(last), 0
            for column in range(_BLOCK):
                near += index.sums[column] <= limit
            for column in range(len(block) if near else 0):
                if index.sums[column] <= limit:
                    distance = 0.0
                    for j, place in enumerate(places):
                        distance += (np.float64(values[j]) - index.lines[place, column]) ** 2
                    if distance <= last:
                        last = _offer(store, found, query, block[column], distance)
                        limit = _with_rounding(last)


@inlined
def _pick_words(
    store: ExampleStore, slot: int, idf: Array, places: Array, picks: Array, factors: Array
) -> tuple[int, Any]:
    """List the lines of an example's words, with its weights. Return how many, and its vector's length."""
    rows, values, _ = example(store, slot)
    count, square = 0, float32(0)
    for j in range(len(rows)):
        weight, place = values[j] * idf[uint32(rows[j])], places[uint32(rows[j])]
        picks[uint32(count)], factors[uint32(count)] = place, weight
        count += place != 0
        square += weight * weight
    return count, np.sqrt(square)


@inlined
def _lay_out(store: ExampleStore, slots: Array, index: QueryIndex) -> None:
    """Write each example's values down its column."""
    for place in range(1, len(index.lines)):
        _clear(index.lines[place])
    for column, slot in enumerate(slots):
        rows, values, _ = example(store, slot)
        for j in range(len(rows)):
            index.lines[index.places[uint32(rows[j])], column] = values[j]
    _clear(index.lines[0])


@inlined
def _clear(line: Array) -> None:
    for at in range(0, _BLOCK, SIMD_WIDTH):
        store_vector(line, at, splat(float32(0)))


@inlined
def _sum_lines(index: QueryIndex, places: Array, values: Array, differences: bool) -> None:
    """Write Σ value × line, or else Σ (value - line)², summed in four registers."""
    a = b = c = d = splat(float32(0))
    for j in range(len(places)):
        line, value = index.lines[places[j]], values[j]
        a = a + _term(line, 0, value, differences)
        b = b + _term(line, SIMD_WIDTH, value, differences)
        c = c + _term(line, 2 * SIMD_WIDTH, value, differences)
        d = d + _term(line, 3 * SIMD_WIDTH, value, differences)
    for i, part in enumerate((a, b, c, d)):
        store_vector(index.sums, i * SIMD_WIDTH, part)


@inlined
def _term(line: Array, at: int, value: Any, differences: bool) -> Any:
    difference = load(line, at) + splat(-value)
    return difference * difference if differences else load(line, at) * splat(value)


@inlined
def _with_rounding(distance: float) -> Any:
    """Return the most that float32 can make of a distance, over MAX_FEATURES terms."""
    return float32(distance * 1.002 + 1e-37)


@inlined
def _offer(store: ExampleStore, found: Neighbours, query: int, slot: int, distance: float) -> float:
    """Take in an example no farther than the query's last neighbour, and return how far the last now is."""
    distances, slots, tied = found.distances[query], found.slots[query], found.tied[query]
    for place in range(len(slots)):
        if distance < distances[place]:
            distance, distances[place] = distances[place], distance
            slot, slots[place] = slots[place], slot
    last: float = distances[-1]
    if distance > last:
        for label in range(len(tied)):
            tied[label] = 0
    elif distance < np.inf:
        tied[store.slots[slot, CLASS]] += 1
    return last
