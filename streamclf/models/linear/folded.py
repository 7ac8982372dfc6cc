"""A cache of each cell's weight. Learning makes all of it stale; a row is folded when a text needs it."""

from typing import NamedTuple

import numpy as np
from numpy import float32, uint32

from streamclf.kernels.arithmetic import rarity
from streamclf.kernels.arrays import grown
from streamclf.kernels.jit import Array, lean_kernel
from streamclf.models.linear.cells import Cells


class Folded(NamedTuple):
    weights: Array  # float32 by cell
    rarities: Array  # float32 by row: idf, or 0 if the row is stale
    fresh: Array  # int32: the rows that are not
    tally: Array  # int64: how many those are


def empty_folded() -> Folded:
    return Folded(np.zeros(0, float32), np.zeros(0, float32), np.zeros(0, np.int32), np.zeros(1, np.int64))


def emptied(folded: Folded, cells: Cells) -> Folded:
    """With every row stale, and room for all of these cells."""
    weights, rarities, fresh, tally = folded
    rarities[fresh[: tally[0]]] = tally[0] = 0
    rows = len(cells.rows)
    return Folded(grown(weights, len(cells.sums)), grown(rarities, rows), grown(fresh, rows), tally)


@lean_kernel
def claim_stale(folded: Folded, rows: Array, documents: Array, examples: int) -> int:
    """Append the stale ones of these rows to `fresh`, for the caller to fold. Return where they begin."""
    first = end = folded.tally[0]
    for row in rows:
        if not folded.rarities[uint32(row)]:
            folded.rarities[row], folded.fresh[end] = rarity(documents[row], examples), row
            end += 1
    folded.tally[0] = end
    return first  # type: ignore[no-any-return]
