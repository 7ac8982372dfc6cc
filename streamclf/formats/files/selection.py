"""Takes the ids, the items and the labels from a file's columns, whatever its format."""

from collections.abc import Sequence
from typing import Any

from streamclf.cells import INDEX_COLUMN, SPREADSHEET_ERRORS, as_text, count_words, is_prose, text_column
from streamclf.errors import BadInput
from streamclf.formats import columns
from streamclf.formats.columns import RowErrors, clean_each
from streamclf.formats.files.attributes import are_attributes, features_of, is_number
from streamclf.formats.files.cell_parsing import parse_id, parse_object
from streamclf.formats.files.label_columns import LabelColumns, flag_columns
from streamclf.formats.files.remarks import Remarks, listed
from streamclf.formats.files.rows import PROMOTED, SOURCE_COLUMN, RawRows, ReadOptions, Rows, column_key
from streamclf.formats.files.table import HEAD_ROWS, looks_like_data
from streamclf.formats.metadata import with_metadata
from streamclf.formats.paths import Column, all_null, coalesce

# A batch of full rows has far fewer cells than this.
_MAX_CELLS = 2_000_000
# The text is looked for among this many columns.
_MAX_SEARCHED = 1000
# Label Studio and Elasticsearch keep a row's own fields under these names.
_CONTAINERS = ("data", "_source")
# pandas saves its index under these names.


