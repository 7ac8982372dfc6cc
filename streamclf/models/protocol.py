"""What a model is given, and what it answers. The Classifier owns names, ids, retention and abstention."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamclf.errors import BadInput
from streamclf.examples import Item
from streamclf.features.bags import Bags, truncated
from streamclf.features.extractors import FeatureExtractor, PlainFeatures
from streamclf.kernels.jit import Array
from streamclf.models.store import Changes, removals
from streamclf.settings.model import ModelSettings


class TrainBatch(NamedTuple):
    """Examples to learn in order. Each goes into a slot, and replaces whatever example that slot held.

    Slots and classes are numbered from 0, and freed numbers are used again. A slot may occur twice.
    """

    items: Sequence[Item]  # valid, and of a kind that the model takes
    classes: Array  # int32 (examples, 1); multi-label: (examples, most labels), padded with -1
    slots: Array  # int32
    corrections: Array  # bool: the slot holds an earlier label for the same id, not an evicted example
    guessed: Array  # bool: no person gave the label, so it is no evidence of how good the model is
    multi_label: bool

    def part(self, start: int, stop: int) -> "TrainBatch":
        return self._replace(**{name: getattr(self, name)[start:stop] for name in self._fields[:-1]})


class ModelOutput(NamedTuple):
    # float32 (items, classes so far). A class with no examples gets 0. Single-label rows sum to 1.
    probabilities: Array
    # float32 0..1: how like the examples each item is. 0 says that nothing in it is known, and anything
    # under UNFAMILIAR that it is unlike them all.
    familiarity: Array


class MemoryUse(NamedTuple):
    """A model's bytes, counted from what it has learned, so that every worker gets the same figures."""

    live: int  # what the retained examples need, with the caches and working memory that grow with them
    freed: int  # what `compact` could give back
    per_size: int  # the most that a new example adds for each unit of its size


UNFAMILIAR = 0.25
# The size of a text is its number of characters. The size of a record is this times its number of features.
FEATURE_SIZE = 8


def class_capacity(n_classes: int) -> int:
    """Round up to a power of two. Memory is counted for that many classes, so few new ones change it."""
    return max(16, 1 << (n_classes - 1).bit_length())


class Model(ABC):
    """A model depends only on the sequence of examples and of slots forgotten.

    So it does not depend on how they are batched, on `predict`, on being saved and restored, or on the CPU.
    Calls come one at a time under the Classifier's lock, from any thread, with one to a few thousand items.
    """

    # This is the threshold with no target precision. Only a calibrated confidence can be held to one.
    least_confidence = 0.0
    extractor: FeatureExtractor = PlainFeatures()
    # The new tokens of one example may take this share of `max_bytes`. Those past it are not learned.
    example_share = 1 / 32
    # This is the most that one token of the vocabulary takes.
    token_bytes: int

    def __init__(self, settings: ModelSettings, max_bytes: int) -> None:
        self.settings, self.max_bytes = settings, max_bytes

    @abstractmethod
    def apply(self, changes: Changes) -> None:
        """For each change in turn, subtract what its slot holds, if anything, and add the new example."""

    @abstractmethod
    def predict_proba(self, items: Sequence[Item]) -> ModelOutput:
        """Score the items, and change nothing in `state`. With no examples, every probability is 0."""

    @abstractmethod
    def state(self) -> dict[str, Array]:
        """Return plain arrays. They may be views, which hold only until the next change."""

    @abstractmethod
    def restore(self, state: Mapping[str, Array]) -> None:
        """Take up a `state` in a new model. The arrays remain the caller's, so copy them."""

    @abstractmethod
    def memory_use(self, n_classes: int) -> MemoryUse:
        """Count the bytes as they would be with this many classes."""

    @abstractmethod
    def compact(self) -> None:
        """Give the memory that removed examples have freed back to the system."""

    @abstractmethod
    def drop_empty_classes(self) -> None:
        """Keep nothing of the classes that have no examples, since new ones will take their numbers."""

    def shrink(self) -> None:
        """Give up the live memory that only removed examples needed. Answers may change a little."""
        self.drop_empty_classes()

    def partial_fit(self, batch: TrainBatch) -> None:
        self.apply(self.changes_for(batch))

    def unlearn(self, slots: Array) -> None:
        """Subtract the examples in these slots, which are distinct and in use."""
        self.apply(removals(slots))

    def evict(self, slots: Array) -> None:
        """Remove examples to save memory. Unlike those of `unlearn`, their labels were not wrong."""
        self.apply(removals(slots))

    def changes_for(self, batch: TrainBatch) -> Changes:
        # An even number keeps each feature together with its ATTRIBUTE.
        most = int(self.max_bytes * self.example_share / self.token_bytes) & -2
        return Changes(truncated(self.bags_to_learn(batch), most), batch.classes, batch.slots)

    def bags_to_learn(self, batch: TrainBatch) -> Bags:
        return self.extractor.transform(batch.items)

    def test_then_learn(self, batch: TrainBatch) -> ModelOutput:
        """Learn, and return the output for each item from just before it was learned."""
        answers = []
        for i, item in enumerate(batch.items):
            answers.append(self.predict_proba([item]))
            self.partial_fit(batch.part(i, i + 1))
        probabilities = np.zeros((len(answers), answers[-1].probabilities.shape[1]), np.float32)
        for row, answer in zip(probabilities, answers, strict=True):
            row[: answer.probabilities.size] = answer.probabilities[0]
        return ModelOutput(probabilities, np.concatenate([answer.familiarity for answer in answers]))

    def evidence(self, item: Item, winner: int) -> dict[str, float]:
        """Say how much each word or feature of the item speaks for a class, if the model can."""
        return {}

    def deciding_words(self, items: Sequence[Item], winners: list[int], most: int) -> list[list[str]]:
        """Return for each item the words or features that speak most for its class."""
        return [
            [word for word in sorted(each, key=each.__getitem__, reverse=True)[:most] if each[word] > 0]
            for each in map(self.evidence, items, winners)
        ]

    def rules(self, class_names: Sequence[str]) -> list[str]:
        raise BadInput(f"the {self.settings.name} model has no rules; the tree model has")
