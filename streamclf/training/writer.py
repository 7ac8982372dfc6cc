"""Examples that a command sends: all are checked against the fleet's model before any is appended."""

import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Self

import msgspec
from xxhash import xxh3_128_intdigest

from streamclf.errors import BadInput, StreamclfError
from streamclf.examples import Item, Label, class_key, names_of
from streamclf.ids import id_hash
from streamclf.training import records
from streamclf.training.label_index import content_of
from streamclf.training.log import TrainingLog
from streamclf.training.records import Example, Origin, Rank, Stamp
from streamclf.training.replica import Replica

_RANKS = {"teach": Rank.TAUGHT, "promote": Rank.PROMOTED}
_ID_TAKEN = (
    "an earlier row has the same id and other content, and an id holds one example; "
    "make the ids distinct, or rename their column to do without them"
)


class Refused(BadInput):
    def __init__(self, index: int, reason: str) -> None:
        super().__init__(reason)
        self.index = index


class ExampleWriter:
    """Accepted examples wait in a temporary file, so that memory does not grow with their text."""

    def __init__(self, log: TrainingLog, replica: Replica, origin: Origin) -> None:
        if replica.frozen:
            raise StreamclfError("nothing was sent, since learning is frozen; see `streamclf model status`")
        self.accepted = 0
        # Of those, the ones whose id has an example already.
        self.replaced = 0
        # Left out: the fleet has this very label, has one that outranks it, or has forgotten the id.
        self.known = self.outranked = self.forgotten = 0
        self._log = log
        self._replica = replica
        self._origin = origin
        self._run = os.urandom(4).hex()
        self._began = int(time.time() * 1000)
        self._rows = 0
        self._ids: set[int] = set()
        self._repeats: Counter[str] = Counter()
        # The hash of each id that was given: the digest of its item.
        self._digests: dict[int, int] = {}
        # The first example of each class, by which later batches see how many classes there are by then.
        self._firsts: dict[str, Example] = {}
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def add_labelled(self, ids: Sequence[str | None], items: Sequence[Item], labels: Sequence[Label]) -> None:
        """An id may come again to correct its label. With another item, one of the two would be lost."""
        examples = []
        for index, (id_, item, label) in enumerate(zip(ids, items, labels, strict=True)):
            digest = xxh3_128_intdigest(msgspec.json.encode(item, order="sorted"))
            if id_ and self._digests.setdefault(id_hash(id_), digest) != digest:
                raise Refused(index, _ID_TAKEN)
            stamp = Stamp(_RANKS[self._origin], self._began, 0, self._rows)
            example = Example(id_ or self._content_id(digest), stamp, self._origin, label=label)
            examples.append(example.about(item))
            self._rows += 1
        self.add(examples)

    def add_class(self, name: str, texts: Mapping[str, str]) -> None:
        label: Label = [name] if self._replica.classifier.multi_label else name
        self.add_labelled(list(texts), list(texts.values()), [label] * len(texts))

    def add(self, examples: Sequence[Example]) -> None:
        """Raises `Refused`, with the place of the first example that cannot be learned."""
        wanted = {index: example for index, example in enumerate(examples) if self._is_wanted(example)}
        lessons = {index: example for index, example in wanted.items() if example.label is not None}
        earlier = list(self._firsts.values())
        if reasons := self._replica.refusals([*earlier, *lessons.values()]):
            first = min(reasons)
            raise Refused(list(lessons)[first - len(earlier)], reasons[first])
        for index, example in wanted.items():
            example.run = self._run
            value = records.encode(example)
            if len(value) > self._log.record_limit:
                raise Refused(index, f"the example is too large for topic {self._log.partition.topic}")
            self._spool.write(value + b"\n")
            for name in names_of(example.label):
                self._firsts.setdefault(class_key(name), example)
        self.accepted += len(wanted)

    def pushed_out(self, max_examples: int) -> int:
        return max(0, self._replica.classifier.examples + self.accepted - self.replaced - max_examples)

    def send(self, on_progress: Callable[[int], None] | None = None) -> None:
        """Return once all are durable."""
        self._log.append_examples(self._spooled(), on_progress)

    def _spooled(self) -> Iterator[bytes]:
        self._spool.seek(0)
        return (line[:-1] for line in self._spool)

    def _is_wanted(self, example: Example) -> bool:
        hashed_id = id_hash(example.id)
        entry = self._replica.ledger.get(hashed_id)
        repeated = hashed_id in self._ids
        if hashed_id in self._replica.edits.forgotten:
            self.forgotten += 1
        elif (
            entry
            and not repeated
            and entry.content == content_of(example)
            and entry.stamp[0] >= example.stamp.rank
        ):
            self.known += 1
        elif entry and entry.stamp >= example.stamp:
            self.outranked += 1
        else:
            self.replaced += entry is not None or repeated
            self._ids.add(hashed_id)
            return True
        return False

    def _content_id(self, digest: int) -> str:
        """Not from the label, so that teaching a mended file corrects. Repeated rows are numbered."""
        name = f"{digest:032x}"[:20]
        self._repeats[name] += 1
        return name if self._repeats[name] == 1 else f"{name}-{self._repeats[name]}"
