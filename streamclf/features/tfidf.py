"""The weights of tokens: term frequency, inverse document frequency, and the share that is known."""

from typing import Any

import numpy as np
from numpy import float32, uint32, uint64

from streamclf.features.bags import CATEGORY, KIND_BITS, NUMBER, WORD, Bags
from streamclf.features.vocabulary import UNKNOWN
from streamclf.kernels.arithmetic import log, logs
from streamclf.kernels.jit import Array, inlined, lean_kernel
from streamclf.kernels.simd import squared_length

# A normalised vector has this length. Its entries are rounded up to whole numbers, which sum exactly.
UNIT = 1024
EQUAL_WEIGHTS = np.ones(KIND_BITS + 1, float32)


@inlined
def smooth_idf(doc_freq: Any, n_documents: Any) -> Any:
    return log(float32(n_documents + 1) / float32(doc_freq + 1)) + float32(1)


def smooth_idfs(doc_freq: Array, n_documents: int) -> Array:
    """Return `smooth_idf` of each document frequency in a vector."""
    return logs(float32(n_documents + 1) / (doc_freq + 1).astype(float32)) + float32(1)


def sublinear_tf(counts: Array) -> Array:
    return 1 + logs(counts)


@lean_kernel
def to_unit_length(bags: Bags, weights_by_kind: Array, sublinear: bool) -> None:
    """Weigh each count, or 1 + its log if `sublinear`, by its kind. Then scale each bag to length UNIT."""
    counts = bags.data
    for j in range(len(counts) if sublinear else 0):
        counts[j] = float32(1) + log(counts[j])
    for j in range(len(counts)):
        counts[j] *= weights_by_kind[bags.indices[j] & uint64(KIND_BITS)]
    for i in range(len(bags.indptr) - 1):
        own = counts[bags.indptr[i] : bags.indptr[i + 1]]
        scale = float32(UNIT) / np.sqrt(squared_length(own))
        for j in range(len(own)):
            own[j] = np.ceil(own[j] * scale)


@inlined
def known_share(tokens: Array, rows: Array, idfs: Array) -> Any:
    """Return the share of an item that the vocabulary knows. A word counts by its idf, and a feature as 1."""
    known = total = float32(0)
    for j in range(len(tokens)):
        known, total = count_known(known, total, tokens[j], rows[j], idfs[j])
    return known / total if known else float32(0)


@inlined
def count_known(known: Any, total: Any, token: Any, row: Any, idf: Any) -> tuple[Any, Any]:
    """Add one token to the sums of `known_share`. A kernel that walks the tokens anyway calls this."""
    kind = uint32(token & uint64(KIND_BITS))
    weight = idf if kind == WORD else float32((kind == NUMBER) | (kind == CATEGORY))
    return known + (weight if row != UNKNOWN else float32(0)), total + weight
