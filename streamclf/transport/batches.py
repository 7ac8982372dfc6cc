"""The batches that belong to no client, and the measuring of any batch."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain

from streamclf.transport.protocol import Batch, Headers, Record

# Python takes about this many bytes for a header, beside its name and value.
_HEADER_BYTES = 150


class RecordBatch:
    """A `Batch` over records that already exist."""

    def __init__(self, records: list[Record]) -> None:
        self._records = records
        self.keys = [record.key for record in records]
        self.values = [record.value for record in records]
        self._headers: list[Headers | None] = [record.headers or None for record in records]

    @property
    def nbytes(self) -> int:
        return total_length(self.values) + total_length(self.keys) + header_bytes(self.headers())

    def topics(self) -> list[str]:
        return [record.partition.topic for record in self._records]

    def headers(self) -> list[Headers | None]:
        return self._headers

    def record(self, index: int) -> Record:
        return self._records[index]


class JoinedBatch:
    """A `Batch` over several others, one after another."""

    def __init__(self, parts: Sequence[Batch]) -> None:
        self._parts = parts
        self._starts = [0, *accumulate(len(part.values) for part in parts)]
        self.keys: list[bytes | None] = []
        self.values: list[bytes | None] = []
        for part in parts:
            self.keys += part.keys
            self.values += part.values

    def topics(self) -> list[str]:
        return list(chain.from_iterable(part.topics() for part in self._parts))

    def headers(self) -> list[Headers | None]:
        return list(chain.from_iterable(part.headers() for part in self._parts))

    def record(self, index: int) -> Record:
        part = bisect_right(self._starts, index) - 1
        return self._parts[part].record(index - self._starts[part])


def records_of(batch: Batch) -> list[Record]:
    return list(map(batch.record, range(len(batch.values))))


def record_bytes(record: Record) -> int:
    return total_length([record.key, record.value]) + header_bytes([record.headers])


def total_length(fields: Iterable[bytes | str | None]) -> int:
    return sum(map(len, filter(None, fields)))


def header_bytes(headers: Iterable[Headers | None]) -> int:
    pairs = list(chain.from_iterable(filter(None, headers)))
    return _HEADER_BYTES * len(pairs) + total_length(chain.from_iterable(pairs))
