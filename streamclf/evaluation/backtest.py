"""One model run over labelled rows, through the learning path that a worker takes."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from streamclf.classifier import Classifier, Predictions
from streamclf.errors import BadInput
from streamclf.evaluation.mistakes import Mistakes
from streamclf.evaluation.scorecard import Scorecard, Scores
from streamclf.examples import Item, Label, row_of

# Break-even points rank each row's best few classes. The others count as missed.
RANKED_CLASSES = 5
RANKED_CLASSES_IF_MULTI_LABEL = 20
# Late labels arrive in groups, which makes each up to a twentieth later than asked, at batch speed.
GROUPS_PER_DELAY = 20


class LabelledRows(NamedTuple):
    items: Sequence[Item]
    labels: Sequence[Label]
    numbers: Sequence[int]
    """These row numbers go into error messages."""
    guessed: Sequence[bool] | None = None
    """This flags the labels that are guesses, which are learned but not scored. None flags no label."""
    ids: Sequence[str | None] | None = None


class UnlearnableRow(BadInput):
    """A row that the model cannot learn."""


class Backtest:
    """Runs one classifier over a file's rows and scores it. A command's thread uses it."""

    def __init__(self, name: str, classifier: Classifier, delay: int = 0) -> None:
        self.name = name
        self.classifier = classifier
        self.progressive = Scorecard()
        """This scores the rows that were predicted before they were learned."""
        self.held_out = Scorecard()
        """This scores the rows that were never learned."""
        self.mistakes: Mistakes | None = None
        """While this is set, it gets each scored row whose best guess is wrong."""
        self.learned = 0
        self.seconds = 0.0
        self._delay = delay
        self._waiting: deque[tuple[Item, Label, int, bool, str | None]] = deque()

    @property
    def scorecard(self) -> Scorecard:
        """Return the held-out rows' scorecard, or the progressive one if no row was held out."""
        return self.held_out if self.held_out.confusion.total else self.progressive

    def scores(self, beta: float = 1) -> Scores:
        return self.scorecard.scores(beta, self.classifier.classes)

    def learn(self, rows: LabelledRows) -> None:
        with self._learning(rows):
            self.classifier.learn(rows.items, rows.labels, guessed=rows.guessed)

    def test(self, rows: LabelledRows) -> None:
        self._predict(rows, self.held_out)

    def test_then_learn(self, rows: LabelledRows) -> None:
        if self._delay:
            self._test_then_wait(rows)
            return
        with self._learning(rows):
            predictions = self.classifier.test_then_learn(
                rows.items, rows.labels, top_k=self._ranked(rows.labels), guessed=rows.guessed
            )
        self._score(rows, predictions, self.progressive)

    def _test_then_wait(self, rows: LabelledRows) -> None:
        group = max(1, self._delay // GROUPS_PER_DELAY)
        columns: list[Sequence[Any]] = [*rows[:3], rows.guessed or [False] * len(rows.items)]
        columns.append(rows.ids or [None] * len(rows.items))
        start = 0
        while start < len(rows.items):
            end = start + self._delay + group - len(self._waiting)
            part = [column[start:end] for column in columns]
            self._predict(LabelledRows(*part), self.progressive)
            self._waiting += zip(*part, strict=True)
            if len(self._waiting) == self._delay + group:
                self.learn(LabelledRows(*zip(*(self._waiting.popleft() for _ in range(group)), strict=True)))
            start = end

    def _predict(self, rows: LabelledRows, scorecard: Scorecard) -> None:
        started = time.process_time()
        predictions = self.classifier.predict(rows.items, top_k=self._ranked(rows.labels))
        self.seconds += time.process_time() - started
        self._score(rows, predictions, scorecard)

    @contextmanager
    def _learning(self, rows: LabelledRows) -> Iterator[None]:
        started = time.process_time()
        try:
            yield
        except BadInput:
            refusals = self.classifier.refusals(rows.items, rows.labels)
            if not refusals:
                raise
            first = min(refusals)
            raise UnlearnableRow(f"row {rows.numbers[first]}: {refusals[first]}") from None
        self.seconds += time.process_time() - started
        self.learned += len(rows.items)

    def _score(self, rows: LabelledRows, predictions: Predictions, scorecard: Scorecard) -> None:
        """Score the rows whose labels people gave."""
        if rows.guessed and any(rows.guessed):
            scored = [i for i, guessed in enumerate(rows.guessed) if not guessed]
            if not scored:
                return
            rows = LabelledRows._make(column and [column[i] for i in scored] for column in rows)
            predictions = predictions.take(scored)
        right = scorecard.add(rows.labels, predictions)
        if self.mistakes is not None:
            for index in (index for index, is_right in enumerate(right) if not is_right):
                self.mistakes.add(_mistake(rows, predictions, index))

    def _ranked(self, labels: Sequence[Label]) -> int:
        multi_label = self.classifier.multi_label or (labels and isinstance(labels[0], list))
        return RANKED_CLASSES_IF_MULTI_LABEL if multi_label else RANKED_CLASSES


def _mistake(rows: LabelledRows, predictions: Predictions, index: int) -> dict[str, Any]:
    item, confidence = rows.items[index], predictions.confidences[index]
    return {
        "row": rows.numbers[index],
        "id": rows.ids[index] if rows.ids else None,
        **row_of(item),
        "label": rows.labels[index],
        "guess": predictions.guesses[index],
        "confidence": round(min(confidence, default=0.0) if isinstance(confidence, list) else confidence, 4),
        "abstained": predictions.reasons[index],
    }
