"""From a model's probabilities to the answers that callers get."""

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from streamclf.errors import needs_package
from streamclf.examples import ABSTENTION_REASONS, Label
from streamclf.garbage import collector_paused
from streamclf.kernels.jit import Array, lean_kernel
from streamclf.kernels.simd import largest, position_of
from streamclf.kernels.strings import Categorical, objects
from streamclf.models.protocol import UNFAMILIAR, ModelOutput

_REASONS = np.array([None, *ABSTENTION_REASONS], object)
ANSWERED, UNTRAINED, NO_KNOWN_WORDS, UNLIKE_ANYTHING, LOW_CONFIDENCE = range(5)
# These are the rows of `Verdicts.codes`.
LABEL, GUESS, REASON = range(3)
# With one class there is nothing to tell it from, so its guess is no better than a coin's.
_LONE_CONFIDENCE = 0.5
# A class that rests on guesses alone loses this share of its probability above a half.
_GUESS_DISCOUNT = np.float32(0.6)


class Verdicts(NamedTuple):
    """The answers as arrays, which is how a worker publishes them."""

    # These objects are the labels that can be given, and then None. With several labels, each is a list.
    names: Array
    # int64 (3, items): each item's label and guess, as indices of `names` or -1, and its reason.
    codes: Array
    # float64; or with several labels, objects, each a list.
    confidences: Array

    @property
    def labels(self) -> Categorical[Label | None]:
        return Categorical(self.names, self.codes[LABEL])

    @property
    def guesses(self) -> Categorical[Label | None]:
        return Categorical(self.names, self.codes[GUESS])

    @property
    def reasons(self) -> Categorical[str | None]:
        return Categorical(_REASONS, self.codes[REASON])

    @property
    def multi_label(self) -> bool:
        return self.confidences.dtype.hasobject

    @property
    def best_confidences(self) -> Array:
        if self.multi_label:
            return np.array([max(each, default=0.0) for each in self.confidences])
        return self.confidences


@dataclass(repr=False, eq=False)
class Predictions:
    """One column for each part of the answer, with an entry for each item."""

    verdicts: Verdicts
    familiarity: Array
    """From 0 to 1: how like the learned examples the item is."""
    top: list[list[tuple[str, float]]] | None = None
    """With `top_k`: the likeliest classes and their probabilities."""
    words: list[list[str]] | None = None
    """With `explain`: the words or features that spoke most for the guess."""

    @cached_property
    def labels(self) -> list[Label | None]:
        """None where the model abstains. Multi-label: a list of names, and [] is an answer."""
        return self.verdicts.labels.tolist()

    @cached_property
    def guesses(self) -> list[Label | None]:
        """The best guess, even where it abstains. None only with no examples."""
        return self.verdicts.guesses.tolist()

    @cached_property
    def confidences(self) -> list[Any]:
        """The probability that the guess is right. Multi-label: a list, with one for each name in it."""
        confidences: list[Any] = self.verdicts.confidences.tolist()
        return confidences

    @cached_property
    def reasons(self) -> list[str | None]:
        """Why it abstains: `untrained`, `no_known_words`, `unfamiliar` or `low_confidence`."""
        return self.verdicts.reasons.tolist()

    def __len__(self) -> int:
        return len(self.familiarity)

    def __repr__(self) -> str:
        counts = f"{len(self):,} items, {self.labels.count(None):,} abstained"
        return f"<Predictions: {counts}, labels {reprlib.repr(self.labels)}>"

    def to_frame(self, index: Any = None) -> Any:
        """Return a pandas data frame with a row for each item. Pass the items' `index` to line them up."""
        with needs_package("to_frame", package="pandas"):
            import pandas as pd
        columns = {
            # As objects, 0 and True do not turn into floats beside an abstention.
            "label": pd.Series(self.labels, dtype=object),
            "guess": pd.Series(self.guesses, dtype=object if None in self.guesses else None),
            "confidence": self.confidences,
            "reason": pd.Series(self.reasons, dtype=object),
            "familiarity": self.familiarity,
            "top": self.top,
            "words": self.words,
        }
        frame = pd.DataFrame({name: column for name, column in columns.items() if column is not None})
        return frame if index is None else frame.set_axis(index)

    def take(self, rows: Sequence[int] | Array) -> "Predictions":
        """Return the answers for these items alone."""
        (names, codes, confidences), picked = self.verdicts, np.asarray(rows, np.int64)
        return Predictions(
            Verdicts(names, codes[:, picked], confidences[picked]),
            self.familiarity[picked],
            self.top and [self.top[row] for row in rows],
            self.words and [self.words[row] for row in rows],
        )


