"""Hashing a sentence's letters so that its names can be left out. The hash is a sum over its words."""

from typing import Any

import numpy as np
from numpy import uint64
from xxhash import xxh3_64_intdigest

from streamclf.features.cleaning.letters import is_capital, is_letter
from streamclf.kernels.jit import Array, inlined, subroutine
from streamclf.kernels.numba_internals import MASK_BYTES, byte_mask, lowest_bit
from streamclf.kernels.packed import byte, find, mask_of

# A name has at most this many words, with its title or its greeting.
_NAME_WORDS = 3
# A sentence may be a template for this many names, if it has the second number of other words.
_MOST_NAMES, _TEMPLATE_WORDS = 4, 8
# A word counts three, an ideograph two and a letter of two bytes one. A space or a sign counts nothing.
WORD_THIRDS = 3
_BYTES = np.arange(0x100)
_INSIDE = WORD_THIRDS * np.array([chr(c).isascii() and chr(c).isalnum() for c in _BYTES])
_THIRDS = _INSIDE + (_BYTES >= 0xC8) - (_BYTES == 0xE2) + (_BYTES >= 0xE3)
# These are the factors of a byte as a letter, and before one. A no-break space is no letter.
_IS_LETTER = [chr(c).isalpha() if c < 0x80 else c not in (0xC2, 0xA0) for c in range(0x100)]
_FOLDED = [bytes([c]).lower() * is_one for c, is_one in enumerate(_IS_LETTER)]
_LETTERS = np.array([xxh3_64_intdigest(letter) if letter else 0 for letter in _FOLDED], uint64)
_BEFORE = np.array([xxh3_64_intdigest(letter, seed=1) | 1 for letter in _FOLDED], uint64)


@inlined
def letters(utf8: Array, start: int, end: int) -> tuple[Any, int]:
    """Return the sum of a hash of each letter with the one before it, and the thirds of words."""
    key, thirds, before, was_inside = uint64(0), 0, _BEFORE[0x20], 0
    for at in range(uint64(start), uint64(end)):
        code = utf8[at]
        key += before * _LETTERS[code]
        thirds += _THIRDS[code] & ~was_inside
        before, was_inside = _BEFORE[code], _INSIDE[code]
    return key, thirds


@inlined
def names_in(utf8: Array, start: int, end: int, words: int) -> Any:
    """Return the part of a sentence's hash that is due to names, if it is a template or a greeting."""
    if words <= _TEMPLATE_WORDS:
        is_greeting = words > 1 and byte(utf8, end - 1) == 0x20 and byte(utf8, end - 2) == 0x2C
        return letters(utf8, find(utf8, start, end, 0x20), end)[0] if is_greeting else uint64(0)
    key, count = uint64(0), 0
    for at in range(start, end, MASK_BYTES):
        initials = byte_mask(utf8, at + 1, 0x41, 0x5A) | byte_mask(utf8, at + 1, 0xC3, 0xD0)
        spaces = mask_of(utf8, at, 0x20) & initials
        while spaces and at + lowest_bit(spaces) + 1 < end:
            first = stop = at + lowest_bit(spaces) + 1
            spaces &= spaces - uint64(1)
            if is_capital(utf8, first):
                while stop < end and (_LETTERS[byte(utf8, stop)] or byte(utf8, stop) in (0x2D, 0xA0)):
                    stop += 1
                key, count = key + letters(utf8, first, stop)[0], count + 1
    return key if count <= _MOST_NAMES and words - count >= _TEMPLATE_WORDS else uint64(0)


@subroutine
def name_words(utf8: Array, start: int, end: int) -> int:
    """Count the words if they are few, and each has a capital and then small letters. Else return 0."""
    count = 0
    for at in range(start, end):
        code, is_initial = byte(utf8, at), at == start or byte(utf8, at - 1) in (0x20, 0x2D, 0x27)
        if code in (0x20, 0x2D, 0x27) or (code == 0x2E and at + 1 < end):
            continue
        if not (is_letter(code) or code >= 0x80) or is_capital(utf8, at) != is_initial:
            return 0
        count += at == start or byte(utf8, at - 1) == 0x20
    return count if count <= _NAME_WORDS else 0