class ColumnSelector:
    """Turns one file's raw rows into cleaned rows. The thread that reads the file uses it."""

    def __init__(self, options: ReadOptions, labelled: bool, remarks: Remarks) -> None:
        self._options = options
        self._labelled = labelled
        self._remarks = remarks
        self._label_columns = LabelColumns(options, remarks)
        self._as_features = options.features
        self._features_name = "features"
        self._started = False
        # This maps each column not yet seen to its flag. In JSON, any later row may bring the column.
        self._unseen: dict[str, str] = {}
        if labelled:
            names = options.label_names if options.label else ["label"]
            self._unseen.update(dict.fromkeys(names, "--label-column"))
        if options.id:
            self._unseen[options.id] = "--id-column"
        self._unseen.update(dict.fromkeys(options.text, "--text-column"))
        self._unseen.update(dict.fromkeys(options.metadata, "--feature-column"))
        # Errors describe the file by its first batch.
        self._first: RawRows | None = None
        self.is_verbatim = False

    @property
    def label_names(self) -> list[str]:
        """Return the label columns that were found, those of the first batch first."""
        present = set(map(column_key, self._first.names if self._first else ()))
        names = self._label_columns.names
        return [name for name in names if column_key(name) in present] or list(names)

    def rows_of(self, raw: RawRows) -> Rows:
        """Return the batch's rows. Their labels are raw, for `LabelScheme` to finish."""
        if self._first is None or not self._first.numbers:
            self._first, self.is_verbatim = raw, raw.is_verbatim
            self._apply_settings(raw)
        self._label_columns.choose(raw)
        if not self._started and raw.numbers:
            self._find_text(raw)
        errors: RowErrors = {}
        labels = self._labels(raw, errors) if self._labelled else []
        ids = self._ids(raw, errors)
        texts, metadata = self._texts(raw), self._metadata(raw)
        if raw.is_table and raw.numbers:
            if self._unseen and self._lacks_text(raw):
                self._unseen["text"] = "--text-column"
            self.finish()
        for index in sorted(errors):
            self._remarks.bad_row(f"row {raw.numbers[index]}, {errors[index]}")

        rows: Sequence[int] = range(len(raw.numbers))
        if errors or None in labels:
            rows = [index for index in rows if index not in errors and not (labels and labels[index] is None)]
        numbers, unlabelled = _take(rows, list(raw.numbers)), _unlabelled(raw, labels, errors)
        errors = {}
        items = self._items(raw, texts, rows, errors) if rows else []
        self._remark_on_lost_texts(numbers, items)
        if rows and not self._as_features:
            items = self._with_metadata(raw, items, metadata, rows, errors)
        batch = Rows(
            _take(rows, ids),
            list(items),
            _take(rows, labels) if labels else [],
            numbers,
            unlabelled,
            _guessed(raw, rows),
        )
        if names := self._options.extra:
            batch = batch._replace(extra=_extra_cells(raw, names, rows))
        return without_bad_rows(batch, errors, self._remarks)

    def finish(self) -> None:
        """Refuse a file that had rows, but never had a column that was asked for."""
        if self._first and self._first.names and self._unseen:
            (name, flag), *others = self._unseen.items()
            also = "".join(f", and the one for {other!r} with {its_flag}" for other, its_flag in others)
            if flag == "--label-column" and len(flags := flag_columns(self._first)) > 1:
                also += f"; if each of {listed(flags)} is a class, repeat --label-column for each"
            raise BadInput(self._no_column(self._first, name, f"name the right one with {flag}{also}"))

    def _apply_settings(self, raw: RawRows) -> None:
        """Take the fields that the settings name and the file has, where no flag names a column."""

        def has(name: str) -> bool:
            return raw.column(name) is not None

        options, configured = self._options, self._options.configured
        texts = next((names for names in configured.texts if any(map(has, names))), ())
        self._options = options._replace(
            id=options.id or next(filter(has, configured.ids), None),
            text=options.text or (() if options.features else texts),
        )
        self._features_name = next(filter(has, configured.features), "features")

    def _find_text(self, raw: RawRows) -> None:
        """Where no column has the text's name, take the only one of prose, and say so."""
        if self._options.text or self._as_features or self._has_item_column(raw):
            return
        if self._may_lack_header(raw) or self._goes_by_id(raw):
            return
        metadata = set(map(column_key, self._options.metadata))
        names = [name for name in self._other_names(raw) if column_key(name) not in metadata][:_MAX_SEARCHED]
        found = raw.readable_columns(names)
        for container in _CONTAINERS:
            inner = {name for cell in found.get(container, ()) if isinstance(cell, dict) for name in cell}
            found |= raw.readable_columns([f"{container}.{name}" for name in sorted(inner)[:_MAX_SEARCHED]])
        name = next((name for name in found if name in ("data.text", "_source.text")), None)
        name = name or text_column(found)
        if name is None and len(found) == 1 and any(map(_is_words, found[names[0]])):
            name = names[0]
        if name is None:
            return
        self._options = self._options._replace(text=[name])
        self._remarks.say(f"there is no column 'text', so {listed([name])} is read as the text")
        others = [other for other in names if other != name]
        if self._labelled and self._options.no_header and not self._options.label and len(others) == 1:
            self._label_columns.names = others

    def _goes_by_id(self, raw: RawRows) -> bool:
        return self._options.text_is_optional and raw.column(self._options.id_name) is not None

    def _has_item_column(self, raw: RawRows) -> bool:
        return "text" in map(column_key, raw.names) or raw.column(self._features_name) is not None

    def _may_lack_header(self, raw: RawRows) -> bool:
        if not raw.is_table or self._options.no_header:
            return False
        if not set(map(column_key, self._options.wanted_names)).isdisjoint(map(column_key, raw.names)):
            return False
        found = raw.readable_columns(raw.names[:_MAX_SEARCHED])
        rows = [
            [cell or "" for cell in row] for row in zip(*(c[:HEAD_ROWS] for c in found.values()), strict=True)
        ]
        # In a list of texts, nothing but its brevity marks the first line as a name.
        is_phrase = len(found) == 1 and count_words(raw.names[0]) > 1
        return is_phrase or any(map(is_number, found)) or looks_like_data(list(found), rows)

    def _lacks_text(self, raw: RawRows) -> bool:
        """Return whether there is neither a text column nor anything to read in its place."""
        if self._options.text or self._as_features or self._has_item_column(raw):
            return False
        return not self._goes_by_id(raw) and not are_attributes(raw.readable_columns(self._other_names(raw)))

    def _remark_on_lost_texts(self, numbers: list[int], items: Column) -> None:
        if self._labelled and not self._options.text_is_optional and "" in items:
            empty = [number for number, item in zip(numbers, items, strict=True) if item == ""]
            self._remarks.count("the text is empty in {rows}", empty)
        # The length is checked first, since hashing a long text takes time.
        short = [index for index, item in enumerate(items) if type(item) is str and len(item) < 10]
        lost = [index for index in short if items[index] in SPREADSHEET_ERRORS]
        self._remarks.count(
            "the text is a spreadsheet's error, such as #NAME?, in {rows}; "
            "a text that starts with =, + or - was taken for a formula",
            [numbers[index] for index in lost],
        )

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
        if raw.is_table and not raw.is_verbatim:
            cells = clean_each(parse_id, cells, f"column {name!r}", errors)
        ids = columns.clean_ids(cells, f"column {name!r}", errors)
        self._check_encoding(ids, f"column {name!r}", errors)
        return ids

    def _labels(self, raw: RawRows, errors: RowErrors) -> Column:
        names = self._label_columns.names
        for name in names if self._options.label else ["label"] * bool(names):
            if not self._options.label or self._label_columns.has(raw, name):
                self._unseen.pop(name, None)
        labels = self._label_columns.read(raw, errors)
        if _has_surrogates("".join(map("".join, set(labels) - {None}))):
            texts = [label and "".join(label) for label in labels]
            self._check_encoding(texts, f"column {listed(self.label_names[:1])}", errors)
        return labels

    def _texts(self, raw: RawRows) -> dict[str, Column]:
        found = {name: self._column(raw, name) for name in self._options.text_names}
        return {f"column {name!r}": cells for name, cells in found.items() if cells is not None}

    def _metadata(self, raw: RawRows) -> dict[str, Column]:
        names, labels = self._options.metadata, set(map(column_key, self._label_columns.names))
        if leaked := [name for name in names if column_key(name) in labels]:
            raise BadInput(f"{listed(leaked)} holds the label, so it cannot also be a --feature-column")
        names = names or [
            name for name in self._options.configured.metadata if column_key(name) not in labels
        ]
        return {name: cells for name in names if (cells := self._column(raw, name)) is not None}

    def _with_metadata(
        self, raw: RawRows, items: Column, metadata: dict[str, Column], rows: Sequence[int], errors: RowErrors
    ) -> Column:
        objects: Column = _take(rows, raw.column(self._features_name) or [None] * len(raw.numbers))
        if (raw.is_table or raw.is_verbatim) and not all_null(objects):
            cells: Column = [
                cell if isinstance(cell, str) and cell.startswith("{") else None for cell in objects
            ]
            objects = clean_each(parse_object, cells, f"column {self._features_name!r}", errors)
        names = self._options.text if len(self._options.text) > 1 else ()
        parts = {name: _take(rows, part) for name in names if (part := raw.column(name)) is not None}
        chosen = {name: _take(rows, cells) for name, cells in metadata.items()}
        return with_metadata(items, parts, objects, chosen, errors)

    def _items(
        self, raw: RawRows, texts: dict[str, Column], rows: Sequence[int], errors: RowErrors
    ) -> Column:
        is_default = self._features_name == "features"
        nested = None if self._options.text and is_default else raw.column(self._features_name)
        if (
            not self._started
            and not self._as_features
            and not texts
            and nested is None
            and not self._goes_by_id(raw)
        ):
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
            location, pairs = f"column {self._features_name!r}", zip(items, _take(rows, nested), strict=True)
            cells = [None if text or cell == "" else cell for text, cell in pairs]
            cells = (
                clean_each(parse_object, cells, location, errors)
                if raw.is_table or raw.is_verbatim
                else cells
            )
            items = coalesce(columns.clean_features(cells, location, errors), items)
        if self._goes_by_id(raw):
            return [item or "" for item in items]
        if None in items:
            name = self._options.text_names[0]
            for index in (index for index, item in enumerate(items) if item is None):
                errors.setdefault(index, f'column {name!r}: it is missing; write "" for an empty text')
        return items

    def _fall_back_on_features(self, raw: RawRows) -> None:
        attributes = self._attributes(raw)
        if self._options.text or not are_attributes(attributes):
            fix = "name the right one with --text-column"
            if not self._options.text and len(attributes) > 1:
                fix += ", or pass --features to read the columns as structured features"
            raise BadInput(self._no_column(raw, self._options.text_names[0], fix))
        self._as_features = True
        self._remarks.say(
            f"there is no text column, so these are read as features: {listed(list(attributes))}"
        )

    def _other_names(self, raw: RawRows) -> list[str]:
        """Return the names of the columns that are neither the id, nor a label, nor a data frame's index."""
        options = self._options
        taken = set(map(column_key, (options.id_name, *options.label_names, *self._label_columns.names)))
        return [n for n in raw.names if column_key(n) not in taken and not INDEX_COLUMN.fullmatch(n)]

    def _attributes(self, raw: RawRows) -> dict[str, Column]:
        names = self._options.metadata or self._other_names(raw)
        if len(names) * len(raw.numbers) > _MAX_CELLS:
            raise BadInput('the rows share too few columns to be a table; put each one\'s under "features"')
        return {name: raw.column(name) or [None] * len(raw.numbers) for name in names}

    def _check_encoding(self, cells: Column, location: str, errors: RowErrors) -> None:
        if _has_surrogates("".join([cell for cell in cells if type(cell) is str])):
            for index in (i for i, cell in enumerate(cells) if type(cell) is str and _has_surrogates(cell)):
                errors.setdefault(index, f"{location}: {self._wrong_encoding()}")

    def _wrong_encoding(self) -> str:
        return f"it is not valid {self._options.encoding}; name the file's encoding, as in --encoding cp1252"

    def _no_column(self, raw: RawRows, name: str, fix: str) -> str:
        if _has_surrogates("".join(raw.names)):
            return f"there is no column {name!r} in the header, and {self._wrong_encoding()}"
        if self._may_lack_header(raw):
            found = list(raw.readable_columns(raw.names[:_MAX_SEARCHED]).items())
            prose = [at for at, (first, cells) in enumerate(found, 1) if is_prose([first, *cells])] or [1]
            flags = (
                f"--no-header --text-column {prose[0]}"
                + f" --label-column {1 + (prose[0] == 1)}" * self._labelled
            )
            fix = f"if the file has no header, give the columns by position, as in {flags}, or else {fix}"
        return f"there is no column {name!r}, only {listed(raw.names)}; {fix}"


