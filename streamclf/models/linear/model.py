"""The base of the linear models: each says how to count an item, and how to turn sums into weights."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from streamclf.examples import Item
from streamclf.features.bags import KIND_BITS, WORD, Bags
from streamclf.features.vocabulary import TOKENS, distinct_rows, find
from streamclf.kernels.arrays import concatenated_ranges, zeros
from streamclf.kernels.jit import Array
from streamclf.kernels.numba_internals import SIMD_WIDTH
from streamclf.models.linear import counts as counting
from streamclf.models.linear.cells import SIZE, START
from streamclf.models.linear.scoring import IMPOSSIBLE, ClassTerms, empty_output, score
from streamclf.models.linear.weight_cache import collect_stale, empty_cache, invalidated
from streamclf.models.protocol import Model, ModelOutput
from streamclf.models.store import FIRST, LENGTH, N_CLASSES, Changes, ExampleStore
from streamclf.settings.model import ModelSettings


class LinearModel(Model):
    """Its extractor must give whole numbers, so that the sums are exact. The Classifier's lock guards it."""

    value_type: type = np.float32  # what holds the extractor's numbers in the store
    tf_idf = False
    multi_label = False

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.counts = counting.empty_counts(settings.max_classes, self.value_type)
        self.cache = empty_cache()
        self._sums = zeros((settings.max_classes + SIMD_WIDTH,), np.float32)
        self._terms: ClassTerms | None = None

    @abstractmethod
    def class_terms(self) -> tuple[Array, Array]:
        """Return the biases and slopes of `ClassTerms`. This runs after each change, before `materialize`."""

    @abstractmethod
    def materialize(self, rows: Array) -> None:
        """Write the weights of these rows' cells to `self.cache`."""

    def mean_margin(self) -> float:
        """See `scoring.familiarity`. With 0, a text's familiarity is just the share of it that is known."""
        return 0.0

    @property
    def store(self) -> ExampleStore:
        return self.counts.store

    @property
    def class_counts(self) -> Array:
        return self.store.class_sizes

    @property
    def feature_totals(self) -> Array:
        return self.counts.feature_totals[: self.store.counters[N_CLASSES]]

    @property
    def tokens(self) -> int:
        return max(1, int(self.store.vocabulary.counters[TOKENS]))

    def apply(self, changes: Changes) -> None:
        self.counts, self._terms = counting.changed(self.counts, changes, counting.apply_from), None

    def predict_proba(self, items: Sequence[Item]) -> ModelOutput:
        bags = self.extractor.transform(items)
        terms, rows = self.terms(), self._materialized_rows(bags)
        output = empty_output(len(items), terms)
        score(self.counts, self.cache, terms, bags, rows, output)
        return output

    def evidence(self, item: Item, winner: int) -> dict[str, float]:
        """A token's weight in the winner above its mean weight, credited to the word that it came from."""
        bags, sources = self.extractor.transform([item]), self.extractor.feature_names(item)
        terms, rows = self.terms(), self._materialized_rows(bags)
        cells, n_classes, sizes = self.counts.cells, len(terms.biases), self.counts.cells.rows[rows, SIZE]
        places = concatenated_ranges(cells.rows[rows, START], sizes)
        classes, weights = cells.classes[places], self.cache.weights[places]
        shares = np.where(classes < n_classes, weights * ((classes == winner) - 1 / n_classes), 0)
        slopes = (rows > 0) * (terms.slopes[winner] - terms.slopes.mean())
        contributions = np.bincount(np.repeat(np.arange(len(rows)), sizes), shares, len(rows)) + slopes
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
        rows, cache = find(self.store.vocabulary, bags.indices), self.cache
        first = collect_stale(cache, rows, self.store)
        if first < cache.counters[0]:
            self.materialize(cache.fresh[first : cache.counters[0]])
        return rows


class SummarisedModel(LinearModel):
    """A linear model that needs a sum over the whole vocabulary, and keeps it up to date row by row."""

    summary: Array

    @abstractmethod
    def summarise(self, rows: Array, sign: int) -> None:
        """Add these rows' terms to the summary, or subtract them. The terms must be whole numbers."""

    def apply(self, changes: Changes) -> None:
        store = self.store
        replaced = store.slots[changes.slots[changes.slots < len(store.slots)]]
        old_rows = store.rows[concatenated_ranges(replaced[:, FIRST], replaced[:, LENGTH])]
        touched = np.concatenate([changes.bags.indices, store.vocabulary.hashes[old_rows]])
        self.summarise(distinct_rows(store.vocabulary, touched), -1)
        super().apply(changes)
        self.summarise(distinct_rows(self.store.vocabulary, touched), 1)

    def state(self) -> dict[str, Array]:
        return super().state() | {"summary": self.summary}

    def restore(self, state: Mapping[str, Array]) -> None:
        super().restore(state)
        self.summary = np.array(state["summary"])
