"""From an id's hash to the block that holds its first message, for one partition of the join log."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.ids import Hashes

ABSENT = -1
_UNSORTED_ENTRIES = 32_768
_UNSORTED_BLOCKS = 1024
# No merge takes more than a few milliseconds.
_LARGEST_RUN = 262_144
# The horizon moves in steps of this fraction of the age or of the capacity.
_STEPS = 500


class _Run(NamedTuple):
    """Sorted by hash, then by offset."""

    hashes: Hashes
    offsets: NDArray[np.int64]
    labelled: NDArray[np.bool_]

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> "_Run":
        return _Run(self.hashes[rows], self.offsets[rows], self.labelled[rows])

    def sorted(self) -> "_Run":
        return self.take(self.hashes.argsort(kind="stable"))


@dataclass(slots=True)
class _Step:
    first_offset: int
    last_offset: int
    oldest: int
    newest: int
    entries: int


class Index:
    """Sorted runs of 17 bytes an entry, oldest first. Each is merged into the one before as it catches up."""

    def __init__(self, max_entries: int, max_age_ms: int) -> None:
        self._max_entries = max_entries
        self._max_age_ms = max_age_ms
        self._runs: list[_Run] = []
        self._unsorted: list[tuple[Hashes, int]] = []
        self._unsorted_entries = 0
        self._steps: deque[_Step] = deque()
        self.entries = 0

    @property
    def first_offset(self) -> int | None:
        return self._steps[0].first_offset if self._steps else None

    @property
    def full(self) -> bool:
        """Whether its capacity, not its age, sets how far back it reaches."""
        return self.entries > 0.9 * self._max_entries

    def reach(self, now_ms: int) -> int:
        """The age of its oldest block."""
        return max(0, now_ms - self._steps[0].oldest) if self._steps else 0

    @property
    def labelled(self) -> int:
        return sum(int(np.count_nonzero(run.labelled)) for run in self._runs)

    def add(self, hashes: Hashes, offset: int, timestamp: int) -> None:
        step = self._steps[-1] if self._steps else None
        if (
            step is None
            or step.entries * _STEPS >= self._max_entries
            or (timestamp - step.oldest) * _STEPS >= self._max_age_ms
        ):
            self._steps.append(step := _Step(offset, offset, timestamp, timestamp, 0))
        step.last_offset, step.newest = offset, max(step.newest, timestamp)
        step.entries += len(hashes)
        self.entries += len(hashes)
        # A copy, or the view would keep the whole block alive.
        self._unsorted.append((hashes.copy(), offset))
        self._unsorted_entries += len(hashes)
        if self._unsorted_entries >= _UNSORTED_ENTRIES or len(self._unsorted) >= _UNSORTED_BLOCKS:
            self._sort()

    def find(self, hashes: Hashes) -> NDArray[np.int64]:
        """The offset for each hash, or ABSENT. Those that are found count as labelled."""
        self._sort()
        offsets = np.full(len(hashes), ABSENT, np.int64)
        for run in reversed(self._runs):
            rows = run.hashes.searchsorted(hashes)
            found = run.hashes.take(rows, mode="clip") == hashes
            if found.any():
                rows = rows[found]
                offsets[found] = run.offsets[rows]
                run.labelled[rows] = True
        return offsets

    def expire(self, now_ms: int, gone: int = ABSENT) -> None:
        """Drop what is too old or too many, and the block at offset `gone` with all before it."""
        floor = gone + 1
        while self._steps and (
            self._steps[0].newest < now_ms - self._max_age_ms
            or self._steps[0].last_offset < floor
            or (self.entries > self._max_entries and len(self._steps) > 1)
        ):
            step = self._steps.popleft()
            self.entries -= step.entries
            floor = max(floor, step.last_offset + 1)
        if floor > 0:
            self._drop_before(floor)

    def _drop_before(self, floor: int) -> None:
        self._sort()
        while self._runs:
            kept = self._runs[0].offsets >= floor
            if kept.any():
                self._runs[0] = self._runs[0].take(kept)
                return
            del self._runs[0]

    def _sort(self) -> None:
        if not self._unsorted:
            return
        blocks, offsets = zip(*self._unsorted, strict=True)
        self._unsorted, self._unsorted_entries = [], 0
        hashes = np.concatenate(blocks)
        spread = np.array(offsets, np.int64).repeat([len(block) for block in blocks])
        merged = [_Run(hashes, spread, np.zeros(len(hashes), np.bool_))]
        size = len(hashes)
        while self._runs and len(self._runs[-1].hashes) <= min(2 * size, _LARGEST_RUN - size):
            merged.insert(0, self._runs.pop())
            size += len(merged[0].hashes)
        self._runs.append(_Run(*map(np.concatenate, zip(*merged, strict=True))).sorted())
