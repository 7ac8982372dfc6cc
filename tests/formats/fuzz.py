"""A seeded fuzzer for the decoders of records and files.

    python -m tests.formats.fuzz TARGET --seconds 600

A case depends only on its target and number, so `--first N --cases 1` repeats one. A case fails if it
raises anything but BadInput, if it disturbs its neighbours in a batch, or if it gives something past a limit.
"""

import argparse
import faulthandler
import gzip
import io
import itertools
import json
import math
import sys
import tempfile
import time
import traceback
import zipfile
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from random import Random

from streamclf import limits
from streamclf.errors import BadInput
from streamclf.examples import TextWithMetadata, clean_label
from streamclf.formats.feedback import FeedbackDecoder
from streamclf.formats.files import ReadOptions, read_rows
from streamclf.formats.messages import MessageDecoder
from streamclf.formats.predictions import PredictionEncoder
from streamclf.formats.wire import waiting_for_schemas
from tests.formats import tables
from tests.formats.confluent import write_protobuf
from tests.formats.mutations import spoil_bytes, spoil_value
from tests.formats.records import (
    AVRO_TICKET,
    ChatLine,
    ListBatch,
    Ticket,
    avro_record,
    predictions_of,
    record_of,
    settings_of,
)
from tests.formats.registry import MockRegistry

HANG_SECONDS = 120
SLOW_CPU_SECONDS = 2

_TICKET = {"id": "t1", "text": "my café card", "label": "card", "retract": False, "extra": {"n": [1, 2.5]}}
# The settings, and a document that fits them.
_JSON_SHAPES = [
    ({}, _TICKET),
    ({}, {"id": 7, "features": {"a": 1.5, "b": "x", "c": True}, "labels": ["p", 2]}),
    (
        {"id_field": "@key", "text_field": "t.subject,t.notes.0"},
        {"t": {"subject": "s", "notes": ["n"]}, "label": 1},
    ),
    (
        {"id_field": "@key.pk", "envelope": "debezium"},
        {"schema": {}, "payload": {"op": "c", "after": _TICKET}},
    ),
    ({"id_field": "@header:id", "label_field": "extra.n.0"}, _TICKET),
]
_KEY = b'{"pk": 1}'
_TEXT_ROWS = [
    {"id": number, "text": text, "label": label}
    for number, (text, label) in enumerate([('a "b", c\nd', "x"), ("café", "y"), ("", "x"), ("12", None)])
]
_TABLES = [
    _TEXT_ROWS,
    [{"text": "one", "labels": '["a", "b"]'}, {"text": "two", "labels": "a;c"}],
    [{"size": 1.5, "colour": "red", "label": 1}, {"size": 2.0, "colour": "blue", "label": 2}],
]
_NESTED_ROWS = [{"id": "a", "features": {"x": 1.0}, "labels": ["p"], "t": {"body": "b"}}] * 2
_COLUMNS = [
    *[ReadOptions()] * 4,
    ReadOptions(id="id", text=["text", "label"], label_separator="|"),
    ReadOptions(text=["t.body"], encoding="cp1252"),
    ReadOptions(features=True),
    ReadOptions(encoding="utf-16"),
]


def check_example(id_, item, label):
    if isinstance(item, TextWithMetadata):
        assert item.text
        assert item.features
        check_example(id_, item.features, label)
        item = item.text
    assert id_ is None or (id_.encode() and len(id_) <= limits.MAX_ID_CHARS)
    assert label is None or clean_label(label) == label
    if isinstance(item, dict):
        assert all(type(value) is str or math.fabs(value) < 3.5e38 for value in item.values())
        json.dumps(item, ensure_ascii=False).encode()
    else:
        assert len(item.encode()) <= limits.MAX_TEXT_BYTES


def spoilt_json(random, document):
    if random.random() < 0.5:
        return json.dumps(spoil_value(random, document)).encode()
    return spoil_bytes(random, json.dumps(document, ensure_ascii=False).encode())


def spoilt_record(random, value):
    key, header = (spoil_bytes(random, part) if random.random() < 0.1 else part for part in (_KEY, b"h"))
    return record_of(value, key, [("id", header)])


class MessageCheck:
    def __init__(self, good, registry=None, **fields):
        output = {"passthrough": [] if fields.get("format") == "text" else ["extra", "opened", "parent"]}
        settings = settings_of(registry, input=fields, output=output)
        self.good = good
        self._neighbour = record_of(good, _KEY, [("id", b"h")])
        self._decoder = MessageDecoder(settings)
        self._encoder = PredictionEncoder(settings, "out")
        (self._item,) = self._decoder.decode(ListBatch([self._neighbour])).items

    @waiting_for_schemas()
    def __call__(self, record):
        found = self._decoder.decode(ListBatch([self._neighbour, record, self._neighbour]))
        assert len(found.rows) + len(found.bad) + found.skipped == 3
        assert found.rows[0] == 0
        assert found.rows[-1] == 2
        assert found.items[0] == found.items[-1] == self._item
        check_example(found.ids[1], found.items[1], found.labels.get(1))
        for _, reason in found.bad:
            assert len(reason.encode()) < 600
        "".join(self._decoder.fields_of(record)).encode()
        predictions = predictions_of(["a"] * len(found.ids), [0.5] * len(found.ids))
        published = self._encoder.encode(found.ids, predictions, model_version="v", passed=found.passed)
        assert [json.loads(value)["id"] for value in published] == found.ids


