"""What a file's labels show about how it was saved, where that would quietly change a result."""

import re
from collections import Counter
from collections.abc import Sequence
from operator import eq

from streamclf.examples import Label, class_key

# In fewer rows, runs of one label come about by chance.
_ENOUGH_ROWS = 30


class LabelStats:
    """Counts a file's single labels, and how often neighbouring rows agree. It ignores lists."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._pairs = self._equal_pairs = 0

    def add(self, labels: Sequence[Label]) -> None:
        names = [label for label in labels if isinstance(label, str)]
        self._counts.update(names)
        self._pairs += len(names[1:])
        self._equal_pairs += sum(map(eq, names, names[1:]))

    def is_grouped(self) -> bool:
        """Say whether the label changes from row to row under half as often as in a shuffled file."""
        if self._pairs < _ENOUGH_ROWS:
            return False
        rows = self._counts.total()
        equal_by_chance = sum(count * count for count in self._counts.values()) / rows**2
        return 1 - self._equal_pairs / self._pairs < (1 - equal_by_chance) / 2

    def joined_label(self) -> tuple[str, str] | None:
        """Find a label that is a list of other labels, and return it with its separator."""
        known = set(map(class_key, self._counts))
        for label in self._counts:
            separator = re.search("[,;|]", label)
            if separator and known.issuperset(map(class_key, label.split(separator[0]))):
                return label, separator[0]
        return None
