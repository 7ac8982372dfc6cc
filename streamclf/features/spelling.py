"""From tokens back to the words that they came from."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from streamclf.features.bags import Bags
from streamclf.features.text import pack_texts, tokenize_packed
from streamclf.kernels.packed import PADDING, Packed
from streamclf.kernels.strings import Strings, gather

# No token spans one, and it neither composes with a letter nor changes the case of one.
_SEPARATOR = b"\n"


def spelled(texts: Sequence[str], *, detail: bool = False) -> tuple[Bags, Strings]:
    """Return the texts' bags, and for each token the words that it came from."""
    given = pack_texts(texts, detail)
    bags, spans = tokenize_packed(given, with_spans=True)
    starts = (given.lengths.cumsum() - given.lengths).repeat(np.diff(bags.indptr)) + len(_SEPARATOR)
    # The separator is string 0 of this table, and the tokens are strings 2, 4 and so on.
    bounds = np.append([0, len(_SEPARATOR)], spans[: len(starts)] + starts[:, None])
    table = Packed(np.frombuffer(b"".join([_SEPARATOR, given.utf8.data, PADDING]), np.uint8), bounds)
    picks = np.zeros((len(starts), 2), np.int64)
    picks[:, 0] = np.arange(2, len(bounds), 2)
    lines = gather(table, picks).utf8.data[: -len(PADDING)]
    data = unicodedata.normalize("NFC", str(lines, "utf-8").lower()).encode()
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == _SEPARATOR[0]) - np.arange(len(starts))
    utf8 = np.frombuffer(data.translate(None, _SEPARATOR) + PADDING, np.uint8)
    return bags, Strings(Packed(utf8, np.append(0, ends)))


def words(text: str) -> dict[int, str]:
    """Map each hash that `tokenize` gives to its readable word.

    >>> list(words("Où est ma CARTE? 信用卡").values())
    ['où', 'est', 'ma', 'carte', '信', '用', '信用', '卡', '用卡']
    """
    bags, pieces = spelled([text])
    return dict(zip(bags.indices.tolist(), pieces, strict=True))
