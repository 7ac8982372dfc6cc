"""Avro values, read by fastavro."""

import json
from functools import cache
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS
from fastavro.schema import SchemaParseException

from streamclf.errors import BadInput
from streamclf.formats.paths import Document
from streamclf.formats.wire import TOO_MANY_VALUES
from streamclf.formats.wire.framing import FRAME_BYTES, FramedCodec
from streamclf.formats.wire.registry import Schema
from streamclf.formats.wire.schema_cache import Reader
from streamclf.limits import MAX_DECODED_BYTES
from streamclf.settings.records import RegistrySettings

# fastavro raises these for bytes that the schema did not write, and for a schema that is not one.
_DECODE_ERRORS = (EOFError, IndexError, OverflowError, TypeError, ValueError)
_SCHEMA_ERRORS = (SchemaParseException, AttributeError, KeyError, RecursionError, TypeError, ValueError)
_DECIMAL = "streamclf-decimal"
# These are about the bytes that a dict takes in memory, and that each of its values adds.
_RECORD_BYTES, _VALUE_BYTES = 160, 64


class _LimitedStream(BytesIO):
    """Bounds how many values are decoded. A long string is one read, and each item of an array is another."""

    def __init__(self, value: bytes, max_reads: int) -> None:
        super().__init__(value)
        self._reads_left = max_reads

    def read(self, size: int | None = -1) -> bytes:
        self._reads_left -= 1
        if self._reads_left < 0:
            raise BadInput(TOO_MANY_VALUES)
        return super().read(size)


def avro_codec(settings: RegistrySettings, part: str) -> FramedCodec:
    return FramedCodec(settings, "Avro", _compile, part)


def _compile(schema: Schema, referenced: dict[str, Schema]) -> Reader:
    named: dict[str, Any] = {}
    try:
        for other in referenced.values():
            parse_schema(_load(other), named)
        root = _load(schema)
        is_record = isinstance(root, dict) and root["type"] == "record"
        if not is_record:
            # A root such as a union is wrapped, since only a record keeps its references once parsed.
            root = {"type": "record", "name": "StreamclfRoot", "fields": [{"name": "value", "type": root}]}
        parsed = parse_schema(root, named)
        expansion = _expansion(named)
    except _SCHEMA_ERRORS:
        raise BadInput("it is not a valid Avro schema") from None
    if expansion >= MAX_DECODED_BYTES:
        raise BadInput("it has many items that take no bytes, so a record's size has no bound")
    max_reads = MAX_DECODED_BYTES // expansion

    def read(value: bytes) -> Document:
        stream = BytesIO(value) if len(value) <= max_reads else _LimitedStream(value, max_reads)
        stream.seek(FRAME_BYTES)
        try:
            document: Any = schemaless_reader(stream, parsed)
        except BadInput:
            raise
        except UnicodeDecodeError:
            raise BadInput("an Avro string is not UTF-8") from None
        except RecursionError:
            raise BadInput("the Avro is nested too deep") from None
        except _DECODE_ERRORS:
            raise BadInput("the Avro is cut short, or does not match its schema") from None
        if stream.tell() != len(value):
            raise BadInput("the Avro is longer than its schema says")
        return document if is_record or type(document["value"]) is not dict else document["value"]

    return Reader(read, expansion)


def _load(schema: Schema) -> Any:
    return json.loads(schema.text, object_hook=_simplify)


def _simplify(node: dict[str, Any]) -> dict[str, Any]:
    """Drop logical types but decimals. That is quicker, and an odd date cannot spoil a record."""
    if node.pop("logicalType", None) == "decimal":
        node["logicalType"] = _DECIMAL
    # A writer's defaults play no part in reading, and registries accept some that fastavro does not.
    node.pop("default", None)
    return node


def _read_decimal(data: bytes, writer: Any, reader: Any) -> object:
    scale = writer.get("scale", 0)
    if len(data) > 64 or not 0 <= scale <= 200:
        return data
    unscaled = int.from_bytes(data, signed=True)
    return unscaled / 10**scale if scale else unscaled


LOGICAL_READERS[f"bytes-{_DECIMAL}"] = LOGICAL_READERS[f"fixed-{_DECIMAL}"] = _read_decimal


def _expansion(named: dict[str, Any]) -> int:
    """Return about the most memory that one byte of a value can take once it is decoded."""

    @cache
    def record_cost(name: str) -> tuple[int, int]:
        costs = [cost(field["type"]) for field in named[name]["fields"]]
        return _RECORD_BYTES + sum(memory for memory, _ in costs), sum(size for _, size in costs)

    def cost(schema: Any) -> tuple[int, int]:
        """Return a value's memory and its fewest bytes, leaving out what a union, array or map holds."""
        if isinstance(schema, list):
            return _VALUE_BYTES, 1
        if isinstance(schema, str):
            schema = named.get(schema, {"type": schema})
        if schema["type"] in ("record", "error"):
            return record_cost(schema["name"])
        return _VALUE_BYTES, int(schema["type"] != "null" and schema.get("size") != 0)

    def is_endless(schema: Any) -> bool:
        """Return whether a few bytes could claim billions of items."""
        if isinstance(schema, list):
            return any(map(is_endless, schema))
        if isinstance(schema, dict) and schema["type"] == "array":
            return cost(schema["items"])[1] == 0 or is_endless(schema["items"])
        return isinstance(schema, dict) and schema["type"] == "map" and is_endless(schema["values"])

    if any(is_endless(field["type"]) for schema in named.values() for field in schema.get("fields", ())):
        return MAX_DECODED_BYTES
    return max(memory // max(size, 1) for memory, size in map(cost, named))
