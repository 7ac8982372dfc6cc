"""JSON Lines, and JSON that is a list of objects. Neither is ever held whole."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain

from streamclf.errors import BadInput
from streamclf.formats.cells import kind_of
from streamclf.formats.files.rows import BATCH_ROWS, Block, loosely
from streamclf.formats.files.source import lines_of
from streamclf.formats.paths import Cells, Document, either, follow, is_empty, parse_path
from streamclf.formats.wire.json import TOO_DEEP, JsonCodec, syntax_fault
from streamclf.limits import MAX_ROW_CHARS

_BETWEEN_VALUES = re.compile(r"[\s,]*")
# A list, or an object whose first line leaves it open.
_SPANS_LINES = re.compile(r'\s*+(\[|\{[^\r\n]*+(?<!\})[\r\n]\s*+")')


def read_json(start: str, chunks: Iterator[str]) -> Iterator[Block]:
    """`start` is how the text begins."""
    return _read_values(chunks) if _SPANS_LINES.match(start) else _read_lines(chunks)


def block_of(numbers: Sequence[int], documents: list[Document]) -> Block:
    names = _names_in(documents)
    spellings = _spellings(names)

    def column(name: str) -> Cells | None:
        first, *rest = (name,) if loosely(name) in spellings else parse_path(name)
        if loosely(first) not in spellings:
            return None
        nodes = _cells(documents, spellings[loosely(first)], first)
        for step in rest:
            nodes = _cells(nodes, _spellings(_names_in(nodes)).get(loosely(step), []), step)
        return None if rest and is_empty(nodes) else nodes

    return Block(numbers, names, column, is_table=False)


def _names_in(nodes: Cells) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(node for node in nodes if type(node) is dict)))


def _spellings(names: list[str]) -> dict[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(loosely(name), []).append(name)
    return spellings


def _cells(nodes: Cells, spellings: list[str], asked: str) -> Cells:
    """Rows may differ in how they spell a name. Where one has two spellings, the one asked for wins."""
    cells = follow(nodes, (asked,))
    for spelling in spellings:
        if spelling != asked:
            cells = either(cells, follow(nodes, (spelling,)))
    if None not in cells:
        return cells
    return [
        "" if cell is None and type(node) is dict and not node.keys().isdisjoint(spellings) else cell
        for cell, node in zip(cells, nodes, strict=True)
    ]


def _read_lines(chunks: Iterator[str]) -> Iterator[Block]:
    codec = JsonCodec(None)
    read = 0
    for lines in lines_of(chunks):
        numbers: Sequence[int] = range(read + 1, read + 1 + len(lines))
        read += len(lines)
        if any(map(str.isspace, lines)):
            numbers = [number for number, line in zip(numbers, lines, strict=True) if not line.isspace()]
            lines = [line for line in lines if not line.isspace()]
        documents, faults = codec.decode_all([line.encode(errors="surrogateescape") for line in lines])
        if faults:
            first = min(faults)
            raise BadInput(f"row {numbers[first]}: {faults[first]}; each line must be one JSON object")
        if documents:
            yield block_of(numbers, documents)


def _read_values(chunks: Iterator[str]) -> Iterator[Block]:
    """Objects in any layout, in lists or one after another."""
    decode = json.JSONDecoder(strict=False).raw_decode
    text, read, in_list, fault = "", 0, False, ""
    for chunk in chunks:
        text += chunk
        at = 0
        documents: list[Document] = []
        while (at := _BETWEEN_VALUES.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            if text[at] == ("]" if in_list else "["):
                at, in_list = at + 1, not in_list
                continue
            place = f"row {read + len(documents) + 1}"
            try:
                document, at = decode(text, at)
            except json.JSONDecodeError as error:
                # Most likely the object goes on in the next chunk.
                fault = f"{place}: {syntax_fault(error)}"
                break
            except RecursionError:
                raise BadInput(f"{place}: {TOO_DEEP}") from None
            except ValueError:
                raise BadInput(f"{place}: it holds a number with too many digits") from None
            if not isinstance(document, dict):
                raise BadInput(f"{place}: expected a JSON object, not {kind_of(document)}")
            documents.append(document)
        for first in range(0, len(documents), BATCH_ROWS):
            batch = documents[first : first + BATCH_ROWS]
            yield block_of(range(read + 1, read + 1 + len(batch)), batch)
            read += len(batch)
        text = text[at:]
        if len(text) > MAX_ROW_CHARS:
            raise BadInput(f"{fault}, or the row is over the limit of {MAX_ROW_CHARS} characters")
    if text:
        raise BadInput(fault)
    if in_list:
        raise BadInput(f"the file is cut short: after row {read}, its list is not closed")
