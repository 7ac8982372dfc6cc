"""Checks on what callers hand in, so that a model sees only items and labels that it can learn."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from streamclf.classifier.label_encoder import Names
from streamclf.errors import BadInput
from streamclf.examples import Item, clean_features, clean_label, clean_name, names_of
from streamclf.limits import MAX_FEATURES, MAX_NUMBER, MAX_TEXT_BYTES
from streamclf.models import CATEGORICAL, MODELS, NUMERIC, TEXT

_KIND_OF_TYPE: dict[type, str] = {str: CATEGORICAL, float: NUMERIC}
_KIND_NAMES = {TEXT: "text", NUMERIC: "numeric features", CATEGORICAL: "categorical features"}


def listed(values: Iterable[Any], what: str) -> list[Any]:
    """Return any sequence, even NumPy's or pandas', as a list. A data frame gives a record for each row."""
    if type(values) is list:
        return values
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise BadInput(f"{what} must be a list, not {type(values).__name__}; put a single one in brackets")
    if hasattr(values, "columns") and hasattr(values, "to_dict"):
        return list(values.to_dict("records"))
    return list(values.tolist() if hasattr(values, "tolist") else values)


def keys_of(ids: Iterable[Any]) -> list[Any]:
    """Hash each id to a number that is never 0. The id 7 is the id "7", and None stays None."""
    return [
        None if value is None else xxh3_64_intdigest(str(value).encode(errors="surrogatepass")) or 1
        for value in listed(ids, "ids")
    ]


class CheckedBatch(NamedTuple):
    """The examples that can be learned, cleaned, and by index why the others cannot."""

    items: list[Item]
    labels: list[Names]
    refusals: dict[int, str]
    multi_label: bool | None


class InputValidator:
    """Checks items and labels against what one kind of model takes. Any thread may use it."""

    def __init__(self, model: str) -> None:
        self.model = model
        self.entry = MODELS[model]

    def check(self, items: list[Any], labels: list[Any], multi_label: bool | None) -> CheckedBatch:
        """Clean the examples. `multi_label` is None for an empty model, whose first example decides."""
        if len(items) != len(labels):
            raise BadInput(f"there are {len(items)} items but {len(labels)} labels")
        if self.plain(items) and set(map(type, labels)) in ({str}, {int}):
            with suppress(BadInput):  # The loop below finds out which are refused.
                cleaned = {label: (clean_name(label),) for label in set(labels)}
                return CheckedBatch(items, list(map(cleaned.__getitem__, labels)), {}, bool(multi_label))
        checked = CheckedBatch([], [], {}, None)
        for i, (item, label) in enumerate(zip(items, labels, strict=True)):
            try:
                item, label = self.clean(item), clean_label(label)
                self._check_count(len(names_of(label)), multi_label)
            except BadInput as refusal:
                checked.refusals[i] = str(refusal)
                continue
            checked.items.append(item)
            checked.labels.append(tuple(names_of(label)))
            if multi_label is None:
                multi_label = isinstance(label, list) and self.entry.multi_label
        return checked._replace(multi_label=multi_label)

    def plain(self, items: list[Any]) -> bool:
        """Say quickly whether `clean` is sure to return every item of a batch as it is."""
        types = set(map(type, items))
        if types == {str}:
            return TEXT in self.entry.takes and max(map(len, items)) <= MAX_TEXT_BYTES
        if types != {dict} or max(map(len, items)) > MAX_FEATURES:
            return False
        values = list(chain.from_iterable(map(dict.values, items)))
        kinds = {_KIND_OF_TYPE.get(kind) for kind in set(map(type, values))}
        if not kinds or not kinds <= self.entry.takes or set(map(type, set().union(*items))) != {str}:
            return False
        if NUMERIC not in kinds:
            return True
        numbers = filter(float.__instancecheck__, values) if CATEGORICAL in kinds else values
        return math.hypot(*numbers) <= MAX_NUMBER  # which NaN is not

    def clean(self, item: object) -> Item:
        """Return the item as models take it. Raise BadInput, without quoting it, if this model cannot."""
        cleaned: Item
        if isinstance(item, str):
            if len(item) > MAX_TEXT_BYTES:
                raise BadInput(f"the text has {len(item):,} characters; the limit is {MAX_TEXT_BYTES:,}")
            cleaned, kinds = item, {TEXT}
        elif isinstance(item, Mapping):
            cleaned = clean_features(item)
            kinds = {_KIND_OF_TYPE[kind] for kind in set(map(type, cleaned.values()))}
            kinds = kinds or self.entry.takes - {TEXT} or {NUMERIC}
        else:
            raise BadInput(f"an item must be text or a dict of features, not {type(item).__name__}")
        if not kinds <= self.entry.takes:
            taken = " or ".join(name for kind, name in _KIND_NAMES.items() if kind in self.entry.takes)
            given = _KIND_NAMES[min(kinds - self.entry.takes)]
            raise BadInput(f"the {self.model} model takes {taken}, not {given}")
        return cleaned

    def _check_count(self, n_labels: int, multi_label: bool | None) -> None:
        """A list of one label is as good as a single label, and every model takes it."""
        if n_labels != 1 and not self.entry.multi_label:
            raise BadInput(
                f"the {self.model} model takes one label, not a list of {n_labels}; the auto model takes both"
            )
        if n_labels != 1 and multi_label is False:
            raise BadInput(f"the model has learned single labels, and this example has a list of {n_labels}")
