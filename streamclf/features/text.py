"""Texts to bags of 64-bit hashes, by one kernel over packed UTF-8.

Cleaning may end a text with asides, such as a quote. Each is the character ASIDE, a digit that gives its
weight in tenths, and its words. With `detail`, a token that only an aside has gets a count under 1, such that
1 + log(count) is that weight. An aside gives no WORD, so it never makes a text known or unknown.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import uint32, uint64

from streamclf.features.bags import FRAGMENT, KIND_BITS, PAIR, SHAPE, STEM, WORD, Bags
from streamclf.features.characters import (
    ACCENT,
    DIGIT,
    IDEOGRAPH,
    INVISIBLE,
    LETTER,
    MARK,
    SIGN,
    SPACE,
    UNSPACED,
    normalized,
    roles,
)
from streamclf.features.normalizing import normalized_texts
from streamclf.kernels.arithmetic import MULTIPLIER, exp, log, mix64
from streamclf.kernels.jit import Array, inlined, integer, lean_kernel, subroutine
from streamclf.kernels.numba_internals import FixedTypes
from streamclf.kernels.packed import code_point
from streamclf.kernels.strings import Strings

# With `detail`, the first words of a text give more tokens, and the earliest of those give the most.
HEAD_WORDS, _EARLY_WORDS = 64, 24
ASIDE, _ASIDE_HEAD_WORDS = 0x1E, 16
# A word's stem is its first characters.
_STEM_LENGTH, _LONGEST_WORD = 4, 24
_DIGITS, _WORDS, _LETTERS = map(uint64, (1, 2, 3))
_SPACE = uint64(0x20)
_SEED = uint64(0xCBF29CE484222325)
_ASCII_LETTERS = np.array([ord(c.lower()) * c.isalnum() for c in map(chr, range(0x80))], uint64)
# Unicode does not decompose these letters, but a reader takes a stroke for an accent.
_UNSTROKED = np.arange(0x180, dtype=uint64)
_UNSTROKED[list(map(ord, "łđøħ"))] = list(map(ord, "ldoh"))
_TOKENS_A_BYTE = 3  # at most, with detail
# Up to this size, the table that finds a text's repeats is kept nearly empty.
_SPARSE_TABLE = 4096


class Texts(NamedTuple):
    """Texts as kernels take them."""

    utf8: Array  # uint8: normalised UTF-8, one text after another
    lengths: Array  # int64
    roles: Array  # by code point
    head: int  # how many words of each give detail


class TokenBuffers(NamedTuple):
    """Where `tokenize_into` writes."""

    bags: Bags
    spans: Any  # int32 (tokens, 2): the bytes that each token came from; or None, if nobody asks
    seen: Array  # uint32


def tokenize(texts: Sequence[str], *, detail: bool = False) -> Bags:
    """Count each text's words and emoji. In scripts without spaces, runs of up to three characters count.

    `detail` adds each FRAGMENT of four characters of the early words, and the STEM of the next ones; each
    PAIR of adjacent stems, and of nearby long words' stems in either order; and the text's SHAPE, which is
    its punctuation and length. The stem of a word with digits is how many it has. Accents make no
    difference to a word, but with `detail` its accented spelling is one more STEM.

    >>> tokenize(["To be or not to BE", ""]).data.tolist()
    [2.0, 2.0, 1.0, 1.0]
    """
    return tokenize_packed(pack_texts(texts, detail))[0]


def pack_texts(texts: Sequence[str], detail: bool) -> Texts:
    """Normalise the texts and join them into one buffer. Raise TypeError if one is not a text."""
    if len(texts) == 1:  # A column would take longer to make than the text does to classify.
        ascii_only, utf8 = str.isascii(texts[0]), np.frombuffer(normalized(texts[0]), np.uint8)
        return Texts(utf8, np.array([len(utf8)]), roles(ascii_only), HEAD_WORDS if detail else 0)
    column, ascii_only = normalized_texts(Strings.of(texts))
    utf8, bounds = column.packed
    return Texts(utf8[: bounds[-1]], column.sizes, roles(ascii_only), HEAD_WORDS if detail else 0)


def buffers_for(texts: Texts, at_once: int, size: int, *, with_spans: bool = False) -> TokenBuffers:
    """Allocate buffers for `at_once` of the texts: the longest one, and others of `size` bytes in all."""
    longest = len(texts.utf8) if len(texts.utf8) < _SPARSE_TABLE else int(texts.lengths.max())
    density = _TOKENS_A_BYTE if texts.head else 1
    tokens = density * (longest + size + at_once)
    bags = Bags(np.empty(tokens, uint64), np.empty(tokens, np.float32), np.empty(at_once + 1, np.int64))
    spans = np.empty((tokens, 2), np.int32) if with_spans else None
    return TokenBuffers(bags, spans, np.empty(4 * density * (longest + 1) + _SPARSE_TABLE, uint32))


def tokenize_packed(texts: Texts, *, with_spans: bool = False) -> tuple[Bags, Array]:
    """Return the bags and, if asked, the `spans` of `TokenBuffers`."""
    buffers = buffers_for(texts, len(texts.lengths), len(texts.utf8), with_spans=with_spans)
    (tokenize_into if with_spans else _tokenize_without_spans)(texts, buffers)
    hashes, counts, indptr = buffers.bags
    total = indptr.item(-1)
    return Bags(hashes[:total], counts[:total], indptr), buffers.spans


@lean_kernel
def tokenize_into(texts: Texts, buffers: TokenBuffers) -> None:
    (hashes, counts, indptr), spans, seen = buffers
    start = total = integer(0)
    indptr[0] = 0
    for i, length in enumerate(texts.lengths):
        text = texts.utf8[start : start + length]
        end, at = _split(text, integer(0), texts.roles, texts.head, hashes, spans, total)
        size, most = 256, end - total + _TOKENS_A_BYTE * (length - at)
        while size < 2 * most or (size < 16 * most and size < _SPARSE_TABLE):
            size *= 2
        start += length
        first = total
        total += _count(hashes[total:end], counts[total:], spans, total, seen[:size])
        if at < length:
            total = _add_asides(text, at, texts.roles, buffers.bags, spans, seen[:size], first, total)
        indptr[i + 1] = total


_tokenize_without_spans = FixedTypes(tokenize_into)


@subroutine
def _add_asides(
    text: Array, at: int, role_of: Array, bags: Bags, spans: Any, seen: Array, first: int, n: int
) -> int:
    """Add the asides' new tokens to the bag `first:n`, whose table is `seen`. Return where the bag ends."""
    hashes = bags.indices
    while at < len(text):
        count = exp(np.float32(text[at + 1] - 0x30) / np.float32(10) - np.float32(1))
        end, at = _split(text, at + 2, role_of, integer(_ASIDE_HEAD_WORDS), hashes, spans, n)
        for j in range(n, end):
            kind = hashes[j] & uint64(KIND_BITS)
            hashes[n] = hashes[j] | uint64(STEM if kind == WORD else 0)
            if kind != SHAPE and _enter(seen, hashes[first:], uint64(n - first)) == uint64(n - first):
                bags.data[n] = count
                if spans is not None:
                    spans[n, 0], spans[n, 1] = spans[j, 0], spans[j, 1]
                n += 1
    return n


