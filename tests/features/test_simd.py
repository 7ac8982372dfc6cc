"""The vector reductions against numpy, at every length around a whole number of lanes."""

import numba
import numpy as np
import pytest

from streamclf.kernels.numba_internals import SIMD_WIDTH
from streamclf.kernels.simd import largest, position_of, squared_length, total


@numba.njit
def reductions(values):
    best = largest(values, np.float32(-1000))
    return total(values), squared_length(values), best, position_of(best, values)


@pytest.mark.parametrize("length", range(1, 3 * SIMD_WIDTH + 2))
def test_equals_numpy_and_reads_nothing_past_the_end(length):
    padded = np.full(length + SIMD_WIDTH, 500, np.float32)
    values = padded[:length]
    values[:] = np.random.default_rng(length).integers(-9, 0, length)
    assert reductions(values) == (values.sum(), (values * values).sum(), values.max(), values.argmax())


def test_no_values():
    assert reductions(np.zeros(0, np.float32)) == (0, 0, -1000, 0)
