"""The sparse vectors that every extractor gives, and the kinds of token in them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclf.kernels.arrays import concatenated_ranges
from streamclf.kernels.jit import Array

# A token is a 64-bit hash whose lowest three bits are its kind. The first five kinds come from text.
# A NUMBER is a feature's name, and its value is the number. A CATEGORY is a name with one of its values.
# An ATTRIBUTE is the name alone, and follows either.
WORD, STEM, PAIR, FRAGMENT, SHAPE, NUMBER, CATEGORY, ATTRIBUTE = range(8)
KIND_BITS = 7


class Bags(NamedTuple):
    """A CSR matrix whose columns are tokens. Item i has the entries `indptr[i]:indptr[i + 1]`.

    An item's tokens are distinct, and are in order of first appearance.
    """

    indices: Array  # uint64: the tokens
    data: Array  # float32: their counts or weights
    indptr: Array  # int64


def kinds(tokens: Array) -> Array:
    return tokens.astype(np.uint8) & KIND_BITS


def vstack(parts: Sequence[Bags]) -> Bags:
    indices, data, indptr = zip(*parts, strict=True)
    lengths = np.concatenate([[0], *map(np.diff, indptr)])
    return Bags(np.concatenate(indices), np.concatenate(data), lengths.cumsum())


def truncated(bags: Bags, most: int) -> Bags:
    """Keep at most the first `most` tokens of each item."""
    if len(bags.indices) <= most or np.diff(bags.indptr).max() <= most:
        return bags
    lengths = np.minimum(np.diff(bags.indptr), most)
    entries = concatenated_ranges(bags.indptr[:-1], lengths)
    return Bags(bags.indices[entries], bags.data[entries], np.append(0, lengths.cumsum()))
