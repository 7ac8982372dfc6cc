"""Finds the id, the item and the label in a batch of records, where the settings say that they are."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from streamclf.errors import BadInput
from streamclf.examples import Item, Label
from streamclf.formats.cells import Faults, clean_features, clean_ids, clean_labels, clean_texts, each
from streamclf.formats.extras import needs_extra
from streamclf.formats.paths import Cells, Document, Wanted, either, follow, is_empty, parse_path, wanted_by
from streamclf.formats.wire import Codec, TextCodec, utf8, waiting_for_schemas
from streamclf.formats.wire.json import JsonCodec
from streamclf.limits import MAX_RECORD_BYTES
from streamclf.settings.records import RecordSettings, RegistrySettings
from streamclf.transport.driver import RecordBatch
from streamclf.transport.protocol import Batch, Headers, Record

# Debezium's deletes, truncations and logical messages have no row.
_ROWLESS = ("d", "t", "m")


class DecodedSlice(NamedTuple):
    """Consecutive records of a batch, decoded. Indices count from the slice's first record."""

    # This is the index of that first record in the whole batch.
    start: int
    batch: Batch
    documents: Cells
    faults: Faults
    # Null values and Debezium deletes have no document.
    skipped: set[int]


class _BatchSlice:
    def __init__(self, batch: Batch, rows: slice) -> None:
        self._batch, self._rows = batch, rows
        self.keys, self.values = batch.keys[rows], batch.values[rows]

    def topics(self) -> list[str]:
        return self._batch.topics()[self._rows]

    def headers(self) -> list[Headers | None]:
        return self._batch.headers()[self._rows]

    def record(self, index: int) -> Record:
        return self._batch.record(self._rows.start + index)


