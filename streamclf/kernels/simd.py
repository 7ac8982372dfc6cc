"""Reductions over float32 arrays, sixteen values at a time.

LLVM will not vectorise a sum of floats, since that changes its order. Here the order is written out, so the
result has the same bits whatever the width of the CPU's registers.
"""

from typing import Any

from numpy import float32, int32

from streamclf.kernels.jit import Array, inlined
from streamclf.kernels.numba_internals import SIMD_WIDTH, load_masked, maximum, reduce_max, reduce_sum, splat


@inlined
def total(values: Array) -> Any:
    sums = splat(float32(0))
    for at in range(0, len(values), SIMD_WIDTH):
        sums = sums + load_masked(values, at, float32(0))
    return reduce_sum(sums)


@inlined
def squared_length(values: Array) -> Any:
    sums = splat(float32(0))
    for at in range(0, len(values), SIMD_WIDTH):
        part = load_masked(values, at, float32(0))
        sums = sums + part * part
    return reduce_sum(sums)


@inlined
def largest(values: Array, at_least: Any) -> Any:
    best = splat(at_least)
    for at in range(0, len(values), SIMD_WIDTH):
        best = maximum(load_masked(values, at, at_least), best)
    return reduce_max(best)


@inlined
def position_of(value: Any, values: Array) -> Any:
    """Return the first index of the value, or else the length. With no early exit, the loop vectorises."""
    first = int32(len(values))
    for at in range(len(values)):
        first = min(first, int32(at if values[at] == value else len(values)))
    return first
