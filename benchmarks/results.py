"""What every benchmark prints: each figure beside its target."""

import argparse
import json
import os
from pathlib import Path
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table

# Names a file that each report also appends its results to.
GATHER_IN = "BENCHMARK_RESULTS"


class Result(NamedTuple):
    """`met` is None for a figure that has no target."""

    work: str
    measured: str
    target: str = ""
    met: bool | None = None
    # The figure over its target, or the inverse where less is better.
    margin: float = 1
    # The row of the summary that it counts towards.
    goal: str | None = None


def at_least(work, value, target, form="{:.2f}", detail="", goal=None):
    measured, margin = f"{form.format(value)} {detail}".strip(), value / (target or 1)
    return Result(work, measured, f"≥ {form.format(target)}", bool(value >= target), float(margin), goal)


def at_most(work, value, target, form="{:.2f}", detail="", goal=None):
    measured, margin = f"{form.format(value)} {detail}".strip(), target / max(value, 1e-9)
    return Result(work, measured, f"≤ {form.format(target)}", bool(value <= target), float(margin), goal)


def parser_for(summary, data=True):
    parser = argparse.ArgumentParser(description=summary)
    if data:
        parser.add_argument("--data", type=Path, required=True, help="the folder of labelled sets")
    return parser


def print_table(title, headings, rows):
    table = Table(*headings, title=title, title_justify="left", box=box.MARKDOWN)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, width=240).print(table)


def verdict(met):
    return "" if met is None else "met" if met else "MISSED"


def report(title, results):
    """Print a Markdown table, and give the exit code: 1 if a target was missed."""
    results = list(results)
    print_table(title, ["Work", "Measured", "Target", ""], [(*one[:3], verdict(one.met)) for one in results])
    if GATHER_IN in os.environ:
        with Path(os.environ[GATHER_IN]).open("a") as gathered:
            gathered.writelines(f"{json.dumps(one)}\n" for one in results if one.goal)
    return int(any(result.met is not None and not result.met for result in results))
