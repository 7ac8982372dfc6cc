"""Feeds a labelled file to one or more models, in one pass."""

from collections.abc import Callable
from pathlib import Path

from streamclf.classifier import Classifier
from streamclf.classifier.teacher.inputs import ENOUGH_EXAMPLES
from streamclf.cli.files import name_of, rows_of
from streamclf.cli.terminal import note, notes
from streamclf.errors import BadInput
from streamclf.evaluation.backtest import Backtest, LabelledRows, UnlearnableRow
from streamclf.examples import text_of
from streamclf.formats.files import ReadOptions
from streamclf.models import MODELS
from streamclf.settings import Settings


def backtests_for(
    settings: Settings, *, unlabelled: bool = False, compare: bool = False, delay: int = 0
) -> list[Backtest]:
    """Return a backtest of the chosen model and then, with `compare`, one of every other model.

    Only the first has the encoder, and can take `unlabelled` texts.
    """
    chosen, training = settings.model, settings.training
    first = Classifier.from_settings(chosen, training, standalone=unlabelled or bool(chosen.encoder))
    others = (chosen.model_copy(update={"name": name, "encoder": None}) for name in MODELS if compare)
    return [
        Backtest(chosen.name, first, delay),
        *(
            Backtest(one.name, Classifier.from_settings(one, training), delay)
            for one in others
            if one.name != chosen.name
        ),
    ]


def observe(path: Path, columns: ReadOptions, classifier: Classifier) -> None:
    """Give a classifier the texts of a file."""
    has_text = False
    for rows in rows_of(path, columns, labelled=False, action="Reading"):
        try:
            classifier.observe(rows.items)
        except BadInput as fault:
            raise BadInput(f"{name_of(path)}: {fault}") from None
        has_text = has_text or any((text_of(item) or "").strip() for item in rows.items)
    if not has_text:
        raise BadInput(f"{name_of(path)} has no row with a text; --text-column names their column")


def refit(classifier: Classifier, unlabelled: Path | None) -> None:
    """Fit the teacher, if there is one, and say so, since it can take a minute."""
    if not classifier.up_to_date:
        with notes.status("Fitting the teacher"):
            classifier.refit()
    if unlabelled and not classifier.inferred:
        why = (
            f"they count only below {ENOUGH_EXAMPLES:,} examples"
            if classifier.examples >= ENOUGH_EXAMPLES
            else "they are labelled already, unlike the examples, or made held-out answers worse"
        )
        note(f"{name_of(unlabelled)}: none of its texts was learned, since {why}")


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
