"""Runs every model and every way to cluster once, which leaves their kernels in numba's cache."""

import io
import random
from typing import get_args

import msgspec
import numpy as np

from streamclf import Classifier
from streamclf.discovery.discovery import discover
from streamclf.discovery.records import Window
from streamclf.formats.messages import MessageDecoder
from streamclf.formats.predictions import PredictionEncoder
from streamclf.labels.block_rows import picked
from streamclf.models import CATEGORICAL, MODELS, NUMERIC, TEXT
from streamclf.settings import Settings
from streamclf.settings.discovery import DiscoverySettings, Linkage
from streamclf.tickets import NEW_SUBJECT, SUBJECTS, tickets
from streamclf.transport.batches import RecordBatch
from streamclf.transport.protocol import Record, TopicPartition

_EXAMPLES = 1200


def exercise(model, items, labels):
    """Learn, correct, evict, retract and predict, and then do the same again from a snapshot."""
    ids, half = range(len(items)), len(items) // 2
    snapshot = None
    for _ in range(2):
        classifier = Classifier(model, max_examples=half)
        if snapshot is not None:
            classifier.restore(np.load(snapshot))
        classifier.predict(items[:5])
        classifier.learn(items, labels, ids=ids)
        classifier.learn(items[-10:], labels[:10], ids=ids[-10:])
        classifier.retract(ids[-5:])
        classifier.test_then_learn(items[:50], labels[:50])
        classifier.predict(items)
        classifier.predict(items[:5], top_k=3, explain=True)
        snapshot = io.BytesIO()
        np.savez(snapshot, allow_pickle=False, **classifier.state())
        snapshot.seek(0)


def compile_models():
    texts, labels = tickets(_EXAMPLES)
    rng = random.Random(0)
    items = {
        TEXT: texts,
        NUMERIC: [{subject: rng.gauss(subject == label, 0.3) for subject in SUBJECTS} for label in labels],
        CATEGORICAL: [dict(zip("abcde", text.split(), strict=False)) for text in texts],
    }
    for model, entry in MODELS.items():
        for kind in sorted(entry.takes):
            exercise(model, items[kind], labels)
            if entry.multi_label:
                exercise(model, items[kind], [[label, "ticket"] for label in labels])


def compile_batches():
    """A large batch has kernels to be read, matched, written and joined, and for its texts beyond ASCII."""
    texts, labels = tickets(_EXAMPLES)
    values = [msgspec.json.encode({"id": number, "text": f"{text} é"}) for number, text in enumerate(texts)]
    batch = RecordBatch([Record(TopicPartition("", 0), 0, 0, None, value, []) for value in values])
    rules = [{"field": "text", test: "fee", "label": "fees"} for test in ("equals", "matches")]
    messages, classifier = MessageDecoder(Settings(routing={"rules": rules})).decode(batch), Classifier()
    classifier.learn(texts, labels)
    PredictionEncoder(Settings(), "").encode(
        messages.ids, classifier.predict(messages.items), model_version=""
    )
    picked(msgspec.Raw(msgspec.msgpack.encode(texts)), [0])


def compile_discovery():
    known, labels = tickets(_EXAMPLES)
    classifier = Classifier()
    classifier.learn(known, labels)
    texts, _ = tickets(_EXAMPLES, seed=1, subjects=(*SUBJECTS, NEW_SUBJECT))
    answers = classifier.predict(texts)
    window = Window(
        list(map(str, range(len(texts)))),
        texts,
        answers.labels,
        answers.guesses,
        answers.confidences,
        answers.familiarity,
        learned=list(zip(known, labels, strict=True)),
    )
    for linkage in get_args(Linkage):
        discover(window, [], DiscoverySettings(linkage=linkage))


if __name__ == "__main__":
    compile_models()
    compile_batches()
    compile_discovery()
