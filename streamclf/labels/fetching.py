"""Fetching the records that labels ask for, in the background, so that no message waits for a round trip."""

import threading
from collections import defaultdict
from collections.abc import Iterable

from streamclf.labels.pending import Position
from streamclf.runtime import Job, Runtime
from streamclf.transport.protocol import Fetched, Fetcher, TopicPartition

# One job ends after this long, so that a partition which is away holds up no other's labels.
_JOB_SECONDS = 0.05
_JOB_BYTES = 16 << 20


class BackgroundFetcher:
    """The loop's thread calls it, and one job at a time uses the client."""

    def __init__(self, fetcher: Fetcher, runtime: Runtime) -> None:
        self._fetcher: Fetcher | None = fetcher
        self._job = Job[Fetched](runtime)
        self._is_stale = False
        # This keeps `close` from taking the client away from a job.
        self._lock = threading.Lock()

    def take(self) -> Fetched:
        """Return the records that have come since the last call."""
        ended = self._job.take()
        return ended.result() if ended and not self._is_stale else {}

    def ask(self, positions: Iterable[Position]) -> None:
        """Begin to fetch these, unless a job is running. Ask again for those that `take` does not give."""
        if not self._job.idle:
            return
        wanted = defaultdict(list)
        for partition, offset in positions:
            wanted[partition].append(offset)
        if wanted:
            self._is_stale = False
            self._job.start(lambda: self._fetch(wanted))

    def forget(self) -> None:
        """Drop what has been asked for, since its topic may have been made again."""
        self._is_stale = True

    def close(self) -> None:
        with self._lock:
            fetcher, self._fetcher = self._fetcher, None
        if fetcher:
            fetcher.close()

    def _fetch(self, wanted: dict[TopicPartition, list[int]]) -> Fetched:
        with self._lock:
            return self._fetcher.fetch(wanted, _JOB_SECONDS, _JOB_BYTES) if self._fetcher else {}
