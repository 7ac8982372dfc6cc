"""All that a classifier has learned. `learning` changes it, and `predicting` reads it."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from streamclf.classifier.frames import FrameReader
from streamclf.classifier.label_encoder import LabelEncoder
from streamclf.classifier.model_file import Prefixed, SavedExample
from streamclf.classifier.online_model import OnlineModel
from streamclf.classifier.teacher.output import TeacherOutput
from streamclf.classifier.teacher.student import Student
from streamclf.classifier.threshold import Threshold
from streamclf.classifier.validation import InputValidator, keys_of
from streamclf.errors import BadInput
from streamclf.examples import Item
from streamclf.features.encoder import SentenceEncoder, fingerprint_of, open_encoder
from streamclf.kernels.jit import Array
from streamclf.models import TEXT
from streamclf.settings.model import ModelSettings, TrainingSettings

# This is part of the model version. Raise it when the same examples would give another model or state.
REVISION = 12


class ModelState:
    """The word model, its classes' names, its threshold and its student. The Classifier's lock guards it."""

    def __init__(self, settings: ModelSettings, limits: TrainingSettings, keep_originals: bool) -> None:
        self.settings, self.limits = settings, limits
        self.validator = InputValidator(settings.name, settings.classes)
        # How many predictions have gone through the encoder.
        self.encoded = 0
        self.reset(keep_originals)

    def reset(self, keep_originals: bool) -> None:
        """Become a model that has learned nothing."""
        settings = self.settings
        self.online = OnlineModel(settings, self.limits, keep_originals)
        self.retention = self.online.retention
        self.labels = LabelEncoder(settings.max_classes)
        self.threshold = Threshold(settings.target_precision, self.online.model.least_confidence)
        self.frames = FrameReader(TEXT in self.validator.entry.takes)
        self.multi_label: bool | None = None  # The first example decides.
        self.after_retraction = False
        self.student: Student | None = None

    def least_confidence(self, student: Student | None) -> float:
        """Return the threshold for a student's answers or, with none, for the word model's."""
        return (student and student.threshold) or self.threshold.value

    def take(self, output: TeacherOutput | None) -> None:
        """Replace the student with one that has taken up this output of a teacher."""
        self.student = None
        if output and self.retention.present:
            numbers = self.labels.numbers_of(output.names, self.retention.class_counts)
            self.student = Student(output, numbers, self.online, bool(self.multi_label))

    def encoder(self) -> SentenceEncoder | None:
        settings = self.settings
        return open_encoder(settings.encoder, settings.encoder_fingerprint) if settings.encoder else None

    def encoder_fingerprint(self) -> str | None:
        return fingerprint_of(self.settings.encoder, self.settings.encoder_fingerprint)

    def encode(self, texts: list[str]) -> Array:
        """Encode texts for a second opinion, and count them."""
        encoder = self.encoder()
        assert encoder is not None
        self.encoded += len(texts)
        return encoder.encode(texts)

    @property
    def has_every_text(self) -> bool:
        return len(self.retention.originals) >= len(self.retention)

    def keep_originals(self, examples: Iterable[tuple[Any, Any]]) -> None:
        """Keep the items of those of these ids that are retained, as far as the memory budget allows."""
        retention, kept = self.retention, self.retention.originals
        kept.enabled = True
        for id_, item in examples:
            (key,) = keys_of([id_])
            slot = retention.labelled.get(key, retention.guesses.get(key))
            if slot is not None and kept.nbytes < self.online.model.max_bytes:
                kept.keep([slot], [item])

    def examples(self) -> Iterator[tuple[Item, list[str], bool]]:
        """Yield each retained item with its classes' names, and whether those are guesses."""
        names, kept = self.labels.names, self.retention.originals
        for _, slot, classes, guessed in self.retention.retained():
            yield kept.item(slot), [str(names[n]) for n in classes], guessed

    def saved_examples(self) -> Iterator[SavedExample]:
        labels, kept = self.labels.label_array, self.retention.originals
        for key, slot, classes, guessed in self.retention.retained():
            label = [labels[n] for n in classes] if self.multi_label else labels[classes[0]]
            yield SavedExample(kept.encoded(slot), label, key, guessed)

    def state(self) -> dict[str, Array]:
        labels = self.labels.label_array[:-1].tolist()
        header = json.dumps([self._identity(), labels, self.multi_label, self.after_retraction])
        state = {"header": np.frombuffer(header.encode(), np.uint8)}
        for prefix, part in self._parts().items():
            state |= {prefix + name: array for name, array in part.state().items()}
        return state

    def restore(self, state: Mapping[str, Array]) -> None:
        if self.multi_label is not None:
            raise BadInput("only a classifier that has learned nothing can be restored")
        if "header" not in state:
            raise BadInput("this is not a classifier's state")
        identity, names, *flags = json.loads(state["header"].tobytes())
        if changed := [name for name, value in self._identity().items() if identity.get(name) != value]:
            raise BadInput(f"the state was saved with another {' and '.join(changed)}")
        for prefix, part in self._parts().items():
            part.restore(Prefixed(state, prefix))
        self.labels = LabelEncoder(self.settings.max_classes, names)
        self.multi_label, self.after_retraction = flags
        if student := Prefixed(state, "student."):
            self.student = Student.restored(student, self.online, bool(self.multi_label))

    def _identity(self) -> dict[str, Any]:
        settings = self.settings.model_dump(mode="json") | self.limits.model_dump(mode="json")
        settings["model"], settings["encoder"] = settings.pop("name"), self.encoder_fingerprint()
        del settings["encoder_fingerprint"]
        return settings | {"revision": REVISION}

    def _parts(self) -> dict[str, Any]:
        parts = {"": self.online, "threshold.": self.threshold, "frames.": self.frames}
        return parts | ({"student.": self.student} if self.student else {})
