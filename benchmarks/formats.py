"""What decoding a short message and encoding its prediction cost, for each format and mapping."""

import io
import sys
import time
import timeit
from random import Random

import fastavro
import msgspec

from benchmarks.results import Result, at_most, parser_for, report
from streamclf.formats.messages import MessageDecoder
from streamclf.formats.predictions import PredictionEncoder
from streamclf.formats.wire.avro_predictions import SCHEMA, AvroWriter
from streamclf.formats.wire.prediction import Prediction
from streamclf.tickets import tickets
from tests.formats.confluent import write_protobuf
from tests.formats.records import AVRO_TICKET, ListBatch, Ticket, predictions_of, settings_of
from tests.formats.registry import MockRegistry

BATCH = 2000
JSON_TARGET = 0.6


def shapes(registry):
    """A name, the input settings, the output format, how to write a message, and a target in microseconds."""

    def avro(id_, text):
        return registry.avro(AVRO_TICKET, {"id": id_, "text": text, "label": None})

    frame = write_protobuf(registry, Ticket())
    return [
        ("JSON", {}, "json", lambda id_, text: {"id": id_, "text": text}, JSON_TARGET),
        (
            "JSON, nested",
            {"text_field": "a.b"},
            "json",
            lambda id_, text: {"id": id_, "a": {"b": text}},
            JSON_TARGET,
        ),
        (
            "JSON, two texts",
            {"text_field": "a,b"},
            "json",
            lambda id_, text: {"id": id_, "a": "Help", "b": text},
            JSON_TARGET,
        ),
        (
            "JSON, Debezium",
            {"envelope": "debezium"},
            "json",
            lambda id_, text: {"op": "c", "after": {"id": id_, "text": text}},
            None,
        ),
        ("JSON with a NaN", {}, "json", lambda id_, text: {"id": id_, "text": text, "x": float("nan")}, None),
        ("Plain text", {"format": "text"}, "json", lambda _, text: text.encode(), None),
        ("Avro in, JSON out", {"format": "avro"}, "json", avro, None),
        ("Avro in and out", {"format": "avro"}, "avro", avro, None),
        (
            "Protobuf in, JSON out",
            {"format": "protobuf"},
            "json",
            lambda id_, text: frame + Ticket(id=id_, text=text).SerializeToString(),
            None,
        ),
    ]


def microseconds(settings, batch, predictions):
    decoder, encoder = MessageDecoder(settings), PredictionEncoder(settings, "predictions")

    def once():
        return encoder.encode(decoder.decode(batch).ids, predictions, model_version="0123456789ab-12345")

    if len(once()) != BATCH:
        raise SystemExit("some messages did not decode")
    return min(timeit.repeat(once, number=1, repeat=200)) / BATCH * 1e6


def splice_gain(registry, labels):
    """Return how many times quicker `AvroWriter` is than fastavro on whole records, in CPU time."""
    random, schema = Random(0), fastavro.parse_schema(SCHEMA)
    records = [
        Prediction(f"t{at}", label, random.random(), "0123456789ab") for at, label in enumerate(labels)
    ]
    writer = AvroWriter(settings_of(registry).registry, "predictions")

    def whole():
        for record in msgspec.to_builtins(records):
            fastavro.schemaless_writer(io.BytesIO(), schema, record)

    plain, spliced = (
        min(timeit.repeat(write, number=1, repeat=30, timer=time.process_time))
        for write in (whole, lambda: writer.write(records))
    )
    return plain / spliced


def measure():
    texts, labels = tickets(BATCH)
    random = Random(0)
    predictions = predictions_of(labels, [random.random() for _ in labels])
    with MockRegistry() as registry:
        for name, fields, output, write, target in shapes(registry):
            batch = ListBatch([write(f"t{number}", text) for number, text in enumerate(texts)])
            cost = microseconds(
                settings_of(registry, input=fields, output={"format": output}), batch, predictions
            )
            yield at_most(name, cost, target, "{:.2f} µs") if target else Result(name, f"{cost:.2f} µs")
        yield Result("Avro output, against fastavro alone", f"{splice_gain(registry, labels):.0f}x")


if __name__ == "__main__":
    parser = parser_for(__doc__, data=False)
    parser.add_argument("--data", help="unused: the messages are generated")
    parser.parse_args()
    sys.exit(report("Decoding and encoding, for one short message", measure()))
