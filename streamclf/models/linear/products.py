"""The product of a sparse vector and the table of cells, which is where the time goes.

A loop over each row's few cells would end on a mispredicted branch for every token. So the cells of all the
short rows are first listed in one run, and only the long rows are taken whole, sixteen cells at a time.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, uint32, uint64

from streamclf.features.vocabulary import UNKNOWN
from streamclf.kernels.jit import Array, inlined, subroutine
from streamclf.kernels.numba_internals import SIMD_WIDTH, load, splat, store
from streamclf.models.linear.cells import DENSE, SIZE, START, Cells

_RUN = 8


class Scratch(NamedTuple):
    """Room to work on any one example."""

    short: Array  # int64
    long: Array  # int64
    rows: Array  # int32
    idfs: Array  # float32
    x: Array  # float32


class CellList(NamedTuple):
    """The cells that a vector reaches, as entries for `unpack`."""

    short: Array  # each cell of the short rows
    long: Array  # the first cell of each long row, which has one for every class


def scratch_for(cells: Cells) -> Scratch:
    """Allocate scratch space as large as the table. The system provides only the pages that are used."""
    rows = len(cells.rows) + 1
    short, long = np.empty(len(cells.sums) + _RUN, np.int64), np.empty(2 * rows, np.int64)
    return Scratch(short, long, np.empty(rows, np.int32), *np.empty((2, rows), float32))


@inlined
def list_cells(cells: Cells, rows: Array, n_classes: int, scratch: Scratch) -> CellList:
    n_short, n_long = _list_cells(cells.rows, rows, max(n_classes, SIMD_WIDTH), scratch.short, scratch.long)
    return CellList(scratch.short[:n_short], scratch.long[:n_long])


@subroutine
def _list_cells(places: Array, rows: Array, long_size: int, short: Array, long: Array) -> tuple[int, int]:
    others = long[len(long) // 2 :]
    n_long = n_others = n_short = 0
    for j, row in enumerate(rows):
        place = places[uint32(row)]
        is_long = place[DENSE] * place[SIZE] >= long_size
        long[uint64(n_long)], others[uint64(n_others)] = (j << 32) + uint32(place[START]), j
        n_long += is_long
        n_others += (row != UNKNOWN) - is_long
    for j in others[:n_others]:
        place = places[uint32(rows[uint32(j)])]
        first, done = (j << 32) + place[START], 0
        while done < place[SIZE]:
            for k in range(_RUN):  # too many, more often than not, but the next row overwrites them
                short[uint64(n_short + done + k)] = first + done + k
            done += _RUN
        n_short += place[SIZE]
    return n_short, n_long


@inlined
def unpack(entry: int) -> tuple[Any, Any]:
    """Return the position of a listed cell's row in the vector, and the cell."""
    return uint32(entry >> 32), uint32(entry)


@inlined
def multiply(
    cells: Cells, cell_list: CellList, x: Array, weights: Array, n_classes: int, scores: Array
) -> None:
    """Write the sum of each row's weights times its x. Up to SIMD_WIDTH further scores are spoiled."""
    for label in range(0, n_classes + 1, SIMD_WIDTH):
        store(scores, label, splat(float32(0)))
    long, fours = cell_list.long, len(cell_list.long) & -4
    for at in range(0, fours, 4):  # four at a time, so that they seldom wait for each other's stores
        a, b = _scaled_row(long, at, x), _scaled_row(long, at + 1, x)
        c, d = _scaled_row(long, at + 2, x), _scaled_row(long, at + 3, x)
        for label in range(0, n_classes, SIMD_WIDTH):
            first = _product(a, weights, label) + _product(b, weights, label)
            second = _product(c, weights, label) + _product(d, weights, label)
            store(scores, label, load(scores, label) + (first + second))
    for at in range(fours, len(long)):
        a = _scaled_row(long, at, x)
        for label in range(0, n_classes, SIMD_WIDTH):
            store(scores, label, load(scores, label) + _product(a, weights, label))
    for entry in cell_list.short:
        j, cell = unpack(entry)
        scores[uint32(cells.classes[cell])] += x[j] * weights[cell]


@inlined
def _scaled_row(entries: Array, at: int, x: Array) -> tuple[Any, Any]:
    j, start = unpack(entries[uint64(at)])
    return x[j], start


@inlined
def _product(row: tuple[Any, Any], weights: Array, label: int) -> Any:
    return splat(row[0]) * load(weights, row[1] + label)
