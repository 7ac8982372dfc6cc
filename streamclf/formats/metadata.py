"""Puts the metadata of records and rows beside their texts."""

from collections.abc import Mapping
from itertools import repeat
from typing import Any

import msgspec

from streamclf.errors import BadInput
from streamclf.examples import Features, Item, TextWithMetadata, clean_metadata
from streamclf.formats.columns import RowErrors
from streamclf.formats.paths import Column, all_null
from streamclf.limits import MAX_RECORD_BYTES

# Of several parts of a text, one is like a subject line if it has at most the first number of characters,
# and the others have at least the second, and more than it has.
_LONGEST_SUBJECT, _LEAST_BODY = 300, 200
# A text and its features cannot pass the limit together while each is shorter than this.
_SAFE_CHARS = MAX_RECORD_BYTES // 8


def with_metadata(
    texts: Column,
    parts: Mapping[str, Column],
    objects: Column,
    fields: Mapping[str, Column],
    errors: RowErrors,
) -> Column:
    """Return the texts, each with its metadata if it has any. What is not a text stays as it is.

    `parts` are the columns that the texts were joined from, `objects` has each record's features if they are
    a dict, and `fields` are the columns that were chosen as metadata.

    >>> with_metadata(["hi", "ho"], {}, [{"vip": True}, None], {"tier": ["gold", None]}, {})
    [TextWithMetadata(text='hi', features={'vip': 'true', 'tier': 'gold'}), 'ho']
    """
    if len(parts) > 1:
        fields = {name: _subjects(cells, texts) for name, cells in parts.items()} | dict(fields)
    fields = {name: cells for name, cells in fields.items() if not all_null(cells)}
    if not fields and all_null(objects):
        return texts
    items = []
    rows = zip(*fields.values(), strict=True) if fields else repeat(())
    for index, (text, given, row) in enumerate(zip(texts, objects, rows, strict=False)):
        if text and isinstance(text, str):
            record = {name: cell for name, cell in zip(fields, row, strict=True) if cell is not None}
            try:
                text = _paired(text, given | record if isinstance(given, dict) else record)
            except BadInput as error:
                errors.setdefault(index, f"its metadata: {error}")
        items.append(text)
    return items


def _subjects(cells: Column, texts: Column) -> Column:
    """Keep the cells that are short beside the rest of their text, in which they would be drowned."""
    return [
        cell
        if isinstance(cell, str)
        and isinstance(text, str)
        and len(cell) <= _LONGEST_SUBJECT
        and len(text) - len(cell) > max(len(cell), _LEAST_BODY)
        else None
        for cell, text in zip(cells, texts, strict=True)
    ]


def _paired(text: str, record: dict[str, Any]) -> Item:
    if not (features := clean_metadata(record)):
        return text
    item = TextWithMetadata(text, features)
    size = _json_bytes(features)
    if max(size, len(text)) > _SAFE_CHARS:
        # One subject line may come on top of the limit, since the record had it only once.
        size += len(text.encode(errors="replace")) - min(size - _json_bytes(item.beyond_text()), 4096)
        if size > MAX_RECORD_BYTES:
            raise BadInput(f"with the text it takes {size} bytes; the limit is {MAX_RECORD_BYTES}")
    return item


def _json_bytes(features: Features) -> int:
    try:
        return len(msgspec.json.encode(features))
    except UnicodeEncodeError:
        raise BadInput("it holds a lone surrogate, or bytes of another encoding") from None
