"""Field paths, followed through a whole batch of documents at once."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice, repeat
from operator import attrgetter
from typing import Any

import msgspec

FieldPath = tuple[str, ...]
Document = dict[str, Any]
# One value for each record of a batch, None where it has none.
Cells = list[Any]
# The fields that are wanted of a document. None stands for all of a value.
Wanted = dict[str, "Wanted | None"]

_MAX_LISTED = 40
_NOT_IN_A_STRUCT = re.compile(r'["\\\x00-\x1f]')


class Shaped(msgspec.Struct, gc=False):
    """Stands for a document, with only its wanted fields. It is quicker to make and to read than a dict."""


def shape_of(wanted: Wanted) -> Any:
    """
    >>> follow([msgspec.json.decode('{"a b": 1, "c": 2}', type=shape_of({"a b": None}))], ("a b",))
    [1]
    """
    if any(map(_NOT_IN_A_STRUCT.search, wanted)):
        return dict
    fields: list[Any] = [
        (_slot(name), Any if below is None else shape_of(below) | None, None)
        for name, below in wanted.items()
    ]
    names = {_slot(name): name for name in wanted}
    return msgspec.defstruct("Shape", fields, bases=(Shaped,), rename=names)


def parse_path(path: str) -> FieldPath:
    r"""
    >>> parse_path(r"ticket.app\.name")
    ('ticket', 'app.name')
    """
    return tuple(name.replace("\\.", ".") for name in re.split(r"(?<!\\)\.", path))


def wanted_by(paths: Iterable[FieldPath]) -> Wanted:
    """
    >>> wanted_by([("a", "b"), ("a", "c"), ("d",), ("d", "e"), ("f", "0")])
    {'a': {'b': None, 'c': None}, 'd': None, 'f': None}
    """
    rests: dict[str, list[FieldPath]] = {}
    for path in paths:
        rests.setdefault(path[0], []).append(path[1:])
    return {
        name: wanted_by(below) if all(rest and not _is_index(rest[0]) for rest in below) else None
        for name, below in rests.items()
    }


def follow(nodes: Cells, path: FieldPath) -> Cells:
    """
    >>> follow([{"a": [{"b": 1}]}, {"a": "x"}, {}], ("a", "0", "b"))
    [1, None, None]
    """
    for name in path:
        try:
            if nodes and isinstance(nodes[0], Shaped):
                nodes = list(map(attrgetter(_slot(name)), nodes))
            else:
                nodes = list(map(dict.get, nodes, repeat(name)))
        except (TypeError, AttributeError):
            if is_empty(nodes):
                break
            nodes = [_child(node, name) for node in nodes]
    return nodes


def is_empty(cells: Cells) -> bool:
    return not cells or (cells[0] is None and cells.count(None) == len(cells))


def either(first: Cells, second: Cells) -> Cells:
    """The first's cells, with its gaps filled from the second."""
    if is_empty(first):
        return second
    if is_empty(second):
        return first
    return [other if cell is None else cell for cell, other in zip(first, second, strict=True)]


def paths_in(document: Document) -> list[str]:
    """The first few paths, as a setting would spell them.

    >>> paths_in({"id": 1, "ticket": {"body": "", "notes": [{"by": ""}]}})
    ['id', 'ticket.body', 'ticket.notes.0.by']
    """
    return [
        path[:100].encode(errors="replace").decode() for path in islice(_leaves(document, ""), _MAX_LISTED)
    ]


def _leaves(document: Document, prefix: str) -> Iterator[str]:
    for name, value in document.items():
        path = prefix + name.replace(".", "\\.")
        if isinstance(value, list) and value and isinstance(value[0], dict):
            path, value = f"{path}.0", value[0]
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{path}.")
        else:
            yield path


@cache
def _slot(name: str) -> str:
    return f"field_{name.encode().hex()}"


def _child(node: object, name: str) -> object:
    if isinstance(node, Shaped):
        return getattr(node, _slot(name), None)
    if isinstance(node, dict):
        return node.get(name)
    if isinstance(node, list) and _is_index(name) and int(name) < len(node):
        return node[int(name)]
    return None


def _is_index(name: str) -> bool:
    return name.isascii() and name.isdigit()
