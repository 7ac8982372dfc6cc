"""A sample of what the model has learned, read back from the log, since the model keeps no text."""

from collections import defaultdict, deque

from streamclf.examples import Label, names_of
from streamclf.features.cleaning.markup import opening
from streamclf.ids import id_hash
from streamclf.training.log import TrainingLog
from streamclf.training.replica import Replica

_OFFSETS_READ_BACK = 50_000
_TEXTS_A_CLASS = 300
_TEXTS = 20_000


def recent_texts(log: TrainingLog, replica: Replica, chars: int) -> list[tuple[str, Label]]:
    """Return each class's newest examples, oldest first and cut to `chars`. It blocks."""
    by_class: dict[str, deque[tuple[int, str, Label]]] = defaultdict(lambda: deque(maxlen=_TEXTS_A_CLASS))
    end = replica.state.position
    for record, example in log.examples(max(0, end - _OFFSETS_READ_BACK), end):
        if example is None or not example.text:
            continue
        entry = replica.state.labels.get(id_hash(example.id), example.key)
        replica.state.edits.rename(example, record.offset)
        if (label := example.label) and entry and entry.text_offset == record.offset and entry.label:
            by_class[names_of(label)[0]].append((record.offset, opening(example.text, chars), label))
    share = _TEXTS // max(1, len(by_class)) or 1
    kept = sorted(entry for entries in by_class.values() for entry in list(entries)[-share:])
    return [(text, label) for _, text, label in kept]
