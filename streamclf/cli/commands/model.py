"""`streamclf model status`, `export` and `import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamclf.cli.app import model
from streamclf.cli.options import FLEET, Json, Yes, with_settings

if TYPE_CHECKING:
    from streamclf.settings import Settings

_VERSIONS_SHOWN = 10


@model.command()
@with_settings(*FLEET)
def status(settings: "Settings", json: Json = False) -> None:
    """Show the model's classes and its versions."""
    from streamclf.cli.fleet import fleet_of
    from streamclf.cli.terminal import out, print_json, table
    from streamclf.times import iso_time

    with fleet_of(settings) as fleet:
        replica = fleet.replica()
        records, size = fleet.log.size()
    classes = dict(sorted(replica.classifier.classes.items(), key=lambda entry: (-entry[1], entry[0])))
    history = [
        {
            "version": f"{replica.lineage}-{step.offset}",
            "time": iso_time(step.ended),
            "cause": step.cause,
            "changes": step.changes,
        }
        for step in replica.history.steps
    ]
    if json:
        print_json(
            {
                "version": replica.version,
                "model": fleet.settings.model.name,
                "examples": replica.classifier.examples,
                "classes": classes,
                "history": history,
                "log": {"records": records, "bytes": size},
                "frozen": replica.frozen,
            }
        )
        return
    out.print(f"Version   {replica.version} ({fleet.settings.model.name})")
    out.print(f"Examples  {replica.classifier.examples:,} in {len(classes):,} classes")
    out.print(f"Log       {records:,} records, {size / 1e6:,.1f} MB")
    out.print(table(["Class", ">Examples"], ((name, f"{count:,}") for name, count in classes.items())))
    steps = (step.values() for step in history[-_VERSIONS_SHOWN:])
    out.print(table(["Version", "Time", "Cause", ">Changes"], steps, "Versions to roll back to"))


@model.command()
@with_settings(*FLEET)
def export(
    settings: "Settings",
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="JSON Lines; gzipped if it ends in .gz; - for standard output."),
    ],
) -> None:
    """Back up the training log. `evaluate` and `teach` read the file too."""
    from streamclf.cli.backups import writing
    from streamclf.cli.fleet import fleet_of
    from streamclf.cli.terminal import notes
    from streamclf.training.backup import write_backup

    with fleet_of(settings) as fleet, writing(file) as output, notes.status("Exporting"):
        labelled = write_backup(fleet.log, fleet.settings, output)
    notes.print(f"Exported {labelled:,} labelled examples.")


@model.command("import")
@with_settings(*FLEET)
def import_(
    settings: "Settings",
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A file from `model export`, or - for standard input.")
    ],
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Restore an export, on any cluster. Labels that are newer than its own outrank them."""
    from streamclf.cli.backups import reading, restore
    from streamclf.cli.fleet import fleet_of

    with reading(file) as lines, fleet_of(settings, create=True) as fleet:
        restore(fleet, lines, yes=yes, as_json=json)
