"""Dividing texts into lines, and finding which of them are quoted."""

from typing import NamedTuple

import numpy as np

from streamclf.features.cleaning.markers import (
    ABOVE_QUOTE,
    FORWARDS,
    HEADERS,
    INTRODUCTION,
    LONGEST_MARKER,
    NO_MARKER,
    QUOTES,
    TITLE,
    verdict_on,
)
from streamclf.features.cleaning.markup import BLOCKQUOTE
from streamclf.features.cleaning.packed import Packed, byte, is_digit
from streamclf.kernels.jit import Array, inlined, integer, lean_kernel, subroutine

# These are the zones of a text. BODY is what the sender wrote. INDENTED lines start with `>`, but nothing
# says that they are a reply's quote, so they may be a shell's prompts. FRAME is greetings, signatures and the
# lines that introduce a quote. A LINK is a web or mail address, and an ID is a long number or code.
BODY, REPLY, FORWARD, INDENTED, FRAME, LINK, ID = range(7)
N_ZONES = 7

# These are the columns of `Lines.table`. START is past any quote marks, and DEPTH counts them.
# MARKED is the verdict on a marker that starts at the line, and SPAN is how many lines that marker has.
START, END, ZONE, DEPTH, FLAGS, MARKED, SPAN = range(7)
AFTER_BLANK, _IN_BLOCKQUOTE, _PROMPT, _ENDS_IN_COLON, _NAMED, _HAS_ADDRESS, _HAS_TIME = (
    1 << n for n in range(7)
)
# A block of headers has this many lines, and a header's name has at most this many bytes.
_LEAST_HEADERS, _MOST_HEADERS, _LONGEST_NAME = 3, 8, 30
# A shorter line than this was not wrapped.
_WRAPPED_LENGTH = 40
# Of each text, only this many possible markers are judged.
_MOST_CANDIDATES = 24


class Lines(NamedTuple):
    """The lines that are not blank. Text i has the rows `indptr[i]:indptr[i + 1]`."""

    table: Array  # int32 (lines, 7)
    indptr: Array  # int64


def zoned_lines(texts: Packed) -> Lines:
    n_texts, most = len(texts.bounds) - 1, int(np.count_nonzero(texts.utf8 == 0x0A)) + len(texts.bounds)
    lines = Lines(np.empty((most, 7), np.int32), np.zeros(n_texts + 1, np.int64))
    candidates = np.empty((min(most, n_texts * _MOST_CANDIDATES), 5), np.int32)
    if found := _split(texts, lines, candidates):
        data = texts.utf8.tobytes()
        lines.table[candidates[:found, 0], MARKED] = [
            verdict_on(shape, data[start:end], data[first : first + 32])
            for _, shape, start, end, first in candidates[:found].tolist()
        ]
    _assign_zones(lines)
    return lines


@lean_kernel
def _split(texts: Packed, lines: Lines, candidates: Array) -> int:
    """Fill in the lines, and list the possible markers that their shape alone does not settle."""
    utf8, table, n, found = texts.utf8, lines.table, integer(0), integer(0)
    for i in range(len(texts.bounds) - 1):
        at, stop, flags = texts.bounds[i], texts.bounds[i + 1], 0
        while at < stop:
            depth = 0
            while at < stop:
                code, blank = byte(utf8, at), _blank(utf8, at)
                if not blank and code != 0x3E:
                    break
                if code == 0x0A:
                    flags, depth = AFTER_BLANK, 0
                depth += code == 0x3E or code == BLOCKQUOTE
                flags |= _IN_BLOCKQUOTE * (code == BLOCKQUOTE)
                flags |= _PROMPT * (depth == 3 and code == 0x3E and byte(utf8, at - 1) == 0x3E)
                at += max(blank, 1)
            start = at
            while at < stop and byte(utf8, at) != 0x0A:
                at += 1
            end = at
            while end > start and (byte(utf8, end - 1) <= 0x20 or _blank(utf8, max(end - 2, start)) == 2):
                end -= 1 if byte(utf8, end - 1) <= 0x20 else 2
            if end > start:
                row = table[n]
                row[START], row[END], row[DEPTH], row[MARKED], row[SPAN] = start, end, depth, NO_MARKER, 1
                row[FLAGS] = flags | _shape(utf8, start, end)
                n += 1
            at, flags = at + 1, 0
        lines.indptr[i + 1] = n
        found = _find_markers(utf8, table, lines.indptr[i], n, candidates, found)
    return found


@inlined
def _blank(utf8: Array, at: int) -> int:
    """Return the length of the space or no-break space at an offset, or 0."""
    code = byte(utf8, at)
    return 1 if code <= 0x20 else 2 * (code == 0xC2 and byte(utf8, at + 1) == 0xA0)


@inlined
def _is_colon(utf8: Array, at: int) -> bool:
    code = byte(utf8, at)
    return code == 0x3A or (code == 0xEF and byte(utf8, at + 1) == 0xBC and byte(utf8, at + 2) == 0x9A)


@inlined
def _shape(utf8: Array, start: int, end: int) -> int:
    last = end - 1 if byte(utf8, end - 1) < 0x80 else max(end - 3, start)
    flags = _ENDS_IN_COLON * _is_colon(utf8, last)
    for at in range(start + 1, min(end, start + _LONGEST_NAME)):
        if _is_colon(utf8, at):
            flags |= _NAMED * (not is_digit(byte(utf8, at - 1)) and byte(utf8, at + 1) != 0x2F)
            break
    return flags | _contents(utf8, start, end) if flags else 0


