"""Metadata beside a text, through the library. All of the data is generated."""

import logging
import random
from datetime import date

import numpy as np
import pandas as pd
import pytest

from streamclf import Classifier
from streamclf.classifier.validation import InputValidator
from streamclf.errors import BadInput
from streamclf.examples import TextWithMetadata, clean_metadata

TOPICS = {
    f"topic{n}": [f"{stem}{letter}x" for letter in "abcdefgh"]
    for n, stem in enumerate(("refu", "card", "logi", "deli", "invo", "outa"))
}
FILLER = [f"{a}{b}{c}um" for a in "bdfgklmnprstvz" for b in "aeiou" for c in "lmnrst"]


def text_on(rng, topic, filler=5):
    words = rng.sample(TOPICS[topic], 2) + rng.choices(FILLER, k=filler)
    return " ".join(rng.sample(words, len(words)))


def noise(rng):
    return {
        "channel": rng.choice(("mail", "chat", "phone")),
        "ticket": f"T-{rng.getrandbits(40):x}",
        "name": f"{rng.choice(FILLER)} {rng.choice(FILLER)}",
        "number": rng.getrandbits(30),
        "balance": rng.gauss(0, 100),
    }


def tickets(count, rule, seed=0, tiers=("free", "gold")):
    rng = random.Random(seed)
    rows = [(rng.choice(list(TOPICS)), rng.choice(tiers)) for _ in range(count)]
    texts = [text_on(rng, topic) for topic, _ in rows]
    return texts, [rule(*row) for row in rows], [noise(rng) | {"tier": tier} for _, tier in rows]


def escalated(topic, tier):
    return "urgent" if (topic, tier) in (("topic0", "gold"), ("topic0", 3)) else topic


def swapped(topic, tier):
    """Neither the tier nor the text says anything of these two classes alone."""
    return ("urgent", "later")[(topic == "topic0") ^ (tier == "gold")] if topic < "topic2" else topic


def taught(rule, count=1500, **options):
    texts, labels, features = tickets(count, rule, **options)
    classifier = Classifier()
    classifier.learn(texts, labels, features=features)
    return classifier


@pytest.mark.parametrize(
    ("rule", "tiers"), [(escalated, ("free", "gold")), (swapped, ("free", "gold")), (escalated, (1, 2, 3))]
)
def test_a_class_that_needs_the_tier_and_the_text_is_learned(rule, tiers):
    texts, labels, features = tickets(1000, rule, seed=1, tiers=tiers)
    given = np.array(taught(rule, tiers=tiers).predict(texts, features=features).labels) == "urgent"
    true = np.array(labels) == "urgent"
    assert given[true].mean() >= 0.9
    assert true[given].mean() >= 0.9


def test_a_value_that_a_class_never_has_rules_it_out(monkeypatch):
    def share(classifier):
        (top,) = classifier.predict(["refuax refubx"], features=[{"tier": "free"}], top_k=7).top
        assert sum(dict(top).values()) == pytest.approx(1, abs=1e-3)
        return dict(top)["urgent"]

    ruled_out = share(classifier := taught(escalated))
    monkeypatch.setattr("streamclf.models.auto.model.apply_exclusions", lambda *_: None)
    assert ruled_out < share(classifier) / 10


def test_the_first_metadata_does_not_unsettle_a_model_of_plain_texts():
    classifier, (texts, labels, features) = Classifier(), tickets(700, lambda topic, _: topic)
    classifier.learn(texts[:500], labels[:500])
    classifier.learn(texts[500:520], labels[500:520], features=features[500:520])
    plain, described = (classifier.predict(texts[520:], features=one) for one in (None, features[520:]))
    assert described.confidences == pytest.approx(plain.confidences, abs=0.005)


