"""What is classified, what it is labelled with, and when two labels are the same."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any, cast
from uuid import UUID

import msgspec

from streamclf.errors import BadInput
from streamclf.limits import MAX_FEATURES, MAX_LABEL_CHARS, MAX_LABELS_PER_EXAMPLE, MAX_NESTING, MAX_NUMBER

Features = dict[str, float | str]


class TextWithMetadata(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A text with the features that came beside it. Neither is empty, and the text alone identifies it."""

    text: str
    features: Features

    def beyond_text(self) -> Features:
        """Return the features but for those that repeat a part of the text, as a subject line does."""
        lines = f"\n{self.text}\n"
        return {
            name: value
            for name, value in self.features.items()
            if not (isinstance(value, str) and f"\n{value}\n" in lines)
        }


Item = str | Features | TextWithMetadata
# A list is a multi-label answer, where the empty list means "none of them".
Label = str | list[str]
HashableLabel = str | tuple[str, ...] | None

ABSTENTION_REASONS = ("untrained", "no_known_words", "unfamiliar", "low_confidence")

_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]{1,20})?")


def item_of(text: str | None, features: Features | None) -> Item | None:
    """Return the item that has these parts.

    >>> item_of("hi", {}), item_of("", {"age": 31.0}), item_of("hi", {"age": 31.0})
    ('hi', {'age': 31.0}, TextWithMetadata(text='hi', features={'age': 31.0}))
    """
    if text and features:
        return TextWithMetadata(text, features)
    return features if text is None or features else text


def parts_of(item: Item | None) -> tuple[str | None, Features | None]:
    """Return an item's text and its features, with None for a part that it lacks."""
    if isinstance(item, TextWithMetadata):
        return item.text, item.features
    return (item, None) if isinstance(item, str) else (None, item)


def row_of(item: Item) -> dict[str, Any]:
    """Return an item as the `text` and `features` of a row, without the one that it lacks."""
    if isinstance(item, TextWithMetadata):
        return {"text": item.text, "features": item.features}
    return {"text": item} if isinstance(item, str) else {"features": item}


def text_of(item: Item | None) -> str | None:
    return item if isinstance(item, str) else parts_of(item)[0]


def clean_metadata(record: Mapping[Any, Any]) -> Features:
    """Clean the features beside a text. They may be nested, and hold lists and dates. A blank is missing.

    >>> clean_metadata({"customer": {"tier": "gold", "city": ""}, "tags": ["vip"], "on": date(2026, 1, 31)})
    {'customer.tier': 'gold', 'tags.vip': 'true', 'on': '2026-01-31'}
    """
    flat: dict[str, Any] = {}
    for name, value in record.items():
        _flatten(str(name), value, flat, MAX_NESTING)
    return clean_features(flat)


def reads_as_given(values: Iterable[str]) -> bool:
    """Say whether `clean_metadata` keeps each of these texts as it is."""
    distinct = set(values)
    return all(map(str.strip, distinct)) and not any(map(_PLAIN_NUMBER.fullmatch, distinct))


def _flatten(name: str, value: Any, flat: dict[str, Any], depth: int) -> None:
    if isinstance(value, str):
        if value and not value.isspace():
            # A table and a message must agree, whichever of them quotes a number.
            flat[name] = float(value) if value[-1].isdigit() and _PLAIN_NUMBER.fullmatch(value) else value
    elif isinstance(value, float | int):
        flat[name] = value
    elif isinstance(value, Mapping | list | tuple | set | frozenset) or getattr(value, "ndim", False):
        if not depth:
            raise BadInput(f"the features are nested more than {MAX_NESTING} deep")
        # A long name would otherwise be copied for each value under it.
        prefix = name[:MAX_LABEL_CHARS]
        for key, inner in value.items() if isinstance(value, Mapping) else _members(value):
            _flatten(f"{prefix}.{key}", inner, flat, depth - 1)
            if len(flat) > MAX_FEATURES:
                raise BadInput(f"there are over {MAX_FEATURES:,} features, which is the limit")
    elif type(value).__name__ not in ("NoneType", "NAType", "NaTType"):  # The last two are pandas' nulls.
        flat[name] = value.isoformat() if isinstance(value, date | time) else _spelled(value)


