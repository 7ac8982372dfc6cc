"""The numbers by which a model knows its classes."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from streamclf.cells import as_integer, spell_boolean
from streamclf.examples import class_key

Names = tuple[str, ...]


class TypedName(str):
    """The name of a class whose label is a number or a boolean. It is spelled as a file's would be.

    >>> TypedName.of(True), TypedName.of(7.0), given_label(TypedName.of(7))
    ('true', '7', 7)
    """

    label: float

    @classmethod
    def of(cls, label: float) -> "TypedName":
        name = cls(as_integer(spell_boolean(label)))
        name.label = label
        return name


def given_label(name: str | None) -> Any:
    """Return a class's label as the caller gave it."""
    return name.label if isinstance(name, TypedName) else name


class LabelEncoder:
    """Gives each new class the lowest free number. A class keeps its first spelling, and its type.

    The Classifier changes it under its lock. `over_limit` may run on any thread.
    """

    def __init__(self, max_classes: int, labels: Iterable[Any] = ()) -> None:
        self.max_classes = max_classes
        # These go by number, with None where the number is free.
        self.names: list[str | None] = [
            TypedName.of(label) if isinstance(label, int | float) else label for label in labels
        ]
        self._index()

    def has_room(self, labels: Sequence[Names]) -> bool:
        """Say whether these labels fit beside every class that has a number, even the empty ones."""
        distinct, free = set(labels), self.max_classes - len(self._numbers)
        if sum(map(len, distinct)) <= free:
            return True
        return len(set(map(class_key, chain.from_iterable(distinct))) - self._numbers.keys()) <= free

    def over_limit(self, labels: Sequence[Names], class_counts: Sequence[int]) -> list[int]:
        """Return the indices of the labels that would pass the limit. An empty class takes no place."""
        if self.has_room(labels):
            return []
        taken = {class_key(name) for name, n in zip(self.names, class_counts, strict=False) if name and n}
        refused = []
        for i, names in enumerate(labels):
            new = set(map(class_key, names)) - taken
            if len(taken) + len(new) > self.max_classes:
                refused.append(i)
            else:
                taken |= new
        return refused

    def encode(self, labels: Sequence[Names]) -> list[tuple[int, ...]]:
        """Number the labels, which must fit: see `has_room`."""
        n_classes = len(self._numbers)
        numbers = {names: tuple(map(self._number, names)) for names in dict.fromkeys(labels)}
        if len(self._numbers) > n_classes:
            self.label_array = np.array([*map(given_label, self.names), None], object)
        return list(map(numbers.__getitem__, labels))

    def number_of(self, label: str | float) -> int:
        return self._numbers[class_key(label if isinstance(label, str) else TypedName.of(label))]

    def numbers_of(self, names: Iterable[str], class_counts: Sequence[int]) -> list[int]:
        """Return the number of each of these classes, or -1 for one that has no examples."""
        numbers = (self._numbers.get(class_key(name), -1) for name in names)
        return [number if number >= 0 and class_counts[number] else -1 for number in numbers]

    def drop_empty(self, class_counts: Sequence[int]) -> bool:
        """Free the numbers of the classes that have no examples. Say whether there were any."""
        names = [name if count else None for name, count in zip(self.names, class_counts, strict=False)]
        while names and names[-1] is None:
            names.pop()
        dropped, self.names = names != self.names, names
        if dropped:
            self._index()
        return dropped

    def _index(self) -> None:
        self._numbers = {class_key(name): number for number, name in enumerate(self.names) if name}
        # This ends in None, so that the number -1 decodes as no class.
        self.label_array = np.array([*map(given_label, self.names), None], object)

    def _number(self, name: str) -> int:
        key = class_key(name)
        if key not in self._numbers:
            if len(self._numbers) == len(self.names):
                self.names.append(None)
            self._numbers[key] = self.names.index(None)
            self.names[self._numbers[key]] = name
        return self._numbers[key]
