"""Blocks of 2**order entries in a long array, for kernels that cannot allocate.

`ledger[order]` starts a list of freed blocks, linked through their first entries. Entry 0 is never used.
"""

from typing import Any

import numpy as np

from streamclf.kernels.jit import Array, inlined

# The ledger's last place holds how much of the array has ever been given out.
USED = -1


def empty_free_lists() -> Array:
    free_lists = np.zeros(32, np.int64)
    free_lists[USED] = 16
    return free_lists


@inlined
def order_for(entries: int) -> int:
    order = 0
    while 1 << order < entries:
        order += 1
    return order


@inlined
def allocate(free_lists: Array, links: Array, order: int) -> Any:
    start = free_lists[order]
    if start:
        free_lists[order] = links[start]
    else:
        start = free_lists[USED]
        free_lists[USED] += 1 << order
    return start


@inlined
def free(free_lists: Array, links: Array, start: int, order: int) -> None:
    links[start], free_lists[order] = free_lists[order], start
