"""The base of the linear models: each says how to count an item, and how to turn sums into weights."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from streamclf.examples import Item
from streamclf.features.text import KIND_BITS, WORD, Bags, spelled, tokenize
from streamclf.features.vocabulary import TOKENS, distinct_rows, find
from streamclf.kernels.arrays import concatenated_ranges, zeros
from streamclf.kernels.jit import Array
from streamclf.kernels.simd import SIMD_WIDTH
from streamclf.models.linear import counts as counting
from streamclf.models.linear.cells import SIZE, START
from streamclf.models.linear.counts import EXAMPLES, FIRST, LENGTH, N_CLASSES
from streamclf.models.linear.scoring import IMPOSSIBLE, ClassTerms, empty_output, score
from streamclf.models.linear.weight_cache import collect_stale, empty_cache, invalidated
from streamclf.models.protocol import Model, ModelOutput, TrainBatch
from streamclf.settings.model import ModelSettings


class LinearModel(Model):
    planes = 0  # of `Cells.learned`
    tf_idf = False
    multi_label = False

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.counts = counting.empty_counts(settings.max_classes, self.planes)
        self.cache = empty_cache()
        self._sums = zeros((settings.max_classes + SIMD_WIDTH,), np.float32)
        self._terms: ClassTerms | None = None

    @abstractmethod
    def class_terms(self) -> tuple[Array, Array]:
        """Return the biases and slopes of `ClassTerms`. This runs after each change, before `materialize`."""

    @abstractmethod
    def materialize(self, rows: Array) -> None:
        """Write the weights of these rows' cells to `self.folded`."""

    def mean_margin(self) -> float:
        """See `scoring.familiarity`. With 0, a text's familiarity is just the share of it that is known."""
        return 0.0

    def bags(self, items: Sequence[Item]) -> Bags:
        """The items' tokens, and what each adds to the sums: a whole number, at least 1."""
        return tokenize(cast(Sequence[str], items))

    def spelled(self, item: Item) -> list[str]:
        """For each token of an item's bag, the word or feature that it came from."""
        return spelled(cast(str, item))[1]

    @property
    def class_counts(self) -> Array:
        return self.counts.class_counts[: self.counts.counters[N_CLASSES]]

    @property
    def feature_totals(self) -> Array:
        return self.counts.feature_totals[: self.counts.counters[N_CLASSES]]

    @property
    def tokens(self) -> int:
        return max(1, int(self.counts.vocabulary.counters[TOKENS]))

    def partial_fit(self, batch: TrainBatch) -> None:
        self.add(batch, self.bags(batch.items))

    def add(self, batch: TrainBatch, bags: Bags) -> None:
        self.counts = counting.fit_batch(self.counts, batch, bags, counting.learn_from)
        self._terms = None

    def unlearn(self, slots: Array) -> None:
        counting.forget(self.counts, slots)
        self._terms = None

    def predict_proba(self, items: Sequence[Item]) -> ModelOutput:
        bags = self.bags(items)
        terms, rows = self.terms(), self._materialized_rows(bags)
        output = empty_output(len(items), terms)
        score(self.counts.cells, self.counts.scratch, self.cache, terms, bags, rows, output)
        return output

    def evidence(self, item: Item, winner: int) -> dict[str, float]:
        """A token's weight in the winner above its mean weight, credited to the word that it came from."""
        bags, sources = self.bags([item]), self.spelled(item)
        terms, rows = self.terms(), self._materialized_rows(bags)
        cells, n_classes = self.counts.cells, len(terms.biases)
        sizes = cells.rows[rows, SIZE]
        owners, places = (
            np.repeat(np.arange(len(rows)), sizes),
            concatenated_ranges(cells.rows[rows, START], sizes),
        )
        classes = cells.classes[places]
        shares = np.where(
            classes < n_classes, self.cache.weights[places] * ((classes == winner) - 1 / n_classes), 0
        )
        contributions = np.bincount(owners, shares, len(rows)) + (rows > 0) * (
            terms.slopes[winner] - terms.slopes.mean()
        )
        contributions *= bags.data * self.cache.idfs[rows] if self.tf_idf else bags.data
        evidence: dict[str, float] = defaultdict(float)
        for source, contribution in zip(sources, contributions.tolist(), strict=True):
            evidence[source] += contribution
        whole = (bags.indices & KIND_BITS == WORD).tolist()
        return {source: evidence[source] for source, is_word in zip(sources, whole, strict=True) if is_word}

    def state(self) -> dict[str, Array]:
        return counting.state_of(self.counts)

    def restore(self, state: Mapping[str, Array]) -> None:
        self.counts = counting.restored(state)
        self._terms = None

    def terms(self) -> ClassTerms:
        """After any change, this also empties `cache`."""
        if self._terms is None:
            self.cache = invalidated(self.cache, self.counts.cells)
            biases, slopes = self.class_terms()
            biases = np.where(self.class_counts > 0, biases, IMPOSSIBLE)
            by_class = biases.astype(np.float32), slopes.astype(np.float32), self._sums
            self._terms = ClassTerms(*by_class, self.tf_idf, self.multi_label, self.mean_margin())
        return self._terms

    def _materialized_rows(self, bags: Bags) -> Array:
        vocabulary, cache = self.counts.vocabulary, self.cache
        rows = find(vocabulary, bags.indices)
        first = collect_stale(cache, rows, vocabulary.doc_freq, self.counts.counters[EXAMPLES])
        if first < cache.counters[0]:
            self.materialize(cache.fresh[first : cache.counters[0]])
        return rows


class SummarisedModel(LinearModel):
    """A linear model that needs a sum over the whole vocabulary, and keeps it up to date row by row."""

    summary: Array

    @abstractmethod
    def summarise(self, rows: Array, sign: int) -> None:
        """Add these rows' terms to the summary, or subtract them. The terms must be whole numbers."""

    def add(self, batch: TrainBatch, bags: Bags) -> None:
        touched = np.concatenate([bags.indices, self._tokens_in(batch.slots)])
        self.summarise(distinct_rows(self.counts.vocabulary, touched), -1)
        super().add(batch, bags)
        self.summarise(distinct_rows(self.counts.vocabulary, touched), 1)

    def unlearn(self, slots: Array) -> None:
        touched = self._tokens_in(slots)
        self.summarise(distinct_rows(self.counts.vocabulary, touched), -1)
        super().unlearn(slots)
        self.summarise(distinct_rows(self.counts.vocabulary, touched), 1)

    def state(self) -> dict[str, Array]:
        return super().state() | {"summary": self.summary}

    def restore(self, state: Mapping[str, Array]) -> None:
        super().restore(state)
        self.summary = np.array(state["summary"])

    def _tokens_in(self, slots: Array) -> Array:
        examples = self.counts.examples
        used = examples.slots[slots[slots < len(examples.slots)]]
        tokens: Array = self.counts.vocabulary.hashes[
            examples.entries[concatenated_ranges(used[:, FIRST], used[:, LENGTH])]
        ]
        return tokens
