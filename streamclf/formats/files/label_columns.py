"""Takes each row's labels from the columns that hold them."""

import re
from collections.abc import Sequence

from streamclf.cells import NULL_SPELLINGS
from streamclf.errors import BadInput
from streamclf.formats.columns import RowErrors, clean_distinct, clean_each
from streamclf.formats.files.cell_parsing import without_point
from streamclf.formats.files.label_forms import RawLabel, parse_list, raw_label
from streamclf.formats.files.remarks import Remarks
from streamclf.formats.files.rows import RawRows, ReadOptions, column_key
from streamclf.formats.paths import Column, coalesce

# spaCy, Prodigy and Label Studio keep the labels under these names.
_TOOLS_COLUMNS = ("accept", "cats", "annotations")
_FLAGS = dict.fromkeys(("1", "true", "yes", "x"), True) | dict.fromkeys(("0", "false", "no"), False)
_ANSWERS = ("accept", "reject", "ignore")
_PLURAL = re.compile(r"s\W*$", re.IGNORECASE)


class LabelColumns:
    """Reads one file's label cells. The thread that reads the file uses it."""

    def __init__(self, options: ReadOptions, remarks: Remarks) -> None:
        self._options = options
        self._remarks = remarks
        # These are the columns in use. In JSON, they may come only with a later batch.
        self.names: Sequence[str] = ()
        self._are_flags: bool | None = None

    def choose(self, raw: RawRows) -> None:
        """Settle on the columns that were named, or else on the first usual ones that the file has."""
        if self.names:
            return
        options = self._options
        choices = [options.label_names]
        if not options.label:
            choices = [*([name] for name in options.configured.labels), *choices]
            choices += [[name] for name in _TOOLS_COLUMNS if _holds_lists(raw, name)]
        self.names = next((names for names in choices if any(self.has(raw, name) for name in names)), ())

    def has(self, raw: RawRows, name: str) -> bool:
        return bool(self._columns(raw, name))

    def read(self, raw: RawRows, errors: RowErrors) -> Column:
        """Return a `RawLabel` for each row."""
        several = len(self.names) > 1 and bool(self._options.label)
        found = {name: self._columns(raw, name) for name in self.names}
        columns = [(name, self._parsed(raw, name, cells, errors)) for name in found for cells in found[name]]
        labels: Column = [None] * len(raw.numbers)
        if several and columns and self._hold_flags([cells for _, cells in columns]):
            labels = self._flagged(columns, errors)
        elif columns and (several or any(len(repeats) > 1 for repeats in found.values())):
            labels = list(map(_union, *(cells for _, cells in columns)))
        else:
            for _, cells in columns:
                labels = coalesce(labels, cells)
        return self._accepted(raw, labels)

    def _columns(self, raw: RawRows, name: str) -> list[Column]:
        """Return the columns under a name. A tracker repeats a column such as Labels for each value."""
        if raw.repeated and _PLURAL.search(name):
            return raw.repeated(name)
        cells = raw.column(name)
        return [] if cells is None else [cells]

    def _parsed(self, raw: RawRows, name: str, cells: Column, errors: RowErrors) -> Column:
        location = f"column {name!r}"
        if raw.is_verbatim:
            return clean_distinct(
                _parse_value if column_key(name) == "labels" else raw_label, cells, location, errors
            )
        if not raw.is_table:
            if column_key(name) == "annotations":
                # A task that nobody has annotated has no label, which differs from having none of them.
                cells = [cell or None for cell in cells]
            parse = raw_label if self._options.literal_labels else _parse_value
            return clean_distinct(parse, cells, location, errors)
        if self._options.literal_labels:
            return [cell or None for cell in cells]
        for null in sorted(NULL_SPELLINGS.intersection(cells) - {""}):
            self._remarks.count(
                f"{null!r} is read as no label in {{rows}}; if it is a class, pass --literal-labels",
                [number for number, cell in zip(raw.numbers, cells, strict=True) if cell == null],
            )
        return clean_distinct(_parse_cell, cells, location, errors)

    def _hold_flags(self, columns: list[Column]) -> bool:
        if self._are_flags is None and any(map(any, columns)):
            self._are_flags = all(_flag(cell) is not None for cells in columns for cell in cells if cell)
        return bool(self._are_flags)

    def _flagged(self, columns: list[tuple[str, Column]], errors: RowErrors) -> Column:
        """Return the names of the columns that are set. A row with only empty cells has no label."""
        flags = [clean_each(_required_flag, cells, f"column {name!r}", errors) for name, cells in columns]
        names = [name for name, _ in columns]
        return [
            None if row.count(None) == len(row) else tuple(n for n, on in zip(names, row, strict=True) if on)
            for row in zip(*flags, strict=True)
        ]

    def _accepted(self, raw: RawRows, labels: Column) -> Column:
        """Drop the labels that were turned down in Prodigy, which keeps them beside the answer."""
        answers = None if raw.is_table or "answer" in self.names else raw.column("answer")
        if not answers or not all(answer is None or answer in _ANSWERS for answer in answers):
            return labels
        declined = [answer in _ANSWERS[1:] for answer in answers]
        self._remarks.count(
            "an answer of reject or ignore is read as no label in {rows}",
            [number for number, is_declined in zip(raw.numbers, declined, strict=True) if is_declined],
        )
        return [None if is_declined else label for label, is_declined in zip(labels, declined, strict=True)]


def flag_columns(raw: RawRows) -> list[str]:
    """Return the columns of 0 and 1, each of which may stand for a class."""

    def holds_flags(cells: Column) -> bool:
        return {without_point(str(cell)) for cell in cells[:100]} <= {"0", "1"}

    return [name for name, cells in raw.readable_columns(raw.names[:200]).items() if holds_flags(cells)]


def _holds_lists(raw: RawRows, name: str) -> bool:
    cells = None if raw.is_table else raw.column(name)
    return any(isinstance(cell, list | dict) for cell in cells or ())


def _parse_cell(cell: str) -> RawLabel:
    return None if cell in NULL_SPELLINGS else parse_list(without_point(cell))


def _parse_value(cell: object) -> RawLabel:
    label = raw_label(cell)
    # A list that went through a table on its way to JSON or Parquet is text by now.
    return parse_list(label) if isinstance(label, str) and label[-1] in "]})" else label


def _flag(cell: RawLabel) -> bool | None:
    return _FLAGS.get(cell.lower()) if isinstance(cell, str) else None


def _required_flag(cell: RawLabel) -> bool:
    if (flag := _flag(cell)) is None:
        raise BadInput("expected 0 or 1, as in the rows above")
    return flag


def _union(*labels: RawLabel) -> RawLabel:
    if labels.count(None) == len(labels):
        return None
    return tuple(name for label in labels for name in ((label,) if isinstance(label, str) else label or ()))