class FieldMap:
    """Each method gives one cell for each record, and notes the records that it cannot use in `faults`."""

    def __init__(
        self,
        fields: RecordSettings,
        registry: RegistrySettings,
        plain: str,
        also: Iterable[str],
        unchecked: Iterable[str] = (),
    ) -> None:
        """`plain` is the field that a plain-text value stands for.

        `also` and `unchecked` are more paths for `column`. Text in `unchecked` may hold broken Unicode.
        """
        self._fields = fields
        self._registry = registry
        self._plain = plain
        default_text = fields.text_field == ("text",)
        self._features = fields.features_field or ("features" if default_text else None)
        self._texts = () if fields.features_field and default_text else fields.text_field
        self._labels = (fields.label_field,) if fields.label_field else ("label", "labels")
        self.item_fields = (*self._texts, *filter(None, [self._features]))

        self._id = fields.id_field
        if self._id.startswith("@key."):
            self._key_path = parse_path(self._id)[1:]
            in_key = wanted_by([self._key_path, ("payload", *self._key_path)])
            self._key_codec = self._codec_for(in_key, in_key, "key")
        # Labels are checked when they are cleaned, so that a bad one does not spoil its text.
        checked = (self._id, *self.item_fields, *also)
        self._paths = {name: parse_path(name) for name in (*checked, *self._labels, *unchecked)}
        self._codec = self._codec_for(self._in_value(self._paths), self._in_value(checked))

    def read(self, batch: Batch) -> Iterator[DecodedSlice]:
        """Decode a batch in slices, so that the documents in memory are bounded in bytes."""
        values: Cells = batch.values
        oversized: Faults = {}
        try:
            usable = max(map(len, values), default=0) <= MAX_RECORD_BYTES
        except TypeError:
            usable = False
        if not usable:
            values = [value or b"" for value in each(_within_limit, values, "value", oversized)]
        start = 0
        for documents, faults in self._codec.decode(values, batch.topics):
            rows = range(start, start + len(documents))
            part = batch if len(rows) == len(values) else _BatchSlice(batch, slice(rows.start, rows.stop))
            skipped: set[int] = set()
            if not usable:
                skipped = {index for index, value in enumerate(part.values) if value is None}
                faults |= {index - start: reason for index, reason in oversized.items() if index in rows}
            if self._fields.envelope == "debezium":
                changes = _unwrapped(documents)
                documents = follow(changes, ("after",))
                skipped.update(index for index, op in enumerate(follow(changes, ("op",))) if op in _ROWLESS)
            yield DecodedSlice(start, part, documents, faults, skipped)
            start = rows.stop

    def whole(self, record: Record) -> Document:
        """All of a value's fields, from where paths start. Empty if it does not decode."""
        with waiting_for_schemas():
            ((documents, _),) = self._whole_codec.decode([record.value or b""], RecordBatch([record]).topics)
        if self._fields.envelope == "debezium":
            (row,) = follow(_unwrapped(documents), ("after",))
            if isinstance(row, dict):
                return row
        return dict(documents[0])

    def all_ids(self, batch: Batch) -> list[str | None]:
        """Return each record's id, even where the rest of the record is bad."""
        return [id_ for part in self.read(batch) for id_ in self.ids(part.documents, part.batch, {})]

    def column(self, documents: Cells, name: str) -> Cells:
        return follow(documents, self._paths[name])

    def ids(self, documents: Cells, batch: Batch, faults: Faults) -> list[str | None]:
        place = self._id.removeprefix("@")
        if self._id == "@key":
            cells: Cells = each(utf8, batch.keys, place, faults)
        elif self._id == "@key:int":
            cells = each(_big_endian, batch.keys, "key", faults)
        elif self._id.startswith("@key."):
            return self._ids_in_keys(batch, place, faults)
        elif self._id.startswith("@header:"):
            name = self._id.removeprefix("@header:").lower()
            cells = each(utf8, [_header(headers, name) for headers in batch.headers()], place, faults)
        else:
            cells, place = self.column(documents, self._id), f"field {self._id}"
        return clean_ids(cells, place, faults)

    def items(self, documents: Cells, faults: Faults) -> list[Item | None]:
        """The text, or else the features."""
        columns = {f"field {name}": self.column(documents, name) for name in self._texts}
        texts: Cells = clean_texts(columns, faults) if columns else [None] * len(documents)
        if self._features is None or all(texts):
            return texts
        cells = self.column(documents, self._features)
        cells = [None if text else cell for text, cell in zip(texts, cells, strict=True)]
        return either(clean_features(cells, f"field {self._features}", faults), texts)

    def has_label_field(self, documents: Cells) -> bool:
        return not all(is_empty(self.column(documents, name)) for name in self._labels)

    def labels(self, documents: Cells, faults: Faults) -> list[Label | None]:
        one, *others = (
            clean_labels(self.column(documents, name), f"field {name}", faults) for name in self._labels
        )
        for several in others:
            if not is_empty(one) and not is_empty(several):
                for index, (label, labels) in enumerate(zip(one, several, strict=True)):
                    if label and labels:
                        faults.setdefault(index, "it has both label and labels; set label_field to one")
            one = either(one, several)
        return one

    def _ids_in_keys(self, batch: Batch, place: str, faults: Faults) -> list[str | None]:
        ids: list[str | None] = []
        for keys, key_faults in self._key_codec.decode([key or b"" for key in batch.keys], batch.topics):
            reasons = {index: f"key: {reason}" for index, reason in key_faults.items()}
            cells = either(follow(keys, self._key_path), follow(keys, ("payload", *self._key_path)))
            start = len(ids)
            ids += clean_ids(cells, place, reasons)
            for index, reason in reasons.items():
                if batch.keys[start + index] is not None:
                    faults.setdefault(start + index, reason)
        return ids

    def _in_value(self, names: Iterable[str]) -> Wanted:
        """Return where these fields are in a value, its envelope included."""
        paths = list(map(parse_path, names))
        if self._fields.envelope == "debezium":
            paths = [("op",), *(("after", *path) for path in paths)]
            paths += [("payload", *path) for path in paths]
        return wanted_by(paths)

    @cached_property
    def _whole_codec(self) -> Codec:
        return self._codec_for(None, None)

    def _codec_for(self, wanted: Wanted | None, checked: Wanted | None, part: str = "value") -> Codec:
        match self._fields.format:
            case "json":
                return JsonCodec(wanted, checked)
            case "text":
                return TextCodec(self._plain)
            case "avro":
                with needs_extra("avro", "Avro"):
                    from streamclf.formats.wire.avro import avro_codec
                return avro_codec(self._registry, part)
            case "protobuf":
                with needs_extra("protobuf", "Protobuf"):
                    from streamclf.formats.wire.protobuf import protobuf_codec
                return protobuf_codec(self._registry, wanted, part)


def _within_limit(value: bytes) -> bytes:
    if len(value) > MAX_RECORD_BYTES:
        raise BadInput(f"it has {len(value)} bytes; the limit is {MAX_RECORD_BYTES}")
    return value


def _unwrapped(documents: Cells) -> Cells:
    """Kafka Connect's JSON converter may wrap a value as {"schema": ..., "payload": value}."""
    return either(follow(documents, ("payload",)), documents)


def _big_endian(key: bytes) -> int:
    if len(key) not in (4, 8):
        raise BadInput(f"an integer key has 4 or 8 bytes, not {len(key)}")
    return int.from_bytes(key, signed=True)


def _header(headers: Headers | None, name: str) -> bytes | None:
    for key, value in reversed(headers or ()):
        if key.lower() == name:
            return value
    return None
