"""The default model, put together."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy import float32

from streamclf.examples import Item
from streamclf.features.bags import Bags
from streamclf.features.text import pack_texts
from streamclf.features.tfidf import UNIT, known_share
from streamclf.kernels.arrays import flatten, unflatten, zeros
from streamclf.kernels.jit import Array, integer, lean_kernel
from streamclf.kernels.numba_internals import SIMD_WIDTH, FixedTypes
from streamclf.models.auto import svm as svms
from streamclf.models.auto.calibration import calibrate, calibrate_rows, update_calibration
from streamclf.models.auto.field_selection import SelectedFeatures, apply_exclusions, has_metadata
from streamclf.models.auto.learners import (
    N_LEARNERS,
    MixParameters,
    materialize,
    mix_class_terms,
    score_learners,
)
from streamclf.models.auto.stacking import (
    Stacker,
    in_burst,
    initial_stacker,
    is_sampled,
    mix_scores,
    newton_step,
    typical_of,
    update_typical,
)
from streamclf.models.auto.svm import (
    OnlineSVM,
    add_example,
    detach_example,
    empty_svm,
    train,
    unlearn_example,
)
from streamclf.models.auto.texts import predict_texts
from streamclf.models.linear.counts import Counts, changed, replace, shortage
from streamclf.models.linear.model import LinearModel
from streamclf.models.linear.scoring import Typical, familiarity, logit_margin, to_probabilities
from streamclf.models.naive_bayes import smoothing
from streamclf.models.protocol import MemoryUse, ModelOutput, TrainBatch
from streamclf.models.store import N_CLASSES, N_EXAMPLES, N_SEEN, N_SLOTS, Changes
from streamclf.settings.model import ModelSettings

# The SVM visits this many retained examples for each new one, and the second number in a burst.
_REHEARSALS, _REHEARSALS_IN_BURST = 4, 8
_NO_OUTPUT = ModelOutput(np.zeros((0, 0), float32), np.zeros(0, float32))
_typical_of = FixedTypes(typical_of)


class _Workspace(NamedTuple):
    scores: Array  # float32 (learners, classes)
    terms: Array  # float32 (learners, classes)
    probabilities: Array  # float32 by class
    newton: Array  # float64 (2, learners)


class Auto(LinearModel):
    """Four linear learners share one table of sums, and a learned mix of their scores gives probabilities.

    See `learners` for the scores, `svm` for the one learner that is not a function of the sums alone,
    and `stacking` for the mix. To predict, the mix becomes one weight for each token and class.
    """

    extractor: SelectedFeatures
    value_type = np.uint16
    slot_bytes = svms.SLOT_BYTES
    tf_idf = True
    least_confidence = 0.5

    def __init__(self, settings: ModelSettings, max_bytes: int) -> None:
        super().__init__(settings, max_bytes)
        self.extractor = SelectedFeatures(max_bytes)
        self.alpha = float32(smoothing(settings, 0.005) * UNIT)
        self.svm = empty_svm(settings.max_classes)
        self.stacker = initial_stacker(multi_label=False)
        scores, terms = zeros((2, N_LEARNERS, (settings.max_classes // SIMD_WIDTH + 2) * SIMD_WIDTH), float32)
        self._work = _Workspace(
            scores, terms, np.zeros(settings.max_classes, float32), np.zeros((2, N_LEARNERS))
        )
        self._mix_parameters = MixParameters(self.alpha, self.stacker.mix, np.zeros(0, float32))

    def typical(self) -> Typical:
        return _typical_of(self.stacker, self.class_counts)

    def predict_proba(self, items: Sequence[Item]) -> ModelOutput:
        line = self.stacker.calibration.line
        try:
            texts = pack_texts(cast(Sequence[str], items), detail=True)
        except TypeError:  # Some have features.
            output = super().predict_proba(items)
            if not self.multi_label:
                calibrate_rows(line, output.probabilities)
                apply_exclusions(self.extractor.exclusions, items, output.probabilities)
            return output
        terms = self.terms()
        return predict_texts(texts, self.counts, self.cache, terms, self._mix_parameters, line)

    def partial_fit(self, batch: TrainBatch) -> None:
        self._learn(batch, _NO_OUTPUT)

    def test_then_learn(self, batch: TrainBatch) -> ModelOutput:
        size, n_classes = len(batch.slots), max(self.store.counters[N_CLASSES], batch.classes.max() + 1)
        output = ModelOutput(np.zeros((size, n_classes), float32), np.empty(size, float32))
        if batch.multi_label or not has_metadata(batch.items):
            self._learn(batch, output)
            return output
        start = 0
        while start < size:
            stop, exclusions = start + self.extractor.until_test, self.extractor.exclusions
            part, answers = batch.part(start, stop), ModelOutput._make(rows[start:stop] for rows in output)
            self._learn(part, answers)
            apply_exclusions(exclusions, part.items, answers.probabilities)
            start = stop
        return output

    def unlearn(self, slots: Array) -> None:
        _unlearn_examples(self.svm, self.counts, slots, self.multi_label, self._work.scores[0])
        self.extractor.remove(slots)
        super().unlearn(slots)

    def evict(self, slots: Array) -> None:
        _detach_examples(self.svm, self.counts, slots)
        self.extractor.remove(slots)
        super().evict(slots)

    def bags_to_learn(self, batch: TrainBatch) -> Bags:
        return self.extractor.transform_and_learn(batch)

    def memory_use(self, n_classes: int) -> MemoryUse:
        use = super().memory_use(n_classes)
        return use._replace(live=use.live + self.extractor.nbytes)

    def drop_empty_classes(self) -> None:
        svms.clear_empty_classes(self.svm, self.counts)
        self.extractor.drop_empty_classes(self.class_counts)
        super().drop_empty_classes()

    def class_terms(self) -> tuple[Array, Array]:
        n_classes, mix = len(self.class_counts), self.stacker.mix
        # The width is rounded up, since `materialize` is faster on whole vectors.
        mixed = np.zeros((3, (n_classes + 7) & -8), float32)
        mix_class_terms(self.counts, self.alpha, mix, self._work.terms, mixed)
        self._mix_parameters = MixParameters(self.alpha, mix, mixed[2])
        return mixed[0, :n_classes], mixed[1, :n_classes]

    def materialize(self, rows: Array) -> None:
        materialize(self.counts.cells, rows, self._mix_parameters, self.cache)

    def state(self) -> dict[str, Array]:
        parts = flatten(svm=self.svm, stacker=self.stacker, multi_label=np.array(self.multi_label))
        return super().state() | parts | self.extractor.state()

    def restore(self, state: Mapping[str, Array]) -> None:
        super().restore(state)
        self.extractor.restore(state)
        self.svm, self.stacker = unflatten(self.svm, state, "svm"), unflatten(self.stacker, state, "stacker")
        self.multi_label = bool(state["multi_label"])

    def _learn(self, batch: TrainBatch, output: ModelOutput) -> None:
        if batch.multi_label and not self.multi_label:  # on the first batch only
            self.multi_label, self.stacker = True, initial_stacker(multi_label=True)
        if len(self.svm.ring) < self.store.counters.item(N_SLOTS) + len(batch.slots):
            self.svm = svms.reserve(self.svm, int(batch.slots.max()) + 1)
        flags = batch.corrections, batch.guessed
        rest = self.svm, self.stacker, self._work, flags, self.alpha, self.multi_label, output
        self.counts, self._terms = changed(self.counts, self.changes_for(batch), _learn_from, *rest), None


@FixedTypes
@lean_kernel
def _learn_from(
    counts: Counts,
    changes: Changes,
    first: int,
    svm: OnlineSVM,
    stacker: Stacker,
    work: _Workspace,
    flags: tuple[Array, Array],
    alpha: Any,
    multi_label: bool,
    output: ModelOutput,
) -> tuple[int, int]:
    store, (corrections, guessed) = counts.store, flags
    for i in range(first, len(changes.slots)):
        short = shortage(counts, changes, i)
        if short:
            return i, short
        slot, labels, serial = integer(changes.slots[i]), changes.classes[i], store.counters[N_SEEN]
        start, end = changes.bags.indptr[i], changes.bags.indptr[i + 1]
        share = store.class_counts[labels[0]] / (store.counters[N_EXAMPLES] + 1) if labels[0] >= 0 else 1.0
        burst = in_burst(stacker, labels[0], share, serial)
        is_evidence = not guessed[i] and is_sampled(stacker) and not corrections[i]
        for label in labels:
            is_evidence &= label < 0 or store.class_counts[label] > 0

        # 1. Test, if the mix or the caller wants to know.
        wanted = len(output.familiarity) > 0
        if is_evidence or wanted:
            rows, n_classes = counts.scratch.rows[: end - start], store.counters[N_CLASSES]
            probabilities = (output.probabilities[i] if wanted else work.probabilities)[:n_classes]
            score_learners(counts, rows, changes.bags.data[start:end], alpha, work.terms, work.scores)
            mix_scores(stacker, work.scores, store.class_counts, probabilities)
            known = known_share(changes.bags.indices[start:end], rows, counts.scratch.idfs)
            margin = logit_margin(probabilities)
            if wanted:
                typical = typical_of(stacker, store.class_counts[:n_classes])
                output.familiarity[i] = familiarity(known, probabilities, store.class_counts, typical)
            to_probabilities(probabilities, multi_label)

            # 2. Learn the mix.
            if is_evidence and known and margin and not multi_label:
                update_typical(stacker, margin, known)
            if is_evidence and known and not burst:
                newton_step(stacker, work.scores, probabilities, labels, work.newton)
            if not multi_label and n_classes:
                best, logit = calibrate(stacker.calibration.line, probabilities)
                if is_evidence and known and not burst and best >= 0:
                    update_calibration(stacker.calibration, logit, probabilities[best], best == labels[0])

        # 3. Teach the learners.
        if corrections[i]:
            unlearn_example(svm, counts, slot, multi_label, work.scores[0])
        else:
            detach_example(svm, counts, slot)
        replace(counts, changes, i)
        add_example(svm, counts, slot)
        rehearsals = _REHEARSALS_IN_BURST if burst else _REHEARSALS
        train(svm, counts, slot, rehearsals, serial, multi_label, work.scores)
    return len(changes.slots), 0


@lean_kernel
def _unlearn_examples(
    svm: OnlineSVM, counts: Counts, slots: Array, multi_label: bool, changes: Array
) -> None:
    for slot in slots:
        unlearn_example(svm, counts, integer(slot), multi_label, changes)


@lean_kernel
def _detach_examples(svm: OnlineSVM, counts: Counts, slots: Array) -> None:
    for slot in slots:
        detach_example(svm, counts, integer(slot))
