"""Tells a person at a terminal why the first run of a command stands still."""

import functools

from numba.core import event

from streamclf.cli.terminal import note, notes


class _Announcer(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, _: event.Event) -> None:
        if not self.announced:
            self.announced = True
            note("Compiling, which can take half a minute. Later runs start at once.")

    def on_end(self, _: event.Event) -> None: ...


@functools.cache
def announce_compiling() -> None:
    """Print one note if numba has to compile. A kernel that is loaded from its cache raises no event."""
    if notes.is_terminal:
        event.register("numba:compile", _Announcer())
