"""One run of the teacher. Held-out labels decide what is used, how far it counts, and how sure it is."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from streamclf.classifier.online_model import OnlineModel, padded
from streamclf.classifier.teacher.dense import DenseSpace, Encode
from streamclf.classifier.teacher.folds import Folds
from streamclf.classifier.teacher.head import DenseHead, DenseScores, encoder_text
from streamclf.classifier.teacher.inference import Inference
from streamclf.classifier.teacher.inputs import (
    CLASS_FLOOR,
    ENOUGH_EXAMPLES,
    LabelledText,
    TeacherInput,
    text_key,
)
from streamclf.classifier.teacher.mixing import calibrate, log_scores, mixed, sureness
from streamclf.classifier.teacher.output import IDENTITY, InferredExample, SecondOpinion, TeacherOutput
from streamclf.classifier.teacher.second_opinion import measured_below, mix_in, usual_nearness
from streamclf.classifier.teacher.weights import Prior, bias_prior, dense_prior, fit_line, fit_weights
from streamclf.classifier.teacher.word_models import cleaned, decided, word_model, word_output
from streamclf.classifier.threshold import Threshold
from streamclf.examples import Item, item_of, parts_of, text_of
from streamclf.kernels.jit import Array
from streamclf.models.protocol import ModelOutput

# The head is fitted to about this many examples. Older ones only go into the word models.
_HEAD_EXAMPLES = 20_000
_LANDMARKS = 3000
# The head may take this share of the output's bytes.
_HEAD_SHARE = 0.6
# These bound the inferred texts, so that a worker learns them in about a second, and the teacher's tables.
_INFERRED_CHARS, _TOTAL_INFERRED_CHARS, _TABLE_CELLS = 1000, 4_000_000, 4_000_000
# This is the default of `model.encoder_below` with few examples, where the head also mends sure mistakes.
_BELOW, _FEW_EXAMPLES, _FEW_HELD_OUT = 0.98, 3000, 300
# One set of answers is worse than another if it has over this many more mistakes, which chance seldom gives.
_CHANCE_MISTAKES = 3
# A head that is worse than the word model must lower the log loss by this share, and by this much.
_LEAST_SHARE_GAINED, _LEAST_GAIN = 0.01, 2


def fit_teacher(given: TeacherInput, encode: Encode | None) -> TeacherOutput | None:
    """Return None where the teacher has nothing to add to the word model."""
    infers = given.unlabelled and len(given.examples) < ENOUGH_EXAMPLES
    wants_head = encode and given.settings.encoder_below != 0
    if len(given.names) < (1 if given.multi_label else 2) or not (infers or wants_head):
        return None
    return _Run(given, encode).output()


class _Run:
    def __init__(self, given: TeacherInput, encode: Encode | None) -> None:
        self._given, self._multi_label, self._n_classes = given, given.multi_label, len(given.names)
        older, examples = _split(given.examples)
        dimensions = encode(given.names[:1]).shape[1] if encode else 0
        landmark_bytes = dimensions + self._n_classes + 4
        # A cosine ranks classes, but does not say yes or no to each.
        centroid_bytes = 0 if given.multi_label else dimensions * self._n_classes
        # A head that only teaches is not part of the output.
        stored, room = bool(encode) and given.settings.encoder_below != 0, _LANDMARKS
        if stored:
            head_bytes = int(given.max_bytes * _HEAD_SHARE)
            centroid_bytes *= centroid_bytes <= head_bytes / 2
            room = min(room, (head_bytes - centroid_bytes) // landmark_bytes)
        many = len(examples) + self._n_classes > room
        self._folds = folds = Folds(examples, self._n_classes, given.multi_label, many)
        self._models = [word_model(given, older + _without(examples, rows)) for rows in folds.held_out]
        head_bytes = stored * (min(room, len(examples) + self._n_classes) * landmark_bytes + centroid_bytes)
        unlabelled = self._unlabelled(self._models[-1], given.max_bytes - head_bytes)
        self._items = [example.item for example in examples] + list(unlabelled.values())
        self._inference = (
            Inference(self._items, list(unlabelled), folds, self._models) if unlabelled else None
        )
        self._space = None
        if encode:
            texts = [encoder_text(text_of(item) or "") for item in cleaned(self._models[-1], self._items)]
            self._space = DenseSpace(texts, given.names, folds, encode, room, centroid_bytes > 0)

    def output(self) -> TeacherOutput | None:
        folds, result = self._folds, TeacherOutput(self._given.names, [], IDENTITY, None, None)
        answers, space = self._held_out_output(self._models), self._space
        if self._inference:
            # An encoder that cannot read the texts would mislead the neighbours' votes.
            is_poor = not space or self._is_worse(space.held_out_scores().scores, answers.probabilities)
            found = self._inference.run(None if is_poor else space)
            folds_and_tables = enumerate(found.probabilities[:-1])
            students = (self._inference.student(fold, found.rows, table) for fold, table in folds_and_tables)
            taught = self._held_out_output(students)
            if len(found.rows) and not self._is_worse(taught.probabilities, answers.probabilities):
                answers = taught
                result.inferred = self._inference.examples(found.rows, found.probabilities[-1])
                result.word_line = fit_line(answers.probabilities, folds.truth, self._multi_label)
                calibrate(answers.probabilities, result.word_line, self._multi_label)
        if space and self._given.settings.encoder_below != 0:
            result.second_opinion = self._second_opinion(space.heads[-1], space.held_out_scores(), answers)
        result.threshold = self._threshold(answers)
        return result if result.inferred or result.second_opinion else None

    def _second_opinion(
        self, head: DenseHead, dense: DenseScores, answers: ModelOutput
    ) -> SecondOpinion | None:
        """Fit the head's mix, unless the head is of no use. `answers` become a student's."""
        folds, multi_label, words = self._folds, self._multi_label, answers.probabilities
        opinions, bias = [log_scores(words, multi_label), dense.scores], bias_prior(multi_label)
        priors = [Prior(0.45, 0.3), dense_prior(self._n_classes, multi_label), bias]
        weights, loss = fit_weights(opinions, priors, folds.truth, multi_label)
        _, loss_without = fit_weights(opinions[:1], [Prior(1, 0.5), bias], folds.truth, multi_label)
        gains = loss_without - loss > max(_LEAST_SHARE_GAINED * loss_without, _LEAST_GAIN)
        if not gains and self._is_worse(dense.scores, words):
            return None
        below = self._given.settings.encoder_below or _BELOW
        has_many = len(self._given.examples) >= _FEW_EXAMPLES and len(words) >= _FEW_HELD_OUT
        if has_many and self._given.settings.encoder_below is None:
            below = min(below, measured_below(words, mixed(opinions, weights, multi_label), multi_label))
        opinion = SecondOpinion(head.pack(), below, weights, IDENTITY, usual_nearness(dense.nearness))
        unsure = sureness(words, multi_label) < below
        words, dense = words[unsure], DenseScores._make(column[unsure] for column in dense)
        uncalibrated = mix_in(words, dense, opinion, multi_label).probabilities
        opinion.line = fit_line(uncalibrated, folds.truth[unsure], multi_label)
        answers.probabilities[unsure], answers.familiarity[unsure] = mix_in(
            words, dense, opinion, multi_label
        )
        return opinion

    def _unlabelled(self, model: OnlineModel, max_bytes: int) -> dict[int, Item]:
        """Return the newest texts that have no label and that fit, cleaned and cut for a student."""
        given = self._given
        # A student holds a second copy of the model.
        if len(given.examples) >= ENOUGH_EXAMPLES or not model.has_room_for_copy():
            return {}
        labelled = {text_key(text_of(example.item) or "") for example in given.examples}
        most = min(_TABLE_CELLS // self._n_classes, given.limits.max_examples - len(given.examples))
        keys = [key for key in reversed(given.unlabelled) if key not in labelled][: max(0, most)]
        chosen, chars = [], 0
        for key, item in zip(keys, cleaned(model, [given.unlabelled[key] for key in keys]), strict=True):
            text, features = parts_of(item)
            if text := encoder_text(text or "")[:_INFERRED_CHARS]:
                if (chars := chars + len(text)) > _TOTAL_INFERRED_CHARS:
                    break
                chosen.append(InferredExample(key, item_of(text, features) or text, []))
        while chosen and (size := _encoded_size(given.names, chosen)) > max_bytes:
            del chosen[int(len(chosen) * 0.95 * max(0, max_bytes) / size) :]
        return {one.key: one.item for one in reversed(chosen)}

    def _held_out_output(self, models: Iterable[OnlineModel]) -> ModelOutput:
        """Predict each fold's held-out items with that fold's model."""
        parts = [word_output(self._models[-1], [], self._n_classes)]
        for rows, model in zip(self._folds.held_out[:-1], models, strict=False):
            parts.append(word_output(model, [self._items[row] for row in rows], self._n_classes))
        return ModelOutput._make(map(np.concatenate, zip(*parts, strict=True)))

    def _is_worse(self, one: Array, other: Array) -> bool:
        """Compare two tables of held-out probabilities, or of a head's scores, by their mistakes."""
        return self._mistakes(one) > self._mistakes(other) + _CHANCE_MISTAKES

    def _mistakes(self, table: Array) -> int:
        pairs = zip(
            decided(table, self._multi_label), decided(self._folds.truth, self._multi_label), strict=True
        )
        return sum(max(len({*guess} - {*labels}), len({*labels} - {*guess})) for guess, labels in pairs)

    def _threshold(self, answers: ModelOutput) -> float | None:
        if (target := self._given.settings.target_precision) is None or not len(self._folds.truth):
            return target
        classes = padded(decided(self._folds.truth, self._multi_label), self._multi_label)
        return Threshold.for_results(target, classes, answers, self._multi_label)


def _split(examples: list[LabelledText]) -> tuple[list[LabelledText], list[LabelledText]]:
    """Set apart the examples that are too old for the head. It gets the newest few of every class."""
    older: list[LabelledText] = []
    newer: list[LabelledText] = []
    counts = Counter[int]()
    for example in reversed(examples):
        counts.update(example.classes)
        wanted = len(newer) < _HEAD_EXAMPLES or any(
            counts[number] <= CLASS_FLOOR for number in example.classes
        )
        (newer if wanted else older).append(example)
    return older[::-1], newer[::-1]


def _without(examples: list[LabelledText], rows: Array) -> list[LabelledText]:
    left_out = set(rows.tolist())
    return [example for row, example in enumerate(examples) if row not in left_out]


def _encoded_size(names: list[str], examples: list[InferredExample]) -> int:
    """Allow some bytes for each example's classes, which are not known yet."""
    return len(TeacherOutput(names, examples, IDENTITY, None, None).encode()) + 6 * len(examples) + 1000
