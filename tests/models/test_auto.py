"""The default model: accuracy, calibration, several labels, structured features and determinism."""

import itertools
import os
import random
import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer
from xxhash import xxh64

from streamclf import Classifier
from tests.classics.tables import trained
from tests.models.generated import accuracy, answers, categorical, numeric, saved, texts, word


def test_learns_what_naive_bayes_cannot():
    """One word gives the class. Five that always come together only hint at it, and Bayes counts all five."""

    def examples(count, rng):
        labels = rng.choices("ab", k=count)
        hints = [label if rng.random() < 0.8 else rng.choice("ab") for label in labels]
        items = [" ".join(hint + letter for letter in "vwxyz") for hint in hints]
        slips = [label if rng.random() < 0.98 else rng.choice("ab") for label in labels]
        return [f"{slip} {word(rng)} {item}" for slip, item in zip(slips, items, strict=True)], labels

    train, test = examples(2000, random.Random(0)), examples(1000, random.Random(1))
    assert accuracy(trained("naive-bayes", *train), *test) < 0.93
    assert accuracy(trained("auto", *train), *test) > 0.97


@pytest.mark.parametrize("on_subject", [0.25, 0.4])
def test_confidence_is_the_chance_of_being_right(on_subject):
    classifier = trained("auto", *texts(4000, classes=12, on_subject=on_subject))
    items, labels = texts(4000, classes=12, on_subject=on_subject, seed=1)
    result = classifier.predict(items)
    confidences = np.array(result.confidences)
    gaps = np.bincount((confidences * 15).astype(int), confidences - (np.array(result.guesses) == labels))
    assert np.abs(gaps).sum() / len(items) < 0.05


def test_a_correction_takes_the_wrong_label_out_of_every_member():
    classifier = trained("auto", *texts(300))
    for label in ["class 0", "class 0", "class 1"]:
        classifier.learn(["quite another matter"], [label], ids=["t1"])
    direct = trained("auto", *texts(300))
    direct.learn(["quite another matter"], ["class 1"])
    expected = dict(direct.predict(["quite another matter"], top_k=4).top[0])
    assert dict(classifier.predict(["quite another matter"], top_k=4).top[0]) == pytest.approx(
        expected, abs=0.01
    )


def test_follows_a_change_of_meaning():
    items, labels = texts(3000)
    swapped = [{"class 0": "class 1", "class 1": "class 0"}.get(label, label) for label in labels]
    classifier = trained("auto", items[:1000], labels[:1000], max_examples=800)
    classifier.learn(items[1000:2500], swapped[1000:2500])
    assert accuracy(classifier, items[2500:], swapped[2500:]) > 0.85


def several(count, seed):
    """Each text joins passages on none to three subjects."""
    rng = random.Random(seed)
    passages = zip(*texts(3 * count, classes=10, seed=seed, length=14), strict=True)
    items, labels = [], []
    for filler in texts(count, seed=seed, on_subject=0)[0]:
        chosen = list(itertools.islice(passages, rng.randint(0, 3)))
        items.append(" ".join([filler, *(text for text, _ in chosen)]))
        labels.append(sorted({label for _, label in chosen}))
    return items, labels


def test_several_labels():
    classifier, (items, labels) = trained("auto", *several(2000, seed=0)), several(500, seed=1)
    result = classifier.predict([*items, "zzz"], top_k=2, explain=True)
    binary = MultiLabelBinarizer().fit(labels).transform
    assert classifier.multi_label
    assert f1_score(binary(labels), binary(result.guesses[:-1]), average="micro") > 0.85
    assert [] in result.labels
    assert (result.labels[-1], result.reasons[-1]) == (None, "no_known_words")
    for guess, confidences, top in zip(result.guesses, result.confidences, result.top, strict=True):
        assert list(zip(guess, confidences, strict=True))[:2] == top[: len(guess)]


def test_several_labels_however_they_are_batched():
    items, labels = several(300, seed=0)
    options = {"max_examples": 200, "target_precision": 0.9}
    whole, single = Classifier(**options), Classifier(**options)
    result = whole.test_then_learn(items, labels)
    guesses = []
    for i, (item, label) in enumerate(zip(items, labels, strict=True)):
        guesses += single.predict([item]).guesses
        single.learn([item], [label])
        if i % 100 == 0:
            state, single = saved(single), Classifier(**options)
            single.restore(state)
    assert answers(single, items) == answers(whole, items)
    assert guesses == result.guesses


def test_several_labels_meet_a_target_precision():
    classifier, (items, labels) = (
        trained("auto", *several(2000, seed=0), target_precision=0.98),
        several(1000, seed=1),
    )
    pairs = zip(classifier.predict(items).labels, labels, strict=True)
    assert np.mean([name in actual for given, actual in pairs for name in given or ()]) == pytest.approx(
        0.98, abs=0.015
    )


def test_categories_interact():
    rng = random.Random(0)
    items = [{name: rng.choice("xy") for name in "abcd"} for _ in range(500)]
    labels = [str(item["a"] == item["b"]) for item in items]
    classifier = trained("auto", items[:400], labels[:400])
    assert accuracy(classifier, items[400:], labels[400:]) == 1


@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
def test_a_band_of_a_number_at_any_scale(scale):
    values = np.random.default_rng(0).uniform(0, 10, (800, 2))
    items = [{"size": size * scale, "noise": noise} for size, noise in values.tolist()]
    labels = [str(3 < size < 7) for size in values[:, 0]]
    assert accuracy(trained("auto", items[:600], labels[:600]), items[600:], labels[600:]) > 0.95


def test_embeddings():
    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=500)
    vectors = rng.normal(size=(5, 384))[labels] * 0.2 + rng.normal(size=(500, 384))
    items, labels = [dict(enumerate(vector)) for vector in vectors / 20], labels.astype(str)
    assert accuracy(trained("auto", items[:300], labels[:300]), items[300:], labels[300:]) > 0.9


def test_texts_and_records_in_one_stream():
    pairs = [pair for kind in (texts, numeric, categorical) for pair in zip(*kind(300), strict=True)]
    random.Random(0).shuffle(pairs)
    items, labels = zip(*pairs, strict=True)
    classifier = trained("auto", items[:700], labels[:700])
    assert accuracy(classifier, items[700:], labels[700:]) > 0.85
    assert "a0=v1" in classifier.predict([{"a0": "v1", "a1": "v1"}], explain=True).words[0]


def fingerprint():
    items, labels = texts(1500, classes=40)
    classifier = trained("auto", items, labels, max_examples=1000, target_precision=0.9)
    digest = xxh64(repr(answers(classifier, items)).encode())
    for array in classifier.state().values():
        digest.update(array.tobytes())
    return digest.hexdigest()


def test_another_cpu_and_hash_seed_learn_the_same_bits():
    """`generic` has neither wide vectors nor fused multiply-add."""
    other = {"NUMBA_CPU_NAME": "generic", "PYTHONHASHSEED": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", "from tests.models.test_auto import fingerprint; print(fingerprint())"]
    printed = subprocess.run(
        command, env=os.environ | other, check=True, capture_output=True, text=True
    ).stdout
    assert printed.strip() == fingerprint()


def test_is_no_worse_for_having_evicted_examples():
    items, labels = texts(10_000, classes=20, on_subject=0.3)
    test = texts(3000, classes=20, on_subject=0.3, seed=1)
    newest = trained("auto", items[-1000:], labels[-1000:])
    assert accuracy(trained("auto", items, labels, max_examples=1000), *test) > accuracy(newest, *test)
