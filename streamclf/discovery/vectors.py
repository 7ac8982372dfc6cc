"""Texts to sparse tf-idf vectors, over the words that a set of texts has in common."""

import re
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from streamclf.discovery.records import MAX_CHARS
from streamclf.features.bags import KIND_BITS, WORD, Bags
from streamclf.features.text import tokenize
from streamclf.features.tfidf import sublinear_tf
from streamclf.kernels.jit import Array

# The power is below 1, since rare words say less about a short text's subject than idf credits them with.
IDF_POWER = 0.65
# Common words of long texts weigh less than this. They would cost the most in the search for neighbours.
MIN_WEIGHT = 0.03
# These carry phrasing, such as "how do I", which would otherwise draw texts together as a subject does.
FUNCTION_WEIGHT = 0.6
FUNCTION_WORDS = """
a about am an and any are as at be been but by can could d did do does for from had has have he her him his
how i if in into is it its ll m me my of on or our please re s she should so some t than that the them then
there these they this to us ve was way we were what when where which who why will with would you your
"""
# In fewer texts than this, a word may be common only because its subject is, so idf assumes more texts.
FEW_TEXTS = 400
# Where more than this share of the shared words are numbers, the texts are filled-in templates.
TEMPLATED = 0.3
# This matches the letters past a word's fifth, in the Latin, Greek and Cyrillic scripts.
_ENDINGS = re.compile(r"(?<=[A-Za-zÀ-ɏͰ-ԯ]{5})[A-Za-zÀ-ɏͰ-ԯ]+")
_NUMBERS = re.compile(r"\b[A-Za-z]{0,5}[0-9]+\b")


class Vectorizer(NamedTuple):
    """Turns texts into tf-idf vectors. Each word that two messages share has a column, in order of hash."""

    hashes: Array
    idf: Array
    # Any other word counts in a vector's length as a typical one. By its own idf, an id would drown the rest.
    default_idf: float

    def vectors(self, texts: list[str]) -> csr_array:
        """Return unit vectors, less the words that have no column."""
        bags = _bags(texts)
        return self._weighted(bags, *np.unique(bags.indices, return_inverse=True))

    def _weighted(self, bags: Bags, hashes: Array, entries: Array) -> csr_array:
        count = len(bags.indptr) - 1
        rows = np.repeat(np.arange(count, dtype=np.int32), np.diff(bags.indptr))
        known = np.isin(hashes, self.hashes, assume_unique=True)
        columns = np.searchsorted(self.hashes, hashes).astype(np.int32)
        idf = np.where(hashes & KIND_BITS == WORD, self.default_idf, 0)
        idf[known] = self.idf[columns[known]]
        weights = sublinear_tf(bags.data) * idf[entries]
        weights /= np.sqrt(np.bincount(rows, weights**2, count))[rows] + 1e-12
        kept = known[entries] & (weights >= MIN_WEIGHT)
        bounds = np.concatenate([[0], np.cumsum(kept)])[bags.indptr].astype(np.int32)
        return csr_array(
            (weights[kept].astype(np.float32), columns[entries[kept]], bounds),
            shape=(count, len(self.hashes)),
        )


def fit(texts: list[str], copies: Array) -> tuple[Vectorizer, csr_array]:
    """Fit a vectorizer to distinct texts, each of which came `copies` times, and vectorize them."""
    bags = _bags(texts)
    hashes, entries, documents = np.unique(bags.indices, return_inverse=True, return_counts=True)
    messages = np.bincount(entries, np.repeat(copies, np.diff(bags.indptr)), len(hashes))
    shared = (messages > 1) & (hashes & KIND_BITS == WORD)
    corpus_size = max(len(texts) + 1, FEW_TEXTS**2 / (len(texts) + 1))
    idf = np.log(corpus_size / documents[shared]) ** IDF_POWER
    idf[is_function_word(hashes[shared])] *= FUNCTION_WEIGHT
    is_number = np.isin(hashes[shared], _bags(list(set(_NUMBERS.findall("\n".join(texts))))).indices)
    if is_number.sum() > TEMPLATED * len(idf):
        # Unrelated texts share a serial number by chance, and its idf would outweigh their other words.
        idf[is_number] = FUNCTION_WEIGHT * idf.min()
    typical_idf = np.average(idf, weights=documents[shared]) if len(idf) else 1
    vectorizer = Vectorizer(hashes[shared], idf, typical_idf)
    return vectorizer, vectorizer._weighted(bags, hashes, entries)


def is_function_word(hashes: Array) -> Array:
    return np.isin(hashes, _bags([FUNCTION_WORDS]).indices)


def has_words(texts: list[str]) -> Array:
    bags = _bags(texts)
    words_before = np.concatenate([[0], np.cumsum(bags.indices & KIND_BITS == WORD)])
    return np.diff(words_before[bags.indptr]) > 0


def stemmed(text: str) -> str:
    """Cut each word to five letters, which is crude but works alike in many languages.

    >>> stemmed("Refunded refunds, 退款")
    'Refun refun, 退款'
    """
    return _ENDINGS.sub("", text)


def unit_rows(matrix: Array) -> Array:
    """Scale the rows to length 1. Rows of zeros stay so."""
    lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    unit: Array = matrix / np.maximum(lengths, 1e-12)[:, None]
    return unit


def membership(labels: Array) -> csr_array:
    """Return a matrix that averages rows by label when it multiplies them. Label -1 counts for nothing."""
    members = np.flatnonzero(labels >= 0)
    sizes = np.bincount(labels[members])
    weights = (1 / sizes[labels[members]]).astype(np.float32)
    return csr_array((weights, (labels[members], members)), shape=(len(sizes), len(labels)))


def _bags(texts: list[str]) -> Bags:
    return tokenize([stemmed(text[:MAX_CHARS]) for text in texts])
