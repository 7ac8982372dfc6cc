"""Blocks of 2**order entries in a long array, for kernels that cannot allocate.

`free_lists[order]` starts a list of freed blocks, linked through their first entries. Entry 0 is never used.
"""

from typing import Any

import numpy as np

from streamclf.kernels.jit import Array, inlined

# The last two places count the entries that were ever given out, and those that are in freed blocks.
USED, FREE = -1, -2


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
        free_lists[FREE] -= 1 << order
    else:
        start = free_lists[USED]
        free_lists[USED] += 1 << order
    return start


@inlined
def free(free_lists: Array, links: Array, start: int, order: int) -> None:
    links[start], free_lists[order] = free_lists[order], start
    free_lists[FREE] += 1 << order
