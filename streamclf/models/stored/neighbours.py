"""Exact nearest neighbours, for many queries in one pass over the examples.

The index is inverted on the queries' tokens. So learning has no index to mend, and the idf in every example's
length is always current. Each token has a line of weights or values, along which the inner loops vectorise.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, uint32

from streamclf.features.jit import Array, inlined, kernel, lean_kernel, zeros
from streamclf.features.text import Bags
from streamclf.features.vocabulary import UNKNOWN
from streamclf.models.stored.entries import CATEGORY, kinds
from streamclf.models.stored.store import CLASS, FIRST, Store, example

# The queries in a line of words.
_BLOCK = 64
# The examples in a line of features: fewer, where so many lines would pass `_MOST_VALUES`.
_TILE, _MOST_VALUES = 256, 1 << 23
# The floats in a cache line.
_STEP = 16
# A cosine distance under this is rounding.
_SAME_TEXT = 1e-6


class Neighbours(NamedTuple):
    distances: Array  # float64 (queries, k), nearest first; infinite where there are fewer than k
    slots: Array  # int32 (queries, k)
    tied: Array  # int32 (queries, classes): examples that were left out, though as near as the last one kept


def no_neighbours(queries: int, k: int, classes: int) -> Neighbours:
    return Neighbours(
        np.full((queries, k), np.inf),
        np.zeros((queries, k), np.int32),
        np.zeros((queries, classes), np.int32),
    )


@kernel
def by_cosine(store: Store, idf: Array, bags: Bags, rows: Array, found: Neighbours) -> None:
    """1 - cosine of tf-idf vectors. An example that shares no token with a query is not its neighbour."""
    for start in range(0, len(found.slots), _BLOCK):
        bounds = bags.bounds[start : start + _BLOCK + 1]
        places, lines = _index(rows[bounds[0] : bounds[-1]], len(idf))
        width = len(bounds) - 1
        weights, dots = np.zeros((lines, width), float32), np.zeros(width, float32)
        picks, factors = np.zeros(lines + 4, uint32), np.zeros(lines + 4, float32)
        for query in range(width):
            square = 0.0
            for j in range(bounds[query], bounds[query + 1]):
                square += (bags.counts[j] * idf[rows[j]]) ** 2 * (rows[j] != UNKNOWN)
            for j in range(bounds[query], bounds[query + 1]):
                weights[places[rows[j]], query] = bags.counts[j] * idf[rows[j]] / np.sqrt(square)
        limits = np.full(width, 1 - _SAME_TEXT)
        for slot in range(len(store.slots)):
            count, length = _pick_words(store, slot, idf, places, picks, factors)
            _combine(weights, picks, factors, count, dots)
            near = 0
            for query in range(width if length else 0):
                near += 1 - dots[query] / length <= limits[query]
            for query in range(width if near else 0):
                distance = max(1 - dots[query] / length, _SAME_TEXT)
                if distance <= limits[query]:
                    limits[query] = min(_offer(store, found, start + query, slot, distance), limits[query])


def by_difference(store: Store, bags: Bags, rows: Array, found: Neighbours) -> None:
    """Σ (query - example)² over the query's tokens, where a category is 1 and what an example lacks is 0."""
    places, lines = _index(rows, len(store.vocabulary.hashes))
    # An unknown category differs from every example's, and an unknown number has no say.
    values = bags.counts * ((rows != UNKNOWN) | (kinds(bags.hashes) == CATEGORY))
    queries = Bags(places[rows], values, bags.bounds)
    width = _STEP * max(1, min(_TILE, _MOST_VALUES // lines) // _STEP)
    # The spare step keeps a column's values from sharing one place in the cache.
    tile, sums = zeros((lines, width + _STEP), float32), zeros((width,), float32)
    _search_tiles(store, np.flatnonzero(store.slots[:, FIRST]), places, queries, tile, sums, found)


@lean_kernel
def _search_tiles(
    store: Store, slots: Array, places: Array, queries: Bags, tile: Array, sums: Array, found: Neighbours
) -> None:
    """Sums in float32 rule out nearly every example. The others are measured again, in float64."""
    for start in range(0, len(slots), len(sums)):
        columns = slots[start : start + len(sums)]
        _lay_out(store, columns, places, tile, float32(1))
        for query in range(len(found.slots)):
            own = slice(queries.bounds[query], queries.bounds[query + 1])
            lines, values, last = queries.hashes[own], queries.counts[own], found.distances[query, -1]
            _estimate(tile, lines, values, sums)
            limit, near = _with_rounding(last), 0
            for column in range(len(columns)):
                near += sums[column] <= limit
            for column in range(len(columns) if near else 0):
                if sums[column] <= limit:
                    distance = 0.0
                    for j, line in enumerate(lines):
                        distance += (np.float64(values[j]) - tile[line, column]) ** 2
                    if distance <= last:
                        last = _offer(store, found, query, columns[column], distance)
                        limit = _with_rounding(last)
        _lay_out(store, columns, places, tile, float32(0))


@kernel
def _index(rows: Array, vocabulary: int) -> tuple[Array, int]:
    """Number the known rows from 1. Return each vocabulary row's number, or 0, and one past the last."""
    places, lines = np.zeros(vocabulary, uint32), 1
    for row in rows:
        if row != UNKNOWN and not places[row]:
            places[row] = lines
            lines += 1
    return places, lines


@inlined
def _pick_words(
    store: Store, slot: int, idf: Array, places: Array, picks: Array, factors: Array
) -> tuple[int, Any]:
    """List the lines of an example's words, with its weights. Return how many, and its vector's length."""
    rows, values = example(store, slot)
    count, square = 0, float32(0)
    for j in range(len(rows)):
        weight, place = values[j] * idf[uint32(rows[j])], places[uint32(rows[j])]
        picks[uint32(count)], factors[uint32(count)] = place, weight
        count += place != 0
        square += weight * weight
    return count, np.sqrt(square)


@inlined
def _lay_out(store: Store, slots: Array, places: Array, tile: Array, factor: Any) -> None:
    """Write each example's values, times the factor, down its column. Line 0 stays empty."""
    for column, slot in enumerate(slots):
        rows, values = example(store, slot)
        for j in range(len(rows)):
            line = places[uint32(rows[j])]
            tile[line, column] = values[j] * factor if line else 0


@inlined
def _estimate(tile: Array, lines: Array, values: Array, sums: Array) -> None:
    for column in range(len(sums)):
        sums[column] = 0
    fours = len(lines) - len(lines) % 4
    for j in range(0, fours, 4):
        a, b, c, d = tile[lines[j]], tile[lines[j + 1]], tile[lines[j + 2]], tile[lines[j + 3]]
        w, x, y, z = values[j], values[j + 1], values[j + 2], values[j + 3]
        for i in range(len(sums)):
            sums[i] += ((w - a[i]) ** 2 + (x - b[i]) ** 2) + ((y - c[i]) ** 2 + (z - d[i]) ** 2)
    for j in range(fours, len(lines)):
        a, w = tile[lines[j]], values[j]
        for i in range(len(sums)):
            sums[i] += (w - a[i]) ** 2


@inlined
def _with_rounding(distance: float) -> Any:
    """The most that `_estimate` can make of a distance, over MAX_FEATURES terms."""
    return float32(distance * 1.001 + 1e-37)


@inlined
def _combine(lines: Array, picks: Array, factors: Array, count: int, sums: Array) -> None:
    """Sum the picked lines times their factors: four at a time but in order, so any block sums alike."""
    for query in range(len(sums)):
        sums[query] = 0
    factors[count] = factors[count + 1] = factors[count + 2] = 0
    for j in range(0, count, 4):
        a, b, c, d = lines[picks[j]], lines[picks[j + 1]], lines[picks[j + 2]], lines[picks[j + 3]]
        w, x, y, z = factors[j], factors[j + 1], factors[j + 2], factors[j + 3]
        for query in range(len(sums)):
            sums[query] = sums[query] + w * a[query] + x * b[query] + y * c[query] + z * d[query]


@inlined
def _offer(store: Store, found: Neighbours, query: int, slot: int, distance: float) -> float:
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
