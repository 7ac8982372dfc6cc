"""The text of an HTML message, line by line as a mail client shows it."""

import html
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import cast

import numpy as np
from numpy import uint64
from selectolax.lexbor import LexborHTMLParser, LexborNode

from streamclf.features.cleaning.letters import is_letter
from streamclf.features.text import ASIDE
from streamclf.kernels.jit import Array, brief_kernel, inlined, integer, lean_kernel, subroutine
from streamclf.kernels.numba_internals import byte_mask, lowest_bit
from streamclf.kernels.packed import Packed, byte, copy, empty_packed, find, is_digit, mask_of, put
from streamclf.kernels.strings import Strings, pack_bytes

# A line of a blockquote starts with this, once for each level. Past a few levels, depth makes no difference.
BLOCKQUOTE, _DEEPEST = 0x1F, 3

_BLOCKS = (
    "address article aside br caption center dd div dl dt fieldset footer form h1 h2 h3 h4 h5 h6 header hr "
    "li main nav ol option p section table tr ul"
)
_INLINE = "a b body em font head html i img meta o:p span strong style u"
_ELEMENT = "|".join(f"{_BLOCKS} {_INLINE} blockquote pre".split()).encode()
_OPENS_WITH_TAG = re.compile(rb"(?:\xef\xbb\xbf)?\s*+<(?:!doctype html|(?:%b)[\s/>])" % _ELEMENT, re.I)
_CLOSES_WITH_TAG = re.compile(rb"</(?:%b)>$" % _ELEMENT, re.I)
# Prose and code that speak of tags seldom have a whole document, two blocks in a row or a break after a word.
_LAID_OUT = re.compile(
    rb"<(?:br ?/?>(?<![\s\"'`(]<br>)(?<![\s\"'`(]<br/>)|/(?:p|div)><(?:p|div|br)\b|/body>\s*+</html>)", re.I
)
_ENTITY = re.compile(rb"&(?:[A-Za-z]{2,8}|#[0-9]{2,6}|#x[0-9A-Fa-f]{2,5});")
# Only these references are shorter than their characters. On many of them, the Lexbor of selectolax 1.0.2
# writes past its buffer, so they are decoded first.
_GROWING = re.compile(rb"&n[GL]t;")
_HIDDEN = ["script", "style", "title"]
_LESS_THAN, _PARAGRAPH = np.frombuffer(b"&lt;", np.uint8), np.frombuffer(b"<p>", np.uint8)
# These say what a text may have. A character reference is at most this long.
_TAGS, _REFERENCES, _LONGEST_REFERENCE = 1, 2, 10

_OTHER, _BLOCK, _CELL, _QUOTE, _PRE, _RAW = range(6)
_NAMES = {_BLOCK: _BLOCKS, _CELL: "td th", _QUOTE: "blockquote", _PRE: "pre", _RAW: " ".join(_HIDDEN)}
# A name is known by its last eight bytes. No two of these have the same remainder.
_MODULUS = 217
_KEYS, _KINDS = np.zeros(_MODULUS, uint64), np.zeros(_MODULUS, np.uint8)
for _kind, _names in _NAMES.items():
    for _key in (int.from_bytes(name[-8:].encode()) for name in _names.split()):
        _KEYS[_key % _MODULUS], _KINDS[_key % _MODULUS] = _key, _kind


def is_html(text: bytes) -> bool:
    """Tell a message in HTML from one that only has angle brackets, or that speaks of a tag.

    >>> is_html(b"<p>Hello</p>"), is_html(b"Hello,<br>my card"), is_html(b"why is a<b, and <br> ignored?")
    (True, True, False)
    """
    if _OPENS_WITH_TAG.match(text) and (text.find(b"</") >= 0 or text.count(b"<") > 1):
        return True
    closes = _CLOSES_WITH_TAG.search(text.rstrip()[-16:]) and text.count(b"</") > 1
    return b"```" not in text and bool(closes or _LAID_OUT.search(text))


