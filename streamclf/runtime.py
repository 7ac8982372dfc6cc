"""Time and background work. A simulation replaces both, and so runs workers deterministically."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Generic, NamedTuple, TypeVar

from streamclf.background import in_background

T = TypeVar("T")


class Runtime(NamedTuple):
    clock: Callable[[], float] = time.time
    spawn: Callable[[Callable[[], Any]], Future[Any]] = in_background
    sleep: Callable[[float], None] = time.sleep

    def now_ms(self) -> int:
        return int(self.clock() * 1000)


class Job(Generic[T]):
    """Runs one call at a time in the background. One thread uses it, and no method blocks."""

    def __init__(self, runtime: Runtime) -> None:
        self._spawn = runtime.spawn
        self._future: Future[T] | None = None

    @property
    def idle(self) -> bool:
        return self._future is None

    def start(self, call: Callable[[], T]) -> None:
        self._future = self._spawn(call)

    def take(self) -> Future[T] | None:
        """Return the call's outcome once it has ended, which leaves the job idle."""
        if self._future is None or not self._future.done():
            return None
        ended, self._future = self._future, None
        return ended


class Timer:
    def __init__(self, runtime: Runtime, period: float, *, due_at_once: bool = False) -> None:
        self._clock = runtime.clock
        self._period = period
        self._set_at = float("-inf") if due_at_once else self._clock()

    def due(self) -> bool:
        """Return True once a period. A clock that steps back makes it early, and never late."""
        if 0 <= self._clock() - self._set_at < self._period:
            return False
        self.restart()
        return True

    def restart(self) -> None:
        self._set_at = self._clock()

    def expire(self) -> None:
        self._set_at = float("-inf")


class Backoff:
    """The pause before a retry, which doubles with each failure in a row. It never sleeps."""

    def __init__(
        self, clock: Callable[[], float] = time.monotonic, first: float = 0.25, most: float = 8
    ) -> None:
        self._clock = clock
        self._first = first
        self._most = most
        self._failed_at = self._pause = 0.0
        self.failures = 0

    @property
    def remaining(self) -> float:
        """Seconds until the next try. A clock that steps back ends the pause."""
        waited = self._clock() - self._failed_at
        return self._pause - waited if 0 <= waited < self._pause else 0

    def failed(self, at_least: float = 0) -> None:
        self._pause = max(at_least, min(self._most, self._first * 2 ** min(self.failures, 32)))
        self._failed_at = self._clock()
        self.failures += 1

    def succeeded(self) -> None:
        self.failures, self._pause = 0, 0
