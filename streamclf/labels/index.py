"""From an id's hash to the blocks that hold its messages, for one partition of the join log."""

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
# The horizon moves a segment at a time, which is this fraction of the age or of the capacity.
_SEGMENTS = 500


class _Run(NamedTuple):
    """Entries that are sorted by hash, and then by offset."""

    hashes: Hashes
    offsets: NDArray[np.int64]
    labelled: NDArray[np.bool_]

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> "_Run":
        return _Run(self.hashes[rows], self.offsets[rows], self.labelled[rows])

    def sorted(self) -> "_Run":
        return self.take(self.hashes.argsort(kind="stable"))


@dataclass(slots=True)
class _Segment:
    first_offset: int
    last_offset: int
    oldest: int
    newest: int
    entries: int


class JoinIndex:
    """Keeps sorted runs of 17 bytes an entry, and merges each into the one before as it catches up."""

    def __init__(self, max_entries: int, max_age_ms: int) -> None:
        self._max_entries = max_entries
        self._max_age_ms = max_age_ms
        self._runs: list[_Run] = []
        self._unsorted: list[tuple[Hashes, int]] = []
        self._unsorted_entries = 0
        self._segments: deque[_Segment] = deque()
        self.entries = 0
        # The offset after the last block that was added.
        self.next_offset = 0

    @property
    def first_offset(self) -> int | None:
        return self._segments[0].first_offset if self._segments else None

    @property
    def full(self) -> bool:
        """Whether its capacity, not its age, sets how far back it reaches."""
        return self.entries > 0.9 * self._max_entries

    def age(self, now_ms: int) -> int:
        """Return the age of the oldest block."""
        return max(0, now_ms - self._segments[0].oldest) if self._segments else 0

    @property
    def labelled(self) -> int:
        return sum(int(np.count_nonzero(run.labelled)) for run in self._runs)

    def add(self, hashes: Hashes, offset: int, timestamp: int) -> None:
        segment = self._segments[-1] if self._segments else None
        if (
            segment is None
            or segment.entries * _SEGMENTS >= self._max_entries
            or (timestamp - segment.oldest) * _SEGMENTS >= self._max_age_ms
        ):
            self._segments.append(segment := _Segment(offset, offset, timestamp, timestamp, 0))
        segment.last_offset, segment.newest = offset, max(segment.newest, timestamp)
        segment.entries += len(hashes)
        self.entries += len(hashes)
        self.next_offset = offset + 1
        # It is copied, since the view would keep the whole block alive.
        self._unsorted.append((hashes.copy(), offset))
        self._unsorted_entries += len(hashes)
        if self._unsorted_entries >= _UNSORTED_ENTRIES or len(self._unsorted) >= _UNSORTED_BLOCKS:
            self._sort()

    def find(self, hashes: Hashes) -> NDArray[np.int64]:
        """Return each hash's first offset, or ABSENT. Those that are found count as labelled."""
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

    def find_newest(self, hashed_id: int, before: int) -> int:
        """Return the last offset before this one that has the hash, or ABSENT."""
        self._sort()
        wanted = np.uint64(hashed_id)
        for run in reversed(self._runs):
            offsets = run.offsets[run.hashes.searchsorted(wanted) : run.hashes.searchsorted(wanted, "right")]
            if earlier := offsets.searchsorted(before):
                return int(offsets[earlier - 1])
        return ABSENT

    def expire(self, now_ms: int, gone: int = ABSENT) -> None:
        """Drop what is too old or too many, and the block at offset `gone` with all before it."""
        floor = gone + 1
        while self._segments and (
            self._segments[0].newest < now_ms - self._max_age_ms
            or self._segments[0].last_offset < floor
            or (self.entries > self._max_entries and len(self._segments) > 1)
        ):
            segment = self._segments.popleft()
            self.entries -= segment.entries
            floor = max(floor, segment.last_offset + 1)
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
