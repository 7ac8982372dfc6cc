"""Feature extractors, through which every model reads its items.

A new source of features, such as a sentence encoder, is one more class here, which a model names as its
`extractor`. The Classifier cleans each text before a model sees it, with `cleaning.cleaner`.
"""

from collections.abc import Callable, Sequence
from itertools import chain, groupby
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from streamclf.examples import Item
from streamclf.features.bags import Bags, vstack
from streamclf.features.binning import binned_bags
from streamclf.features.records import record_bags
from streamclf.features.spelling import spelled
from streamclf.features.text import tokenize
from streamclf.features.tfidf import EQUAL_WEIGHTS, sublinear_tf, to_unit_length
from streamclf.kernels.strings import Strings

# These are the weights of a WORD, a STEM, a PAIR, a FRAGMENT and a SHAPE.
WEIGHTS_BY_KIND = np.array([1, 1, 0.65, 0.45, 0.65], np.float32)


class FeatureExtractor(Protocol):
    """It keeps no state, so any thread may call it. An item's bag depends on no other item."""

    @property
    def weighs_asides(self) -> bool:
        """Say whether a text may end with the asides that `text` describes."""

    def transform(self, items: Sequence[Item]) -> Bags:
        """Return a new bag for each of one or more valid items."""

    def feature_names(self, items: Sequence[Item]) -> Strings:
        """Name the word or feature behind each token of the items' bags."""


class PlainFeatures(NamedTuple):
    """A text gives its words, and a record gives its values as they are.

    >>> PlainFeatures().transform([{"age": 31.0, "plan": "free"}, "to be or not to be"]).data.tolist()
    [31.0, 1.0, 2.0, 2.0, 1.0, 1.0]
    """

    tf: Literal["count", "binary", "sublinear", "unit"] = "count"  # `unit` is sublinear, then normalised
    attributes: bool = False  # whether an ATTRIBUTE token follows each feature
    numbers: bool = True  # if not, a number is a category
    weighs_asides: bool = False

    def transform(self, items: Sequence[Item]) -> Bags:
        return _by_type(items, self._words, lambda run: record_bags(run, self.attributes, self.numbers))

    def feature_names(self, items: Sequence[Item]) -> Strings:
        return _names_by_type(items, False, list)

    def _words(self, texts: list[str]) -> Bags:
        bags = tokenize(texts)
        if self.tf == "unit":
            to_unit_length(bags, EQUAL_WEIGHTS, True)
        elif self.tf != "count":
            bags.data[:] = 1 if self.tf == "binary" else sublinear_tf(bags.data)
        return bags


class DetailedFeatures:
    """A text also gives stems, pairs and fragments, and a record is binned. Each bag has length UNIT."""

    weighs_asides = True

    def transform(self, items: Sequence[Item]) -> Bags:
        return _by_type(items, self._texts, self._records)

    def feature_names(self, items: Sequence[Item]) -> Strings:
        return _names_by_type(items, True, self._field_names)

    def _field_names(self, item: Any) -> list[str]:
        names = [f"{name}={value}" if isinstance(value, str) else name for name, value in item.items()]
        return [names[source] for source in binned_bags([item])[1].tolist()]

    def _texts(self, texts: list[str]) -> Bags:
        to_unit_length(bags := tokenize(texts, detail=True), WEIGHTS_BY_KIND, True)
        return bags

    def _records(self, records: list[Any]) -> Bags:
        to_unit_length(bags := binned_bags(records)[0], EQUAL_WEIGHTS, False)
        return bags


def _by_type(items: Sequence[Item], of_texts: Callable[..., Bags], of_records: Callable[..., Bags]) -> Bags:
    if isinstance(items, Strings) or set(map(type, items)) == {str}:
        return of_texts(items)
    runs = groupby(items, type)
    parts = [(of_texts if issubclass(kind, str) else of_records)(list(run)) for kind, run in runs]
    return parts[0] if len(parts) == 1 else vstack(parts)


def _names_by_type(items: Sequence[Any], detail: bool, of_other: Callable[[Any], list[str]]) -> Strings:
    if isinstance(items, Strings):
        return spelled(items, detail=detail)[1]
    names: list[str] = []
    for kind, run in groupby(items, type):
        own = list(run)
        names += spelled(own, detail=detail)[1] if issubclass(kind, str) else chain(*map(of_other, own))
    return Strings.of(names)
