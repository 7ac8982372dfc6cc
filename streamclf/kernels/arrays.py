"""Making and growing the arrays that kernels work in."""

import math
from collections.abc import Mapping
from typing import Any, TypeVar, cast

import numpy as np

from streamclf.kernels.jit import Array

T = TypeVar("T")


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


def flatten(**parts: Any) -> dict[str, Array]:
    """Name every array in some nested named tuples by its path, such as `store.vocabulary.hashes`."""
    state = {}
    for name, part in parts.items():
        if isinstance(part, np.ndarray):
            state[name] = part
        else:
            state |= {f"{name}.{path}": array for path, array in flatten(**part._asdict()).items()}
    return state


def unflatten(like: T, state: Mapping[str, Array], name: str) -> T:
    """Copy the part that `flatten` saved under a name. It has the same structure as `like`."""
    part: Any = like
    if isinstance(part, np.ndarray):
        return cast(T, np.array(state[name]))
    return cast(T, part._make(unflatten(getattr(part, key), state, f"{name}.{key}") for key in part._fields))


def concatenated_ranges(starts: Array, sizes: Array) -> Array:
    """Every index of several ranges.

    >>> concatenated_ranges(np.array([7, 2]), np.array([2, 3])).tolist()
    [7, 8, 2, 3, 4]
    """
    indices: Array = np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())
    return indices
