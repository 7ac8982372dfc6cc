"""One partition's records, and the transactions that hide some of them."""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from streamclf.transport.protocol import OffsetRange, Offsets, Record


@dataclass(eq=False)
class Transaction:
    began: float
    state: Literal["open", "committed", "aborted"] = "open"
    logs: list["Log"] = field(default_factory=list)
    group: str = ""
    offsets: Offsets = field(default_factory=dict)


class _Entry(NamedTuple):
    record: Record
    transaction: Transaction | None

    @property
    def aborted(self) -> bool:
        return self.transaction is not None and self.transaction.state == "aborted"


class Log:
    """One partition's records. The cluster's lock guards it."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._first_offsets: dict[Transaction, int] = {}
        self.start = 0
        self.next_offset = 0

    def watermarks(self) -> OffsetRange:
        stable = min(self._first_offsets.values(), default=self.next_offset)
        return OffsetRange(self.start, max(stable, self.start))

    def append(self, record: Record, transaction: Transaction | None) -> None:
        if transaction and transaction not in self._first_offsets:
            self._first_offsets[transaction] = record.offset
            transaction.logs.append(self)
        self._entries.append(_Entry(record, transaction))
        self.next_offset += 1

    def append_marker(self, transaction: Transaction) -> None:
        del self._first_offsets[transaction]
        self.next_offset += 1

    def read(self, offset: int, limit: int) -> tuple[list[Record], int]:
        """Return the committed records from `offset` on, and the position after them."""
        end = self.watermarks().end
        records: list[Record] = []
        for index in range(self._index(offset), self._index(end)):
            entry = self._entries[index]
            if len(records) == limit:
                return records, entry.record.offset
            if not entry.aborted:
                records.append(entry.record)
        return records, max(offset, end)

    def offset_at(self, timestamp: int) -> int:
        end = self.watermarks().end
        later = (record.offset for record, _ in self._entries if record.timestamp >= timestamp)
        return min(next(later, end), end)

    def delete_before(self, offset: int) -> None:
        del self._entries[: self._index(offset)]
        self.start = max(self.start, min(offset, self.next_offset))

    def compact(self, *, keep_tombstones: bool) -> None:
        stable = self._index(self.watermarks().end)
        newest = {entry.record.key: entry for entry in self._entries[:stable] if not entry.aborted}
        kept = [entry for entry in newest.values() if keep_tombstones or entry.record.value is not None]
        self._entries[:stable] = sorted(kept, key=lambda entry: entry.record.offset)

    def _index(self, offset: int) -> int:
        return bisect_left(self._entries, offset, key=lambda entry: entry.record.offset)
