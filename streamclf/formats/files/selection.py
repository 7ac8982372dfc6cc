"""Takes the ids, the items and the labels from a file's columns, whatever its format."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from streamclf.errors import BadInput
from streamclf.formats import columns
from streamclf.formats.columns import RowErrors, clean_each
from streamclf.formats.files.attributes import are_attributes, features_of
from streamclf.formats.files.cell_parsing import parse_id, parse_label, parse_object
from streamclf.formats.files.rows import RawRows, ReadOptions, Rows, column_key
from streamclf.formats.paths import Column, all_null, coalesce

# A batch of full rows has far fewer cells than this.
_MAX_CELLS = 2_000_000
_MOST_WORDS_IN_A_NAME = 3
# pandas saves its index under these names.
_INDEX_COLUMN = re.compile(r"Unnamed: \d+|__index_level_\d+__")


class ColumnSelector:
    """Turns one file's raw rows into cleaned rows. The thread that reads the file uses it."""

    def __init__(self, options: ReadOptions, labelled: bool, remark: Callable[[str], object]) -> None:
        self._options = options
        self._labelled = labelled
        self._remark = remark
        self._as_features = options.features
        self._started = False
        # This maps each column not yet seen to its flag. In JSON, any later row may bring the column.
        self._unseen: dict[str, str] = {}
        if labelled:
            self._unseen[options.label_names[0]] = "--label-column"
        if options.id:
            self._unseen[options.id] = "--id-column"
        self._unseen.update(dict.fromkeys(options.text, "--text-column"))
        self._names: Sequence[str] = ()

    def rows_of(self, raw: RawRows) -> Rows:
        self._names = self._names or raw.names
        errors: RowErrors = {}
        labels = self._labels(raw, errors) if self._labelled else []
        ids = self._ids(raw, errors)
        texts = self._texts(raw)
        if raw.is_table:
            if self._unseen and self._lacks_text(raw):
                self._unseen["text"] = "--text-column"
            self.finish()
        _raise_first(raw.numbers, errors)

        rows: Sequence[int] = range(len(raw.numbers))
        if None in labels:
            rows = [index for index in rows if labels[index] is not None]
        numbers = _take(rows, list(raw.numbers))
        items = self._items(raw, texts, rows, errors) if rows else []
        _raise_first(numbers, errors)
        labels, guessed = labels and _take(rows, labels), _guessed(raw, rows)
        return Rows(_take(rows, ids), items, labels, numbers, len(ids) - len(rows), guessed)

    def finish(self) -> None:
        """Refuse a file that had rows, but never had a column that was asked for."""
        if self._names and self._unseen:
            (name, flag), *others = self._unseen.items()
            also = "".join(f", and the one for {other!r} with {its_flag}" for other, its_flag in others)
            raise BadInput(self._no_column(name, f"name the right one with {flag}{also}"))

    def _lacks_text(self, raw: RawRows) -> bool:
        """Return whether there is neither a text column nor anything to read in its place."""
        if self._options.text or self._as_features or {"text", "features"} & set(map(column_key, raw.names)):
            return False
        return not are_attributes(self._attributes(raw))

    def _column(self, raw: RawRows, name: str) -> Column | None:
        cells = raw.column(name)
        if cells is not None:
            self._unseen.pop(name, None)
        return cells

    def _ids(self, raw: RawRows, errors: RowErrors) -> Column:
        name = self._options.id_name
        cells = self._column(raw, name)
        if cells is None:
            return [None] * len(raw.numbers)
        if raw.is_table:
            cells = clean_each(parse_id, cells, f"column {name!r}", errors)
        ids = columns.clean_ids(cells, f"column {name!r}", errors)
        self._check_encoding(ids, f"column {name!r}", errors)
        return ids

    def _labels(self, raw: RawRows, errors: RowErrors) -> Column:
        labels: Column = [None] * len(raw.numbers)
        for name in self._options.label_names:
            if (cells := raw.column(name)) is None:
                continue
            self._unseen.pop(self._options.label_names[0], None)
            location = f"column {name!r}"
            self._check_encoding(cells, location, errors)
            if not raw.is_table and bool in set(map(type, cells)):
                cells = [str(cell).lower() if type(cell) is bool else cell for cell in cells]
            if raw.is_table or self._options.label_separator:
                cells = clean_each(partial(_parse_labels, self._separator_in(name)), cells, location, errors)
            labels = coalesce(labels, columns.clean_labels(cells, location, errors))
        return labels

    def _separator_in(self, name: str) -> str:
        if self._options.label_separator:
            return re.escape(self._options.label_separator)
        return "[,;|]" if column_key(name) == "labels" else ""

    def _texts(self, raw: RawRows) -> dict[str, Column]:
        found = {name: self._column(raw, name) for name in self._options.text_names}
        return {f"column {name!r}": cells for name, cells in found.items() if cells is not None}

    def _items(
        self, raw: RawRows, texts: dict[str, Column], rows: Sequence[int], errors: RowErrors
    ) -> Column:
        nested = None if self._options.text else raw.column("features")
        if not self._started and not self._as_features and not texts and nested is None:
            self._fall_back_on_features(raw)
        self._started = True
        if self._as_features:
            attributes = {name: _take(rows, cells) for name, cells in self._attributes(raw).items()}
            if not attributes:
                raise BadInput("there is no column for features, besides the id and the label")
            return columns.clean_features(
                features_of(attributes, raw.is_table, errors), "its features", errors
            )

        texts = {location: _as_text(_take(rows, cells)) for location, cells in texts.items()}
        for location, cells in texts.items():
            self._check_encoding(cells, location, errors)
        items: Column = columns.clean_texts(texts, errors) if texts else [None] * len(rows)
        columns.limit_texts(items, " and ".join(texts), errors)
        if nested is not None and not all(items):
            location, pairs = "column 'features'", zip(items, _take(rows, nested), strict=True)
            cells = [None if text or cell == "" else cell for text, cell in pairs]
            cells = clean_each(parse_object, cells, location, errors) if raw.is_table else cells
            items = coalesce(columns.clean_features(cells, location, errors), items)
        if None in items:
            name = self._options.text_names[0]
            errors.setdefault(
                items.index(None), f'column {name!r}: it is missing; write "" for an empty text'
            )
        return items

    def _fall_back_on_features(self, raw: RawRows) -> None:
        attributes = self._attributes(raw)
        if self._options.text or not are_attributes(attributes):
            fix = "name the right one with --text-column"
            if not self._options.text and len(attributes) > 1:
                fix += ", or pass --features to read the columns as structured features"
            raise BadInput(self._no_column(self._options.text_names[0], fix))
        self._as_features = True
        self._remark(f"there is no text column, so these are read as features: {_listed(list(attributes))}")

    def _attributes(self, raw: RawRows) -> dict[str, Column]:
        taken = {column_key(name) for name in (self._options.id_name, *self._options.label_names)}
        names = [n for n in raw.names if column_key(n) not in taken and not _INDEX_COLUMN.fullmatch(n)]
        if len(names) * len(raw.numbers) > _MAX_CELLS:
            raise BadInput('the rows share too few columns to be a table; put each one\'s under "features"')
        return {name: raw.column(name) or [] for name in names}

    def _check_encoding(self, cells: Column, location: str, errors: RowErrors) -> None:
        if _has_surrogates("".join([cell for cell in cells if type(cell) is str])):
            index = next(i for i, cell in enumerate(cells) if type(cell) is str and _has_surrogates(cell))
            errors.setdefault(index, f"{location}: {self._wrong_encoding()}")

    def _wrong_encoding(self) -> str:
        return f"it is not valid {self._options.encoding}; name the file's encoding, as in --encoding cp1252"

    def _no_column(self, name: str, fix: str) -> str:
        if _has_surrogates("".join(self._names)):
            return f"there is no column {name!r} in the header, and {self._wrong_encoding()}"
        if any(len(cell.split()) > _MOST_WORDS_IN_A_NAME for cell in self._names):
            fix = f"if the file has no header, add one, or else {fix}"
        return f"there is no column {name!r}, only {_listed(self._names)}; {fix}"


def _guessed(raw: RawRows, rows: Sequence[int]) -> list[bool] | None:
    """Flag the promoted rows of an export, whose stamps start with 0. Other files give None."""
    stamps = None if raw.is_table else raw.column("streamclf.stamp")
    if not stamps or not any(stamps):
        return None
    return [isinstance(stamp, list) and stamp[:1] == [0] for stamp in _take(rows, stamps)]


def _raise_first(numbers: Sequence[int], errors: RowErrors) -> None:
    if errors:
        first = min(errors)
        raise BadInput(f"row {numbers[first]}, {errors[first]}")


def _take(rows: Sequence[int], cells: Column) -> Column:
    return cells if len(rows) == len(cells) else [cells[index] for index in rows]


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(repr(name[:40]) for name in names[:12]) + more


def _has_surrogates(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return True
    return False


def _as_text(cells: Column) -> Column:
    """Restore texts that a data frame turned into numbers, or into NaN if they were empty."""
    if all_null(cells) or not {int, float} & set(map(type, cells)):
        return cells
    return [(str(cell) if cell == cell else "") if type(cell) in (int, float) else cell for cell in cells]


def _parse_labels(separator: str, cell: object) -> object:
    return parse_label(cell, separator) if isinstance(cell, str) else cell
