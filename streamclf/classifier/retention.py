"""Which examples are retained, in which of a model's slots, and which leave first."""

from collections import Counter, OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np

from streamclf.classifier.originals import Originals
from streamclf.kernels.jit import Array
from streamclf.kernels.strings import FEW_ROWS

# A class this small keeps its examples, however old, as long as such classes fill at most half the room.
FLOOR = 50
# Guesses may take this share of `max_examples` on top of it, so that a full model can still learn them.
GUESS_SHARE = 0.1
# A class is verified once people have given it this many labels, or half of its labels.
_VERIFYING_LABELS = 10
# Python takes about this many bytes for a queue's entry, and for each label.
_ENTRY_BYTES, _LABEL_BYTES = 260, 8


class Examples(NamedTuple):
    """The columns that retention needs of some examples."""

    keys: Sequence[int | None]  # hashes of their ids
    classes: Sequence[Sequence[int]]
    guessed: Sequence[bool]
    sizes: Sequence[int]

    def part(self, start: int, stop: int) -> "Examples":
        if stop - start == len(self.keys):
            return self
        return Examples._make(column[start:stop] for column in self)


class Admission(NamedTuple):
    """Where examples went, and how things stood just before each."""

    slots: Array  # int32
    corrections: Array  # bool: the slot held an earlier label for the same id
    present: list[int]  # how many classes had examples, if it was asked for
    unverified: Array | None  # float32 (examples, classes), if it was asked for and there are guesses


