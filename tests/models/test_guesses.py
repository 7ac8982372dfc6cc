"""Guesses, such as the examples of a promoted cluster, are learned but are no evidence."""

import random
from itertools import pairwise

import numpy as np
import pytest

from streamclf import Classifier
from streamclf.errors import BadInput
from tests.models.generated import answers, saved, texts


def clusters(count, seed=0):
    """Texts fall into clear clusters, but a cluster's name is right for only about half of them."""
    rng = random.Random(seed)
    items, names = texts(count, classes=6, on_subject=0.8, seed=seed)
    return items, names, [name if rng.random() < 0.5 else f"class {rng.randrange(6)}" for name in names]


def promoted(model="auto", **options):
    classifier, (items, names, _) = Classifier(model, **options), clusters(1500)
    classifier.learn(items, names, ids=range(1500), guessed=[True] * 1500)
    return classifier


@pytest.mark.parametrize("model", ["auto", "naive-bayes"])
@pytest.mark.parametrize("target", [0.6, 0.95])
def test_guesses_alone_meet_no_target(model, target):
    result = promoted(model, target_precision=target).predict(clusters(300, seed=1)[0])
    assert set(result.reasons) == {"low_confidence"}


@pytest.mark.parametrize("model", ["auto", "naive-bayes"])
def test_without_a_target_a_promoted_class_is_answered_but_not_surely(model):
    items, names, _ = clusters(300, seed=1)
    result = promoted(model).predict(items)
    assert np.mean(np.array(result.labels) == names) > 0.9
    assert max(result.confidences) < 0.71


def test_guesses_fit_neither_the_mix_nor_the_threshold():
    classifier = Classifier(target_precision=0.9)
    classifier.learn(*texts(500, classes=6, on_subject=0.25))
    before = saved(classifier)
    classifier.test_then_learn(*clusters(500)[:2], guessed=[True] * 500)
    after = saved(classifier)
    for name in ("model.stacker.mix", "threshold.results", "threshold.position"):
        assert after[name].tolist() == before[name].tolist()


def test_the_record_of_other_classes_does_not_vouch_for_a_promoted_one():
    examples = list(zip(*texts(2000, classes=5, on_subject=0.7), strict=True))
    classifier = Classifier(target_precision=0.9)
    classifier.learn(*zip(*(pair for pair in examples if pair[1] != "class 4"), strict=True))
    new = [item for item, label in examples if label == "class 4"]
    classifier.learn(new[:200], ["class 4"] * 200, ids=range(200), guessed=[True] * 200)
    result = classifier.predict(new[200:])
    assert result.guesses.count("class 4") > 0.8 * len(result)
    assert "class 4" not in result.labels
    classifier.learn(new[:50], ["class 4"] * 50, ids=range(50))
    assert classifier.predict(new[200:]).labels.count("class 4") > 0.8 * len(result)


def test_a_persons_label_takes_the_place_of_a_guess_and_is_evidence():
    classifier, (items, _, truths) = promoted(target_precision=0.95), clusters(1500)
    classifier.learn(items[:600], truths[:600], ids=range(600))
    assert classifier.examples == 1500
    right = classifier.state()["threshold.results"][:, 1]
    assert len(right) > 590
    assert right.mean() == pytest.approx(0.58, abs=0.08)
    assert classifier.predict(clusters(300, seed=1)[0]).labels.count(None) > 290


def test_a_guess_neither_evicts_nor_replaces_a_persons_label():
    classifier = Classifier(max_examples=200)
    classifier.learn(*texts(200, classes=2), ids=range(200))
    before = classifier.classes
    classifier.learn(["quite another matter"] * 300, ["new"] * 300, ids=range(100, 400), guessed=[True] * 300)
    assert classifier.classes == before | {"new": 20}
    assert classifier.predict(["another matter"]).guesses == ["new"]


def test_guesses_leave_before_older_labels_from_people():
    classifier = Classifier(max_examples=200)
    classifier.learn(["old"] * 100, ["old"] * 100)
    classifier.learn(["guess"] * 100, ["guess"] * 100, guessed=[True] * 100)
    classifier.learn(["new"] * 80, ["new"] * 80)
    assert classifier.classes == {"old": 100, "guess": 20, "new": 80}


@pytest.mark.parametrize("model", ["auto", "naive-bayes"])
def test_guesses_however_they_are_batched(model):
    rng, (items, labels) = random.Random(0), texts(600, classes=5)
    ids = [rng.randrange(300) for _ in items]
    guessed = [label == "class 0" or rng.random() < 0.3 for label in labels]
    options = {"max_examples": 150, "target_precision": 0.8}
    whole, pieces = Classifier(model, **options), Classifier(model, **options)
    whole.learn(items, labels, ids=ids, guessed=guessed)
    for rows in map(slice, *zip(*pairwise([0, 1, 2, 50, 51, 333, 600]), strict=True)):
        pieces.learn(items[rows], labels[rows], ids=ids[rows], guessed=guessed[rows])
        state, pieces = saved(pieces), Classifier(model, **options)
        pieces.restore(state)
    assert (answers(pieces, items), pieces.threshold) == (answers(whole, items), whole.threshold)

    fast, slow, expected = Classifier(model, **options), Classifier(model, **options), []
    result = fast.test_then_learn(items, labels, guessed=guessed)
    for item, label, is_guess in zip(items, labels, guessed, strict=True):
        expected.append(slow.predict([item]))
        slow.learn([item], [label], guessed=[is_guess])
    assert result.confidences == pytest.approx([each.confidences[0] for each in expected], abs=1e-4)
    assert result.labels[20:] == [each.labels[0] for each in expected[20:]]


def test_guessed_must_match_the_items():
    with pytest.raises(BadInput, match="1 items but 2 values of guessed"):
        Classifier().learn(["x"], ["a"], guessed=[True, False])
