"""Terminal output in which users' text stays text: no markup, no control characters."""

import sys
from collections.abc import Iterable, Mapping

import msgspec
import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamclf.errors import StreamclfError

out = Console(markup=False, emoji=False, highlight=False)
# Progress and remarks go to standard error, so that they do not mix with a result that is piped on.
notes = Console(markup=False, emoji=False, highlight=False, stderr=True, soft_wrap=True)


def printable(text: object) -> str:
    r"""Return the text with its control characters escaped.

    >>> print(printable("a\x1b[2J\nb"))
    a\x1b[2J\nb
    """
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def note(text: str) -> None:
    notes.print(printable(text))


def table(headings: Iterable[str], rows: Iterable[Iterable[object]], title: str | None = None) -> Table:
    """Build a table of plain text. A column whose heading starts with `>` is aligned right."""
    grid = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        name = heading.removeprefix(">")
        grid.add_column(name, justify="left" if name == heading else "right", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    return grid


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def print_outcome(fields: Mapping[str, object], lines: Iterable[str], as_json: bool) -> None:
    """Print what a command did: its `fields` as JSON, or its `lines` for a person."""
    if as_json:
        print_json(fields)
    else:
        out.print(*map(printable, lines), sep="\n", soft_wrap=True)


def confirm(plan: str, yes: bool) -> None:
    """Show what will be done, and stop unless the user agrees."""
    note(plan)
    if yes:
        return
    try:
        agreed = typer.confirm("Go on?", err=True)
    except typer.Abort:
        agreed = False
    if not agreed:
        raise StreamclfError("nothing was changed; pass --yes to go on without asking")
