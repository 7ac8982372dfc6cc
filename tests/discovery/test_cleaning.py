"""Cleaning without labels."""

import random

import numpy as np
import pytest

from benchmarks.mail_generator import Mailer
from streamclf.discovery.cleaning import cleaned
from streamclf.discovery.discovery import discover
from streamclf.discovery.records import Window
from streamclf.settings.discovery import DiscoverySettings
from tests.models.generated import texts


def test_a_run_clusters_and_describes_mail_by_its_messages():
    items, labels = texts(300, 3, on_subject=0.9)
    nothing, ids = [None] * 300, list(map(str, range(300)))
    window = Window(ids, Mailer(0).mailed(items), nothing, nothing, [0.0] * 300, np.zeros(300))
    found = discover(window, [], DiscoverySettings())
    in_majority = sum(np.unique(np.array(labels)[one.members], return_counts=True)[1].max() for one in found)
    assert in_majority > 270
    assert {term for one in found for term in one.cluster.terms[:4]} <= set(" ".join(items).split())


def test_a_recurring_sentence_stays_if_its_texts_are_otherwise_alike():
    items, labels = texts(300, 10, on_subject=0.9)
    alerts = [f"Job {n} failed\n{text}" if labels[n] == "class 0" else text for n, text in enumerate(items)]
    assert cleaned([f"Scanned for viruses\n{text}" for text in alerts]) == alerts


@pytest.mark.parametrize("on_topic", [False, True])
def test_quotes_stay_only_if_they_are_like_their_replies(on_topic):
    rows, rng = list(zip(*texts(300, 10, on_subject=0.9), strict=True)), random.Random(0)
    quotes = [rng.choice([text for text, of in rows if of == label or not on_topic]) for _, label in rows]
    replies = [f"{text}\nAna wrote:\n> {quote}" for (text, _), quote in zip(rows, quotes, strict=True)]
    assert np.mean(["\n" in text for text in cleaned(replies)]) == pytest.approx(float(on_topic), abs=0.1)
