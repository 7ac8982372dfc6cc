"""Metadata as tokens beside those of its text.

A category is a token, and a number gives one for its range at each of several widths. Each is also crossed
with the text's words, which lets a linear model learn that a word means another class for another value.
A field of prose, such as a subject line, is a text of its own, and so weighs the same beside any body.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy import float32, uint32, uint64

from streamclf.examples import TextWithMetadata
from streamclf.features.bags import ATTRIBUTE, FRAGMENT, KIND_BITS, NUMBER, PAIR, WORD, Bags, kinds, truncated
from streamclf.features.extractors import WEIGHTS_BY_KIND
from streamclf.features.records import record_bags
from streamclf.features.spelling import spelled
from streamclf.features.text import tokenize
from streamclf.features.tfidf import EQUAL_WEIGHTS, UNIT, to_unit_length
from streamclf.kernels.arrays import concatenated_ranges
from streamclf.kernels.jit import Array

# This many fields are crossed, each with this many of the text's first words and fragments of words.
MOST_CROSSED, CROSSED_TOKENS = 3, 192
# This many characters of a field of prose are read.
_PROSE_CHARS = 2000
# A range is a number's float32 bits without this many: from its sign alone to one part in 32.
_DROPPED_BITS = np.array([31, 25, 24, 23, 22, 21, 20, 18], uint64)
# These are the lengths of a text's values, of its crosses and of its prose, where the text's own is 1.
_VALUES, _CROSSES, _PROSE = 1.0, 0.7, 0.7


class Fields(NamedTuple):
    """The metadata of a batch, with one entry for each field of each item."""

    rows: Array  # int64: the item that has it
    names: Array  # uint64: a hash of its name, whose kind is NUMBER or else ATTRIBUTE
    codes: Array  # uint64: a hash of its name and its category, or a number's float32 bits
    values: list[float | str]

    @property
    def is_number(self) -> Array:
        is_number: Array = kinds(self.names) == NUMBER
        return is_number


class FieldWeights(NamedTuple):
    """How much each entry of `Fields` counts, from 0 to 1, in each way that it can be read."""

    values: Array
    crosses: Array
    prose: Array


class _Tokens(NamedTuple):
    entries: Array  # int64: the field that each token came from
    tokens: Array
    amounts: Array


def fields_of(items: Sequence[TextWithMetadata]) -> Fields:
    records = [item.features for item in items]
    bags = record_bags(records, attributes=True)
    tokens, names, amounts = bags.indices[::2], bags.indices[1::2], bags.data[::2] + float32(0)
    is_number = kinds(tokens) == NUMBER
    return Fields(
        _rows(bags)[::2],
        np.where(is_number, tokens, names),
        np.where(is_number, amounts.view(uint32), tokens),
        list(chain.from_iterable(map(dict.values, records))),
    )


def prose_of(fields: Fields, entries: Array) -> list[str]:
    return [str(fields.values[entry])[:_PROSE_CHARS] for entry in entries.tolist()]


def least_words(bags: Bags) -> Array:
    """Return the least hash among each bag's words. Two texts share it as often as they share a word."""
    least, is_word = np.full(len(bags.indptr) - 1, np.iinfo(uint64).max), kinds(bags.indices) == WORD
    np.minimum.at(least, _rows(bags)[is_word], bags.indices[is_word])
    return least


def with_metadata(texts: Bags, fields: Fields, weights: FieldWeights) -> Bags:
    """Return the texts' bags with their fields' tokens after their own, at length UNIT again."""
    added = _field_tokens(texts, fields, weights)
    if not len(added.tokens):
        return texts
    rows = np.concatenate([_rows(texts), fields.rows[added.entries]])
    order = rows.argsort(kind="stable")
    bags = Bags(
        np.concatenate([texts.indices, added.tokens])[order],
        np.concatenate([texts.data, added.amounts], dtype=float32)[order],
        np.append(0, np.bincount(rows, minlength=len(texts.indptr) - 1).cumsum()),
    )
    to_unit_length(bags, EQUAL_WEIGHTS, False)
    # A text that gains no token stays as it is, whatever else is in its batch.
    is_plain = np.diff(bags.indptr) == np.diff(texts.indptr)
    bags.data[is_plain[rows[order]]] = texts.data[is_plain[_rows(texts)]]
    return bags


