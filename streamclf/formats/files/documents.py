"""JSON Lines, and JSON that is a list of objects. Neither is ever held whole."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain

from streamclf.errors import BadInput
from streamclf.formats.columns import describe_type
from streamclf.formats.files.rows import BATCH_ROWS, RawRows, column_key
from streamclf.formats.files.source import lines_of
from streamclf.formats.paths import Column, Document, all_null, coalesce, extract, parse_path
from streamclf.formats.wire.json import TOO_DEEP, JsonCodec, syntax_error
from streamclf.limits import MAX_ROW_CHARS

_BETWEEN_VALUES = re.compile(r"[\s,]*")
# This matches a list, or an object whose first line leaves it open.
_SPANS_LINES = re.compile(r'\s*+(\[|\{[^\r\n]*+(?<!\})[\r\n]\s*+")')


def read_json(start: str, chunks: Iterator[str]) -> Iterator[RawRows]:
    """Read JSON or JSON Lines. `start` is the beginning of the text, which tells the two apart."""
    return _read_values(chunks) if _SPANS_LINES.match(start) else _read_lines(chunks)


def raw_rows(numbers: Sequence[int], documents: list[Document]) -> RawRows:
    names = _names_in(documents)
    variants = _variants(names)

    def column(name: str) -> Column | None:
        first, *rest = (name,) if column_key(name) in variants else parse_path(name)
        if column_key(first) not in variants:
            return None
        nodes = _cells(documents, variants[column_key(first)], first)
        for step in rest:
            nodes = _cells(nodes, _variants(_names_in(nodes)).get(column_key(step), []), step)
        return None if rest and all_null(nodes) else nodes

    return RawRows(numbers, names, column, is_table=False)


def _names_in(nodes: Column) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(node for node in nodes if type(node) is dict)))


def _variants(names: list[str]) -> dict[str, list[str]]:
    variants: dict[str, list[str]] = {}
    for name in names:
        variants.setdefault(column_key(name), []).append(name)
    return variants


def _cells(nodes: Column, variants: list[str], asked: str) -> Column:
    """Return a column whose rows may spell its name differently. The spelling asked for wins."""
    cells = extract(nodes, (asked,))
    for variant in variants:
        if variant != asked:
            cells = coalesce(cells, extract(nodes, (variant,)))
    if None not in cells:
        return cells
    return [
        "" if cell is None and type(node) is dict and not node.keys().isdisjoint(variants) else cell
        for cell, node in zip(cells, nodes, strict=True)
    ]


def _read_lines(chunks: Iterator[str]) -> Iterator[RawRows]:
    codec = JsonCodec(None)
    read = 0
    for lines in lines_of(chunks):
        numbers: Sequence[int] = range(read + 1, read + 1 + len(lines))
        read += len(lines)
        if any(map(str.isspace, lines)):
            numbers = [number for number, line in zip(numbers, lines, strict=True) if not line.isspace()]
            lines = [line for line in lines if not line.isspace()]
        documents, errors = codec.decode_all([line.encode(errors="surrogateescape") for line in lines])
        if errors:
            first = min(errors)
            raise BadInput(f"row {numbers[first]}: {errors[first]}; each line must be one JSON object")
        if documents:
            yield raw_rows(numbers, documents)


def _read_values(chunks: Iterator[str]) -> Iterator[RawRows]:
    """Read objects in any layout, whether in lists or one after another."""
    decode = json.JSONDecoder(strict=False).raw_decode
    text, read, in_list, failure = "", 0, False, ""
    for chunk in chunks:
        text += chunk
        at = 0
        documents: list[Document] = []
        while (at := _BETWEEN_VALUES.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            if text[at] == ("]" if in_list else "["):
                at, in_list = at + 1, not in_list
                continue
            location = f"row {read + len(documents) + 1}"
            try:
                document, at = decode(text, at)
            except json.JSONDecodeError as error:
                # Most likely the object goes on in the next chunk.
                failure = f"{location}: {syntax_error(error)}"
                break
            except RecursionError:
                raise BadInput(f"{location}: {TOO_DEEP}") from None
            except ValueError:
                raise BadInput(f"{location}: it holds a number with too many digits") from None
            if not isinstance(document, dict):
                raise BadInput(f"{location}: expected a JSON object, not {describe_type(document)}")
            documents.append(document)
        for first in range(0, len(documents), BATCH_ROWS):
            batch = documents[first : first + BATCH_ROWS]
            yield raw_rows(range(read + 1, read + 1 + len(batch)), batch)
            read += len(batch)
        text = text[at:]
        if len(text) > MAX_ROW_CHARS:
            raise BadInput(f"{failure}, or the row is over the limit of {MAX_ROW_CHARS} characters")
    if text:
        raise BadInput(failure)
    if in_list:
        raise BadInput(f"the file is cut short: after row {read}, its list is not closed")
