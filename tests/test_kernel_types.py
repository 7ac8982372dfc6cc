from collections import namedtuple

import numba
import numpy as np

from tests.kernel_types import types_of

Pair = namedtuple("Pair", "first second")


def test_the_remembered_types_are_numbas_own():
    table = np.zeros((4, 4), np.float32)
    arrays = [table, table.T, table[::2], table[0], table.astype(np.float64), np.frombuffer(b"1234", "f4")]
    scalars = [1, 2**63 - 1, 2**63, -(2**63), True, 1.0, np.float32(1), np.uint64(1), None]
    values = [*arrays, table[0][:1], *scalars]
    calls = [(each, 1) for value in values for each in (value, (value, 1), Pair(value, 1))]
    for arguments in calls * 2:
        assert types_of(arguments) == tuple(map(numba.typeof, arguments))
