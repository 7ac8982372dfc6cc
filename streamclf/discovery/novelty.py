"""How little the model's classes cover each message, and whether chance explains that for a cluster.

Confidence alone is a weak sign, since a new subject is often close to an old one. The strong sign is
a region with much traffic and few learned examples. So a message's coverage is

    (learned neighbours + belief) / (learned neighbours expected + 1)

where the expectation is what the examples of its guessed class have around them. Where a class has
too few examples to expect any, that leaves the model's belief: confidence times familiarity.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack
from scipy.special import ndtr

from streamclf.discovery.neighbours import nearest, shares
from streamclf.discovery.records import Window
from streamclf.discovery.smoothing import SHARPNESS, walk
from streamclf.discovery.space import BATCH, NEIGHBOURS, drawn, folded
from streamclf.discovery.vectors import fit
from streamclf.examples import Label, class_key, names_of
from streamclf.kernels.jit import Array

# Novelty is this much the model's doubt, and otherwise the lack of coverage.
DOUBT_SHARE = 0.3
# A lone odd message is no subject, so novelty is averaged this many times with the neighbours'.
ROUNDS = 3
# Messages this novel are suspects.
SUSPECT = 0.4
# As evidence, the model's belief in a message is worth this much of an example.
BELIEF_WEIGHT = 0.2
MOST_MESSAGES = MOST_EXAMPLES = 20_000
# With more examples than this for each message, a small subject's neighbours would all be examples.
EXAMPLES_PER_MESSAGE = 4
_ALWAYS_KEPT = 50


class Visits(NamedTuple):
    """By sampled message: how much of other texts' neighbourhoods it makes up."""

    by_messages: Array
    by_examples: Array
    expected: Array  # by examples, if the classes covered it


class Assessment(NamedTuple):
    novelty: Array  # by message, 0 to 1
    belief: Array  # by message, 0 to 1
    neighbours: csr_array  # by message: the share of each sampled message among its neighbours
    sample: Array
    visits: Visits

    def suspects(self) -> Array:
        return self.novelty >= SUSPECT

    def p_values(self, clusters: list[Array]) -> Array:
        """For each cluster, the chance of so few examples and so little belief if the classes covered it.

        This compares two Poisson counts by their square roots. It counts the examples that choose the
        cluster as a neighbour, since suspects were picked for choosing no example themselves.
        """
        covered = self.belief[~self.suspects()]
        usual_belief = covered.mean() if len(covered) else 1
        scores = []
        for members in clusters:
            sampled = np.isin(self.sample, members)
            messages, seen, expected = (column[sampled].sum() for column in self.visits)
            variance = (1 + expected / max(messages, 1)) / 4
            seen += BELIEF_WEIGHT * self.belief[members].sum()
            expected += BELIEF_WEIGHT * usual_belief * len(members)
            scores.append((np.sqrt(seen) - np.sqrt(expected)) / np.sqrt(variance))
        return np.asarray(ndtr(scores))


def assess(window: Window) -> Assessment:
    texts, text_of = folded(window.texts)
    copies, first = np.bincount(text_of), np.unique(text_of, return_index=True)[1]
    guessed = np.array([guess is not None for guess in window.guesses])
    belief = np.clip(guessed * np.asarray(window.confidences) * window.familiarity, 0, 1)

    sample, unsampled = drawn(copies, MOST_MESSAGES)
    classes = [_class_of(window.guesses[i]) for i in first[sample]]
    examples = _examples(window, Counter(classes))
    lexicon, vectors = fit(
        [*(texts[i] for i in sample), *examples], np.concatenate([copies[sample], np.ones(len(examples))])
    )
    # Its rows and columns are the sampled texts, and then the examples.
    graph = walk(nearest(vectors, vectors, NEIGHBOURS))
    rates, visits = _examples_around(graph, classes, list(examples.values()))
    parts = [graph[: len(sample)]]
    for start in range(0, len(unsampled), BATCH):
        batch = lexicon.vectors([texts[i] for i in unsampled[start : start + BATCH]])
        parts.append(shares(nearest(batch, vectors, NEIGHBOURS).power(SHARPNESS)))
    near = vstack(parts, format="csr")[np.argsort(np.concatenate([sample, unsampled]))]
    near_traffic, near_examples = near[:, : len(sample)], near[:, len(sample) :]

    seen, expected = NEIGHBOURS * near_examples.sum(axis=1), NEIGHBOURS * (near_traffic @ rates)
    coverage = np.minimum((seen + belief[first]) / (expected + 1), 1)
    novelty = 1 - (1 - DOUBT_SHARE) * coverage - DOUBT_SHARE * belief[first]
    neighbours = shares(near_traffic)
    for _ in range(ROUNDS):
        novelty = np.where(np.diff(neighbours.indptr), (novelty + neighbours @ novelty[sample]) / 2, novelty)
    learned = {text for text, _ in window.learned}
    novelty[[text in learned for text in texts]] = 0
    return Assessment(np.clip(novelty, 0, 1)[text_of], belief, neighbours[text_of], first[sample], visits)


def _examples_around(graph: csr_array, guessed: list[str], taught: list[str]) -> tuple[Array, Visits]:
    """For each sampled message, the examples to a message that are usual in its class, and its visits.

    The rate is taken around the class's examples. A new subject mistaken for the class would dilute
    one taken over its traffic.
    """
    count = len(guessed)
    others = shares(graph - diags_array(graph.diagonal()))
    messages, examples = others[:count, :count], others[count:]
    names, classes = np.unique(guessed + taught, return_inverse=True)
    to_messages, to_examples = (
        np.bincount(classes[count:], part.sum(axis=1), len(names))
        for part in (examples[:, :count], examples[:, count:])
    )
    rates = (to_examples / (to_messages + 1))[classes[:count]]
    return rates, Visits(messages.sum(axis=0), examples[:, :count].sum(axis=0), rates @ messages)


def _examples(window: Window, traffic: Counter[str]) -> dict[str, str]:
    """The newest distinct examples of each class, in proportion to its traffic, and their classes."""
    per_message = min(EXAMPLES_PER_MESSAGE, MOST_EXAMPLES / traffic.total())
    examples, supply = {}, Counter[str]()
    for text, label in dict(reversed(window.learned)).items():
        name = _class_of(label)
        if supply[name] < max(per_message * traffic[name], _ALWAYS_KEPT):
            examples[text] = name
            supply[name] += 1
    return examples


def _class_of(label: Label | None) -> str:
    return min(map(class_key, names_of(label)), default="")
