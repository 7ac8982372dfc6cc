"""Runs the demo against the user's own workers, or against one real worker on the in-memory transport."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from streamclf.api.server import CannotListen, Listener
from streamclf.background import in_background
from streamclf.cli.demo.scenario import Scenario
from streamclf.cli.demo.view import live_view
from streamclf.cli.terminal import notes
from streamclf.fleet import Fleet
from streamclf.fleet.live.fleet import LiveFleet
from streamclf.settings import Settings
from streamclf.transport import member
from streamclf.transport.memory import MemoryTransport
from streamclf.transport.protocol import Transport
from streamclf.worker.process import served

_STEP_SECONDS = 0.1
_NEW_SUBJECT_WITHIN_SECONDS = 8
# These are quicker and smaller than in production, so that the scenario takes seconds.
_FAST_SETTINGS = {
    "discovery": {"period": 2, "window": 1500},
    "join": {"max_age": 600},
    "snapshot": {"period": 0},
}


def run_on_kafka(settings: Settings, seconds: float, stop: threading.Event) -> None:
    with (
        Fleet(settings=settings) as fleet,
        closing(Scenario(fleet, _new_subject_after(seconds))) as scenario,
    ):
        scenario.teach()
        with _console(settings, fleet.transport, stop) as url:
            _run(
                scenario, f"streamclf demo, feeding the workers of {settings.fleet.name}", url, seconds, stop
            )


def run_in_memory(settings: Settings, seconds: float, stop: threading.Event) -> None:
    settings, transport = _with_fast_settings(settings), MemoryTransport()
    # The demo's topics are always new, so a warning that they have no committed offsets says nothing.
    logging.getLogger(member.__name__).setLevel(logging.ERROR)
    with (
        closing(
            Scenario(Fleet(settings=settings, transport=transport), _new_subject_after(seconds))
        ) as scenario,
        served(settings, transport.another()) as (service, port),
    ):
        scenario.teach()
        worker = in_background(lambda: service.run(stop))
        worker.add_done_callback(lambda _: stop.set())
        threading.Thread(target=_expire, args=(transport, stop), daemon=True).start()
        try:
            with notes.status("Starting a worker. The first start compiles its kernels."):
                while service.unready() and not stop.wait(_STEP_SECONDS):
                    pass
            with _console(settings, transport.another(), stop) as url:
                title = f"streamclf demo, http://{settings.metrics.host}:{port}/metrics"
                _run(scenario, title, url, seconds, stop)
        finally:
            stop.set()
            worker.result()


@contextmanager
def _console(settings: Settings, transport: Transport, stop: threading.Event) -> Iterator[str]:
    """Serve the console on the demo's fleet, and give its address."""
    try:
        listener = Listener(settings.serve)
    except CannotListen:
        if "port" in settings.serve.model_fields_set:
            raise
        listener = Listener(settings.serve.model_copy(update={"port": 0}))
    with closing(listener), closing(LiveFleet(settings, transport)) as fleet, listener.serving(fleet):
        fleet.failure.add_done_callback(lambda _: stop.set())
        yield listener.url
        if fleet.failure.done():
            fleet.failure.result()


def _run(scenario: Scenario, title: str, console: str, seconds: float, stop: threading.Event) -> None:
    scenario.begin()
    with live_view(scenario, title, console) as show:
        while not stop.is_set() and (not seconds or scenario.elapsed < seconds):
            scenario.step()
            show()
            time.sleep(_STEP_SECONDS)


def _new_subject_after(seconds: float) -> float:
    return min(seconds / 5, _NEW_SUBJECT_WITHIN_SECONDS) or _NEW_SUBJECT_WITHIN_SECONDS


def _with_fast_settings(settings: Settings) -> Settings:
    """Speed up the settings that the user has not set."""
    given = settings.model_dump(exclude_unset=True)
    return Settings.model_validate(
        given | {name: fast | given.get(name, {}) for name, fast in _FAST_SETTINGS.items()}
    )


def _expire(transport: MemoryTransport, stop: threading.Event) -> None:
    while not stop.wait(60):
        transport.cluster.clean()
