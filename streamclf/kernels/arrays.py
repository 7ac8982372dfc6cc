"""Making and growing the arrays that kernels work in."""

import math
from typing import Any

import numpy as np

from streamclf.kernels.jit import Array


def zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start on a cache line, which numpy's need not. A vector that straddles two is far slower."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 64)


def grown(array: Array, length: int) -> Array:
    """`array` if it has `length` rows, or else a copy, padded with zeros, that has room to spare."""
    if len(array) >= length:
        return array
    larger = zeros((max(length, 2 * len(array)), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def concatenated_ranges(starts: Array, sizes: Array) -> Array:
    """Every index of several ranges.

    >>> concatenated_ranges(np.array([7, 2]), np.array([2, 3])).tolist()
    [7, 8, 2, 3, 4]
    """
    indices: Array = np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())
    return indices
