"""Feeds a labelled file to one or more models, in one pass."""

import gc
from collections.abc import Callable
from pathlib import Path

from streamclf.classifier import Classifier
from streamclf.cli.files import name_of, rows_of
from streamclf.cli.terminal import note
from streamclf.errors import BadInput
from streamclf.evaluation.backtest import Backtest, LabelledRows, UnlearnableRow
from streamclf.formats.files import ReadOptions
from streamclf.models import MODELS
from streamclf.settings import Settings


def backtests_for(settings: Settings, *, compare: bool = False, delay: int = 0) -> list[Backtest]:
    """Return a backtest of the chosen model and then, with `compare`, one of every other model."""
    names = dict.fromkeys([settings.model.name, *(MODELS if compare else ())])
    models = [settings.model.model_copy(update={"name": name}) for name in names]
    return [
        Backtest(model.name, Classifier.from_settings(model, settings.training), delay) for model in models
    ]


def run_over(
    path: Path,
    columns: ReadOptions,
    backtests: list[Backtest],
    step: Callable[[Backtest, LabelledRows], None],
    action: str,
    *,
    order_matters: bool = False,
) -> None:
    """Call `step` for each backtest and each batch of the file.

    A row that the first model refuses is an error. Any other model that refuses one leaves the list.
    """
    # A batch's predictions are many small containers with no cycles, which would set off full collections.
    gc.set_threshold(100_000)
    for rows in rows_of(path, columns, labelled=True, action=action, order_matters=order_matters):
        for backtest in list(backtests):
            try:
                step(backtest, LabelledRows(rows.items, rows.labels, rows.numbers, rows.guessed, rows.ids))
            except UnlearnableRow as refusal:
                if backtest is backtests[0]:
                    raise BadInput(f"{name_of(path)}, {refusal}") from None
                backtests.remove(backtest)
                if backtest.learned:
                    note(f"Left out {backtest.name}: {refusal}")
