"""The versions that are worth rolling back to: the end of each command, and of each burst of labels."""

from collections import deque

import msgspec

_KEPT = 500
_PAUSE_MS = 10_000
_LONGEST_BURST_MS = 3_600_000


class HistoryEntry(msgspec.Struct):
    cause: str
    run: str
    began: int
    ended: int
    offset: int
    changes: int


class History:
    def __init__(self) -> None:
        self.entries: deque[HistoryEntry] = deque(maxlen=_KEPT)

    def add(self, cause: str, run: str, offset: int, timestamp: int) -> None:
        """`run` names one run of a command. Labels have none, and are grouped by time."""
        last = self.entries[-1] if self.entries else None
        if (
            last is not None
            and (last.cause, last.run) == (cause, run)
            and (run or (timestamp - last.ended < _PAUSE_MS and timestamp - last.began < _LONGEST_BURST_MS))
        ):
            last.ended, last.offset = timestamp, offset
            last.changes += 1
        else:
            self.entries.append(HistoryEntry(cause, run, timestamp, timestamp, offset, 1))
