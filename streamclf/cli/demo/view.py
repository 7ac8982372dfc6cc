"""The demo on a terminal, where it is redrawn, or in a log, where it is a line at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from streamclf.cli.demo.story import Story
from streamclf.cli.reports.figures import percent
from streamclf.cli.terminal import out, table
from streamclf.evaluation.contingency import ConfusionCounts
from streamclf.examples import names_of

_STATUS_SECONDS = 3
_ANSWERS_SHOWN = 4
_EVENTS_SHOWN = 7


@contextmanager
def showing(story: Story, title: str) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each step."""
    if out.is_terminal:
        with Live(console=out, auto_refresh=False) as live:
            yield lambda: live.update(screen(story, title), refresh=True)
        return
    out.print(title, soft_wrap=True)
    told, status_at = 0, 1.0

    def log() -> None:
        nonlocal told, status_at
        lines, told = story.events[told:], len(story.events)
        if story.elapsed >= status_at:
            lines.append((story.elapsed, _status(story)))
            status_at = story.elapsed + _STATUS_SECONDS
        for moment, line in lines:
            out.print(f"{moment:5.1f} s  {line}", soft_wrap=True)

    yield log
    out.print(_classes(story))


def screen(story: Story, title: str) -> RenderableType:
    latest = Table.grid(padding=(0, 2), expand=True)
    latest.add_column(ratio=1, no_wrap=True, overflow="ellipsis")
    latest.add_column(width=13)
    latest.add_column(width=4, justify="right")
    for answer in list(story.answers)[-_ANSWERS_SHOWN:]:
        style = "yellow" if answer.label is None else "green" if answer.label == answer.subject else "red"
        latest.add_row(Text(answer.text), Text(answer.label or "abstains", style), f"{answer.confidence:.2f}")
    events = [
        Text.assemble((f"{moment:4.0f} s  ", "dim"), line) for moment, line in story.events[-_EVENTS_SHOWN:]
    ]
    body = Group(Text(_status(story), "bold"), _classes(story), latest, Text(), *events)
    return Panel(body, title=Text(title), title_align="left", border_style="blue")


def _tally(story: Story) -> ConfusionCounts:
    tally = ConfusionCounts()
    for answer in story.answers:
        tally.add([answer.subject], names_of(answer.label))
    return tally


def _status(story: Story) -> str:
    counts, micro = story.counts, _tally(story).micro()
    return (
        f"{counts['answered']:,} classified, {counts['labelled']:,} late labels, "
        f"{len(story.subjects.newest)} clusters; "
        f"precision {percent(micro.precision)}, recall {percent(micro.recall)}"
    )


def _classes(story: Story) -> Table:
    rows = (
        (
            name,
            counts.support,
            percent(counts.precision),
            percent(counts.recall),
            "━" * round(20 * (counts.recall or 0)),
        )
        for name, counts in sorted(_tally(story).tables().items())
    )
    classes = table(["Subject", ">Recent", ">Precision", ">Recall", ""], rows)
    classes.columns[-1].style = "green"
    return classes
