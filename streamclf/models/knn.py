"""The k nearest neighbours."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress, repeat

import numpy as np

from streamclf.examples import Item
from streamclf.features.text import KIND_BITS, Bags, words
from streamclf.features.vocabulary import ROWS
from streamclf.kernels.arithmetic import logs, smooth_idf
from streamclf.kernels.jit import Array, kernel, lean_kernel
from streamclf.models.protocol import Model, ModelOutput, TrainBatch
from streamclf.models.stored import store as stores
from streamclf.models.stored.entries import NUMBER, bags_of
from streamclf.models.stored.neighbours import Neighbours, by_cosine, by_difference, no_neighbours
from streamclf.models.stored.store import CLASS, FIRST, LENGTH, VACANT, Changes, looked_up
from streamclf.settings.model import ModelSettings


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

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        # A text is no neighbour of a record, so each type of item has its own store.
        self._stores: dict[type, stores.Store] = {str: stores.empty_store(), dict: stores.empty_store()}

    def partial_fit(self, batch: TrainBatch) -> None:
        for kind, store in self._stores.items():
            belongs = np.fromiter(map(isinstance, batch.items, repeat(kind)), bool)
            if belongs.any() or len(store.slots):
                bags = _bags([item if isinstance(item, kind) else kind() for item in batch.items])
                classes = np.where(belongs, batch.classes[:, 0], VACANT)
                self._stores[kind] = stores.changed(store, Changes(bags, classes, batch.slots))

    def unlearn(self, slots: Array) -> None:
        for kind, store in self._stores.items():
            self._stores[kind] = stores.changed(store, stores.removals(slots))

    def predict_proba(self, items: Sequence[Item]) -> ModelOutput:
        classes = max(len(store.class_counts) for store in self._stores.values())
        output = ModelOutput(np.zeros((len(items), classes), np.float32), np.zeros(len(items), np.float32))
        for kind, store in self._stores.items():
            belongs = np.fromiter(map(isinstance, items, repeat(kind)), bool)
            if queries := list(compress(items, belongs)):
                bags = _bags(queries)
                rows, output.familiarity[belongs] = looked_up(store, bags)
                votes = np.zeros((len(queries), classes), np.float32)
                found = self._search(kind, bags, rows)
                _vote(store.slots, found, bags, self.settings.votes == "equal", votes)
                output.probabilities[belongs] = votes
        if (lonely := ~output.probabilities.any(axis=1)).any():
            output.probabilities[lonely], output.familiarity[lonely] = self._shares(classes), 0
        return output

    def evidence(self, item: Item, winner: int) -> dict[str, float]:
        """How many of the neighbours that voted for the winner have each word or feature, times its idf."""
        store, bags = self._stores[type(item)], _bags([item])
        rows, _ = looked_up(store, bags)
        found = self._search(type(item), bags, rows)
        voters: Counter[int] = Counter()
        for slot in store.slots[found.slots[np.isfinite(found.distances)]]:
            if slot[CLASS] == winner:
                voters.update(store.rows[slot[FIRST] : slot[FIRST] + slot[LENGTH]].tolist())
        names, idf = words(item).values() if isinstance(item, str) else item, _idf(store)
        return {name: voters[row] * float(idf[row]) for name, row in zip(names, rows.tolist(), strict=True)}

    def state(self) -> dict[str, Array]:
        return {
            f"{kind.__name__}.{name}": array
            for kind, store in self._stores.items()
            for name, array in stores.state_of(store).items()
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        for kind, store in self._stores.items():
            names = stores.state_of(store)
            self._stores[kind] = stores.restored({name: state[f"{kind.__name__}.{name}"] for name in names})

    def _search(self, kind: type, bags: Bags, rows: Array) -> Neighbours:
        store = self._stores[kind]
        found = no_neighbours(len(bags.indptr) - 1, self.settings.k, len(store.class_counts))
        if kind is str:
            by_cosine(store, _idf(store), bags, rows, found)
        else:
            by_difference(store, bags, rows, found)
        return found

    def _shares(self, classes: int) -> Array:
        class_counts = np.zeros(classes)
        for store in self._stores.values():
            class_counts[: len(store.class_counts)] += store.class_counts
        return class_counts / max(1, class_counts.sum())


def _bags(items: Sequence[Item]) -> Bags:
    bags = bags_of(items)
    return bags._replace(data=1 + logs(bags.data)) if isinstance(items[0], str) else bags


@kernel
def _idf(store: stores.Store) -> Array:
    idf, examples = np.empty(store.vocabulary.counters[ROWS], np.float32), store.class_counts.sum()
    for row in range(len(idf)):
        idf[row] = smooth_idf(store.vocabulary.doc_freq[row], examples)
    return idf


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
