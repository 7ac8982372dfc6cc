"""`streamclf teach`."""

from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamclf.cli.app import app
from streamclf.cli.options import FLEET, Json, with_columns, with_settings
from streamclf.errors import BadInput

if TYPE_CHECKING:
    from streamclf.formats.files import Columns
    from streamclf.settings import Settings


@app.command()
@with_settings(*FLEET)
@with_columns
def teach(
    settings: "Settings",
    columns: "Columns",
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Labelled examples, or - for standard input.")],
    json: Json = False,
) -> None:
    """Send a file of labelled examples to the fleet. Nothing is sent unless all of it can be learned."""
    from streamclf.cli.files import check_files, name_of, rows_of
    from streamclf.cli.fleet import fleet_of, send_course
    from streamclf.training.writer import ExampleWriter, Refused

    check_files(file)
    batches = rows_of(file, columns, labelled=True, action="Checking")
    # Before connecting, so that a wrong column or encoding creates no topics.
    first = next(batches)
    with (
        closing(batches),
        fleet_of(settings, create=True) as fleet,
        ExampleWriter(fleet.log, fleet.replica(), "teach") as course,
    ):
        for rows in chain([first], batches):
            try:
                course.add_labelled(rows.ids, rows.items, rows.labels)
            except Refused as refused:
                raise BadInput(
                    f"{name_of(file)}, row {rows.numbers[refused.index]}: {refused}; nothing was sent"
                ) from None
        send_course(course, fleet.settings, json)