def without_bad_rows(rows: Rows, errors: RowErrors, remarks: Remarks) -> Rows:
    """Refuse the file for its first faulty row, or drop such rows if the user asked for that."""
    if not errors:
        return rows
    for index in sorted(errors):
        remarks.bad_row(f"row {rows.numbers[index]}, {errors[index]}")
    kept = [index for index in range(len(rows.numbers)) if index not in errors]
    return Rows._make(_take(kept, field) if field and isinstance(field, list) else field for field in rows)


def _unlabelled(raw: RawRows, labels: Column, errors: RowErrors) -> int:
    """Count the rows that lack a label. An export has such rows of its own, which nobody left unlabelled."""
    if None not in labels:
        return 0
    own = (None if raw.is_table else raw.column("streamclf")) or [None] * len(labels)
    return sum(
        label is None and not isinstance(own[index], dict) and index not in errors
        for index, label in enumerate(labels)
    )


def _guessed(raw: RawRows, rows: Sequence[int]) -> list[bool] | None:
    """Flag the promoted rows of an export, whose stamps start with 0. Other files give None."""
    if raw.is_verbatim and (sources := raw.column(SOURCE_COLUMN)):
        return [source == PROMOTED for source in _take(rows, sources)]
    stamps = None if raw.is_table else raw.column("streamclf.stamp")
    if not stamps or not any(stamps):
        return None
    return [isinstance(stamp, list) and stamp[:1] == [0] for stamp in _take(rows, stamps)]


def _extra_cells(raw: RawRows, names: Sequence[str], rows: Sequence[int]) -> list[dict[str, object]]:
    """An empty cell is left out, since a file cannot tell it from a null. So a rule on "" fits no row."""
    found = {name: cells for name in names if (cells := raw.column(name)) is not None}
    return [{name: cells[row] for name, cells in found.items() if cells[row] != ""} for row in rows]


def _take(rows: Sequence[int], cells: Column) -> list[Any]:
    return list(cells) if len(rows) == len(cells) else [cells[index] for index in rows]


def _is_words(cell: object) -> bool:
    return isinstance(cell, str) and (cell.isalpha() or count_words(cell) > 1)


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
    return [cell if cell is None or type(cell) is bool else as_text(cell) for cell in cells]
