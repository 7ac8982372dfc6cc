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
    """Says how to read a file. Unnamed columns are id, text or features, and label or labels."""

    id: str | None = None
    text: Sequence[str] = ()
    label: str | None = None
    encoding: str = "utf-8"
    # Read every column but the id and the label as a structured feature.
    features: bool = False
    # This text stands between several labels in one cell.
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
    """Holds a batch of a file's cleaned rows, as columns."""

    ids: list[str | None]
    items: list[Item]
    # This is empty unless labels were asked for.
    labels: list[Label]
    # Rows are numbered from 1, as a spreadsheet shows them or by their lines of JSON Lines.
    numbers: list[int]
    # This many rows were left out since the previous batch, because they have no label.
    unlabelled: int
    # This flags an export's promoted rows, whose labels no person gave. It is None for other files.
    guessed: list[bool] | None = None

    def names(self) -> list[str]:
        """Return the ids. A row with none goes by its number, in a form that no numeric id has."""
        return [id_ or f"row-{number}" for id_, number in zip(self.ids, self.numbers, strict=True)]


class RawRows(NamedTuple):
    """Holds a batch of rows as the file has them."""

    numbers: Sequence[int]
    names: Sequence[str]
    # This returns the cells under a name or a nested path, or None if there is no such column.
    # A null is an empty cell, "". A cell is None only where its row lacks the column.
    column: Callable[[str], Column | None]
    # In a table all rows have the same columns, and every cell is text, even a number or a list.
    is_table: bool


@lru_cache(maxsize=65_536)
def column_key(name: str) -> str:
    """Return a key that is the same for all spellings of a column's name.

    >>> column_key(" Ticket  ID") == column_key("ticket_id")
    True
    """
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name)).casefold()


def batch_rows(row_bytes: float) -> int:
    """Return how many rows of this size make a batch."""
    return max(1, min(BATCH_ROWS, int(BATCH_BYTES / max(row_bytes, 1))))
