"""Dividing lines into sentences, each with a key that its repeats share, and finding links and ids."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import int32, uint64

from streamclf.features.cleaning import lines as line_table
from streamclf.features.cleaning.lines import ID, INDENTED, LINK, REPLY, Lines, zoned_lines
from streamclf.features.cleaning.markup import without_markup
from streamclf.features.cleaning.packed import byte, is_digit, is_letter, pack
from streamclf.kernels.arithmetic import MULTIPLIER, mix64
from streamclf.kernels.jit import Array, inlined, integer, lean_kernel, subroutine

# These are the columns of `Sentences.table`. A sentence's inserts are the rows FIRST_INSERT:STOP_INSERT.
START, END, ZONE, WORDS, FLAGS, FIRST_INSERT, STOP_INSERT = range(7)
STARTS_LINE, ENDS_LINE = 1, 2
# An insert is a link, an id or an emoticon. Its columns are START, END, ZONE and then these. What lies
# between KEPT_START and KEPT_END generalises. An emoticon has its emoji in KEPT_START.
KEPT_START, KEPT_END = 3, 4
EMOTICON = -1

# An id has this many digits. Or it is this long, and changes this often between digits and letters.
_ID_DIGITS, _ID_LENGTH, _ID_CHANGES = 6, 8, 3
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
    keys: Array  # uint64: a hash of the letters, whatever their case. Digits, links and ids are left out.
    inserts: Array  # int32 (inserts, 5)
    indptr: Array  # int64


def sentences_of(originals: Sequence[str]) -> Sentences:
    texts = pack(without_markup(originals))
    lines, (stops, inserts) = zoned_lines(texts), _upper_bounds(texts.utf8)
    most = lines.indptr[-1] + stops
    tables = np.empty((most, 7), np.int32), np.empty(most, uint64), np.empty((inserts, 5), np.int32)
    sentences = Sentences(texts.utf8, *tables, np.zeros(len(texts.bounds), np.int64))
    _split(lines, sentences)
    return sentences


@lean_kernel
def _upper_bounds(utf8: Array) -> tuple[Any, Any]:
    """Count the places where a sentence could end inside a line, and those where an insert could be."""
    stops = inserts = int32(0)
    for at in range(len(utf8) - 1):
        code, following = utf8[at], utf8[at + 1]
        is_stop = ((code == 0x2E) | (code == 0x21) | (code == 0x3F)) & (following == 0x20)
        stops = int32(stops + (is_stop | (code == 0xE3) | (code == 0xEF)))
        # Digits, `:`, `;` and `@` are all in this range.
        is_insert = ((code >= 0x30) & (code <= 0x40)) | ((code | 0x20 == 0x77) & (following == 0x2E))
        inserts = int32(inserts + is_insert)
    return stops, inserts


@lean_kernel
def _split(lines: Lines, sentences: Sentences) -> None:
    n = n_inserts = integer(0)
    for i in range(len(lines.indptr) - 1):
        for j in range(lines.indptr[i], lines.indptr[i + 1]):
            line = lines.table[j]
            at, end, flags = integer(line[line_table.START]), integer(line[line_table.END]), STARTS_LINE
            while at < end:
                row = sentences.table[n]
                row[START], row[ZONE], row[FIRST_INSERT] = at, line[line_table.ZONE], n_inserts
                at, sentences.keys[n], row[WORDS], n_inserts = _sentence(
                    sentences.utf8, at, end, sentences.inserts, n_inserts
                )
                row[END], row[STOP_INSERT], row[FLAGS] = at, n_inserts, flags | ENDS_LINE * (at == end)
                # Quoted sentences are counted apart, since a message may be quoted under any label.
                sentences.keys[n] ^= MULTIPLIER * uint64(row[ZONE] == REPLY or row[ZONE] == INDENTED)
                n, flags = n + 1, 0
        sentences.indptr[i + 1] = n


@inlined
def _sentence(utf8: Array, at: int, end: int, inserts: Array, n: int) -> tuple[int, Any, int, int]:
    """Read one sentence. Return where it ends, its key, its words, and the number of inserts after it."""
    key, thirds, free = uint64(0), 0, at  # No insert starts before `free`.
    settled, settled_thirds = key, thirds  # These are as they were before the present word.
    while at < end:
        code = byte(utf8, at)
        if is_letter(code):
            start = at
            while at < end and is_letter(byte(utf8, at)):
                key = key * uint64(33) + uint64(byte(utf8, at) | 0x20)
                at += 1
            if at == end or byte(utf8, at) == 0x20:
                thirds, at = thirds + 3, min(at + 1, end)
                settled, settled_thirds = key, thirds
                continue
        elif code >= 0x80:
            # An ideograph is two thirds of a word, and a letter of two bytes is one. A space is neither.
            size = 2 + (code >= 0xE0) + (code >= 0xF0)
            point = (code << 16) | (byte(utf8, at + 1) << 8) | (byte(utf8, at + 2) * (size > 2))
            at += size
            if point == 0xE38082 or point == 0xEFBC81 or point == 0xEFBC9F:  # These are 。, ！ and ？.
                break
            if code != 0xC2 and code != 0xE2:
                key, thirds = key * MULTIPLIER + uint64(point), thirds + (code >= 0xC8) + (code >= 0xE3)
            settled, settled_thirds = key, thirds
            continue
        else:
            start = at
        zone, first, stop, kept_start, kept_end = insert_at(utf8, free, start, at, end)
        if zone:
            row = inserts[n]
            row[START], row[END], row[ZONE], row[KEPT_START], row[KEPT_END] = (
                first,
                stop,
                zone,
                kept_start,
                kept_end,
            )
            if zone == EMOTICON:
                key, thirds = key * MULTIPLIER + uint64(kept_start), thirds + 3
            else:
                key, thirds = settled, settled_thirds
            at, free, n = stop, stop, n + 1
        elif stop > at:
            # This is a number, or a short word with digits.
            thirds, at = thirds + 3, stop
        elif at > start:
            thirds += 3
        else:
            at += 1
            if not _ADDRESS_BYTES[code]:
                settled, settled_thirds = key, thirds
            if (code == 0x2E or code == 0x21 or code == 0x3F) and at < end and byte(utf8, at) == 0x20:
                at += 1
                break
    return min(at, end), mix64(key), (thirds + 2) // 3, n


@inlined
def insert_at(utf8: Array, free: int, start: int, at: int, end: int) -> tuple[int, int, int, int, int]:
    """Look for an insert at `at`, which follows the letters from `start` on, if there are any.

    Return its zone, its bounds, and the bounds of its kept part. The zone is 0 if there is none, and then
    the second bound is how far there is none.
    """
    code = byte(utf8, at)
    if is_digit(code):
        return _id_at(utf8, start, end)
    if code == 0x40:
        return _address_at(utf8, free, at, end)
    if code == 0x3A and at > start and at + 3 < end and byte(utf8, at + 1) == byte(utf8, at + 2) == 0x2F:
        return _link_at(utf8, start, at + 3, end)
    if code == 0x2E and at == start + 3 and at + 1 < end and _is_www(utf8, start):
        return _link_at(utf8, start, start, end)
    if (code == 0x3A or code == 0x3B) and at == start and at + 1 < end:
        mouth = at + 1 + (byte(utf8, at + 1) == 0x2D)
        before = byte(utf8, at - 1) if at > free else 0x20
        # After a word, only a bracket is a mouth: `C:/` and `Plan:D` are no faces.
        starts = before <= 0x20 or (code == 0x3A and is_letter(before) and byte(utf8, mouth) <= 0x29)
        ends = mouth + 1 == end or (mouth < end and byte(utf8, mouth + 1) <= 0x20)
        if starts and ends and _MOUTHS[byte(utf8, mouth)]:
            return EMOTICON, at, mouth + 1, integer(_MOUTHS[byte(utf8, mouth)]), 0
    return 0, at, at, 0, 0


@subroutine
def _id_at(utf8: Array, start: int, end: int) -> tuple[int, int, int, int, int]:
    """An id is letters and digits, and hyphens may join groups that have a digit or are hexadecimal."""
    at, stop, digits, changes = start, start, 0, 0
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
        stop = at
        if at == end or byte(utf8, at) != 0x2D:
            break
        at += 1
    is_id = digits >= _ID_DIGITS or (stop - start >= _ID_LENGTH and changes >= _ID_CHANGES)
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
