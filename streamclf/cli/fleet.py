"""What the commands that talk to a fleet share: opening it with progress shown, and reporting on it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import rich.progress

from streamclf.cli.compiling import announce_compiling
from streamclf.cli.terminal import confirm, note, notes, print_outcome
from streamclf.fleet import Fleet, Progress
from streamclf.fleet.edits import ErasurePlan
from streamclf.fleet.teaching import Sent
from streamclf.settings import Settings
from streamclf.wording import counted

EDIT_DONE = "Done. Each worker rebuilds its model in the background, and then swaps it in."


class _TerminalProgress(Progress):
    def reading_log(self) -> AbstractContextManager[object]:
        announce_compiling()
        return notes.status("Reading the training log")

    @contextmanager
    def sending(self, total: int) -> Iterator[Callable[[int], None]]:
        with rich.progress.Progress(console=notes, transient=True, disable=not notes.is_terminal) as bar:
            task = bar.add_task("Sending", total=total)
            yield lambda sent: bar.advance(task, sent)

    def frozen(self, reason: str) -> None:
        note(f"Learning is frozen: {reason}.")


def open_fleet(settings: Settings) -> Fleet:
    return Fleet(settings=settings, progress=_TerminalProgress())


def print_sent(result: Sent, settings: Settings, as_json: bool) -> None:
    fields = result._asdict()
    cap = f"{fields.pop('max_examples'):,} (training.max_examples), or by training.max_memory_mb"
    remarks = {
        "replaced": "replaced an earlier example with the same id",
        "known": "had been sent before",
        "outranked": "kept a label that outranks this one",
        "forgotten": "had a forgotten id, and stayed out",
        "pushed_out": f"of the oldest examples will be pushed out by the cap of {cap}",
    }
    lines = [f"{fields[name]:,} {remark}." for name, remark in remarks.items() if fields[name]]
    print_outcome(
        fields, [f"Sent {counted(result.sent, 'example')} to {settings.fleet.name}.", *lines], as_json
    )


def erase(plan: ErasurePlan, summary: str, yes: bool, as_json: bool) -> None:
    """Ask, erase, and say by when the text will be gone."""
    confirm(f"{summary} That erases the examples of {counted(len(plan.ids), 'id')}.", yes)
    result = plan.apply(allow_more=yes)
    promise = (
        f"A topic may keep the text for ever: {result.obstacle}. `streamclf check` lists all such topics."
    )
    if by := result.deadline:
        promise = (
            f"While a worker runs, the text will have left the fleet's own topics and snapshots by {by}."
        )
    routed = (
        f"the routed topics {', '.join(result.routed_topics)}"
        if result.routed_topics
        else "any routed topics"
    )
    yours = f"Copies in your input topics and in {routed} are yours to erase."
    print_outcome(result._asdict(), [EDIT_DONE, promise, yours], as_json)
