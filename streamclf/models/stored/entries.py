"""Texts and records in one form: bags of tokens, each with a value."""

import struct
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, compress, repeat
from typing import cast

import numpy as np
from numpy import float32, uint64
from xxhash import xxh3_64_intdigest

from streamclf.examples import Features, Item, class_key
from streamclf.features.jit import Array
from streamclf.features.text import KIND_BITS, Bags, tokenize, words
from streamclf.models.linear.model import spread

# Kinds of token, after those of text. A NUMBER is a feature's name, and its value is the number. A CATEGORY
# is a name with one of its values. An ATTRIBUTE is the name alone, and follows either.
NUMBER, CATEGORY, ATTRIBUTE = 5, 6, 7


def bags_of(items: Sequence[Item], *, attributes: bool = False, numbers: bool = True) -> Bags:
    """With `attributes`, each feature gives two tokens. Without `numbers`, a number is a category.

    >>> bags_of([{"age": 31.0, "plan": "free"}, "to be or not to be"]).counts.tolist()
    [31.0, 1.0, 2.0, 2.0, 1.0, 1.0]
    """
    is_text = [isinstance(item, str) for item in items]
    if all(is_text):
        return tokenize(cast(Sequence[str], items))
    records = _record_bags([item for item in items if not isinstance(item, str)], attributes, numbers)
    if not any(is_text):
        return records
    both = joined([records, tokenize(cast(list[str], list(compress(items, is_text))))])
    order = np.argsort(np.argsort(is_text, kind="stable"))
    lengths = np.diff(both.bounds)[order]
    entries = spread(both.bounds[order], lengths)
    return Bags(both.hashes[entries], both.counts[entries], np.append(0, lengths.cumsum()))


def names_in(items: Sequence[Item]) -> dict[int, str]:
    """For each token, as first spelled: its word, its feature's name or, if it is a CATEGORY, the value."""
    names = words("\n".join(item for item in items if isinstance(item, str)))
    if records := [item for item in items if not isinstance(item, str)]:
        features = chain.from_iterable(map(dict.items, records))
        pairs = ((value if isinstance(value, str) else name, name) for name, value in features)
        tokens = bags_of(records, attributes=True).hashes.tolist()
        for token, name in zip(tokens, chain.from_iterable(pairs), strict=True):
            names.setdefault(token, name)
    return names


def kinds(hashes: Array) -> Array:
    return hashes.astype(np.uint8) & KIND_BITS


def joined(parts: Sequence[Bags]) -> Bags:
    hashes, counts, bounds = zip(*parts, strict=True)
    lengths = np.concatenate([[0], *map(np.diff, bounds)])
    return Bags(np.concatenate(hashes), np.concatenate(counts), lengths.cumsum())


def _record_bags(records: Sequence[Features], attributes: bool, numbers: bool) -> Bags:
    bounds = np.fromiter(chain([0], map(len, records)), np.int64, len(records) + 1).cumsum()
    names = _name_digests(records)
    tokens, amounts = _features(names, list(chain.from_iterable(map(dict.values, records))), numbers)
    if not attributes:
        return Bags(tokens, amounts, bounds)
    names |= uint64(ATTRIBUTE)
    return Bags(
        np.column_stack([tokens, names]).ravel(), np.column_stack([amounts, amounts]).ravel(), 2 * bounds
    )


def _features(names: Array, values: list[float | str], numbers: bool) -> tuple[Array, Array]:
    """The token and the amount of each."""
    if numbers:
        with suppress(struct.error):  # at the first text
            return names | uint64(NUMBER), _floats(values)
    amounts = np.ones(len(values), float32)
    if not numbers or float not in set(map(type, values)):
        return _categories(names, values), amounts
    is_number = np.fromiter(map(isinstance, values, repeat(float)), bool, len(values))
    tokens = names | uint64(NUMBER)
    tokens[~is_number] = _categories(names[~is_number], list(compress(values, (~is_number).tolist())))
    amounts[is_number] = _floats(list(compress(values, is_number.tolist())))
    return tokens, amounts


def _floats(values: list[float | str]) -> Array:
    """Quicker than numpy, which would also read a number out of a text."""
    return np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values)).astype(float32)


def _name_digests(records: Sequence[Features]) -> Array:
    first = list(records[0])
    if all(map(first.__eq__, map(list, records))):
        return np.tile(_layout_digests(tuple(first)), len(records))
    return np.concatenate(list(map(_layout_digests, map(tuple, records))))


@lru_cache(maxsize=16)
def _layout_digests(names: tuple[str, ...]) -> Array:
    """Case matters only among names of one record that differ in nothing else, such as `r` and `R`."""
    digests = list(map(_digest, names))
    if len(set(digests)) < len(digests):
        uses = Counter(digests)
        digests = [
            _hash(name) if uses[digest] > 1 else digest for name, digest in zip(names, digests, strict=True)
        ]
    return np.array(digests, uint64)


def _categories(names: Array, values: list[float | str]) -> Array:
    distinct = {value: _digest(value) for value in set(values)}
    digests = np.fromiter(map(distinct.__getitem__, values), uint64, len(values))
    return (names * uint64(0x9E3779B97F4A7C15) + digests) | uint64(CATEGORY)


def _digest(value: float | str) -> int:
    """Ignores case and outer spaces. A fraction keeps two digits, so that it can recur as a category."""
    if not isinstance(value, str):
        value = str(int(value)) if value.is_integer() else f"{float(f'{value:.2g}'):g}"
    # Past the cache, which would keep long values in memory.
    return _hash(class_key.__wrapped__(value))


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="surrogatepass")) & ~KIND_BITS
