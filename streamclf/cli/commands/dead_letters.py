"""`streamclf dead-letters list` and `replay`."""

from collections import Counter
from itertools import chain
from typing import TYPE_CHECKING

from streamclf.cli.app import dead_letters
from streamclf.cli.options import FLEET, Json, Yes, with_settings

if TYPE_CHECKING:
    from streamclf.settings import Settings

_REASONS_SHOWN = 20
_REPLAYED = (
    "Messages classified: {classified:,}. Labels passed on: {labels:,}. Failed again: {still_bad:,}.",
    "Passed over as truncated: {truncated:,}, and as erased: {erased:,}.",
)


@dead_letters.command("list")
@with_settings(*FLEET)
def list_(settings: "Settings", json: Json = False) -> None:
    """Count the dead letters by reason. Those that were replayed are left out."""
    from streamclf.cli.fleet import fleet_of
    from streamclf.cli.redrive import unreplayed
    from streamclf.cli.terminal import counted, out, print_json, table
    from streamclf.formats.dead_letters import reason_of
    from streamclf.transport.scan import scan

    with fleet_of(settings) as fleet:
        letters = chain.from_iterable(scan(fleet.transport, unreplayed(settings, fleet.transport)))
        reasons = Counter(map(reason_of, letters))
    if json:
        print_json(dict(reasons.most_common()))
    elif not reasons:
        out.print("There are no dead letters.")
    else:
        rows = ((f"{count:,}", reason) for reason, count in reasons.most_common(_REASONS_SHOWN))
        out.print(table([">Count", "Reason"], rows, counted(reasons.total(), "dead letter")))


@dead_letters.command()
@with_settings(*FLEET)
def replay(settings: "Settings", yes: Yes = False, json: Json = False) -> None:
    """Try the dead letters again. Mend their cause first, and give this the workers' settings."""
    from streamclf.cli.fleet import fleet_of
    from streamclf.cli.redrive import Redrive, unreplayed
    from streamclf.cli.terminal import confirm, counted, print_outcome
    from streamclf.transport.scan import scan

    with fleet_of(settings) as fleet:
        stretches = unreplayed(settings, fleet.transport)
        if pending := sum(map(len, scan(fleet.transport, stretches))):
            confirm(
                f"{counted(pending, 'dead letter')} will be tried again, and any predictions published.", yes
            )
        redrive = Redrive(fleet.settings, fleet.transport, fleet.log, stretches)
        if pending:
            redrive.run(fleet.replica())
    counts = redrive.counts()
    print_outcome(counts, [line.format_map(counts) for line in _REPLAYED], json)
