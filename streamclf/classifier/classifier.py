"""The library's front door, and the one learning path of the library, `evaluate` and the worker."""

import json
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import chain
from typing import Any, Self

import numpy as np
from pydantic import ValidationError

from streamclf.classifier import predictions
from streamclf.classifier.predictions import Predictions
from streamclf.classifier.retention import Retention
from streamclf.classifier.threshold import Threshold
from streamclf.classifier.validation import InputValidator, keys_of, listed
from streamclf.errors import BadInput
from streamclf.examples import Item, names_of
from streamclf.kernels.jit import Array
from streamclf.limits import MAX_TEXT_BYTES
from streamclf.models import MODELS, check_model_name
from streamclf.models.protocol import ModelOutput, TrainBatch
from streamclf.settings.model import ModelSettings, TrainingSettings

# Part of the model version. Raise it when the same examples would give another model, or another state.
REVISION = 5

# Work is done in pieces, which bounds its memory: at most this many items, of about this total length.
# Large, since on a worker's second thread each piece waits for the GIL.
_PIECE_ITEMS, _PIECE_LENGTH = 8192, 700_000
_DECIDING_WORDS = 5


class Classifier:
    """Learns from examples as they come, new classes included. Safe to share between threads.

    The model depends only on the sequence of examples and retractions: not on how they are batched, on
    predictions in between, or on the machine. `options` are the `model` settings, such as `target_precision`.

    >>> classifier = Classifier()
    >>> classifier.learn(["my card has not come", "why this fee"], ["card_arrival", "fees"])
    >>> result = classifier.predict(["has my card come?", "zzz"])
    >>> result.labels, result.reasons
    (['card_arrival', None], [None, 'no_known_words'])
    """

    def __init__(self, model: str = "auto", *, max_examples: int = 250_000, **options: Any) -> None:
        settings = _checked_settings(model, max_examples, options)
        self._model = MODELS[model].build(settings)
        self._validator = InputValidator(settings)
        self._retention = Retention(int(max_examples))
        self._threshold = Threshold(settings.target_precision, self._model.least_confidence)
        self._names = np.array([None], object)
        self._lock = threading.Lock()

    @classmethod
    def from_settings(cls, model: ModelSettings, training: TrainingSettings) -> Self:
        return cls(model.name, max_examples=training.max_examples, **model.model_dump(exclude={"name"}))

    @property
    def classes(self) -> dict[str, int]:
        """Each class, as it was first spelled, and how many of its examples are retained."""
        pairs = zip(self._validator.names, self._retention.class_counts, strict=False)
        return {name: count for name, count in pairs if count}

    @property
    def examples(self) -> int:
        return len(self._retention)

    @property
    def multi_label(self) -> bool:
        return bool(self._validator.multi_label)

    @property
    def threshold(self) -> float:
        """The least confidence at which a label is given."""
        return self._threshold.value

    def learn(
        self,
        items: Iterable[Item],
        labels: Iterable[Any],
        *,
        ids: Iterable[Any] | None = None,
        guessed: Sequence[bool] | None = None,
    ) -> None:
        """Learn every example, or raise BadInput and learn none. An id given again is a correction.

        `guessed` marks the labels that no person gave, such as those of a promoted cluster.
        """
        with self._lock:
            for batch, _ in self._train_batches(items, labels, ids, guessed):
                if self._threshold.target is None:
                    self._model.partial_fit(batch)
                else:
                    self._test_then_learn(batch)

    def test_then_learn(
        self,
        items: Iterable[Item],
        labels: Iterable[Any],
        *,
        top_k: int = 0,
        guessed: Sequence[bool] | None = None,
    ) -> Predictions:
        """Learn, and return what `predict` would have said of each item just before it was learned."""
        with self._lock:
            parts = []
            for batch, present in self._train_batches(items, labels, None, guessed):
                output, thresholds = self._test_then_learn(batch)
                parts.append(self._answers(output, present, thresholds, top_k))
                for top, classes in zip(parts[-1].top or (), present, strict=False):
                    del top[classes:]  # those that were yet to come
        return predictions.joined(parts) if parts else self.predict([], top_k=top_k)

    def retract(self, ids: Iterable[Any]) -> None:
        """Subtract these examples. An id that is unknown, or no longer retained, is ignored."""
        with self._lock:
            slots = self._retention.release(keys_of(ids))
            if len(slots):
                self._model.unlearn(slots)

    def refusals(self, items: Iterable[Item], labels: Iterable[Any]) -> dict[int, str]:
        """By index, why an example could not be learned after those before it that can. Learns nothing."""
        # Without the lock, so as not to wait for a prediction. It reads only what the GIL keeps whole.
        return self._validator.check(listed(items, "items"), listed(labels, "labels")).refusals

    def predict(self, items: Iterable[Item], *, top_k: int = 0, explain: bool = False) -> Predictions:
        """Classify each item. One that the model cannot read is an abstention, not an error."""
        given = listed(items, "items")
        if not self._validator.plain(given):
            given = list(map(self._readable, given))
        with self._lock:
            parts = [self._predict(given[piece], top_k, explain) for piece in _pieces(given)]
        return predictions.joined(parts)

    def rules(self) -> list[str]:
        """The tree model as rules, one for each leaf."""
        with self._lock:
            return self._model.rules(self._validator.names)

    def state(self) -> dict[str, Array]:
        """All that was learned, ready for `numpy.savez`. The arrays are valid until the next change."""
        with self._lock:
            header = json.dumps([self._identity(), self._validator.names, self._validator.multi_label])
            state = {"header": np.frombuffer(header.encode(), np.uint8)}
            for prefix, part in self._parts().items():
                state |= {prefix + name: array for name, array in part.state().items()}
            return state

    def restore(self, state: Mapping[str, Array]) -> None:
        """Take up a `state` in a new classifier with the same settings."""
        with self._lock:
            if self._validator.multi_label is not None:
                raise BadInput("only a classifier that has learned nothing can be restored")
            if "header" not in state:
                raise BadInput("this is not a classifier's state")
            identity, names, multi_label = json.loads(state["header"].tobytes())
            if changed := [name for name, value in self._identity().items() if identity.get(name) != value]:
                raise BadInput(f"the state was saved with another {' and '.join(changed)}")
            for prefix, part in self._parts().items():
                part.restore(
                    {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}
                )
            self._accept(names, multi_label)

    def __getstate__(self) -> tuple[ModelSettings, int, dict[str, Array]]:
        return self._model.settings, self._retention.max_examples, self.state()

    def __setstate__(self, saved: tuple[ModelSettings, int, dict[str, Array]]) -> None:
        settings, max_examples, state = saved
        vars(self).update(vars(self.from_settings(settings, TrainingSettings(max_examples=max_examples))))
        self.restore(state)

    def _identity(self) -> dict[str, Any]:
        settings = self._model.settings.model_dump(mode="json")
        settings["model"] = settings.pop("name")
        return settings | {"revision": REVISION, "max_examples": self._retention.max_examples}

    def _parts(self) -> dict[str, Any]:
        return {"model.": self._model, "retention.": self._retention, "threshold.": self._threshold}

    def _accept(self, new_names: list[str], multi_label: bool | None) -> None:
        self._validator.accept(new_names, multi_label)
        if new_names:
            self._names = np.array([*self._validator.names, None], object)

    def _train_batches(
        self,
        items: Iterable[Item],
        labels: Iterable[Any],
        ids: Iterable[Any] | None,
        guessed: Sequence[bool] | None,
    ) -> Iterator[tuple[TrainBatch, list[int]]]:
        """Check everything, then admit it in pieces. With each: how many classes each example met."""
        checked = self._validator.check(listed(items, "items"), listed(labels, "labels"))
        if checked.refusals:
            raise BadInput("example {}: {}".format(*min(checked.refusals.items())))
        keys = [None] * len(checked.items) if ids is None else keys_of(ids)
        if len(keys) != len(checked.items):
            raise BadInput(f"there are {len(checked.items)} items but {len(keys)} ids")
        guesses = np.zeros(len(keys), bool) if guessed is None else np.array(listed(guessed, "guessed"), bool)
        if guesses.shape != (len(keys),):
            raise BadInput(f"there are {len(keys)} items but {guesses.size} values of guessed")
        self._accept(checked.new_names, checked.multi_label)
        for piece in _pieces(checked.items) if keys else ():
            classes = checked.classes[piece]
            slots, corrections, present = self._retention.admit(keys[piece], classes)
            if checked.multi_label:
                most = max(1, *map(len, classes))
                classes = [labels + (-1,) * (most - len(labels)) for labels in classes]
            table = np.fromiter(chain.from_iterable(classes), np.int32).reshape(len(classes), -1)
            yield (
                TrainBatch(checked.items[piece], table, slots, corrections, guesses[piece], self.multi_label),
                present,
            )

    def _test_then_learn(self, batch: TrainBatch) -> tuple[ModelOutput, Array]:
        """Test, learn and move the threshold. Return the beliefs, and the threshold for each."""
        output = self._model.test_then_learn(batch)
        return output, self._threshold.record(batch, output)

    def _readable(self, item: object) -> Item | None:
        try:
            return self._validator.clean(item[:MAX_TEXT_BYTES] if isinstance(item, str) else item)
        except BadInput:
            return None

    def _predict(self, items: list[Any], top_k: int, explain: bool) -> Predictions:
        if self._retention.present and items and all(items):
            output = self._model.predict_proba(items)
        else:
            output = self._predict_with_unreadable(items)
        result = self._answers(output, [self._retention.present], [self.threshold], top_k)
        if explain:
            result.words = [self._deciding_words(*pair) for pair in zip(items, result.guesses, strict=True)]
        return result

    def _predict_with_unreadable(self, items: list[Item | None]) -> ModelOutput:
        """Of an unreadable item, nothing is known but the shares of the classes."""
        shares = np.array(self._retention.class_counts, np.float32) / max(1, self.examples)
        output = ModelOutput(np.tile(shares, (len(items), 1)), np.zeros(len(items), np.float32))
        readable = {i: item for i, item in enumerate(items) if item is not None}
        if readable and self._retention.present:
            rows = list(readable)
            output.probabilities[rows], output.familiarity[rows] = self._model.predict_proba(
                list(readable.values())
            )
        return output

    def _answers(self, output: ModelOutput, present: list[int], thresholds: Any, top_k: int) -> Predictions:
        decide = predictions.multi_label if self._validator.multi_label else predictions.single_label
        result = decide(output, self._names, np.array(present), np.asarray(thresholds))
        if top_k > 0:
            result.top = predictions.top_classes(
                output.probabilities, self._names, np.array(self._retention.class_counts), top_k
            )
        return result

    def _deciding_words(self, item: Item | None, guess: Any) -> list[str]:
        if not item or not guess:
            return []
        evidence = self._model.evidence(item, self._validator.names.index(names_of(guess)[0]))
        ranked = sorted(evidence, key=evidence.__getitem__, reverse=True)[:_DECIDING_WORDS]
        return [word for word in ranked if evidence[word] > 0]


def _pieces(items: list[Any]) -> list[slice]:
    if len(items) < 2:
        return [slice(None)]
    length = sum(map(len, filter(None, items)))
    step = max(1, min(_PIECE_ITEMS, len(items) * _PIECE_LENGTH // (length + 1)))
    return [slice(start, start + step) for start in range(0, len(items), step)]


def _checked_settings(model: str, max_examples: int, options: dict[str, Any]) -> ModelSettings:
    check_model_name(model)
    known = set(ModelSettings.model_fields) - {"name"}
    if option := min(set(options) - known, default=None):
        nearest = get_close_matches(option, known, n=1, cutoff=0)[0]
        raise BadInput(f"there is no option {option!r}; did you mean {nearest!r}?")
    try:
        TrainingSettings(max_examples=max_examples)
        return ModelSettings(name=model, **options)
    except ValidationError as error:
        fault = error.errors()[0]
        raise BadInput(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