class Retention:
    """Two queues of examples, oldest first: the labels that people gave, and the guesses.

    Keys are 64-bit hashes of ids, and an example without one has `~slot`. The Classifier's lock guards it.
    """

    def __init__(self, max_examples: int, max_classes: int, originals: Originals) -> None:
        self.max_examples, self.originals = max_examples, originals
        self.class_counts: list[int] = []
        self.present = 0  # how many classes have examples
        self.labelled: OrderedDict[int, int] = OrderedDict()  # from key to slot
        self.guesses: OrderedDict[int, int] = OrderedDict()
        # By class, from 0 to 1: how far it rests on guesses alone. It is 0 once the class is verified.
        self.unverified = np.zeros(max_classes, np.float32)
        self._guess_counts = [0] * max_classes
        self._classes: list[Sequence[int]] = []  # by slot
        self._sizes: list[int] = []  # by slot
        self._vacant: list[int] = []

    def __len__(self) -> int:
        return len(self.labelled) + len(self.guesses)

    @property
    def nbytes(self) -> int:
        return _ENTRY_BYTES * len(self) + _LABEL_BYTES * sum(self.class_counts)

    def admit(self, examples: Examples, answered: bool) -> Admission:
        """Give the examples slots. Stop before one whose id is in the other queue."""
        if not answered and len(examples.keys) > FEW_ROWS and self._can_append(examples):
            return self._append(examples)
        slots: list[int] = []
        corrections, present, history = [], [], []
        track_unverified = answered and (bool(self.guesses) or any(examples.guessed))
        n_classes = max(chain([len(self.class_counts) - 1], *examples.classes)) + 1 if track_unverified else 0
        for key, labels, guessed, size in zip(*examples, strict=True):
            queue, other = (self.guesses, self.labelled) if guessed else (self.labelled, self.guesses)
            if key in other:
                break
            present.append(self.present)
            corrections.append(key in queue)
            if track_unverified:
                history.append(self.unverified[:n_classes].copy())
            slot = self._vacate(key) if key is not None and key in queue else self._free_slot(guessed)
            queue[~slot if key is None else key] = slot
            self._classes[slot], self._sizes[slot] = labels, size
            self._count(labels, 1, guessed)
            slots.append(slot)
        unverified = np.array(history) if history else None
        return Admission(np.array(slots, np.int32), np.array(corrections, bool), present, unverified)

    def release(self, keys: Sequence[int]) -> Array:
        """Let go of those of the keys that are retained, and return their slots."""
        slots = [self._vacate(key) for key in keys if key in self.labelled or key in self.guesses]
        self._vacant += slots
        self.originals.drop(slots)
        return np.array(slots, np.int32)

    def retained(self) -> Iterator[tuple[int | None, int, Sequence[int], bool]]:
        """Yield each example's key, slot and classes, and whether it is a guess. Guesses come last."""
        for queue in (self.labelled, self.guesses):
            for key, slot in queue.items():
                yield key if key > 0 else None, slot, self._classes[slot], queue is self.guesses

    def drop_empty_classes(self) -> None:
        while self.class_counts and not self.class_counts[-1]:
            self.class_counts.pop()

    def to_evict(self, share: float, only_guesses: bool) -> list[int]:
        """Choose keys whose examples make up about this share of the total size.

        Guesses go first, and the newest few examples of each class go last. Otherwise examples go by their
        size times their age, so that a flood of huge ones pushes out its own kind.
        """
        keys, slots = [*self.guesses, *self.labelled], [*self.guesses.values(), *self.labelled.values()]
        classes = [self._classes[slot] for slot in slots]
        sizes = np.array(self._sizes)[slots] * np.maximum(1.0, list(map(len, classes)))
        ages = sizes[::-1].cumsum()[::-1]
        spared = _newest_few(np.array([labels[0] if labels else -1 for labels in classes]), sizes)
        order = np.lexsort((-sizes * ages, np.arange(len(keys)) >= len(self.guesses), spared))
        order = order[order < len(self.guesses)] if only_guesses else order
        count = np.searchsorted(sizes[order].cumsum(), share * ages[0]) + 1
        return [keys[i] for i in order[:count].tolist()]

    def state(self) -> dict[str, Array]:
        keys = chain(self.labelled, self.guesses)
        return {
            "keys": np.array([max(key, 0) for key in keys], np.uint64),
            "slots": np.fromiter(chain(self.labelled.values(), self.guesses.values()), np.int32),
            "counts": np.array([len(self.labelled), len(self.class_counts)]),
            "vacant": np.array(self._vacant, np.int32),
            "sizes": np.array(self._sizes, np.int32),
            "labels": np.fromiter(map(len, self._classes), np.int32),
            "classes": np.fromiter(chain.from_iterable(self._classes), np.int16),
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        n_labelled, n_classes = state["counts"].tolist()
        # Equal numbers share one object, as they did before.
        classes = np.arange(n_classes).astype(object)[state["classes"]]
        spans = pairwise(accumulate(state["labels"].tolist(), initial=0))
        self._classes = [tuple(classes[start:stop]) for start, stop in spans]
        self._vacant, self._sizes = state["vacant"].tolist(), state["sizes"].tolist()
        self.class_counts = [0] * n_classes
        for i, (key, slot) in enumerate(zip(state["keys"].tolist(), state["slots"].tolist(), strict=True)):
            (self.labelled if i < n_labelled else self.guesses)[key or ~slot] = slot
            self._count(self._classes[slot], 1, i >= n_labelled)

    def _can_append(self, examples: Examples) -> bool:
        """Say whether all are people's labels that take a new slot, as when a file is learned."""
        if self._vacant or any(examples.guessed) or len(self) + len(examples.keys) > self.max_examples:
            return False
        keys = list(filter(None, examples.keys))
        is_new = self.labelled.keys().isdisjoint(keys) and self.guesses.keys().isdisjoint(keys)
        return is_new and len(set(keys)) == len(keys)

    def _append(self, examples: Examples) -> Admission:
        slots = range(len(self._sizes), len(self._sizes) + len(examples.keys))
        for key, slot in zip(examples.keys, slots, strict=True):
            self.labelled[key or ~slot] = slot
        self._classes += examples.classes
        self._sizes += examples.sizes
        for labels, times in Counter(map(tuple, examples.classes)).items():
            self._count(labels, times, guessed=False)
        return Admission(
            np.arange(slots.start, slots.stop, dtype=np.int32), np.zeros(len(slots), bool), [], None
        )

    def _free_slot(self, guessed: bool) -> int:
        """Find a slot for a new example. Only a person's label evicts a person's label."""
        if len(self.labelled) + len(self.guesses) >= self.max_examples:
            if not guessed and len(self.labelled) >= self.max_examples:
                return self._vacate(self._oldest_labelled())
            if len(self.guesses) + guessed > max(1, self.max_examples * GUESS_SHARE):
                return self._vacate(next(iter(self.guesses)))
        if self._vacant:
            return self._vacant.pop()
        self._classes.append(())
        self._sizes.append(0)
        return len(self._sizes) - 1

    def _oldest_labelled(self) -> int:
        """Return the key to evict. Examples of small classes go to the back of the queue instead."""
        floor = min(FLOOR, self.max_examples // (2 * max(1, self.present)))
        while True:
            key = next(iter(self.labelled))
            for label in self._classes[self.labelled[key]]:
                if self.class_counts[label] - self._guess_counts[label] <= floor:
                    self.labelled.move_to_end(key)
                    break
            else:
                return key

    def _vacate(self, key: int) -> int:
        guessed = key in self.guesses
        slot = (self.guesses if guessed else self.labelled).pop(key)
        self._count(self._classes[slot], -1, guessed)
        self._classes[slot] = ()
        return slot

    def _count(self, labels: Sequence[int], step: int, guessed: bool) -> None:
        counts = self.class_counts
        for label in labels:
            if label >= len(counts):
                counts += [0] * (label + 1 - len(counts))
            total = counts[label] = counts[label] + step
            if not total or total == step:
                self.present += 1 if total else -1
            if guessed or self._guess_counts[label]:
                guesses = self._guess_counts[label] = self._guess_counts[label] + step * guessed
                unbacked = _VERIFYING_LABELS / (_VERIFYING_LABELS + total - guesses)
                self.unverified[label] = max(0, 2 * guesses / max(1, total) * unbacked - 1)


def _newest_few(classes: Array, sizes: Array) -> Array:
    """Flag the last FLOOR examples of each class, as far as all those flagged take half the total size."""
    order = np.argsort(classes, kind="stable")[::-1]
    _, firsts, groups = np.unique(classes[order], return_index=True, return_inverse=True)
    totals = sizes[order].cumsum()
    ranks, held = np.arange(len(order)) - firsts[groups], totals - (totals - sizes[order])[firsts][groups]
    flags = np.empty(len(order), bool)
    flags[order] = (ranks < FLOOR) & (held <= totals[-1] / (2 * len(firsts)))
    return flags
