import datetime
import json
import uuid
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaReference

from streamclf.formats.messages import MessageDecoder
from streamclf.formats.predictions import PredictionEncoder
from tests.formats.confluent import read_avro, write_avro
from tests.formats.records import (
    AVRO_TICKET,
    avro_record,
    feedback_of,
    messages_of,
    predictions_of,
    record_of,
    settings_of,
)

TICKET = {"id": "t1", "text": "café ☕", "label": None}


def test_reads_what_confluent_writes(registry):
    values = [write_avro(registry, AVRO_TICKET, TICKET | {"label": label}) for label in (None, "menu")]
    messages = messages_of(*values, registry=registry, format="avro")
    assert (messages.ids, messages.items, messages.labels) == (["t1"] * 2, ["café ☕"] * 2, {1: "menu"})
    assert feedback_of(values[1], registry, format="avro") == ("t1", "menu", "café ☕", None)


def test_versions_of_a_schema_mix_in_one_batch(registry):
    newer = avro_record("Ticket", priority="int", body=["null", "string"], id="long")
    values = [
        write_avro(registry, AVRO_TICKET, TICKET),
        write_avro(registry, newer, {"priority": 1, "body": "new", "id": 7}),
    ]
    registry.requests.clear()
    messages = messages_of(*values * 50, registry=registry, format="avro", text_field="text,body")
    assert (messages.ids, messages.items) == (["t1", "7"] * 50, ["café ☕", "new"] * 50)
    assert len(registry.requests) == 2


def test_references_of_references(registry):
    registry.register("body", json.dumps(avro_record("shop.Body", text="string")))
    mail = json.dumps(avro_record("shop.Mail", body="shop.Body"))
    registry.register("mail/v", mail, references=[{"name": "shop.Body", "subject": "body", "version": 1}])
    references = [SchemaReference("shop.Mail", "mail/v", 1)]
    record = write_avro(
        registry, avro_record("Event", mail="shop.Mail"), {"mail": {"body": {"text": "a"}}}, references
    )
    union = write_avro(registry, ["null", "shop.Mail"], {"body": {"text": "b"}}, references)
    messages = messages_of(
        record, union, registry=registry, format="avro", text_field="mail.body.text,body.text"
    )
    assert messages.items == ["a", "b"]


def test_logical_types(registry):
    money = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    schema = avro_record(
        "Order",
        id={"type": "string", "logicalType": "uuid"},
        features=avro_record("Facts", price=money, new="boolean"),
        due={"type": "long", "logicalType": "timestamp-millis"},
    )
    order = {"id": uuid.UUID(int=1), "features": {"price": Decimal("-12.50"), "new": True}}
    dues = [datetime.datetime.fromtimestamp(1, datetime.UTC), 2**62]
    values = [write_avro(registry, schema, order | {"due": due}) for due in dues]
    messages = messages_of(*values, registry=registry, format="avro", passthrough="due")
    assert messages.ids == [str(uuid.UUID(int=1))] * 2
    assert messages.items == [{"price": -12.5, "new": "true"}] * 2
    assert messages.passed == [{"due": 1000}, {"due": 2**62}]


def test_debezium_with_the_id_in_an_avro_key(registry):
    envelope = avro_record("Envelope", op="string", after=["null", avro_record("Row", text="string")])
    key = registry.avro(avro_record("Key", pk="long"), {"pk": 9})
    changes = [{"op": "c", "after": {"text": "hi"}}, {"op": "d", "after": None}]
    records = [record_of(registry.avro(envelope, change), key) for change in changes]
    messages = messages_of(
        *records, registry=registry, format="avro", envelope="debezium", id_field="@key.pk"
    )
    assert (messages.ids, messages.items, messages.skipped, messages.bad) == (["9"], ["hi"], 1, [])


def test_a_bare_string_is_the_field_value(registry):
    value = registry.avro("string", "hello")
    decoder = MessageDecoder(settings_of(registry, input={"format": "avro"}))
    assert decoder.fields_of(record_of(value)) == ["value"]
    assert messages_of(value, registry=registry, format="avro", text_field="value").items == ["hello"]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda value: value[:-3], "cut short"),
        (lambda value: value + b"more", "longer than its schema"),
        (lambda value: value.replace("é".encode(), b"\xff\xff"), "not UTF-8"),
        (lambda value: value[:5] + b"\xfe" * 8 + b"\x7f", "cut short"),
        (lambda value: value[:3], "does not start with 0 and a schema id"),
        (lambda value: b'{"text": "json"}', "does not start with 0 and a schema id"),
    ],
)
def test_a_spoilt_value_costs_only_itself(registry, spoil, reason):
    good = registry.avro(AVRO_TICKET, TICKET)
    messages = messages_of(good, spoil(good), good, registry=registry, format="avro")
    assert messages.rows == [0, 2]
    assert reason in messages.bad[0][1]


@pytest.mark.parametrize(
    ("schema", "payload", "reason"),
    [
        (avro_record("Node", next=["null", "Node"]), b"\2" * 100_000 + b"\0", "nested too deep"),
        (avro_record("Void", all={"type": "array", "items": "null"}), b"\xfe" * 8 + b"\x7f", "no bound"),
        (avro_record("Broken", text="Undefined"), b"", "not a valid Avro schema"),
    ],
    ids=["deep", "endless", "invalid"],
)
def test_schemas_that_could_stall_a_worker(registry, schema, payload, reason):
    frame = b"\0" + registry.register("s", json.dumps(schema)).to_bytes(4)
    assert reason in messages_of(frame + payload, registry=registry, format="avro").bad[0][1]


def published(registry, ids, predictions, **extras):
    encoder = PredictionEncoder(settings_of(registry, output={"format": "avro"}), "predictions")
    values = encoder.encode(ids, predictions, model_version="v1", **extras)
    return [{k: v for k, v in read_avro(registry, value).items() if v is not None} for value in values]


def test_confluent_reads_predictions(registry):
    predictions = predictions_of(["ü", None], [0.98765, 0.25], ["ü", "b"], [None, "low_confidence"])
    assert published(registry, ["é" * 100, "2"], predictions, audit=[1]) == [
        {"id": "é" * 100, "label": "ü", "confidence": 0.9876, "model_version": "v1", "audit": False},
        {
            "id": "2",
            "guess": "b",
            "reason": "low_confidence",
            "confidence": 0.25,
            "model_version": "v1",
            "audit": True,
        },
    ]
    assert list(registry.subjects) == ["predictions-value"]


def test_confluent_reads_every_optional_field(registry):
    predictions = predictions_of(
        [[], None], [[], [0.5]], [[], ["a"]], [None, "unfamiliar"], top=[[("a", 0.1)], []], words=[["w"], []]
    )
    passed = [{"n": 1, "yes": True, "x": 0.5, "tags": ["t"], "huge": 2**70, "gone": None}, {}]
    first, second = published(registry, ["1", "2"], predictions, passed=passed)
    assert (first["labels"], first["top"], first["words"]) == ([], [{"label": "a", "confidence": 0.1}], ["w"])
    assert first["fields"] == passed[0] | {"tags": '["t"]', "huge": str(2**70)}
    assert (second["guesses"], second["confidences"], "labels" in second) == (["a"], [0.5], False)


def test_a_schema_registered_beforehand_needs_no_right_to_write(registry):
    before = published(registry, ["1"], predictions_of(["a"], [0.5]))
    registry.read_only = True
    assert published(registry, ["1"], predictions_of(["a"], [0.5])) == before
