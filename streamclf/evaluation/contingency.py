"""One two-by-two table for each class. A ratio that is undefined is None, never 0."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from streamclf.examples import class_key


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


class ContingencyTable(NamedTuple):
    """
    >>> table = ContingencyTable(true_positives=3, false_positives=1, false_negatives=3, true_negatives=3)
    >>> table.precision, table.recall, table.fallout, table.f1
    (0.75, 0.5, 0.25, 0.6)
    """

    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int

    @property
    def support(self) -> int:
        return self.true_positives + self.false_negatives

    @property
    def precision(self) -> float | None:
        return ratio(self.true_positives, self.true_positives + self.false_positives)

    @property
    def recall(self) -> float | None:
        return ratio(self.true_positives, self.support)

    @property
    def fallout(self) -> float | None:
        return ratio(self.false_positives, self.false_positives + self.true_negatives)

    @property
    def f1(self) -> float | None:
        return self.f_beta(1)

    def f_beta(self, beta: float) -> float | None:
        """Return (1 + β²)pr / (β²p + r), from counts, so that a class that is always missed scores 0."""
        hits = (1 + beta**2) * self.true_positives
        return ratio(hits, hits + beta**2 * self.false_negatives + self.false_positives)


class ConfusionCounts:
    """Keeps a contingency table for each class, one answer at a time. It is not thread-safe.

    >>> confusion = ConfusionCounts()
    >>> confusion.add(["Billing"], ["billing "])
    >>> confusion.add(["Billing"], [])  # An abstention is a miss, and nobody's false positive.
    >>> confusion.tables()
    {'Billing': ContingencyTable(true_positives=1, false_positives=0, false_negatives=1, true_negatives=0)}
    """

    def __init__(self) -> None:
        self.total = 0
        # Each class key maps to its first spelling and its true positives, false positives and misses.
        self._classes: dict[str, tuple[str, list[int]]] = {}

    def add(self, actual: Sequence[str], predicted: Sequence[str], weight: int = 1) -> None:
        """Count one example `weight` times. A weight of -1 takes it back."""
        self.total += weight
        expected = {class_key(name): name for name in actual}
        for key, name in {class_key(name): name for name in predicted}.items():
            if key in expected:
                self._count(key, expected.pop(key), 0, weight)
            else:
                self._count(key, name, 1, weight)
        for key, name in expected.items():
            self._count(key, name, 2, weight)

    def _count(self, key: str, name: str, cell: int, weight: int) -> None:
        _, counts = self._classes.setdefault(key, (name.strip(), [0, 0, 0]))
        counts[cell] += weight
        if not any(counts):
            del self._classes[key]

    def tables(self) -> dict[str, ContingencyTable]:
        """Return the table of each class that a counted example has or was given, by class name."""
        return {
            name: ContingencyTable(counts[0], counts[1], counts[2], self.total - sum(counts))
            for _, (name, counts) in sorted(self._classes.items())
        }

    def micro(self) -> ContingencyTable:
        """Return the sum of the classes' tables."""
        return ContingencyTable._make(map(sum, zip((0, 0, 0, 0), *self.tables().values(), strict=True)))

    def macro(self, measure: str) -> float | None:
        """Return the mean `precision`, `recall`, `fallout` or `f1` of the classes where it is defined."""
        return mean_of_defined([getattr(table, measure) for table in self.tables().values()])


def mean_of_defined(values: Sequence[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None
