"""The default model, put together."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple, cast

import numpy as np
from numpy import float32

from streamclf.examples import Item
from streamclf.features.text import KIND_BITS, WORD, Bags, pack_texts, spelled, tokenize
from streamclf.features.vocabulary import UNKNOWN
from streamclf.kernels.arrays import zeros
from streamclf.kernels.jit import Array, inlined, integer, lean_kernel
from streamclf.kernels.simd import SIMD_WIDTH
from streamclf.models.auto import svm as svms
from streamclf.models.auto.learners import (
    BAYES,
    COMPLEMENT,
    CONSTANT,
    N_LEARNERS,
    PRIOR,
    ROCCHIO,
    MixParameters,
    class_terms,
    materialize,
    score_learners,
)
from streamclf.models.auto.records import record_bags
from streamclf.models.auto.stacking import (
    MEAN_MARGIN,
    Stacker,
    in_burst,
    initial_stacker,
    is_sampled,
    mix_scores,
    newton_step,
    update_mean_margin,
)
from streamclf.models.auto.svm import (
    OnlineSVM,
    add_example,
    detach_example,
    empty_svm,
    train,
    unlearn_example,
)
from streamclf.models.auto.texts import WEIGHTS_BY_KIND, predict_texts
from streamclf.models.linear.counts import (
    EXAMPLES,
    N_CLASSES,
    SERIAL,
    SLOTS,
    Changes,
    Counts,
    fit_batch,
    insert,
    remove,
    shortage,
)
from streamclf.models.linear.model import LinearModel
from streamclf.models.linear.scoring import (
    EQUAL_WEIGHTS,
    UNIT,
    familiarity,
    logit_margin,
    to_probabilities,
    to_unit_length,
)
from streamclf.models.naive_bayes import smoothing
from streamclf.models.protocol import ModelOutput, TrainBatch
from streamclf.models.stored.entries import joined
from streamclf.settings.model import ModelSettings

# How many retained examples the margin learner visits for each new one, and for one in a burst.
_REHEARSALS, _REHEARSALS_IN_BURST = 4, 8
_NO_OUTPUT = ModelOutput(np.zeros((0, 0), float32), np.zeros(0, float32))


class _Workspace(NamedTuple):
    scores: Array  # float32 (members, classes)
    terms: Array  # float32 (members, classes)
    probabilities: Array  # float32 by class
    newton: Array  # float64 (2, members)


class Auto(LinearModel):
    """Four linear members share one table of sums, and a learned mix of their scores gives probabilities.

    See `learners` for the scores, `svm` for the one member that is not a function of the sums alone,
    and `stacking` for the mix. To predict, the mix is folded into one weight for each token and class.
    """

    planes = 1
    tf_idf = True
    least_confidence = 0.5

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.alpha = float32(smoothing(settings, 0.005) * UNIT)
        self.svm = empty_svm(settings.max_classes)
        self.stacker = initial_stacker(multi_label=False)
        scores, terms = zeros((2, N_LEARNERS, (settings.max_classes // SIMD_WIDTH + 2) * SIMD_WIDTH), float32)
        self._work = _Workspace(
            scores, terms, np.zeros(settings.max_classes, float32), np.zeros((2, N_LEARNERS))
        )
        self._mix_parameters = MixParameters(self.alpha, self.stacker.mix, np.zeros(0, float32))

    def bags(self, items: Sequence[Item]) -> Bags:
        parts = [_bags_of_one_kind(list(run)) for _, run in groupby(items, type)]
        return parts[0] if len(parts) == 1 else joined(parts)

    def spelled(self, item: Item) -> list[str]:
        if isinstance(item, str):
            return spelled(item, detail=True)[1]
        names = [f"{name}={value}" if isinstance(value, str) else name for name, value in item.items()]
        return [names[source] for source in record_bags([item])[1].tolist()]

    def mean_margin(self) -> float:
        return float(self.stacker.averages[MEAN_MARGIN])

    def predict_proba(self, items: Sequence[Item]) -> ModelOutput:
        try:
            texts = pack_texts(cast(Sequence[str], items), detail=True)
        except TypeError:  # there are records among them
            return super().predict_proba(items)
        terms = self.terms()
        return predict_texts(texts, self.counts, self.cache, terms, self._mix_parameters)

    def partial_fit(self, batch: TrainBatch) -> None:
        self._learn(batch, _NO_OUTPUT)

    def test_then_learn(self, batch: TrainBatch) -> ModelOutput:
        size, n_classes = len(batch.slots), max(self.counts.counters[N_CLASSES], batch.classes.max() + 1)
        output = ModelOutput(np.zeros((size, n_classes), float32), np.empty(size, float32))
        self._learn(batch, output)
        return output

    def unlearn(self, slots: Array) -> None:
        _unlearn_examples(self.svm, self.counts, slots, self.multi_label, self._work.scores[0])
        super().unlearn(slots)

    def class_terms(self) -> tuple[Array, Array]:
        _class_terms(self.counts, self.alpha, self._work.terms)
        n_classes = len(self.class_counts)
        terms = self._work.terms[:, : (n_classes + 7) & -8] * self.stacker.mix.astype(float32)[:, None]
        self._mix_parameters = MixParameters(
            self.alpha, self.stacker.mix, terms[ROCCHIO]
        )  # `materialize` is faster on whole vectors
        terms = terms[:, :n_classes]
        return terms[PRIOR] + self.stacker.mix[CONSTANT], terms[BAYES] + terms[COMPLEMENT]

    def materialize(self, rows: Array) -> None:
        materialize(self.counts.cells, rows, self._mix_parameters, self.cache)

    def state(self) -> dict[str, Array]:
        parts = self.svm._asdict() | self.stacker._asdict()
        return super().state() | parts | {"multi_label": np.array([self.multi_label])}

    def restore(self, state: Mapping[str, Array]) -> None:
        super().restore(state)
        self.svm = OnlineSVM(*(np.array(state[name]) for name in OnlineSVM._fields))
        self.stacker = Stacker(*(np.array(state[name]) for name in Stacker._fields))
        self.multi_label = bool(state["multi_label"][0])

    def _learn(self, batch: TrainBatch, output: ModelOutput) -> None:
        if batch.multi_label and not self.multi_label:  # on the first lesson only
            self.multi_label, self.stacker = True, initial_stacker(multi_label=True)
        if len(self.svm.ring) < self.counts.counters.item(SLOTS) + len(batch.slots):
            self.svm = svms.reserve(self.svm, int(batch.slots.max()) + 1)
        rest = self.svm, self.stacker, self._work, batch.corrections, self.alpha, self.multi_label, output
        self.counts = fit_batch(self.counts, batch, self.bags(batch.items), _learn_from, *rest)
        self._terms = None


def _bags_of_one_kind(items: list[Any]) -> Bags:
    is_text = isinstance(items[0], str)
    bags = tokenize(items, detail=True) if is_text else record_bags(items)[0]
    to_unit_length(bags, WEIGHTS_BY_KIND if is_text else EQUAL_WEIGHTS, is_text)
    return bags


@lean_kernel
def _learn_from(
    counts: Counts,
    changes: Changes,
    first: int,
    svm: OnlineSVM,
    stacker: Stacker,
    work: _Workspace,
    corrections: Array,
    alpha: Any,
    multi_label: bool,
    output: ModelOutput,
) -> tuple[int, int]:
    for i in range(first, len(changes.slots)):
        short = shortage(counts, changes, i)
        if short:
            return i, short
        slot, labels, serial = integer(changes.slots[i]), changes.classes[i], counts.counters[SERIAL]
        start, end = changes.bags.indptr[i], changes.bags.indptr[i + 1]
        share = counts.class_counts[labels[0]] / (counts.counters[EXAMPLES] + 1) if labels[0] >= 0 else 1.0
        burst = in_burst(stacker, labels[0], share, serial)
        is_evidence = is_sampled(serial) and not corrections[i]
        for label in labels:
            is_evidence &= label < 0 or counts.class_counts[label] > 0

        # 1. Test, if the mix or the caller wants to know.
        wanted = len(output.familiarity) > 0
        if is_evidence or wanted:
            rows = changes.rows[start:end]
            probabilities = (output.probabilities[i] if wanted else work.probabilities)[
                : counts.counters[N_CLASSES]
            ]
            score_learners(counts, rows, changes.bags.data[start:end], alpha, work.terms, work.scores)
            mix_scores(stacker, work.scores, counts.class_counts, probabilities)
            known, margin = (
                _known_share(counts, rows, changes.bags.indices[start:end]),
                logit_margin(probabilities),
            )
            to_probabilities(probabilities, multi_label)
            if wanted:
                output.familiarity[i] = familiarity(known, margin, stacker.averages[MEAN_MARGIN])

            # 2. Learn the mix.
            if is_evidence and known and margin and not multi_label:
                update_mean_margin(stacker, margin)
            if is_evidence and known and not burst:
                newton_step(stacker, work.scores, probabilities, labels, work.newton)

        # 3. Teach the members.
        if corrections[i]:
            unlearn_example(svm, counts, slot, multi_label, work.scores[0])
        else:
            detach_example(svm, counts, slot)
        remove(counts, slot)
        insert(counts, changes, i)
        add_example(svm, counts, slot)
        rehearsals = _REHEARSALS_IN_BURST if burst else _REHEARSALS
        train(svm, counts, slot, rehearsals, serial, multi_label, work.scores)
    return len(changes.slots), 0


@inlined
def _known_share(counts: Counts, rows: Array, hashes: Array) -> Any:
    known = words = float32(0)
    for j in range(len(rows)):
        if hashes[j] & KIND_BITS == WORD:
            idf = counts.scratch.idfs[j]
            words += idf
            known += idf if rows[j] != UNKNOWN else float32(0)
    return known / words if known else float32(0)


@lean_kernel
def _unlearn_examples(
    svm: OnlineSVM, counts: Counts, slots: Array, multi_label: bool, changes: Array
) -> None:
    for slot in slots:
        unlearn_example(svm, counts, integer(slot), multi_label, changes)


@lean_kernel
def _class_terms(counts: Counts, alpha: Any, terms: Array) -> None:
    class_terms(counts, alpha, terms)
