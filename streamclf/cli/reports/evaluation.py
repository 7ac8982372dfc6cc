"""The result of `evaluate`: for the terminal, as JSON and as a page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from streamclf.cli import terminal
from streamclf.cli.reports.charts import Chart, count_axis, percent_axis
from streamclf.cli.reports.figures import percent
from streamclf.evaluation.backtest import Backtest
from streamclf.evaluation.scorecard import Confusion, Scores
from streamclf.wording import shortened

CLASSES_IN_TERMINAL = 25
CLASSES_IN_PAGE = 1000
PAIRS_IN_TERMINAL = 5
PAIRS_IN_PAGE = 8
EXAMPLES_OF_A_PAIR = 3
EXAMPLE_CHARS = 300
USUAL_TARGET_PRECISION = 0.95
# The precision chart gives the threshold for these, and for the target.
OTHER_PRECISIONS = (0.9, 0.95, 0.99)


class _ScoreTable(NamedTuple):
    title: str
    note: str
    order: str
    """This names the measure that sorts the rows."""
    headings: list[str]
    rows: list[tuple[float, list[str]]]
    """Each row is its value of that measure, and its cells."""


def _shown(row: dict[str, Any]) -> dict[str, Any]:
    """Return a mistake with its text and features as one short line."""
    features = [f"{name} = {value}" for name, value in row.get("features", {}).items()]
    text = " · ".join(filter(None, [row.get("text"), *features]))
    return row | {"text": shortened(" ".join(text.split()), EXAMPLE_CHARS)}


class EvaluationReport:
    """Presents the first backtest's scores, and compares any other backtests with it."""

    def __init__(
        self, backtests: Sequence[Backtest], method: str, beta: float, rules: list[str] | None
    ) -> None:
        self._backtest = backtests[0]
        self._all = [(backtest, backtest.scores(beta)) for backtest in backtests]
        self._scores = self._all[0][1]
        self._method = method
        self._rules = rules
        self._main_measures = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
        if beta != 1:
            self._main_measures["f_beta"] = f"F{beta:g}"
        self._measures = self._main_measures | {"fallout": "Fallout", "break_even": "Break-even"}

    def print_json(self) -> None:
        results = [
            {"model": run.name, "learned": run.learned, "seconds": round(run.seconds, 3)}
            | msgspec.structs.asdict(scores)
            for run, scores in self._all
        ]
        extras = {"models": results if len(results) > 1 else None, "rules": self._rules}
        terminal.print_json(results[0] | {key: value for key, value in extras.items() if value is not None})

    def print(self) -> None:
        scores, out = self._scores, terminal.out
        out.print(terminal.printable(self._method) + "\n")
        headline = {"Accuracy": scores.accuracy, "Coverage": scores.coverage, "Calibration error": scores.ece}
        out.print("   ".join(f"{name} {percent(value)}" for name, value in headline.items()), style="bold")
        if scores.abstentions:
            out.print(
                "Abstained: " + ", ".join(f"{n:,} {reason}" for reason, n in scores.abstentions.items())
            )
        out.print()
        # With fewer measures, long class names fit a narrow terminal.
        for table in self._tables(CLASSES_IN_TERMINAL, self._main_measures):
            headings = [table.headings[0], *(f">{heading}" for heading in table.headings[1:])]
            out.print(
                terminal.table(headings, (cells for _, cells in table.rows), f"{table.title}. {table.note}")
            )
        if pairs := [(p.actual, p.guess, f"{p.count:,}") for p in scores.most_confused[:PAIRS_IN_TERMINAL]]:
            out.print(terminal.table(["Label", "Guess", ">Rows"], pairs, "Most confused"))
        for rule in self._rules or ():
            out.print(terminal.printable(rule), soft_wrap=True)

    def write_page(self, path: Path, name: str, target_precision: float | None) -> None:
        from streamclf.cli.reports.page import write_page

        scorecard, target_precision = self._backtest.scorecard, target_precision or USUAL_TARGET_PRECISION
        points, cuts = self._backtest.progressive.curve.points(), scorecard.operating_points()
        lowest = min(min(point.recent, point.overall) for point in points)
        kept = "Guessed labels kept" if self._scores.multi_label else "Coverage"
        write_page(
            path,
            "evaluation.html",
            name=name,
            method=self._method,
            scores=self._scores,
            tables=self._tables(CLASSES_IN_PAGE, self._measures),
            rules=self._rules,
            learning=Chart(count_axis("Rows seen", points[-1].examples), percent_axis("Accuracy", lowest)),
            recent=[(point.examples, point.recent) for point in points],
            overall=[(point.examples, point.overall) for point in points],
            calibration=Chart(percent_axis("Confidence"), percent_axis("Accuracy")),
            bins=scorecard.calibration.bins(),
            coverage=Chart(
                percent_axis(kept), percent_axis("Precision", min((cut.precision for cut in cuts), default=0))
            ),
            tradeoff=[(0, cut.precision) for cut in cuts[:1]]
            + [(cut.coverage, cut.precision) for cut in cuts],
            target_precision=target_precision,
            thresholds={
                precision: next((cut for cut in reversed(cuts) if cut.precision >= precision), None)
                for precision in sorted({target_precision, *OTHER_PRECISIONS})
            },
            pairs=self._scores.most_confused[:PAIRS_IN_PAGE],
            examples=self._examples(),
        )

    def _examples(self) -> list[tuple[Confusion, list[dict[str, Any]]]]:
        """Return each common confusion with a few of its rows, if the user asked for the mistakes."""
        mistakes, pairs = self._backtest.mistakes, self._scores.most_confused[:PAIRS_IN_PAGE]
        if mistakes is None:
            return []
        found = mistakes.examples([(pair.actual, pair.guess) for pair in pairs], EXAMPLES_OF_A_PAIR)
        return [(pair, list(map(_shown, rows))) for pair, rows in zip(pairs, found, strict=True)]

    def _tables(self, most_classes: int, class_measures: dict[str, str]) -> list[_ScoreTable]:
        models = [self._models()] if len(self._all) > 1 else []
        return [*models, self._averages(), self._classes(most_classes, class_measures)]

    def _models(self) -> _ScoreTable:
        def cells(backtest: Backtest, scores: Scores) -> list[str]:
            ratios = scores.accuracy, scores.coverage, scores.micro_f1, scores.macro_f1, scores.ece
            return [backtest.name, *map(percent, ratios), f"{backtest.seconds:.1f}"]

        rows = [(scores.accuracy or 0, cells(backtest, scores)) for backtest, scores in self._all]
        headings = ["Model", "Accuracy", "Coverage", "Micro F1", "Macro F1", "ECE", "CPU s"]
        return _ScoreTable(
            "Models", "Best first.", "Accuracy", headings, sorted(rows, key=lambda row: -row[0])
        )

    def _averages(self) -> _ScoreTable:
        def row(average: str) -> tuple[float, list[str]]:
            values = {measure: getattr(self._scores, f"{average}_{measure}") for measure in self._measures}
            return values["f1"] or 0, [average, *map(percent, values.values())]

        headings = ["Average", *self._measures.values()]
        return _ScoreTable(
            "Averages", "An abstention is a miss.", "F1", headings, [row("micro"), row("macro")]
        )

    def _classes(self, most: int, measures: dict[str, str]) -> _ScoreTable:
        weakest = sorted(self._scores.per_class.items(), key=lambda entry: (entry[1].f1, -entry[1].support))
        rows = [
            (
                c.f1 or 0,
                [name, f"{c.support:,}", *(percent(getattr(c, measure)) for measure in measures)],
            )
            for name, c in weakest[:most]
        ]
        note = (
            "Weakest first."
            if len(weakest) <= most
            else f"The {most:,} weakest of {len(weakest):,}; --json has all."
        )
        return _ScoreTable("Classes", note, "F1", ["Class", "Rows", *measures.values()], rows)
