"""Checks on what callers hand in, so that a model sees only items and labels that it can learn."""

import logging
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np
from xxhash import xxh3_64_intdigest

from streamclf.cells import as_integer, is_missing
from streamclf.classifier.allowed_classes import AllowedClasses
from streamclf.classifier.frames import single_column
from streamclf.classifier.label_encoder import Names, TypedName
from streamclf.errors import BadInput
from streamclf.examples import (
    Item,
    Label,
    TextWithMetadata,
    clean_features,
    clean_label,
    clean_metadata,
    clean_name,
    item_of,
    names_of,
    reads_as_given,
)
from streamclf.limits import MAX_FEATURES, MAX_NUMBER, MAX_TEXT_BYTES
from streamclf.models import CATEGORICAL, MODELS, NUMERIC, TEXT

logger = logging.getLogger(__name__)

_KIND_OF_TYPE: dict[type, str] = {str: CATEGORICAL, float: NUMERIC}
_PLAIN_LABELS = frozenset([str, int, bool])
_KIND_NAMES = {TEXT: "text", NUMERIC: "numeric features", CATEGORICAL: "categorical features"}


class HashedId(int):
    """An id that a saved model has only the hash of."""


def keys_of(ids: Iterable[Any]) -> list[Any]:
    """Hash each id to a number that is never 0. The ids 7, 7.0 and "7" are one, and a missing id is None."""
    return list(map(_key, single_column(ids, "ids")))


def typed_label(label: object) -> Label:
    """Clean a caller's label. A number or a boolean becomes a name that remembers it."""
    if isinstance(label, np.ndarray):
        label = label.tolist()
    if isinstance(label, list | tuple | set | frozenset):
        return clean_label(label, _typed_name)
    return _typed_name(label)


def _typed_name(name: Any) -> str:
    if isinstance(name, str):
        return clean_name(name)
    if is_missing(name):
        raise BadInput("the label is null; leave out the examples that have none")
    name = name.item() if isinstance(name, np.number | np.bool_) else name
    if isinstance(name, bool):
        return TypedName.of(name)
    clean_name(as_integer(name))  # This refuses all but whole numbers.
    return TypedName.of(name if isinstance(name, float) else int(name))


def _key(id_: Any) -> int | None:
    if type(id_) is HashedId:
        return int(id_)
    if type(id_) is not str and type(id_) is not int:
        if is_missing(id_):
            return None
        id_ = as_integer(float(id_) if isinstance(id_, np.floating) else id_)
        if isinstance(id_, float) and abs(id_) >= 2**53:
            raise BadInput("an id is a float so large that it has lost digits; read the ids as text")
    text = str(id_)
    return (xxh3_64_intdigest(text.encode(errors="surrogatepass")) or 1) if text else None


class CheckedBatch(NamedTuple):
    """The examples that can be learned, cleaned, and by index why the others cannot."""

    items: list[Item]
    labels: list[Names]
    refusals: dict[int, str]
    multi_label: bool | None


