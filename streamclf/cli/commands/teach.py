"""`streamclf teach`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamclf.cli.app import app
from streamclf.cli.options import FLEET, Json, with_columns, with_settings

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
    from streamclf.cli.fleet import open_fleet, print_sent

    check_files(file)
    batches = rows_of(file, columns, labelled=True, action="Checking")
    with closing(batches), open_fleet(settings) as fleet:
        print_sent(fleet.teach_rows(batches, f"{name_of(file)}, row"), settings, json)
