"""The files that a command is given: checking them before the work, and reading them with a progress bar."""

from collections.abc import Generator
from pathlib import Path

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from streamclf.cli.compiling import announce_compiling
from streamclf.cli.label_stats import LabelStats
from streamclf.cli.terminal import note, notes
from streamclf.errors import BadInput
from streamclf.formats.files import ReadOptions, Rows, read_rows
from streamclf.formats.files.writing import is_table_name
from streamclf.wording import counted

# This path stands for standard input or output.
PIPE = Path("-")


def name_of(path: Path) -> str:
    return "standard input" if path == PIPE else path.name


def check_files(*inputs: Path | None, report: Path | None = None, errors: Path | None = None) -> None:
    """Refuse now what would otherwise fail after all the work."""
    if inputs.count(PIPE) > 1:
        raise BadInput("only one of the files can be standard input")
    files = [path for path in inputs if path and path != PIPE]
    for path in files:
        if not path.exists():
            raise BadInput(f"there is no file {path}")
    if report and errors and report.resolve() == errors.resolve():
        raise BadInput("the report and the errors need a file each")
    for what, output in {"the report": report, "the errors": errors}.items():
        if output and not output.parent.is_dir():
            raise BadInput(f"cannot write {what}: there is no folder {output.parent}")
        if output and output.exists() and any(map(output.samefile, files)):
            raise BadInput(f"{what} would overwrite {output}, which is being read")
    if errors == PIPE:
        raise BadInput("the scores go to standard output, so --errors needs a file's name")
    if errors:
        is_table_name(errors)


def rows_of(
    path: Path,
    columns: ReadOptions,
    *,
    labelled: bool,
    action: str | None,
    order_matters: bool = False,
    is_partial: bool = False,
) -> Generator[Rows]:
    """Yield a file's batches that have rows. On a terminal, `action` names a progress bar.

    A labelled file must have a row. Remarks on its labels follow the last batch.
    """
    announce_compiling()
    progress = Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[rows]:,} rows"),
        TimeRemainingColumn(),
        console=notes,
        transient=True,
        redirect_stdout=False,
        disable=not (action and notes.is_terminal),
    )
    task = progress.add_task(action or "", total=None, rows=0)

    def advance(rows: int, share: float | None) -> None:
        progress.update(task, total=None if share is None else 1, completed=share, rows=rows)

    count, unlabelled, stats = 0, 0, LabelStats()
    with progress:
        for rows in read_rows(path, columns, labelled=labelled, on_progress=advance, on_remark=note):
            unlabelled += rows.unlabelled
            count += len(rows.items)
            stats.add(rows)
            if rows.items:
                yield rows
    if unlabelled:
        note(f"{name_of(path)}: skipped {counted(unlabelled, 'row')} with no label")
    if labelled and not count:
        raise BadInput(f"{name_of(path)} has no labelled rows")
    for remark in stats.remarks(is_partial=is_partial):
        note(f"{name_of(path)}: {remark}")
    if order_matters and stats.is_grouped():
        note(
            f"{name_of(path)}: its rows are grouped by label, which skews these scores; "
            "unless traffic comes in that order, shuffle them or pass --test"
        )
