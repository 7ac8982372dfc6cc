"""Every measure of one model's predictions, gathered batch by batch in flat memory."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import product
from typing import TYPE_CHECKING, Any

import msgspec

from streamclf.evaluation.confidence import Calibration, OperatingPoint, ScoreHistogram
from streamclf.evaluation.contingency import ConfusionCounts, ContingencyTable, mean_of_defined, ratio
from streamclf.evaluation.curve import LearningCurve
from streamclf.examples import HashableLabel, Label, class_key, hashable, names_of

if TYPE_CHECKING:
    from streamclf.classifier import Predictions

MOST_CONFUSED = 10


class ClassScores(msgspec.Struct):
    support: int
    precision: float | None
    recall: float | None
    f1: float | None
    f_beta: float | None
    fallout: float | None
    break_even: float | None
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int


class Confusion(msgspec.Struct):
    actual: str
    guess: str
    count: int


class Scores(msgspec.Struct):
    """Holds the measures that docs/evaluation.md defines. A ratio that is undefined is None."""

    scored: int
    multi_label: bool
    accuracy: float | None
    coverage: float | None
    ece: float | None
    beta: float
    micro_precision: float | None
    micro_recall: float | None
    micro_f1: float | None
    micro_f_beta: float | None
    micro_fallout: float | None
    micro_break_even: float | None
    macro_precision: float | None
    macro_recall: float | None
    macro_f1: float | None
    macro_f_beta: float | None
    macro_fallout: float | None
    macro_break_even: float | None
    abstentions: dict[str, int]
    most_confused: list[Confusion]
    per_class: dict[str, ClassScores]


class Scorecard:
    """Gathers every measure of one model's predictions. A command's thread uses it.

    Accuracy, calibration and confusions judge best guesses. The contingency tables judge published labels.
    """

    def __init__(self) -> None:
        self.confusion = ConfusionCounts()
        self.calibration = Calibration()
        self.curve = LearningCurve()
        self._correct = 0
        self._multi_label = False
        self._abstentions: Counter[str] = Counter()
        self._confusions: Counter[tuple[str, str]] = Counter()
        self._guessed = 0
        self._guesses = ScoreHistogram()
        self._by_class = ScoreHistogram()
        self._groups: dict[str, int] = {}
        self._class_names: dict[str, str] = {}

    def add(self, labels: Sequence[Label], predictions: "Predictions") -> list[bool]:
        """Score a batch, and return whether each best guess is right.

        Without `predictions.top`, break-even points rank only the best guesses.
        """
        self._multi_label |= any(isinstance(guess, list) for guess in predictions.guesses)
        actual, guessed = hashable(labels), hashable(predictions.guesses)
        outcomes = Counter(zip(actual, guessed, hashable(predictions.labels), strict=True))
        for (truth, guess, answer), count in outcomes.items():
            self.confusion.add(names_of(truth), names_of(answer), count)
            self._count_confusions(truth, guess, count)
        self._abstentions.update(filter(None, predictions.reasons))

        expected = list(map(_keys, actual))
        right = [g is not None and _keys(g) == keys for g, keys in zip(guessed, expected, strict=True)]
        self._correct += sum(right)
        self.curve.add(right)

        best = list(map(_scored_names, guessed, predictions.confidences))
        _, confidences, hits = self._flattened(best, expected)
        self._guessed += len(hits)
        self.calibration.add(confidences, hits)
        self._guesses.add(0, confidences, hits)
        # Classes with no chance fill up a short ranking, even those that the model has yet to learn.
        ranked = [[scored for scored in row if scored[1] > 0] for row in predictions.top or best]
        self._by_class.add(*self._flattened(ranked, expected))
        return right

    def _count_confusions(self, truth: HashableLabel, guess: HashableLabel, count: int) -> None:
        for name in (*names_of(truth), *names_of(guess)):
            self._class_names.setdefault(class_key(name), name)
        for pair in product(_keys(truth) - _keys(guess), _keys(guess) - _keys(truth)):
            self._confusions[pair] += count

    def _flattened(
        self, rows: Sequence[Sequence[tuple[str, float]]], expected: Sequence[frozenset[str]]
    ) -> tuple[list[int], list[float], list[bool]]:
        """Return each scored class's group, its confidence, and whether its row has that class."""
        names = [name for row in rows for name, _ in row]
        keys = {name: class_key(name) for name in set(names)}
        groups = {name: self._groups.setdefault(key, len(self._groups)) for name, key in keys.items()}
        return (
            [groups[name] for name in names],
            [confidence for row in rows for _, confidence in row],
            [keys[name] in truth for row, truth in zip(rows, expected, strict=True) for name, _ in row],
        )

    def operating_points(self) -> list[OperatingPoint]:
        """Return precision against coverage, which counts guessed labels if multi-label, else rows."""
        return self._guesses.operating_points(self._guessed if self._multi_label else self.confusion.total)

    def scores(self, beta: float = 1, names: Iterable[str] = ()) -> Scores:
        """Return all the measures. A class that is among `names` is spelled as it is there."""
        total, micro = self.confusion.total, self.confusion.micro()
        class_names = self._class_names | {class_key(name): name for name in names}
        per_class = {
            class_names[class_key(name)]: _class_scores(table, beta, self._break_even(class_key(name), table))
            for name, table in self.confusion.tables().items()
        }
        pooled = _class_scores(micro, beta, self._by_class.break_even(None, micro.support))
        averages: dict[str, Any] = {}
        for measure in ("precision", "recall", "f1", "f_beta", "fallout", "break_even"):
            averages[f"micro_{measure}"] = getattr(pooled, measure)
            averages[f"macro_{measure}"] = mean_of_defined([getattr(c, measure) for c in per_class.values()])
        confusions = sorted(self._confusions.items(), key=lambda entry: (-entry[1], entry[0]))
        return Scores(
            scored=total,
            multi_label=self._multi_label,
            accuracy=ratio(self._correct, total),
            coverage=ratio(total - self._abstentions.total(), total),
            ece=self.calibration.error(),
            beta=beta,
            abstentions=dict(self._abstentions.most_common()),
            most_confused=[
                Confusion(class_names[actual], class_names[guess], count)
                for (actual, guess), count in confusions[:MOST_CONFUSED]
            ],
            per_class=per_class,
            **averages,
        )

    def _break_even(self, key: str, table: ContingencyTable) -> float | None:
        if key not in self._groups:
            return 0.0 if table.support else None
        return self._by_class.break_even(self._groups[key], table.support)


def _class_scores(table: ContingencyTable, beta: float, break_even: float | None) -> ClassScores:
    ratios = table.precision, table.recall, table.f1, table.f_beta(beta), table.fallout
    return ClassScores(table.support, *ratios, break_even, *table)


@lru_cache(maxsize=8192)
def _keys(label: HashableLabel) -> frozenset[str]:
    return frozenset(map(class_key, names_of(label)))


def _scored_names(guess: HashableLabel, confidence: Any) -> Sequence[tuple[str, float]]:
    if isinstance(guess, str):
        return ((guess, confidence),)
    return list(zip(guess, confidence, strict=True)) if guess else ()
