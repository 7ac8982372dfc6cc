"""A pause of the garbage collector, which several threads may ask for at once."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LOCK = threading.Lock()
_PAUSES: list[bool] = []


@contextmanager
def collector_paused() -> Iterator[None]:
    """Leave the collector as it was once the last pause ends.

    >>> with collector_paused():
    ...     with collector_paused():
    ...         pass
    ...     gc.isenabled()
    False
    >>> gc.isenabled()
    True
    """
    with _LOCK:
        _PAUSES.append(gc.isenabled())
        gc.disable()
    try:
        yield
    finally:
        with _LOCK:
            # Only the first of several pauses at once found it enabled, and that entry goes last.
            if _PAUSES.pop():
                gc.enable()