def _members(values: Any) -> list[tuple[Any, Any]]:
    """Name each text in a list by itself, as a tag, and anything else by its position."""
    values = sorted(values, key=str) if isinstance(values, set | frozenset) else values
    return [(one, True) if isinstance(one, str) else (at, one) for at, one in enumerate(values)]


def _spelled(value: Any) -> Any:
    """Turn the bytes and UUIDs that Avro and Protobuf give into text, and leave anything else."""
    return value.hex() if isinstance(value, bytes) else str(value) if isinstance(value, UUID) else value


def clean_features(record: Mapping[Any, Any]) -> Features:
    """Return the names as text, and the values as text or finite numbers. None and NaN count as missing.

    >>> clean_features({"paid": True, "age": 31, "plan": None, "score": float("nan")})
    {'paid': 'true', 'age': 31.0}
    """
    if len(record) > MAX_FEATURES:
        raise BadInput(f"there are {len(record):,} features; the limit is {MAX_FEATURES:,}")
    features: Features = {}
    for key, value in record.items():
        name = str(key)
        if isinstance(value, str):
            features[name] = str(value)
        elif type(value).__name__ == "bool":  # NumPy's has the same name.
            features[name] = "true" if value else "false"
        elif isinstance(value, float | int | Decimal | Real):  # The first two are quicker to check.
            if value != value:
                continue
            if abs(cast(float, value)) > MAX_NUMBER:
                raise BadInput(f"feature {name[:50]!r} is not a finite number, or is beyond ±{MAX_NUMBER:g}")
            features[name] = float(value)
        elif value is not None:
            raise BadInput(f"feature {name[:50]!r} must be a number or text, not {type(value).__name__}")
    return features


def clean_label(label: object, clean: Callable[[Any], str] | None = None) -> Label:
    """Return the label as it is stored and published. Raise BadInput, without quoting it, if it is none."""
    clean = clean or clean_name
    if isinstance(label, list | tuple | set | frozenset):
        if len(label) > MAX_LABELS_PER_EXAMPLE:
            raise BadInput(f"there are {len(label)} labels; the limit is {MAX_LABELS_PER_EXAMPLE}")
        names = [clean(name) for name in label]
        if isinstance(label, set | frozenset):
            names.sort()
        distinct: dict[str, str] = {}
        for name in names:
            distinct.setdefault(class_key(name), name)
        return list(distinct.values())
    return clean(label)


def clean_name(name: object) -> str:
    """Return one class name: text without its outer spaces, or an integer as text."""
    if name is None:
        raise BadInput("the label is null")
    if not isinstance(name, str):
        if isinstance(name, bool) or not hasattr(name, "__index__"):
            raise BadInput(f"a label must be text or an integer, not {type(name).__name__}")
        name = str(name)
    name = name.strip()
    if not name:
        raise BadInput("the label is empty")
    if len(name) > MAX_LABEL_CHARS:
        raise BadInput(f"the label has {len(name)} characters; the limit is {MAX_LABEL_CHARS}")
    try:
        name.encode()
    except UnicodeEncodeError:
        raise BadInput("the label holds a lone surrogate") from None
    return name


@lru_cache(maxsize=8192)
def class_key(name: str) -> str:
    """Return the key of a name. Names with the same key are one class.

    >>> class_key("Billing") == class_key("billing ")
    True
    """
    return unicodedata.normalize("NFKC", name).strip().casefold()


def hashable(labels: Iterable[Label | None]) -> list[HashableLabel]:
    return [tuple(label) if isinstance(label, list) else label for label in labels]


def names_of(label: str | Sequence[str] | None) -> Sequence[str]:
    """Return the classes that a label names. An abstention names none."""
    if label is None:
        return ()
    return (label,) if isinstance(label, str) else label
