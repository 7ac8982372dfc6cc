"""Dividing texts into lines, and finding which of them are quoted."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from streamclf.features.cleaning.letters import is_letter
from streamclf.features.cleaning.markers import (
    ABOVE_QUOTE,
    FORWARD_SUBJECT,
    FORWARDS,
    HEADERS,
    INTRODUCTION,
    LONGEST_MARKER,
    LONGEST_TITLE,
    NO_MARKER,
    QUOTES,
    SUBJECT,
    TITLE,
    verdicts_on,
)
from streamclf.features.cleaning.markup import BLOCKQUOTE
from streamclf.kernels.jit import Array, brief_kernel, inlined, integer, lean_kernel, subroutine
from streamclf.kernels.numba_internals import MASK_BYTES, byte_mask, lowest_bit
from streamclf.kernels.packed import PADDING, Packed, byte, copy, find, is_digit, mask_of, put

# These are the zones of a text. BODY is what the sender wrote. INDENTED lines start with `>`, but nothing
# says that they are a reply's quote, so they may be a shell's prompts. FRAME is greetings, signatures and the
# lines that introduce a quote. A LINK is a web or mail address, and an ID is a long number or code.
BODY, REPLY, FORWARD, INDENTED, FRAME, LINK, ID = range(7)
N_ZONES = 7

# These are the columns of `Lines.table`. START is past any quote marks, and DEPTH counts them.
# MARKED is the verdict on a marker that starts at the line, and SPAN is how many lines that marker has.
START, END, ZONE, DEPTH, FLAGS, MARKED, SPAN = range(7)
AFTER_BLANK, _IN_BLOCKQUOTE, _PROMPT, _ENDS_IN_COLON, _NAMED = (1 << n for n in range(5))
# Only a line that is named or ends in a colon has these flags.
_HAS_ADDRESS, _HAS_TIME, _HAS_YEAR, _HAS_DIGIT = (1 << n for n in range(5, 9))
# In a block of headers, the subject is among the lines that have none of these.
_NO_SUBJECT = _HAS_ADDRESS | _HAS_TIME
# A block of headers has this many lines, and a header's name has at most this many bytes.
_LEAST_HEADERS, _MOST_HEADERS, _LONGEST_NAME = 3, 8, 30
# A shorter line than this was not wrapped.
_WRAPPED_LENGTH = 40
# Of each text, only this many possible markers are judged.
_MOST_CANDIDATES = 24
# A candidate takes at most this many bytes, and ends in one that UTF-8 never has.
_CANDIDATE_BYTES, _SEPARATOR = 2 + max(LONGEST_MARKER, _MOST_HEADERS * _LONGEST_NAME), 0xFF


class Lines(NamedTuple):
    """The lines that are not blank. Text i has the rows `indptr[i]:indptr[i + 1]`."""

    table: Array  # int32 (lines, 7)
    indptr: Array  # int64


class _Candidates(NamedTuple):
    """The possible markers whose shape alone does not settle them, as `verdicts_on` takes them."""

    rows: Array  # int64: where each starts
    data: Array  # uint8
    used: Array  # int64 (2,): the rows and the bytes


def zoned_lines(texts: Packed, line_breaks: int) -> Lines:
    n_texts = len(texts.bounds) - 1
    lines = Lines(np.empty((line_breaks + n_texts, 7), np.int32), np.zeros(n_texts + 1, np.int64))
    most = n_texts + min(len(lines.table), n_texts * _MOST_CANDIDATES)
    data = np.empty(most * _CANDIDATE_BYTES + len(PADDING), np.uint8)
    _split(texts, lines, candidates := _Candidates(np.empty(most, np.int64), data, np.zeros(2, np.int64)))
    verdicts = verdicts_on(data[: candidates.used[1]].tobytes().split(bytes([_SEPARATOR]))[:-1])
    _assign_zones(lines, candidates.rows, np.array(verdicts, np.int32))
    return lines


@inlined
def is_wrapped(utf8: Array, above: Array, line: Array) -> bool:
    """Say whether a line goes on with the sentence of the line above it."""
    last, first = byte(utf8, above[END] - 1), byte(utf8, line[START])
    is_open = above[END] - above[START] >= _WRAPPED_LENGTH and (
        is_letter(last) or is_digit(last) or last == 0x2C
    )
    goes_on = is_digit(first) or (is_letter(first) and first >= 0x61)
    return bool(is_open and goes_on and line[ZONE] == above[ZONE] and not line[FLAGS] & AFTER_BLANK)


@lean_kernel
def _split(texts: Packed, lines: Lines, candidates: _Candidates) -> None:
    utf8, table, n = texts.utf8, lines.table, integer(0)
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
            at = end = find(utf8, at, stop, 0x0A)
            while end > start and (byte(utf8, end - 1) <= 0x20 or _blank(utf8, max(end - 2, start)) == 2):
                end -= 1 if byte(utf8, end - 1) <= 0x20 else 2
            if end > start:
                row = table[n]
                row[START], row[END], row[DEPTH], row[MARKED], row[SPAN] = start, end, depth, NO_MARKER, 1
                row[FLAGS] = flags | _shape(utf8, start, end)
                n += 1
            at, flags = at + 1, 0
        lines.indptr[i + 1] = n
        _find_markers(utf8, table, lines.indptr[i], n, candidates)


@inlined
def _blank(utf8: Array, at: int) -> int:
    """Return the length of the space or no-break space at an offset, or 0."""
    code = byte(utf8, at)
    return 1 if code <= 0x20 else 2 * (code == 0xC2 and byte(utf8, at + 1) == 0xA0)


@inlined
def _colon_mask(utf8: Array, at: int) -> Any:
    wide = mask_of(utf8, at, 0xEF) & mask_of(utf8, at + 1, 0xBC) & mask_of(utf8, at + 2, 0x9A)
    return mask_of(utf8, at, 0x3A) | wide


@inlined
def _name_end(utf8: Array, start: int) -> int:
    """Return the offset of the first colon past a line's first byte, or one that is too far for a name."""
    return integer(start + 1 + lowest_bit(_colon_mask(utf8, start + 1)))


