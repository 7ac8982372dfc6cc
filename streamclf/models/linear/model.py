"""The base of the linear models: each says how to count an item, and how to turn sums into weights."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from streamclf.examples import Item
from streamclf.features.bags import Bags
from streamclf.features.vocabulary import ROWS, TOKEN_BYTES, TOKENS, distinct_rows, find
from streamclf.kernels.arrays import concatenated_ranges, zeros
from streamclf.kernels.jit import Array
from streamclf.kernels.numba_internals import SIMD_WIDTH, FixedTypes
from streamclf.models import store as stores
from streamclf.models.linear import counts as counting
from streamclf.models.linear.cells import CELL_BYTES, ROW_BYTES, make_sparse
from streamclf.models.linear.evidence import Evidence, add_advantages, summed_by_name
from streamclf.models.linear.pool import FREE, USED
from streamclf.models.linear.scoring import IMPOSSIBLE, ClassTerms, Typical, empty_output, score
from streamclf.models.linear.weight_cache import collect_stale, empty_cache, invalidated
from streamclf.models.protocol import MemoryUse, Model, ModelOutput, class_capacity
from streamclf.models.store import FIRST, LENGTH, N_CLASSES, Changes, ExampleStore
from streamclf.settings.model import ModelSettings


class LinearModel(Model):
    """Its extractor must give whole numbers, so that the sums are exact. The Classifier's lock guards it."""

    value_type: type = np.float32  # what holds the extractor's numbers in the store
    token_bytes = TOKEN_BYTES + ROW_BYTES + 24  # Compaction takes the last term.
    slot_bytes = 0  # what a subclass keeps for each slot
    tf_idf = False
    multi_label = False

    def __init__(self, settings: ModelSettings, max_bytes: int) -> None:
        super().__init__(settings, max_bytes)
        max_new_cells = int(max_bytes * self.example_share) // CELL_BYTES
        self.counts = counting.empty_counts(settings.max_classes, self.value_type, max_new_cells)
        self.cache = empty_cache()
        self._sums = zeros((settings.max_classes + SIMD_WIDTH,), np.float32)
        self._terms: ClassTerms | None = None
        self._apply_from, self._collect_stale, self._score = _kernels_for(self.value_type)

    @abstractmethod
    def class_terms(self) -> tuple[Array, Array]:
        """Return the biases and slopes of `ClassTerms`. This runs after each change, before `materialize`."""

    @abstractmethod
    def materialize(self, rows: Array) -> None:
        """Write the weights of these rows' cells to `self.cache`."""

    def typical(self) -> Typical:
        """Return what `familiarity` compares with. By default it is just the share that is known."""
        return Typical(0.0, 0.0, 0.0)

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
        self.counts, self._terms = counting.changed(self.counts, changes, self._apply_from), None

    def memory_use(self, n_classes: int) -> MemoryUse:
        live, freed = stores.memory_use(self.store, self.token_bytes, slot_bytes=self.slot_bytes)
        used, free = self.counts.cells.free_lists[[USED, FREE]].tolist()
        # A character gives up to three tokens, and a row may pass through blocks of every size.
        per_size = 3 * (self.token_bytes + 2 * n_classes * CELL_BYTES)
        return MemoryUse(live + (used - free) * CELL_BYTES, freed + free * CELL_BYTES, per_size)

    def compact(self) -> None:
        self.cache, self._terms = empty_cache(), None
        self.counts = counting.compacted(self.counts)

    def drop_empty_classes(self) -> None:
        capacity, self._terms = class_capacity(len(self.class_counts)), None
        stores.drop_empty_classes(self.store)
        if class_capacity(len(self.class_counts)) < capacity:  # Dense rows can be narrower now.
            self.compact()

    def shrink(self) -> None:
        self.drop_empty_classes()
        make_sparse(self.counts.cells, self.store.vocabulary.counters[ROWS], len(self.class_counts))
        self.compact()

    def predict_proba(self, items: Sequence[Item]) -> ModelOutput:
        bags = self.extractor.transform(items)
        terms, rows = self.terms(), self._materialized_rows(bags)
        output = empty_output(len(items), terms)
        self._score(self.counts, self.cache, terms, bags, rows, output)
        return output

    def evidence(self, item: Item, winner: int) -> dict[str, float]:
        return self._evidence([item], [winner]).by_name()

    def deciding_words(self, items: Sequence[Item], winners: list[int], most: int) -> list[list[str]]:
        return self._evidence(items, winners).strongest(most)

    def state(self) -> dict[str, Array]:
        return counting.state_of(self.counts)

    def restore(self, state: Mapping[str, Array]) -> None:
        self.counts = counting.restored(state, self.counts.max_new_cells)
        self._terms = None

    def terms(self) -> ClassTerms:
        """Return the terms of each class. After any change, work them out again and invalidate the cache."""
        if self._terms is None:
            self.cache = invalidated(self.cache, self.counts.cells)
            biases, slopes = self.class_terms()
            biases = np.where(self.class_counts > 0, biases, IMPOSSIBLE)
            by_class = biases.astype(np.float32), slopes.astype(np.float32), self._sums
            self._terms = ClassTerms(*by_class, self.tf_idf, self.multi_label, self.typical())
        return self._terms

    def _evidence(self, items: Sequence[Item], winners: list[int]) -> Evidence:
        """Credit each word with how far its tokens' weights in the winner are above their mean weights."""
        bags, names = self.extractor.transform(items), self.extractor.feature_names(items)
        terms, rows = self.terms(), self._materialized_rows(bags)
        by_token = np.repeat(winners, np.diff(bags.indptr))
        contributions = (rows > 0) * (terms.slopes - terms.slopes.mean()).astype(np.float64)[by_token]
        add_advantages(
            self.counts.cells, self.cache.weights, rows, by_token, len(terms.biases), contributions
        )
        contributions *= bags.data * self.cache.idfs[rows] if self.tf_idf else bags.data
        return summed_by_name(bags, names, contributions)

    def _materialized_rows(self, bags: Bags) -> Array:
        rows, cache = find(self.store.vocabulary, bags.indices), self.cache
        first = self._collect_stale(cache, rows, self.counts)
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


@cache
def _kernels_for(value_type: type) -> tuple[FixedTypes[Any], ...]:
    """Each type of value has its own, since it is part of the type of `Counts`."""
    return FixedTypes(counting.apply_from), FixedTypes(collect_stale), FixedTypes(score)
