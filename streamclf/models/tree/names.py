"""What tokens are called in rules and explanations."""

from collections.abc import Container, Sequence
from itertools import chain, filterfalse

import numpy as np

from streamclf.examples import Item
from streamclf.features.bags import Bags
from streamclf.features.extractors import PlainFeatures
from streamclf.features.spelling import words
from streamclf.kernels.jit import Array, kernel

NAMED_FEATURES = PlainFeatures(attributes=True)
_LONGEST_NAME = 100


def names_in(items: Sequence[Item]) -> dict[int, str]:
    """Name each token as it was first spelled: by its word, its feature's name or its category's value."""
    texts = [item for item in items if isinstance(item, str)]
    # Apart, since one character beyond ASCII would take them all off the fast path.
    names = words("\n".join(filter(str.isascii, texts))) | words("\n".join(filterfalse(str.isascii, texts)))
    if records := [item for item in items if isinstance(item, dict)]:
        features = chain.from_iterable(map(dict.items, records))
        pairs = ((value if isinstance(value, str) else name, name) for name, value in features)
        tokens = NAMED_FEATURES.transform(records).indices.tolist()
        for token, name in zip(tokens, chain.from_iterable(pairs), strict=True):
            names.setdefault(token, name)
    return names


def new_names(named: Container[int], items: Sequence[Item], bags: Bags) -> dict[int, str]:
    """Name the tokens that have no name yet. That is slow, so only the items that bring one are read."""
    firsts = _first_uses(bags.indices)
    new = firsts[[token not in named for token in bags.indices[firsts].tolist()]]
    if not len(new):
        return {}
    owners = np.unique(np.searchsorted(bags.indptr, new, side="right") - 1)
    names = names_in([items[i] for i in owners.tolist()])
    return {token: _shortened(names[token]) for token in bags.indices[new].tolist()}


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


@kernel
def _first_uses(tokens: Array) -> Array:
    seen: set[int] = set()
    firsts = np.empty(len(tokens), np.int64)
    for i, token in enumerate(tokens):
        if token not in seen:
            firsts[len(seen)] = i
            seen.add(token)
    return firsts[: len(seen)]
