"""Structured features as weighted tokens, so that the learners learn them as they learn words.

A category is a token, and so is every two of them. A number gives a token for its sign, weighted by its
size, which makes the model roughly linear in it. It also falls in one range at each of several widths, so
that near numbers share tokens at any scale. Ranges help with few features, and are only noise with many.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import float32, uint64

from streamclf.examples import Features
from streamclf.features.bags import FRAGMENT, KIND_BITS, NUMBER, PAIR, WORD, Bags
from streamclf.features.records import record_bags
from streamclf.kernels.arithmetic import log, mix64
from streamclf.kernels.jit import Array, inlined, lean_kernel

# A range is a number's float32 bits without this many: from a factor of 16 wide to one part in 256.
_DROPPED_BITS = (25, 23, 22, 21, 20, 18, 15)
_SIGN_BIT = 31
# Ranges lose weight in a record with more numbers than the first, and past the second there are none.
_FEW_NUMBERS, _MANY_NUMBERS = 16, 256
_MOST_PAIRED = 24
_SIGN_WEIGHT, _CATEGORY_WEIGHT, _PAIR_WEIGHT = 2.0, 2.0, 1.3


def binned_bags(records: Sequence[Features]) -> tuple[Bags, Array]:
    """Return the weighted tokens, and for each the position in its record of the feature behind it."""
    features = record_bags(records)
    capacity = len(features.indices) * (1 + max(len(_DROPPED_BITS), _MOST_PAIRED // 2))
    bags = Bags(np.empty(capacity, uint64), np.empty(capacity, float32), np.zeros_like(features.indptr))
    sources = np.empty(capacity, np.int32)
    total = _expand(features, bags, sources)
    return Bags(bags.indices[:total], bags.data[:total], bags.indptr), sources[:total]


@lean_kernel
def _expand(features: Bags, bags: Bags, sources: Array) -> int:
    n = 0
    for i in range(len(features.indptr) - 1):
        keys = features.indices[features.indptr[i] : features.indptr[i + 1]]
        values = features.data[features.indptr[i] : features.indptr[i + 1]]
        numbers, square = 0, 0.0
        for j, key in enumerate(keys):
            if _is_number(key):
                numbers, square = numbers + 1, square + _size(values[j]) * _size(values[j])
        for j, key in enumerate(keys):
            first = n
            if _is_number(key):
                weight = _SIGN_WEIGHT * _size(values[j]) / np.sqrt(square / numbers)
                n = _emit(bags, n, _range(key, values[j], _SIGN_BIT), WORD, weight)
                if numbers <= _MANY_NUMBERS:
                    for dropped in _DROPPED_BITS:
                        n = _emit(
                            bags, n, _range(key, values[j], dropped), FRAGMENT, min(1, _FEW_NUMBERS / numbers)
                        )
            else:
                n = _emit(bags, n, key, WORD, _CATEGORY_WEIGHT)
                if len(keys) - numbers <= _MOST_PAIRED:
                    for other in keys[:j]:
                        if not _is_number(other):
                            n = _emit(bags, n, key + other, PAIR, _PAIR_WEIGHT)
            for token in range(first, n):
                sources[token] = j
        bags.indptr[i + 1] = n
    return n


@inlined
def _is_number(key: Any) -> Any:
    return key & uint64(KIND_BITS) == NUMBER


@inlined
def _size(value: Any) -> Any:
    return log(float32(1) + abs(value)) + 1e-6


@inlined
def _range(key: Any, value: Any, dropped: int) -> Any:
    bits = uint64(float32(value + float32(0)).view(np.uint32))  # adding 0 turns -0.0 into 0.0
    return key + mix64((bits >> uint64(dropped) << uint64(8)) | uint64(dropped))


@inlined
def _emit(bags: Bags, n: int, token: Any, kind: int, weight: float) -> int:
    bags.indices[n], bags.data[n] = (mix64(token) & ~uint64(KIND_BITS)) | uint64(kind), weight
    return n + 1