@inlined
def _shape(utf8: Array, start: int, end: int) -> int:
    last = end - 1 if byte(utf8, end - 1) < 0x80 else max(end - 3, start)
    flags = _ENDS_IN_COLON * integer(_colon_mask(utf8, last) & uint64(1))
    colon = _name_end(utf8, start)
    if colon < min(end, start + _LONGEST_NAME):
        is_link = colon + 1 < end and byte(utf8, colon + 1) == 0x2F
        flags |= _NAMED * (not is_digit(byte(utf8, colon - 1)) and not is_link)
    return flags | _contents(utf8, start, end) if flags else 0


@subroutine
def _contents(utf8: Array, start: int, end: int) -> int:
    flags = 0
    for at in range(start, end, MASK_BYTES):
        digits = byte_mask(utf8, at, 0x30, 0x39)
        third = digits & byte_mask(utf8, at + 2, 0x30, 0x39)
        years = third & byte_mask(utf8, at + 1, 0x30, 0x39) & byte_mask(utf8, at + 3, 0x30, 0x39)
        left = min(end - at, MASK_BYTES + 3)
        flags |= _HAS_DIGIT * (lowest_bit(digits) < min(left, MASK_BYTES))
        flags |= _HAS_ADDRESS * (lowest_bit(mask_of(utf8, at + 1, 0x40)) < min(left - 2, MASK_BYTES))
        flags |= _HAS_TIME * (lowest_bit(third & mask_of(utf8, at + 1, 0x3A)) < min(left - 2, MASK_BYTES))
        dotted = (
            third & mask_of(utf8, at + 1, 0x2E) & (mask_of(utf8, at + 4, 0x20) | mask_of(utf8, at + 4, 0x2C))
        )
        flags |= _HAS_TIME * (lowest_bit(dotted) < left - 4)
        flags |= _HAS_YEAR * (lowest_bit(years) < left - 3)
    return flags


@subroutine
def _find_markers(utf8: Array, table: Array, first: int, stop: int, candidates: _Candidates) -> None:
    limit, j, is_quoting = candidates.used[0] + _MOST_CANDIDATES, first, False
    while j < stop and candidates.used[0] < limit:
        shape, top, last = _marker_at(utf8, table, first, j, stop)
        j += 1
        if shape < 0:
            continue
        table[top, SPAN], is_quoting = last + 1 - top, True
        if _is_marker_by_shape(utf8, table, shape, top, last):
            table[top, MARKED], j = QUOTES, last + 1
        else:
            _add_candidate(utf8, table, shape, top, last, candidates)
    if is_quoting and table[first, FLAGS] & _NAMED:
        _add_candidate(utf8, table, integer(SUBJECT), first, first, candidates)


@inlined
def _is_marker_by_shape(utf8: Array, table: Array, shape: int, top: int, last: int) -> bool:
    """In any language, a marker has an address and a date. Above quote marks, it needs only one of them."""
    dated, start, end = _HAS_YEAR | _HAS_TIME, integer(table[top, START]), integer(table[top, END])
    if shape == HEADERS:
        has_sender = has_date = False
        for row in table[top : min(last, top + 2) + 1]:
            has_sender |= row[FLAGS] & _HAS_ADDRESS != 0 and byte(utf8, row[END] - 1) in (0x3E, 0x5D)
            has_date |= row[FLAGS] & (_HAS_YEAR | _HAS_ADDRESS) == _HAS_YEAR
        return has_sender and has_date and last - top >= _LEAST_HEADERS
    flags = table[last, FLAGS] | (_contents(utf8, start, end) if top < last else 0)
    has_address, has_date = flags & _HAS_ADDRESS != 0, flags & dated == dated
    return bool(has_address or has_date) if shape == ABOVE_QUOTE else bool(has_address and has_date)


