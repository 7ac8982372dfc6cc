"""The k nearest neighbours."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress, repeat

import numpy as np

from streamclf.examples import Item
from streamclf.features.bags import KIND_BITS, NUMBER, Bags
from streamclf.features.extractors import PlainFeatures
from streamclf.features.vocabulary import ROWS, TOKEN_BYTES, TOKENS
from streamclf.kernels.arrays import flatten
from streamclf.kernels.jit import Array, lean_kernel
from streamclf.models import store as stores
from streamclf.models.neighbours import LINE_BYTES, Neighbours, by_cosine, by_difference, no_neighbours
from streamclf.models.protocol import MemoryUse, Model, ModelOutput, TrainBatch
from streamclf.models.store import CLASS, FIRST, LENGTH, VACANT, Changes, ExampleStore, idfs_of, look_up
from streamclf.settings.model import ModelSettings

# One piece of queries has about this many distinct tokens at most.
_MOST_LINES = 400_000


class NearestNeighbours(Model):
    """The k nearest examples vote, and a class's share of the votes is its probability.

    Distance is 1 - cosine of (1 + log tf) × idf for text, Euclidean for numbers and Hamming for categories.
    Examples that tie for the last places share them, so the order of learning does not matter.

    >>> from streamclf import Classifier
    >>> classifier = Classifier("knn", k=3, votes="equal")
    >>> classifier.learn([{"kg": 3}, {"kg": 5}, {"kg": 9}, {"kg": 30}], ["cat", "cat", "dog", "dog"])
    >>> round(classifier.predict([{"kg": 6}]).confidences[0], 4)
    0.6667
    """

    extractor = PlainFeatures("sublinear")
    token_bytes = TOKEN_BYTES + 16
    example_share = 1 / 16

    def __init__(self, settings: ModelSettings, max_bytes: int) -> None:
        super().__init__(settings, max_bytes)
        # A text is no neighbour of a record, so each type of item has its own store.
        self._stores: dict[type, ExampleStore] = {
            kind: stores.empty_store(settings.max_classes) for kind in (str, dict)
        }

    def partial_fit(self, batch: TrainBatch) -> None:
        changes = self.changes_for(batch)
        for kind, store in self._stores.items():
            belongs = np.fromiter(map(isinstance, batch.items, repeat(kind)), bool)
            if belongs.any() or len(store.slots):
                classes = np.where(belongs[:, None], batch.classes, VACANT)
                self._stores[kind] = stores.changed(store, changes._replace(classes=classes))

    def apply(self, changes: Changes) -> None:
        self._stores = {kind: stores.changed(store, changes) for kind, store in self._stores.items()}

    def memory_use(self, n_classes: int) -> MemoryUse:
        uses = [stores.memory_use(store, self.token_bytes) for store in self._stores.values()]
        tokens = max(store.vocabulary.counters.item(TOKENS) for store in self._stores.values())
        live, freed = map(sum, zip(*uses, strict=True))
        index = LINE_BYTES * min(tokens, _MOST_LINES)
        return MemoryUse(live + index, freed, 3 * (self.token_bytes + LINE_BYTES))

    def compact(self) -> None:
        self._stores = {kind: stores.compacted(store)[0] for kind, store in self._stores.items()}

    def drop_empty_classes(self) -> None:
        for store in self._stores.values():
            stores.drop_empty_classes(store)

    def predict_proba(self, items: Sequence[Item]) -> ModelOutput:
        classes = max(len(store.class_sizes) for store in self._stores.values())
        output = ModelOutput(np.zeros((len(items), classes), np.float32), np.zeros(len(items), np.float32))
        for kind, store in self._stores.items():
            belongs = np.fromiter(map(isinstance, items, repeat(kind)), bool)
            if queries := list(compress(items, belongs)):
                bags = self.extractor.transform(queries)
                rows, output.familiarity[belongs] = look_up(store, bags)
                votes = np.zeros((len(queries), classes), np.float32)
                found = self._search(kind, bags, rows)
                _vote(store.slots, found, bags, self.settings.votes == "equal", votes)
                output.probabilities[belongs] = votes
        if (lonely := ~output.probabilities.any(axis=1)).any():
            sizes = sum(store.class_counts[:classes] for store in self._stores.values())
            output.probabilities[lonely], output.familiarity[lonely] = sizes / max(1, np.sum(sizes)), 0
        return output

    def evidence(self, item: Item, winner: int) -> dict[str, float]:
        """Count the winner's voters that have each word or feature, and multiply by its idf."""
        store, bags = self._stores[type(item)], self.extractor.transform([item])
        rows, _ = look_up(store, bags)
        found = self._search(type(item), bags, rows)
        voters: Counter[int] = Counter()
        for slot in store.slots[found.slots[np.isfinite(found.distances)]]:
            if slot[CLASS] == winner:
                voters.update(store.rows[slot[FIRST] : slot[FIRST] + slot[LENGTH]].tolist())
        names, idfs = self.extractor.feature_names([item]), idfs_of(store, rows).tolist()
        return {name: voters[row] * idf for name, row, idf in zip(names, rows.tolist(), idfs, strict=True)}

    def state(self) -> dict[str, Array]:
        return flatten(**{kind.__name__: stores.trimmed(store) for kind, store in self._stores.items()})

    def restore(self, state: Mapping[str, Array]) -> None:
        self._stores = {kind: stores.restored(state, kind.__name__) for kind in self._stores}

    def _search(self, kind: type, bags: Bags, rows: Array) -> Neighbours:
        store = self._stores[kind]
        found = no_neighbours(len(bags.indptr) - 1, self.settings.k, len(store.class_sizes))
        if kind is str:
            by_cosine(store, idfs_of(store, slice(store.vocabulary.counters[ROWS])), bags, rows, found)
        else:
            by_difference(store, bags, rows, found)
        return found


@lean_kernel
def _vote(slots: Array, found: Neighbours, queries: Bags, equal: bool, votes: Array) -> None:
    for query, distances in enumerate(found.distances):
        squared = False  # as a distance with numbers in it is
        for token in queries.indices[queries.indptr[query] : queries.indptr[query + 1]]:
            squared |= token & KIND_BITS == NUMBER
        last_places = left_out = 0
        for distance in distances:
            last_places += distance == distances[-1]
        for count in found.tied[query]:
            left_out += count
        share = last_places / (last_places + left_out)
        weight = total = 0.0
        for place, distance in enumerate(distances):
            if distance < np.inf:
                # Relative to the nearest. If that is at 0, only exact matches have a vote.
                weight = 1.0 if equal or distance == distances[0] else distances[0] / distance
                weight = np.sqrt(weight) if squared else weight
                total += weight
                vote = weight * share if distance == distances[-1] else weight
                votes[query, slots[found.slots[query, place], CLASS]] += vote
        for label, count in enumerate(found.tied[query]):
            votes[query, label] = (votes[query, label] + count * weight * share) / total if total else 0
