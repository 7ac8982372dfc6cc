"""Records to bags, with a token and a value for each feature."""

import struct
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
from numpy import float32, uint64
from xxhash import xxh3_64_intdigest

from streamclf.examples import Features, class_key
from streamclf.features.bags import ATTRIBUTE, CATEGORY, KIND_BITS, NUMBER, Bags
from streamclf.kernels.arithmetic import MULTIPLIER, mix64
from streamclf.kernels.jit import Array, inlined, lean_kernel

_IS_BLANK = np.array([code < 0x80 and chr(code).isspace() for code in range(256)])


def record_bags(records: Sequence[Features], attributes: bool = False, numbers: bool = True) -> Bags:
    """Hash the records. `attributes` adds a token for each name. Without `numbers`, all are categories."""
    # Each pass over the values is one call into C, since those passes are most of the time.
    values = list(chain.from_iterable(map(dict.values, records)))
    indptr = np.fromiter(chain([0], map(len, records)), np.int64, len(records) + 1).cumsum()
    step = 2 if attributes else 1
    bags = Bags(np.empty(step * len(values), uint64), np.empty(step * len(values), float32), step * indptr)
    if values:
        amounts, spellings = _parted(values, numbers)
        arrays = np.frombuffer(amounts, float32), np.frombuffer(spellings, np.uint8)
        _write(_name_digests(records), *arrays, step, bags)
    return bags


def _parted(values: list[Any], numbers: bool) -> tuple[bytes, bytes]:
    """Return the packed amounts, and the categories' spellings in one case with NULs between them.

    There are no amounts if all values are categories. Otherwise a category's amount is NaN.
    """
    with suppress(struct.error, TypeError):  # There are both numbers and texts.
        if numbers and isinstance(values[0], float):
            return _amounts(values), b""
        return b"", _text_spellings(values)
    if not numbers:
        return b"", _spellings(values)
    texts = list(filter(str.__instancecheck__, values))
    return _amounts(list(map(dict.fromkeys(texts, np.nan).get, values, values))), _text_spellings(texts)


def _amounts(numbers: list[Any]) -> bytes:
    """Pack numbers as float32. NumPy is slower, and would also read a number out of a text."""
    return struct.Struct(f"{len(numbers)}f").pack(*numbers)


def _text_spellings(texts: list[Any]) -> bytes:
    """Raise TypeError if one is not a text."""
    whole = "\0".join(texts)
    is_plain = whole.isascii() and whole.count("\0") < len(texts)
    return whole.lower().encode() if is_plain else _spellings(texts)


def _spellings(values: list[Any]) -> bytes:
    # No capital is left in a key, so one can stand for a NUL.
    keys = {value: _key(value).replace("\0", "N") for value in set(values)}
    return "\0".join(map(keys.__getitem__, values)).encode(errors="surrogatepass")


def _key(value: float | str) -> str:
    """Spell a value without case or outer spaces. A fraction keeps two digits, so that it can recur."""
    if isinstance(value, str):
        return class_key.__wrapped__(value)  # past the cache, which would keep long values in memory
    return str(int(value)) if value.is_integer() else f"{float(f'{value:.2g}'):g}"


def _name_digests(records: Sequence[Features]) -> Array:
    """Hash the feature names of every record or, if all records have the same ones, of the first."""
    first = list(records[0])
    if all(map(first.__eq__, map(list, records))):
        return _layout_digests(tuple(first))
    keys = {name: _key(name) for name in set().union(*records)}
    if len(set(keys.values())) < len(keys):
        return np.concatenate(list(map(_layout_digests, map(tuple, records))))
    digests = {name: _digest(key) for name, key in keys.items()}
    return np.fromiter(map(digests.__getitem__, chain.from_iterable(records)), uint64)


@lru_cache(maxsize=16)
def _layout_digests(names: tuple[str, ...]) -> Array:
    """Hash one record's names. Case matters only among names that differ in nothing else."""
    keys = list(map(_key, names))
    uses = Counter(keys)
    spellings = (key if uses[key] == 1 else name for name, key in zip(names, keys, strict=True))
    return np.fromiter(map(_digest, spellings), uint64)


def _digest(name: str) -> int:
    return xxh3_64_intdigest(name.encode(errors="surrogatepass")) & ~KIND_BITS


@lean_kernel
def _write(names: Array, amounts: Array, spellings: Array, step: int, bags: Bags) -> None:
    """Write each feature's tokens and values to the bags. The `names` start again when they run out."""
    column = at = 0
    for i in range(len(bags.indices) // step):
        name = names[column]
        column = column + 1 if column + 1 < len(names) else 0
        if len(amounts) and not np.isnan(amounts[i]):
            token, amount = name | uint64(NUMBER), amounts[i]
        else:
            digest, at = _next_digest(spellings, at, name)
            token, amount = digest & ~uint64(KIND_BITS) | uint64(CATEGORY), float32(1)
        bags.indices[step * i], bags.data[step * i] = token, amount
        if step == 2:
            bags.indices[2 * i + 1], bags.data[2 * i + 1] = name | uint64(ATTRIBUTE), amount


@inlined
def _next_digest(spellings: Array, at: int, name: Any) -> tuple[Any, int]:
    """Hash a name with the spelling that starts at an offset. Also return where the next one starts."""
    while at < len(spellings) and _IS_BLANK[spellings[at]]:
        at += 1
    digest = so_far = name
    while at < len(spellings) and spellings[at]:
        so_far = (so_far ^ uint64(spellings[at])) * MULTIPLIER
        digest = digest if _IS_BLANK[spellings[at]] else so_far
        at += 1
    return mix64(digest), at + 1
