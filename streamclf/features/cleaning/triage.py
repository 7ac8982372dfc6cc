"""Finding the texts that need cleaning, so that a short plain one costs almost nothing."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamclf.examples import TextWithMetadata
from streamclf.features.cleaning.letters import letter_mask
from streamclf.kernels.jit import Array, brief_kernel, inlined
from streamclf.kernels.numba_internals import MASK_BYTES, byte_mask, lowest_bit
from streamclf.kernels.packed import Packed, mask_of
from streamclf.kernels.strings import Strings

# A single line of this many characters may hold a banner or a footer.
_LONG = 200
# Any other text is cleaned only if it has one of these signs. A plain number, such as an order's, is a single
# word to the model, and is too common to be worth the time. With one set in front, the search is much faster.
_SIGNS = re.compile(
    r"""[\n\x1e<@&.:;\]0-9](?:
        (?<=[\n\x1e<@])              # an inner line break, the mark of an aside, a tag or an address
        | (?<=&)\#?[A-Za-z0-9]+;     # a character reference
        | (?<=\])[ ]                 # a tag, such as [EXTERNAL]
        | (?<=[wW]{3}\.)             # a link
        | (?<=[:;])-?[)(DPp/]        # an emoticon, or a link
        | (?<=[0-9])[-A-Za-z]+[0-9]  # an id that mixes digits and letters
    )""",
    re.VERBOSE,
)
# A batch of more texts than this is screened by a kernel.
_FEW = 12
_PLAIN, _SUSPECT, _CERTAIN = range(3)


def needs_cleaning(item: Any) -> bool:
    text = item.text if type(item) is TextWithMetadata else item
    return isinstance(text, str) and (len(text) >= _LONG or _SIGNS.search(text.strip()) is not None)


def to_clean(items: Sequence[Any]) -> list[int]:
    """Return the indices of the items whose text needs cleaning. A record of features has none.

    >>> to_clean(["my card", "<p>my card</p>", {"age": 31}])
    [1]
    """
    if len(items) <= _FEW or not (isinstance(items, Strings) or set(map(type, items)) == {str}):
        return [row for row, item in enumerate(items) if needs_cleaning(item)]
    verdicts = np.zeros(len(items), np.uint8)
    _screen(Strings.of(items).packed, verdicts)
    (suspects,) = (verdicts == _SUSPECT).nonzero()
    verdicts[suspects] = [needs_cleaning(items[row]) for row in suspects.tolist()]
    rows: list[int] = verdicts.nonzero()[0].tolist()
    return rows


@brief_kernel
def _screen(texts: Packed, verdicts: Array) -> None:
    """Mark the texts that are long, and those that may have a sign."""
    data, bounds = texts
    for row in range(len(verdicts)):
        start, end = bounds[row], bounds[row + 1]
        if end - start >= _LONG and _is_long(data[start : min(end, start + 4 * _LONG)]):
            verdicts[row] = _CERTAIN
            continue
        for at in range(start, end, MASK_BYTES):
            signs = mask_of(data, at, 0x0A) | mask_of(data, at, 0x1E) | mask_of(data, at, 0x3C)
            signs |= mask_of(data, at, 0x40) | mask_of(data, at, 0x5D)
            is_joined = byte_mask(data, at + 1, 0x21, 0x7F) & ~mask_of(data, at + 1, 0x3F)
            signs |= (mask_of(data, at, 0x26) | byte_mask(data, at, 0x3A, 0x3B)) & is_joined
            signs |= _w_mask(data, at) & _w_mask(data, at + 1) & mask_of(data, at + 2, 0x2E)
            mixed = byte_mask(data, at, 0x30, 0x39) & (
                letter_mask(data, at + 1) | mask_of(data, at + 1, 0x2D)
            )
            # A digit that ends one text, and a letter that starts the next, are no id.
            if lowest_bit(signs) < min(end - at, MASK_BYTES) or lowest_bit(mixed) < min(
                end - at - 1, MASK_BYTES
            ):
                verdicts[row] = _SUSPECT


@inlined
def _is_long(utf8: Array) -> bool:
    characters = 0
    for code in utf8:
        characters += code & 0xC0 != 0x80
    return characters >= _LONG


@inlined
def _w_mask(data: Array, at: int) -> Any:
    return mask_of(data, at, 0x57) | mask_of(data, at, 0x77)
