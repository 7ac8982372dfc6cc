"""What is classified, what it is labelled with, and when two labels are the same."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any, cast

from streamclf.errors import BadInput
from streamclf.limits import MAX_FEATURES, MAX_LABEL_CHARS, MAX_LABELS_PER_EXAMPLE, MAX_NUMBER

Features = dict[str, float | str]
Item = str | Features
# A list is a multi-label answer, where the empty list means "none of them".
Label = str | list[str]

ABSTENTION_REASONS = ("untrained", "no_known_words", "unfamiliar", "low_confidence")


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


def names_of(label: str | Sequence[str] | None) -> Sequence[str]:
    """Return the classes that a label names. An abstention names none."""
    if label is None:
        return ()
    return (label,) if isinstance(label, str) else label
