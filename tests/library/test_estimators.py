"""The scikit-learn and River estimators, under those packages' own checks and tools."""

import importlib
import sys

import numpy as np
import pandas as pd
import pytest
from river import checks, compose, evaluate, metrics
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from streamclf import Classifier, river, sklearn
from tests.models.generated import texts


def test_scikit_learns_own_checks():
    results = check_estimator(sklearn.StreamClassifier(), on_fail=None, on_skip=None)
    assert {one["check_name"]: one["exception"] for one in results if one["status"] == "failed"} == {}
    assert sum(one["status"] == "passed" for one in results) > 45


def test_rivers_own_checks():
    checks.check_estimator(river.StreamClassifier())


def test_in_a_pipeline_under_cross_validation_and_a_grid_search():
    items, labels = texts(300)
    frame = pd.DataFrame({"Summary": items})
    assert cross_val_score(sklearn.StreamClassifier(), frame, labels, cv=3).min() > 0.85
    assert (
        cross_val_score(sklearn.StreamClassifier(), items, labels, cv=3, scoring="neg_log_loss").min() > -0.5
    )
    pipeline = make_pipeline(FunctionTransformer(np.char.upper), sklearn.StreamClassifier())
    grid = {"streamclassifier__max_examples": np.array([4, 1000]), "streamclassifier__alpha": [None, 0.5]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(items, labels)
    assert search.best_params_["streamclassifier__max_examples"] == 1000
    assert search.score(*texts(100, seed=1)) > 0.85
    assert not hasattr(clone(search.best_estimator_)[-1], "classifier_")


def test_after_a_vectorizer():
    pipeline = make_pipeline(CountVectorizer(), sklearn.StreamClassifier()).fit(*texts(300))
    assert pipeline.score(*texts(100, seed=1)) > 0.8


def test_partial_fit_takes_new_classes_and_answers_as_the_library_does():
    items, names = texts(200)
    labels = [int(name[-1]) for name in names]
    estimator, classifier = sklearn.StreamClassifier(), Classifier()
    estimator.partial_fit(items[:1], labels[:1], classes=[9]).partial_fit(items[1:], labels[1:])
    classifier.learn(items, labels)
    assert estimator.classes_.tolist() == [0, 1, 2, 3, 9]
    probe = texts(30, seed=1)[0]
    expected = classifier.predict(probe)
    assert estimator.predict(probe).tolist() == expected.guesses
    assert estimator.predict_proba(probe).max(axis=1) == pytest.approx(expected.confidences, abs=1e-5)
    assert estimator.predict_proba(["zzz", None]).sum(axis=1) == pytest.approx(1)
    assert estimator.fit(items[:2], pd.Series([True, False], dtype="boolean")).predict(
        items[:1]
    ).tolist() == [True]


@pytest.mark.parametrize(
    ("model", "wrap"),
    [
        (river.StreamClassifier, str),
        (lambda: river.StreamClassifier(on="body", alpha=0.5).clone(), lambda text: {"body": text}),
        (lambda: compose.Renamer({"a": "text"}) | river.StreamClassifier(), lambda text: {"a": text}),
    ],
)
def test_progressive_validation(model, wrap):
    stream = [(wrap(item), label == "class 0") for item, label in zip(*texts(300), strict=True)]
    scores = evaluate.progressive_val_score(stream, model(), metrics.Accuracy() + metrics.ROCAUC())
    assert min(scores.get()) > 0.85


def test_a_river_clone_keeps_its_options_and_forgets_the_rest():
    model = river.StreamClassifier(max_examples=7)
    model.learn_one("a fee", 0)
    assert (model.predict_one("fee"), model.predict_proba_one("fee")) == (0, {0: 1})
    twin = model.clone()
    assert (twin.predict_one("fee"), twin.predict_proba_one("fee")) == (None, {})
    assert "max_examples=7" in repr(twin.classifier)


@pytest.mark.parametrize(("module", "package"), [("sklearn", "scikit-learn"), ("river", "river")])
def test_a_missing_package_is_named(monkeypatch, module, package):
    monkeypatch.delitem(sys.modules, f"streamclf.{module}")
    for name in [name for name in sys.modules if name.partition(".")[0] == module]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match=f"pip install {package}"):
        importlib.import_module(f"streamclf.{module}")
