"""Which fields of metadata count. Noise costs a text accuracy, so a field must show that it matters.

Every so often, each field is tested on a sample of the retained examples. It matters if the examples of some
class agree on it more than chance would have them, either all of them or those with like texts. The second
test finds a field that says nothing of the class alone, and decides only together with the text.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, uint32, uint64

from streamclf.examples import Item, TextWithMetadata
from streamclf.features.bags import KIND_BITS, NUMBER, WORD, Bags, kinds, vstack
from streamclf.features.extractors import DetailedFeatures
from streamclf.features.metadata import (
    MOST_CROSSED,
    Fields,
    FieldWeights,
    field_names,
    fields_of,
    least_words,
    prose_of,
    with_metadata,
)
from streamclf.features.text import tokenize
from streamclf.features.vocabulary import Vocabulary, empty_vocabulary, hold, reserve
from streamclf.kernels.arithmetic import logs, mix64
from streamclf.kernels.arrays import flatten, unflatten
from streamclf.kernels.jit import Array, lean_kernel
from streamclf.kernels.strings import Strings
from streamclf.models.auto.exclusions import Exclusions, discount, exclusions_of
from streamclf.models.protocol import TrainBatch

# The sample has a row for each example, and a column for each number, category or field of prose.
_MOST_ROWS, _COLUMNS, _MEMORY_SHARE = 8192, 96, 1 / 64
# There is a test after this many examples, or after an eighth more, but at least this often.
_LEAST_STEP, _MOST_STEP = 16, 1024
# With fewer examples than this in all, no test can be trusted, so every field counts but those like ids.
_TRIAL = 128
# This is the weight of a value that has not shown that it matters. It still helps a rare class.
_UNPROVEN = 0.125
# In a model of plain texts, new tokens would only dilute. So weights grow until this many have metadata.
_RAMP = 1024
# Evidence is the log of a Bayes factor. A class's counts from the first figure, and a field needs the second.
_CLASS_EVIDENCE, _FIELD_EVIDENCE = 3, 4
# A class's values are taken to follow everyone's with the weight of one of these numbers of examples.
_CONCENTRATIONS = (2, 16, 256)
_QUANTILES = 6


class _Sample(NamedTuple):
    """An example's row is its slot, modulo the number of rows."""

    slots: Array  # int32 by row, or -1 if it is empty
    classes: Array  # int32 by row: one of the example's labels
    texts: Array  # uint32 by row: a hash that like texts share
    codes: Array  # uint32 (columns, rows): the value, or 0 if there is none
    names: Array  # uint64 by column
    weights: Array  # float64 (2, columns): of the column alone, and of its crosses
    # int64: the examples with metadata so far and by the next test; all examples so far and at the last test
    clock: Array
    overflow: Array  # float64 (1,): the weight of a field with no column, once all are taken
    exclusions: Exclusions


