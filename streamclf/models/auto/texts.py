"""Classifying texts in one kernel, a few at a time.

Their tokens then never leave the CPU's nearest cache, and a worker's other thread has the GIL throughout.
"""

import numpy as np

from streamclf.features.text import Bags, Room, Texts, room_for, tokenize_into
from streamclf.features.vocabulary import find_into
from streamclf.kernels.jit import Array, lean_kernel
from streamclf.models.auto.members import Recipe, fold
from streamclf.models.linear.counts import EXAMPLES, Counts
from streamclf.models.linear.folded import Folded, claim_stale
from streamclf.models.linear.scoring import Terms, blank_beliefs, score, to_unit_length
from streamclf.models.protocol import Beliefs

# WORD, STEM, PAIR, FRAGMENT, SHAPE
WEIGHTS_BY_KIND = np.array([1, 1, 0.65, 0.45, 0.65], np.float32)
# A handful ends at this many texts, or with the one that takes it past this many bytes.
_HANDFUL_TEXTS, _HANDFUL_BYTES = 16, 512


def believe(texts: Texts, counts: Counts, folded: Folded, terms: Terms, recipe: Recipe) -> Beliefs:
    room, beliefs = room_for(texts, _HANDFUL_TEXTS, _HANDFUL_BYTES), blank_beliefs(len(texts.lengths), terms)
    _believe(texts, room, np.empty(len(room.bags.hashes), np.int32), counts, folded, terms, recipe, beliefs)
    return beliefs


@lean_kernel
def _believe(
    texts: Texts,
    room: Room,
    all_rows: Array,
    counts: Counts,
    folded: Folded,
    terms: Terms,
    recipe: Recipe,
    beliefs: Beliefs,
) -> None:
    first = offset = 0
    while first < len(texts.lengths):
        stop, size = first, 0
        while stop < min(first + _HANDFUL_TEXTS, len(texts.lengths)) and size <= _HANDFUL_BYTES:
            stop, size = stop + 1, size + texts.lengths[stop]
        tokenize_into(Texts(texts.data[offset:], texts.lengths[first:stop], texts.roles, texts.head), room)
        bounds = room.bags.bounds[: stop - first + 1]
        bags = Bags(room.bags.hashes[: bounds[-1]], room.bags.counts[: bounds[-1]], bounds)
        to_unit_length(bags, WEIGHTS_BY_KIND, True)
        rows = all_rows[: bounds[-1]]
        find_into(counts.vocabulary, bags.hashes, rows)
        stale = claim_stale(folded, rows, counts.vocabulary.documents, counts.tally[EXAMPLES])
        fold(counts.cells, folded.fresh[stale : folded.tally[0]], recipe, folded)
        part = Beliefs(beliefs.probabilities[first:stop], beliefs.familiarity[first:stop])
        score(counts.cells, counts.scratch, folded, terms, bags, rows, part)
        first, offset = stop, offset + size
