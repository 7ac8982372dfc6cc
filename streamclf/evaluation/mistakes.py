"""The rows that a model got wrong."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import msgspec

from streamclf.examples import class_key, names_of


class Mistakes:
    """Collects wrongly guessed rows in a temporary file, so that memory is flat. A command's thread uses it.

    A row has its `row` number, `id`, `text` or `features`, `label`, `guess`, `confidence` and `abstained`.
    """

    def __init__(self) -> None:
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self.has_features = self.has_lists = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def add(self, row: dict[str, Any]) -> None:
        self.has_features |= "features" in row
        self.has_lists |= isinstance(row["label"], list) or isinstance(row["guess"], list)
        self._spool.write(msgspec.json.encode(row) + b"\n")

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self._spool.seek(0)
        return map(msgspec.json.decode, self._spool)

    def examples(self, pairs: Iterable[tuple[str, str]], most: int) -> list[list[dict[str, Any]]]:
        """Return the surest distinct mistakes for each pair of a label and the class it was taken for."""
        found: dict[tuple[str, str], list[dict[str, Any]]] = {
            (class_key(a), class_key(b)): [] for a, b in pairs
        }
        for row in self:
            actual, guessed = _keys(row["label"]), _keys(row["guess"])
            for (label, guess), rows in found.items():
                if label in actual - guessed and guess in guessed - actual and not _repeats(row, rows):
                    rows[:] = sorted([*rows, row], key=lambda one: -one["confidence"])[:most]
        return list(found.values())


def _repeats(row: dict[str, Any], rows: list[dict[str, Any]]) -> bool:
    return any(all(row.get(part) == other.get(part) for part in ("text", "features")) for other in rows)


def _keys(label: str | Sequence[str] | None) -> set[str]:
    return set(map(class_key, names_of(label)))
