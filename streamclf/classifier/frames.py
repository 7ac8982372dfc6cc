"""Turns the lists, arrays, series and data frames that callers have into items, labels and ids."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamclf.cells import INDEX_COLUMN, as_text, count_words, is_missing, is_prose, text_column
from streamclf.errors import BadInput
from streamclf.examples import TextWithMetadata
from streamclf.kernels.jit import Array

# As in a file, these columns are not part of an item.
_RESERVED = ("id", "label", "labels")


@dataclass(frozen=True)
class Frame:
    """The cells of a data frame, by the name of their column."""

    columns: dict[str, list[Any]]
    n_rows: int

    @classmethod
    def of(cls, values: Any) -> "Frame | None":
        """Return the cells of a pandas data frame, or None for anything else."""
        if isinstance(values, Frame):
            return values
        if not hasattr(values, "columns"):
            return None
        if len(set(map(str, values.columns))) < len(values.columns):
            raise BadInput("two columns of the data frame have the same name")
        return cls({str(name): listed(values[name], "a column") for name in values.columns}, len(values))

    def without(self, names: Iterable[str]) -> "Frame":
        unwanted = set(names)
        return Frame({name: c for name, c in self.columns.items() if name not in unwanted}, self.n_rows)

    def records(self) -> list[dict[str, Any]]:
        """Return each row's features. An empty cell is None or NaN."""
        columns = [_with_plain_gaps(cells) for cells in self.columns.values()]
        rows = zip(*columns, strict=True) if columns else [()] * self.n_rows
        return [dict(zip(self.columns, row, strict=True)) for row in rows]


class FrameReader:
    """Finds the text in a data frame, as the file readers do in a table. The Classifier's lock guards it.

    A few rows say little about a column. So it keeps to the reading that the learned examples had.
    """

    def __init__(self, takes_text: bool) -> None:
        self.has_text: bool | None = None if takes_text else False
        self.text_name: str | None = None

    def read(self, values: Any, labels: Any = None, features: Any = None) -> tuple[list[Any], str | None]:
        """Return the items, and the name of the column that was their text. Nothing is remembered."""
        if type(values) is list and features is None:
            return values, None
        name, metadata = None, []
        if (frame := Frame.of(values)) is None:
            items = _restored_texts(single_column(values, "items"))
        else:
            frame = _item_columns(frame, labels)
            if not frame.columns and frame.n_rows:
                raise BadInput("the data frame has no column besides the id and the label")
            if (name := self._find_text(frame)) is None:
                items = frame.records()
            else:
                items, others = _restored_texts(frame.columns[name], is_text=True), frame.without([name])
                metadata = [others.columns["features"]] if _has_records(others, "features") else []
                others = others.without(["features"] * len(metadata))
                metadata += [others.records()] if others.columns else []
        if features is not None:
            if (frame := Frame.of(features)) is not None:
                features = _item_columns(frame, labels).without(filter(None, [name]))
            metadata.append(listed(features, "features"))
        for records in metadata:
            items = _with_features(items, records)
        return items, name

    def remember(self, items: list[Any], text_name: str | None) -> None:
        """Note that these items are learned, and which column was their text."""
        if items and not self.has_text:
            self.has_text = not all(map(dict.__instancecheck__, items))
        self.text_name = self.text_name or text_name

    def state(self) -> dict[str, Array]:
        return {"reading": np.frombuffer(json.dumps([self.has_text, self.text_name]).encode(), np.uint8)}

    def restore(self, state: Mapping[str, Array]) -> None:
        self.has_text, self.text_name = json.loads(state["reading"].tobytes())

    def _find_text(self, frame: Frame) -> str | None:
        columns = frame.columns
        if self.has_text is False or not frame.n_rows:
            return None
        if self.text_name in columns:
            return self.text_name
        if (name := text_column(columns)) is not None:
            return str(name)
        worded = [name for name, cells in columns.items() if any(map(_has_words, cells))]
        if len(columns) == 1 and (worded or self.has_text):
            return next(iter(columns))
        if self.has_text and not self.text_name and len(worded) == 1:
            return worded[0]
        if self.has_text or any(is_prose(columns[name]) for name in worded):
            raise BadInput(
                f"it is not plain which of the columns {', '.join(map(repr, list(columns)[:12]))} is the "
                f"text; name it {self.text_name or 'text'!r}, or for features alone pass to_dict('records')"
            )
        return None


def listed(values: Iterable[Any], what: str) -> list[Any]:
    """Return any sequence, even NumPy's or pandas', as a list. A data frame gives a record for each row."""
    if type(values) is list:
        return values
    if (frame := Frame.of(values)) is not None:
        return frame.records()
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise BadInput(f"{what} must be a list, not {type(values).__name__}; put a single one in brackets")
    return list(values.tolist() if hasattr(values, "tolist") else values)


def single_column(values: Any, what: str) -> list[Any]:
    """Return the cells of a sequence, or of a data frame or an array that has one column."""
    if type(values) is list:
        return values
    if (frame := Frame.of(values)) is not None:
        if len(frame.columns) != 1:
            raise BadInput(f"{what} must be one column, not a data frame of {len(frame.columns)}")
        return next(iter(frame.columns.values()))
    return listed(values[:, 0] if getattr(values, "shape", ())[1:] == (1,) else values, what)


def _with_features(texts: list[Any], records: list[Any]) -> list[Any]:
    """Pair each text with its metadata, which may be missing. Only the shape is checked here."""
    if len(records) != len(texts):
        raise BadInput(f"there are {len(texts)} items but {len(records)} records of features")
    paired = []
    for index, (text, record) in enumerate(zip(texts, records, strict=True)):
        if not isinstance(record, Mapping):
            if not is_missing(record):
                raise BadInput(f"features[{index}] must be a dict or None, not {type(record).__name__}")
        elif isinstance(text, Mapping):
            raise BadInput(f"features go beside texts, but item {index} is a dict")
        elif isinstance(text, TextWithMetadata):
            text = TextWithMetadata(text.text, {**text.features, **record})
        elif isinstance(text, str) or is_missing(text):
            text = TextWithMetadata(as_text(text), dict(record))
        paired.append(text)
    return paired


def _item_columns(frame: Frame, labels: Any) -> Frame:
    """Leave out the ids and labels. A model that read its labels would score perfectly, and be useless."""
    label_names = map(str, getattr(labels, "columns", [getattr(labels, "name", None)]))
    return frame.without([*label_names, *filter(_is_reserved, frame.columns)])


def _has_records(frame: Frame, name: str) -> bool:
    return any(isinstance(cell, Mapping) for cell in frame.columns.get(name, ()))


def _is_reserved(name: str) -> bool:
    return name.strip().casefold() in _RESERVED or bool(INDEX_COLUMN.fullmatch(name))


def _has_words(cell: object) -> bool:
    return isinstance(cell, str) and count_words(cell) > 0


def _restored_texts(cells: list[Any], is_text: bool = False) -> list[Any]:
    """Where a column of texts has a number or a gap, put back the text that it was."""
    types = set(map(type, cells))
    return list(map(as_text, cells)) if types != {str} and (is_text or str in types) else cells


def _with_plain_gaps(cells: list[Any]) -> list[Any]:
    types = set(map(type, cells))
    if types <= {float, int, bool} or (types == {str} and all(cells)):
        return cells
    return [None if is_missing(cell) or (isinstance(cell, str) and not cell) else cell for cell in cells]
