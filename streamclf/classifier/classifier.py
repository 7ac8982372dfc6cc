"""The library's front door, and the one learning path of the library, `evaluate` and the worker."""

import json
import threading
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from itertools import accumulate, chain
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import ValidationError

from streamclf.classifier import model_file, predictions
from streamclf.classifier.budget import MemoryBudget, pieces, sizes_of
from streamclf.classifier.frames import FrameReader, single_column
from streamclf.classifier.label_encoder import LabelEncoder
from streamclf.classifier.originals import Originals
from streamclf.classifier.predictions import Predictions
from streamclf.classifier.retention import Admission, Examples, Retention
from streamclf.classifier.threshold import Threshold
from streamclf.classifier.validation import CheckedBatch, InputValidator, keys_of
from streamclf.errors import BadInput
from streamclf.examples import Item, TextWithMetadata
from streamclf.features.cleaning.cleaner import Cleaner
from streamclf.kernels.jit import Array
from streamclf.limits import MAX_TEXT_BYTES
from streamclf.models import MODELS, TEXT, check_model_name
from streamclf.models.protocol import ModelOutput, TrainBatch
from streamclf.settings.model import ModelSettings, TrainingSettings

# This is part of the model version. Raise it when the same examples would give another model or state.
REVISION = 8

_DECIDING_WORDS = 5
_DEFAULTS = TrainingSettings()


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

    def __init__(
        self,
        model: str = "auto",
        *,
        max_examples: int = _DEFAULTS.max_examples,
        max_memory_mb: int = _DEFAULTS.max_memory_mb,
        **options: Any,
    ) -> None:
        limits = {"max_examples": max_examples, "max_memory_mb": max_memory_mb}
        self._settings, self._limits = _checked_settings(model, limits, options)
        self._validator = InputValidator(model)
        self._lock = threading.Lock()
        self._reset(keep_originals=True)

    def _reset(self, keep_originals: bool) -> None:
        """Become a classifier that has learned nothing."""
        settings, limits = self._settings, self._limits
        self._model = MODELS[settings.name].build(settings, limits.max_memory_mb * 10**6)
        self._cleaner = Cleaner(self._model.max_bytes, self._model.extractor.weighs_asides, settings.cleaning)
        self._encoder = LabelEncoder(settings.max_classes)
        self._retention = Retention(limits.max_examples, settings.max_classes, Originals(keep_originals))
        self._budget = MemoryBudget(self._model, self._retention, self._cleaner.nbytes)
        self._threshold = Threshold(settings.target_precision, self._model.least_confidence)
        self._frames = FrameReader(TEXT in self._validator.entry.takes)
        self._multi_label: bool | None = None  # The first example decides.
        self._after_retraction = False

    @classmethod
    def from_settings(cls, model: ModelSettings, training: TrainingSettings) -> Self:
        """Return a classifier for a worker or a command. It keeps no text, and so cannot `save`."""
        limits = training.model_dump(include={"max_examples", "max_memory_mb"})
        self = cls(model.name, **limits, **model.model_dump(exclude={"name"}))
        self._retention.originals.enabled = False
        return self

    @property
    def classes(self) -> dict[Any, int]:
        """Map each class, as it was first given, to how many of its examples are retained."""
        pairs = zip(self._encoder.label_array, self._retention.class_counts, strict=False)
        return {label: count for label, count in pairs if label is not None and count}

    @property
    def examples(self) -> int:
        return len(self._retention)

    @property
    def multi_label(self) -> bool:
        return bool(self._multi_label)

    @property
    def threshold(self) -> float:
        """Return the least confidence at which a label is given."""
        return self._threshold.value

    def learn(
        self,
        items: Iterable[Item],
        labels: Iterable[Any],
        *,
        features: Iterable[Any] | None = None,
        ids: Iterable[Any] | None = None,
        guessed: Sequence[bool] | None = None,
    ) -> None:
        """Learn every example, or raise BadInput and learn none. An id given again is a correction.

        `features` has a dict of metadata, or None, for each text.
        `guessed` marks the labels that no person gave, such as those of a promoted cluster.
        """
        with self._lock:
            self._learn(items, labels, ids, guessed, features=features)

    def learn_or_refuse(
        self, items: list[Any], labels: list[Any], *, ids: list[Any], guessed: Sequence[bool] | None = None
    ) -> dict[int, str]:
        """Learn the examples that can be learned, and return by index why the others cannot.

        The result is that of offering them one at a time, where a correction may free the place of a class.
        """
        with self._lock:
            (items, text_name), labels = self._frames.read(items, labels), single_column(labels, "labels")
            guessed = [False] * len(items) if guessed is None else single_column(guessed, "guessed")
            columns = items, labels, single_column(ids, "ids"), guessed
            self._frames.text_name = self._frames.text_name or text_name
            refusals = self.refusals(items, labels)
            if self._class_limit not in refusals.values():
                self._learn(*([row for i, row in enumerate(rows) if i not in refusals] for rows in columns))
                return refusals
            refusals = {}
            for i, (item, label, id_, is_guess) in enumerate(zip(*columns, strict=True)):
                if reasons := self.refusals([item], [label]):
                    refusals[i] = reasons[0]
                else:
                    self._learn([item], [label], [id_], [is_guess])
            return refusals

    def test_then_learn(
        self,
        items: Iterable[Item],
        labels: Iterable[Any],
        *,
        features: Iterable[Any] | None = None,
        top_k: int = 0,
        guessed: Sequence[bool] | None = None,
    ) -> Predictions:
        """Learn, and return what `predict` would have said of each item just before it was learned."""
        with self._lock:
            parts = self._learn(items, labels, None, guessed, top_k, features)
        return predictions.joined(parts) if parts else self.predict([], top_k=top_k)

    def retract(self, ids: Iterable[Any]) -> None:
        """Subtract these examples. An id that is unknown, or no longer retained, is ignored."""
        with self._lock:
            if self._unlearn(keys_of(ids)):
                self._after_retraction = True
                if not self._retention:
                    self._reset(self._retention.originals.enabled)

    def refusals(self, items: Iterable[Item], labels: Iterable[Any]) -> dict[int, str]:
        """Say by index why `learn` would refuse some of these examples. Nothing is learned."""
        # Without the lock, so as not to wait for a prediction. It reads only what the GIL keeps whole.
        return self._check(self._frames.read(items, labels)[0], labels).refusals

    def predict(
        self,
        items: Iterable[Item],
        *,
        features: Iterable[Any] | None = None,
        top_k: int = 0,
        explain: bool = False,
    ) -> Predictions:
        """Classify each item. One that the model cannot read is an abstention, not an error."""
        given = self._frames.read(items, features=features)[0]
        if not self._validator.plain(given):
            given = list(map(self._readable, given))
        with self._lock:
            parts = [
                self._predict(piece, top_k, explain) for piece in pieces(given, len(self._encoder.names))
            ]
        return predictions.joined(parts)

    def items_of(self, values: Iterable[Any]) -> list[Any]:
        """Return the items that `predict` reads from a list, an array, a series or a data frame."""
        return self._frames.read(values)[0]

    def rules(self) -> list[str]:
        """Return the tree model as rules, one for each leaf."""
        with self._lock:
            return self._model.rules([name or "" for name in [*self._encoder.names, None]])

    def save(self, path: str | PathLike[str]) -> None:
        """Write a file that this and every later release can `load`. It holds the retained examples."""
        with self._lock:
            retention, labels, frames = self._retention, self._encoder.label_array, self._frames
            originals = retention.originals.by_slot
            if len(originals) < len(retention):
                raise BadInput(
                    "this classifier lacks the text of some examples, so no later release could load it; "
                    "keep a restored classifier by its state(), and a fleet's by an export"
                )
            examples = (
                model_file.SavedExample(
                    originals[slot],
                    [labels[n] for n in classes] if self._multi_label else labels[classes[0]],
                    key,
                    guessed,
                )
                for key, slot, classes, guessed in retention.retained()
            )
            header = model_file.Header(
                self._options(), self.examples, self.multi_label, frames.has_text, frames.text_name, REVISION
            )
            model_file.write(Path(path), header, examples, self._state())

    @classmethod
    def load(cls, path: str | PathLike[str], *, relearn: bool = False, **options: Any) -> Self:
        """Read what `save` wrote. `options`, such as another `target_precision`, replace the saved ones.

        With other options, in another release, or if asked to `relearn`, it learns the saved examples again.
        """
        with model_file.reading(Path(path)) as saved:
            header = saved.header
            self = cls(**header.options | options)
            max_bytes = self._limits.max_memory_mb * 10**6
            unchanged = not relearn and self._options() == header.options
            if unchanged and (state := saved.state(REVISION, max_bytes)) is not None:
                self.restore(state)
                slots = (slot for _, slot, *_ in self._retention.retained())
                batches = (batch[0] for batch in saved.batches(max_bytes))
                self._retention.originals.keep(slots, chain.from_iterable(batches))
                return self
            for items, labels, ids, guessed in saved.batches(max_bytes):
                self.learn(items, labels, ids=ids, guessed=guessed)
            self._frames.has_text, self._frames.text_name = header.has_text, header.text_column
            return self

    def keep_originals(self, examples: Iterable[tuple[Any, Any]]) -> None:
        """Take the ids and items of examples that were learned elsewhere, so that `save` works."""
        with self._lock:
            retention, originals = self._retention, self._retention.originals
            originals.enabled = True
            for id_, item in examples:
                (key,) = keys_of([id_])
                slot = retention.labelled.get(key, retention.guesses.get(key))
                if slot is not None and originals.nbytes < self._model.max_bytes:
                    originals.keep([slot], [item])

    def state(self) -> dict[str, Array]:
        """Return all that was learned, for `numpy.savez`. The arrays are valid until the next change."""
        with self._lock:
            return self._state()

    def restore(self, state: Mapping[str, Array]) -> None:
        """Take up a `state` in a new classifier with the same settings."""
        with self._lock:
            if self._multi_label is not None:
                raise BadInput("only a classifier that has learned nothing can be restored")
            if "header" not in state:
                raise BadInput("this is not a classifier's state")
            identity, names, *flags = json.loads(state["header"].tobytes())
            if changed := [name for name, value in self._identity().items() if identity.get(name) != value]:
                raise BadInput(f"the state was saved with another {' and '.join(changed)}")
            for prefix, part in self._parts().items():
                part.restore(model_file.Prefixed(state, prefix))
            self._encoder = LabelEncoder(self._settings.max_classes, names)
            self._multi_label, self._after_retraction = flags

    def __getstate__(self) -> tuple[ModelSettings, TrainingSettings, dict[str, Array], Originals]:
        with self._lock:
            return self._settings, self._limits, self._state(), self._retention.originals.copy()

    def __setstate__(
        self, saved: tuple[ModelSettings, TrainingSettings, dict[str, Array], Originals]
    ) -> None:
        vars(self).update(vars(self.from_settings(*saved[:2])))
        self.restore(saved[2])
        self._retention.originals = saved[3]

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self._options().items())
        return f"<Classifier({options}): {self.examples:,} examples, {self._retention.present:,} classes>"

    def _state(self) -> dict[str, Array]:
        labels = self._encoder.label_array[:-1].tolist()
        header = json.dumps([self._identity(), labels, self._multi_label, self._after_retraction])
        state = {"header": np.frombuffer(header.encode(), np.uint8)}
        for prefix, part in self._parts().items():
            state |= {prefix + name: array for name, array in part.state().items()}
        return state

    def _options(self) -> dict[str, Any]:
        """Return the arguments that make a classifier like this one, but for those at their defaults."""
        options = self._settings.model_dump(mode="json", exclude_defaults=True)
        model = {"model": options.pop("name")} if "name" in options else {}
        return model | options | self._limits.model_dump(mode="json", exclude_defaults=True)

    def _identity(self) -> dict[str, Any]:
        settings = self._settings.model_dump(mode="json") | self._limits.model_dump(mode="json")
        settings["model"] = settings.pop("name")
        return settings | {"revision": REVISION}

    def _parts(self) -> dict[str, Any]:
        return {
            f"{name}.": vars(self)[f"_{name}"]
            for name in ("model", "cleaner", "retention", "budget", "threshold", "frames")
        }

    @property
    def _class_limit(self) -> str:
        return f"a new class would pass the limit of {self._settings.max_classes:,} (model.max_classes)"

    def _check(self, items: list[Any], labels: Iterable[Any]) -> CheckedBatch:
        checked = self._validator.check(items, single_column(labels, "labels"), self._multi_label)
        if over := self._encoder.over_limit(checked.labels, self._retention.class_counts):
            rows = [i for i in range(len(checked.items) + len(checked.refusals)) if i not in checked.refusals]
            refusals = checked.refusals | {rows[i]: self._class_limit for i in over}
            return checked._replace(refusals=dict(sorted(refusals.items())))
        return checked

    def _learn(
        self,
        items: Any,
        labels: Any,
        ids: Any = None,
        guessed: Any = None,
        top_k: Any = None,
        features: Any = None,
    ) -> list[Predictions]:
        """Check everything, and then learn it. With a `top_k`, return the answers from just before."""
        items, text_name = self._frames.read(items, labels, features)
        items, labels, refusals, multi_label = self._check(items, labels)
        if refusals:
            raise BadInput("example {}: {}".format(*min(refusals.items())))
        keys = [None] * len(items) if ids is None else keys_of(ids)
        guessed = (
            [False] * len(items) if guessed is None else list(map(bool, single_column(guessed, "guessed")))
        )
        for column, name in ((keys, "ids"), (guessed, "values of guessed")):
            if len(column) != len(items):
                raise BadInput(f"there are {len(items)} items but {len(column)} {name}")
        self._multi_label, answers = multi_label, []
        self._frames.remember(items, text_name)
        # Empty classes lose their numbers at points that only the sequence decides: after a retraction, and
        # at the limit. Near the limit, examples therefore go one at a time.
        step = max(1, len(items)) if self._encoder.has_room(labels) else 1
        for rows in (slice(start, start + step) for start in range(0, len(items), step)):
            if self._after_retraction or (step == 1 and not self._encoder.has_room(labels[rows])):
                self._drop_empty_classes()
            classes = self._encoder.encode(labels[rows])
            sizes = self._retention.originals.sizes(items[rows], sizes_of(items[rows]))
            examples = Examples(keys[rows], classes, guessed[rows], sizes)
            answers += self._learn_in_pieces(items[rows], examples, top_k)
        return answers

    def _learn_in_pieces(self, items: list[Item], examples: Examples, top_k: int | None) -> list[Predictions]:
        retention, budget, answers = self._retention, self._budget, []
        ends, start = [0, *accumulate(examples.sizes)], 0
        answered = top_k is not None
        while start < len(items):
            key, classes = examples.keys[start], examples.classes[start]
            guessed, size = examples.guessed[start], examples.sizes[start]
            # 1. A person's label replaces a guess as a new example, so that it is a fair test.
            if not guessed and key in retention.guesses:
                self._unlearn([key])
            # 2. A guess replaces and evicts no person's label.
            if (guessed and key in retention.labelled) or not budget.make_room(size, classes, guessed):
                answers += [] if top_k is None else [self._predict([items[start]], top_k, False)]
                start += 1
                continue
            # 3. Learn up to the next example that needs one of those steps.
            stop = budget.piece_end(ends, examples.classes, start, len(self._encoder.names))
            admission = retention.admit(Examples._make(column[start:stop] for column in examples), answered)
            stop = start + len(admission.slots)
            retention.originals.keep(admission.slots.tolist(), items[start:stop])
            budget.credit -= ends[stop] - ends[start]
            table, guesses = _padded(examples.classes[start:stop]), np.array(examples.guessed[start:stop])
            cleaned = self._cleaner.clean_and_learn(items[start:stop], table, *admission[:2])
            batch = TrainBatch(cleaned, table, *admission[:2], guesses, self.multi_label)
            if answered or self._threshold.target is not None:
                answers += self._test_then_learn(batch, admission, top_k)
            else:
                self._model.partial_fit(batch)
            start = stop
        return answers

    def _test_then_learn(
        self, batch: TrainBatch, admission: Admission, top_k: int | None
    ) -> list[Predictions]:
        """Test, learn and move the threshold. With a `top_k`, return the answers."""
        output = self._model.test_then_learn(batch)
        thresholds = self._threshold.record(batch, output)
        if top_k is None:
            return []
        result = self._answers(output, admission.present, thresholds, admission.unverified, top_k)
        for top, n_classes in zip(result.top or (), admission.present, strict=False):
            del top[n_classes:]  # These classes were yet to come.
        return [result]

    def _unlearn(self, keys: list[Any]) -> int:
        slots = self._retention.release(keys)
        if len(slots):
            self._model.unlearn(slots)
            self._cleaner.unlearn(slots)
        return len(slots)

    def _drop_empty_classes(self) -> None:
        self._after_retraction = False
        if self._encoder.drop_empty(self._retention.class_counts):
            self._retention.drop_empty_classes()
            self._model.drop_empty_classes()
            self._budget.credit = self._budget.capacity = 0

    def _readable(self, item: object) -> Item | None:
        if isinstance(item, TextWithMetadata):
            item = TextWithMetadata(item.text[:MAX_TEXT_BYTES], item.features)
        try:
            return self._validator.clean(item[:MAX_TEXT_BYTES] if isinstance(item, str) else item)
        except BadInput:
            return item.text if isinstance(item, TextWithMetadata) else None

    def _predict(self, items: list[Any], top_k: int, explain: bool) -> Predictions:
        items = self._cleaner.clean(items)
        if self._retention.present and items and all(items):
            output = self._model.predict_proba(items)
        else:
            output = self._predict_with_unreadable(items)
        unverified = self._retention.unverified[None] if self._retention.guesses else None
        result = self._answers(output, [self._retention.present], [self.threshold], unverified, top_k)
        if explain:
            result.words = [self._deciding_words(*pair) for pair in zip(items, result.guesses, strict=True)]
        return result

    def _predict_with_unreadable(self, items: list[Item | None]) -> ModelOutput:
        """Predict the readable items, and give the others the shares of the classes."""
        shares = np.array(self._retention.class_counts, np.float32) / max(1, self.examples)
        output = ModelOutput(np.tile(shares, (len(items), 1)), np.zeros(len(items), np.float32))
        readable = {i: item for i, item in enumerate(items) if item is not None}
        if readable and self._retention.present:
            rows = list(readable)
            output.probabilities[rows], output.familiarity[rows] = self._model.predict_proba(
                list(readable.values())
            )
        return output

    def _answers(
        self, output: ModelOutput, present: list[int], thresholds: Any, unverified: Array | None, top_k: int
    ) -> Predictions:
        if unverified is not None:
            unverified = unverified[:, : output.probabilities.shape[1]]
            predictions.discount_guesses(output.probabilities, unverified)
        decide = predictions.multi_label if self._multi_label else predictions.single_label
        names, by_class = (
            self._encoder.label_array,
            self._threshold.by_class(np.asarray(thresholds), unverified),
        )
        result = decide(output, names, np.array(present), by_class)
        if top_k > 0:
            result.top = predictions.top_classes(
                output.probabilities, names, np.array(self._retention.class_counts), top_k
            )
        return result

    def _deciding_words(self, item: Item | None, guess: Any) -> list[str]:
        if not item or guess is None or guess == []:
            return []
        evidence = self._model.evidence(
            item, self._encoder.number_of(guess[0] if self._multi_label else guess)
        )
        ranked = sorted(evidence, key=evidence.__getitem__, reverse=True)[:_DECIDING_WORDS]
        return [word for word in ranked if evidence[word] > 0]


def _padded(classes: Sequence[Sequence[int]]) -> Array:
    """Lay out the classes of examples as rows, padded with -1."""
    width = max(1, *map(len, classes))
    if min(map(len, classes)) < width:
        classes = [(*labels, *[-1] * (width - len(labels))) for labels in classes]
    return np.fromiter(chain.from_iterable(classes), np.int32).reshape(len(classes), -1)


def _checked_settings(
    model: str, limits: dict[str, Any], options: dict[str, Any]
) -> tuple[ModelSettings, TrainingSettings]:
    check_model_name(model)
    known = set(ModelSettings.model_fields) - {"name"}
    if option := min(set(options) - known, default=None):
        nearest = get_close_matches(option, known, n=1, cutoff=0)[0]
        raise BadInput(f"there is no option {option!r}; did you mean {nearest!r}?")
    try:
        return ModelSettings(name=model, **options), TrainingSettings(**limits)
    except ValidationError as error:
        fault = error.errors()[0]
        raise BadInput(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
