"""Precision and recall over the newest scored ids, mended by corrections and retractions."""

from collections import OrderedDict
from collections.abc import Iterable

from streamclf.evaluation.contingency import ConfusionCounts
from streamclf.examples import Label, class_key, names_of

# An id's hash, then the keys of its actual and of its predicted classes.
Scored = tuple[int, list[str], list[str]]


class Quality:
    def __init__(self, window: int, scored: Iterable[Scored] = ()) -> None:
        self.tally = ConfusionCounts()
        self._window = window
        self._scored: OrderedDict[int, Scored] = OrderedDict()
        for hashed_id, actual, predicted in scored:
            self.score(hashed_id, actual, predicted)

    def score(self, hashed_id: int, actual: Label, predicted: Label | None) -> None:
        self.withdraw(hashed_id)
        self._enter((hashed_id, _keys(actual), _keys(predicted)))
        if len(self._scored) > self._window:
            self.withdraw(next(iter(self._scored)))

    def correct(self, hashed_id: int, actual: Label) -> None:
        """The id keeps its prediction and its place. One that has left the window stays out."""
        if (old := self._scored.get(hashed_id)) is not None:
            self.tally.add(old[1], old[2], weight=-1)
            self._enter((hashed_id, _keys(actual), old[2]))

    def withdraw(self, hashed_id: int) -> None:
        if (old := self._scored.pop(hashed_id, None)) is not None:
            self.tally.add(old[1], old[2], weight=-1)

    def scored(self) -> list[Scored]:
        return list(self._scored.values())

    def _enter(self, scored: Scored) -> None:
        self._scored[scored[0]] = scored
        self.tally.add(scored[1], scored[2])


def _keys(label: Label | None) -> list[str]:
    return [class_key(name) for name in names_of(label)]
