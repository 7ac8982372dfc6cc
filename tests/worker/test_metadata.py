"""Metadata on its way from a message to the model, and through every store."""

import io
import json
import random

import pytest

from streamclf.labels.blocks import Kind, read_block
from streamclf.labels.recent_messages import read_messages
from streamclf.topics import partitions_of
from tests.models.test_metadata import escalated, tickets
from tests.worker.in_memory import MemoryFleet

CRASH, GOLD = "the app keeps crashing", {"tier": "gold", "seats": 3}
BODY = "I hope that you are well. " * 10


def examples(fleet):
    """Return the text, the features and the label of each example with the id 8."""
    file = io.BytesIO()
    fleet.client().export(file)
    rows = map(json.loads, file.getvalue().splitlines())
    return [(r["text"], r.get("features"), r["label"]) for r in rows if r.get("id") == "8" and "label" in r]


def post(fleet, suffix, **row):
    fleet.send(suffix, {"id": 8} | row)
    fleet.run(2)


def test_late_labels_by_id_teach_a_class_that_needs_the_tier_and_the_text(tmp_path):
    fleet = MemoryFleet(input__metadata_fields="customer.tier", output__explain=True)
    fleet.start()
    texts, labels, features = tickets(600, escalated)
    rows = [{"id": n, "text": texts[n], "customer": features[n]} for n in range(600)]
    fleet.send("messages", *rows[:400])
    fleet.run()
    fleet.send("feedback", *({"id": n, "label": labels[n]} for n in range(400)))
    fleet.run()
    fleet.send("messages", *rows[400:], {"id": "bare", "text": "cardax cardbx"})
    fleet.run()
    answers = {row["id"]: row for row in fleet.rows("predictions")}
    urgent = [answers[str(n)] for n in range(400, 600) if labels[n] == "urgent"]
    assert sum(row["label"] == "urgent" for row in urgent) >= 0.9 * len(urgent) > 0
    assert "customer.tier=gold" in urgent[0]["words"]
    assert answers["bare"]["label"] == "topic1"

    fleet.client().export(tmp_path / "export.jsonl")
    (copy := MemoryFleet()).client().import_(tmp_path / "export.jsonl")
    asked = [{"customer.tier": one["tier"]} for one in features]
    first, second = (one.client().classifier().predict(texts, features=asked) for one in (fleet, copy))
    assert first.confidences == second.confidences


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize(
    ("feedback", "text", "features"),
    [
        ({}, CRASH, GOLD),
        ({"text": CRASH}, CRASH, GOLD),
        ({"text": "redacted"}, "redacted", GOLD),
        ({"text": CRASH, "features": {"tier": "free"}}, CRASH, {"tier": "free", "seats": 3}),
        ({"features": {"tier": "free"}}, CRASH, {"tier": "free", "seats": 3}),
    ],
)
def test_feedback_is_about_the_messages_example_and_keeps_what_it_lacks(
    taught, inline, feedback, text, features
):
    fleet = taught()
    post(fleet, "messages", text=CRASH, features=GOLD, **{"label": "fees"} if inline else {})
    post(fleet, "feedback", label="login", **feedback)
    assert examples(fleet) == [(text, features, "login")]
    post(fleet, "feedback", label="app_crash")
    assert examples(fleet) == [(text, features, "app_crash")]
    post(fleet, "feedback", retract=True)
    assert (examples(fleet), fleet.reasons(), fleet.replica().classifier.examples) == ([], [], 60)


def test_a_subject_in_feedback_neither_drops_the_metadata_nor_outlives_its_redaction(taught):
    fleet = taught(input__text_field="subject,body", feedback__text_field="subject,body")
    post(fleet, "messages", subject="Ana cannot log in", body=BODY, features=GOLD)
    post(fleet, "feedback", subject="Ana cannot log in", body=BODY, label="login")
    assert examples(fleet) == [
        (f"Ana cannot log in\n{BODY}", GOLD | {"subject": "Ana cannot log in"}, "login")
    ]
    post(fleet, "feedback", body=BODY, label="login")
    assert examples(fleet) == [(BODY, GOLD, "login")]


def test_a_dead_letter_for_a_missed_label_finds_the_metadata_when_it_is_replayed(taught):
    fleet = taught()
    post(fleet, "feedback", label="login")
    fleet.run(60)
    assert len(fleet.reasons()) == 1
    post(fleet, "messages", text=CRASH, features=GOLD)
    fleet.client().replay()
    fleet.run()
    assert examples(fleet) == [(CRASH, GOLD, "login")]


@pytest.mark.parametrize("model", ["auto", "naive-bayes"])
def test_teaching_adds_and_mends_metadata_but_never_takes_it_away(model):
    fleet = MemoryFleet(model__name=model)
    teach = fleet.client().teach
    teach([CRASH], ["app"], ids=[8])
    assert teach([CRASH], ["app"], ids=[8], features=[GOLD]).replaced == 1
    assert teach([CRASH], ["app"], ids=[8], features=[GOLD]).known == 1
    assert teach([CRASH], ["app"], ids=[8]).known == 1
    assert examples(fleet) == [(CRASH, GOLD, "app")]


def test_one_text_for_two_tiers_is_two_examples_even_when_taught_apart():
    client = MemoryFleet().client()
    for tier, label in (("gold", "urgent"), ("free", "later")):
        client.teach([CRASH], [label], features=[{"tier": tier}])
    assert client.status().classes == {"urgent": 1, "later": 1}


def test_only_blocks_with_metadata_are_in_format_2_and_discovery_reads_their_text(taught):
    fleet = taught()
    post(fleet, "messages", text="plain")
    post(fleet, "messages", text=CRASH, features=GOLD)
    blocks = [one.value for one in fleet.records("join") if read_block(one.value).kind is Kind.MESSAGES]
    assert [block[2] for block in blocks] == [1, 2]
    ranges = fleet.transport.watermarks(partitions_of(fleet.transport.describe(["streamclf.join"])))
    assert [one.text for one in read_messages(fleet.transport, ranges)] == ["plain", CRASH]


def test_metadata_that_outgrows_the_limit_is_dead_lettered_and_the_largest_that_fits_is_learned(taught):
    fleet, text = taught(input__metadata_fields="text"), random.Random(0).randbytes(300_000).hex()
    post(fleet, "messages", text=text, features={"note": text[:300_000]})
    assert ["its metadata: with the text it takes" in reason for reason in fleet.reasons()] == [True]
    fleet = taught()
    post(fleet, "messages", text=text, features={"note": text[:380_000]})
    post(fleet, "feedback", label="login")
    assert examples(fleet) == [(text, {"note": text[:380_000]}, "login")]