def field_names(item: TextWithMetadata, text: Bags, weights: FieldWeights) -> list[str]:
    """Name the field behind each token that `with_metadata` adds to one item's text."""
    fields, names = fields_of([item]), list(item.features)
    shown = [
        f"{name}={value[:60]}" if isinstance(value, str) else name for name, value in item.features.items()
    ]
    parts = _values(fields, weights.values), _crosses(text, fields, weights.crosses)
    (entries,) = weights.prose.nonzero()
    prose = zip(entries.tolist(), prose_of(fields, entries), strict=True)
    return [
        *(shown[entry] for part in parts for entry in part.entries.tolist()),
        *(f"{names[entry]}: {word}" for entry, value in prose for word in spelled([value], detail=True)[1]),
    ]


def _field_tokens(texts: Bags, fields: Fields, weights: FieldWeights) -> _Tokens:
    parts = (
        _values(fields, weights.values),
        _crosses(texts, fields, weights.crosses),
        _prose(fields, weights.prose),
    )
    return _Tokens._make(map(np.concatenate, zip(*parts, strict=True)))


def _values(fields: Fields, weights: Array) -> _Tokens:
    shares, is_number = _shares(fields, weights) * (_VALUES * UNIT), fields.is_number
    categories = np.flatnonzero((weights > 0) & ~is_number)
    numbers = np.flatnonzero((weights > 0) & is_number)
    ranges = fields.codes[numbers, None] >> _DROPPED_BITS << uint64(8) | _DROPPED_BITS
    numbers = numbers.repeat(len(_DROPPED_BITS))
    entries = np.concatenate([categories, numbers])
    codes = np.concatenate([fields.codes[categories], ranges.ravel()])
    amounts = np.concatenate([shares[categories], shares[numbers] / np.sqrt(len(_DROPPED_BITS))])
    return _Tokens(entries, _joined(fields.names[entries], codes, ATTRIBUTE), amounts)


def _crosses(texts: Bags, fields: Fields, weights: Array) -> _Tokens:
    (entries,) = weights.nonzero()
    is_word = np.isin(kinds(texts.indices), (WORD, FRAGMENT))
    indptr = np.append(0, is_word.cumsum())[texts.indptr]
    words = truncated(Bags(texts.indices[is_word], texts.data[is_word], indptr), CROSSED_TOKENS)
    # A number is crossed by its factor of two, unless it is a small whole one, such as a level.
    codes = fields.codes[entries]
    numbers = codes.astype(uint32).view(float32)
    with np.errstate(invalid="ignore"):  # A category's code may have the bits of a NaN.
        is_exact = ~fields.is_number[entries] | ((abs(numbers) < 16) & (numbers == np.floor(numbers)))
    values = _joined(fields.names[entries], np.where(is_exact, codes, codes >> uint64(23)), PAIR)
    rows = fields.rows[entries]
    sizes = np.diff(words.indptr)[rows]
    tokens = _joined(
        values.repeat(sizes), words.indices[concatenated_ranges(words.indptr[rows], sizes)], PAIR
    )
    amounts = _shares(fields, weights)[entries] * (_CROSSES * UNIT) / np.sqrt(np.maximum(sizes, 1))
    return _Tokens(entries.repeat(sizes), tokens, amounts.repeat(sizes))


def _prose(fields: Fields, weights: Array) -> _Tokens:
    (entries,) = weights.nonzero()
    if not len(entries):
        return _Tokens(entries, np.zeros(0, uint64), np.zeros(0))
    to_unit_length(bags := tokenize(prose_of(fields, entries), detail=True), WEIGHTS_BY_KIND, True)
    entries = entries[_rows(bags)]
    tokens = _joined(fields.names[entries], bags.indices, 0) | kinds(bags.indices)
    return _Tokens(entries, tokens, bags.data * _shares(fields, weights)[entries] * _PROSE)


def _shares(fields: Fields, weights: Array) -> Array:
    """Scale the weights so that an item's fields together count no more than one field can."""
    shares: Array = weights / np.sqrt(np.maximum(np.bincount(fields.rows, weights * weights), 1))[fields.rows]
    return shares


def _rows(bags: Bags) -> Array:
    return np.arange(len(bags.indptr) - 1).repeat(np.diff(bags.indptr))


def _joined(first: Array, second: Array, kind: int) -> Array:
    bits = first * uint64(0x9E3779B97F4A7C15) + second
    for _ in range(2):
        bits = (bits ^ bits >> uint64(32)) * uint64(0xD6E8FEB86659FD93)
    tokens: Array = (bits ^ bits >> uint64(32)) & ~uint64(KIND_BITS) | uint64(kind)
    return tokens
