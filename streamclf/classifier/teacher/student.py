"""What a classifier answers with once it has taken up a teacher's output."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import msgspec
import numpy as np

from streamclf.classifier.model_file import Prefixed
from streamclf.classifier.online_model import OnlineModel
from streamclf.classifier.retention import Examples
from streamclf.classifier.teacher.head import DenseHead, DenseScores, encoder_text
from streamclf.classifier.teacher.inputs import text_key
from streamclf.classifier.teacher.mixing import calibrate, sureness
from streamclf.classifier.teacher.output import InferredExample, SecondOpinion, TeacherOutput
from streamclf.classifier.teacher.second_opinion import limit_familiarity, mix_in
from streamclf.classifier.teacher.word_models import with_inferred
from streamclf.examples import Item, text_of
from streamclf.kernels.jit import Array
from streamclf.models.protocol import ModelOutput

# Two models grow with each label, so the student goes once their sizes add up to this share of the memory.
_GROWTH_SHARE = 1 / 64
# The encoder's vectors and the head's kernel values are held for this many texts at a time.
_BLOCK = 1024


class Student:
    """A word model, and perhaps a dense head. The Classifier's lock guards it.

    Inferred examples go into a copy of the classifier's own model, which then learns each later label too.
    So they evict nothing there, and a newer output leaves no trace of an older one.
    """

    def __init__(
        self, output: TeacherOutput, numbers: list[int], own: OnlineModel, multi_label: bool
    ) -> None:
        """`numbers` has the classifier's number for each class of the output, or -1 if it has none."""
        self.threshold = output.threshold
        self.model = self._own = own
        self._output, self._numbers = msgspec.structs.replace(output, inferred=[]), numbers
        self._multi_label, self._growth = multi_label, 0
        opinion = output.second_opinion
        self._head = DenseHead.unpack(opinion.head) if opinion else None
        inferred = [
            InferredExample(one.key, one.item, classes)
            for one in output.inferred
            if -1 not in (classes := [numbers[number] for number in one.classes])
        ]
        if inferred:
            self.model = with_inferred(own, inferred, len(own.retention.class_counts), multi_label)

    @property
    def inferred(self) -> int:
        return max(0, len(self.model.retention) - len(self._own.retention))

    def learn(self, items: list[Item], examples: Examples, n_classes: int) -> bool:
        """Learn what the classifier's own model has learned. Return False once there is no room for both."""
        if self.model is self._own:
            return True
        self._growth += sum(examples.sizes)
        if self._growth > self.model.model.max_bytes * _GROWTH_SHARE:
            return False
        # A label replaces the example that was inferred for its text, just before it is learned.
        keys = [text_key(text_of(item) or "") for item in items]
        starts = [row for row, key in enumerate(keys) if not row or key in self.model.retention.guesses]
        for start, stop in zip(starts, [*starts[1:], len(items)], strict=False):
            self.model.unlearn([keys[start]])
            part = Examples._make(column[start:stop] for column in examples)
            self.model.learn(items[start:stop], part, n_classes, self._multi_label)
        return True

    def unlearn(self, keys: Sequence[Any]) -> None:
        if self.model is not self._own:
            self.model.unlearn(keys)

    def predict_proba(self, cleaned: Sequence[Any], encode: Callable[[list[str]], Array]) -> ModelOutput:
        """Score cleaned items. Those that the word model is unsure of also go to the head."""
        output, present = self.model.predict_proba(cleaned), np.array(self._own.retention.class_counts) > 0
        if self.model is not self._own:
            if self.model.retention.present > self._own.retention.present:
                _keep_only(output.probabilities, present, self._multi_label)
            calibrate(output.probabilities, self._output.word_line, self._multi_label)
        if self._head and (opinion := self._output.second_opinion):
            sure = sureness(output.probabilities, self._multi_label)
            limit_familiarity(output.familiarity, sure, opinion)
            unsure = np.flatnonzero(sure < opinion.below).tolist()
            texts = {row: text for row in unsure if (text := encoder_text(text_of(cleaned[row]) or ""))}
            for rows in np.array_split(list(texts), len(texts) // _BLOCK + 1) if texts else ():
                dense = self._head.predict(encode([texts[row] for row in rows.tolist()]))
                self._mix_in(output, rows, dense, opinion, present)
        return output

    def state(self) -> dict[str, Array]:
        header = json.dumps([self._numbers, self._growth, self.model is not self._own]).encode()
        state = {"header": np.frombuffer(header, np.uint8)}
        state["output"] = np.frombuffer(self._output.encode(), np.uint8)
        copy = {} if self.model is self._own else self.model.state()
        return state | {f"copy.{name}": array for name, array in copy.items()}

    @classmethod
    def restored(cls, state: Mapping[str, Array], own: OnlineModel, multi_label: bool) -> Self:
        numbers, growth, has_copy = json.loads(state["header"].tobytes())
        self = cls(TeacherOutput.decode(state["output"].tobytes()), numbers, own, multi_label)
        self._growth = growth
        if has_copy:
            self.model = own.copy(Prefixed(state, "copy."))
        return self

    def _mix_in(
        self, output: ModelOutput, rows: Array, dense: DenseScores, opinion: SecondOpinion, present: Array
    ) -> None:
        """Share out anew the probability of the head's classes. A class that it lacks keeps its own."""
        numbers = np.array(self._numbers)
        known = (numbers >= 0) & present[numbers]
        if not known.any():
            return
        cells = np.ix_(rows, numbers[known])
        # Of a text that is likeliest in a class that the head lacks, the head can say nothing.
        judged = np.isin(output.probabilities[rows].argmax(axis=1), numbers[known])
        words, dense = output.probabilities[cells], dense._replace(scores=dense.scores[:, known])
        mix = mix_in(words, dense, opinion, self._multi_label)
        is_whole = self._multi_label or known.sum() == present.sum()
        output.probabilities[cells] = mix.probabilities * (
            1 if is_whole else words.sum(axis=1, keepdims=True)
        )
        output.familiarity[rows[judged]] = mix.familiarity[judged]


def _keep_only(probabilities: Array, present: Array, multi_label: bool) -> None:
    """Take out the classes that have only inferred examples left."""
    probabilities *= present
    if not multi_label:
        probabilities /= np.maximum(probabilities.sum(axis=1, keepdims=True), np.float32(1e-30))
