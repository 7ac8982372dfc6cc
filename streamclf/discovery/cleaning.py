"""Cleaning texts that have no labels, by the same steps as a classifier's.

In place of classes, likeness decides. A sentence that recurs is boilerplate unless the texts that have it
are otherwise alike. Quotes are read only if they tend to be like the replies that they stand in.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from streamclf.discovery.records import MAX_CHARS
from streamclf.discovery.space import deduplicate, weighted_sample
from streamclf.discovery.vectors import fit
from streamclf.features.cleaning.compose import PRIOR_WEIGHTS, composed
from streamclf.features.cleaning.lines import REPLY
from streamclf.features.cleaning.sentences import Sentences, sentences_of
from streamclf.features.cleaning.triage import to_clean
from streamclf.features.text import ASIDE
from streamclf.kernels.jit import Array

# The decisions rest on this many distinct texts, which are read a few at a time.
_SAMPLE, _AT_ONCE = 4000, 250
# A sentence recurs if it is in this many of them. Its likeness is taken over the openings of a few.
_LEAST_REPEATS, _COMPARED, _COMPARED_CHARS = 5, 40, 400
# Texts are alike if their mean cosine is this much above that of any two.
_ALIKE, _QUOTE_ALIKE = 0.06, 0.04
# With this weight a quote is written as an aside, whose mark tells it from the other aside.
_QUOTE_WEIGHT, _QUOTE_MARK = 0.2, f"{chr(ASIDE)}2"


def cleaned(messages: list[str]) -> list[str]:
    """Return what should be clustered of each message.

    >>> cleaned([f"<p>Virus checked.</p><p>{word}</p>" for word in ("fee", "pin", "card", "loan", "tax")])
    ['fee', 'pin', 'card', 'loan', 'tax']
    """
    distinct, text_of = deduplicate(messages)
    if not (rows := to_clean(distinct)):
        return messages
    texts = [distinct[i] for i in rows]
    sample = [texts[i] for i in weighted_sample(np.ones(len(texts)), _SAMPLE)[0]]
    holders = _recurring(sample)
    weights = PRIOR_WEIGHTS.copy()
    weights[REPLY] = _QUOTE_WEIGHT
    rest = list(_composed(sample, holders, weights, asides=True))
    own = [text.partition(chr(ASIDE))[0][:_COMPARED_CHARS] for text in rest]
    quotes = [text.partition(_QUOTE_MARK)[2].partition(chr(ASIDE))[0] for text in rest]
    vectors = fit(own + quotes, np.ones(2 * len(own)))[1]
    own_vectors, quote_vectors = vectors[: len(own)], vectors[len(own) :]

    usual = _likeness(own_vectors)
    boilerplate = {
        key: some
        for key, some in holders.items()
        if _likeness(own_vectors[some[:_COMPARED]]) < usual + _ALIKE
    }
    if len(quoting := np.flatnonzero(list(map(len, quotes)))) > 1:
        replies = own_vectors[quoting]
        gain = replies.multiply(
            quote_vectors[quoting] - quote_vectors[np.roll(quoting, len(quoting) // 2)]
        ).sum()
        weights[REPLY] = gain / len(quoting) >= _QUOTE_ALIKE
    for i, text in zip(rows, _composed(texts, boilerplate, weights, asides=False), strict=True):
        distinct[i] = text[:MAX_CHARS]
    return [distinct[i] for i in text_of.tolist()]


def _recurring(texts: list[str]) -> dict[int, list[int]]:
    """Return the texts that have each recurring sentence, by its key."""
    holders, row = defaultdict(list), 0
    for sentences in _sentences(texts):
        for first, stop in pairwise(sentences.indptr.tolist()):
            for key in set(sentences.keys[first:stop].tolist()):
                holders[key].append(row)
            row += 1
    return {key: rows for key, rows in holders.items() if len(rows) >= _LEAST_REPEATS}


def _likeness(vectors: csr_array) -> float:
    """Return the mean cosine of two different rows."""
    count, total = vectors.shape[0], np.bincount(vectors.indices, vectors.data)
    return float(total @ total - vectors.data @ vectors.data) / max(count * (count - 1), 1)


def _composed(
    texts: list[str], boilerplate: dict[int, list[int]], weights: Array, asides: bool
) -> Iterator[str]:
    repeats = {key: len(rows) for key, rows in boilerplate.items()}
    for sentences in _sentences(texts):
        keys = sentences.keys[: sentences.indptr[-1]].tolist()
        yield from composed(
            sentences, np.array([repeats.get(key, 0) for key in keys], np.int32), weights, asides
        )


def _sentences(texts: list[str]) -> Iterator[Sentences]:
    return (sentences_of(texts[start : start + _AT_ONCE]) for start in range(0, len(texts), _AT_ONCE))
