"""numba's types for a kernel's arguments, found quickly enough to check every call."""

import numba
import numpy as np

_BY_OUTLINE = {}


def types_of(arguments):
    if (outline := _outline(arguments)) not in _BY_OUTLINE:
        _BY_OUTLINE[outline] = tuple(map(numba.typeof, arguments))
    return _BY_OUTLINE[outline]


def _outline(value):
    """Return all that `numba.typeof` looks at. numba's own fingerprint takes every integer for an int64."""
    kind = type(value)
    if kind is np.ndarray:
        return value.dtype, value.ndim, value.flags.num
    if isinstance(value, tuple):
        return kind, *map(_outline, value)
    if kind is float or kind is bool or (kind is int and value.bit_length() < 64):
        return kind
    return numba.typeof(value)
