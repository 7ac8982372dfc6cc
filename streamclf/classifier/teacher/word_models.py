"""The word models that the teacher builds, in the way that a classifier builds its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamclf.classifier.budget import pieces, sizes_of
from streamclf.classifier.online_model import OnlineModel
from streamclf.classifier.retention import Examples
from streamclf.classifier.teacher.inputs import LabelledText, TeacherInput
from streamclf.classifier.teacher.output import InferredExample
from streamclf.examples import Item
from streamclf.kernels.jit import Array
from streamclf.models.protocol import ModelOutput


def word_model(given: TeacherInput, examples: Sequence[LabelledText]) -> OnlineModel:
    model = OnlineModel(given.settings, given.limits)
    if examples:
        items, classes, guessed = map(list, zip(*examples, strict=True))
        columns = Examples([None] * len(items), classes, guessed, sizes_of(items))
        model.learn(items, columns, len(given.names), given.multi_label)
    return model


def with_inferred(
    labelled: OnlineModel, inferred: Sequence[InferredExample], n_classes: int, multi_label: bool
) -> OnlineModel:
    """Return a copy of a model that has also learned these examples."""
    model, items = labelled.copy(), [one.item for one in inferred]
    keys, classes = [one.key for one in inferred], [one.classes for one in inferred]
    examples = Examples(keys, classes, [True] * len(items), sizes_of(items))
    for piece in model.admit(items, examples, n_classes, multi_label):
        if not isinstance(piece, int):
            # The model's learners suit its size only if it weighs them on these too. The teacher calibrates.
            model.model.partial_fit(piece[0]._replace(guessed=np.zeros_like(piece[0].guessed)))
    return model


def word_output(model: OnlineModel, items: list[Item], n_classes: int) -> ModelOutput:
    """Predict, with a column for each class, even one that this model has not met."""
    output = ModelOutput(np.zeros((len(items), n_classes), np.float32), np.zeros(len(items), np.float32))
    start = 0
    for piece in pieces(items, n_classes):
        probabilities, familiarity = model.predict_proba(model.cleaner.clean(piece))
        rows, start = slice(start, start + len(piece)), start + len(piece)
        output.probabilities[rows, : probabilities.shape[1]] = probabilities
        output.familiarity[rows] = familiarity
    return output


def cleaned(model: OnlineModel, items: list[Item]) -> list[Any]:
    return [item for piece in pieces(items, 1) for item in model.cleaner.clean(piece)]


def decided(probabilities: Array, multi_label: bool) -> list[list[int]]:
    """Return the classes that each row names."""
    if multi_label:
        return [np.flatnonzero(row).tolist() for row in probabilities >= 0.5]
    return probabilities.argmax(axis=1)[:, None].tolist()  # type: ignore[no-any-return]
