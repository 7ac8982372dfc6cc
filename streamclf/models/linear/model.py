"""The base of the linear models: each says how to count an item, and how to turn sums into weights."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from streamclf.examples import Item
from streamclf.features.text import KIND_BITS, WORD, Bags, spelled, tokenize
from streamclf.features.vocabulary import TOKENS, distinct_rows, find
from streamclf.kernels.arrays import spread, zeros
from streamclf.kernels.jit import Array
from streamclf.kernels.simd import LANES
from streamclf.models.linear import counts as counting
from streamclf.models.linear.cells import SIZE, START
from streamclf.models.linear.counts import EXAMPLES, FIRST, LENGTH, WIDTH
from streamclf.models.linear.folded import claim_stale, emptied, empty_folded
from streamclf.models.linear.scoring import IMPOSSIBLE, Terms, blank_beliefs, score
from streamclf.models.protocol import Beliefs, Lesson, Model
from streamclf.settings.model import ModelSettings


class LinearModel(Model):
    planes = 0  # of `Cells.learned`
    tf_idf = False
    multi_label = False

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.counts = counting.empty_counts(settings.max_classes, self.planes)
        self.folded = empty_folded()
        self._sums = zeros((settings.max_classes + LANES,), np.float32)
        self._terms: Terms | None = None

    @abstractmethod
    def class_terms(self) -> tuple[Array, Array]:
        """Each class's bias and slope: see `Terms`. Called after any change, and before `fold`."""

    @abstractmethod
    def fold(self, rows: Array) -> None:
        """Write the weights of these rows' cells to `self.folded`."""

    def usual_lead(self) -> float:
        """See `scoring.familiarity`. With 0, a text's familiarity is just the share of it that is known."""
        return 0.0

    def bags(self, items: Sequence[Item]) -> Bags:
        """The items' tokens, and what each adds to the sums: a whole number, at least 1."""
        return tokenize(cast(Sequence[str], items))

    def spelled(self, item: Item) -> list[str]:
        """For each token of an item's bag, the word or feature that it came from."""
        return spelled(cast(str, item))[1]

    @property
    def members(self) -> Array:
        return self.counts.members[: self.counts.tally[WIDTH]]

    @property
    def masses(self) -> Array:
        return self.counts.masses[: self.counts.tally[WIDTH]]

    @property
    def tokens(self) -> int:
        return max(1, int(self.counts.vocabulary.tally[TOKENS]))

    def learn(self, lesson: Lesson) -> None:
        self.add(lesson, self.bags(lesson.items))

    def add(self, lesson: Lesson, bags: Bags) -> None:
        self.counts = counting.taught(self.counts, lesson, bags, counting.learn_from)
        self._terms = None

    def forget(self, slots: Array) -> None:
        counting.forget(self.counts, slots)
        self._terms = None

    def predict(self, items: Sequence[Item]) -> Beliefs:
        bags = self.bags(items)
        terms, rows = self.terms(), self._folded_rows(bags)
        beliefs = blank_beliefs(len(items), terms)
        score(self.counts.cells, self.counts.scratch, self.folded, terms, bags, rows, beliefs)
        return beliefs

    def evidence(self, item: Item, winner: int) -> dict[str, float]:
        """A token's weight in the winner above its mean weight, credited to the word that it came from."""
        bags, sources = self.bags([item]), self.spelled(item)
        terms, rows = self.terms(), self._folded_rows(bags)
        cells, width = self.counts.cells, len(terms.biases)
        sizes = cells.rows[rows, SIZE]
        owners, places = np.repeat(np.arange(len(rows)), sizes), spread(cells.rows[rows, START], sizes)
        classes = cells.classes[places]
        shares = np.where(classes < width, self.folded.weights[places] * ((classes == winner) - 1 / width), 0)
        leads = np.bincount(owners, shares, len(rows)) + (rows > 0) * (
            terms.slopes[winner] - terms.slopes.mean()
        )
        leads *= bags.counts * self.folded.rarities[rows] if self.tf_idf else bags.counts
        evidence: dict[str, float] = defaultdict(float)
        for source, lead in zip(sources, leads.tolist(), strict=True):
            evidence[source] += lead
        whole = (bags.hashes & KIND_BITS == WORD).tolist()
        return {source: evidence[source] for source, is_word in zip(sources, whole, strict=True) if is_word}

    def state(self) -> dict[str, Array]:
        return counting.state_of(self.counts)

    def restore(self, state: Mapping[str, Array]) -> None:
        self.counts = counting.restored(state)
        self._terms = None

    def terms(self) -> Terms:
        """After any change, this also empties `folded`."""
        if self._terms is None:
            self.folded = emptied(self.folded, self.counts.cells)
            biases, slopes = self.class_terms()
            biases = np.where(self.members > 0, biases, IMPOSSIBLE)
            by_class = biases.astype(np.float32), slopes.astype(np.float32), self._sums
            self._terms = Terms(*by_class, self.tf_idf, self.multi_label, self.usual_lead())
        return self._terms

    def _folded_rows(self, bags: Bags) -> Array:
        vocabulary, folded = self.counts.vocabulary, self.folded
        rows = find(vocabulary, bags.hashes)
        first = claim_stale(folded, rows, vocabulary.documents, self.counts.tally[EXAMPLES])
        if first < folded.tally[0]:
            self.fold(folded.fresh[first : folded.tally[0]])
        return rows


class SummarisedModel(LinearModel):
    """A linear model that needs a sum over the whole vocabulary, and keeps it up to date row by row."""

    summary: Array

    @abstractmethod
    def summarise(self, rows: Array, sign: int) -> None:
        """Add these rows' terms to the summary, or subtract them. The terms must be whole numbers."""

    def add(self, lesson: Lesson, bags: Bags) -> None:
        touched = np.concatenate([bags.hashes, self._tokens_in(lesson.slots)])
        self.summarise(distinct_rows(self.counts.vocabulary, touched), -1)
        super().add(lesson, bags)
        self.summarise(distinct_rows(self.counts.vocabulary, touched), 1)

    def forget(self, slots: Array) -> None:
        touched = self._tokens_in(slots)
        self.summarise(distinct_rows(self.counts.vocabulary, touched), -1)
        super().forget(slots)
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
            examples.entries[spread(used[:, FIRST], used[:, LENGTH])]
        ]
        return tokens
