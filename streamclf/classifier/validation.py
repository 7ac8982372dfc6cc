"""Checks on what callers hand in, so that a model sees only items and labels that it can learn."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np
from xxhash import xxh3_64_intdigest

from streamclf.errors import BadInput
from streamclf.examples import Features, Item, class_key, clean_label, clean_name, names_of
from streamclf.limits import MAX_FEATURES, MAX_NUMBER, MAX_TEXT_BYTES
from streamclf.models import CATEGORICAL, MODELS, NUMERIC, TEXT
from streamclf.settings.model import ModelSettings

_KIND_OF_TYPE: dict[type, str] = {str: CATEGORICAL, float: NUMERIC}
_KIND_NAMES = {TEXT: "text", NUMERIC: "numeric features", CATEGORICAL: "categorical features"}


def listed(values: Iterable[Any], what: str) -> list[Any]:
    """Any sequence, numpy's and pandas' among them, as a list. A data frame gives a record for each row."""
    if type(values) is list:
        return values
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise BadInput(f"{what} must be a list, not {type(values).__name__}; put a single one in brackets")
    if hasattr(values, "columns") and hasattr(values, "to_dict"):
        return list(values.to_dict("records"))
    return list(values.tolist() if hasattr(values, "tolist") else values)


def keys_of(ids: Iterable[Any]) -> list[Any]:
    """A hash of each id, where 7 is "7", that is never 0. None stays None."""
    return [
        None if value is None else xxh3_64_intdigest(str(value).encode(errors="surrogatepass")) or 1
        for value in listed(ids, "ids")
    ]


class CheckedBatch(NamedTuple):
    """What learning a batch would do. Refused examples have no entry in `items` or `classes`."""

    items: list[Item]
    classes: list[tuple[int, ...]]
    refusals: dict[int, str]
    new_names: list[str]
    multi_label: bool | None


class InputValidator:
    """Numbers the classes in order of first appearance. A class keeps its number, even when it empties."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.entry = MODELS[settings.name]
        self.names: list[str] = []
        self.multi_label: bool | None = None  # the first example decides
        self._numbers: dict[str, int] = {}  # by class key
        self._as_spelled: dict[str, tuple[int]] = {}  # a shortcut for single labels

    def check(self, items: list[Any], labels: list[Any]) -> CheckedBatch:
        """Change nothing."""
        if len(items) != len(labels):
            raise BadInput(f"there are {len(items)} items but {len(labels)} labels")
        if not self.multi_label and self.plain(items) and set(map(type, labels)) in ({str}, {int}):
            with suppress(BadInput):  # then find out, one by one, which are refused
                return self._check_plain(items, labels)
        checked, multi_label = CheckedBatch([], [], {}, [], None), self.multi_label
        added: dict[str, int] = {}
        for i, (item, label) in enumerate(zip(items, labels, strict=True)):
            try:
                item, label = self.clean(item), clean_label(label)
                self._check_task(isinstance(label, list), multi_label)
                checked.classes.append(self._numbered(names_of(label), added, checked.new_names))
            except BadInput as refusal:
                checked.refusals[i] = str(refusal)
            else:
                checked.items.append(item)
                multi_label = isinstance(label, list)
        return checked._replace(multi_label=multi_label)

    def accept(self, new_names: Sequence[str], multi_label: bool | None) -> None:
        self.multi_label = multi_label
        for name in new_names:
            self._numbers[class_key(name)] = len(self.names)
            self._as_spelled[name] = (len(self.names),)
            self.names.append(name)

    def plain(self, items: list[Any]) -> bool:
        """A quick look at a whole batch: if True, `clean` would return every item as it is."""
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
        """The item as models take it. Raises BadInput, without quoting it, if this model cannot."""
        cleaned: Item
        if isinstance(item, str):
            if len(item) > MAX_TEXT_BYTES:
                raise BadInput(f"the text has {len(item):,} characters; the limit is {MAX_TEXT_BYTES:,}")
            cleaned, kinds = item, {TEXT}
        elif isinstance(item, Mapping):
            cleaned = _clean_features(item)
            kinds = {_KIND_OF_TYPE[kind] for kind in set(map(type, cleaned.values()))}
            kinds = kinds or self.entry.takes - {TEXT} or {NUMERIC}
        else:
            raise BadInput(f"an item must be text or a dict of features, not {type(item).__name__}")
        if not kinds <= self.entry.takes:
            taken = " or ".join(name for kind, name in _KIND_NAMES.items() if kind in self.entry.takes)
            given = _KIND_NAMES[min(kinds - self.entry.takes)]
            raise BadInput(f"the {self.settings.name} model takes {taken}, not {given}")
        return cleaned

    def _check_plain(self, items: list[Any], labels: list[Any]) -> CheckedBatch:
        added: dict[str, int] = {}
        new_names: list[str] = []
        classes = {
            label: self._as_spelled.get(label) or self._numbered([clean_name(label)], added, new_names)
            for label in dict.fromkeys(labels)
        }
        return CheckedBatch(items, list(map(classes.__getitem__, labels)), {}, new_names, False)

    def _check_task(self, is_list: bool, multi_label: bool | None) -> None:
        if is_list and not self.entry.multi_label:
            raise BadInput(
                f"the {self.settings.name} model takes one label, not a list; the auto model takes both"
            )
        if multi_label is not None and is_list != multi_label:
            learned, given = (
                ("lists of labels", "a single label") if multi_label else ("single labels", "a list")
            )
            raise BadInput(f"the model has learned {learned}, and this example has {given}")

    def _numbered(self, names: Sequence[str], added: dict[str, int], new_names: list[str]) -> tuple[int, ...]:
        keys = list(map(class_key, names))
        fresh = {
            key: name
            for key, name in zip(keys, names, strict=True)
            if key not in self._numbers and key not in added
        }
        if len(self.names) + len(added) + len(fresh) > self.settings.max_classes:
            raise BadInput(
                f"a new class would pass the limit of {self.settings.max_classes:,} (model.max_classes)"
            )
        for key, name in fresh.items():
            added[key] = len(self.names) + len(added)
            new_names.append(name)
        return tuple(added[key] if key in added else self._numbers[key] for key in keys)


def _clean_features(record: Mapping[Any, Any]) -> Features:
    """Names as text, and values as text or finite numbers. None and NaN are missing, so are left out."""
    if len(record) > MAX_FEATURES:
        raise BadInput(f"there are {len(record):,} features; the limit is {MAX_FEATURES:,}")
    features: Features = {}
    for name, value in record.items():
        if isinstance(value, bool | np.bool_):
            features[str(name)] = "true" if value else "false"
        elif isinstance(value, str):
            features[str(name)] = str(value)
        elif isinstance(value, float | int | Real):  # the first two are quicker to check
            if abs(cast(float, value)) > MAX_NUMBER:
                raise BadInput(f"a feature's value is beyond ±{MAX_NUMBER:g}")
            if not math.isnan(value):
                features[str(name)] = float(value)
        elif value is not None:
            raise BadInput(f"a feature's value must be a number or text, not {type(value).__name__}")
    return features
