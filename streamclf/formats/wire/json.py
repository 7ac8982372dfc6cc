"""JSON values: msgspec for those that are strict JSON, and the standard library for the rest."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import msgspec

from streamclf.errors import BadInput
from streamclf.formats.columns import describe_type
from streamclf.formats.paths import Document, FieldColumns, FieldTree, projection_type
from streamclf.formats.wire import Decoded, slice_bytes, slices
from streamclf.formats.wire.json_scanner import JsonScanner
from streamclf.kernels.strings import FEW_ROWS
from streamclf.limits import MAX_NESTING

TOO_DEEP = f"the JSON is nested more than {MAX_NESTING} deep"

# The costliest JSON is lists within lists, at two bytes each.
_EXPANSION = 48
_NOT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.DOTALL)
_loads = json.JSONDecoder(strict=False).decode


class JsonCodec:
    """Reads each value as a JSON object."""

    def __init__(
        self, wanted: FieldTree | None, checked: FieldTree | None = None, *, columnar: bool = False
    ) -> None:
        """Only `wanted` fields are parsed. Broken Unicode spoils a record only in a `checked` field.

        If it is `columnar`, it gives a large batch as `FieldColumns`, unless the scanner declines that.
        """
        self._scanner = JsonScanner(wanted) if columnar and wanted else None
        self._checked = checked
        self._decode = msgspec.json.Decoder(dict if wanted is None else projection_type(wanted)).decode

    def decode(self, values: list[bytes], topics: object) -> Iterator[Decoded]:
        scanner = self._scanner if len(values) > FEW_ROWS else None
        if scanner and (columns := scanner.columns(values, slice_bytes(_EXPANSION))):
            return iter([(FieldColumns(columns, len(values), lambda: self.decode_all(values)[0]), {})])
        return (self.decode_all(values[rows]) for rows in slices(values, _EXPANSION))

    def decode_all(self, values: list[bytes]) -> Decoded:
        if errors := dict.fromkeys(_too_deep(values), TOO_DEEP):
            values = [b"{}" if index in errors else value for index, value in enumerate(values)]
        documents: list[Any] = []
        remaining = map(self._decode, values)
        while len(documents) < len(values):
            try:
                # On an error, what was decoded stays in the list, and `remaining` goes on after the culprit.
                documents.extend(remaining)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                try:
                    documents.append(self._decode_leniently(values[len(documents)]))
                except BadInput as error:
                    errors.setdefault(len(documents), str(error))
                    documents.append({})
        return documents, errors

    def _decode_leniently(self, value: bytes) -> Document:
        """Allow a byte order mark, NaN, and raw control characters in strings."""
        if value.startswith(b"\0"):
            value = _without_frame(value)
        value = value.removeprefix(codecs.BOM_UTF8)
        try:
            document = _loads(value.decode(errors="surrogateescape"))
        except json.JSONDecodeError as error:
            utf8 = value.decode(errors="ignore").encode() == value
            reason = f"{syntax_error(error)} at character {error.pos + 1}"
            raise BadInput(reason if utf8 else "not JSON: it is not UTF-8") from None
        except ValueError:
            raise BadInput("the JSON holds a number with too many digits") from None
        if not isinstance(document, dict):
            raise BadInput(f"expected a JSON object, not {describe_type(document)}")
        if self._checked is not None and (b"\\u" in value or not value.isascii()):
            _check_unicode(document, self._checked)
        return document


def syntax_error(error: json.JSONDecodeError) -> str:
    return f"not valid JSON: {error.msg.removesuffix(' at').removesuffix(' starting').lower()}"


def _without_frame(value: bytes) -> bytes:
    """Strip the zero byte and the schema id that a JSON Schema serializer puts first."""
    payload = value[5:]
    if not payload.startswith(b"{"):
        raise BadInput("not JSON: it starts with a zero byte, as Avro and Protobuf from a registry do")
    if _depth(payload) > MAX_NESTING:
        raise BadInput(TOO_DEEP)
    return payload


def _check_unicode(document: Document, wanted: FieldTree) -> None:
    for name, below in wanted.items():
        value = document.get(name)
        if below is None and value is not None:
            try:
                msgspec.json.encode(value)
            except UnicodeEncodeError:
                raise BadInput(f"field {name}: it holds a lone surrogate or is not UTF-8") from None
        elif below and isinstance(value, dict):
            _check_unicode(value, below)


def _too_deep(values: list[bytes]) -> list[int]:
    """Return the indices of values nested too deep. Few have enough brackets to need a closer look."""
    return [
        index
        for index, value in enumerate(values)
        if len(value) > 2 * MAX_NESTING
        and value.count(b"{") + value.count(b"[") > MAX_NESTING
        and _depth(value) > MAX_NESTING
    ]


def _depth(value: bytes) -> int:
    brackets = _NOT_BRACKETS.sub(b"", value)
    return max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0)
