"""The one learning path of the library, `evaluate` and the worker."""

from collections.abc import Iterable, Sequence
from typing import Any

from streamclf.classifier.budget import sizes_of
from streamclf.classifier.frames import single_column
from streamclf.classifier.model_state import ModelState
from streamclf.classifier.predicting import answers, predict
from streamclf.classifier.predictions import Predictions
from streamclf.classifier.retention import Admission, Examples
from streamclf.classifier.teacher.local import LocalTeacher
from streamclf.classifier.validation import CheckedBatch, keys_of
from streamclf.errors import BadInput
from streamclf.examples import Item
from streamclf.models.protocol import TrainBatch

# While examples are tested, the teacher is fitted again once this share of them is new.
_NEW_SHARE = 1 / 3
# With a teacher, up to this share of the examples is tested at once, and at most so many.
_STEP_SHARE, _LARGEST_STEP = 0.02, 256


def check(model: ModelState, items: list[Any], labels: Iterable[Any]) -> CheckedBatch:
    """Find the examples that cannot be learned. It reads only what the GIL keeps whole, so needs no lock."""
    checked = model.validator.check(items, single_column(labels, "labels"), model.multi_label)
    if over := model.labels.over_limit(checked.labels, model.retention.class_counts):
        rows = [i for i in range(len(checked.items) + len(checked.refusals)) if i not in checked.refusals]
        refusals = checked.refusals | {rows[i]: _class_limit(model) for i in over}
        return checked._replace(refusals=dict(sorted(refusals.items())))
    return checked


def learn(
    model: ModelState,
    teacher: LocalTeacher | None,
    items: Any,
    labels: Any,
    ids: Any = None,
    guessed: Any = None,
    *,
    features: Any = None,
    top_k: Any = None,
) -> list[Predictions]:
    """Check everything, and then learn it. With a `top_k`, return the answers from just before."""
    items, text_name = model.frames.read(items, labels, features)
    items, labels, refusals, multi_label = check(model, items, labels)
    if refusals:
        raise BadInput("example {}: {}".format(*min(refusals.items())))
    keys = [None] * len(items) if ids is None else keys_of(ids)
    guessed = [False] * len(items) if guessed is None else list(map(bool, single_column(guessed, "guessed")))
    for column, name in ((keys, "ids"), (guessed, "values of guessed")):
        if len(column) != len(items):
            raise BadInput(f"there are {len(items)} items but {len(column)} {name}")
    model.multi_label, results = multi_label, []
    model.frames.remember(items, text_name)
    # Empty classes lose their numbers at points that only the sequence decides: after a retraction, and
    # at the limit. Near the limit, examples therefore go one at a time.
    has_room, start = model.labels.has_room(labels), 0
    teacher = teacher if teacher and teacher.wanted else None
    while start < len(items):
        rows, tested = slice(start, len(items) if has_room else start + 1), top_k
        if top_k is not None and (teacher or model.student):
            if teacher and teacher.has_grown(_NEW_SHARE):
                teacher.fit()
            step = min(int(len(model.retention) * _STEP_SHARE) + 1, _LARGEST_STEP)
            rows, tested = slice(start, min(rows.stop, start + step)), None
            results.append(predict(model, items[rows], model.student, top_k))
        if model.after_retraction or not (has_room or model.labels.has_room(labels[rows])):
            _drop_empty_classes(model)
        classes = model.labels.encode(labels[rows])
        examples = Examples(keys[rows], classes, guessed[rows], sizes_of(items[rows]))
        if teacher:
            teacher.note(examples)
        results += _learn_in_pieces(model, items[rows], examples, tested)
        if model.student and not model.student.learn(items[rows], examples, len(model.labels.names)):
            model.student = None
        start = rows.stop
    return results


def learn_or_refuse(
    model: ModelState, teacher: LocalTeacher | None, items: Any, labels: Any, ids: Any, guessed: Any
) -> dict[int, str]:
    (items, text_name), labels = model.frames.read(items, labels), single_column(labels, "labels")
    guessed = [False] * len(items) if guessed is None else single_column(guessed, "guessed")
    columns = items, labels, single_column(ids, "ids"), guessed
    model.frames.text_name = model.frames.text_name or text_name
    refusals = check(model, items, labels).refusals
    if _class_limit(model) not in refusals.values():
        learn(model, teacher, *([row for i, row in enumerate(rows) if i not in refusals] for rows in columns))
        return refusals
    refusals = {}
    for i, (item, label, id_, is_guess) in enumerate(zip(*columns, strict=True)):
        if reasons := check(model, [item], [label]).refusals:
            refusals[i] = reasons[0]
        else:
            learn(model, teacher, [item], [label], [id_], [is_guess])
    return refusals


def retract(model: ModelState, teacher: LocalTeacher | None, keys: Sequence[Any]) -> None:
    if model.online.unlearn(keys):
        if model.student:
            model.student.unlearn(keys)
        if teacher:
            teacher.outdated = True
        model.after_retraction = True
        if not model.retention:
            model.reset(model.retention.originals.enabled)


def _class_limit(model: ModelState) -> str:
    return f"a new class would pass the limit of {model.settings.max_classes:,} (model.max_classes)"


def _learn_in_pieces(
    model: ModelState, items: list[Item], examples: Examples, top_k: int | None
) -> list[Predictions]:
    results, answered, n_classes = [], top_k is not None, len(model.labels.names)
    for piece in model.online.admit(items, examples, n_classes, bool(model.multi_label), answered):
        if isinstance(piece, int):
            results += [] if top_k is None else [predict(model, [items[piece]], None, top_k)]
        elif answered or model.threshold.target is not None:
            results += _test_then_learn(model, *piece, top_k)
        else:
            model.online.model.partial_fit(piece[0])
    return results


def _test_then_learn(
    model: ModelState, batch: TrainBatch, admission: Admission, top_k: int | None
) -> list[Predictions]:
    """Test, learn and move the threshold. With a `top_k`, return the answers."""
    output = model.online.model.test_then_learn(batch)
    thresholds = model.threshold.record(batch, output)
    if top_k is None:
        return []
    result = answers(model, output, admission.present, thresholds, admission.unverified, top_k)
    for top, n_classes in zip(result.top or (), admission.present, strict=False):
        del top[n_classes:]  # These classes were yet to come.
    return [result]


def _drop_empty_classes(model: ModelState) -> None:
    model.after_retraction = False
    if model.labels.drop_empty(model.retention.class_counts):
        model.online.drop_empty_classes()
        # Its classes have the old numbers.
        model.student = None
