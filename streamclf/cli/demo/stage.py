"""The fleet that the demo talks to: the user's own, or one real worker on the in-memory transport."""

import threading
import time
from contextlib import closing

from streamclf.background import in_background
from streamclf.cli.demo.story import Story
from streamclf.cli.demo.view import showing
from streamclf.cli.terminal import notes
from streamclf.settings import Settings
from streamclf.transport import connect
from streamclf.transport.memory import MemoryTransport
from streamclf.worker.process import served

_STEP_SECONDS = 0.1
_NEW_SUBJECT_WITHIN_SECONDS = 8
# Quicker and smaller than in production, so that the story takes seconds.
_PACE = {"discovery": {"period": 2, "window": 1500}, "join": {"max_age": 600}, "snapshot": {"period": 0}}


def play_on_kafka(settings: Settings, seconds: float, stop: threading.Event) -> None:
    with (
        closing(connect(settings.kafka, settings.group)) as transport,
        closing(Story(settings, transport, _new_subject_after(seconds))) as story,
    ):
        story.teach()
        _play(story, f"streamclf demo, feeding the workers of {settings.fleet.name}", seconds, stop)


def play_in_memory(settings: Settings, seconds: float, stop: threading.Event) -> None:
    settings, transport = _quickened(settings), MemoryTransport()
    with (
        closing(Story(settings, transport, _new_subject_after(seconds))) as story,
        served(settings, transport.another()) as (service, port),
    ):
        story.teach()
        worker = in_background(lambda: service.run(stop))
        worker.add_done_callback(lambda _: stop.set())
        threading.Thread(target=_expire, args=(transport, stop), daemon=True).start()
        try:
            with notes.status("Starting a worker. The first start compiles its kernels."):
                while service.unready() and not stop.wait(_STEP_SECONDS):
                    pass
            _play(story, f"streamclf demo, http://{settings.metrics.host}:{port}/metrics", seconds, stop)
        finally:
            stop.set()
            worker.result()


def _play(story: Story, title: str, seconds: float, stop: threading.Event) -> None:
    story.begin()
    with showing(story, title) as show:
        while not stop.is_set() and (not seconds or story.elapsed < seconds):
            story.step()
            show()
            time.sleep(_STEP_SECONDS)


def _new_subject_after(seconds: float) -> float:
    return min(seconds / 5, _NEW_SUBJECT_WITHIN_SECONDS) or _NEW_SUBJECT_WITHIN_SECONDS


def _quickened(settings: Settings) -> Settings:
    """What the user has set stands."""
    given = settings.model_dump(exclude_unset=True)
    return Settings.model_validate(given | {name: pace | given.get(name, {}) for name, pace in _PACE.items()})


def _expire(transport: MemoryTransport, stop: threading.Event) -> None:
    while not stop.wait(60):
        transport.cluster.clean()
