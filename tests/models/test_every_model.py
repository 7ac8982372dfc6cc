"""What holds of every model in the registry, on every kind of item that it takes."""

import json
import random
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest

from streamclf import Classifier
from streamclf.errors import BadInput
from streamclf.models import MODELS
from tests.models.generated import EXAMPLES, accuracy, answers, probabilities, saved

# The SVM depends on the order of examples, and the tree is refitted at fixed counts.
INEXACT = {"auto", "tree"}


class Case(NamedTuple):
    model: str
    kind: str

    def new(self, **options):
        return Classifier(self.model, **options)

    def examples(self, count, **options):
        return EXAMPLES[self.kind](count, **options)

    def trained(self, count=300, **options):
        classifier = self.new(**options)
        classifier.learn(*self.examples(count), ids=range(count))
        return classifier

    @property
    def unseen(self):
        return self.examples(60, seed=1)[0]


CASES = [Case(name, kind) for name, entry in MODELS.items() for kind in sorted(entry.takes)]
every = pytest.mark.parametrize("case", CASES, ids="-".join)
every_exact = pytest.mark.parametrize(
    "case", [case for case in CASES if case.model not in INEXACT], ids="-".join
)


@every
def test_learns_an_easy_task(case):
    assert accuracy(case.trained(600), *case.examples(200, seed=1)) > 0.75


@every
def test_probabilities_sum_to_one_and_answers_are_strict_json(case):
    classifier = case.trained()
    assert probabilities(classifier, case.unseen).sum(axis=1) == pytest.approx(1, abs=1e-4)
    json.dumps(
        [answers(classifier, case.unseen), classifier.predict(case.unseen, explain=True).words],
        allow_nan=False,
    )


@every
def test_predict_proba_has_the_top_classes_in_the_order_of_classes(case):
    classifier, (items, labels) = case.new(), case.examples(300)
    classifier.learn(items, ["gone", *labels[1:]], ids=range(300))
    classifier.retract([0])
    tops = classifier.predict(case.unseen, top_k=99).top
    for row, top in zip(classifier.predict_proba(case.unseen).tolist(), tops, strict=True):
        assert top == sorted(zip(classifier.classes, row, strict=True), key=lambda pair: -pair[1])
    assert classifier.predict_proba([]).shape == (0, len(classifier.classes))


@every
def test_a_batch_is_explained_as_each_item_is_alone(case):
    classifier = case.trained()
    result = classifier.predict(case.unseen, explain=True)
    assert any(result.words)
    for item, guess, words in zip(case.unseen, result.guesses, result.words, strict=True):
        weights = classifier.evidence(item, guess)
        assert [weights[word] for word in words] == sorted(w for w in weights.values() if w > 0)[::-1][:5]


@every
def test_abstains_with_no_class_or_one(case):
    classifier, (items, _) = case.new(), case.examples(20)
    result = classifier.predict(items[:1], top_k=2, explain=True)
    assert (result.labels, result.guesses, result.reasons, result.top) == (
        [None],
        [None],
        ["untrained"],
        [[]],
    )
    classifier.learn(items, ["only"] * 20)
    result = classifier.predict(items[:1])
    assert (result.labels, result.guesses, result.reasons) == ([None], ["only"], ["untrained"])
    assert result.confidences[0] < 1


@every
def test_abstains_on_what_it_cannot_read(case):
    classifier = case.trained()
    odd = ["", "  ", "!!!", "qqqq jjjj", "\ud83d", {}, {"never seen": "x"}, {"x0": [1]}, None, 7]
    result = classifier.predict([*odd, case.unseen[0]])
    assert result.reasons[:-1] == ["no_known_words"] * len(odd)
    assert result.labels[:-1] == [None] * len(odd)
    assert result.confidences[-1] == classifier.predict(case.unseen[:1]).confidences[0]


@every
@pytest.mark.parametrize("ids", [[None] * 300, range(300), [None, 7, *range(298)]])
def test_a_batch_of_new_examples_is_retained_as_they_are_one_by_one(case, ids):
    items, labels = case.examples(300, classes=9)
    whole, singly = case.new(max_examples=250), case.new(max_examples=250)
    for start in range(0, 300, 100):
        rows = slice(start, start + 100)
        whole.learn(items[rows], labels[rows], ids=ids[rows])
    for item, label, id_ in zip(items, labels, ids, strict=True):
        singly.learn([item], [label], ids=[id_])
    for classifier in (whole, singly):
        classifier.retract(range(120, 160))
    assert answers(whole, case.unseen) == answers(singly, case.unseen)
    assert repr(whole) == repr(singly)
    assert whole.classes == singly.classes