def without_markup(texts: Sequence[str]) -> Packed:
    """Return the texts with any HTML rendered and any character references decoded.

    >>> Strings(without_markup(["<div>My <b>c</b>ard<br>is late</div>", "a < b &amp; c"])).tolist()
    ['\\nMy card\\nis late\\n', 'a < b & c']
    """
    packed, signs = _pack(plain := Strings.of(texts).tobytes()), np.empty(len(texts), np.uint8)
    if not _screen(packed, signs):
        return packed
    documents, rows = [], signs.nonzero()[0]
    for i, sign in zip(rows.tolist(), signs[rows].tolist(), strict=True):
        if sign & _TAGS and is_html(plain[i]):
            documents.append(i)
        elif sign & _REFERENCES:
            plain[i] = _ENTITY.sub(lambda entity: _character(entity[0]), plain[i])
    if documents:
        flat = empty_packed(len(documents), (1 + _DEEPEST) * len(packed.utf8) + 3 * len(documents))
        _flatten(packed, np.array(documents), flat)
        for i, text in zip(documents, Strings.of(_parsed(*flat)).tobytes(), strict=True):
            plain[i] = text
    return _pack(plain)


def _pack(texts: list[bytes]) -> Packed:
    """The mark of an aside becomes a space, so that no text can have one of its own."""
    mark = bytes([ASIDE])
    return pack_bytes([text.replace(mark, b" ") for text in texts])


@lru_cache(maxsize=1024)
def _character(reference: bytes) -> bytes:
    return html.unescape(reference.decode()).encode()


def _parsed(utf8: Array, bounds: Array) -> list[str]:
    """Parse flattened documents together, since to start the parser takes longer than a mail does."""
    source = _GROWING.sub(lambda entity: _character(entity[0]), utf8[bounds[0] : bounds[-1]].tobytes())
    body = cast(LexborNode, LexborHTMLParser(source).body)
    body.strip_tags(_HIDDEN)
    texts = [paragraph.text() for paragraph in body.iter()]
    if len(texts) < len(bounds) - 1:  # A comment or a style that was left open has hidden the next document.
        return [_parsed(utf8, bounds[i : i + 2])[0] for i in range(len(bounds) - 1)]
    return texts


def opening(text: str, chars: int) -> str:
    """Cut a text to a length. Markup does not count, since a mail's styles alone can be longer."""
    if len(text) > chars and "<" in text and is_html(*Strings.of([text]).tobytes()):
        text = Strings(without_markup([text]))[0].lstrip("\n ")
    return text[:chars]


@brief_kernel
def _screen(texts: Packed, signs: Array) -> bool:
    """Write which texts may have _TAGS or _REFERENCES, and say whether any may."""
    found = False
    for i in range(len(signs)):
        signs[i] = markup_signs(texts.utf8, texts.bounds[i], texts.bounds[i + 1])
        found |= signs[i] != 0
    return found


@subroutine
def markup_signs(utf8: Array, start: int, end: int) -> int:
    """Return whether a text may have _TAGS or _REFERENCES. It is 0 for one that surely has no markup."""
    first, at, signs = start, find(utf8, start, end, 0x3C), 0
    while first < at and (byte(utf8, first) <= 0x20 or byte(utf8, first) >= 0x80):
        first += 1
    while at < end:
        is_break = at + 2 < end and byte(utf8, at + 1) | 0x20 == 0x62 and byte(utf8, at + 2) | 0x20 == 0x72
        if at == first or is_break or (at + 1 < end and byte(utf8, at + 1) == 0x2F):
            signs = _TAGS
            break
        at = find(utf8, at + 1, end, 0x3C)
    at = find(utf8, start, end, 0x26)
    while at < end:
        if lowest_bit(mask_of(utf8, at, 0x3B)) <= min(_LONGEST_REFERENCE, end - at - 1):
            return signs | _REFERENCES
        at = find(utf8, at + 1, end, 0x26)
    return signs


