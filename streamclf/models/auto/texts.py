"""Classifying texts in one kernel, a few at a time.

Their tokens then never leave the CPU's nearest cache, and a worker's other thread has the GIL throughout.
"""

import numpy as np

from streamclf.features.bags import Bags
from streamclf.features.extractors import WEIGHTS_BY_KIND
from streamclf.features.text import Texts, TokenBuffers, buffers_for, tokenize_into
from streamclf.features.tfidf import to_unit_length
from streamclf.features.vocabulary import find_into
from streamclf.kernels.jit import Array, lean_kernel
from streamclf.kernels.numba_internals import FixedTypes
from streamclf.models.auto.calibration import calibrate_rows
from streamclf.models.auto.learners import MixParameters, materialize
from streamclf.models.linear.counts import Counts
from streamclf.models.linear.scoring import ClassTerms, empty_output, score
from streamclf.models.linear.weight_cache import WeightCache, collect_stale
from streamclf.models.protocol import ModelOutput

# A chunk ends at this many texts, or with the one that takes it past this many bytes.
_CHUNK_TEXTS, _CHUNK_BYTES = 16, 512


def predict_texts(
    texts: Texts,
    counts: Counts,
    cache: WeightCache,
    terms: ClassTerms,
    parameters: MixParameters,
    line: Array,
) -> ModelOutput:
    """`line` is the calibration, which applies unless there are several labels."""
    buffers, output = buffers_for(texts, _CHUNK_TEXTS, _CHUNK_BYTES), empty_output(len(texts.lengths), terms)
    rows = np.empty(len(buffers.bags.indices), np.int32)
    _predict_texts(texts, buffers, rows, counts, cache, terms, parameters, line, output)
    return output


@FixedTypes
@lean_kernel
def _predict_texts(
    texts: Texts,
    buffers: TokenBuffers,
    all_rows: Array,
    counts: Counts,
    cache: WeightCache,
    terms: ClassTerms,
    parameters: MixParameters,
    line: Array,
    output: ModelOutput,
) -> None:
    first = offset = 0
    while first < len(texts.lengths):
        stop, size = first, 0
        while stop < min(first + _CHUNK_TEXTS, len(texts.lengths)) and size <= _CHUNK_BYTES:
            stop, size = stop + 1, size + texts.lengths[stop]
        tokenize_into(Texts(texts.utf8[offset:], texts.lengths[first:stop], texts.roles, texts.head), buffers)
        indptr = buffers.bags.indptr[: stop - first + 1]
        bags = Bags(buffers.bags.indices[: indptr[-1]], buffers.bags.data[: indptr[-1]], indptr)
        to_unit_length(bags, WEIGHTS_BY_KIND, True)
        rows = all_rows[: indptr[-1]]
        find_into(counts.store.vocabulary, bags.indices, rows)
        stale = collect_stale(cache, rows, counts)
        materialize(counts.cells, cache.fresh[stale : cache.counters[0]], parameters, cache)
        part = ModelOutput(output.probabilities[first:stop], output.familiarity[first:stop])
        score(counts, cache, terms, bags, rows, part)
        if not terms.multi_label:
            calibrate_rows(line, part.probabilities)
        first, offset = stop, offset + size