@inlined
def _split(
    text: Array, at: int, role_of: Array, head: int, hashes: Array, spans: Any, n: int
) -> tuple[int, int]:
    """Write the tokens from an offset up to the next aside, from position `n` on. Return where both end."""
    position = letters = run = previous_start = earlier_start = integer(0)
    previous = earlier = previous_stem = long_stem = earlier_long_stem = uint64(0)
    while at < len(text):
        if position >= head and spans is None and text[uint64(at)] < 0x80:
            at, end, length = _ascii_words(text, at, hashes, n)
            n, position, letters, run = end, position + end - n, letters + length, 0
            if at == len(text):
                break
        start = at
        code, at = _read(text, at)
        role = role_of[code]
        if MARK <= role <= SIGN:
            if code == ASIDE and head and at < len(text) and 0x30 < text[at] <= 0x39:
                at = start
                break
            run = 0 if role >= SPACE else run
            if position < head and role == SIGN:
                n = _emit(hashes, spans, n, _joined(code, code), SHAPE, start, at)
            continue
        word, length, digits, accents, at = _word(text, role_of, at, code)
        n = _emit(hashes, spans, n, word, WORD, start, at)
        if accents and head:
            n = _emit(hashes, spans, n, _joined(word, accents), STEM, start, at)
        run = run + 1 if role >= IDEOGRAPH else 0
        if run > 1:
            n = _emit(hashes, spans, n, _joined(previous, word), WORD, previous_start, at)
        if run > 2 and role == UNSPACED:
            n = _emit(hashes, spans, n, _joined(_joined(earlier, previous), word), WORD, earlier_start, at)
        if position < head:
            early, long = position < _EARLY_WORDS, length >= _STEM_LENGTH and not digits
            if digits:  # the pieces of numbers and ids would be countless, and mean nothing
                stem = _shape(_DIGITS, digits)
            else:
                stem, n = _fragments(text, role_of, start, at, early, hashes, spans, n)
            if digits or (long and not early):
                n = _emit(hashes, spans, n, stem, STEM, start, at)
            if run <= 1:
                n = _emit(hashes, spans, n, _joined(previous_stem, stem), PAIR, start, at)
            if long and early:
                for other in (long_stem, earlier_long_stem):
                    if other:
                        n = _emit(hashes, spans, n, mix64(other + stem), PAIR, start, at)
                earlier_long_stem, long_stem = long_stem, stem
            previous_stem = stem
        earlier, earlier_start = previous, previous_start
        previous, previous_start = word, start
        position += 1
        letters += length
    if head and position:
        n = _emit(hashes, spans, n, _joined(previous_stem, uint64(0)), PAIR, at, at)
        n = _emit(hashes, spans, n, _shape(_WORDS, int(log(position + 1) * np.float32(2.9))), SHAPE, at, at)
        n = _emit(hashes, spans, n, _shape(_LETTERS, int(log(letters + 1) * np.float32(4.3))), SHAPE, at, at)
    return n, at