@lean_kernel
def _flatten(sources: Packed, documents: Array, flat: Packed) -> None:
    """Replace the tags of blocks with line breaks, and leave out the other tags of visible elements.

    Lexbor takes quadratic time on deep nesting and on many attributes, and this leaves it neither.
    It gets the text, with its comments, declarations, styles, scripts and character references.
    Each document becomes one paragraph.
    """
    utf8, out, n = sources.utf8, flat.utf8, integer(0)
    for i, row in enumerate(documents):
        at, end, depth, in_pre = sources.bounds[row], sources.bounds[row + 1], integer(0), False
        n = _put_all(out, n, _PARAGRAPH)
        while at < end:
            run = min(lowest_bit(mask_of(utf8, at, 0x3C) | byte_mask(utf8, at, 0, 0x1F)), end - at)
            if run:
                at, n = at + run, copy(utf8, at, at + run, out, n)
                continue
            code = byte(utf8, at)
            at += 1
            if code != 0x3C:
                n = _break(out, n, depth) if in_pre and code == 0x0A else put(out, n, 0x20)
                continue
            following = byte(utf8, at) if at < end else 0
            name = at + (following == 0x2F)
            if name == end or not is_letter(byte(utf8, name)):
                opens_comment = following == 0x21 or following == 0x3F  # or a declaration
                n = put(out, n, code) if opens_comment else _put_all(out, n, _LESS_THAN)
                continue
            kind, after = _element(utf8, name, end)
            if kind == _RAW:
                n = put(out, copy(utf8, at - 1, after, out, n), 0x3E)
            elif kind != _OTHER:
                if kind == _QUOTE:
                    depth = max(depth - 1, 0) if following == 0x2F else depth + 1
                in_pre = following != 0x2F if kind == _PRE else in_pre
                n = put(out, n, 0x20) if kind == _CELL else _break(out, n, depth)
            at = _tag_end(utf8, after, end)
        flat.bounds[i + 1] = n


@inlined
def _tag_end(utf8: Array, at: int, end: int) -> int:
    """Skip a tag's attributes. In a comment or a script it may be no tag, so stop where those could end."""
    while at < end and byte(utf8, at) != 0x3C:
        code = byte(utf8, at)
        at += 1
        if code == 0x3E:
            return at - 3 if byte(utf8, at - 2) == 0x2D and byte(utf8, at - 3) == 0x2D else at
        if code == 0x3D and at < end and (byte(utf8, at) == 0x22 or byte(utf8, at) == 0x27):
            at = find(utf8, at + 1, end, byte(utf8, at))
        at += lowest_bit(byte_mask(utf8, at, 0x3C, 0x3E))  # These are `<`, `=` and `>`.
    return min(at, end)


@inlined
def _element(utf8: Array, at: int, end: int) -> tuple[int, int]:
    """Return the kind of the element whose name starts here, and where the name ends."""
    key = uint64(0)
    while at < end and (is_letter(byte(utf8, at)) or is_digit(byte(utf8, at))):
        key = (key << uint64(8)) | uint64(byte(utf8, at) | 0x20)
        at += 1
    place = key % uint64(_MODULUS)
    whole = at == end or byte(utf8, at) <= 0x20 or byte(utf8, at) == 0x2F or byte(utf8, at) == 0x3E
    return integer(_KINDS[place]) if whole and _KEYS[place] == key else _OTHER, at


@inlined
def _put_all(out: Array, n: int, codes: Array) -> int:
    for j in range(len(codes)):
        n = put(out, n, byte(codes, j))
    return n


@inlined
def _break(out: Array, n: int, depth: int) -> int:
    n = put(out, n, 0x0A)
    for _ in range(min(depth, _DEEPEST)):
        n = put(out, n, BLOCKQUOTE)
    return n
