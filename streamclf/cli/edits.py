"""Carrying out an edit, and telling the user what follows from it."""

import time
from collections.abc import Mapping, Sequence

from streamclf.cli.fleet import Fleet
from streamclf.cli.terminal import confirm, counted, print_outcome
from streamclf.times import iso_time
from streamclf.topics import TopicNames, erasure_seconds
from streamclf.training.edits import Edits
from streamclf.training.records import Forget, Prune, Rename, Rollback

# Twice a broker's default log.retention.check.interval.ms, which also leaves its cleaner time to run.
_BROKER_SECONDS = 600
_DONE = "Done. Each worker rebuilds its model in the background, and then swaps it in."


def append_edit(fleet: Fleet, edit: Rename | Rollback, outcome: Mapping[str, object], as_json: bool) -> None:
    fleet.log.append([edit])
    print_outcome(outcome, [_DONE], as_json)


def erase(fleet: Fleet, erasures: Sequence[Forget | Prune], plan: str, *, yes: bool, as_json: bool) -> None:
    log, end = fleet.log, fleet.log.end()
    matching = set(log.erasable(Edits((end, erasure) for erasure in erasures), end).values())
    confirm(f"{plan} That erases the examples of {counted(len(matching), 'id')}.", yes)
    log.append(erasures)
    fleet.erase()
    seconds = erasure_seconds(TopicNames.of(fleet.settings), log.topics)
    if seconds is None:
        by, promise = None, "A topic may keep the text for ever: `streamclf check` names it."
    else:
        by = iso_time(int((time.time() + seconds + _BROKER_SECONDS) * 1000))
        promise = (
            f"While a worker runs, the text will have left the fleet's own topics and snapshots by {by}."
        )
    print_outcome({"erased": len(matching), "deadline": by}, [_DONE, promise], as_json)
