"""Row numbers for the tokens that are in use, so that memory follows the vocabulary."""

from typing import Any, NamedTuple

import numpy as np
from numpy import int32, uint64

from streamclf.kernels.arrays import grown, keep_rows, release_pages, zeros
from streamclf.kernels.jit import Array, inlined, lean_kernel

UNKNOWN = 0
# These index `Vocabulary.counters`.
ROWS, TOKENS, _FREED = range(3)
# The table has at least this many places for each token, and at most twice as many.
_TABLE_RATIO = 3
TOKEN_BYTES = 8 + 4 + 4 * 2 * _TABLE_RATIO


class Vocabulary(NamedTuple):
    """A hash table with linear probing. Row 0 stands for every unknown token, and is never given out.

    A token leaves with the last document that holds it, and its row is used again.
    """

    table: Array  # int32 rows; 0 is vacant
    hashes: Array  # uint64 by row; in a freed row, the row that was freed before it
    doc_freq: Array  # int32 by row: how many documents hold the token
    counters: Array  # int64: rows ever used, tokens now held, the last row freed


def empty_vocabulary() -> Vocabulary:
    return Vocabulary(np.zeros(4, int32), np.zeros(1, uint64), np.zeros(1, int32), np.array([1, 0, 0]))


def reserve(vocabulary: Vocabulary, tokens: int) -> Vocabulary:
    """Make room for this many new tokens. The old vocabulary must not be used again."""
    table, hashes, doc_freq, counters = vocabulary
    rows = int(counters[TOKENS]) + tokens + 1
    vocabulary = Vocabulary(table, grown(hashes, rows), grown(doc_freq, rows), counters)
    return vocabulary if _TABLE_RATIO * rows <= len(table) else indexed(vocabulary, tokens)


def compacted(vocabulary: Vocabulary) -> tuple[Vocabulary, Array]:
    """Number the rows again without gaps, in the same order. Also return the old number of each."""
    _, hashes, doc_freq, counters = vocabulary
    kept = np.append(UNKNOWN, np.flatnonzero(doc_freq[: counters[ROWS]]))
    for array in (hashes, doc_freq):
        keep_rows(array, kept, counters[ROWS])
    counters[ROWS], counters[_FREED] = len(kept), UNKNOWN
    return indexed(vocabulary), kept


def trimmed(vocabulary: Vocabulary) -> Vocabulary:
    """Return views of the rows that are in use, without the table, which `indexed` makes again."""
    table, hashes, doc_freq, counters = vocabulary
    return Vocabulary(table[:0], hashes[: counters[ROWS]], doc_freq[: counters[ROWS]], counters)


def indexed(vocabulary: Vocabulary, tokens: int = 0) -> Vocabulary:
    """Replace the table by one that has room for this many new tokens."""
    release_pages(vocabulary.table)
    rows = int(vocabulary.counters[TOKENS]) + tokens + 1
    vocabulary = vocabulary._replace(table=zeros((1 << (_TABLE_RATIO * rows).bit_length(),), int32))
    _index(vocabulary)
    return vocabulary


def find(vocabulary: Vocabulary, hashes: Array) -> Array:
    """Return the row of each token, or UNKNOWN."""
    rows = np.empty(len(hashes), int32)
    find_into(vocabulary, hashes, rows)
    return rows


def distinct_rows(vocabulary: Vocabulary, hashes: Array) -> Array:
    """Return the rows of the known tokens among these, once each."""
    rows = find(vocabulary, hashes)
    return rows[: _drop_repeats(vocabulary.doc_freq, rows)]


@lean_kernel
def _drop_repeats(doc_freq: Array, rows: Array) -> int:
    """Move the distinct known rows to the front, and count them. A negative `doc_freq` marks a row as met."""
    n = 0
    for row in rows:
        held = doc_freq[np.uint32(row)]
        doc_freq[np.uint32(row)], rows[uint64(n)] = -abs(held), row
        n += held > 0
    for row in rows[:n]:
        doc_freq[np.uint32(row)] *= -1
    return n


@lean_kernel
def find_into(vocabulary: Vocabulary, hashes: Array, rows: Array) -> None:
    # Two passes have no branch, so that their cache misses overlap. The third is for the few collisions.
    for i in range(len(hashes)):
        rows[i] = vocabulary.table[_home(vocabulary, hashes[i])]
    for i in range(len(hashes)):
        rows[i] *= 2 * (vocabulary.hashes[np.uint32(rows[i])] == hashes[i]) - 1
    for i in range(len(hashes)):
        if rows[i] < 0:
            rows[i] = vocabulary.table[_place(vocabulary, hashes[i])]


@inlined
def has_room(vocabulary: Vocabulary, tokens: int) -> Any:
    rows = vocabulary.counters[TOKENS] + tokens + 1
    return rows <= len(vocabulary.hashes) and _TABLE_RATIO * rows <= len(vocabulary.table)


@inlined
def hold(vocabulary: Vocabulary, token: Any) -> Any:
    """Count one more document that holds the token, and return its row. See `reserve`."""
    place = _place(vocabulary, token)
    row, counters = vocabulary.table[place], vocabulary.counters
    if row == UNKNOWN:
        row = int32(counters[_FREED])
        if row == UNKNOWN:
            row = int32(counters[ROWS])
            counters[ROWS] += 1
        else:
            counters[_FREED] = vocabulary.hashes[row]
        counters[TOKENS] += 1
        vocabulary.table[place], vocabulary.hashes[row] = row, token
    vocabulary.doc_freq[row] += 1
    return row


@inlined
def release(vocabulary: Vocabulary, row: Any) -> bool:
    """Count one document fewer for a row, and return whether that freed it."""
    table, hashes, doc_freq, counters = vocabulary
    doc_freq[row] -= 1
    if doc_freq[row]:
        return False
    # Close the gap with the entries that had probed past it.
    mask = uint64(len(table) - 1)
    gap = _place(vocabulary, hashes[row])
    place = (gap + uint64(1)) & mask
    while table[place] != UNKNOWN:
        if (place - _home(vocabulary, hashes[table[place]])) & mask >= (place - gap) & mask:
            table[gap], gap = table[place], place
        place = (place + uint64(1)) & mask
    table[gap] = UNKNOWN
    hashes[row], counters[_FREED] = counters[_FREED], row
    counters[TOKENS] -= 1
    return True


@inlined
def _home(vocabulary: Vocabulary, token: Any) -> Any:
    return (token >> uint64(32)) & uint64(len(vocabulary.table) - 1)


@inlined
def _place(vocabulary: Vocabulary, token: Any) -> Any:
    """Return where in the table the token is, or would go."""
    table, place = vocabulary.table, _home(vocabulary, token)
    while table[place] != UNKNOWN and vocabulary.hashes[np.uint32(table[place])] != token:
        place = (place + uint64(1)) & uint64(len(table) - 1)
    return place


@lean_kernel
def _index(vocabulary: Vocabulary) -> None:
    for row in range(1, vocabulary.counters[ROWS]):
        if vocabulary.doc_freq[row]:
            vocabulary.table[_place(vocabulary, vocabulary.hashes[row])] = row
