"""Dividing lines into sentences, each with a key that its repeats share, and finding links and ids."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import int32, uint64

from streamclf.features.cleaning import lines as line_table
from streamclf.features.cleaning.letters import is_letter
from streamclf.features.cleaning.lines import ID, INDENTED, LINK, REPLY, Lines, is_wrapped, zoned_lines
from streamclf.features.cleaning.markup import without_markup
from streamclf.features.cleaning.names import WORD_THIRDS, letters, name_words, names_in
from streamclf.kernels.arithmetic import MULTIPLIER, mix64
from streamclf.kernels.jit import Array, brief_kernel, inlined, integer, lean_kernel, subroutine
from streamclf.kernels.numba_internals import MASK_BYTES, byte_mask, lowest_bit
from streamclf.kernels.packed import byte, is_digit, mask_of

# These are the columns of `Sentences.table`. A sentence's inserts are the rows FIRST_INSERT:STOP_INSERT.
START, END, ZONE, WORDS, FLAGS, FIRST_INSERT, STOP_INSERT = range(7)
# A sentence HAS_VALUES if it has a digit, a link, an id or a name, which its key leaves out.
# One that is WRAPPED goes on from the line above.
STARTS_LINE, ENDS_LINE, HAS_VALUES, WRAPPED = 1, 2, 4, 8
# An insert is a link, an id or an emoticon. Its columns are START, END, ZONE and then these. What lies
# between KEPT_START and KEPT_END generalises. An emoticon has its emoji in KEPT_START.
KEPT_START, KEPT_END = 3, 4
EMOTICON = -1

# An id has this many digits. Or it is this long, and is hexadecimal or changes this often to or from digits.
_ID_DIGITS, _ID_LENGTH, _ID_CHANGES = 6, 6, 3
# A greeting ends, and a reference starts, within this many bytes of a sentence's start.
_PREFIX_BYTES = 24
# This gives the code point of the emoji for an emoticon's mouth.
_MOUTHS = np.zeros(0x100, np.int32)
for _mouth, _emoji in zip(")(DPp/", "🙂🙁😀😛😛😕", strict=True):
    _MOUTHS[ord(_mouth)] = ord(_emoji)
_ADDRESS_BYTES = np.array([chr(c).isascii() and (chr(c).isalnum() or chr(c) in "._-+") for c in range(0x100)])
_LINK_BYTES = np.array([0x20 < c < 0x7F and chr(c) not in '<>"()[]' for c in range(0x100)])


class Sentences(NamedTuple):
    """Text i has the rows `indptr[i]:indptr[i + 1]`. A sentence never runs past the end of its line."""

    utf8: Array
    table: Array  # int32 (sentences, 7)
    keys: Array  # uint64: a hash of the letters, whatever their case. Values are left out.
    inserts: Array  # int32 (inserts, 5)
    indptr: Array  # int64


def sentences_of(originals: Sequence[str]) -> Sentences:
    texts = without_markup(originals)
    line_breaks, stops, inserts = _upper_bounds(texts.utf8)
    lines = zoned_lines(texts, line_breaks)
    most = lines.indptr[-1] + stops
    tables = np.empty((most, 7), np.int32), np.empty(most, uint64), np.empty((inserts, 5), np.int32)
    sentences = Sentences(texts.utf8, *tables, np.zeros(len(texts.bounds), np.int64))
    _split(lines, sentences)
    return sentences


@brief_kernel
def _upper_bounds(utf8: Array) -> tuple[Any, Any, Any]:
    """Count the line breaks, and the places where a sentence could end or an insert could be."""
    line_breaks = stops = inserts = int32(0)
    for at in range(len(utf8) - 1):
        code, following = utf8[at], utf8[at + 1]
        line_breaks = int32(line_breaks + (code == 0x0A))
        is_sign = ((code > 0x20) & (code < 0x30)) | ((code >= 0x3A) & (code < 0x40)) | (code == 0x5D)
        is_stop = is_sign & (following == 0x20)
        stops = int32(stops + (is_stop | (code == 0xE3) | (code == 0xEF)))
        # Digits, `:`, `;` and `@` are all in this range.
        is_insert = ((code >= 0x30) & (code <= 0x40)) | ((code | 0x20 == 0x77) & (following == 0x2E))
        inserts = int32(inserts + is_insert)
    return line_breaks, stops, inserts


@lean_kernel
def _split(lines: Lines, sentences: Sentences) -> None:
    n = n_inserts = integer(0)
    for i in range(len(lines.indptr) - 1):
        for j in range(lines.indptr[i], lines.indptr[i + 1]):
            line = lines.table[j]
            at, end, flags = integer(line[line_table.START]), integer(line[line_table.END]), STARTS_LINE
            if j > lines.indptr[i] and is_wrapped(sentences.utf8, lines.table[j - 1], line):
                flags |= WRAPPED
            while at < end:
                row = sentences.table[n]
                row[START], row[ZONE], row[FIRST_INSERT] = at, line[line_table.ZONE], n_inserts
                at, n_inserts, has_values = _sentence(sentences.utf8, at, end, sentences.inserts, n_inserts)
                flags |= ENDS_LINE * (at == end) | HAS_VALUES * has_values
                row[END], row[STOP_INSERT], row[FLAGS] = at, n_inserts, flags
                key, row[WORDS] = _key_and_words(sentences.utf8, row, sentences.inserts)
                names = names_in(sentences.utf8, integer(row[START]), at, integer(row[WORDS]))
                row[FLAGS] |= HAS_VALUES * (names != 0)
                sentences.keys[n] = mix64((key - names) * MULTIPLIER)
                n, flags = n + 1, 0
        sentences.indptr[i + 1] = n


@inlined
def _sentence(utf8: Array, at: int, end: int, inserts: Array, n: int) -> tuple[int, int, bool]:
    """Read one sentence. Return its end, the number of inserts after it, and whether it has values."""
    free, has_values = at, False  # No insert starts before `free`.
    start, end = at, _prefix_end(utf8, at, end)
    while at < end:
        skipped = lowest_bit(_sign_mask(utf8, at))
        at += skipped
        if skipped == MASK_BYTES or at >= end:
            continue
        code, following = byte(utf8, at), byte(utf8, at + 1)
        if code >= 0x80:
            point, at = (code << 16) | (following << 8) | byte(utf8, at + 2), at + 3
            if point == 0xE38082 or point == 0xEFBC81 or point == 0xEFBC9F:  # These are 。, ！ and ？.
                break
        elif (code == 0x2E or code == 0x21 or code == 0x3F) and following == 0x20:
            at += 2
            break
        else:
            zone, first, stop, kept_start, kept_end = _insert_at(utf8, free, at, end)
            if zone:
                row, free, n = inserts[n], stop, n + 1
                row[START], row[END], row[ZONE] = first, stop, zone
                row[KEPT_START], row[KEPT_END] = kept_start, kept_end
            at, has_values = max(stop, at + 1), has_values or zone > 0 or is_digit(code)
            sign = at + (byte(utf8, at) == 0x20)
            is_reference = zone == ID and first < start + _PREFIX_BYTES and byte(utf8, sign) in (0x3A, 0x2D)
            if is_reference and sign + 1 < end and byte(utf8, sign + 1) == 0x20:  # as in "Case 1234567: "
                at = sign + 2
                break
    return min(at, end), n, has_values


@inlined
def _prefix_end(utf8: Array, at: int, end: int) -> int:
    """Return where a prefix such as "[EXTERNAL] " or "Hi Ana, " ends, or `end`. It may be boilerplate."""
    is_tag = byte(utf8, at) == 0x5B
    length = lowest_bit(mask_of(utf8, at, 0x5D if is_tag else 0x2C) & mask_of(utf8, at + 1, 0x20))
    if length == MASK_BYTES or at + length + 2 >= end:
        return end
    return (
        at + length + 2 if is_tag or (length < _PREFIX_BYTES and name_words(utf8, at, at + length)) else end
    )


@inlined
def _sign_mask(utf8: Array, at: int) -> Any:
    """Mark the bytes at which a sentence may end, or by which an insert is known."""
    stops = (mask_of(utf8, at, 0x2E) | mask_of(utf8, at, 0x21) | mask_of(utf8, at, 0x3F)) & mask_of(
        utf8, at + 1, 0x20
    )
    wide_stops = (mask_of(utf8, at, 0xE3) & mask_of(utf8, at + 1, 0x80)) | mask_of(utf8, at, 0xEF)
    web = (mask_of(utf8, at, 0x77) | mask_of(utf8, at, 0x57)) & mask_of(utf8, at + 3, 0x2E)
    return stops | wide_stops | web | byte_mask(utf8, at, 0x30, 0x3B) | mask_of(utf8, at, 0x40)


@inlined
def _key_and_words(utf8: Array, row: Array, inserts: Array) -> tuple[Any, int]:
    # Quoted sentences are counted apart, since a message may be quoted under any label.
    key, thirds, at = uint64(row[ZONE] == REPLY or row[ZONE] == INDENTED), 0, integer(row[START])
    for k in range(row[FIRST_INSERT], row[STOP_INSERT] + 1):
        is_last = k == row[STOP_INSERT]
        own_key, own_thirds = letters(utf8, at, integer(row[END] if is_last else inserts[k, START]))
        key, thirds = key + own_key, thirds + own_thirds
        if not is_last:
            at = integer(inserts[k, END])
            if inserts[k, ZONE] == EMOTICON:
                key, thirds = key + uint64(inserts[k, KEPT_START]) * MULTIPLIER, thirds + WORD_THIRDS
    return key, (thirds + WORD_THIRDS - 1) // WORD_THIRDS


@inlined
def _insert_at(utf8: Array, free: int, at: int, end: int) -> tuple[int, int, int, int, int]:
    """Look for an insert that has the byte at `at`, and starts at `free` or later.

    Return its zone, its bounds, and the bounds of its kept part. The zone is 0 if there is none, and then
    the second bound is how far there is none.
    """
    code, before = byte(utf8, at), byte(utf8, at - 1) if at > free else 0x20
    if is_digit(code):
        return _id_at(utf8, _word_start(utf8, free, at), end)
    if code == 0x40:
        return _address_at(utf8, free, at, end)
    if (
        code == 0x3A
        and is_letter(before)
        and at + 3 < end
        and byte(utf8, at + 1) == byte(utf8, at + 2) == 0x2F
    ):
        return _link_at(utf8, _word_start(utf8, free, at), at + 3, end)
    if at + 4 < end and _is_www(utf8, at) and not is_letter(before):
        return _link_at(utf8, at, at, end)
    if (code == 0x3A or code == 0x3B) and at + 1 < end:
        mouth = at + 1 + (byte(utf8, at + 1) == 0x2D)
        # After a word, only a bracket is a mouth: `C:/` and `Plan:D` are no faces.
        starts = before <= 0x20 or (code == 0x3A and is_letter(before) and byte(utf8, mouth) <= 0x29)
        ends = mouth + 1 == end or (mouth < end and byte(utf8, mouth + 1) <= 0x20)
        if starts and ends and _MOUTHS[byte(utf8, mouth)]:
            return EMOTICON, at, mouth + 1, integer(_MOUTHS[byte(utf8, mouth)]), 0
    return 0, at, at, 0, 0


@inlined
def _word_start(utf8: Array, free: int, at: int) -> int:
    while at > free and is_letter(byte(utf8, at - 1)):
        at -= 1
    return at


@subroutine
def _id_at(utf8: Array, start: int, end: int) -> tuple[int, int, int, int, int]:
    """An id is letters and digits, and hyphens may join groups that have a digit or are hexadecimal."""
    at, stop, digits, changes, is_hexadecimal = start, start, 0, 0, False
    while True:
        first, before, hexadecimal = at, digits, True
        while at < end and (is_letter(byte(utf8, at)) or is_digit(byte(utf8, at))):
            digit = is_digit(byte(utf8, at))
            digits += digit
            changes += at > first and digit != is_digit(byte(utf8, at - 1))
            hexadecimal &= byte(utf8, at) | 0x20 <= 0x66
            at += 1
        if digits == before and not (hexadecimal and at - first == 4):
            break
        stop, is_hexadecimal = at, hexadecimal and first == start
        if at == end or byte(utf8, at) != 0x2D:
            break
        at += 1
    is_id = digits >= _ID_DIGITS or (
        stop - start >= _ID_LENGTH and (is_hexadecimal or changes >= _ID_CHANGES)
    )
    return ID * is_id, start, stop, start, stop


@subroutine
def _address_at(utf8: Array, free: int, at: int, end: int) -> tuple[int, int, int, int, int]:
    first, stop, dotted = at, at + 1, False
    while first > free and _ADDRESS_BYTES[byte(utf8, first - 1)]:
        first -= 1
    while stop < end and _ADDRESS_BYTES[byte(utf8, stop)]:
        dotted |= byte(utf8, stop - 1) == 0x2E
        stop += 1
    stop -= byte(utf8, stop - 1) == 0x2E
    return (LINK, first, stop, first, stop) if dotted and first < at else (0, at, at, 0, 0)


@subroutine
def _link_at(utf8: Array, start: int, host: int, end: int) -> tuple[int, int, int, int, int]:
    """Of a link, the host is kept, and the path as far as its query or its first part that has a digit."""
    host += 4 * (host + 4 < end and _is_www(utf8, host))
    at, part, kept_end = host, 0, 0
    while at < end and _LINK_BYTES[byte(utf8, at)]:
        code = byte(utf8, at)
        part = at if code == 0x2F else part
        if not kept_end:
            kept_end = at if code == 0x3F or code == 0x23 else part if is_digit(code) else 0
        at += 1
    return LINK, start, at, host, kept_end or at


@inlined
def _is_www(utf8: Array, at: int) -> bool:
    letters = byte(utf8, at) | 0x20 == byte(utf8, at + 1) | 0x20 == byte(utf8, at + 2) | 0x20 == 0x77
    return letters and byte(utf8, at + 3) == 0x2E
