"""Telling letters and capitals in UTF-8 that is still in the case that it was written in."""

from typing import Any

import numpy as np
from numpy import uint64

from streamclf.kernels.jit import Array, inlined
from streamclf.kernels.numba_internals import byte_mask
from streamclf.kernels.packed import byte

_CAPITALS = np.array([chr(point).isupper() for point in range(0x800)])


@inlined
def is_letter(code: int) -> bool:
    return bool(uint64((code | 0x20) - 0x61) < uint64(26))


@inlined
def is_capital(utf8: Array, at: int) -> bool:
    """Say whether a capital letter starts here, in a script whose letters take one byte or two."""
    code = byte(utf8, at)
    if code < 0x80:
        return bool(_CAPITALS[code])
    return bool(0xC2 <= code < 0xE0 and _CAPITALS[(code & 0x1F) << 6 | byte(utf8, at + 1) & 0x3F])


@inlined
def letter_mask(utf8: Array, at: int) -> Any:
    return byte_mask(utf8, at, 0x41, 0x5A) | byte_mask(utf8, at, 0x61, 0x7A)