def test_a_handful_of_examples_is_enough_to_use_a_field():
    classifier, tiers = Classifier(), [{"tier": "gold"}, {"tier": "free"}]
    classifier.learn(["my card is lost"] * 4, ["urgent", "later"] * 2, features=tiers * 2)
    assert classifier.predict(["lost card"] * 2, features=tiers).guesses == ["urgent", "later"]


def test_useless_fields_hardly_move_an_answer_and_ids_not_at_all():
    classifier, rng = taught(lambda topic, _: topic), random.Random(1)
    texts, labels, features = tickets(300, lambda topic, _: topic, seed=1)
    plain = classifier.predict(texts)
    assert classifier.predict(texts, features=features).labels == plain.labels == labels
    ids = [{"ticket": f"T-{rng.getrandbits(40):x}", "name": "some body"} for _ in texts]
    assert classifier.predict(texts, features=ids).confidences == pytest.approx(plain.confidences, abs=1e-5)


def test_a_text_without_its_metadata_is_still_classified():
    texts, labels, features = tickets(200, escalated, seed=1)
    features[::2] = [None] * 100
    answers = taught(escalated).predict(texts, features=features).labels
    assert all(
        a == label for a, label in zip(answers, labels, strict=True) if label not in ("urgent", "topic0")
    )


def test_a_subject_keeps_its_weight_beside_a_body_on_other_topics():
    rng = random.Random(0)
    labels = rng.choices(list(TOPICS), k=900)
    subjects = [text_on(rng, topic, filler=2) for topic in labels]
    bodies = [" ".join(text_on(rng, topic, 20) for topic in rng.choices(list(TOPICS), k=8)) for _ in labels]
    texts = [f"{body}\n{subject}" for subject, body in zip(subjects, bodies, strict=True)]
    features = [{"subject": subject} for subject in subjects]
    alone = Classifier().test_then_learn(texts, labels).guesses
    classifier = Classifier()
    both = classifier.test_then_learn(texts, labels, features=features).guesses
    assert np.mean(np.equal(alone[600:], labels[600:])) < 0.8
    assert np.mean(np.equal(both[600:], labels[600:])) > 0.97
    (words,) = classifier.predict(texts[:1], features=features[:1], explain=True).words
    assert words[0] in [f"subject: {word}" for word in TOPICS[labels[0]]]


def test_an_explanation_names_the_field_that_decided():
    rng = random.Random(1)
    features = [noise(rng) | {"tier": "gold"}]
    result = taught(escalated).predict(["refuax refubx balum"], features=features, explain=True)
    assert result.labels == ["urgent"]
    assert {"tier=gold", "refuax"} <= set(result.words[0][:3])


def test_the_model_depends_on_neither_batches_nor_a_restore():
    texts, labels, features = tickets(400, escalated)
    features[5::7] = [None] * len(features[5::7])
    ids = [n % 390 for n in range(400)]
    whole, pieces, rng = Classifier(max_examples=300), Classifier(max_examples=300), random.Random(0)
    whole.learn(texts, labels, features=features, ids=ids)
    start = 0
    while start < 400:
        rows = slice(start, start := start + rng.choice((1, 3, 40)))
        pieces.learn(texts[rows], labels[rows], features=features[rows], ids=ids[rows])
        pieces.predict(texts[:2], features=features[:2])
        saved, pieces = pieces.state(), Classifier(max_examples=300)
        pieces.restore(saved)
    answers = [one.predict(texts, features=features).confidences for one in (whole, pieces)]
    assert answers[0] == answers[1]


def test_each_answer_of_test_then_learn_is_that_of_predict_just_before():
    texts, labels, features = tickets(200, escalated)
    answers, classifier = Classifier().test_then_learn(texts, labels, features=features), Classifier()
    classifier.learn(texts[:199], labels[:199], features=features[:199])
    expected = classifier.predict(texts[199:], features=features[199:]).confidences
    assert answers.confidences[199:] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("relearn", [False, True])
