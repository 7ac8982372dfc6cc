"""What is asked of a file, what its format's reader finds, and what comes out."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from streamclf.batching import BATCH_BYTES
from streamclf.examples import Item, Label
from streamclf.formats.paths import Column

BATCH_ROWS = 2000


class ReadOptions(NamedTuple):
    """None and () stand for the usual names: id, text or features, and label or labels."""

    id: str | None = None
    text: Sequence[str] = ()
    label: str | None = None
    encoding: str = "utf-8"
    # Read every column but the id and the label as a structured feature.
    features: bool = False
    # What stands between several labels in one cell.
    label_separator: str | None = None
    sheet: str | None = None

    @property
    def id_name(self) -> str:
        return self.id or "id"

    @property
    def text_names(self) -> Sequence[str]:
        return self.text or ("text",)

    @property
    def label_names(self) -> Sequence[str]:
        return (self.label,) if self.label else ("label", "labels")


class Rows(NamedTuple):
    ids: list[str | None]
    items: list[Item]
    # Empty unless labels were asked for.
    labels: list[Label]
    # Where each is in the file, counted from 1: its row as a spreadsheet shows it, or its line of JSON Lines.
    numbers: list[int]
    # Rows that were left out since the previous batch, because they have no label.
    unlabelled: int
    # Whether each is a promoted row of an export, whose label no person gave. None if there is no such row.
    guessed: list[bool] | None = None

    def names(self) -> list[str]:
        """The ids. A row with none goes by its number, in a form that no numeric id has."""
        return [id_ or f"row-{number}" for id_, number in zip(self.ids, self.numbers, strict=True)]


class RawRows(NamedTuple):
    """Some rows as the file has them."""

    numbers: Sequence[int]
    names: Sequence[str]
    # The cells under a name, which may be a nested path, or None if there is no such column.
    # A null is an empty cell, "". A cell is None only where its row lacks the column.
    column: Callable[[str], Column | None]
    # In a table all rows have the same columns, and every cell is text, even a number or a list.
    is_table: bool


@lru_cache(maxsize=65_536)
def column_key(name: str) -> str:
    """Names with the same result are one column.

    >>> column_key(" Ticket  ID") == column_key("ticket_id")
    True
    """
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name)).casefold()


def batch_rows(row_bytes: float) -> int:
    """Wide rows come in smaller batches."""
    return max(1, min(BATCH_ROWS, int(BATCH_BYTES / max(row_bytes, 1))))
