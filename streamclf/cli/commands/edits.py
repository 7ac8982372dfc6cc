"""`streamclf model rename`, `forget`, `prune` and `rollback`. Each appends an edit, and workers rebuild."""

import re
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from streamclf.cli.app import model
from streamclf.cli.options import FLEET, Json, Yes, with_settings
from streamclf.errors import StreamclfError

if TYPE_CHECKING:
    from streamclf.settings import Settings


@model.command()
@with_settings(*FLEET)
def rename(
    settings: "Settings",
    old: Annotated[str, typer.Argument(metavar="OLD", help="A class from `model status`.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its new name, or the class to merge it into.")],
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Rename a class. Renaming onto an existing class merges the two."""
    from streamclf.cli.edits import append_edit
    from streamclf.cli.fleet import fleet_of
    from streamclf.cli.terminal import confirm
    from streamclf.examples import class_key, clean_name
    from streamclf.training.records import Rename

    new = clean_name(new)
    with fleet_of(settings) as fleet:
        classes = {
            class_key(name): (name, count) for name, count in fleet.replica().classifier.classes.items()
        }
        if class_key(old) not in classes:
            raise StreamclfError(f"there is no class {old}; `streamclf model status` lists the classes")
        old, count = classes.pop(class_key(old))
        if merged := class_key(new) in classes:
            new, others = classes[class_key(new)]
            confirm(f"The {count:,} examples of {old} will be merged with the {others:,} of {new}.", yes)
        else:
            confirm(f"The {count:,} examples of {old} will be labelled {new}.", yes)
        append_edit(
            fleet, Rename(old, new), {"old": old, "new": new, "examples": count, "merged": merged}, json
        )


@model.command()
@with_settings(*FLEET)
def forget(
    settings: "Settings",
    ids: Annotated[list[str], typer.Argument(metavar="ID", help="Ids of messages or taught rows.")],
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Erase these ids' examples, as if never seen. They can never be labelled again."""
    from streamclf.cli.edits import erase
    from streamclf.cli.fleet import fleet_of
    from streamclf.cli.terminal import counted
    from streamclf.ids import id_hash
    from streamclf.training.records import Forget

    try:
        hashes = sorted(set(map(id_hash, ids)))
    except UnicodeEncodeError:
        raise StreamclfError("an id is not valid UTF-8") from None
    with fleet_of(settings) as fleet:
        erase(
            fleet,
            Forget.of(hashes),
            f"{counted(len(hashes), 'id')} will be forgotten for good.",
            yes=yes,
            as_json=json,
        )


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise StreamclfError(
            f"--before {text} is not a date such as 2026-03-31 or 2026-03-31T12:00:00Z"
        ) from None


@model.command()
@with_settings(*FLEET)
def prune(
    settings: "Settings",
    before: Annotated[str, typer.Option(metavar="DATE", help="ISO 8601, in UTC unless it names a zone.")],
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Erase the examples that were labelled before a date."""
    from streamclf.cli.edits import erase
    from streamclf.cli.fleet import fleet_of
    from streamclf.times import epoch_ms, iso_time
    from streamclf.training.records import Prune

    cutoff = epoch_ms(_moment(before))
    with fleet_of(settings) as fleet:
        edit = Prune(cutoff, issued=epoch_ms(datetime.now(UTC)))
        plan = f"Labels from before {iso_time(cutoff)} will be erased for good."
        erase(fleet, [edit], plan, yes=yes, as_json=json)


@model.command()
@with_settings(*FLEET)
def rollback(
    settings: "Settings",
    version: Annotated[str, typer.Argument(metavar="VERSION", help="From `model status` or any prediction.")],
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Undo what was learned after a version."""
    from streamclf.cli.edits import append_edit
    from streamclf.cli.fleet import fleet_of
    from streamclf.cli.terminal import confirm, counted
    from streamclf.training.records import Rollback

    with fleet_of(settings) as fleet:
        end = fleet.log.end()
        parts = re.fullmatch(r"([0-9a-f]+)-[0-9a-f]+-([0-9]{1,18})(-frozen)?", version.strip())
        if parts is None or parts[1] != fleet.log.manifest.short_name or int(parts[2]) >= end:
            raise StreamclfError(
                f"{version} is not a version of this fleet; `streamclf model status` lists some"
            )
        offset = int(parts[2])
        later = sum(example is not None for _, example in fleet.log.examples(offset + 1, end))
        confirm(
            f"The model will go back to {version}, undoing {counted(later, 'later label')} and any later "
            "rename or rollback. What was forgotten or pruned stays erased.",
            yes,
        )
        append_edit(fleet, Rollback(offset), {"undone": later}, json)