def test_a_saved_model_keeps_its_metadata(relearn, tmp_path):
    classifier, (texts, _, features) = taught(escalated, 200), tickets(50, escalated, seed=1)
    classifier.save(tmp_path / "model")
    both = classifier, Classifier.load(tmp_path / "model", relearn=relearn)
    before, after = (one.predict(texts, features=features).confidences for one in both)
    assert before == after


def test_a_data_frame_of_features_does_not_bring_its_labels():
    texts, labels, features = tickets(200, escalated)
    frame, classifier = pd.DataFrame(features).assign(text=texts, topic=labels), Classifier()
    classifier.learn(frame, frame.topic, features=frame)
    both = classifier, taught(escalated, 200)
    framed, listed = (one.predict(texts, features=features).confidences for one in both)
    assert framed == listed


def test_several_labels_can_depend_on_metadata():
    def rule(topic, tier):
        return [topic, *["urgent"] * (escalated(topic, tier) == "urgent")]

    texts, labels, features = tickets(300, rule, seed=1)
    answers = taught(rule).predict(texts, features=features).labels
    assert np.mean([set(a or ()) == set(b) for a, b in zip(answers, labels, strict=True)]) > 0.95


def test_ever_new_names_and_values_stay_within_the_memory_budget():
    classifier, rng = Classifier(max_memory_mb=16), random.Random(0)
    texts, labels, _ = tickets(1500, escalated)
    features = [{f"f{rng.getrandbits(30)}": f"v{rng.getrandbits(30)}" for _ in range(200)} for _ in texts]
    classifier.learn(texts, labels, features=features)
    assert classifier.examples < 1500
    assert sum(array.nbytes for array in classifier.state().values()) < 16e6


@pytest.mark.parametrize("model", ["naive-bayes", "knn", "tree"])
def test_a_model_that_cannot_read_metadata_uses_the_text_and_says_so_once(model, caplog):
    classifier, tiers = Classifier(model), [{"tier": "gold"}] * 8
    with caplog.at_level(logging.WARNING):
        classifier.learn(["lost card", "odd fee"] * 4, ["card", "fee"] * 4, features=tiers)
        assert classifier.predict(["odd fee"], features=tiers[:1]).guesses == ["fee"]
    assert [f"the {model} model reads the text, and not the metadata" in one for one in caplog.messages] == [
        True
    ]


@pytest.mark.parametrize(
    ("items", "features", "reason"),
    [
        (["a", "b"], [{}], "2 items but 1 records"),
        (["a", "b"], {"tier": "gold"}, "features must be a list"),
        (["a", "b"], ["gold", "free"], r"features\[0\] must be a dict"),
        ([{"x": 1}, "b"], [{"y": 1}, None], "item 0 is a dict"),
        (["a", "b"], [None, {"x": float("inf")}], "example 1: feature 'x' is not a finite"),
        (["a", "b"], [None, {"x": list(range(20_001))}], "over 20,000 features"),
    ],
)
def test_bad_metadata_is_refused_and_nothing_is_learned(items, features, reason):
    classifier = Classifier()
    with pytest.raises(BadInput, match=reason):
        classifier.learn(items, ["x", "y"], features=features)
    assert classifier.examples == 0


def test_metadata_is_flattened():
    given = {
        "a": {"b": "7", "c": None},
        "tags": ["x"],
        "v": np.array([0.5]),
        "on": date(2026, 1, 2),
        "e": " ",
    }
    assert clean_metadata(given) == {"a.b": 7.0, "tags.x": "true", "v.0": 0.5, "on": "2026-01-02"}


@pytest.mark.parametrize("value", ["gold", "", " ", "12", "-1.5", 3, 3.0, True, None, float("nan"), ["vip"]])
def test_the_quick_check_passes_only_metadata_that_is_clean(value):
    validator, item = InputValidator("auto"), TextWithMetadata("my card", {"plan": "free", "field": value})
    assert validator.plain([item]) == (repr(validator.clean(item)) == repr(item))