@contextmanager
def json_messages():
    checks = [MessageCheck(json.dumps(document).encode(), **fields) for fields, document in _JSON_SHAPES]
    checks.append(MessageCheck("plain café".encode(), format="text", id_field="@key"))

    def case(random):
        check = random.choice(checks)
        value = (
            spoil_bytes(random, check.good)
            if check is checks[-1]
            else spoilt_json(random, json.loads(check.good))
        )
        check(spoilt_record(random, value))

    yield case


@contextmanager
def feedback():
    shapes = [*_JSON_SHAPES, ({"format": "text"}, "label")]
    decoders = [(FeedbackDecoder(settings_of(feedback=fields)), document) for fields, document in shapes]

    def case(random):
        decoder, document = random.choice(decoders)
        for found in decoder.decode([spoilt_record(random, spoilt_json(random, document))])[0].values():
            check_example(found.id, found.item or "", found.label)

    yield case


def _avro_values(registry):
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    rich = avro_record(
        "Rich",
        id=["long", "string", "bytes", "double"],
        features={"type": "map", "values": ["null", "float", "string", "boolean", decimal]},
        labels={"type": "array", "items": {"type": "enum", "name": "Queue", "symbols": ["A", "B"]}},
        opened={"type": "long", "logicalType": "timestamp-micros"},
        extra={"type": "fixed", "name": "Hash", "size": 2},
        parent=["null", "Rich"],
    )
    record = {
        "id": 1,
        "features": {"a": 1.0, "b": "x"},
        "labels": ["B"],
        "opened": 5,
        "extra": b"ab",
        "parent": None,
    }
    return [
        registry.avro(AVRO_TICKET, {"id": "t1", "text": "my café card", "label": "card"}),
        registry.avro(rich, record | {"parent": record}),
    ]


def _protobuf_values(registry):
    rich = {
        "id": "t",
        "labels": ["a"],
        "opened": {"seconds": 5},
        "extra": {"k": [1, "v"]},
        "features": {"a": 1},
    }
    messages = [
        Ticket(id="t1", text="my café card", label="card"),
        Ticket(**rich, parent=rich),
        ChatLine(text="a"),
    ]
    return [write_protobuf(registry, message) for message in messages]


@contextmanager
def framed(format_, values_of):
    with MockRegistry() as registry:
        checks = [MessageCheck(value, registry, format=format_) for value in values_of(registry)]

        def case(random):
            check = random.choice(checks)
            # Mostly leave the schema's id alone, since each new one costs a request.
            kept = 5 if random.random() < 0.995 else 0
            check(record_of(check.good[:kept] + spoil_bytes(random, check.good[kept:])))

        yield case


def _spoilt_text(random, data):
    if random.random() < 0.05:
        return spoil_bytes(random, gzip.compress(data, mtime=0))
    if data.startswith(b'{"') and random.random() < 0.5:
        return b"\n".join(
            json.dumps(spoil_value(random, json.loads(line))).encode() for line in data.splitlines()
        )
    return spoil_bytes(random, data)


def _spoilt_zip(random, data):
    """Mostly spoil a member, since the checksums would catch the rest before any of it is parsed."""
    if random.random() < 0.1:
        return spoil_bytes(random, data)
    spoilt = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(spoilt, "w") as new:
        names = [name for name in old.namelist() if "theme" not in name and "docProps" not in name]
        victim = random.choice(names + ["xl/worksheets/sheet1.xml"] * 6)
        for name in names:
            new.writestr(name, spoil_bytes(random, old.read(name)) if name == victim else old.read(name))
    return spoilt.getvalue()


@contextmanager
def files(suffixes, spoil):
    samples = [(suffix, tables.WRITERS[suffix](rows)) for suffix in suffixes for rows in _TABLES]
    samples += [(s, tables.WRITERS[s](_NESTED_ROWS)) for s in suffixes if s in ("json", "jsonl", "parquet")]
    with tempfile.TemporaryDirectory() as folder:

        def case(random):
            suffix, data = random.choice(samples)
            path = Path(folder, f"case.{suffix}")
            path.unlink(missing_ok=True)
            path.write_bytes(spoil(random, data))
            labelled = random.random() < 0.6
            with suppress(BadInput):
                for rows in read_rows(path, random.choice(_COLUMNS), labelled=labelled, on_remark=str.encode):
                    labels = rows.labels if labelled else [None] * len(rows.numbers)
                    for example in zip(rows.ids, rows.items, labels, strict=True):
                        check_example(*example)

        yield case


TARGETS = {
    "messages": json_messages,
    "feedback": feedback,
    "avro": partial(framed, "avro", _avro_values),
    "protobuf": partial(framed, "protobuf", _protobuf_values),
    "csv": partial(files, ["csv", "tsv"], _spoilt_text),
    "json": partial(files, ["jsonl", "json"], _spoilt_text),
    "xlsx": partial(files, ["xlsx"], _spoilt_zip),
    "parquet": partial(files, ["parquet"], spoil_bytes),
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--cases", type=int)
    options = parser.parse_args()
    faulthandler.enable()
    failures, places, done = 0, set(), 0
    with TARGETS[options.target]() as case:
        deadline = time.monotonic() + options.seconds
        for number in itertools.islice(itertools.count(options.first), options.cases):
            if done % 100 == 0:
                if time.monotonic() > deadline:
                    break
                faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            started = time.process_time()
            try:
                case(Random(number))
                assert time.process_time() - started < SLOW_CPU_SECONDS, "too slow"
            except Exception as error:  # noqa: BLE001
                failures += 1
                place = (type(error), *traceback.extract_tb(error.__traceback__)[-1][:2])
                if place not in places:
                    places.add(place)
                    print(f"case {number}:", traceback.format_exc(limit=-3)[-1500:], flush=True)
            done += 1
    print(f"{options.target}: {done:,} cases, {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
