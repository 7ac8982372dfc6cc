"""`streamclf model drop`, `restore` and `relabel`."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamclf.cli.app import model
from streamclf.cli.options import Json, Yes, with_columns, with_fleet
from streamclf.errors import BadInput
from streamclf.wording import counted

if TYPE_CHECKING:
    from streamclf.fleet import Fleet
    from streamclf.fleet.relabelling import RelabelPlan
    from streamclf.formats.files import ReadOptions

_MOVES_SHOWN, _ROWS_SHOWN = 20, 5


@model.command()
@with_fleet
def drop(
    fleet: "Fleet",
    name_: Annotated[str, typer.Argument(metavar="CLASS", help="A class from `model status`.")],
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Remove a class with its examples. Later labels for it are dead-lettered."""
    from streamclf.cli.fleet import EDIT_DONE
    from streamclf.cli.terminal import confirm, note, print_outcome
    from streamclf.examples import class_key

    plan = fleet.plan_drop(name_)
    if any(class_key(rule.label) == class_key(plan.name) for rule in fleet.settings.routing.rules):
        note("A rule in routing.rules gives this label, and will go on doing so until you remove it.")
    promoted = f", {plan.guesses:,} of them promoted" if plan.guesses else ""
    listed = ", even though model.classes names it" if plan.listed else ""
    confirm(
        f"The class {plan.name} will be removed, with its {counted(plan.examples, 'example')}{promoted}. "
        f"Later labels for it will be dead-lettered{listed}. `streamclf model restore` brings it back.",
        yes,
    )
    print_outcome(plan.apply()._asdict(), [EDIT_DONE], json)


@model.command()
@with_fleet
def restore(
    fleet: "Fleet",
    name_: Annotated[str, typer.Argument(metavar="CLASS", help="A class that was dropped.")],
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Bring back a dropped class with its examples. Nothing else is undone."""
    from streamclf.cli.fleet import EDIT_DONE
    from streamclf.cli.terminal import confirm, print_outcome

    plan = fleet.plan_restore(name_)
    examples = counted(plan.examples, "example")
    confirm(f"The class {plan.name} will come back with {examples}, and will take labels again.", yes)
    print_outcome(plan.apply()._asdict(), [EDIT_DONE], json)


@model.command()
@with_fleet
@with_columns
def relabel(
    fleet: "Fleet",
    columns: "ReadOptions",
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="Labels with ids, texts or both, or - for standard input."),
    ],
    no_ids: Annotated[bool, typer.Option("--no-ids", help="Ignore the file's ids, and go by text.")] = False,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Give existing examples new labels, whatever their source. This is how a class is split."""
    from streamclf.cli.files import PIPE, check_files, name_of, rows_of
    from streamclf.cli.terminal import confirm, note, print_outcome

    if file == PIPE and not yes:
        raise BadInput("standard input holds the rows, so it cannot answer the question; pass --yes")
    check_files(file)
    columns = columns._replace(text_is_optional=not no_ids)
    batches = rows_of(file, columns, labelled=True, action="Checking", is_partial=True)
    with closing(batches):
        rows = (one._replace(ids=[None] * len(one.ids)) if no_ids else one for one in batches)
        plan = fleet.plan_relabel_rows(rows, f"{name_of(file)}, row")
    for line in _preview(plan):
        note(line)
    examples = counted(plan.outcome.relabelled, "example")
    if plan.outcome.relabelled:
        confirm(f"{examples} will be relabelled.", yes)
    print_outcome(plan.apply().as_json(), [f"Relabelled {examples}."], json)


def _preview(plan: "RelabelPlan") -> Iterator[str]:
    outcome, rows = plan.outcome, plan.unmatched_rows
    for old, new, count in outcome.moves[:_MOVES_SHOWN]:
        yield f"{count:>9,}  {old or '(none)'} -> {new or '(none)'}"
    if more := outcome.moves[_MOVES_SHOWN:]:
        yield f"{sum(move.examples for move in more):>9,}  in {counted(len(more), 'smaller move')}"
    if plan.new_classes:
        yield f"New classes: {_listed(plan.new_classes, _MOVES_SHOWN)}"
    for name, count in list(outcome.left.items())[:_MOVES_SHOWN]:
        yield f"{name} keeps {counted(count, 'example')}."
    if outcome.unchanged:
        yield f"Already so labelled: {counted(outcome.unchanged, 'example')}."
    if rows:
        shown = _listed(rows, _ROWS_SHOWN)
        yield f"Left out, since the fleet has no such example: {counted(len(rows), 'row')} ({shown})."


def _listed(values: Sequence[object], most: int) -> str:
    return ", ".join(map(str, values[:most])) + ", …" * (len(values) > most)
