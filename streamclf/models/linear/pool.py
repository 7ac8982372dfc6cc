"""Blocks of 2**order entries in a long array, for kernels that cannot allocate.

`ledger[order]` starts a list of freed blocks, linked through their first entries. Entry 0 is never used.
"""

from typing import Any

import numpy as np

from streamclf.kernels.jit import Array, inlined

# The ledger's last place holds how much of the array has ever been given out.
USED = -1


def empty_ledger() -> Array:
    ledger = np.zeros(32, np.int64)
    ledger[USED] = 16
    return ledger


@inlined
def order_for(entries: int) -> int:
    order = 0
    while 1 << order < entries:
        order += 1
    return order


@inlined
def allocate(ledger: Array, links: Array, order: int) -> Any:
    start = ledger[order]
    if start:
        ledger[order] = links[start]
    else:
        start = ledger[USED]
        ledger[USED] += 1 << order
    return start


@inlined
def free(ledger: Array, links: Array, start: int, order: int) -> None:
    links[start], ledger[order] = ledger[order], start
