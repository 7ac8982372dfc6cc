"""Making and growing the arrays that kernels work in."""

import ctypes
import math
import mmap
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np

from streamclf.kernels.jit import Array

T = TypeVar("T")
_CHUNK_BYTES, _LEAST_RELEASED = 8 << 20, 1 << 20
_LINE_BYTES, _HUGE_PAGE_BYTES = 64, 2 << 20


def zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Allocate zeros that start on a cache line. A vector that straddles two lines is far slower.

    A large array fills whole huge pages, which speeds up reads at random.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _HUGE_PAGE_BYTES // 2:
        unit, raw = _LINE_BYTES, np.zeros(size + _LINE_BYTES, np.uint8)
    else:
        unit, raw = _HUGE_PAGE_BYTES, _new_pages(size + -size % _HUGE_PAGE_BYTES + _HUGE_PAGE_BYTES)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % unit)


def _new_pages(size: int) -> Array:
    """Map memory that is zeroed page by page, on first use. The heap would clear all of it at once."""
    pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    if sys.platform == "linux":
        with suppress(OSError):  # This kernel has no huge pages.
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8)


def grown(array: Array, length: int) -> Array:
    """Return `array` if it has `length` rows. If not, move it to a larger one, padded with zeros.

    The old array must not be used again. Its pages go back to the system as they are copied, and pages of
    zeros are never touched, so growing takes next to no memory.
    """
    if len(array) >= length:
        return array
    larger = zeros((max(length, 2 * len(array)), *array.shape[1:]), array.dtype)
    source, target = array.reshape(-1).view(np.uint8), larger.reshape(-1).view(np.uint8)
    for start in range(0, len(source), _CHUNK_BYTES):
        chunk = source[start : start + _CHUNK_BYTES]
        if chunk.any():
            target[start : start + len(chunk)] = chunk
            release_pages(chunk)
    return larger


def resized(array: Array, shape: tuple[int, ...]) -> Array:
    """Return a copy that is cut, or padded with zeros, to this shape along its first axes."""
    copy = np.zeros((*shape[: array.ndim], *array.shape[len(shape) :]), array.dtype)
    shared = tuple(map(slice, np.minimum(array.shape, copy.shape)))
    copy[shared] = array[shared]
    return copy


def keep_rows(array: Array, rows: Array, used: int) -> None:
    """Move these ascending rows to the front. Zero the rest of the first `used`, and release their pages."""
    step = max(1, _CHUNK_BYTES // array.strides[0])
    for start in range(0, len(rows), step):
        array[start : min(start + step, len(rows))] = array[rows[start : start + step]]
    array[len(rows) : used] = 0
    release_pages(array[len(rows) :])


def release_pages(array: Array) -> None:
    """Give the pages of a large contiguous array back to the system. Each then holds zeros or what it did."""
    if array.nbytes >= _LEAST_RELEASED and sys.platform != "win32":
        start = -(-array.ctypes.data // mmap.PAGESIZE) * mmap.PAGESIZE
        size = (array.ctypes.data + array.nbytes - start) // mmap.PAGESIZE * mmap.PAGESIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_DONTNEED)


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
        return cast(T, np.array(state[name], order="C"))
    return cast(T, part._make(unflatten(getattr(part, key), state, f"{name}.{key}") for key in part._fields))


def concatenated_ranges(starts: Array, sizes: Array) -> Array:
    """Return every index of several ranges.

    >>> concatenated_ranges(np.array([7, 2]), np.array([2, 3])).tolist()
    [7, 8, 2, 3, 4]
    """
    indices: Array = np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())
    return indices
