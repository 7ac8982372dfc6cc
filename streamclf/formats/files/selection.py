"""Takes the ids, the items and the labels from a file's columns, whatever its format."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from streamclf.errors import BadInput
from streamclf.formats.cells import (
    Faults,
    clean_features,
    clean_ids,
    clean_labels,
    clean_texts,
    each,
    limit_texts,
)
from streamclf.formats.files.attributes import are_attributes, features_of
from streamclf.formats.files.rows import Block, Columns, Rows, loosely
from streamclf.formats.files.spelling import id_in, label_in, object_in
from streamclf.formats.paths import Cells, either, is_empty

# Far more than a block of full rows has.
_MAX_BLOCK_CELLS = 2_000_000
_MOST_WORDS_IN_A_NAME = 3
# What pandas calls its index when it saves it.
_INDEX_COLUMN = re.compile(r"Unnamed: \d+|__index_level_\d+__")


class Selection:
    def __init__(self, columns: Columns, labelled: bool, remark: Callable[[str], object]) -> None:
        self._columns = columns
        self._labelled = labelled
        self._remark = remark
        self._as_features = columns.features
        self._started = False
        # Each column that is still awaited, and its flag. In JSON, any later row may bring it.
        self._unseen: dict[str, str] = {}
        if labelled:
            self._unseen[columns.label_names[0]] = "--label-column"
        if columns.id:
            self._unseen[columns.id] = "--id-column"
        self._unseen.update(dict.fromkeys(columns.text, "--text-column"))
        self._names: Sequence[str] = ()

    def rows_of(self, block: Block) -> Rows:
        self._names = self._names or block.names
        faults: Faults = {}
        labels = self._labels(block, faults) if self._labelled else []
        ids = self._ids(block, faults)
        texts = self._texts(block)
        if block.is_table:
            if self._unseen and self._lacks_text(block):
                self._unseen["text"] = "--text-column"
            self.finish()
        _refuse_first(block.numbers, faults)

        rows: Sequence[int] = range(len(block.numbers))
        if None in labels:
            rows = [index for index in rows if labels[index] is not None]
        numbers = _only(rows, list(block.numbers))
        items = self._items(block, texts, rows, faults) if rows else []
        _refuse_first(numbers, faults)
        labels, guessed = labels and _only(rows, labels), _guessed(block, rows)
        return Rows(_only(rows, ids), items, labels, numbers, len(ids) - len(rows), guessed)

    def finish(self) -> None:
        """Refuse a file that had rows, but never a column that was asked for."""
        if self._names and self._unseen:
            (name, flag), *others = self._unseen.items()
            also = "".join(f", and the one for {other!r} with {its_flag}" for other, its_flag in others)
            raise BadInput(self._no_column(name, f"name the right one with {flag}{also}"))

    def _lacks_text(self, block: Block) -> bool:
        """Whether there is neither a column of the usual name nor anything to read in its place."""
        if self._columns.text or self._as_features or {"text", "features"} & set(map(loosely, block.names)):
            return False
        return not are_attributes(self._attributes(block))

    def _column(self, block: Block, name: str) -> Cells | None:
        cells = block.column(name)
        if cells is not None:
            self._unseen.pop(name, None)
        return cells

    def _ids(self, block: Block, faults: Faults) -> Cells:
        name = self._columns.id_name
        cells = self._column(block, name)
        if cells is None:
            return [None] * len(block.numbers)
        if block.is_table:
            cells = each(id_in, cells, f"column {name!r}", faults)
        ids = clean_ids(cells, f"column {name!r}", faults)
        self._check_encoding(ids, f"column {name!r}", faults)
        return ids

    def _labels(self, block: Block, faults: Faults) -> Cells:
        labels: Cells = [None] * len(block.numbers)
        for name in self._columns.label_names:
            if (cells := block.column(name)) is None:
                continue
            self._unseen.pop(self._columns.label_names[0], None)
            place = f"column {name!r}"
            self._check_encoding(cells, place, faults)
            if not block.is_table and bool in set(map(type, cells)):
                cells = [str(cell).lower() if type(cell) is bool else cell for cell in cells]
            if block.is_table or self._columns.label_separator:
                cells = each(partial(_labels_in, self._separator_in(name)), cells, place, faults)
            labels = either(labels, clean_labels(cells, place, faults))
        return labels

    def _separator_in(self, name: str) -> str:
        if self._columns.label_separator:
            return re.escape(self._columns.label_separator)
        return "[,;|]" if loosely(name) == "labels" else ""

    def _texts(self, block: Block) -> dict[str, Cells]:
        found = {name: self._column(block, name) for name in self._columns.text_names}
        return {f"column {name!r}": cells for name, cells in found.items() if cells is not None}

    def _items(self, block: Block, texts: dict[str, Cells], rows: Sequence[int], faults: Faults) -> Cells:
        nested = None if self._columns.text else block.column("features")
        if not self._started and not self._as_features and not texts and nested is None:
            self._fall_back_on_features(block)
        self._started = True
        if self._as_features:
            attributes = {name: _only(rows, cells) for name, cells in self._attributes(block).items()}
            if not attributes:
                raise BadInput("there is no column for features, besides the id and the label")
            return clean_features(features_of(attributes, block.is_table, faults), "its features", faults)

        texts = {place: _as_text(_only(rows, cells)) for place, cells in texts.items()}
        for place, cells in texts.items():
            self._check_encoding(cells, place, faults)
        items: Cells = clean_texts(texts, faults) if texts else [None] * len(rows)
        limit_texts(items, " and ".join(texts), faults)
        if nested is not None and not all(items):
            place, pairs = "column 'features'", zip(items, _only(rows, nested), strict=True)
            cells = [None if text or cell == "" else cell for text, cell in pairs]
            cells = each(object_in, cells, place, faults) if block.is_table else cells
            items = either(clean_features(cells, place, faults), items)
        if None in items:
            name = self._columns.text_names[0]
            faults.setdefault(
                items.index(None), f'column {name!r}: it is missing; write "" for an empty text'
            )
        return items

    def _fall_back_on_features(self, block: Block) -> None:
        attributes = self._attributes(block)
        if self._columns.text or not are_attributes(attributes):
            fix = "name the right one with --text-column"
            if not self._columns.text and len(attributes) > 1:
                fix += ", or pass --features to read the columns as structured features"
            raise BadInput(self._no_column(self._columns.text_names[0], fix))
        self._as_features = True
        self._remark(f"there is no text column, so these are read as features: {_listed(list(attributes))}")

    def _attributes(self, block: Block) -> dict[str, Cells]:
        taken = {loosely(name) for name in (self._columns.id_name, *self._columns.label_names)}
        names = [n for n in block.names if loosely(n) not in taken and not _INDEX_COLUMN.fullmatch(n)]
        if len(names) * len(block.numbers) > _MAX_BLOCK_CELLS:
            raise BadInput('the rows share too few columns to be a table; put each one\'s under "features"')
        return {name: block.column(name) or [] for name in names}

    def _check_encoding(self, cells: Cells, place: str, faults: Faults) -> None:
        if _is_garbled("".join([cell for cell in cells if type(cell) is str])):
            index = next(i for i, cell in enumerate(cells) if type(cell) is str and _is_garbled(cell))
            faults.setdefault(index, f"{place}: {self._wrong_encoding()}")

    def _wrong_encoding(self) -> str:
        return f"it is not valid {self._columns.encoding}; name the file's encoding, as in --encoding cp1252"

    def _no_column(self, name: str, fix: str) -> str:
        if _is_garbled("".join(self._names)):
            return f"there is no column {name!r} in the header, and {self._wrong_encoding()}"
        if any(len(cell.split()) > _MOST_WORDS_IN_A_NAME for cell in self._names):
            fix = f"if the file has no header, add one, or else {fix}"
        return f"there is no column {name!r}, only {_listed(self._names)}; {fix}"


def _guessed(block: Block, rows: Sequence[int]) -> list[bool] | None:
    """Flag the promoted rows of an export, whose stamps start with 0. Other files give None."""
    stamps = None if block.is_table else block.column("streamclf.stamp")
    if not stamps or not any(stamps):
        return None
    return [isinstance(stamp, list) and stamp[:1] == [0] for stamp in _only(rows, stamps)]


def _refuse_first(numbers: Sequence[int], faults: Faults) -> None:
    if faults:
        first = min(faults)
        raise BadInput(f"row {numbers[first]}, {faults[first]}")


def _only(rows: Sequence[int], cells: Cells) -> Cells:
    return cells if len(rows) == len(cells) else [cells[index] for index in rows]


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(repr(name[:40]) for name in names[:12]) + more


def _is_garbled(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return True
    return False


def _as_text(cells: Cells) -> Cells:
    """A data frame turns a text that is all digits into a number, and an empty one into NaN."""
    if is_empty(cells) or not {int, float} & set(map(type, cells)):
        return cells
    return [(str(cell) if cell == cell else "") if type(cell) in (int, float) else cell for cell in cells]


def _labels_in(separator: str, cell: object) -> object:
    return label_in(cell, separator) if isinstance(cell, str) else cell
