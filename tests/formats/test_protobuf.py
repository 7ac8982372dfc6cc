import base64

import pytest
from google.protobuf import descriptor_pb2, text_format

from streamclf.formats.messages import MessageDecoder
from tests.formats.confluent import write_protobuf
from tests.formats.records import (
    CUSTOMER_SOURCE,
    Chat,
    ChatLine,
    Ticket,
    feedback_of,
    messages_of,
    record_of,
    register_ticket_source,
    settings_of,
)


def decoded(registry, *messages, **fields):
    values = [write_protobuf(registry, message) for message in messages]
    return messages_of(*values, registry=registry, format="protobuf", **fields)


def test_reads_what_confluent_writes(registry):
    tickets = [Ticket(id="1", text="café"), Ticket(id="2", text="b", label="x"), Ticket(labels=["y", "z"])]
    messages = decoded(registry, *tickets)
    assert (messages.ids, messages.items) == (["1", "2", "in.messages-3-102"], ["café", "b", ""])
    assert messages.labels == {1: "x", 2: ["y", "z"]}
    assert feedback_of(write_protobuf(registry, tickets[1]), registry, format="protobuf") == (
        "2",
        "x",
        "b",
        None,
    )


def test_message_indexes_choose_the_type(registry):
    assert decoded(registry, Ticket(text="a"), Chat(text="b"), ChatLine(text="c")).items == ["a", "b", "c"]


def test_references_enums_and_well_known_types(registry):
    ticket = Ticket(
        text="body",
        subject={"value": "subject"},
        customer={"account_id": 2**60},
        queue="BILLING",
        opened={"seconds": 86_400},
        extra={"channel": "mail"},
        price={"units": 5},
    )
    messages = decoded(
        registry,
        ticket,
        id_field="customer.accountId",
        text_field="subject,text,extra.channel",
        label_field="queue",
        passthrough="opened",
    )
    assert (messages.ids, messages.items) == ([str(2**60)], ["subject\nbody\nmail"])
    assert (messages.labels, messages.passed) == ({0: "BILLING"}, [{"opened": "1970-01-02T00:00:00Z"}])


@pytest.mark.parametrize("field", ["label", "labels", "queue", "grade", "subject"])
def test_an_unset_field_is_not_a_label(registry, field):
    messages = decoded(registry, Ticket(text="a"), label_field=field)
    assert (messages.items, messages.labels) == (["a"], {})


def test_a_map_of_features_keeps_its_zeros(registry):
    assert decoded(registry, Ticket(features={"a": 0, "b": 2})).items == [{"a": 0.0, "b": 2.0}]


def test_another_version_whose_type_names_are_relative(registry):
    source = """name: "default" package: "shop" syntax: "proto3"
        message_type { name: "Ticket" field { name: "mail" number: 1 type_name: "Mail" } }
        message_type { name: "Mail" field { name: "text" number: 1 type: TYPE_STRING } }"""
    descriptor = text_format.Parse(source, descriptor_pb2.FileDescriptorProto()).SerializeToString()
    schema_id = registry.register("messages-value", base64.b64encode(descriptor).decode(), "PROTOBUF")
    values = (
        b"\0" + schema_id.to_bytes(4) + b"\0\n\x05\n\x03new",
        write_protobuf(registry, Ticket(text="old")),
    )
    messages = messages_of(*values, registry=registry, format="protobuf", text_field="text,mail.text")
    assert messages.items == ["new", "old"]


_CUSTOMER_DESCRIPTOR = base64.b64encode(Ticket().customer.DESCRIPTOR.file.serialized_pb).decode()


@pytest.mark.parametrize("customer", [CUSTOMER_SOURCE, _CUSTOMER_DESCRIPTOR], ids=["source", "descriptor"])
def test_source_text_with_references_and_built_in_imports(registry, customer):
    ticket = Ticket(customer={"account_id": 7}, opened={"seconds": 1}, price={"units": 5}, features={"a": 2})
    value = register_ticket_source(registry, customer) + ticket.SerializeToString()
    fields = {"id_field": "customer.account_id", "passthrough": "opened"}
    messages = messages_of(value, registry=registry, format="protobuf", **fields)
    assert (messages.ids, messages.items) == (["7"], [{"a": 2.0}])
    assert messages.passed == [{"opened": "1970-01-01T00:00:01Z"}]


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"customer": "message Customer { oops; }"}, "does not compile: shop/customer.proto:1:"),
        ({"name": "other.proto"}, "does not compile: shop/customer.proto: File not found"),
        ({"name": "../customer.proto"}, "not a relative path"),
        ({"name": "--version"}, "not a relative path"),
    ],
)
def test_source_that_cannot_be_compiled_costs_only_its_records(registry, given, reason):
    values = register_ticket_source(registry, **given), write_protobuf(registry, Ticket(text="a"))
    messages = messages_of(*values, registry=registry, format="protobuf")
    assert messages.items == ["a"]
    assert reason in messages.bad[0][1]


def test_fields_of(registry):
    decoder = MessageDecoder(settings_of(registry, input={"format": "protobuf"}))
    value = write_protobuf(registry, Ticket(customer={"account_id": 1}))
    assert {"id", "text", "customer.account_id"} <= set(decoder.fields_of(record_of(value)))


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"", "indexes are not valid"),
        (b"\x02\x01", "indexes are not valid"),
        (b"\xff" * 200, "indexes are not valid"),
        (b"\x02\x10", "name no message"),
        (b"\0\x12\x09cut", "cut short"),
        (b"\0\x12\x02\xff\xff", "not UTF-8"),
    ],
)
def test_a_spoilt_value_costs_only_itself(registry, payload, reason):
    good = write_protobuf(registry, Ticket(text="a"))
    messages = messages_of(good, good[:5] + payload, good, registry=registry, format="protobuf")
    assert messages.rows == [0, 2]
    assert reason in messages.bad[0][1]


def test_the_wrong_format_is_named(registry):
    value = write_protobuf(registry, Ticket(text="a"))
    assert (
        "PROTOBUF, but the format is set to avro"
        in messages_of(value, registry=registry, format="avro").bad[0][1]
    )
    assert "Avro and Protobuf" in messages_of(value).bad[0][1]
