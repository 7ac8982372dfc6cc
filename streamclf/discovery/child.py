"""Clustering in a process of its own, which can be slow, run out of memory or crash and harm nothing."""

import multiprocessing
import os
import signal
from collections.abc import Sequence
from multiprocessing.connection import Connection

from streamclf.discovery.records import Cluster, Found, Window
from streamclf.settings.discovery import DiscoverySettings

_TIMEOUT_SECONDS = 900
_NICENESS = 10


class RunFailed(Exception):
    """The child gave no result."""


def discover_in_child(
    window: Window, previous: Sequence[Cluster], settings: DiscoverySettings
) -> list[Found]:
    """It blocks. The child is a daemon, so it ends with the worker."""
    # The child inherits it, and so leaves the other cores to classification.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Spawned, since a fork would copy the Kafka clients without their threads.
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=_serve, args=(theirs,), daemon=True)
    try:
        with ours:
            with theirs:
                child.start()
            ours.send((window, previous, settings))
            if not ours.poll(_TIMEOUT_SECONDS):
                raise RunFailed(f"it took over {_TIMEOUT_SECONDS} s; lower discovery.window")
            answer: list[Found] | str = ours.recv()
    except (EOFError, OSError) as error:
        raise RunFailed(
            f"its process died ({type(error).__name__}); if of memory, lower discovery.window"
        ) from None
    finally:
        if child.pid is not None:
            child.kill()
            child.join()
    if isinstance(answer, str):
        raise RunFailed(f"it raised {answer}")
    return answer


def _serve(parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(_NICENESS)
    arguments = parent.recv()
    from streamclf.discovery.discovery import discover

    try:
        answer: list[Found] | str = discover(*arguments)
    except Exception as bug:  # noqa: BLE001
        # The name alone: a traceback could put message text in the worker's log.
        answer = type(bug).__name__
    parent.send(answer)
