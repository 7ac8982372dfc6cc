"""The classic models beside their scikit-learn counterparts, from texts and dicts, in CPU time on one thread.

python -m benchmarks.classic_models --data DIR [MODEL ...]
"""

import sys
import time
from collections.abc import Callable
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import CategoricalNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from benchmarks.datasets import Dataset, load
from benchmarks.goals import Goal
from benchmarks.results import Result, at_least, parser_for, report
from streamclf import Classifier

GENERATED = "generated vectors"
FIXED_COLUMNS = "scikit-learn on fixed columns"
TEXTS = ["banking77", "20news_bydate"]
VECTORS = ["khan_srbct", GENERATED]
CATEGORIES = ["uci_mushroom", "uci_car"]
# A contest is run again, up to this often, until it has taken this many seconds.
MOST_RUNS, SECONDS = 15, 1.5


class Contest(NamedTuple):
    model: str
    sets: list[str]
    steps: Callable[[], list]  # the counterpart's
    target: float | None = 1
    peer: str = "scikit-learn"


def numbers():
    return DictVectorizer(sparse=False, dtype=np.float32)


def table(dtype=object):
    """For the encoders, objects are the quickest input. Every record must have the same names."""
    return FunctionTransformer(lambda rows: np.array(list(map(itemgetter(*rows[0]), rows)), dtype))


def one_hot():
    return OneHotEncoder(sparse_output=False, dtype=np.float32)


def tf_idf():
    return TfidfVectorizer(sublinear_tf=True, dtype=np.float32)


def knn(**options):
    return KNeighborsClassifier(15, weights="distance", **options)


def shrunken():
    return NearestCentroid(shrink_threshold=1, priors="empirical")


def tree():
    return DecisionTreeClassifier(random_state=0)


CONTESTS = [
    Contest("knn", TEXTS, lambda: [tf_idf(), knn(metric="cosine")], target=2),
    Contest("knn", VECTORS, lambda: [numbers(), knn()]),
    Contest("knn", CATEGORIES, lambda: [table(), one_hot(), knn()]),
    Contest("centroid", VECTORS, lambda: [numbers(), NearestCentroid()]),
    Contest("shrunken-centroid", VECTORS, lambda: [numbers(), shrunken()]),
    Contest("categorical-nb", CATEGORIES, lambda: [table(), OrdinalEncoder(), CategoricalNB(alpha=0.1)]),
    Contest("tree", VECTORS, lambda: [numbers(), tree()]),
    Contest("tree", CATEGORIES, lambda: [table(), OrdinalEncoder(dtype=np.float32), tree()]),
    Contest("tree", TEXTS, lambda: [CountVectorizer(binary=True, dtype=np.float32), tree()]),
    # Quicker than DictVectorizer, but less work: it checks no value, and takes no gap or new name.
    Contest("knn", [GENERATED], lambda: [table(np.float32), knn()], None, FIXED_COLUMNS),
    Contest("centroid", [GENERATED], lambda: [table(np.float32), NearestCentroid()], None, FIXED_COLUMNS),
]


def vectors(count, seed, classes=20, features=128):
    """Like embeddings: a cloud around each class's centre."""
    centres = np.random.default_rng(0).normal(0, 0.4, (classes, features))
    random, names = np.random.default_rng(seed), [f"x{i}" for i in range(features)]
    labels = random.integers(classes, size=count)
    items = [dict(zip(names, row, strict=True)) for row in random.normal(centres[labels]).tolist()]
    return Dataset([], items, list(map(str, labels)))


def splits(data, name):
    if name == GENERATED:
        return vectors(10_000, seed=1), vectors(3000, seed=2)
    return load(data, name, "train"), load(data, name, "test")


def timed(fit, train, test):
    """The seconds to learn and to predict, and the accuracy."""
    started = time.process_time()
    predict = fit(train.items, train.labels)
    learned = time.process_time()
    guesses = predict(test.items)
    return learned - started, time.process_time() - learned, np.mean(np.array(guesses) == test.labels)


def race(contest, train, test):
    """The medians of `timed`, ours and theirs, from runs that take turns."""

    def ours(items, labels):
        classifier = Classifier(contest.model)
        classifier.learn(items, labels)
        classifier.predict(items[:1])  # trees and centroids are made at the first prediction
        return lambda items: classifier.predict(items).guesses

    def theirs(items, labels):
        return make_pipeline(*contest.steps()).fit(items, labels).predict

    with threadpool_limits(1), config_context(assume_finite=True, skip_parameter_validation=True):
        for fit in (ours, theirs):
            fit(train.items[:200], train.labels[:200])(train.items[:50])  # loads code
        runs, deadline = [], time.process_time() + SECONDS
        while time.process_time() < deadline and len(runs) < MOST_RUNS:
            runs.append([timed(fit, train, test) for fit in (ours, theirs)])
    return np.median(runs, axis=0)


def results(contest, name, train, test):
    ours, theirs = race(contest, train, test)
    accuracy = f"accuracy {ours[2]:.1%} / {theirs[2]:.1%}"
    for i, verb in enumerate(["learns", "predicts"]):
        work, ratio = f"{contest.model} {verb}, {name}, against {contest.peer}", theirs[i] / ours[i]
        detail = f"({1000 * ours[i]:,.1f} / {1000 * theirs[i]:,.1f} ms, {accuracy})"
        if contest.target:
            yield at_least(work, ratio, contest.target, "{:.2f}x", detail, goal=Goal.OTHER_MODELS)
        else:
            yield Result(work, f"{ratio:.2f}x {detail}")


def measure(data, models=()):
    for contest in CONTESTS:
        if contest.model in models or not models:
            for name in contest.sets:
                yield from results(contest, name, *splits(data, name))


def main():
    parser = parser_for(__doc__)
    parser.add_argument("models", nargs="*")
    arguments = parser.parse_args()
    sys.exit(report("Speed, streamclf / scikit-learn", measure(arguments.data, arguments.models)))


if __name__ == "__main__":
    main()
