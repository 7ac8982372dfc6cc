"""Finds the first of several RE2 patterns that each of many texts matches, in time linear in the texts.

A call to RE2 costs more than a short text does. So one search runs over all of the texts, joined, and only
those in which it finds something are matched one by one.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import re2
from numpy.typing import NDArray

from streamclf.errors import StreamclfError
from streamclf.kernels.jit import Array
from streamclf.kernels.packed import Packed
from streamclf.kernels.strings import FEW_ROWS, Strings, concatenated, gather, joined_rows, pack_bytes
from streamclf.settings.routing import pattern_options

# No pattern matches 0xFF, which is not UTF-8, so no match spans two texts. In multi-line mode, the
# newlines let ^ and $ match at each text's ends.
_BREAK = 0xFF
_SEPARATOR = bytes([10, _BREAK, 10])
# With any of these, the joined search could miss a match: \A, \z, any byte, an open quote, or (?-m).
_NEEDS_ITS_OWN_TEXT = re.compile(r"\\[AzCQ]|\(\?[a-zA-Z]*-[a-zA-Z]*m")
# If the search finds something in more than this share of the texts, it costs more than it saves.
_DENSE_SHARE = 0.4
_MEMORY_BYTES = 32 << 20


class PatternSet:
    """Matches texts against patterns, each of which may match anywhere. Any thread may use it.

    >>> PatternSet(["^b", "a$"]).first_matches(["ab", "ba", "aa", "a\\nb"]).tolist()
    [2, 0, 1, 2]
    """

    def __init__(self, patterns: Sequence[str]) -> None:
        options = pattern_options()
        options.max_mem = _MEMORY_BYTES
        self._count = len(patterns)
        self._set = re2.Set.SearchSet(options)
        self._search = None
        self._dense = False
        try:
            for pattern in patterns:
                self._set.Add(pattern)
            self._set.Compile()
            if not any(map(_NEEDS_ITS_OWN_TEXT.search, patterns)):
                # A match takes the rest of its text with it, so that each text is found once.
                union = "|".join(f"(?:{pattern})" for pattern in patterns)
                self._search = re2.compile(f"(?m:{union})(?s:.*)".encode(), options)
        except re2.error:
            raise StreamclfError("routing.rules has too many long patterns on one field") from None

    def first_matches(self, texts: Sequence[str]) -> NDArray[np.intp]:
        """Return the index of each text's first pattern, or the number of patterns if it matches none."""
        strings, firsts = Strings.of(texts), np.full(len(texts), self._count)
        rows: slice | Array = slice(None)
        if self._search is not None and not self._dense and len(texts) > FEW_ROWS:
            rows = _candidates(self._search, strings.packed)
            encoded = joined_rows(strings.packed, rows[:, None]) if len(rows) else []
        else:
            encoded = strings.tobytes()
        nothing = [self._count]
        firsts[rows] = [min(found or nothing) for found in map(self._set.Match, encoded)]
        self._dense = int(np.count_nonzero(firsts < self._count)) > _DENSE_SHARE * len(texts)
        return firsts


def _candidates(search: Any, texts: Packed) -> Array:
    """Return the rows in which the search finds something. No row that matches a pattern is left out."""
    picks = np.zeros((len(texts.bounds) - 1, 2), np.int64)
    picks[:, 0] = np.arange(1, len(texts.bounds))
    joined, starts = gather(concatenated([pack_bytes([_SEPARATOR]), texts]), picks)
    ends = [match.end() for match in search.finditer(joined.data[: starts[-1] - len(_SEPARATOR)])]
    # A match belongs to the text between the breaks on either side of it.
    breaks = starts[1:] - len(_SEPARATOR) + _SEPARATOR.index(_BREAK)
    return np.unique(breaks.searchsorted(ends))
