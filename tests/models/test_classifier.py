"""What the Classifier does for every model: checks, retention, thresholds and saving."""

import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streamclf import Classifier
from streamclf.classifier.retention import FLOOR
from streamclf.errors import BadInput
from streamclf.limits import MAX_FEATURES, MAX_TEXT_BYTES
from tests.models.generated import answers, texts


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "bayes"}, "no model 'bayes'; choose from auto, "),
        ({"target_precison": 0.9}, "did you mean 'target_precision'"),
        ({"target_precision": 95}, "target_precision: .* less than 1"),
        ({"max_examples": 0}, "max_examples"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(BadInput, match=message):
        Classifier(**options)


@pytest.mark.parametrize(
    ("items", "labels", "message"),
    [
        ("one text", ["a"], "items must be a list"),
        (["x"], "a", "labels must be a list"),
        (["x", "y"], ["a"], "2 items but 1 labels"),
        (["x", "y"], ["a", " "], "example 1: the label is empty"),
        (["x", b"y"], ["a", "b"], "example 1: an item must be text or a dict"),
        (["x", "y"], ["a", ["b", "c"]], "example 1: the model has learned single labels"),
        (["x", "y"], ["a", []], "example 1: the model has learned single labels"),
        (["x" * (MAX_TEXT_BYTES + 1)], ["a"], "the limit is 983,040"),
        ([dict.fromkeys(map(str, range(MAX_FEATURES + 1)), 1.0)], ["a"], "the limit is 20,000"),
        ([{"x": 1e300}], ["a"], "beyond"),
        ([{"x": 10**400}], ["a"], "beyond"),
        ([{"x": [1]}], ["a"], "a number or text, not list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_examples_are_refused_whole(items, labels, message):
    classifier = Classifier()
    with pytest.raises(BadInput, match=message):
        classifier.learn(items, labels)
    assert (classifier.examples, classifier.classes) == (0, {})


def test_ids_must_match_the_items():
    with pytest.raises(BadInput, match="1 items but 2 ids"):
        Classifier().learn(["x"], ["a"], ids=[1, 2])


def test_empty_batches():
    classifier = Classifier()
    classifier.learn([], [])
    classifier.retract([])
    assert len(classifier.test_then_learn([], [])) == 0
    classifier.learn(["x", "y"], [["a"], []])
    assert (classifier.predict([], top_k=1).top, classifier.multi_label) == ([], True)


def test_takes_arrays_generators_and_integer_labels():
    classifier = Classifier()
    classifier.learn(np.array(["card", "fee"]), np.array([1, 2]), ids=np.array([7, 2**63], np.uint64))
    assert classifier.predict(text for text in ["fee"]).guesses == [2]
    classifier.retract(["7"])
    assert classifier.classes == {2: 1}


def test_missing_and_boolean_features():
    classifier = Classifier()
    classifier.learn([{"paid": True, "age": 30}, {"paid": False, "age": 50}], ["a", "b"])
    same = [{"paid": "true"}, {"paid": np.True_, "age": None}, {"paid": True, "age": float("nan")}]
    assert answers(classifier, same) == answers(classifier, same[:1] * 3)


def test_refusals_do_not_depend_on_the_batch():
    items = ["a", {"x": 1}, "b", "c", "d", "e"]
    labels = ["one", "two", ["three", "six"], "four", "five", "ONE"]
    single, refused = Classifier("naive-bayes", max_classes=2), {}
    for i, (item, label) in enumerate(zip(items, labels, strict=True)):
        if reasons := single.refusals([item], [label]):
            refused[i] = reasons[0]
        else:
            single.learn([item], [label])
    assert Classifier("naive-bayes", max_classes=2).refusals(items, labels) == refused
    assert list(refused) == [1, 2, 4]


def test_a_small_class_outlives_the_cap():
    classifier = Classifier(max_examples=400)
    classifier.learn(["rare old subject"] * 80, ["rare"] * 80)
    classifier.learn(*texts(3000, classes=2))
    assert (classifier.examples, classifier.classes["rare"]) == (400, FLOOR)
    assert classifier.predict(["old subject"]).labels == ["rare"]


def test_the_cap_holds_with_more_classes_than_room():
    classifier = Classifier(max_examples=5)
    classifier.learn(*texts(200, classes=30))
    assert classifier.examples == sum(classifier.classes.values()) == 5


@pytest.mark.parametrize("model", ["auto", "naive-bayes", "rocchio"])
def test_target_precision_is_met_and_kept(model):
    classifier = Classifier(model, target_precision=0.9, max_examples=3000)
    thresholds = []
    for on_subject in (0.25, 0.15):
        classifier.learn(*texts(6000, classes=6, on_subject=on_subject))
        items, labels = texts(5000, classes=6, on_subject=on_subject, seed=1)
        result = classifier.predict(items)
        right = [given == label for given, label in zip(result.labels, labels, strict=True) if given]
        assert np.mean(right) == pytest.approx(0.9, abs=0.035)
        assert "low_confidence" in result.reasons
        thresholds.append(classifier.threshold)
    assert thresholds[0] < thresholds[1]


def test_a_target_out_of_reach_publishes_next_to_nothing():
    classifier = Classifier(target_precision=0.99)
    classifier.learn(*texts(2000, on_subject=0))
    assert classifier.predict(texts(500, on_subject=0, seed=1)[0]).labels.count(None) > 490


def test_a_state_fits_only_a_new_classifier_with_the_same_settings():
    classifier = Classifier(alpha=0.1)
    classifier.learn(*texts(20))
    with pytest.raises(BadInput, match="another alpha"):
        Classifier().restore(classifier.state())
    with pytest.raises(BadInput, match="learned nothing"):
        classifier.restore(classifier.state())
    with pytest.raises(BadInput, match="not a classifier's state"):
        Classifier().restore({})


def test_a_copy_learns_on_its_own():
    original = Classifier()
    original.learn(*texts(100))
    probe = texts(20, seed=1)[0]
    twin, before = copy.copy(original), answers(original, probe)
    assert answers(twin, probe) == before
    twin.learn(*texts(100, seed=2))
    assert answers(original, probe) == before != answers(twin, probe)


def test_threads_can_predict_while_another_learns():
    shared, alone, (items, labels) = Classifier(), Classifier(), texts(3000, classes=30)
    alone.learn(items, labels)
    with ThreadPoolExecutor(2) as pool:
        predicted = [pool.submit(shared.predict, items[:200]) for _ in range(200)]
        for start in range(0, 3000, 30):
            shared.learn(items[start : start + 30], labels[start : start + 30])
    assert {len(future.result()) for future in predicted} == {200}
    assert answers(shared, items[:200]) == answers(alone, items[:200])


def test_only_the_tree_has_rules():
    with pytest.raises(BadInput, match="tree"):
        Classifier().rules()


def test_importing_loads_no_kafka_client():
    code = "import sys; from streamclf import Classifier; Classifier(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    ).stdout.split()
    assert "numba" in loaded
    assert not {"kafka", "confluent_kafka", "sklearn", "river", "pandas", "scipy.sparse"} & set(loaded)


def test_the_top_classes_before_learning_are_those_known_then():
    result = Classifier().test_then_learn(["card lost", "card fee", "a fee"], ["lost", "fee", "fee"], top_k=5)
    assert [[name for name, _ in top] for top in result.top] == [[], ["lost"], ["fee", "lost"]]
