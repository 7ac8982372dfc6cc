"""Each text's nearest neighbours by cosine, through an inverted index."""

from typing import NamedTuple

import numpy as np
from numpy import uint32
from scipy.sparse import csr_array

from streamclf.kernels.jit import Array, lean_kernel


class _Rows(NamedTuple):
    bounds: Array
    columns: Array
    weights: Array


def nearest(queries: csr_array, vectors: csr_array, count: int) -> csr_array:
    """A row for each query, of its cosines to the `count` nearest vectors. It is not its own neighbour."""
    shape = (queries.shape[0], vectors.shape[0])
    found, cosines = np.zeros((shape[0], count), np.int32), np.zeros((shape[0], count), np.float32)
    scores = np.zeros(shape[1], np.float32)
    _search(_rows(queries), _rows(vectors.tocsc()), queries is vectors, scores, found, cosines)
    graph = csr_array((cosines.ravel(), found.ravel(), np.arange(shape[0] + 1) * count), shape=shape)
    graph.eliminate_zeros()
    return graph


def normalise_rows(graph: csr_array) -> csr_array:
    """The graph with each row scaled to sum to 1."""
    scaled = graph.copy()
    scaled.data /= np.repeat(graph.sum(axis=1), np.diff(graph.indptr))
    return scaled


def _rows(matrix: csr_array) -> _Rows:
    return _Rows(matrix.indptr.astype(uint32), matrix.indices.astype(uint32), matrix.data)


@lean_kernel
def _search(queries: _Rows, index: _Rows, same: bool, scores: Array, found: Array, cosines: Array) -> None:
    last = found.shape[1] - 1
    for i in range(len(found)):
        for entry in range(queries.bounds[i], queries.bounds[i + 1]):
            word, weight = queries.columns[entry], queries.weights[entry]
            for posting in range(index.bounds[word], index.bounds[word + 1]):
                scores[index.columns[uint32(posting)]] += weight * index.weights[uint32(posting)]
        if same:
            scores[i] = 0
        floor = cosines[i, last]
        for j in range(len(scores)):
            score, scores[j] = scores[j], 0
            if score > floor:
                rank = last
                while rank and cosines[i, rank - 1] < score:
                    found[i, rank], cosines[i, rank] = found[i, rank - 1], cosines[i, rank - 1]
                    rank -= 1
                found[i, rank], cosines[i, rank] = j, score
                floor = cosines[i, last]
