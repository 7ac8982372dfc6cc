"""The text of an HTML message, line by line as a mail client shows it."""

import html
import re
from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy import uint64
from selectolax.lexbor import LexborHTMLParser, LexborNode

from streamclf.features.cleaning.packed import (
    Packed,
    byte,
    empty_packed,
    encoded,
    is_digit,
    is_letter,
    pack,
    put,
    unpack,
)
from streamclf.kernels.jit import Array, inlined, integer, lean_kernel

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
_HIDDEN = ["script", "style", "title"]
_LESS_THAN = np.frombuffer(b"&lt;", np.uint8)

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
    if b"<" not in text:
        return False
    if _OPENS_WITH_TAG.match(text) and (b"</" in text or text.count(b"<") > 1):
        return True
    closes = _CLOSES_WITH_TAG.search(text.rstrip()[-16:]) and text.count(b"</") > 1
    return b"```" not in text and bool(closes or _LAID_OUT.search(text))


def without_markup(texts: Sequence[str]) -> list[bytes]:
    """Return each text as UTF-8, with any HTML rendered and any character references decoded.

    >>> without_markup(["<div>My <b>c</b>ard<br>is late</div>", "a < b &amp; c"])
    [b'\\nMy card\\nis late\\n', b'a < b & c']
    """
    plain, documents = list(map(encoded, texts)), []
    for i, text in enumerate(plain):
        if is_html(text):
            documents.append(i)
        elif b"&" in text:
            plain[i] = _ENTITY.sub(lambda entity: encoded(html.unescape(entity[0].decode())), text)
    if documents:
        sources = pack([plain[i] for i in documents])
        flat = empty_packed(len(documents), (1 + _DEEPEST) * len(sources.utf8))
        _flatten(sources, flat)
        for i, source in zip(documents, unpack(flat), strict=True):
            plain[i] = _parsed(source) if b"<" in source or b"&" in source else source
    return plain


def _parsed(source: bytes) -> bytes:
    body = cast(LexborNode, LexborHTMLParser(source).body)
    if (first := body.first_child) is not None and (first.next is not None or not first.is_text_node):
        body.strip_tags(_HIDDEN)
    return body.text().encode()


def opening(text: str, chars: int) -> str:
    """Cut a text to a length. Markup does not count, since a mail's styles alone can be longer."""
    if len(text) > chars and "<" in text and is_html(encoded(text)):
        text = without_markup([text])[0].decode().lstrip("\n ")
    return text[:chars]


@lean_kernel
def _flatten(sources: Packed, flat: Packed) -> None:
    """Replace the tags of blocks with line breaks, and leave out the other tags of visible elements.

    Lexbor takes quadratic time on deep nesting and on many attributes, and this leaves it neither.
    It gets the text, with its comments, declarations, styles, scripts and character references.
    """
    utf8, out, n = sources.utf8, flat.utf8, integer(0)
    for i in range(len(sources.bounds) - 1):
        at, end, depth, in_pre = sources.bounds[i], sources.bounds[i + 1], integer(0), False
        while at < end:
            code = byte(utf8, at)
            at += 1
            if code != 0x3C:
                n = _break(out, n, depth) if in_pre and code == 0x0A else put(out, n, max(code, 0x20))
                continue
            following = byte(utf8, at) if at < end else 0
            name = at + (following == 0x2F)
            if name == end or not is_letter(byte(utf8, name)):
                if following == 0x21 or following == 0x3F:  # This opens a comment or a declaration.
                    n = put(out, n, code)
                else:
                    for j in range(len(_LESS_THAN)):
                        n = put(out, n, byte(_LESS_THAN, j))
                continue
            kind, after = _element(utf8, name, end)
            if kind == _RAW:
                for j in range(at - 1, after):
                    n = put(out, n, byte(utf8, j))
                n = put(out, n, 0x3E)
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
            quote, at = byte(utf8, at), at + 1
            while at < end and byte(utf8, at) != quote:
                at += 1
    return at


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
def _break(out: Array, n: int, depth: int) -> int:
    n = put(out, n, 0x0A)
    for _ in range(min(depth, _DEEPEST)):
        n = put(out, n, BLOCKQUOTE)
    return n