class InputValidator:
    """Checks items and labels against what one kind of model takes. Any thread may use it."""

    def __init__(self, model: str, classes: Iterable[str] = ()) -> None:
        self.model = model
        self.entry = MODELS[model]
        self._allowed = AllowedClasses(classes)
        self._has_warned = False
        self._single_label = lru_cache(maxsize=4096, typed=True)(self._single_names)

    def check(self, items: list[Any], labels: list[Any], multi_label: bool | None) -> CheckedBatch:
        """Clean the examples. `multi_label` is None for an empty model, whose first example decides."""
        if len(items) != len(labels):
            raise BadInput(f"there are {len(items)} items but {len(labels)} labels")
        if self.plain(items) and _PLAIN_LABELS.issuperset(map(type, labels)):
            with suppress(BadInput):  # The loop below finds out which are refused.
                return CheckedBatch(items, list(map(self._single_label, labels)), {}, bool(multi_label))
        checked = CheckedBatch([], [], {}, None)
        for i, (item, label) in enumerate(zip(items, labels, strict=True)):
            try:
                item, label = self.clean(item), typed_label(label)
                names = self._allowed_names(label)
                self._check_count(len(names), multi_label)
            except BadInput as refusal:
                checked.refusals[i] = str(refusal)
                continue
            checked.items.append(item)
            checked.labels.append(names)
            if multi_label is None:
                multi_label = isinstance(label, list) and self.entry.multi_label
        return checked._replace(multi_label=multi_label)

    def plain(self, items: list[Any]) -> bool:
        """Say quickly whether `clean` is sure to return every item of a batch as it is."""
        types = set(map(type, items))
        if types == {str}:
            return TEXT in self.entry.takes and max(map(len, items)) <= MAX_TEXT_BYTES
        if types == {TextWithMetadata} and self.entry.metadata:
            texts, records = [item.text for item in items], [item.features for item in items]
            if not (self.plain(texts) and all(texts) and self.plain(records) and all(records)):
                return False
            cells = chain.from_iterable(map(dict.values, records))
            return reads_as_given(filter(str.__instancecheck__, cells))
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
        if isinstance(item, TextWithMetadata):
            return self._with_metadata(item)
        if isinstance(item, str):
            if len(item) > MAX_TEXT_BYTES:
                raise BadInput(f"the text has {len(item):,} characters; the limit is {MAX_TEXT_BYTES:,}")
            cleaned, kinds = item, {TEXT}
        elif isinstance(item, Mapping):
            cleaned = clean_features(item)
            kinds = {_KIND_OF_TYPE[kind] for kind in set(map(type, cleaned.values()))}
            kinds = kinds or self.entry.takes - {TEXT} or {NUMERIC}
        elif is_missing(item) and TEXT in self.entry.takes:
            return ""  # A data frame reads an empty text as a gap.
        else:
            raise BadInput(f"an item must be text or a dict of features, not {type(item).__name__}")
        if not kinds <= self.entry.takes:
            taken = " or ".join(name for kind, name in _KIND_NAMES.items() if kind in self.entry.takes)
            given = _KIND_NAMES[min(kinds - self.entry.takes)]
            raise BadInput(f"the {self.model} model takes {taken}, not {given}")
        return cleaned

    def _with_metadata(self, item: TextWithMetadata) -> Item:
        """Clean both parts. A model that cannot read them together gets one, and a warning says so once."""
        takes, features = self.entry.takes, clean_metadata(item.features)
        if not features or (not item.text and (self.entry.metadata or TEXT not in takes)):
            return self.clean(item_of(item.text, features))
        if self.entry.metadata:
            return TextWithMetadata(cast(str, self.clean(item.text)), features)
        kept, lost = ("text", "metadata") if TEXT in takes else ("features", "text")
        if not self._has_warned and (
            TEXT not in takes or TextWithMetadata(item.text, features).beyond_text()
        ):
            self._has_warned = True
            logger.warning(
                "the %s model reads the %s, and not the %s that came with it; the auto model reads both",
                *(self.model, kept, lost),
            )
        return self.clean(item.text if TEXT in takes else features)

    def _single_names(self, label: str | int) -> Names:
        return self._allowed_names(_typed_name(label))

    def _allowed_names(self, label: Label) -> Names:
        names = names_of(label)
        if refusal := self._allowed.refusal(names):
            raise BadInput(refusal)
        return tuple(name if isinstance(name, TypedName) else self._allowed.spelled(name) for name in names)

    def _check_count(self, n_labels: int, multi_label: bool | None) -> None:
        """A list of one label is as good as a single label, and every model takes it."""
        if n_labels != 1 and not self.entry.multi_label:
            raise BadInput(
                f"the {self.model} model takes one label, not a list of {n_labels}; the auto model takes both"
            )
        if n_labels != 1 and multi_label is False:
            raise BadInput(f"the model has learned single labels, and this example has a list of {n_labels}")