@inlined
def _ascii_words(text: Array, at: int, hashes: Array, n: int) -> tuple[int, int, int]:
    """Hash ASCII words, with no branch to mispredict at a word's end. Stop before the first word that
    is not sure to be all ASCII. Return that offset, `n`, and the total length of the words written.
    """
    word, first, length, letters = uint64(0), n, 0, 0
    while at < len(text) and text[uint64(at)] < 0x80 and text[uint64(at)] != ASIDE:
        code = _ASCII_LETTERS[text[uint64(at)]]
        inside = int(code != 0)
        hashes[uint64(n)] = word
        n += (length != 0) & (inside == 0)
        word = _extended(word, code) & uint64(-inside)
        length = (length + 1) & -inside
        letters += inside
        at += 1
    for i in range(uint64(first), uint64(n)):
        hashes[i] = mix64(hashes[i]) & ~uint64(KIND_BITS)
    return at - length, n, letters - length


@inlined
def _word(text: Array, role_of: Array, at: int, first: Any) -> tuple[Any, int, int, Any, int]:
    """Read on from a word's first character. Return its hash, length, digits, accents and end."""
    word, spaced = _extended(uint64(0), first), role_of[first] <= LETTER
    length, digits, accents = 1, int(role_of[first] == DIGIT), uint64(0)
    while at < len(text):
        code, after = _read(text, at)
        role = role_of[code]
        if (role <= LETTER and spaced) or role == MARK:
            word = _extended(word, code)
            length, digits = length + 1, digits + (role == DIGIT)
        elif role == ACCENT:
            accents = _extended(accents, code + uint64(length << 24))
        elif role != INVISIBLE:
            break
        at = after
    return mix64(word), length, digits, accents, at


