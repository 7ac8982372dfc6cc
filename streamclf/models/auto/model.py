"""The default model, put together."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple, cast

import numpy as np
from numpy import float32

from streamclf.examples import Item
from streamclf.features.text import KIND_BITS, WORD, Bags, packed, spelled, tokenize
from streamclf.features.vocabulary import UNKNOWN
from streamclf.kernels.arrays import zeros
from streamclf.kernels.jit import Array, inlined, integer, lean_kernel
from streamclf.kernels.simd import LANES
from streamclf.models.auto import margin as margins
from streamclf.models.auto.margin import Margin, empty_margin, enrol, retire, train, withdraw
from streamclf.models.auto.members import (
    BAYES,
    COMPLEMENT,
    CONSTANT,
    MEMBERS,
    PRIOR,
    ROCCHIO,
    Recipe,
    class_terms,
    fold,
    score_members,
)
from streamclf.models.auto.records import record_bags
from streamclf.models.auto.stacking import (
    USUAL_LEAD,
    Stack,
    adjust,
    blend,
    first_stack,
    in_burst,
    is_sampled,
    note_lead,
)
from streamclf.models.auto.texts import WEIGHTS_BY_KIND, believe
from streamclf.models.linear.counts import (
    EXAMPLES,
    SERIAL,
    SLOTS,
    WIDTH,
    Batch,
    Counts,
    insert,
    remove,
    shortage,
    taught,
)
from streamclf.models.linear.model import LinearModel
from streamclf.models.linear.scoring import EQUAL_WEIGHTS, UNIT, familiarity, lead_of, squash, to_unit_length
from streamclf.models.naive_bayes import smoothing
from streamclf.models.protocol import Beliefs, Lesson
from streamclf.models.stored.entries import joined
from streamclf.settings.model import ModelSettings

# How many retained examples the margin learner visits for each new one, and for one in a burst.
_REHEARSALS, _REHEARSALS_IN_BURST = 4, 8
_NO_BELIEFS = Beliefs(np.zeros((0, 0), float32), np.zeros(0, float32))


class _Workspace(NamedTuple):
    scores: Array  # float32 (members, classes)
    terms: Array  # float32 (members, classes)
    probabilities: Array  # float32 by class
    newton: Array  # float64 (2, members)


class Auto(LinearModel):
    """Four linear members share one table of sums, and a learned mix of their scores gives probabilities.

    See `members` for the scores, `margin` for the one member that is not a function of the sums alone,
    and `stacking` for the mix. To predict, the mix is folded into one weight for each token and class.
    """

    planes = 1
    tf_idf = True
    least_confidence = 0.5

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.alpha = float32(smoothing(settings, 0.005) * UNIT)
        self.margin = empty_margin(settings.max_classes)
        self.stack = first_stack(multi_label=False)
        scores, terms = zeros((2, MEMBERS, (settings.max_classes // LANES + 2) * LANES), float32)
        self._work = _Workspace(
            scores, terms, np.zeros(settings.max_classes, float32), np.zeros((2, MEMBERS))
        )
        self._recipe = Recipe(self.alpha, self.stack.mix, np.zeros(0, float32))

    def bags(self, items: Sequence[Item]) -> Bags:
        parts = [_bags_of_one_kind(list(run)) for _, run in groupby(items, type)]
        return parts[0] if len(parts) == 1 else joined(parts)

    def spelled(self, item: Item) -> list[str]:
        if isinstance(item, str):
            return spelled(item, detail=True)[1]
        names = [f"{name}={value}" if isinstance(value, str) else name for name, value in item.items()]
        return [names[source] for source in record_bags([item])[1].tolist()]

    def usual_lead(self) -> float:
        return float(self.stack.averages[USUAL_LEAD])

    def predict(self, items: Sequence[Item]) -> Beliefs:
        try:
            texts = packed(cast(Sequence[str], items), detail=True)
        except TypeError:  # there are records among them
            return super().predict(items)
        terms = self.terms()
        return believe(texts, self.counts, self.folded, terms, self._recipe)

    def learn(self, lesson: Lesson) -> None:
        self._learn(lesson, _NO_BELIEFS)

    def test_then_learn(self, lesson: Lesson) -> Beliefs:
        size, width = len(lesson.slots), max(self.counts.tally[WIDTH], lesson.classes.max() + 1)
        beliefs = Beliefs(np.zeros((size, width), float32), np.empty(size, float32))
        self._learn(lesson, beliefs)
        return beliefs

    def forget(self, slots: Array) -> None:
        _withdraw(self.margin, self.counts, slots, self.multi_label, self._work.scores[0])
        super().forget(slots)

    def class_terms(self) -> tuple[Array, Array]:
        _class_terms(self.counts, self.alpha, self._work.terms)
        width = len(self.members)
        terms = self._work.terms[:, : (width + 7) & -8] * self.stack.mix.astype(float32)[:, None]
        self._recipe = Recipe(self.alpha, self.stack.mix, terms[ROCCHIO])  # `fold` is faster on whole vectors
        terms = terms[:, :width]
        return terms[PRIOR] + self.stack.mix[CONSTANT], terms[BAYES] + terms[COMPLEMENT]

    def fold(self, rows: Array) -> None:
        fold(self.counts.cells, rows, self._recipe, self.folded)

    def state(self) -> dict[str, Array]:
        parts = self.margin._asdict() | self.stack._asdict()
        return super().state() | parts | {"multi_label": np.array([self.multi_label])}

    def restore(self, state: Mapping[str, Array]) -> None:
        super().restore(state)
        self.margin = Margin(*(np.array(state[name]) for name in Margin._fields))
        self.stack = Stack(*(np.array(state[name]) for name in Stack._fields))
        self.multi_label = bool(state["multi_label"][0])

    def _learn(self, lesson: Lesson, beliefs: Beliefs) -> None:
        if lesson.multi_label and not self.multi_label:  # on the first lesson only
            self.multi_label, self.stack = True, first_stack(multi_label=True)
        if len(self.margin.ring) < self.counts.tally.item(SLOTS) + len(lesson.slots):
            self.margin = margins.with_room(self.margin, int(lesson.slots.max()) + 1)
        rest = self.margin, self.stack, self._work, lesson.corrections, self.alpha, self.multi_label, beliefs
        self.counts = taught(self.counts, lesson, self.bags(lesson.items), _learn_from, *rest)
        self._terms = None


def _bags_of_one_kind(items: list[Any]) -> Bags:
    is_text = isinstance(items[0], str)
    bags = tokenize(items, detail=True) if is_text else record_bags(items)[0]
    to_unit_length(bags, WEIGHTS_BY_KIND if is_text else EQUAL_WEIGHTS, is_text)
    return bags


@lean_kernel
def _learn_from(
    counts: Counts,
    batch: Batch,
    first: int,
    margin: Margin,
    stack: Stack,
    work: _Workspace,
    corrections: Array,
    alpha: Any,
    multi_label: bool,
    beliefs: Beliefs,
) -> tuple[int, int]:
    for i in range(first, len(batch.slots)):
        short = shortage(counts, batch, i)
        if short:
            return i, short
        slot, labels, serial = integer(batch.slots[i]), batch.classes[i], counts.tally[SERIAL]
        start, end = batch.bags.bounds[i], batch.bags.bounds[i + 1]
        share = counts.members[labels[0]] / (counts.tally[EXAMPLES] + 1) if labels[0] >= 0 else 1.0
        burst = in_burst(stack, labels[0], share, serial)
        fair = is_sampled(serial) and not corrections[i]
        for label in labels:
            fair &= label < 0 or counts.members[label] > 0

        # 1. Test, if the mix or the caller wants to know.
        wanted = len(beliefs.familiarity) > 0
        if fair or wanted:
            rows = batch.rows[start:end]
            probabilities = (beliefs.probabilities[i] if wanted else work.probabilities)[
                : counts.tally[WIDTH]
            ]
            score_members(counts, rows, batch.bags.counts[start:end], alpha, work.terms, work.scores)
            blend(stack, work.scores, counts.members, probabilities)
            known, lead = _known_share(counts, rows, batch.bags.hashes[start:end]), lead_of(probabilities)
            squash(probabilities, multi_label)
            if wanted:
                beliefs.familiarity[i] = familiarity(known, lead, stack.averages[USUAL_LEAD])

            # 2. Learn the mix.
            if fair and known and lead and not multi_label:
                note_lead(stack, lead)
            if fair and known and not burst:
                adjust(stack, work.scores, probabilities, labels, work.newton)

        # 3. Teach the members.
        if corrections[i]:
            withdraw(margin, counts, slot, multi_label, work.scores[0])
        else:
            retire(margin, counts, slot)
        remove(counts, slot)
        insert(counts, batch, i)
        enrol(margin, counts, slot)
        rehearsals = _REHEARSALS_IN_BURST if burst else _REHEARSALS
        train(margin, counts, slot, rehearsals, serial, multi_label, work.scores)
    return len(batch.slots), 0


@inlined
def _known_share(counts: Counts, rows: Array, hashes: Array) -> Any:
    known = words = float32(0)
    for j in range(len(rows)):
        if hashes[j] & KIND_BITS == WORD:
            idf = counts.scratch.rarities[j]
            words += idf
            known += idf if rows[j] != UNKNOWN else float32(0)
    return known / words if known else float32(0)


@lean_kernel
def _withdraw(margin: Margin, counts: Counts, slots: Array, multi_label: bool, changes: Array) -> None:
    for slot in slots:
        withdraw(margin, counts, integer(slot), multi_label, changes)


@lean_kernel
def _class_terms(counts: Counts, alpha: Any, terms: Array) -> None:
    class_terms(counts, alpha, terms)
