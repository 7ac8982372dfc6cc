"""How little the model's classes cover each message.

Confidence alone is a weak sign, since a new subject is often close to an old one. The strong sign is
a region with much traffic and few learned examples. So a message's coverage is

    (learned neighbours + belief) / (learned neighbours expected + 1)

where the expectation follows from how many examples its guessed class has for each message. Where a
class has too few examples to expect any, that leaves the model's belief: confidence times familiarity.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from streamclf.clustering.neighbours import nearest, shares
from streamclf.clustering.records import Window
from streamclf.clustering.smoothing import SHARPNESS, walk
from streamclf.clustering.space import BATCH, NEIGHBOURS, drawn, folded
from streamclf.clustering.vectors import Lexicon, fit, membership
from streamclf.examples import Label, class_key, names_of
from streamclf.features.jit import Array

# Novelty is this much the model's doubt, and otherwise the lack of coverage.
DOUBT_SHARE = 0.35
MOST_MESSAGES = MOST_EXAMPLES = 20_000
# With more examples than this for each message, a small subject's neighbours would all be examples.
EXAMPLES_PER_MESSAGE = 4
_ALWAYS_KEPT = 50


class Assessment(NamedTuple):
    novelty: Array  # by message, 0 to 1
    doubt: Array  # by message: 1 less the model's belief
    lexicon: Lexicon  # of traffic and examples together
    background: Array  # their mean vector
    neighbours: csr_array  # by message: the share of each sampled message among its neighbours
    sample: Array

    def links(self, clusters: list[Array]) -> Array:
        """Row i, column j: the share of cluster i's neighbours that are in cluster j."""
        labels = np.full(len(self.novelty), -1)
        for label, members in enumerate(clusters):
            labels[members] = label
        means = membership(labels)
        return np.asarray((means @ self.neighbours @ means[:, self.sample].sign().T).toarray())


def assess(window: Window) -> Assessment:
    texts, text_of = folded(window.texts)
    copies, first = np.bincount(text_of), np.unique(text_of, return_index=True)[1]
    guessed = np.array([guess is not None for guess in window.guesses])
    doubt = 1 - np.clip(guessed * np.asarray(window.confidences) * window.familiarity, 0, 1)
    classes = [_class_of(window.guesses[i]) for i in first]

    sample, unsampled = drawn(copies, MOST_MESSAGES)
    traffic = Counter(classes[i] for i in sample)
    examples, supply = _examples(window, traffic)
    lexicon, vectors = fit(
        [texts[i] for i in sample] + examples, np.concatenate([copies[sample], np.ones(len(examples))])
    )
    # A row for each distinct text. The columns are the sampled texts, and then the examples.
    parts = [walk(nearest(vectors, vectors, NEIGHBOURS))[: len(sample)]]
    for start in range(0, len(unsampled), BATCH):
        batch = lexicon.vectors([texts[i] for i in unsampled[start : start + BATCH]])
        parts.append(shares(nearest(batch, vectors, NEIGHBOURS).power(SHARPNESS)))
    near = vstack(parts, format="csr")[np.argsort(np.concatenate([sample, unsampled]))]
    near_traffic, near_examples = near[:, : len(sample)], near[:, len(sample) :]

    examples_per_message = np.array([supply[classes[i]] / traffic[classes[i]] for i in sample])
    seen = NEIGHBOURS * near_examples.sum(axis=1)
    expected = NEIGHBOURS * (near_traffic @ examples_per_message)
    coverage = np.minimum((seen + 1 - doubt[first]) / (expected + 1), 1)
    own = (1 - DOUBT_SHARE) * (1 - coverage) + DOUBT_SHARE * doubt[first]
    neighbours = shares(near_traffic)
    novelty = np.where(np.diff(neighbours.indptr), (own + neighbours @ own[sample]) / 2, own)
    learned = {text for text, _ in window.learned}
    novelty[[text in learned for text in texts]] = 0
    novelty = np.clip(novelty, 0, 1)
    return Assessment(
        novelty[text_of], doubt, lexicon, vectors.mean(axis=0), neighbours[text_of], first[sample]
    )


def _examples(window: Window, traffic: Counter[str]) -> tuple[list[str], Counter[str]]:
    """The newest distinct examples of each class, in proportion to its traffic, and how many each has."""
    per_message = min(EXAMPLES_PER_MESSAGE, MOST_EXAMPLES / traffic.total())
    examples, supply = [], Counter[str]()
    for text, label in dict(reversed(window.learned)).items():
        name = _class_of(label)
        if supply[name] < max(per_message * traffic[name], _ALWAYS_KEPT):
            examples.append(text)
            supply[name] += 1
    return examples, supply


def _class_of(label: Label | None) -> str:
    return min(map(class_key, names_of(label)), default="")