def joined(parts: Sequence[Predictions]) -> Predictions:
    """Return the answers of several batches as those of one."""
    if len(parts) == 1:
        return parts[0]
    tables, all_codes, start = [parts[0].verdicts.names], [], 0
    for names, codes, _ in (part.verdicts for part in parts):
        if names is not tables[-1]:
            start += len(tables[-1])
            tables.append(names)
        all_codes.append(codes + (codes >= 0) * np.array([[start], [start], [0]]))
    confidences = np.concatenate([part.verdicts.confidences for part in parts])
    return Predictions(
        Verdicts(np.concatenate(tables), np.hstack(all_codes), confidences),
        np.concatenate([part.familiarity for part in parts]),
        None if parts[0].top is None else [top for part in parts for top in part.top or ()],
        None if parts[0].words is None else [words for part in parts for words in part.words or ()],
    )


def discount_guesses(probabilities: Array, unverified: Array) -> None:
    """Lower the confidence in classes that no person has verified. The best guess stays the same.

    A model that has learned clusters is sure of which cluster a text is in, but not of what it means.
    """
    excess = np.maximum(probabilities - np.float32(0.5), 0)
    probabilities -= excess * (_GUESS_DISCOUNT * unverified)


def single_label(output: ModelOutput, names: Array, classes: Array, thresholds: Array) -> Predictions:
    """Decide on each item. `names` is an array of objects that ends in None.

    `classes` is how many classes had examples, and has one entry or one for each item. `thresholds` is the
    least confidence to publish, and broadcasts against the probabilities.
    """
    n = len(output.familiarity)
    codes, confidences = np.empty((3, n), np.int64), np.empty(n)
    _decide(output, classes, thresholds, codes, confidences)
    return Predictions(Verdicts(names, codes, confidences), output.familiarity)


# A list for each item would set off collections, which walk all of the caller's objects.
@collector_paused()
def multi_label(output: ModelOutput, names: Array, classes: Array, thresholds: Array) -> Predictions:
    """Decide as `single_label` does, but guess every class that reaches its threshold, likeliest first."""
    probabilities, familiarity = output
    rows, columns = np.nonzero((probabilities >= thresholds) & (probabilities > 0))
    order = np.lexsort((-probabilities[rows, columns], rows))
    chosen, confidences = names[columns[order]].tolist(), probabilities[rows, columns][order].tolist()
    spans = list(pairwise(np.searchsorted(rows, np.arange(len(familiarity) + 1)).tolist()))
    conditions = [
        np.broadcast_to(classes == 0, familiarity.shape),
        familiarity == 0,
        familiarity < UNFAMILIAR,
    ]
    reasons = np.select(conditions, [UNTRAINED, NO_KNOWN_WORDS, UNLIKE_ANYTHING])
    codes = np.vstack([np.where([reasons != ANSWERED, reasons == UNTRAINED], -1, range(len(spans))), reasons])
    guesses = objects([*(chosen[a:b] for a, b in spans), None])
    verdicts = Verdicts(guesses, codes.astype(np.int64), objects([confidences[a:b] for a, b in spans]))
    return Predictions(verdicts, familiarity)


@collector_paused()
def top_classes(
    probabilities: Array, names: Array, class_counts: Array, k: int
) -> list[list[tuple[str, float]]]:
    """Return each row's top k among the classes that have examples."""
    candidates = np.flatnonzero(class_counts[: probabilities.shape[1]])
    # A probability's bits sort as it does. With its column below them, the fastest sort is a stable one.
    bits = np.abs(probabilities[:, candidates], dtype=np.float32, order="C").view(np.int32)
    ranked = np.sort((-bits.astype(np.int64) << 32) + candidates, axis=1)[:, :k] & 0xFFFFFFFF
    shares, width = np.take_along_axis(probabilities, ranked, axis=1), ranked.shape[1]
    pairs = list(zip(names[ranked.ravel()].tolist(), shares.ravel().tolist(), strict=True))
    return [pairs[row * width : (row + 1) * width] for row in range(len(ranked))]


@lean_kernel
def _decide(output: ModelOutput, classes: Array, thresholds: Array, codes: Array, confidences: Array) -> None:
    """Write each item's label, guess and reason, by number, and its confidence. -1 is no class."""
    for i, familiarity in enumerate(output.familiarity):
        probabilities = output.probabilities[i]
        confidence = largest(probabilities, np.float32(0))
        guess = position_of(confidence, probabilities) if confidence else -1
        lone = classes[i % len(classes)] == 1
        if lone:
            confidence = probabilities[guess] = np.float32(_LONE_CONFIDENCE)
        if guess < 0 or lone:
            reason = UNTRAINED
        elif familiarity == 0:
            reason = NO_KNOWN_WORDS
        elif familiarity < UNFAMILIAR:
            reason = UNLIKE_ANYTHING
        elif confidence < thresholds[i % len(thresholds), guess % thresholds.shape[1]]:
            reason = LOW_CONFIDENCE
        else:
            reason = ANSWERED
        codes[LABEL, i], codes[GUESS, i], codes[REASON, i] = -1 if reason else guess, guess, reason
        confidences[i] = confidence
