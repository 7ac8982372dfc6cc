"""A decision tree that follows a stream by being grown again."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from streamclf.examples import Item
from streamclf.features.bags import ATTRIBUTE, WORD, Bags, kinds, vstack
from streamclf.features.vocabulary import TOKENS, UNKNOWN, find
from streamclf.kernels.arrays import flatten, grown, unflatten
from streamclf.kernels.jit import Array
from streamclf.models import store as stores
from streamclf.models.protocol import MemoryUse, Model, ModelOutput, TrainBatch
from streamclf.models.store import Changes, look_up, removals
from streamclf.models.tree.growth import grow
from streamclf.models.tree.names import NAMED_FEATURES, names_in, new_names
from streamclf.models.tree.nodes import Nodes, descend, rules
from streamclf.settings.model import ModelSettings

# Every change is due at once until this many features have been learned. A word counts for two.
ALWAYS_CURRENT = 10_000
# From then on, changes wait until they number this fraction of the examples.
REFIT_FRACTION = 32
# Growing the tree takes this many bytes for each entry, and for each example and class.
_ENTRY_BYTES, _NODE_BYTES = 52, 32
_NO_CHANGES = removals(np.zeros(0, np.int32))


class Tree(Model):
    """ID3 (Quinlan 1986), C4.5 (Quinlan 1993) or CART (Breiman et al. 1984), as `criterion` says.

    Changes reach the store at counts that depend on nothing but the changes. The tree is a function of the
    store, and is grown when it is next needed.

    >>> from streamclf import Classifier
    >>> classifier = Classifier("tree")
    >>> classifier.learn([{"kg": 3}, {"kg": 5}, {"kg": 25}, {"kg": 30}], ["cat", "cat", "dog", "dog"])
    >>> classifier.rules()
    ['if kg <= 15 then cat (2 of 2)', 'if kg > 15 then dog (2 of 2)']
    """

    extractor = NAMED_FEATURES
    token_bytes = 600  # Most of this is the name.
    example_share = 1 / 16

    def __init__(self, settings: ModelSettings, max_bytes: int) -> None:
        super().__init__(settings, max_bytes)
        self.store = stores.empty_store(settings.max_classes)
        self._waiting = [_NO_CHANGES]
        self._names: dict[int, str] = {}  # by token
        self._classes = np.zeros(0, np.int32)  # by slot, waiting changes included: the class plus 1, or 0
        self._work_seen = self._slots_seen = self._classes_seen = 0
        self._due = 1  # changes until the next refit

    @cached_property
    def nodes(self) -> Nodes:
        return grow(self.store, self.settings, self.max_bytes)

    @cached_property
    def class_counts(self) -> Array:
        """Count each class's examples, waiting changes included, as a matrix of one row."""
        return np.bincount(self._classes, minlength=self._classes_seen + 1)[None, 1:]

    def partial_fit(self, batch: TrainBatch) -> None:
        self.apply(changes := self.changes_for(batch))
        self._names |= new_names(self._names, batch.items, changes.bags)

    def evict(self, slots: Array) -> None:
        self.apply(removals(slots))
        self._refit()

    def memory_use(self, n_classes: int) -> MemoryUse:
        live, freed = stores.memory_use(self.store, self.token_bytes, _ENTRY_BYTES)
        nodes = int(self.class_counts.sum()) * (n_classes + 8) * _NODE_BYTES
        # Every token that waits may be a new one.
        waiting = sum(len(changes.bags.indices) for changes in self._waiting) * self.token_bytes
        return MemoryUse(live + nodes + waiting, freed, 3 * self.token_bytes + 2 * n_classes)

    def compact(self) -> None:
        self.store, self._names = stores.compacted(self.store)[0], self._names_in_use()
        self._expire("nodes")

    def drop_empty_classes(self) -> None:
        self._refit()
        stores.drop_empty_classes(self.store)
        self._classes_seen = len(self.store.class_sizes)
        self._expire("class_counts")

    def predict_proba(self, items: Sequence[Item]) -> ModelOutput:
        return self._descend(items, self.class_counts)[0]

    def test_then_learn(self, batch: TrainBatch) -> ModelOutput:
        """Test and learn in runs, since one tree answers for all the examples up to the next refit."""
        class_counts = self._class_counts_before(batch)
        parts, start = [], 0
        while start < len(class_counts):
            stop = start + self._due
            parts.append(self._descend(batch.items[start:stop], class_counts[start:stop])[0])
            self.partial_fit(batch.part(start, stop))
            start = stop
        return ModelOutput(*map(np.concatenate, zip(*parts, strict=True)))

    def evidence(self, item: Item, winner: int) -> dict[str, float]:
        """Rank the item's words and features that are tested on the way to its leaf, the last first."""
        table, at = self.nodes.table, self._descend([item], self.class_counts)[1][0]
        own, evidence = names_in([item]), dict[str, float]()
        while at:
            at = table["parent"][at]
            if name := own.get(int(self.store.vocabulary.hashes[table["row"][at]])):
                evidence.setdefault(name, 1 / (1 + len(evidence)))
        return evidence

    def rules(self, class_names: Sequence[str]) -> list[str]:
        return list(rules(self.nodes, self.store.vocabulary.hashes, self._names, class_names))

    def state(self) -> dict[str, Array]:
        names = np.frombuffer(json.dumps(sorted(self._names_in_use().items())).encode(), np.uint8)
        progress = np.array([self._work_seen, self._slots_seen, self._classes_seen, self._due])
        arrays = {"names": names, "classes": self._classes[: self._slots_seen], "progress": progress}
        return flatten(store=stores.trimmed(self.store), waiting=self._all_waiting(), **arrays)

    def restore(self, state: Mapping[str, Array]) -> None:
        self.store, self._waiting = stores.restored(state), [unflatten(self._waiting[0], state, "waiting")]
        self._names = dict(json.loads(state["names"].tobytes()))
        self._classes = np.array(state["classes"])
        self._work_seen, self._slots_seen, self._classes_seen, self._due = state["progress"].tolist()
        self._expire("nodes", "class_counts")

    def _descend(self, items: Sequence[Item], class_counts: Array) -> tuple[ModelOutput, Array]:
        bags = self.extractor.transform(items)
        rows, familiarity = look_up(self.store, bags)
        priors = class_counts / np.maximum(1, class_counts.sum(axis=1, keepdims=True))
        probabilities, ends = descend(self.nodes, priors, bags, rows, len(self.store.vocabulary.hashes))
        return ModelOutput(probabilities, familiarity), ends

    def _class_counts_before(self, batch: TrainBatch) -> Array:
        """Return what `class_counts` will be as each example arrives."""
        held = grown(self._classes.copy(), int(batch.slots.max()) + 1)
        n_classes = max(self._classes_seen, batch.classes.max() + 1)
        steps = np.zeros((len(batch.slots) + 1, n_classes + 1), np.int64)
        steps[0, 1 : self._classes_seen + 1] = self.class_counts
        for step, slot, label in zip(steps[1:], batch.slots, batch.classes[:, 0] + 1, strict=True):
            step[held[slot]] -= 1
            step[label] += 1
            held[slot] = label
        return steps.cumsum(axis=0)[:-1, 1:]

    def apply(self, changes: Changes) -> None:
        if due := self._last_refit(changes):
            self._refit(_part(changes, 0, due), _part(changes, due, len(changes.slots)))
        else:
            self._waiting.append(changes)
        self._classes = grown(self._classes, self._slots_seen)
        self._classes[changes.slots] = np.maximum(changes.classes[:, 0] + 1, 0)
        self._classes_seen = max(self._classes_seen, int(changes.classes.max()) + 1)
        self._expire("class_counts")

    def _refit(self, due: Changes = _NO_CHANGES, later: Changes = _NO_CHANGES) -> None:
        """Pass the waiting changes and then the `due` ones to the store. The `later` ones start to wait."""
        self._expire("nodes")
        for part in (self._all_waiting(), due):
            self.store = stores.changed(self.store, part)
        self._waiting = [later]
        if len(self._names) > 1.5 * self.store.vocabulary.counters[TOKENS]:
            self._names = self._names_in_use()

    def _last_refit(self, changes: Changes) -> int:
        """Count these changes, and return after how many of them the last refit falls, or 0."""
        kind = kinds(changes.bags.indices)
        costs = np.append(0, 2 * (kind == WORD) + (kind == ATTRIBUTE)).cumsum()
        work = self._work_seen + costs[changes.bags.indptr[1:]]
        slots = np.maximum.accumulate(np.maximum(changes.slots + 1, self._slots_seen))
        periods = np.where(work <= ALWAYS_CURRENT, 1, np.maximum(1, slots // REFIT_FRACTION)).tolist()
        last, due = 0, self._due
        while due <= len(periods):
            last, due = due, due + periods[due - 1]
        self._work_seen, self._slots_seen, self._due = int(work[-1]), int(slots[-1]), due - len(periods)
        return last

    def _all_waiting(self) -> Changes:
        bags, classes, slots = zip(*self._waiting, strict=True)
        return Changes(vstack(bags), np.concatenate(classes), np.concatenate(slots))

    def _names_in_use(self) -> dict[int, str]:
        tokens = np.fromiter(self._names, np.uint64, len(self._names))
        waiting = self._all_waiting().bags.indices
        used = (find(self.store.vocabulary, tokens) != UNKNOWN) | np.isin(tokens, waiting)
        return {token: self._names[token] for token in tokens[used].tolist()}

    def _expire(self, *cached: str) -> None:
        for name in cached:
            vars(self).pop(name, None)


def _part(changes: Changes, start: int, stop: int) -> Changes:
    hashes, counts, indptr = changes.bags
    entries = slice(indptr[start], indptr[stop])
    bags = Bags(hashes[entries], counts[entries], indptr[start : stop + 1] - indptr[start])
    return Changes(bags, changes.classes[start:stop], changes.slots[start:stop])
