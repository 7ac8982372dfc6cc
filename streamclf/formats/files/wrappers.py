"""JSON whose rows lie within one object, as APIs and data frames write it."""

from collections.abc import Iterator
from typing import Any

from streamclf.errors import BadInput
from streamclf.formats.files.remarks import listed
from streamclf.formats.files.rows import ReadOptions, column_key
from streamclf.formats.paths import Document, parse_path

_MAX_DEPTH = 3


def unwrapped(document: Document, options: ReadOptions) -> list[Document] | None:
    """Return the rows within an object, or None if the object is itself a row.

    >>> unwrapped({"count": 1, "data": [{"text": "a"}]}, ReadOptions())
    [{'text': 'a'}]
    >>> unwrapped({"text": {"0": "a"}, "label": {"0": "x"}}, ReadOptions())
    [{'text': 'a', 'label': 'x'}]
    """
    if (rows := _frame_rows(document)) is not None:
        return rows
    wanted = {*options.wanted_names, "features", "annotations", "streamclf"} - {options.id_name}
    keys = {column_key(parse_path(name)[0]) for name in wanted}
    found = [value for name, value in document.items() if column_key(name) in keys]
    # A wrapper may have its own id, or list its classes under `labels`. It has no text or label of its own.
    texts = {column_key(parse_path(name)[0]) for name in options.wanted_texts}
    if not texts.isdisjoint(map(column_key, document)) or "annotations" in document:
        return None
    lists = dict(_lists_of_objects(document, "", 1))
    if options.sheet and lists:
        chosen = [rows for path, rows in lists.items() if column_key(path) == column_key(options.sheet)]
        if not chosen:
            raise BadInput(f"there is no list {options.sheet!r}, only {listed(list(lists))}")
        return chosen[0]
    fitting = [path for path, rows in lists.items() if not texts.isdisjoint(map(column_key, rows[0]))]
    if found and not (fitting and all(isinstance(value, list) for value in found)):
        return None
    fitting = fitting or [path for path in lists if column_key(path) not in keys]
    if len(fitting) > 1:
        raise BadInput(f"choose one of the lists {listed(fitting)} with --sheet")
    return lists[fitting[0]] if fitting else None


def _lists_of_objects(node: Document, prefix: str, depth: int) -> Iterator[tuple[str, list[Document]]]:
    for name, value in node.items():
        if isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
            yield prefix + name, value
        elif isinstance(value, dict) and depth < _MAX_DEPTH:
            yield from _lists_of_objects(value, f"{prefix}{name}.", depth + 1)


def _frame_rows(document: Document) -> list[Document] | None:
    """Return the rows of a data frame that pandas wrote by columns, by index or split."""
    names, data = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(data, list):
        is_split = all(isinstance(row, list) and len(row) == len(names) for row in data)
        return [dict(zip(map(str, names), row, strict=True)) for row in data] if is_split else None
    values: list[Any] = list(document.values())
    if not values or not all(isinstance(value, dict) and value for value in values):
        return None
    if all(map(str.isdigit, document)):
        return values
    index = values[0].keys()
    if all(map(str.isdigit, index)) and all(value.keys() == index for value in values):
        return [{name: column[row] for name, column in document.items()} for row in index]
    return None
