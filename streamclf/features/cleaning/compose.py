"""Writing out what is read of a text, given which sentences are boilerplate and what each zone weighs."""

import numpy as np

from streamclf.features.cleaning.courtesies import find_courtesies
from streamclf.features.cleaning.lines import BODY, FORWARD, FRAME, ID, INDENTED, LINK, N_ZONES, REPLY
from streamclf.features.cleaning.sentences import (
    EMOTICON,
    END,
    FIRST_INSERT,
    FLAGS,
    KEPT_END,
    KEPT_START,
    START,
    STARTS_LINE,
    STOP_INSERT,
    WORDS,
    WRAPPED,
    ZONE,
    Sentences,
)
from streamclf.features.text import ASIDE
from streamclf.kernels.jit import Array, inlined, integer, lean_kernel, subroutine
from streamclf.kernels.packed import Packed, byte, copy, empty_packed, put
from streamclf.kernels.strings import Strings

# A zone of this weight or more is read where it stands, like the body.
IN_PLACE = 0.5
# These are the weights of the zones until the data says otherwise.
PRIOR_WEIGHTS = np.zeros(N_ZONES)
PRIOR_WEIGHTS[[BODY, FORWARD, INDENTED]] = 1
# However little a zone has told so far, it has this weight as an aside. A rare class may depend on it.
_LEAST_QUOTE_WEIGHT, _DETAILS_WEIGHT = 0.1, 0.2
# An aside ends with the sentence that takes it past this many bytes, or at twice as many.
_ASIDE_BYTES = 300
# The end of a wrapped sentence recurs by chance only if it has at most this many words.
_FEW_WORDS = 4
_QUOTES = (1 << REPLY) | (1 << FORWARD) | (1 << INDENTED)
_DETAILS = (1 << FRAME) | (1 << LINK) | (1 << ID)


def output_for(sentences: Sentences) -> Packed:
    """An emoticon grows threefold, and each text gets its marks."""
    return empty_packed(len(sentences.indptr) - 1, 4 * len(sentences.utf8) + 8 * len(sentences.indptr))


def composed(sentences: Sentences, repeats: Array, weights: Array, asides: bool) -> list[str]:
    """Return what `compose` writes of every text."""
    _compose_all(sentences, repeats, weights, asides, out := output_for(sentences))
    return Strings(out).tolist()


@lean_kernel
def _compose_all(sentences: Sentences, repeats: Array, weights: Array, asides: bool, out: Packed) -> None:
    for i in range(len(sentences.indptr) - 1):
        compose(sentences, i, repeats, weights, asides, out)


@subroutine
def compose(sentences: Sentences, i: int, repeats: Array, weights: Array, asides: bool, out: Packed) -> None:
    """Write text i. `repeats` is 0 for each sentence that is not boilerplate, and else how often it came.

    This settles the zones in the table, and sets `repeats` to 0 for boilerplate that is read after all.
    """
    first, stop = sentences.indptr[i], sentences.indptr[i + 1]
    table, own_repeats = sentences.table[first:stop], repeats[first:stop]
    _keep_wrapped_ends(table, own_repeats)
    find_courtesies(sentences.utf8, table, own_repeats)
    in_place, quote_weight = integer(0), _LEAST_QUOTE_WEIGHT
    for zone in range(N_ZONES):
        if weights[zone] >= IN_PLACE:
            in_place |= 1 << zone
    in_place |= _find_the_message(table, own_repeats, in_place)
    for j in range(len(table)):
        if (1 << table[j, ZONE]) & _QUOTES & ~in_place:
            quote_weight = max(quote_weight, weights[table[j, ZONE]])

    start = out.bounds[i]
    n = _write(sentences, table, own_repeats, in_place, in_place, len(out.utf8), out.utf8, start)
    for zones, weight in ((_QUOTES, quote_weight), (_DETAILS, _DETAILS_WEIGHT)):
        if asides:
            # Links and ids are set aside from what is in place, and left out of a quote that is aside.
            aside = zones & ~in_place
            sources = aside if zones == _QUOTES else aside | in_place
            end = _write(sentences, table, own_repeats, sources, aside, n + _ASIDE_BYTES, out.utf8, n + 2)
            if end > n + 2:
                put(out.utf8, put(out.utf8, n, ASIDE), 0x30 + int(weight * 10 + 0.5))
                n = min(end, n + 2 * _ASIDE_BYTES)
                while n < end and byte(out.utf8, n) & 0xC0 == 0x80:  # A character is kept whole.
                    n += 1
    out.bounds[i + 1] = n


@inlined
def _keep_wrapped_ends(table: Array, repeats: Array) -> None:
    """A few words that a line break cut off a sentence recur by chance, unless the rest of it recurs too."""
    for j in range(1, len(table)):
        if table[j, FLAGS] & WRAPPED and not (repeats[j - 1] and repeats[j]):
            repeats[j - 1] *= table[j - 1, WORDS] > _FEW_WORDS
            repeats[j] *= table[j, WORDS] > _FEW_WORDS


@subroutine
def _find_the_message(table: Array, repeats: Array, in_place: int) -> int:
    """If nothing but courtesies and boilerplate is in place, return the zones that hold the message."""
    quoted, rarest = False, 0
    for j in range(len(table)):
        zone = 1 << table[j, ZONE]
        if table[j, WORDS] and not zone & _DETAILS:
            if not repeats[j] and zone & in_place:
                return 0
            quoted |= not repeats[j]
            rarest = min(rarest, repeats[j]) if rarest else repeats[j]
    if quoted:
        return _QUOTES
    for j in range(len(table)):
        if repeats[j] <= 2 * rarest or not rarest:
            repeats[j] = 0
    return _QUOTES if rarest else _QUOTES | _DETAILS


@subroutine
def _write(
    sentences: Sentences,
    table: Array,
    repeats: Array,
    sources: int,
    zones: int,
    limit: int,
    out: Array,
    n: int,
) -> int:
    """From the sentences in the zones `sources`, write the words and inserts that are in `zones`."""
    utf8, first = sentences.utf8, n
    for j in range(len(table)):
        row = table[j]
        if n > limit or not sources & (1 << row[ZONE]):
            continue
        # A link in boilerplate is boilerplate too, but one that stands alone is not.
        if repeats[j] and row[WORDS]:
            continue
        at, has_words = integer(row[START]), zones & (1 << row[ZONE]) != 0
        if n > first and (row[FLAGS] & STARTS_LINE or out[n - 1] > 0x20):
            n = put(out, n, 0x0A if row[FLAGS] & STARTS_LINE else 0x20) if has_words else n
        for k in range(row[FIRST_INSERT], row[STOP_INSERT]):
            insert = sentences.inserts[k]
            if has_words:
                n = copy(utf8, at, integer(insert[START]), out, n)
            if insert[ZONE] == EMOTICON:
                n = _put_emoji(out, n, insert[KEPT_START]) if has_words else n
            elif zones & (1 << insert[ZONE]):
                n = put(out, n, 0x20) if n > first and out[n - 1] > 0x20 else n
                n = copy(utf8, integer(insert[KEPT_START]), integer(insert[KEPT_END]), out, n)
            at = integer(insert[END])
        if has_words:
            n = copy(utf8, at, integer(row[END]), out, n)
    return n


@inlined
def _put_emoji(out: Array, n: int, point: int) -> int:
    n = put(out, n, 0xF0)
    for shift in (12, 6, 0):
        n = put(out, n, 0x80 | ((point >> shift) & 0x3F))
    return n