@subroutine
def _add_candidate(
    utf8: Array, table: Array, shape: int, top: int, last: int, candidates: _Candidates
) -> None:
    """Write no more than the verdict depends on, so that many candidates are equal."""
    data, start, end = candidates.data, integer(table[top, START]), integer(table[last, END])
    n = put(data, candidates.used[1], shape)
    if shape == HEADERS:
        for j in range(top, last + 1):
            start = integer(table[j, START])
            n = put(data, copy(utf8, start, _name_end(utf8, start), data, n), 0x0A)
        n -= 1
    elif shape == SUBJECT:  # The prefix of a forward may follow a header's name.
        colon = _name_end(utf8, start)
        second = _name_end(utf8, colon)
        n = copy(utf8, start, min((second if second < colon + 16 else colon) + 3, end), data, n)
    else:
        n = copy(utf8, start, min(end, start + LONGEST_MARKER), data, n)
    candidates.rows[candidates.used[0]] = top
    candidates.used[0] += 1
    candidates.used[1] = put(data, n, _SEPARATOR)


@inlined
def _marker_at(utf8: Array, table: Array, first: int, j: int, stop: int) -> tuple[int, int, int]:
    """Return the shape of a possible marker at a row, or -1, and its first and last row."""
    start, end, flags, last = integer(table[j, START]), integer(table[j, END]), table[j, FLAGS], j
    in_block = 0
    while last < min(stop, j + _MOST_HEADERS) and table[last, FLAGS] & _NAMED:
        in_block, last = in_block | table[last, FLAGS], last + 1
    if last - j >= _LEAST_HEADERS and not flags & _ENDS_IN_COLON:
        stands_apart = j > first and (flags & AFTER_BLANK or not table[j - 1, FLAGS] & _NAMED)
        if stands_apart or in_block & _HAS_TIME:
            return HEADERS, j, last - 1
    if end - start > LONGEST_MARKER or j + 1 == stop:
        return -1, j, j
    if not flags & _ENDS_IN_COLON:
        is_title = end - start > 8 and _is_dashes(utf8, start) and _is_dashes(utf8, end - 2)
        is_title = is_title and lowest_bit(~mask_of(utf8, start, 0x2D)) < min(end - start, MASK_BYTES)
        return TITLE if is_title else -1, j, j
    # A client may wrap an attribution, which leaves its time on the line above.
    has_top = j > first and not flags & (AFTER_BLANK | _HAS_TIME) and table[j - 1, DEPTH] == table[j, DEPTH]
    if has_top:
        above, above_end = integer(table[j - 1, START]), integer(table[j - 1, END])
        has_top = _WRAPPED_LENGTH <= above_end - above <= LONGEST_MARKER and byte(utf8, above_end - 1) != 0x2E
        has_top = has_top and _contents(utf8, above, above_end) & _HAS_TIME != 0
    if table[j + 1, DEPTH] > table[j, DEPTH]:
        return ABOVE_QUOTE, j - has_top, j
    # With an address, an attribution also has a time. With no digit, only a forward's title is left.
    may_introduce = not flags & _HAS_ADDRESS and (flags & _HAS_DIGIT or end - start <= 2 * LONGEST_TITLE)
    may_introduce = may_introduce or has_top or flags & _HAS_TIME
    return INTRODUCTION if may_introduce else -1, j - has_top, j


@inlined
def _is_dashes(utf8: Array, at: int) -> bool:
    return byte(utf8, at) == 0x2D and byte(utf8, at + 1) == 0x2D


@brief_kernel
def _assign_zones(lines: Lines, rows: Array, verdicts: Array) -> None:
    for i, verdict in enumerate(verdicts):
        lines.table[rows[i], MARKED] |= verdict
    for i in range(len(lines.indptr) - 1):
        _assign_own_zones(lines.table[lines.indptr[i] : lines.indptr[i + 1]])


@subroutine
def _assign_own_zones(table: Array) -> None:
    """A marker above deeper lines is about those lines only. Any other is about the rest of the text."""
    zone, deeper, level, headers_end, is_opening, is_block = BODY, -1, 0, 0, True, False
    recipient = -1
    for j in range(len(table)):
        row = table[j]
        if row[MARKED] & (QUOTES | FORWARDS) and j >= headers_end:
            headers_end, is_block = j + row[SPAN], row[SPAN] >= _LEAST_HEADERS
            # Outlook names the recipient without an address, after the date and before the subject.
            is_outlook = row[SPAN] > _LEAST_HEADERS and table[j + 1, FLAGS] & _HAS_YEAR
            recipient = j + 2 if is_outlook and not table[headers_end - 1, FLAGS] & _NO_SUBJECT else -1
            marked = FORWARD if row[MARKED] & FORWARDS or table[0, MARKED] & FORWARD_SUBJECT else REPLY
            if row[DEPTH] > level:
                deeper = deeper if deeper >= 0 else marked
            elif headers_end < len(table) and table[headers_end, DEPTH] > level and marked == REPLY:
                deeper = REPLY
            elif zone != REPLY and not (is_opening and is_block):  # Opening headers are the text's own.
                zone, is_opening = marked, marked == FORWARD
                level = table[min(headers_end, len(table) - 1), DEPTH] if marked == FORWARD else level
            row[ZONE] = FRAME
        elif j < headers_end:
            is_subject = is_block and not row[FLAGS] & _NO_SUBJECT and j != recipient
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
