"""A large batch stays in columns from end to end, and must give the very bytes that its messages do alone."""

import json
import random
import tracemalloc

import pytest

from streamclf import Classifier
from streamclf.formats.messages import MessageDecoder
from streamclf.formats.predictions import PredictionEncoder
from streamclf.kernels.strings import Strings
from streamclf.labels.blocks import read_block
from streamclf.labels.packing import pack_messages
from streamclf.limits import MAX_RULES
from streamclf.serving.answers import answer, score
from streamclf.settings import Settings
from streamclf.tickets import tickets
from streamclf.training.edits import Edits
from streamclf.training.view import VersionedPredictions
from tests.formats.records import ListBatch

ENDINGS = [
    "",
    "",
    "",
    " née 中文，ＡＢ",
    "\n> quoted",
    ' <b>"bold"</b> \\',
    " www.example.org",
    " 😀" * 120,
    " a" * 3000,
]
RULES = [
    {"field": "text", "matches": "refund", "label": "money"},
    {"field": "n", "equals": 3, "label": "three"},
]


class View:
    def __init__(self, multi_label):
        texts, labels = tickets(300)
        self._classifier = Classifier()
        self._classifier.learn(texts, [[label, 'a "b"'] if multi_label else f"{label} é" for label in labels])

    def predict(self, items, **options):
        return VersionedPredictions(self._classifier.predict(items, **options), "v", 7, 0, Edits())

    def current_names(self, names):
        return {name: name.upper() for name in names}


def values_of(flavour):
    rng, values = random.Random(0), []
    for number, text in enumerate(tickets(600, seed=1)[0]):
        message = {"id": f"m{number}", "text": rng.choice([text] * 9 + ["zzz", ""]) + rng.choice(ENDINGS)}
        message["n"] = number % 50
        if flavour == "odd ids":
            message["id"] = rng.choice([f'"{number}\\\n', f"é{number}", number])
        if flavour == "metadata" and number % 9 == 0:
            message["features"] = {"tier": "gold"}
        if flavour == "bad fields" and number % 9 == 0:
            message[rng.choice(["text", "id", "label"])] = rng.choice([[1], 2.5])
        values.append(json.dumps(message, ensure_ascii=bool(number % 2)).encode())
    return [*values, b"not JSON"] if flavour == "bad JSON" else values


def outputs(values, view, settings):
    """Return the prediction records, what the join log holds of each message, and the reasons of bad ones."""
    messages = MessageDecoder(settings).decode(ListBatch(values))
    bad, joined = [reason for _, reason in messages.bad], {}
    if not messages.ids:
        return [], joined, bad
    scored = score(view, messages, settings.output)
    answers = answer(messages, scored, PredictionEncoder(settings, "out"), settings.output)
    for partition, blocks in pack_messages(answers.block, answers.hashes, 3):
        assert max(map(len, blocks)) < 1 << 16
        for block in map(read_block, blocks):
            kept = block.messages()
            some = block.messages_of(block.hashes[1::5])
            assert (some.ids, some.items) == (kept.ids[1::5], kept.items[1::5])
            published = list(kept.predictions(range(len(kept.ids))).values())
            assert list(some.predictions(range(len(some.ids))).values()) == published[1::5]
            for row, id_ in enumerate(kept.ids):
                joined[id_] = partition, block.hashes[row], kept.items[row], published[row]
    return answers.values, joined, bad


@pytest.mark.parametrize(
    ("flavour", "multi_label", "settings"),
    [
        ("plain", False, {}),
        ("plain", False, {"routing": {"rules": RULES}}),
        ("plain", True, {"routing": {"rules": RULES}}),
        ("plain", False, {"routing": {"rules": RULES}, "output": {"top_k": 2, "passthrough": ["n"]}}),
        ("odd ids", False, {}),
        ("metadata", False, {}),
        ("bad fields", False, {"routing": {"rules": RULES}}),
        ("bad JSON", False, {}),
    ],
)
def test_a_large_batch_gives_what_its_messages_give_in_small_ones(flavour, multi_label, settings):
    settings = Settings(**settings | {"output": {"audit_share": 0.2} | settings.get("output", {})})
    values, view = values_of(flavour), View(multi_label)
    small = [outputs(values[start : start + 7], view, settings) for start in range(0, len(values), 7)]
    published, joined, bad = outputs(values, view, settings)
    assert len(published) == len(joined) > 500
    assert published == [value for part in small for value in part[0]]
    assert joined == {id_: kept for part in small for id_, kept in part[1].items()}
    assert bad == [reason for part in small for reason in part[2]]


def test_the_most_rules_do_not_make_a_batch_take_much_memory():
    rules = [{"field": "id", "equals": f"m{2 * n}", "label": f"team {n}"} for n in reversed(range(MAX_RULES))]
    settings = Settings(routing={"rules": rules}, output={"audit_share": 0.2})
    values, view = values_of("plain"), View(multi_label=False)
    small = [outputs(values[start : start + 300], view, settings)[0] for start in (0, 300)]
    outputs(values, view, settings)  # Loading the kernels takes memory too.
    tracemalloc.start()
    try:
        published, peak = outputs(values, view, settings)[0], tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert published == small[0] + small[1]
    assert peak < 30e6


def test_plain_json_reaches_the_join_log_with_no_object_for_any_id_or_text(monkeypatch):
    values = [json.dumps({"id": f"m{n}", "text": text}).encode() for n, text in enumerate(tickets(600)[0])]
    view = View(multi_label=False)
    monkeypatch.delattr(Strings, "tolist")
    assert len(outputs(values, view, Settings())[0]) == len(values)
