"""Clustering in a process of its own, which can be slow, run out of memory or crash and harm nothing."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from streamclf.discovery.records import FoundCluster, PublishedCluster, Window
from streamclf.settings.discovery import DiscoverySettings

_TIMEOUT_SECONDS = 900
_NICENESS = 10


class RunFailed(Exception):
    """The child process ended without a result."""


class ChildProcess:
    """The process of one run. A background thread calls `discover`, and any thread may call `kill`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: BaseProcess | None = None
        self._killed = False

    def discover(
        self, window: Window, previous: Sequence[PublishedCluster], settings: DiscoverySettings
    ) -> list[FoundCluster]:
        """Start the child and wait for its clusters."""
        try:
            with self._start() as pipe:
                pipe.send((window, previous, settings))
                if not pipe.poll(_TIMEOUT_SECONDS):
                    raise RunFailed(f"it took over {_TIMEOUT_SECONDS} s; lower discovery.window")
                answer: list[FoundCluster] | str = pipe.recv()
        except (EOFError, OSError) as error:
            raise RunFailed(
                f"its process died ({type(error).__name__}); if of memory, lower discovery.window"
            ) from None
        finally:
            self.kill()
            if self._process is not None:
                self._process.join()
        if isinstance(answer, str):
            raise RunFailed(f"it raised {answer}")
        return answer

    def kill(self) -> None:
        """End the child, or keep it from starting. The thread in `discover` reaps it."""
        with self._lock:
            self._killed = True
            if self._process is not None:
                self._process.kill()

    def _start(self) -> Connection:
        # The child inherits this variable, and so leaves the other cores to classification.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # The child is spawned, since a fork would copy the Kafka clients without their threads.
        context = multiprocessing.get_context("spawn")
        with self._lock:
            if self._killed:
                raise RunFailed("it was cancelled")
            ours, theirs = context.Pipe()
            with theirs:
                process = context.Process(target=_serve, args=(theirs,), daemon=True)
                process.start()
            self._process = process
        return ours


def _serve(parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(_NICENESS)
    arguments = parent.recv()
    from streamclf.discovery.discovery import discover

    try:
        answer: list[FoundCluster] | str = discover(*arguments)
    except Exception as bug:  # noqa: BLE001
        # Only the name is sent, since a traceback could put message text in the worker's log.
        answer = type(bug).__name__
    parent.send(answer)
