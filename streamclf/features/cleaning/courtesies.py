"""Finding greetings, closings and signatures, by their shape and by what recurs around them."""

from typing import Any

from streamclf.features.cleaning.letters import is_capital, is_letter
from streamclf.features.cleaning.lines import BODY, FRAME
from streamclf.features.cleaning.names import name_words
from streamclf.features.cleaning.sentences import (
    END,
    ENDS_LINE,
    FIRST_INSERT,
    FLAGS,
    START,
    STOP_INSERT,
    WORDS,
    WRAPPED,
    ZONE,
)
from streamclf.kernels.jit import Array, inlined, integer, subroutine
from streamclf.kernels.packed import byte, find, is_digit

# A greeting or a closing has at most this many words.
_COURTESY_WORDS = 4
# A line of a signature has at most the first number of words, or at most the second without a capital.
_SIGNATURE_WORDS, _SIGNATURE_SMALL_WORDS = 6, 3
_SIGNATURE_LINES = 8


@subroutine
def find_courtesies(utf8: Array, table: Array, repeats: Array) -> None:
    """Move rules, the greeting, the closing and the short lines after a closing to the frame."""
    zone, words, lines, signature, stop = BODY, 0, 0, 0, integer(0)
    while stop < len(table):
        first, line_words, own_words = stop, 0, 0
        while stop == first or not table[stop - 1, FLAGS] & ENDS_LINE:
            line_words += table[stop, WORDS]
            own_words += table[stop, WORDS] * (not repeats[stop])
            stop += 1
        row, start, end = table[first], integer(table[first, START]), integer(table[stop - 1, END])
        if row[ZONE] == FRAME:
            continue
        if row[ZONE] != zone:
            zone, words, lines, signature = row[ZONE], 0, 0, 0
        is_short = stop == first + 1 and line_words <= _COURTESY_WORDS
        if is_short and _is_rule(utf8, row):
            pass
        elif signature and _is_signature(utf8, start, end, line_words, signature == _SIGNATURE_LINES, lines):
            signature -= 1
        elif is_short and not words and stop < len(table) and _is_greeting(utf8, row, table[stop]):
            pass
        elif is_short and words and _is_closing(utf8, row, repeats[first]):
            signature = _SIGNATURE_LINES
        elif words >= _COURTESY_WORDS and line_words <= _SIGNATURE_WORDS and _signs(utf8, table, first, end):
            signature = _SIGNATURE_LINES - 1
        else:
            if own_words:
                words, lines, signature = words + own_words, lines + 1, 0
            continue
        for j in range(first, stop):
            table[j, ZONE] = FRAME


@inlined
def _is_rule(utf8: Array, row: Array) -> bool:
    is_long = row[END] - row[START] >= 8 and not row[WORDS] and row[FIRST_INSERT] == row[STOP_INSERT]
    return bool(is_long and byte(utf8, row[START]) < 0x80)


@inlined
def _is_greeting(utf8: Array, row: Array, following: Array) -> bool:
    """A greeting ends in a comma. In Chinese it has one inside, and a longer sentence follows."""
    wide_comma = False
    for at in range(row[START], row[END] - 2):
        wide_comma |= byte(utf8, at) == 0xEF and byte(utf8, at + 1) == 0xBC and byte(utf8, at + 2) == 0x8C
    return bool(byte(utf8, row[END] - 1) == 0x2C or (wide_comma and following[WORDS] > _COURTESY_WORDS))


@inlined
def _is_closing(utf8: Array, row: Array, repeats: Any) -> bool:
    """A closing is a line of two dashes, or words that recur or end in a comma. A form's fields are none."""
    if row[END] - row[START] == 2 and byte(utf8, row[START]) == byte(utf8, row[START] + 1) == 0x2D:
        return True
    for at in range(row[START], row[END]):
        code = byte(utf8, at)
        if code == 0x3A or code == 0x3D or code == 0x28 or code == 0x22 or is_digit(code):
            return False
    return bool(row[WORDS] > 0 and (repeats > 0 or byte(utf8, row[END] - 1) == 0x2C))


@subroutine
def _signs(utf8: Array, table: Array, j: int, end: int) -> bool:
    """Say whether a line is a full name, or a name after a comma. Below a colon, it is a form's value."""
    start = integer(table[j, START])
    if table[j, FLAGS] & WRAPPED or byte(utf8, table[j - 1, END] - 1) == 0x3A:
        return False
    comma = find(utf8, start, end, 0x2C)
    if comma == end:
        return name_words(utf8, start, end) >= 2
    return name_words(utf8, comma + 1, end) >= 1 and find(utf8, start, comma, 0x3A) == comma


@subroutine
def _is_signature(utf8: Array, start: int, end: int, words: int, is_first: bool, above: int) -> bool:
    """A line of a signature is no sentence. The sender wrote `above` lines above it.

    Under one line, which may be a subject or a banner, a greeting looks like a closing. A name must follow.
    """
    last = byte(utf8, end - 1)
    if last in (0x3F, 0x21, 0x3A, 0x3B) or words > 2 * _SIGNATURE_WORDS:
        return False
    if words <= _SIGNATURE_WORDS and not is_first and last != 0x2E:
        return True
    small = 0
    for at in range(start, end):
        code = byte(utf8, at)
        is_initial = code >= 0xE3 or at == start or byte(utf8, at - 1) == 0x20
        small += is_initial and (is_letter(code) or code >= 0xC3) and not is_capital(utf8, at)
    if is_first and above == 1 and byte(utf8, start) < 0xE3:
        return small == 0
    return small <= (1 if last == 0x2E else _SIGNATURE_SMALL_WORDS)
