"""`streamclf teach`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamclf.cli.app import app
from streamclf.cli.options import Json, with_columns, with_fleet
from streamclf.errors import BadInput

if TYPE_CHECKING:
    from streamclf.fleet import Fleet
    from streamclf.formats.files import ReadOptions


@app.command()
@with_fleet
@with_columns
def teach(
    fleet: "Fleet",
    columns: "ReadOptions",
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Labelled examples, or - for standard input.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace examples that have the same id and other text.")
    ] = False,
    no_ids: Annotated[
        bool, typer.Option("--no-ids", help="Ignore the file's ids, and derive each from its text.")
    ] = False,
    json: Json = False,
) -> None:
    """Send a file of labelled examples to the fleet. Nothing is sent unless all of it can be learned."""
    from streamclf.cli.files import check_files, name_of, rows_of
    from streamclf.cli.fleet import print_sent

    if replace and no_ids:
        raise BadInput("--replace goes by the file's ids, so it cannot be combined with --no-ids")
    check_files(file)
    batches = rows_of(file, columns, labelled=True, action="Checking")
    with closing(batches):
        rows = (one._replace(ids=[None] * len(one.ids)) if no_ids else one for one in batches)
        print_sent(fleet.teach_rows(rows, f"{name_of(file)}, row", replace=replace), fleet.settings, json)
