"""Texts as the cleaning kernels take them: UTF-8 in one buffer, in the case that they were written in."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy import uint64

from streamclf.kernels.jit import Array, inlined, integer

# A kernel may read this far past the last text.
_PADDING = bytes(16)


class Packed(NamedTuple):
    """Text i is `utf8[bounds[i]:bounds[i + 1]]`."""

    utf8: Array  # uint8
    bounds: Array  # int64


def encoded(text: str) -> bytes:
    return text.encode(errors="ignore")  # A lone surrogate is no character.


def pack(texts: Sequence[bytes]) -> Packed:
    bounds = np.array([0, *accumulate(map(len, texts))], np.int64)
    return Packed(np.frombuffer(b"".join([*texts, _PADDING]), np.uint8), bounds)


def empty_packed(n_texts: int, size: int) -> Packed:
    return Packed(np.empty(size, np.uint8), np.zeros(n_texts + 1, np.int64))


def unpack(packed: Packed) -> list[bytes]:
    data = packed.utf8[: packed.bounds[-1]].tobytes()
    return [data[start:end] for start, end in pairwise(packed.bounds.tolist())]


@inlined
def byte(utf8: Array, at: int) -> int:
    """Read one byte. An unsigned index spares the test for a negative one."""
    return integer(utf8[uint64(at)])


@inlined
def is_letter(code: int) -> bool:
    return bool(uint64((code | 0x20) - 0x61) < uint64(26))


@inlined
def is_digit(code: int) -> bool:
    return bool(uint64(code - 0x30) < uint64(10))


@inlined
def put(utf8: Array, at: int, code: int) -> int:
    """Write one byte, and return the offset after it."""
    utf8[uint64(at)] = code
    return at + 1