@every
def test_batches_predictions_and_snapshots_change_nothing(case):
    items, labels = case.examples(400, classes=9)
    rng = random.Random(0)
    ids = [rng.randrange(300) for _ in items]
    options = {"max_examples": 150, "target_precision": 0.9}
    whole, pieces = case.new(**options), case.new(**options)
    whole.learn(items[:200], labels[:200], ids=ids[:200])
    whole.retract(range(40))
    whole.learn(items[200:], labels[200:], ids=ids[200:])
    for start, stop in pairwise([0, 1, 2, 3, 17, 64, 65, 200, 201, 333, 400]):
        for retracted in range(40) if start == 200 else ():
            pieces.retract([retracted])
        pieces.learn(items[start:stop], labels[start:stop], ids=ids[start:stop])
        pieces.predict(case.unseen)
        if stop % 2:
            state, pieces = saved(pieces), case.new(**options)
            pieces.restore(state)
    assert answers(pieces, case.unseen) == answers(whole, case.unseen)
    assert (pieces.classes, pieces.threshold) == (whole.classes, whole.threshold)


@every
def test_an_answer_does_not_depend_on_the_rest_of_its_batch(case):
    classifier = case.trained()
    alone = [classifier.predict([item]).confidences[0] for item in case.unseen]
    assert classifier.predict(case.unseen).confidences == alone


@every
def test_test_then_learn_is_predict_and_then_learn(case):
    items, labels = case.examples(150)
    fast, slow = (case.new(max_examples=100, target_precision=0.9) for _ in range(2))
    result = fast.test_then_learn(items, labels)
    expected = []
    for item, label in zip(items, labels, strict=True):
        expected.append(slow.predict([item]))
        slow.learn([item], [label])
    assert result.confidences == pytest.approx([each.confidences[0] for each in expected], abs=1e-4)
    assert result.guesses[20:] == [each.guesses[0] for each in expected[20:]]
    assert result.reasons[20:] == [each.reasons[0] for each in expected[20:]]
    assert answers(fast, case.unseen) == answers(slow, case.unseen)


@every_exact
def test_corrections_and_retractions_subtract_exactly(case):
    plain, mended = case.trained(), case.trained()
    items, labels = case.examples(50, seed=2)
    ids = [f"extra {i}" for i in range(50)]
    plain.learn(items[:25], labels[:25])
    for wrong in ("class 0", "class 0", "junk"):
        mended.learn(items, [wrong] * 50, ids=ids)
    mended.learn(items, labels, ids=ids)
    mended.retract([*ids[25:], "unknown"])
    assert mended.classes == plain.classes
    assert probabilities(mended, case.unseen) == pytest.approx(probabilities(plain, case.unseen), abs=1e-6)


@every_exact
def test_eviction_leaves_the_model_of_the_newest_examples(case):
    items, labels = case.examples(900, classes=2)
    capped, fresh = case.new(max_examples=300), case.new()
    capped.learn(items, labels)
    fresh.learn(items[600:], labels[600:])
    assert probabilities(capped, case.unseen) == pytest.approx(probabilities(fresh, case.unseen), abs=1e-6)


@every
def test_an_emptied_class_is_never_guessed(case):
    classifier, (items, labels) = case.trained(), case.examples(300)
    classifier.retract([i for i, label in enumerate(labels) if label == "class 1"])
    assert "class 1" not in classifier.classes
    assert "class 1" not in classifier.predict(items).guesses
    classifier.retract(range(300))
    assert set(classifier.predict(items).reasons) == {"untrained"}
    classifier.learn(items, labels)
    assert accuracy(classifier, items, labels) > 0.75


@every
def test_a_late_class_that_sorts_first_leaves_the_others_alone(case):
    items, labels = case.examples(800, classes=5)
    classifier = case.new()
    for late in (False, True):
        chosen = [i for i, label in enumerate(labels) if (label == "class 0") == late]
        classifier.learn([items[i] for i in chosen], [labels[i] for i in chosen])
    items, labels = case.examples(400, classes=5, seed=1)
    guesses, labels = np.array(classifier.predict(items).guesses), np.array(labels)
    assert min(np.mean(guesses[labels == label] == label) for label in set(labels)) > 0.55


@every
def test_predicting_changes_no_state(case):
    classifier = case.trained()
    before = saved(classifier)
    classifier.predict([*case.unseen, "brand new words"], top_k=2, explain=True)
    after = saved(classifier)
    assert [name for name in before if before[name].tobytes() != after[name].tobytes()] == []


@every
def test_a_bad_example_teaches_nothing(case):
    classifier = case.trained()
    before = answers(classifier, case.unseen)
    with pytest.raises(BadInput, match="example 2"):
        classifier.learn(case.unseen[:3], ["class 0", "brand new", None])
    assert (classifier.examples, len(classifier.classes)) == (300, 4)
    assert answers(classifier, case.unseen) == before


@every
def test_refuses_the_kinds_that_it_does_not_take(case):
    for kind, examples in EXAMPLES.items():
        assert bool(case.new().refusals(*examples(1))) == (kind not in MODELS[case.model].takes)
