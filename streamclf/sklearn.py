"""The classifier as a scikit-learn estimator. scikit-learn is optional."""

from typing import Any, Self

import numpy as np

from streamclf.classifier import Classifier
from streamclf.classifier.frames import Frame, listed
from streamclf.classifier.validation import typed_label
from streamclf.errors import BadInput, needs_package
from streamclf.examples import class_key
from streamclf.kernels.jit import Array

with needs_package("streamclf.sklearn", package="scikit-learn"):
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import assert_all_finite
    from sklearn.utils.multiclass import check_classification_targets, unique_labels
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data


class StreamClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Takes texts, dicts, a data frame or a matrix, with one label for each. It never abstains.

    The parameters are those of `Classifier`, and None is its default. `classifier_` is the fitted one.

    >>> estimator = StreamClassifier().fit(["my card has not come", "why this fee"], [0, 1])
    >>> estimator.predict(["has my card come?"]).tolist()
    [0]
    """

    def __init__(
        self,
        model: str = "auto",
        *,
        max_examples: int | None = None,
        max_memory_mb: int | None = None,
        target_precision: float | None = None,
        max_classes: int | None = None,
        cleaning: bool | None = None,
        encoder: str | None = None,
        encoder_below: float | None = None,
        encoder_fingerprint: str | None = None,
        alpha: float | None = None,
        delta: float | None = None,
        k: int | None = None,
        votes: str | None = None,
        criterion: str | None = None,
        max_depth: int | None = None,
        min_leaf: int | None = None,
        min_gain: float | None = None,
        prune: bool | None = None,
    ) -> None:
        # scikit-learn finds the parameters in this signature, and wants each stored as it is.
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, and learn these examples in order."""
        for fitted in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, fitted)
        return self.partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn these examples too. New classes can come at any time, so `classes` is optional."""
        is_first = not self.__sklearn_is_fitted__()
        items, y = self._items(X, reset=is_first), _targets(y)
        if not len(y):
            raise BadInput("there are no examples to learn")
        known = [] if is_first else [self.classes_]
        all_classes = unique_labels(y, *known, *([] if classes is None else [classes]))
        options = {name: value for name, value in self.get_params().items() if value is not None}
        classifier = Classifier(**options) if is_first else self.classifier_
        classifier.learn(items, y)
        self.classifier_: Classifier = classifier
        self.classes_: Array = all_classes
        return self

    def predict(self, X: Any) -> Array:
        """Return each item's likeliest class."""
        best: Array = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """Return a row for each item, and a column for each of `classes_`."""
        check_is_fitted(self)
        given = self.classifier_.predict_proba(self._items(X, reset=False))
        by_key = {_key(label): column for column, label in enumerate(self.classes_.tolist())}
        probabilities = np.zeros((len(given), len(self.classes_)))
        probabilities[:, [by_key[_key(label)] for label in self.classifier_.classes]] = given
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classifier_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        accepted = tags.input_tags
        accepted.string = accepted.dict = accepted.allow_nan = accepted.sparse = True
        return tags

    def _items(self, X: Any, reset: bool) -> Any:
        """Turn a matrix into records whose features are numbered. The Classifier reads all else itself."""
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            return X
        if not hasattr(X, "tocsr"):
            X = np.asarray(X) if hasattr(X, "__array__") else listed(X, "X")
            if len(X) and any(isinstance(item, str | dict) for item in X):
                return X
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        if isinstance(X, np.ndarray):
            return Frame({f"x{i}": cells for i, cells in enumerate(X.T.tolist())}, len(X))
        names, values = [f"x{i}" for i in X.indices.tolist()], X.data.tolist()
        spans = map(slice, X.indptr[:-1], X.indptr[1:])
        return [dict(zip(names[span], values[span], strict=True)) for span in spans]


def _targets(y: Any) -> Any:
    if y is None:
        raise BadInput("StreamClassifier requires y to be passed, but the target y is None")
    y = column_or_1d(y, warn=True)
    assert_all_finite(y, input_name="y")
    if y.dtype == object and not isinstance(next(iter(y), ""), str):
        y = np.array(y.tolist())
    check_classification_targets(y)
    return y


def _key(label: object) -> str:
    return class_key(str(typed_label(label)))
