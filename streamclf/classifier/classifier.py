"""The library's front door. It takes the lock, and leaves the work to `learning` and `predicting`."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Self

from streamclf.classifier import learning, model_file, predicting, predictions
from streamclf.classifier.model_state import REVISION, ModelState
from streamclf.classifier.options import options_of, settings_of
from streamclf.classifier.originals import Originals
from streamclf.classifier.predictions import Predictions
from streamclf.classifier.teacher.local import LocalTeacher
from streamclf.classifier.teacher.output import TeacherOutput
from streamclf.classifier.teacher.student import Student
from streamclf.classifier.validation import keys_of
from streamclf.errors import BadInput
from streamclf.examples import Item, TextWithMetadata
from streamclf.kernels.jit import Array
from streamclf.models import check_model_name
from streamclf.settings.model import ModelSettings, TrainingSettings

_OBSERVABLE = str | TextWithMetadata | None
_DEFAULTS = TrainingSettings()
# `predict` has the teacher fitted again once this share of the examples, or of the observed texts, is new.
_NEW_SHARE = 0.1

_Pickled = tuple[ModelSettings, TrainingSettings, dict[str, Array], Originals, list[Item]]


class Classifier:
    """Learns from examples as they come, new classes included. Safe to share between threads.

    The model depends only on the sequence of examples and retractions: not on how they are batched, on
    predictions in between, or on the machine. `options` are the `model` settings, such as `target_precision`.
    With an `encoder`, or after `observe`, it also rests on the teacher's last fit: see `refit`.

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
        unlabelled: int | None = None,
        **options: Any,
    ) -> None:
        limits = {"max_examples": max_examples, "max_memory_mb": max_memory_mb, "unlabelled": unlabelled}
        self._set_up(*settings_of(model, limits, options), standalone=True)

    def _set_up(self, settings: ModelSettings, limits: TrainingSettings, standalone: bool) -> None:
        check_model_name(settings.name)
        self._lock = threading.Lock()
        self._model = ModelState(settings, limits, keep_originals=standalone)
        self._teacher = LocalTeacher(self._model) if standalone else None
        if standalone:
            self._model.encoder()

    @classmethod
    def from_settings(
        cls, model: ModelSettings, training: TrainingSettings, standalone: bool = False
    ) -> Self:
        """Return a classifier for a worker or a command.

        Unless it is `standalone`, it keeps no text, cannot `save`, and has no teacher of its own.
        """
        self = cls.__new__(cls)
        self._set_up(model, training, standalone)
        return self

    @property
    def classes(self) -> dict[Any, int]:
        """Map each class, as it was first given, to how many of its examples are retained."""
        pairs = zip(self._model.labels.label_array, self._model.retention.class_counts, strict=False)
        return {label: count for label, count in pairs if label is not None and count}

    @property
    def examples(self) -> int:
        return len(self._model.retention)

    @property
    def multi_label(self) -> bool:
        return bool(self._model.multi_label)

    @property
    def threshold(self) -> float:
        """Return the least confidence at which a label is given."""
        return self._model.least_confidence(self._model.student)

    @property
    def encoded(self) -> int:
        """Return how many predictions have gone through the encoder."""
        return self._model.encoded

    @property
    def inferred(self) -> int:
        """Return how many unlabelled texts are learned under a label that the teacher inferred."""
        return student.inferred if (student := self._model.student) else 0

    @property
    def up_to_date(self) -> bool:
        """Say whether the teacher's last fit reflects every example and every observed text."""
        return self._teacher is None or self._teacher.up_to_date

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
            learning.learn(self._model, self._teacher, items, labels, ids, guessed, features=features)

    def learn_or_refuse(
        self, items: list[Any], labels: list[Any], *, ids: list[Any], guessed: Sequence[bool] | None = None
    ) -> dict[int, str]:
        """Learn the examples that can be learned, and return by index why the others cannot.

        The result is that of offering them one at a time, where a correction may free the place of a class.
        """
        with self._lock:
            return learning.learn_or_refuse(self._model, self._teacher, items, labels, ids, guessed)

    def test_then_learn(
        self,
        items: Iterable[Item],
        labels: Iterable[Any],
        *,
        features: Iterable[Any] | None = None,
        ids: Iterable[Any] | None = None,
        top_k: int = 0,
        guessed: Sequence[bool] | None = None,
    ) -> Predictions:
        """Learn, and return what `predict` would have said of each item just before it was learned."""
        with self._lock:
            parts = learning.learn(
                self._model, self._teacher, items, labels, ids, guessed, features=features, top_k=top_k
            )
        return predictions.joined(parts) if parts else self.predict([], top_k=top_k)

    def observe(self, items: Iterable[Item], *, features: Iterable[Any] | None = None) -> None:
        """Learn from texts that have no label, from the next prediction on. The newest 20,000 are kept."""
        given = self._model.frames.read(items, features=features)[0]
        if wrong := [type(item).__name__ for item in given if not isinstance(item, _OBSERVABLE)]:
            raise BadInput(f"only texts can be learned without a label, and one item is a {wrong[0]}")
        with self._lock:
            self._own_teacher().observe(
                filter(None, (predicting.readable(self._model, item) for item in given))
            )

    def refit(self) -> None:
        """Fit the teacher now, unless it is `up_to_date`.

        `predict` does so by itself after a correction, a retraction or a new class, and once a tenth of the
        examples or of the observed texts are new. In between, only the word model learns each label.
        """
        with self._lock:
            if not self.up_to_date:
                self._own_teacher().fit()

    def take_teacher_output(self, output: TeacherOutput | None) -> None:
        """Answer with what a teacher has fitted elsewhere, in place of any earlier output."""
        with self._lock:
            self._model.take(output)

    def retract(self, ids: Iterable[Any]) -> None:
        """Subtract these examples. An id that is unknown, or no longer retained, is ignored."""
        with self._lock:
            learning.retract(self._model, self._teacher, keys_of(ids))

    def refusals(self, items: Iterable[Item], labels: Iterable[Any]) -> dict[int, str]:
        """Say by index why `learn` would refuse some of these examples. Nothing is learned."""
        # It takes no lock, so as not to wait for a prediction.
        return learning.check(self._model, self._model.frames.read(items, labels)[0], labels).refusals

    def predict(
        self,
        items: Iterable[Item],
        *,
        features: Iterable[Any] | None = None,
        top_k: int = 0,
        explain: bool = False,
    ) -> Predictions:
        """Classify each item. One that the model cannot read is an abstention, not an error."""
        given = predicting.read_items(self._model, items, features)
        with self._lock:
            return predicting.predict(self._model, given, self._fitted_student(), top_k, explain)

    def predict_proba(self, items: Iterable[Item], *, features: Iterable[Any] | None = None) -> Array:
        """Return the probabilities, with a row for each item and a column for each of `classes`, in order."""
        given = predicting.read_items(self._model, items, features)
        with self._lock:
            return predicting.probabilities(self._model, given, self._fitted_student())

    def predict_without_teacher(self, items: Iterable[Item], *, top_k: int = 0) -> Predictions:
        """Classify by the labelled examples alone, which shows what they do not cover. No encoder runs."""
        given = predicting.read_items(self._model, items, None)
        with self._lock:
            return predicting.predict(self._model, given, None, top_k)

    def evidence(self, item: Item, label: Any) -> dict[str, float]:
        """Return how much each word or feature of an item speaks for a class, or if negative against it."""
        model = self._model
        readable = predicting.readable(model, item)
        with self._lock:
            online = model.student.model if model.student else model.online
            (cleaned,) = online.cleaner.clean([readable])
            if not cleaned or label not in self.classes:
                return {}
            return online.model.evidence(cleaned, model.labels.number_of(label))

    def rules(self) -> list[str]:
        """Return the tree model as rules, one for each leaf."""
        with self._lock:
            return self._model.online.model.rules([name or "" for name in [*self._model.labels.names, None]])

    def save(self, path: str | PathLike[str]) -> None:
        """Write a file that this and every later release can `load`. It holds the retained examples."""
        with self._lock:
            model, frames = self._model, self._model.frames
            if not model.has_every_text:
                raise BadInput(
                    "this classifier lacks the text of some examples, so no later release could load it; "
                    "keep a restored classifier by its state(), and a fleet's by an export"
                )
            header = model_file.Header(
                self._options(), self.examples, self.multi_label, frames.has_text, frames.text_name, REVISION
            )
            header.encoder_fingerprint = model.encoder_fingerprint()
            model_file.write(Path(path), header, model.saved_examples(), self._observed(), self._state())

    @classmethod
    def load(cls, path: str | PathLike[str], *, relearn: bool = False, **options: Any) -> Self:
        """Read what `save` wrote. `options`, such as another `target_precision`, replace the saved ones.

        With other options, in another release, or if asked to `relearn`, it learns the saved examples again.
        """
        with model_file.reading(Path(path)) as saved:
            header = saved.header
            self = cls(**header.options | options)
            model = self._model
            max_bytes, fingerprint = model.limits.max_memory_mb * 10**6, model.encoder_fingerprint()
            unchanged = not relearn and self._options() == header.options
            if model.limits.unlabelled != 0:
                self._own_teacher().observe(saved.unlabelled(max_bytes))
            if unchanged and (state := saved.state(REVISION, fingerprint, max_bytes)) is not None:
                self.restore(state)
                slots = (slot for _, slot, *_ in model.retention.retained())
                batches = (batch[0] for batch in saved.batches(max_bytes))
                model.retention.originals.keep(slots, chain.from_iterable(batches))
                return self
            for items, labels, ids, guessed in saved.batches(max_bytes):
                self.learn(items, labels, ids=ids, guessed=guessed)
            model.frames.has_text, model.frames.text_name = header.has_text, header.text_column
            return self

    def surely_fits(self, size: int, new_classes: int) -> bool:
        """Say whether examples with this total of `sizes_of` are sure to fit in the memory that is left."""
        with self._lock:
            return self._model.online.budget.surely_fits(size, len(self._model.labels.names) + new_classes)

    def keep_originals(self, examples: Iterable[tuple[Any, Any]], unlabelled: Iterable[Item] = ()) -> None:
        """Take the ids and items of what was learned elsewhere, so that `save` and `refit` work."""
        with self._lock:
            self._model.keep_originals(examples)
            self._teacher = LocalTeacher(self._model)
            self._teacher.unlabelled.add(unlabelled)

    def state(self) -> dict[str, Array]:
        """Return all that was learned, for `numpy.savez`. The arrays are valid until the next change."""
        with self._lock:
            return self._state()

    def restore(self, state: Mapping[str, Array]) -> None:
        """Take up a `state` in a new classifier with the same settings."""
        with self._lock:
            self._model.restore(state)
            if self._teacher:
                self._teacher.mark_fitted()

    def __getstate__(self) -> _Pickled:
        with self._lock:
            model = self._model
            kept = model.retention.originals.copy()
            return model.settings, model.limits, self._state(), kept, self._observed()

    def __setstate__(self, saved: _Pickled) -> None:
        settings, limits, state, kept, observed = saved
        self._set_up(settings, limits, standalone=kept.enabled)
        if observed:
            self._own_teacher().observe(observed)
        self.restore(state)
        self._model.retention.originals = kept

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self._options().items())
        counts = f"{self.examples:,} examples, {self._model.retention.present:,} classes"
        return f"<Classifier({options}): {counts}>"

    def _state(self) -> dict[str, Array]:
        if self._teacher and not self._teacher.up_to_date:
            self._teacher.fit()
        return self._model.state()

    def _options(self) -> dict[str, Any]:
        return options_of(self._model.settings, self._model.limits)

    def _fitted_student(self) -> Student | None:
        teacher = self._teacher
        if teacher and teacher.wanted and (teacher.outdated or teacher.has_grown(_NEW_SHARE)):
            teacher.fit()
        return self._model.student

    def _own_teacher(self) -> LocalTeacher:
        if self._teacher is None or not self._model.has_every_text:
            raise BadInput(
                "this classifier lacks the text of some examples, which the teacher needs; "
                "use save and load in place of state and restore"
            )
        return self._teacher

    def _observed(self) -> list[Item]:
        return list(self._teacher.unlabelled.by_key().values()) if self._teacher else []
