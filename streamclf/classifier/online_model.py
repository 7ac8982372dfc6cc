"""A model with all that it needs to learn one example after another. It knows classes only by number."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np

from streamclf.classifier.budget import MemoryBudget
from streamclf.classifier.model_file import Prefixed
from streamclf.classifier.originals import Originals
from streamclf.classifier.retention import Admission, Examples, Retention
from streamclf.examples import Item
from streamclf.features.cleaning.cleaner import Cleaner
from streamclf.kernels.jit import Array
from streamclf.kernels.strings import all_filled
from streamclf.models import MODELS
from streamclf.models.protocol import ModelOutput, TrainBatch, class_capacity
from streamclf.settings.model import ModelSettings, TrainingSettings


class OnlineModel:
    """A model, its cleaner, its retained examples and its memory budget. The Classifier's lock guards it."""

    def __init__(
        self, settings: ModelSettings, limits: TrainingSettings, keep_originals: bool = False
    ) -> None:
        self._settings = settings, limits
        self.model = MODELS[settings.name].build(settings, limits.max_memory_mb * 10**6)
        self.cleaner = Cleaner(self.model.max_bytes, self.model.extractor.weighs_asides, settings.cleaning)
        self.retention = Retention(limits.max_examples, settings.max_classes, Originals(keep_originals))
        self.budget = MemoryBudget(self.model, self.retention, self.cleaner.nbytes)

    def admit(
        self, items: list[Item], examples: Examples, n_classes: int, multi_label: bool, answered: bool = False
    ) -> Iterator[tuple[TrainBatch, Admission] | int]:
        """Yield the examples in pieces, each of which the model must learn before the next is taken.

        A guess that finds no place is yielded as its index. No class has a number of `n_classes` or more.
        """
        retention, budget = self.retention, self.budget
        originals, sizes = retention.originals.prepare(items, examples.sizes)
        examples = examples if sizes is examples.sizes else examples._replace(sizes=sizes)
        ends, start = [0, *accumulate(sizes)], 0
        while start < len(items):
            key, classes = examples.keys[start], examples.classes[start]
            guessed, size = examples.guessed[start], sizes[start]
            # 1. A person's label replaces a guess as a new example, so that it is a fair test.
            if not guessed and key in retention.guesses:
                self.unlearn([key])
            # 2. A guess replaces and evicts no person's label.
            if (guessed and key in retention.labelled) or not budget.make_room(size, classes, guessed):
                yield start
                start += 1
                continue
            # 3. Learn up to the next example that needs one of those steps.
            stop = budget.piece_end(ends, examples.classes, start, n_classes)
            admission = retention.admit(examples.part(start, stop), answered)
            slots, corrections, stop = admission.slots, admission.corrections, start + len(admission.slots)
            piece, own = examples.part(start, stop), items[start:stop]
            retention.originals.keep(slots.tolist(), originals[start:stop])
            budget.credit -= ends[stop] - ends[start]
            table, guesses = padded(piece.classes, multi_label), np.array(piece.guessed, bool)
            cleaned = self.cleaner.clean_and_learn(own, table, slots, corrections)
            yield TrainBatch(cleaned, table, slots, corrections, guesses, multi_label), admission
            start = stop

    def learn(self, items: list[Item], examples: Examples, n_classes: int, multi_label: bool) -> None:
        for piece in self.admit(items, examples, n_classes, multi_label):
            if not isinstance(piece, int):
                self.model.partial_fit(piece[0])

    def unlearn(self, keys: Sequence[Any]) -> int:
        """Subtract those of these examples that are retained, and say how many they were."""
        slots = self.retention.release(keys)
        if len(slots):
            self.model.unlearn(slots)
            self.cleaner.unlearn(slots)
        return len(slots)

    def drop_empty_classes(self) -> None:
        self.retention.drop_empty_classes()
        self.model.drop_empty_classes()
        self.budget.credit = self.budget.capacity = 0

    def predict_proba(self, cleaned: Sequence[Any]) -> ModelOutput:
        """Score cleaned items. None stands for an unreadable one, which gets the shares of the classes."""
        retention = self.retention
        if retention.present and cleaned and all_filled(cleaned):
            return self.model.predict_proba(cleaned)
        shares = np.array(retention.class_counts, np.float32) / max(1, len(retention))
        output = ModelOutput(np.tile(shares, (len(cleaned), 1)), np.zeros(len(cleaned), np.float32))
        readable = {i: item for i, item in enumerate(cleaned) if item is not None}
        if readable and retention.present:
            rows = list(readable)
            output.probabilities[rows], output.familiarity[rows] = self.model.predict_proba(
                list(readable.values())
            )
        return output

    def has_room_for_copy(self) -> bool:
        """Say whether the model takes so little of its budget that a larger copy fits beside it."""
        capacity = class_capacity(len(self.retention.class_counts))
        return self.model.memory_use(capacity).live <= self.model.max_bytes / 4

    def copy(self, state: Mapping[str, Array] | None = None) -> "OnlineModel":
        """Return a model with these settings, in this state or in the given one. It has no originals."""
        twin = OnlineModel(*self._settings)
        twin.restore(self.state() if state is None else state)
        return twin

    def state(self) -> dict[str, Array]:
        return {
            prefix + name: array for prefix, part in self._parts() for name, array in part.state().items()
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        for prefix, part in self._parts():
            part.restore(Prefixed(state, prefix))

    def _parts(self) -> list[tuple[str, Any]]:
        return [(f"{name}.", vars(self)[name]) for name in ("model", "cleaner", "retention", "budget")]


def padded(classes: Sequence[Sequence[int]], multi_label: bool) -> Array:
    """Lay out the classes of examples as rows, padded with -1."""
    width = max(1, *map(len, classes)) if multi_label else 1
    if multi_label and min(map(len, classes)) < width:
        classes = [(*labels, *[-1] * (width - len(labels))) for labels in classes]
    return np.fromiter(chain.from_iterable(classes), np.int32).reshape(len(classes), width)
