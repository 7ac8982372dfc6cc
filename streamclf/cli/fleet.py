"""What the commands that talk to a fleet share."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from rich.progress import Progress

from streamclf.cli.compiling import announce_compiling
from streamclf.cli.terminal import counted, note, notes, print_outcome
from streamclf.settings import Settings
from streamclf.training.log import TrainingLog
from streamclf.training.replay import catch_up
from streamclf.training.replica import Replica
from streamclf.training.shared_settings import with_fleets_recipe
from streamclf.training.snapshots import Snapshots
from streamclf.training.writer import ExampleWriter
from streamclf.transport import connect
from streamclf.transport.protocol import Transport


class Fleet(NamedTuple):
    settings: Settings
    transport: Transport
    log: TrainingLog

    def replica(self) -> Replica:
        announce_compiling()
        with notes.status("Reading the training log"):
            replica = catch_up(self.log, self.settings)
        if replica.frozen:
            note(f"Learning is frozen: {replica.frozen}.")
        return replica

    def erase(self) -> None:
        """Tombstone what the log's edits have erased, and drop this machine's snapshots of it."""
        self.log.erase()
        Snapshots(self.settings, self.log.manifest).drop()


@contextmanager
def fleet_of(settings: Settings, *, create: bool = False) -> Iterator[Fleet]:
    with closing(connect(settings.kafka, settings.group)) as transport:
        log = TrainingLog(transport, settings, create=create)
        yield Fleet(with_fleets_recipe(settings, transport), transport, log)


def send_course(course: ExampleWriter, settings: Settings, as_json: bool) -> None:
    """And say what became of its examples."""
    with Progress(console=notes, transient=True, disable=not notes.is_terminal) as progress:
        task = progress.add_task("Sending", total=course.accepted)
        course.send(lambda sent: progress.advance(task, sent))
    cap = settings.training.max_examples
    remarks = {
        "replaced": (course.replaced, "replace an earlier example that has the same id"),
        "known": (course.known, "were there already"),
        "outranked": (course.outranked, "keep a label that outranks this one"),
        "forgotten": (course.forgotten, "have forgotten ids and were left out"),
        "pushed_out": (
            course.pushed_out(cap),
            f"of the oldest examples will be pushed out by the cap of {cap:,} (training.max_examples)",
        ),
    }
    fields = {"sent": course.accepted} | {name: count for name, (count, _) in remarks.items()}
    lines = [f"{count:,} {remark}." for count, remark in remarks.values() if count]
    sent = f"Sent {counted(course.accepted, 'example')} to {settings.fleet.name}."
    print_outcome(fields, [sent, *lines], as_json)
