"""The cleaning that a classifier does, which learns from the classifier's own examples."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from streamclf.examples import TextWithMetadata, text_of
from streamclf.features.cleaning import boilerplate
from streamclf.features.cleaning.boilerplate import (
    ENTRY_BYTES,
    GROUPS,
    MOST_ENTRIES,
    MOST_VALUES,
    SentenceCounts,
    add_example,
    find_boilerplate,
    subtract_example,
)
from streamclf.features.cleaning.bypass import (
    initial_bypass,
    is_on,
    kinds_of,
    learn_bypass,
    still_to_clean,
    takes,
)
from streamclf.features.cleaning.compose import compose, output_for
from streamclf.features.cleaning.relevance import Relevance, initial_relevance, learn_weights
from streamclf.features.cleaning.sentences import Sentences, sentences_of
from streamclf.features.cleaning.triage import to_clean
from streamclf.features.cleaning.values import keep_telling_values
from streamclf.kernels.arrays import flatten, unflatten
from streamclf.kernels.jit import Array, integer, lean_kernel, subroutine
from streamclf.kernels.numba_internals import FixedTypes
from streamclf.kernels.packed import Packed
from streamclf.kernels.strings import FEW_ROWS, Strings, taken

# The cleaner takes at most this share of the model's memory.
_SHARE = 1 / 64
_WORD_BYTES = 4


class _Labels(NamedTuple):
    """These are the columns of a batch of examples that the cleaner learns from."""

    classes: Array  # int32 (examples, most labels)
    slots: Array  # int32
    corrections: Array  # bool


class _Texts(NamedTuple):
    """These are the examples of a batch that triage picked."""

    rows: Array  # int64
    kinds: Array  # uint8, as `bypass` tells them apart
    cleaned: Array  # bool, which the kernel writes


class _Work(NamedTuple):
    sentences: Sentences
    repeats: Array  # int32 by sentence
    values: Array  # uint64: the keys of those in the boilerplate of the text at hand
    asides: bool
    out: Packed


class Cleaner:
    """Turns texts into what a model should read of them. The Classifier's lock guards it.

    What it makes of a text depends only on the sequence of earlier examples and retractions. With `asides`,
    it writes zones of little weight as the asides that `features.text` describes. Without, it omits them.

    >>> Cleaner(10**8, asides=False).clean(["<p>Hi Ana,</p>my card is late<blockquote>Done</blockquote>"])
    ['my card is late']
    """

    def __init__(self, max_bytes: int, asides: bool, enabled: bool = True) -> None:
        affordable = int(max_bytes * _SHARE) // (ENTRY_BYTES + _WORD_BYTES)
        entries = min(MOST_ENTRIES, 1 << (affordable.bit_length() - 1))
        self._counts, self._relevance = boilerplate.empty_counts(entries), initial_relevance(entries, asides)
        self.nbytes = entries * (ENTRY_BYTES + _WORD_BYTES) + self._relevance.samples.nbytes
        self._bypass, self._asides, self._enabled = initial_bypass(), asides, enabled

    def clean(self, items: Sequence[Any]) -> Sequence[Any]:
        """Return the items with each text cleaned. Features stay as they are."""
        rows = to_clean(items) if self._enabled else []
        if rows and is_on(self._bypass):
            rows = list(compress(rows, still_to_clean(self._bypass, _texts(items, rows)).tolist()))
        if not rows:
            return items
        work = self._work(_texts(items, rows))
        _clean(self._counts, self._relevance, work)
        return _replaced(items, rows, Strings(work.out))

    def clean_and_learn(
        self, items: Sequence[Any], classes: Array, slots: Array, corrections: Array
    ) -> Sequence[Any]:
        """Clean each example as `clean` would have just before it, and learn from it."""
        if not self._enabled:
            return items
        if len(items) > FEW_ROWS and set(map(type, items)) == {str}:
            items = Strings.of(items)  # The model then reads the same buffer.
        if not (rows := to_clean(items)):
            _count_plain(self._counts, classes, slots, corrections)
            return items
        picked = Strings.of(_texts(items, rows))
        work, labels = self._work(picked), _Labels(classes, slots, corrections)
        texts = _Texts(np.array(rows), kinds_of(picked), np.empty(len(rows), bool))
        _clean_and_learn(self._counts, self._relevance, self._bypass, work, texts, labels)
        (cleaned,) = texts.cleaned.nonzero()
        return _replaced(items, texts.rows[cleaned].tolist(), taken(Strings(work.out), cleaned))

    def unlearn(self, slots: Array) -> None:
        boilerplate.subtract_examples(self._counts, slots)

    def state(self) -> dict[str, Array]:
        history = self._counts.history
        used = boilerplate.History._make(
            [*(column[: history.length[0]] for column in history[:3]), history.length]
        )
        return flatten(history=used, relevance=self._relevance, bypass=self._bypass)

    def restore(self, state: Mapping[str, Array]) -> None:
        history = self._counts.history
        for column, saved in zip(history, unflatten(history, state, "history"), strict=True):
            column[: len(saved)] = saved
        boilerplate.recount(self._counts)
        self._relevance = unflatten(self._relevance, state, "relevance")
        self._bypass = np.array(state["bypass"])

    def _work(self, texts: Sequence[str]) -> _Work:
        sentences = sentences_of(texts)
        repeats, values = np.empty(sentences.indptr[-1], np.int32), np.empty(MOST_VALUES, np.uint64)
        return _Work(sentences, repeats, values, self._asides, output_for(sentences))


def _texts(items: Sequence[Any], rows: list[int]) -> Sequence[str]:
    if isinstance(items, Strings):
        return items if len(rows) == len(items) else items.take(np.array(rows))
    return [text_of(items[i]) or "" for i in rows]


def _replaced(items: Sequence[Any], rows: list[int], texts: Sequence[str]) -> Sequence[Any]:
    if isinstance(items, Strings):
        return items.replaced(rows, Strings.of(texts)) if rows else items
    items = list(items)
    for i, text in zip(rows, texts, strict=True):
        item = items[i]
        items[i] = text if isinstance(item, str) else TextWithMetadata(text, item.features)
    return items


@FixedTypes
@lean_kernel
def _clean(counts: SentenceCounts, relevance: Relevance, work: _Work) -> None:
    for i in range(len(work.sentences.indptr) - 1):
        _clean_one(counts, relevance, work, i)


@subroutine
def _clean_one(counts: SentenceCounts, relevance: Relevance, work: _Work, i: int) -> int:
    """Write text i, and return the number of its values."""
    first, stop = work.sentences.indptr[i], work.sentences.indptr[i + 1]
    find_boilerplate(counts, work.sentences.keys[first:stop], work.repeats[first:stop])
    n_values = keep_telling_values(counts, work.sentences, i, work.repeats, work.values)
    compose(work.sentences, i, work.repeats, relevance.weights, work.asides, work.out)
    return n_values


@FixedTypes
@lean_kernel
def _clean_and_learn(
    counts: SentenceCounts, relevance: Relevance, bypass: Array, work: _Work, texts: _Texts, labels: _Labels
) -> None:
    sentences, (rows, kinds, cleaned), i = work.sentences, texts, integer(0)
    for row in range(len(labels.slots)):
        slot, label = integer(labels.slots[row]), integer(labels.classes[row, 0])
        if labels.corrections[row]:
            subtract_example(counts, slot)
        first = stop = n_values = integer(0)
        if i < len(rows) and rows[i] == row:
            n_values = _clean_one(counts, relevance, work, i)
            cleaned[i] = not takes(bypass, integer(kinds[i]))
            if kinds[i]:
                learn_bypass(bypass, sentences, i, work.repeats, relevance.weights)
            if not labels.corrections[row]:
                learn_weights(relevance, sentences, i, work.repeats, label)
            first, stop, i = sentences.indptr[i], sentences.indptr[i + 1], i + 1
        add_example(counts, sentences.keys[first:stop], work.values[:n_values], slot, label % GROUPS)


@FixedTypes
@lean_kernel
def _count_plain(counts: SentenceCounts, classes: Array, slots: Array, corrections: Array) -> None:
    """Count examples that need no cleaning, since boilerplate is judged against all the examples' classes."""
    for row in range(len(slots)):
        if corrections[row]:
            subtract_example(counts, integer(slots[row]))
        none = counts.keys[:0]
        add_example(counts, none, none, integer(slots[row]), integer(classes[row, 0]) % GROUPS)
