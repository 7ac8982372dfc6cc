"""What a reader tells the user about a file that it goes on reading."""

from collections import Counter
from collections.abc import Callable, Sequence

from streamclf.errors import BadInput
from streamclf.wording import counted

SKIP_ADVICE = "or pass --skip-bad-rows"


class Remarks:
    """Passes remarks on, and sums up those that many rows share. The thread that reads the file uses it."""

    def __init__(self, say: Callable[[str], object], *, skip_bad_rows: bool) -> None:
        self.say = say
        self._skip_bad_rows = skip_bad_rows
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def count(self, template: str, numbers: Sequence[int]) -> None:
        """Count these rows towards one remark, where `{rows}` stands for their count."""
        if numbers:
            self._counts[template] += len(numbers)
            self._first.setdefault(template, f"row {numbers[0]}")

    def bad_row(self, fault: str) -> None:
        """Refuse the file for a row's fault, or count the row if the user asked to skip such rows."""
        if not self._skip_bad_rows:
            raise BadInput(fault)
        template = "skipped {rows} that cannot be read"
        self._counts[template] += 1
        self._first.setdefault(template, fault.removesuffix(f", {SKIP_ADVICE}"))

    def finish(self) -> None:
        for template, count in self._counts.items():
            self.say(f"{template.replace('{rows}', counted(count, 'row'))} (first: {self._first[template]})")


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(name[:40]) for name in names[:most]) + more
