"""Logarithms, exponentials and hashes that give the same bits on every CPU.

The C library and numpy choose their code by CPU, so two workers could learn different models. These use
only operations that IEEE 754 defines exactly, are good to about seven digits, and vectorise.
"""

from typing import Any

import numpy as np
from numpy import float32, int32, uint64

from streamclf.kernels.jit import Array, inlined, lean_kernel

# Each step of a hash multiplies by this.
MULTIPLIER = uint64(0x9E3779B97F4A7C15)
_LN2 = float32(0.6931471805599453)
_BITS_OF_ROOT_HALF = 0x3F3504F3


@inlined
def log(x: Any) -> Any:
    """Return the natural logarithm of a positive number, as float32."""
    bits = float32(x).view(int32)
    exponent = int32(int32(bits - _BITS_OF_ROOT_HALF) >> 23)
    mantissa = int32(bits - (exponent << 23)).view(float32)
    z = (mantissa - float32(1)) / (mantissa + float32(1))
    square = z * z
    series = float32(2) + square * (float32(2 / 3) + square * (float32(2 / 5) + square * float32(2 / 7)))
    return float32(exponent) * _LN2 + z * series


@inlined
def exp(x: Any) -> Any:
    """Return e to a power of at most 80, as float32. It is 0 below -80."""
    power = max(float32(x), float32(-80))
    twos = np.floor(power * float32(1 / _LN2) + float32(0.5))
    r = power - twos * _LN2
    series = float32(1 / 24) + r * (float32(1 / 120) + r * float32(1 / 720))
    series = float32(1) + r * (float32(1) + r * (float32(1 / 2) + r * (float32(1 / 6) + r * series)))
    scale = int32((int32(twos) + 127) << 23).view(float32)
    return series * scale if x > float32(-80) else float32(0)


@inlined
def mix64(bits: Any) -> Any:
    """Spread the influence of each of 64 bits over all of them."""
    bits = (bits ^ (bits >> uint64(32))) * uint64(0xD6E8FEB86659FD93)
    return bits ^ (bits >> uint64(32))


def logs(values: Array) -> Array:
    """Return `log` of each value of a vector."""
    result = values.astype(float32)
    _take_logs(result)
    return result


@lean_kernel
def _take_logs(values: Array) -> None:
    for i in range(len(values)):
        values[i] = log(values[i])