class SelectedFeatures(DetailedFeatures):
    """Gives a text the tokens of its metadata too. The Classifier's lock guards it.

    Unlike other extractors it has state, which depends only on the sequence of examples and removals.
    """

    def __init__(self, max_bytes: int) -> None:
        self._rows = min(_MOST_ROWS, max(2 * _TRIAL, int(max_bytes * _MEMORY_SHARE) // (4 * _COLUMNS)))
        self._sample = _empty_sample(0)

    @property
    def nbytes(self) -> int:
        sample = self._sample
        return 4 * len(sample.slots) * (3 + len(sample.names)) + sample.exclusions.factors.nbytes

    @property
    def until_test(self) -> int:
        """Return how many more examples can come before the weights and the exclusions change."""
        return int(self._sample.clock[1] - self._sample.clock[0])

    @property
    def exclusions(self) -> Exclusions:
        return self._sample.exclusions

    def transform(self, items: Sequence[Item]) -> Bags:
        if not has_metadata(items):
            return super().transform(items)
        return vstack([self._bags(list(run)) for _, run in groupby(items, type)])

    def _field_names(self, item: Any) -> list[str]:
        if not isinstance(item, TextWithMetadata):
            return super()._field_names(item)
        names = self.feature_names([item.text]).tolist()
        if not len(self._sample.slots):
            return names
        return names + field_names(item, super().transform([item.text]), self._weights(fields_of([item])))

    def transform_and_learn(self, batch: TrainBatch) -> Bags:
        """Return each example's bag as `transform` would have just before it, and learn from it."""
        if not has_metadata(batch.items):
            self.remove(batch.slots)
            self._sample.clock[2] += len(batch.slots)
            return super().transform(batch.items)
        parts, start = [], 0
        for kind, run in groupby(batch.items, type):
            end = start + len(list(run))
            while start < end:
                stop = min(end, start + self.until_test) if kind is TextWithMetadata else end
                learn = self._learn if kind is TextWithMetadata else self.transform_and_learn
                parts.append(learn(batch.part(start, stop)))
                start = stop
        return vstack(parts)

    def remove(self, slots: Array) -> None:
        sample = self._sample
        if len(sample.slots):
            rows = slots % self._rows
            sample.slots[rows[sample.slots[rows] == slots]] = -1

    def drop_empty_classes(self, class_counts: Array) -> None:
        factors = self.exclusions.factors
        factors[:, ~np.isin(np.arange(factors.shape[1]), class_counts.nonzero())] = 1

    def state(self) -> dict[str, Array]:
        return flatten(fields=self._sample)

    def restore(self, state: Mapping[str, Array]) -> None:
        self._sample = unflatten(self._sample, state, "fields")

    def _bags(self, items: list[Any]) -> Bags:
        if not isinstance(items[0], TextWithMetadata):
            return super().transform(items)
        if not len(self._sample.slots):
            # No example has had metadata, so its tokens would only dilute the text and its confidence.
            return super().transform([item.text for item in items])
        texts, fields = super().transform([item.text for item in items]), fields_of(items)
        return with_metadata(texts, fields, self._weights(fields))

    def _weights(self, fields: Fields) -> FieldWeights:
        """Look up each field's weights. One that no test has seen is on trial, or else waits for one."""
        sample = self._sample
        on_trial = sample.clock[3] < _TRIAL
        known = np.pad(sample.weights, ((0, 0), (0, 1)), constant_values=-1)
        values, crosses = known[:, _positions(sample.names, fields.names)]
        prose = known[0, _positions(sample.names, _as_prose(fields.names))]
        is_phrase = np.array([type(value) is str and " " in value for value in fields.values], bool)
        values = np.where(values < 0, 1 if on_trial else sample.overflow[0], values)
        prose = np.where(prose < 0, on_trial & is_phrase, prose)
        # A single word that recurs is read as a category alone.
        prose[fields.is_number | ((values > 0) & ~is_phrase)] = 0
        first = fields.rows.searchsorted(fields.rows)
        crosses = np.where(crosses < 0, on_trial & (np.arange(len(first)) - first < MOST_CROSSED), crosses)
        return FieldWeights(values, crosses, prose)

    def _learn(self, batch: TrainBatch) -> Bags:
        """Learn examples with metadata, which end at the next test or before it."""
        if not len(self._sample.slots):
            self._sample.clock[3] = self._sample.clock[2]
            self._sample = _empty_sample(self._rows)._replace(clock=self._sample.clock)
        items: Any = batch.items
        texts, fields = super().transform([item.text for item in items]), fields_of(items)
        bags = with_metadata(texts, fields, self._weights(fields))
        self._record(batch, least_words(texts), fields)
        clock = self._sample.clock
        clock[[0, 2]] += len(items)
        if clock[0] == clock[1]:
            clock[3] = clock[2]
            self._sample = _tested(self._sample)
            clock[1] += min(max(_LEAST_STEP, clock[0] // 8), _MOST_STEP)
        return bags

    def _record(self, batch: TrainBatch, texts: Array, fields: Fields) -> None:
        # Each field has an entry, and each that is not a number has a second, for its words.
        (worded,) = (~fields.is_number).nonzero()
        words = least_words(tokenize(prose_of(fields, worded))) if len(worded) else np.zeros(0, uint64)
        items = np.concatenate([fields.rows, fields.rows[worded]])
        names = np.concatenate([fields.names, _as_prose(fields.names[worded])])
        codes = np.concatenate([_codes(fields), (words >> uint64(16)).astype(uint32) | uint32(1)])
        sample = self._sample = _with_columns(self._sample, names[items.argsort(kind="stable")])

        # Of several examples in one row, the last stays.
        rows = batch.slots % self._rows
        last = np.zeros(len(rows), bool)
        last[len(rows) - 1 - np.unique(rows[::-1], return_index=True)[1]] = True
        turns = (sample.clock[0] + np.arange(len(rows))) % np.maximum((batch.classes >= 0).sum(axis=1), 1)
        sample.slots[rows[last]] = batch.slots[last]
        sample.classes[rows[last]] = batch.classes[last, turns[last]]
        sample.texts[rows[last]] = (texts[last] >> uint64(16)).astype(uint32)
        sample.codes[:, rows[last]] = 0
        columns = _positions(sample.names, names)
        kept = last[items] & (columns >= 0)
        sample.codes[columns[kept], rows[items[kept]]] = codes[kept]


def apply_exclusions(exclusions: Exclusions, items: Sequence[Item], probabilities: Array) -> None:
    """Lower, in place, the single-label probabilities of the classes that the items' metadata rules out."""
    if len(exclusions.keys):
        described = {row: item for row, item in enumerate(items) if isinstance(item, TextWithMetadata)}
        if described:
            fields = fields_of(list(described.values()))
            rows = np.array(list(described))[fields.rows]
            discount(probabilities, exclusions, rows, fields.names + _codes(fields))


def _codes(fields: Fields) -> Array:
    """Return a code for each value that is never 0. Those of numbers sort as the numbers do."""
    codes = np.where(fields.is_number, _in_order(fields.codes), fields.codes >> uint64(32))
    return codes.astype(uint32) | uint32(1)


def has_metadata(items: Sequence[Item]) -> bool:
    return not isinstance(items, Strings) and TextWithMetadata in map(type, items)


def _empty_sample(rows: int) -> _Sample:
    by_row = np.full(rows, -1, np.int32), np.zeros(rows, np.int32), np.zeros(rows, uint32)
    by_column = np.zeros((0, rows), uint32), np.zeros(0, uint64), np.zeros((2, 0))
    exclusions = Exclusions(np.zeros(0, uint64), np.zeros((0, 0), float32))
    return _Sample(*by_row, *by_column, np.array([0, _LEAST_STEP, 0, 0]), np.zeros(1), exclusions)


def _with_columns(sample: _Sample, names: Array) -> _Sample:
    """Give new names a column each, in order, while there is room. Until a test, their weights are -1."""
    new = names[_positions(sample.names, names) < 0]
    new = new[np.sort(np.unique(new, return_index=True)[1])][: _COLUMNS - len(sample.names)]
    if not len(new):
        return sample
    return sample._replace(
        codes=np.pad(sample.codes, ((0, len(new)), (0, 0))),
        names=np.concatenate([sample.names, new]),
        weights=np.pad(sample.weights, ((0, 0), (0, len(new))), constant_values=-1),
    )


def _tested(sample: _Sample) -> _Sample:
    """Return the sample with new weights. A field that hardly any example has gives up its column."""
    used = sample.slots >= 0
    counts = np.count_nonzero(sample.codes[:, used], axis=1)
    kept = counts > (used.sum() // 100 if len(sample.names) == _COLUMNS else 0)
    codes, names = sample.codes[kept], sample.names[kept]
    classes = sample.classes[used].astype(np.int64) + 1
    groupings = classes, _numbered(classes << 32 | sample.texts[used])
    evidence, allowed = np.zeros(len(names)), np.ones(len(names), bool)
    for column, (kind, values) in enumerate(zip(kinds(names).tolist(), codes[:, used], strict=True)):
        given = np.sort(values[values > 0])
        if kind == NUMBER:
            edges = given[np.arange(_QUANTILES) * len(given) // _QUANTILES]
            values = edges.searchsorted(values, "left") + edges.searchsorted(values, "right")
        elif kind != WORD and len(given) >= _LEAST_STEP // 2 and 2 * len(np.unique(given)) > len(given):
            allowed[column] = False  # Its values hardly recur, as with an id or a subject line.
            continue
        evidence[column] = max(_evidence(_numbered(values), classes, groups) for groups in groupings)
    is_prose = kinds(names) == WORD
    counts_fully = allowed & ((evidence >= _FIELD_EVIDENCE) | (sample.clock[3] < _TRIAL))
    weights = np.zeros((2, len(names)))
    weights[0] = np.where(counts_fully, 1, _UNPROVEN * (allowed & ~is_prose))
    ranked = np.argsort(-evidence, kind="stable")
    crossed = ranked[(counts_fully & ~is_prose)[ranked]][:MOST_CROSSED]
    weights[1, crossed] = 1
    weights *= (ramp := min(1, sample.clock[0] / min(sample.clock[3], _RAMP)))
    weights[0, is_prose & counts_fully & (evidence < _FIELD_EVIDENCE)] = -1
    exclusions = exclusions_of(names[crossed], codes[crossed][:, used], sample.classes[used])
    sample.overflow[0] = _UNPROVEN * ramp * (len(sample.names) == _COLUMNS)
    return sample._replace(codes=codes, names=names, weights=weights, exclusions=exclusions)


def _evidence(values: Array, classes: Array, groups: Array) -> float:
    """Measure how much better each value is foretold by those before it in its group than by all values."""
    shares = np.bincount(values)[values] / len(values)
    in_group, alike = _earlier(groups), _earlier(groups << 32 | values)
    by_class = [
        np.bincount(classes, logs(((alike / shares + weight) / (in_group + weight)).astype(float32)))
        for weight in _CONCENTRATIONS
    ]
    return float(np.floor(np.maximum(np.max(by_class, axis=0) - _CLASS_EVIDENCE, 0) * 16).sum() / 16)


def _earlier(keys: Array) -> Array:
    """Count, for each key, the equal keys before it."""
    counts = np.empty(len(keys), np.int64)
    _count_earlier(reserve(empty_vocabulary(), len(keys)), keys, counts)
    return counts


@lean_kernel
def _count_earlier(seen: Vocabulary, keys: Array, counts: Array) -> None:
    for i, key in enumerate(keys):
        counts[i] = seen.doc_freq[hold(seen, mix64(uint64(key)))] - 1


def _numbered(keys: Array) -> Array:
    return np.unique(keys, return_inverse=True)[1]


def _positions(known: Array, names: Array) -> Array:
    """Return where each name is among the known ones, or -1."""
    if not len(known):
        return np.full(len(names), -1)
    order = known.argsort()
    nearest = order[known[order].searchsorted(names) % len(known)]
    return np.where(known[nearest] == names, nearest, -1)


def _as_prose(names: Array) -> Array:
    return names & ~uint64(KIND_BITS)


def _in_order(bits: Array) -> Array:
    """Turn the bits of float32 numbers into integers that sort as the numbers do."""
    return np.where(bits >> uint64(31) == 1, bits ^ uint64(0xFFFFFFFF), bits | uint64(1 << 31))
