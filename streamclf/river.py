"""The classifier as a River estimator. River is optional."""

from collections.abc import Mapping
from typing import Any

from streamclf.cells import as_text
from streamclf.classifier import Classifier
from streamclf.errors import needs_package
from streamclf.examples import TextWithMetadata

with needs_package("streamclf.river", package="river"):
    from river import base


class StreamClassifier(base.Classifier):  # type: ignore[misc]
    """Takes a text or a dict, with one label. It answers None only before it has learned anything.

    `on` is the key of a dict's text, and the rest of the dict is its features. The other arguments are
    those of `Classifier`, and `classifier` is the one that learns.

    >>> model = StreamClassifier()
    >>> model.learn_one("my card has not come", True)
    >>> model.learn_one("why this fee", False)
    >>> model.predict_one("has my card come?")
    True
    """

    def __init__(self, model: str = "auto", on: str = "text", **options: Any) -> None:
        self.model, self.on, self.options = model, on, options
        self.classifier = Classifier(model, **options)

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Any, y: Any) -> None:
        self.classifier.learn(self._items(x), [y])

    def predict_one(self, x: Any) -> Any:
        return self.classifier.predict(self._items(x)).guesses[0]

    def predict_proba_one(self, x: Any) -> dict[Any, float]:
        shares = self.classifier.predict_proba(self._items(x))[0].astype(float)
        return dict(zip(self.classifier.classes, (shares / shares.sum()).tolist(), strict=True))

    def _items(self, x: Any) -> Any:
        if not isinstance(x, Mapping):
            return [x]
        # The order of a dict's keys means nothing in River.
        features = {name: x[name] for name in sorted(x, key=str) if name != self.on}
        return [TextWithMetadata(as_text(x[self.on]), features)] if self.on in x else [features]
