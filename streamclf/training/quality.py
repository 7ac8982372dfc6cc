"""Precision and recall over the newest scored examples, which corrections and retractions keep right."""

from collections import OrderedDict
from collections.abc import Iterable

from streamclf.evaluation.contingency import ConfusionCounts
from streamclf.examples import Label, class_key, names_of

# An example's hash, then the keys of its actual and of its predicted classes.
ScoredExample = tuple[int, list[str], list[str]]


class QualityWindow:
    def __init__(self, size: int) -> None:
        self.counts = ConfusionCounts()
        self._size = size
        self._scored: OrderedDict[int, ScoredExample] = OrderedDict()

    def score(self, hashed: int, actual: Label, predicted: Label | None) -> None:
        self.remove(hashed)
        self._add((hashed, _keys(actual), _keys(predicted)))
        if len(self._scored) > self._size:
            self.remove(next(iter(self._scored)))

    def correct(self, hashed: int, actual: Label) -> None:
        """The example keeps its prediction and its place. One that has left the window stays out."""
        if (old := self._scored.get(hashed)) is not None:
            self.counts.add(old[1], old[2], weight=-1)
            self._add((hashed, _keys(actual), old[2]))

    def remove(self, hashed: int) -> None:
        if (old := self._scored.pop(hashed, None)) is not None:
            self.counts.add(old[1], old[2], weight=-1)

    def scored(self) -> list[ScoredExample]:
        return list(self._scored.values())

    def restore(self, scored: Iterable[ScoredExample]) -> None:
        for one in scored:
            self._add(one)

    def _add(self, scored: ScoredExample) -> None:
        self._scored[scored[0]] = scored
        self.counts.add(scored[1], scored[2])


def _keys(label: Label | None) -> list[str]:
    return [class_key(name) for name in names_of(label)]
