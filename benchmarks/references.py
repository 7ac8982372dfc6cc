"""The classic models' reference results on real sets, through `streamclf evaluate`.

python -m benchmarks.references --data DIR
"""

import json
import os
import subprocess
import sys

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from benchmarks.datasets import load, path_of
from benchmarks.results import Result, at_least, parser_for, report
from streamclf import Classifier

KHAN = "khan_srbct"
# The model, the set, and scikit-learn's accuracy in percent.
ACCURACIES = [
    ("knn", "banking77", 83.4),
    ("knn", "20news_bydate", 74.4),
    ("tree", "uci_mushroom", 100),
    ("tree", "uci_car", 95.1),
]


def evaluate(data, name, model, **settings):
    command = [sys.executable, "-m", "streamclf", "evaluate", path_of(data, name, "train"), "--json"]
    command += ["--test", path_of(data, name, "test"), "--model", model]
    variables = {f"STREAMCLF_MODEL__{key.upper()}": str(value) for key, value in settings.items()}
    return json.loads(subprocess.check_output(command, env=os.environ | variables))


def errors(data, model, **settings):
    result = evaluate(data, KHAN, model, **settings)
    return round((1 - result["accuracy"]) * result["scored"])


def exactly(work, value, target):
    return Result(work, str(value), f"= {target}", value == target)


def measure(data):
    train, test = load(data, KHAN, "train"), load(data, KHAN, "test")
    peer = make_pipeline(DictVectorizer(sparse=False), NearestCentroid()).fit(train.items, train.labels)
    theirs = peer.predict(test.items)
    centroid, shrunken = Classifier("centroid"), Classifier("shrunken-centroid", delta=4.34)
    for classifier in (centroid, shrunken):
        classifier.learn(train.items, train.labels)
    unlike = np.count_nonzero(theirs != centroid.predict(test.items).guesses)
    yield exactly(f"centroid, {KHAN}: guesses unlike NearestCentroid's", unlike, 0)
    yield exactly(
        f"centroid, {KHAN}: errors", errors(data, "centroid"), np.count_nonzero(theirs != test.labels)
    )
    for delta, target in [(0, 5), (4.34, 0)]:
        found = errors(data, "shrunken-centroid", delta=delta)
        yield exactly(f"shrunken-centroid, {KHAN}, delta={delta}: errors", found, target)
    genes = np.count_nonzero(shrunken._model.online.model.centroids.weights)
    yield exactly(f"shrunken-centroid, {KHAN}, delta=4.34: genes that survive", genes, 43)

    for model, name, target in ACCURACIES:
        accuracy = round(100 * evaluate(data, name, model)["accuracy"], 1)
        yield at_least(f"{model}, {name}: accuracy", accuracy, target, "{:.1f}%")
    yield from votes(data)


def votes(data):
    """On 87 test rows, scikit-learn's 92.0% is one of several results, as its seed breaks ties."""
    train, test = load(data, "uci_vote", "train"), load(data, "uci_vote", "test")
    peers = (make_pipeline(DictVectorizer(), DecisionTreeClassifier(random_state=seed)) for seed in range(20))
    theirs = [peer.fit(train.items, train.labels).score(test.items, test.labels) for peer in peers]
    detail = f"(scikit-learn: {min(theirs):.1%} to {max(theirs):.1%} by seed, median {np.median(theirs):.1%})"
    ours = evaluate(data, "uci_vote", "tree")["accuracy"]
    yield at_least("tree, uci_vote: accuracy", ours, min(theirs), "{:.1%}", detail)
    unpruned = evaluate(data, "uci_vote", "tree", criterion="gain", prune=False)["accuracy"]
    yield Result("tree, uci_vote, criterion=gain, prune=false: accuracy", f"{unpruned:.1%}")


def main():
    sys.exit(report("Reference results", measure(parser_for(__doc__).parse_args().data)))


if __name__ == "__main__":
    main()
