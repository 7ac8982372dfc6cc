"""Columns of strings, which a batch passes from stage to stage with no Python object for each row."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar, overload

import msgspec
import numpy as np

from streamclf.kernels.jit import Array, inlined, lean_kernel
from streamclf.kernels.packed import PADDING, Packed, copy, put

T = TypeVar("T")

# Up to this many rows, a step of Python for each costs less than setting up a kernel.
FEW_ROWS = 48
# These are MessagePack's tags for a text, for bytes and for an array, each with a length in four bytes.
_BARE, _TEXT, _BYTES, _ARRAY = 0, 0xDB, 0xC6, 0xDD
_TAG_BYTES = 5
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder().decode


class Strings(Sequence[str]):
    """Texts as UTF-8 in one buffer. It is made of that buffer or of a list, and derives the other on demand.

    >>> texts = Strings.of(["née", "", "x"])
    >>> texts.packed.bounds.tolist(), Strings(texts.packed)[::2]
    ([0, 4, 4, 5], Strings(['née', 'x']))
    """

    def __init__(self, packed: Packed) -> None:
        # numba would compile each kernel a second time for a buffer that is writable.
        packed.utf8.flags.writeable = False
        self.packed = packed
        self._list: list[str] | None = None

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Strings":
        if isinstance(texts, Strings):
            return texts
        self = cls.__new__(cls)
        self._list = texts if type(texts) is list else list(texts)
        return self

    @cached_property
    def packed(self) -> Packed:
        """Raise TypeError if one is not a text."""
        return pack_bytes(self.tobytes())

    @cached_property
    def sizes(self) -> Array:
        """Return each text's length in bytes."""
        sizes: Array = self.packed.bounds[1:] - self.packed.bounds[:-1]
        return sizes

    def tolist(self) -> list[str]:
        """Return the texts, in a list that the caller must not change."""
        if self._list is None and len(self) > FEW_ROWS:
            self._list = _objects(self.packed, _every(len(self)), _TEXT)
        elif self._list is None:
            data, bounds = self.packed.utf8.data, self.packed.bounds.tolist()
            self._list = [str(data[start:end], "utf-8") for start, end in pairwise(bounds)]
        return self._list

    def tobytes(self) -> list[bytes]:
        if self._list is None:
            return joined_rows(self.packed, _every(len(self)))
        try:
            return list(map(str.encode, self._list))
        except UnicodeEncodeError:  # A lone surrogate is no character.
            return [str.encode(text, errors="ignore") for text in self._list]

    def take(self, rows: Array) -> "Strings":
        return Strings(gather(self.packed, rows[:, None]))

    def replaced(self, rows: Sequence[int] | Array, others: "Strings") -> "Strings":
        """Return these texts, with the others in place of those in some ascending rows."""
        if len(rows) == len(self):
            return others
        picks = np.arange(len(self))
        picks[rows] = np.arange(len(self), len(self) + len(rows))
        return Strings(concatenated([self.packed, others.packed])).take(picks)

    def __len__(self) -> int:
        return len(self.packed.bounds) - 1 if self._list is None else len(self._list)

    def __iter__(self) -> Iterator[str]:
        return iter(self.tolist())

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> "Strings": ...

    def __getitem__(self, index: int | slice) -> "str | Strings":
        if not isinstance(index, slice) and self._list is not None:
            return self._list[index]
        if isinstance(index, slice) and "packed" not in vars(self):
            return Strings.of(self.tolist()[index])
        rows, (utf8, bounds) = range(len(self))[index], self.packed
        if isinstance(rows, int):
            return str(utf8.data[bounds[rows] : bounds[rows + 1]], "utf-8")
        if rows.step != 1 or not rows:
            return self.take(np.array(rows, np.int64))
        bounds = bounds[rows.start : rows.stop + 1]
        return Strings(Packed(utf8[bounds[0] : bounds[-1] + len(PADDING)], bounds - bounds[0]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | Strings) and self.tolist() == list(other)

    def __repr__(self) -> str:
        return f"Strings({self.tolist()!r})"


class Categorical(Sequence[T]):
    """A column whose row i is `values[codes[i]]`, which suits one with few distinct values.

    >>> Categorical(objects(["a", "b", None]), np.array([0, -1, 0])).counts()
    [('a', 2), (None, 1)]
    """

    def __init__(self, values: Array, codes: Array) -> None:
        """`values` is an array of objects, which may repeat. A negative code counts from its end."""
        self.values, self.codes = values, codes

    def positions(self) -> Array:
        """Return the codes with none negative."""
        return np.where(self.codes < 0, self.codes + len(self.values), self.codes)

    def tolist(self) -> list[T]:
        cells: list[T] = self.values[self.codes].tolist()
        return cells

    def take(self, rows: Array | slice) -> "Categorical[T]":
        return Categorical(self.values, self.codes[rows])

    def filled(self) -> Array:
        """Say of each row whether its value is true, as None and an empty text are not."""
        marks: Array = self.values.astype(bool)[self.codes]
        return marks

    def counts(self) -> list[tuple[T, int]]:
        """Return each value that occurs, with its number of rows."""
        counts = np.bincount(self.positions())
        (found,) = counts.nonzero()
        return list(zip(self.values[found].tolist(), counts[found].tolist(), strict=True))

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[T]:
        return iter(self.tolist())

    def __getitem__(self, index: Any) -> Any:
        return self.take(index) if isinstance(index, slice) else self.values[self.codes[index]]


def taken(cells: Sequence[T], rows: Sequence[int] | Array) -> Sequence[T]:
    """Return some rows of any column, in a column of the same kind."""
    if isinstance(cells, Categorical) or (isinstance(cells, Strings) and len(cells) > FEW_ROWS):
        return cells.take(np.asarray(rows, np.int64))
    return [cells[row] for row in rows]


def objects(cells: Sequence[Any]) -> Array:
    """Return a vector of objects, even if they are lists."""
    return np.fromiter(cells, object, len(cells))


def all_filled(cells: Sequence[Any]) -> bool:
    """Say whether no cell is None or empty."""
    if isinstance(cells, Strings) and len(cells) > FEW_ROWS:
        return bool(cells.sizes.all())
    return all(cells)


def pack_bytes(parts: Sequence[bytes]) -> Packed:
    bounds = np.zeros(len(parts) + 1, np.int64)
    np.fromiter(map(len, parts), np.int64, len(parts)).cumsum(out=bounds[1:])
    return Packed(np.frombuffer(b"".join([*parts, PADDING]), np.uint8), bounds)


def concatenated(parts: Sequence[Packed]) -> Packed:
    ends = np.cumsum([0, *(part.bounds[-1] for part in parts)])
    utf8 = np.frombuffer(
        b"".join([*(part.utf8.data[: part.bounds[-1]] for part in parts), PADDING]), np.uint8
    )
    return Packed(utf8, np.concatenate([[0], *map(np.add, (part.bounds[1:] for part in parts), ends)]))


def gather(table: Packed, picks: Array, tag: int = _BARE) -> Packed:
    """Return a string for each row of `picks`, which joins the table's strings that the row names."""
    table, picks = table._replace(utf8=table.utf8.view()), np.ascontiguousarray(picks, np.int64)
    table.utf8.flags.writeable = False
    bounds = np.empty(len(picks) + 1, np.int64)
    size = _measure(table.bounds, picks, tag, bounds)
    out = Packed(np.empty(size + len(PADDING), np.uint8), bounds)
    _gather(table, picks, tag, out)
    out.utf8[size:] = 0
    return out


def joined_rows(table: Packed, picks: Array) -> list[bytes]:
    """Do as `gather` does, but return an object for each row."""
    return _objects(table, picks, _BYTES)


def as_msgpack(cells: Sequence[Any], rows: Array) -> Packed:
    """Return these rows of any column, each as a MessagePack value."""
    if len(rows) > FEW_ROWS and isinstance(cells, Strings):
        return gather(cells.packed, rows[:, None], _TEXT)
    if len(rows) > FEW_ROWS and isinstance(cells, Categorical):
        return gather(pack_bytes(list(map(_encode, cells.values))), cells.positions()[rows, None])
    return pack_bytes(list(map(_encode, map(list(cells).__getitem__, rows.tolist()))))


def msgpack_array(values: Packed, start: int, stop: int) -> bytes:
    """Return a MessagePack array of some values, each of which is MessagePack already."""
    data = values.utf8.data[values.bounds[start] : values.bounds[stop]]
    return (_ARRAY << 32 | stop - start).to_bytes(_TAG_BYTES) + data


def _every(n_rows: int) -> Array:
    return np.arange(n_rows)[:, None]


def _objects(table: Packed, picks: Array, tag: int) -> list[Any]:
    """msgspec makes objects several times as fast as slicing does, so the rows go to it as MessagePack."""
    made: list[Any] = _decode(msgpack_array(gather(table, picks, tag), 0, len(picks)))
    return made


@lean_kernel
def _measure(ends: Array, picks: Array, tag: int, bounds: Array) -> int:
    size = bounds[0] = 0
    for row in range(len(picks)):
        for pick in picks[row]:
            size += ends[pick + 1] - ends[pick]
        size = bounds[row + 1] = size + (_TAG_BYTES if tag else 0)
    return size


@lean_kernel
def _gather(table: Packed, picks: Array, tag: int, out: Packed) -> None:
    for row in range(len(picks)):
        at = out.bounds[row]
        if tag:
            at = _put_tag(out.utf8, at, tag, out.bounds[row + 1] - at - _TAG_BYTES)
        for pick in picks[row]:
            at = copy(table.utf8, table.bounds[pick], table.bounds[pick + 1], out.utf8, at)


@inlined
def _put_tag(utf8: Array, at: int, tag: int, length: int) -> int:
    at = put(utf8, at, tag)
    for shift in (24, 16, 8, 0):
        at = put(utf8, at, length >> shift & 0xFF)
    return at
