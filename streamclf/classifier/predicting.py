"""From a caller's items to predictions: read, clean, score, and apply the threshold."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from streamclf.classifier import predictions
from streamclf.classifier.budget import pieces
from streamclf.classifier.model_state import ModelState
from streamclf.classifier.online_model import OnlineModel
from streamclf.classifier.predictions import Predictions
from streamclf.classifier.teacher.student import Student
from streamclf.errors import BadInput
from streamclf.examples import Item, TextWithMetadata
from streamclf.kernels.jit import Array
from streamclf.kernels.strings import FEW_ROWS, Strings, taken
from streamclf.limits import MAX_TEXT_BYTES
from streamclf.models import TEXT
from streamclf.models.protocol import ModelOutput

_DECIDING_WORDS = 5


def read_items(model: ModelState, items: Iterable[Item], features: Iterable[Any] | None) -> Sequence[Any]:
    """Return the items as the model can read them: as a column, if they are many texts. It needs no lock."""
    is_column = isinstance(items, Strings) and features is None
    given = items if is_column else model.frames.read(items, features=features)[0]
    assert isinstance(given, Strings | list)
    if len(given) > FEW_ROWS and TEXT in model.validator.entry.takes:
        with suppress(TypeError):  # Not all are texts.
            if (texts := Strings.of(given)).sizes.max() <= MAX_TEXT_BYTES:
                return texts
    given = list(given)
    return given if model.validator.plain(given) else [readable(model, item) for item in given]


def readable(model: ModelState, item: object) -> Item | None:
    """Return as much of an item as the model can read, which may be nothing."""
    if isinstance(item, TextWithMetadata):
        item = TextWithMetadata(item.text[:MAX_TEXT_BYTES], item.features)
    try:
        return model.validator.clean(item[:MAX_TEXT_BYTES] if isinstance(item, str) else item)
    except BadInput:
        return item.text if isinstance(item, TextWithMetadata) else None


def predict(
    model: ModelState, items: Sequence[Any], student: Student | None, top_k: int = 0, explain: bool = False
) -> Predictions:
    """Answer with a student or, if it is None, with the word model of the labels alone."""
    parts = pieces(items, len(model.labels.names))
    return predictions.joined([_predict_piece(model, piece, student, top_k, explain) for piece in parts])


def probabilities(model: ModelState, items: Sequence[Any], student: Student | None) -> Array:
    """Return a row for each item, and a column for each class that has examples."""
    present, parts = np.flatnonzero(model.retention.class_counts), []
    for piece in pieces(items, len(model.labels.names)):
        parts.append(_scored(model, piece, student)[1].probabilities[:, present])
    return np.concatenate(parts)


def answers(
    model: ModelState,
    output: ModelOutput,
    present: list[int],
    thresholds: Any,
    unverified: Array | None,
    top_k: int,
) -> Predictions:
    """`present`, `thresholds` and `unverified` have an entry for each row of the output, or one for all."""
    if unverified is not None:
        unverified = unverified[:, : output.probabilities.shape[1]]
        predictions.discount_guesses(output.probabilities, unverified)
    decide = predictions.multi_label if model.multi_label else predictions.single_label
    names, by_class = model.labels.label_array, model.threshold.by_class(np.asarray(thresholds), unverified)
    result = decide(output, names, np.array(present), by_class)
    if top_k > 0:
        counts = np.array(model.retention.class_counts)
        result.top = predictions.top_classes(output.probabilities, names, counts, top_k)
    return result


def _predict_piece(
    model: ModelState, items: Sequence[Any], student: Student | None, top_k: int, explain: bool
) -> Predictions:
    items, _, result = _scored(model, items, student, top_k)
    if explain:
        online = student.model if student else model.online
        result.words = _deciding_words(model, online, items, result.guesses)
    return result


def _scored(
    model: ModelState, items: Sequence[Any], student: Student | None, top_k: int = 0
) -> tuple[Sequence[Any], ModelOutput, Predictions]:
    """Return the cleaned items, the probabilities that the answers rest on, and the answers."""
    online, retention = student.model if student else model.online, model.retention
    items = online.cleaner.clean(items)
    output = student.predict_proba(items, model.encode) if student else online.predict_proba(items)
    unverified = retention.unverified[None] if retention.guesses else None
    result = answers(model, output, [retention.present], [model.least_confidence(student)], unverified, top_k)
    return items, output, result


def _deciding_words(
    model: ModelState, online: OnlineModel, items: Sequence[Any], guesses: list[Any]
) -> list[list[str]]:
    names: list[Any] = [next(iter(each or ()), None) for each in guesses] if model.multi_label else guesses
    rows = [row for row, item in enumerate(items) if item and names[row] is not None]
    winners = [model.labels.number_of(names[row]) for row in rows]
    found = online.model.deciding_words(taken(items, rows), winners, _DECIDING_WORDS) if rows else []
    by_row = dict(zip(rows, found, strict=True))
    return [by_row.get(row, []) for row in range(len(items))]
