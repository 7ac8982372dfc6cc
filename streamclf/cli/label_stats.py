"""What a file's labels show about how it was made, where that would quietly change a result."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import chain, combinations, islice
from operator import eq

from streamclf.cells import NULL_SPELLINGS
from streamclf.examples import Label, class_key, names_of
from streamclf.formats.files import Rows
from streamclf.formats.files.remarks import listed
from streamclf.wording import counted, shortened

# In fewer rows, runs of one label come about by chance.
_ENOUGH_ROWS = 30
# This many texts are remembered, to find those that come again under another label.
_MAX_TEXTS = 100_000
_MAX_COMPARED_CLASSES = 2000
_MOST_NAMED = 5
# A shorter name that differs by one letter is often another word.
_LETTERS_FOR_A_TYPO = 5
_PLACEHOLDERS = {
    *map(class_key, NULL_SPELLINGS),
    "none",
    "nil",
    "undefined",
    "unlabeled",
    "unlabelled",
    "tbd",
}
_PLACEHOLDERS |= {"-", "--", "?", "??", "???", "[object object]"}


class LabelStats:
    """Counts a file's classes and repeated texts, and remarks on them. The file's reader uses it."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._rows = self._pairs = self._equal_pairs = 0
        self._has_lists = False
        self._first_seen: dict[int, tuple[Label, int]] = {}
        # This maps a text's hash to a description of its two labels, for the first few texts.
        self._conflicts: dict[int, str] = {}

    def add(self, rows: Rows) -> None:
        names = [label for label in rows.labels if isinstance(label, str)]
        self._rows += len(rows.labels)
        self._pairs += len(names[1:])
        self._equal_pairs += sum(map(eq, names, names[1:]))
        self._has_lists |= len(names) < len(rows.labels)
        self._counts.update(chain.from_iterable(map(names_of, rows.labels)) if self._has_lists else names)
        if rows.labels and len(self._first_seen) < _MAX_TEXTS:
            self._find_conflicts(rows)

    def is_grouped(self) -> bool:
        """Say whether the label changes from row to row under half as often as in a shuffled file."""
        if self._pairs < _ENOUGH_ROWS:
            return False
        rows = self._counts.total()
        equal_by_chance = sum(count * count for count in self._counts.values()) / rows**2
        return 1 - self._equal_pairs / self._pairs < (1 - equal_by_chance) / 2

    def remarks(self, *, is_partial: bool = False) -> Iterator[str]:
        """Yield what suggests that the classes are not those that were meant.

        A file that `is_partial` changes some of a model's examples, so one label is enough for it.
        """
        spellings = {class_key(name): name for name in reversed(self._counts)}
        counts: Counter[str] = Counter()
        for name, count in self._counts.items():
            counts[spellings[class_key(name)]] += count
        if len(counts) == 1 and not (self._has_lists or is_partial):
            yield f"every row has the label {listed(list(counts))}; a model needs two classes to tell apart"
        elif len(counts) > 0.8 * self._rows >= _ENOUGH_ROWS / 2:
            yield f"its {self._rows:,} rows have {len(counts):,} different labels; check --label-column"
        for name in counts:
            if class_key(name) in _PLACEHOLDERS:
                rows = counted(counts[name], "row")
                yield f"{name!r} is read as a class in {rows}; if it means no label, leave those cells empty"
        if twins := list(islice(_near_twins(counts), _MOST_NAMED)):
            pairs = "; ".join(" and ".join(f"{name!r} ({counts[name]:,})" for name in pair) for pair in twins)
            yield f"these are read as different classes, but look like one: {pairs}"
        if self._conflicts:
            examples = "; ".join(islice(self._conflicts.values(), _MOST_NAMED))
            yield f"{counted(len(self._conflicts), 'text')} came under different labels: {examples}"

    def _find_conflicts(self, rows: Rows) -> None:
        for item, label, number in zip(rows.items, rows.labels, rows.numbers, strict=True):
            if not item or not isinstance(item, str):
                continue
            first, first_number = self._first_seen.setdefault(key := hash(item), (label, number))
            if first != label and key not in self._conflicts and _keys(first) != _keys(label):
                both = f"{first!r} in row {first_number} and {label!r} in row {number}"
                is_named = len(self._conflicts) < _MOST_NAMED
                self._conflicts[key] = f"{shortened(item, 40)!r} is {both}" if is_named else ""


def _keys(label: Label) -> set[str]:
    return set(map(class_key, names_of(label)))


def _near_twins(counts: Counter[str]) -> Iterator[tuple[str, str]]:
    """Yield pairs that differ in punctuation, accents or a plural, or by one letter where one is rare.

    >>> list(_near_twins(Counter({"card": 9, "card.": 1, "C": 5, "C#": 5, "shipping": 9, "shiping": 1})))
    [('card', 'card.'), ('shipping', 'shiping')]
    """
    letters = {name: _letters(name) for name, _ in counts.most_common(_MAX_COMPARED_CLASSES)}
    # Two names are within one slip of each other if dropping a letter from either or both makes them equal.
    alike: dict[str, list[str]] = {}
    for name, key in letters.items():
        slips = range(1, len(key)) if len(key) >= _LETTERS_FOR_A_TYPO else ()
        for variant in dict.fromkeys([key, *(key[:i] + key[i + 1 :] for i in slips if key[i].isalpha())]):
            if any(map(str.isalpha, variant)):
                alike.setdefault(variant, []).append(name)
    pairs = dict.fromkeys(pair for names in alike.values() for pair in combinations(names[:_MOST_NAMED], 2))
    for common, rare in pairs:
        if letters[common] == letters[rare] or 3 * counts[rare] <= counts[common]:
            yield common, rare


def _letters(name: str) -> str:
    """Return a name without accents, punctuation and a plural's s. The signs of C# and A+ stay."""
    plain = re.sub(r"[^\w#+]|_", "", unicodedata.normalize("NFKD", name).casefold())
    return plain.removesuffix("s") if len(plain) > 3 else plain
