"""Finding the texts that need cleaning, so that a short plain one costs almost nothing."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import uint8

from streamclf.examples import TextWithMetadata
from streamclf.kernels.jit import Array, integer, lean_kernel

# A single line of this many characters may hold a banner or a footer.
_LONG = 200
# Any other text is cleaned only if it has a line break, a tag, a character reference, an address, a link,
# an emoticon, a mark of an aside, or an id that mixes digits and letters. A plain number, such as an order's,
# is a single word to the model, and is too common to be worth the time.
_SIGNS = re.compile(r"[\n\x1e<@]|&#?\w+;|://|[wW]{3}\.|[:;]-?[)(DPp/]|[0-9][-A-Za-z]+[0-9]")
_CHUNK = 64
# Of eight bytes, these are the bits that mark a sign. The lowest bit of a byte, times the second number,
# has that byte's place in the top byte.
_SIGN_BITS, _PLACES = np.uint64(0x0202020202020202), np.uint64(0x0001020304050607)


def needs_cleaning(item: Any) -> bool:
    text = item.text if type(item) is TextWithMetadata else item
    return isinstance(text, str) and (len(text) >= _LONG or _SIGNS.search(text) is not None)


def to_clean(items: Sequence[Any]) -> list[int]:
    """Return the indices of the items whose text needs cleaning. A record of features has none.

    >>> to_clean(["my card", "<p>my card</p>", {"age": 31}])
    [1]
    """
    suspects: Sequence[int] = range(len(items))
    if len(items) > _CHUNK and isinstance(items[0], str) and len(items[0]) < _LONG:
        suspects = _suspects(items)
    return [i for i in suspects if needs_cleaning(items[i])]


def _suspects(items: Sequence[Any]) -> Sequence[int]:
    # In chunks, one character beyond ASCII slows the encoding of only a few texts.
    chunks = (items[start : start + _CHUNK] for start in range(0, len(items), _CHUNK))
    try:
        data = b"\0".join([*("\0".join(chunk).encode(errors="replace") for chunk in chunks), b"  "])
    except TypeError:  # There are records among them.
        return range(len(items))
    found, signs = np.empty(len(items), np.int64), np.zeros(len(data) // 8 + 1, np.uint64)
    count = _scan(np.frombuffer(data, uint8), signs.view(uint8), signs, found)
    return range(len(items)) if count < 0 else found[:count].tolist()


@lean_kernel
def _scan(data: Array, signs: Array, words: Array, found: Array) -> int:
    """List the texts that are long or have a byte of a sign, and count them. Return -1 if one has a NUL.

    Each text ends in a NUL. `words` is `signs`, eight bytes at a time.
    """
    for at in range(len(data) - 2):  # This loop has no branch, so that it is vectorised.
        code = data[at]
        is_sign = (code == 0x0A) | (code == 0x1E) | (code == 0x26) | (code == 0x40)
        is_sign |= uint8(code - uint8(0x3A)) <= uint8(2)  # These are `:`, `;` and `<`.
        joins = (uint8(uint8(data[at + 1] | 0x20) - uint8(0x61)) < uint8(26)) | (data[at + 1] == 0x2D)
        is_sign |= (uint8(code - uint8(0x30)) <= uint8(9)) & joins
        is_sign |= (uint8(code | 0x20) == 0x77) & (uint8(data[at + 1] | 0x20) == 0x77)
        signs[at] = uint8(code == 0) | uint8(is_sign) << uint8(1)
    text = start = count = 0
    is_suspect = False
    for j in range(len(words)):
        word = words[j]
        while word:
            lowest = word & -word
            word ^= lowest
            if lowest & _SIGN_BITS:
                is_suspect = True
            elif text == len(found):
                return -1
            else:
                end = 8 * j + integer(lowest * _PLACES >> np.uint64(56))
                found[count] = text
                count += is_suspect | (end - start >= _LONG)
                text, start, is_suspect = text + 1, end + 1, False
    return count