@subroutine
def _contents(utf8: Array, start: int, end: int) -> int:
    flags = 0
    for at in range(start + 1, end - 1):
        code = byte(utf8, at)
        flags |= _HAS_ADDRESS * (code == 0x40)
        flags |= _HAS_TIME * (code == 0x3A and is_digit(byte(utf8, at - 1)) and is_digit(byte(utf8, at + 1)))
    return flags


@subroutine
def _find_markers(utf8: Array, table: Array, first: int, stop: int, candidates: Array, found: int) -> int:
    """A candidate is a marker's first row, its shape, its bounds, and where its text starts."""
    limit, j = found + _MOST_CANDIDATES, first
    while j < stop and found < limit:
        shape, top, last = _marker_at(utf8, table, first, j, stop)
        j += 1
        if shape < 0:
            continue
        table[top, SPAN] = last + 1 - top
        if shape == ABOVE_QUOTE and table[last, FLAGS] & _HAS_ADDRESS:
            table[top, MARKED] = QUOTES
            continue
        own, start = candidates[found], table[top, START]
        own[0], own[1], own[2], own[4] = top, shape, start, table[first, START]
        own[3] = min(table[last, END], start + LONGEST_MARKER * (4 if shape == HEADERS else 1))
        found += 1
        if shape == HEADERS and table[top, FLAGS] & _HAS_ADDRESS and table[j, FLAGS] & _HAS_TIME:
            j = last + 1
    return found


@inlined
def _marker_at(utf8: Array, table: Array, first: int, j: int, stop: int) -> tuple[int, int, int]:
    """Return the shape of a possible marker at a row, or -1, and its first and last row."""
    start, end, flags, last = integer(table[j, START]), integer(table[j, END]), table[j, FLAGS], j
    in_block = 0
    while last < min(stop, j + _MOST_HEADERS) and table[last, FLAGS] & _NAMED:
        in_block, last = in_block | table[last, FLAGS], last + 1
    if last - j >= _LEAST_HEADERS and in_block & _HAS_TIME and not flags & _ENDS_IN_COLON:
        return HEADERS, j, last - 1
    if end - start > LONGEST_MARKER or j + 1 == stop:
        return -1, j, j
    if not flags & _ENDS_IN_COLON:
        is_title = end - start > 8 and _is_dashes(utf8, start) and _is_dashes(utf8, end - 2)
        return TITLE if is_title else -1, j, j
    # A client may wrap an attribution, which leaves its time on the line above.
    is_wrapped = (
        j > first and not flags & (AFTER_BLANK | _HAS_TIME) and table[j - 1, DEPTH] == table[j, DEPTH]
    )
    if is_wrapped:
        above, above_end = integer(table[j - 1, START]), integer(table[j - 1, END])
        is_wrapped = (
            _WRAPPED_LENGTH <= above_end - above <= LONGEST_MARKER and byte(utf8, above_end - 1) != 0x2E
        )
        is_wrapped = is_wrapped and _contents(utf8, above, above_end) & _HAS_TIME != 0
    return ABOVE_QUOTE if table[j + 1, DEPTH] > table[j, DEPTH] else INTRODUCTION, j - is_wrapped, j


@inlined
def _is_dashes(utf8: Array, at: int) -> bool:
    return byte(utf8, at) == 0x2D and byte(utf8, at + 1) == 0x2D


@lean_kernel
def _assign_zones(lines: Lines) -> None:
    for i in range(len(lines.indptr) - 1):
        _assign_own_zones(lines.table[lines.indptr[i] : lines.indptr[i + 1]])


@subroutine
def _assign_own_zones(table: Array) -> None:
    """A marker above deeper lines is about those lines only. Any other is about the rest of the text."""
    zone, deeper, level, headers_end, is_opening, is_block = BODY, -1, 0, 0, True, False
    for j in range(len(table)):
        row = table[j]
        if row[MARKED] and j >= headers_end:
            headers_end, is_block = j + row[SPAN], row[SPAN] >= _LEAST_HEADERS
            marked = FORWARD if row[MARKED] == FORWARDS else REPLY
            if row[DEPTH] > level:
                deeper = deeper if deeper >= 0 else marked
            elif headers_end < len(table) and table[headers_end, DEPTH] > level and marked == REPLY:
                deeper = REPLY
            elif zone != REPLY and not (is_opening and is_block):  # Opening headers are the text's own.
                zone, is_opening = marked, marked == FORWARD
                level = table[min(headers_end, len(table) - 1), DEPTH] if marked == FORWARD else level
            row[ZONE] = FRAME
        elif j < headers_end:
            # The subject is among the lines that have no address and no time.
            is_subject = is_block and not row[FLAGS] & (_HAS_ADDRESS | _HAS_TIME)
            row[ZONE] = FRAME if not is_subject else zone if row[DEPTH] <= level else max(deeper, REPLY)
        elif zone == FORWARD and is_opening:  # A forward's own lines may have quote marks.
            row[ZONE], level, is_opening = zone, row[DEPTH], False
        elif row[DEPTH] <= level or zone == REPLY:
            row[ZONE], is_opening = zone, False
        else:
            if deeper < 0:
                introduced = j > 0 and table[j - 1, FLAGS] & _ENDS_IN_COLON
                set_apart = row[FLAGS] & AFTER_BLANK and not (introduced or row[FLAGS] & _PROMPT)
                deeper = REPLY if set_apart or row[FLAGS] & _IN_BLOCKQUOTE else INDENTED
            row[ZONE], is_opening = deeper, False
