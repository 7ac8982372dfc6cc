"""Trouble with one schema id must not hold up the others, and a registry that is down is waited for."""

import json
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from streamclf.errors import RetriableError
from streamclf.formats.messages import MessageDecoder
from streamclf.formats.predictions import PredictionEncoder
from streamclf.formats.wire import schema_cache, waiting_for_schemas
from streamclf.settings import Settings
from tests.formats.records import (
    AVRO_TICKET,
    ListBatch,
    avro_record,
    messages_of,
    predictions_of,
    record_of,
    settings_of,
)
from tests.formats.registry import MockRegistry

TICKET = {"id": "t1", "text": "hello", "label": None}


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(schema_cache, "_FIRST_PAUSE", 0.001)


@pytest.fixture
def skip_time(monkeypatch):
    """Give a function that moves the clock of every back-off forward."""
    skipped = [0]

    def clock():
        return time.monotonic() + sum(skipped)

    backoff = schema_cache.Backoff
    monkeypatch.setattr(schema_cache, "Backoff", lambda **pauses: backoff(clock, **pauses))
    return skipped.append


def decoder_for(registry, **settings):
    return MessageDecoder(
        Settings(input={"format": "avro"}, registry={"url": registry.url, "timeout": 30, **settings})
    )


def eventually(decoder, values, done=lambda messages: True):
    """Retry as a worker does."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        try:
            if done(messages := decoder.decode(ListBatch(values))):
                return messages
        except RetriableError as error:
            assert "Schema Registry at http" in str(error)  # noqa: PT017
        time.sleep(0.005)
    pytest.fail("the batch never got through")


def two_versions(registry):
    return registry.avro(AVRO_TICKET, TICKET), registry.avro(avro_record("T", text="string"), {"text": "new"})


def lookups_of(registry, schema_id):
    return [request for request in registry.requests if f"/ids/{schema_id}?subject" in request]


@pytest.mark.parametrize("failure", [401, 403, 422, 429, 500, "drip"])
@pytest.mark.parametrize("alone", [False, True], ids=["among others", "alone"])
def test_one_failing_id_is_dead_lettered_after_bounded_retries(registry, failure, alone, caplog):
    good, bad = two_versions(registry)
    registry.failing_ids[2] = failure
    decoder = decoder_for(registry, timeout=0.3 if failure == "drip" else 30)
    messages = eventually(decoder, [bad] if alone else [bad, good, bad])
    assert messages.items == ([] if alone else ["hello"])
    assert messages.bad[0][1].startswith(f"schema id 2: the Schema Registry at {registry.url}")
    assert registry.url in caplog.records[0].reason
    assert failure == "drip" or len(lookups_of(registry, 2)) == 5
    assert len(decoder.decode(ListBatch([bad] * 10)).bad) == 10


def test_a_failed_id_is_rechecked_without_holding_up_a_batch(registry, skip_time):
    good, bad = two_versions(registry)
    registry.failing_ids[2] = 500
    decoder = decoder_for(registry)
    eventually(decoder, [good, bad])
    registry.failing_ids.clear()
    skip_time(61)
    assert decoder.decode(ListBatch([good, bad])).items[0] == "hello"
    assert eventually(decoder, [good, bad], lambda messages: not messages.bad).items == ["hello", "new"]


def test_an_id_that_was_unknown_is_asked_for_again_later(registry, skip_time):
    decoder, values = decoder_for(registry), [b"\0\0\0\0\1\4t1\2a\0"] * 100
    for _ in range(2):
        assert (
            eventually(decoder, values).bad[99][1].startswith("schema id 1: it is not in the Schema Registry")
        )
    registry.avro(AVRO_TICKET, TICKET)
    skip_time(61)
    assert eventually(decoder, values, lambda messages: not messages.bad).items == ["a"] * 100


def test_credentials_that_may_read_only_some_ids(registry):
    _, bad = two_versions(registry)
    registry.failing_ids = {2: 403, 2**31 - 1: 403}
    assert eventually(decoder_for(registry), [bad]).bad[0][1].startswith("schema id 2")


@pytest.mark.parametrize("status", [403, 429, 500, 503])
def test_a_registry_that_is_down_is_waited_for_and_known_schemas_outlast_it(registry, status, skip_time):
    known, new = two_versions(registry)
    decoder = decoder_for(registry)
    eventually(decoder, [known])
    registry.failure = status
    for _ in range(10):
        skip_time(10)
        with pytest.raises(RetriableError, match=f"{registry.url}.*{status}"):
            decoder.decode(ListBatch([known, new]))
    asked = len(registry.requests)
    with pytest.raises(RetriableError, match=f"{registry.url}.*{status}"):
        decoder.decode(ListBatch([new]))
    assert len(registry.requests) == asked
    assert decoder.decode(ListBatch([known])).items == ["hello"]
    registry.failure = None
    skip_time(10)
    assert eventually(decoder, [known, new]).items == ["hello", "new"]


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(registry, monkeypatch, as_date):
    value = registry.avro(AVRO_TICKET, TICKET)
    registry.failure = 429
    registry.retry_after = formatdate(time.time() + 200, usegmt=True) if as_date else "200"
    pauses = []
    # Only the registry's sleeps are recorded, since other tests' threads may still be about.
    clock = SimpleNamespace(**vars(time) | {"sleep": pauses.append})
    monkeypatch.setattr("streamclf.formats.wire.registry.time", clock)
    with pytest.raises(RetriableError, match="429"):
        messages_of(value, registry=registry, format="avro")
    assert len(registry.requests) == 2
    assert 100 < pauses[-1] <= 200


def test_registering_the_output_schema_honours_retry_after(registry):
    encoder = PredictionEncoder(settings_of(registry, output={"format": "avro"}), "predictions")
    registry.failure, registry.retry_after = 503, "200"
    for _ in range(5):
        with pytest.raises(RetriableError, match=f"{registry.url} answered 503"):
            encoder.encode(["1"], predictions_of(["a"], [0.5]), model_version="v")
    assert len(registry.requests) == 1


def test_an_answer_that_is_too_large_costs_only_its_records(registry):
    good = registry.avro(AVRO_TICKET, TICKET)
    huge = registry.avro(AVRO_TICKET | {"doc": "x" * 5_000_000}, TICKET)
    messages = messages_of(good, huge, registry=registry, format="avro")
    assert messages.rows == [0]
    assert "more than 4194304 bytes" in messages.bad[0][1]


@pytest.mark.parametrize("failure", [None, 500], ids=["unknown", "failing"])
def test_a_flood_of_bad_ids_costs_few_lookups_and_no_good_record(registry, failure):
    good, new = two_versions(registry)
    registry.failing_ids = dict.fromkeys(range(100, 20_000), failure)
    decoder = decoder_for(registry)
    for first, last, text in [(100, good, "hello"), (5000, new, "new"), (10_000, good, "hello")]:
        flood = [b"\0" + number.to_bytes(4) for number in range(first, first + 1500)]
        messages = eventually(decoder, [*flood, last])
        assert (messages.items, len(messages.bad), messages.decodable_bad) == ([text], 1500, [])
    assert len(registry.requests) < 500


def test_a_command_looks_up_every_id(registry):
    values = [b"\0" + number.to_bytes(4) for number in range(1, 51)]
    with waiting_for_schemas():
        messages = decoder_for(registry).decode(ListBatch(values))
    assert ["it is not in" in reason for _, reason in messages.bad] == [True] * 50


def test_one_id_means_another_schema_in_another_context(registry):
    default = registry.avro(AVRO_TICKET, TICKET, "mail-value")
    with MockRegistry() as linked:
        registry.contexts["linked"] = linked
        reference = {"name": "Body", "subject": "body", "version": 1}
        schema = json.dumps(avro_record("Chat", body="Body"))
        assert linked.register("chat-value", schema, references=[reference]) == default[4]
        linked.register("body", json.dumps(avro_record("Body", text="string")))
        records = [record_of(default, topic="mail"), record_of(default[:5] + b"\4hi", topic="chat")]
        messages = messages_of(*records, registry=registry, format="avro", text_field="text,body.text")
    assert messages.items == ["hello", "hi"]


def test_confluent_cloud_gets_its_oauth_headers(registry):
    registry.authorization = "Bearer abc"
    registry.headers = {"target-sr-cluster": "lsrc-1", "Confluent-Identity-Pool-Id": "pool-2"}
    decoder = decoder_for(registry, token="abc", logical_cluster="lsrc-1", identity_pool="pool-2")
    assert eventually(decoder, [registry.avro(AVRO_TICKET, TICKET)]).items == ["hello"]