@inlined
def _fragments(
    text: Array, role_of: Array, start: int, end: int, write: bool, hashes: Array, spans: Any, n: int
) -> tuple[Any, int]:
    """Write, if asked, each run of four characters of " word ". Return the word's stem, and `n`."""
    window = stem = _SPACE
    at, length = start, 0
    while at < end and length < (_LONGEST_WORD if write else _STEM_LENGTH):
        code, at = _read(text, at)
        if role_of[code] != INVISIBLE and role_of[code] != ACCENT:
            window = (window << uint64(16)) ^ code
            length += 1
            stem = window if length <= _STEM_LENGTH else stem
            if length >= 3 and write:
                n = _emit(hashes, spans, n, _joined(window, _SEED), FRAGMENT, start, end)
    if length >= 3 and write:
        n = _emit(hashes, spans, n, _joined((window << uint64(16)) ^ _SPACE, _SEED), FRAGMENT, start, end)
    return mix64(stem), n


@inlined
def _extended(word: Any, code: Any) -> Any:
    """Add a character to a word's hash. Each step waits for the last, so it is kept to two cycles."""
    return ((word << uint64(7)) | (word >> uint64(57))) ^ (code * MULTIPLIER)


@inlined
def _shape(what: Any, size: int) -> Any:
    return _joined(what, uint64(size))


@inlined
def _read(text: Array, at: int) -> tuple[Any, int]:
    """Return the code point at an offset, with ASCII in lower case, and the offset after it."""
    code = uint64(text[uint64(at)])
    if code < uint64(0x80):
        return code | (uint64(code - uint64(0x41) < uint64(26)) << uint64(5)), at + 1
    code, after = code_point(text, at)
    return _UNSTROKED[code] if code < uint64(len(_UNSTROKED)) else code, after


@inlined
def _joined(first: Any, second: Any) -> Any:
    return mix64((first ^ _SEED) * MULTIPLIER + second)


@inlined
def _emit(hashes: Array, spans: Any, n: int, token: Any, kind: int, start: int, end: int) -> int:
    hashes[uint64(n)] = (token & ~uint64(KIND_BITS)) | uint64(kind)
    if spans is not None:
        spans[n, 0], spans[n, 1] = start, end
    return n + 1


@inlined
def _count(hashes: Array, counts: Array, spans: Any, first: int, seen: Array) -> int:
    """Merge the repeats among the tokens in place, and return how many are distinct.

    `seen` becomes a hash table of positions plus one.
    """
    for place in range(len(seen)):
        seen[place] = 0
    n = uint64(0)
    for i, token in enumerate(hashes):
        # The token is written as if it were new, so that no branch depends on whether it is.
        hashes[n], counts[n] = token, 0
        if spans is not None:
            kept = spans[first + integer(n)]
            kept[0], kept[1] = spans[first + i, 0], spans[first + i, 1]
        position = _enter(seen, hashes, n)
        counts[position] += np.float32(1)
        n += uint64(position == n)
    return integer(n)


@inlined
def _enter(seen: Array, hashes: Array, newest: Any) -> Any:
    """Return the first position of the token at `newest`. If that is its own, enter it in the table."""
    mask = uint64(len(seen) - 1)
    place = (hashes[newest] >> uint64(32)) & mask
    while True:
        # An empty place wraps round to the largest number.
        position = min(uint64(seen[place]) - uint64(1), newest)
        if hashes[position] == hashes[newest]:
            seen[place] = position + uint64(1)
            return position
        place = (place + uint64(1)) & mask
