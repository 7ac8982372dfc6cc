"""What a person needs to know of each cluster, and the signature by which a later run knows it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np

from streamclf.discovery.records import Cluster, Example
from streamclf.discovery.vectors import FUNCTION_WORDS, stemmed
from streamclf.features.bags import KIND_BITS, WORD
from streamclf.features.spelling import spelled, words
from streamclf.features.text import tokenize
from streamclf.kernels.jit import Array

TERMS, EXAMPLES, SIGNATURE_WORDS = 8, 5, 24
EXAMPLE_CHARS, TERM_CHARS = 240, 40
# Words are counted in the openings of this many members, from the most typical to the least.
_SAMPLED, _SAMPLED_CHARS = 150, 1000
_CANDIDATES = 100
_RARE = 0.01
_STOP_WORDS = frozenset(stemmed(FUNCTION_WORDS).split())


def summarise(ids: Sequence[str], texts: Sequence[str], members: list[Array], method: str) -> list[Cluster]:
    """Describe each list of members, which has the most typical first. The ids count from 0."""
    sampled = [[texts[i][:_SAMPLED_CHARS] for i in some[:: -(-len(some) // _SAMPLED)]] for some in members]
    newest = len(texts) * 3 // 4
    clusters = []
    for number, (some, openings, scores) in enumerate(zip(members, sampled, _scores(sampled), strict=True)):
        joined = "\n".join(openings)
        stems = words(stemmed(joined))
        ranked = {stems[key]: score for key, score in scores if len(stems[key]) <= TERM_CHARS}
        cluster = Cluster(
            id=number,
            size=len(some),
            growth=round(float(np.mean(some >= newest)) * len(texts) / (len(texts) - newest), 2),
            terms=_terms(list(ranked), joined),
            examples=_examples(ids, texts, some),
            method=method,
            signature=dict(islice(ranked.items(), SIGNATURE_WORDS)),
        )
        clusters.append(cluster)
    return clusters


def _scores(sampled: list[list[str]]) -> list[list[tuple[int, float]]]:
    """Rank each cluster's words by p log(p / q), the shares of texts that use one here and elsewhere."""
    used = []
    for openings in sampled:
        hashes = tokenize([stemmed(text) for text in openings]).indices
        hashes, counts = np.unique(hashes[hashes & KIND_BITS == WORD], return_counts=True)
        used.append((hashes, counts / len(openings)))
    if not used:
        return []
    vocabulary, columns = np.unique(np.concatenate([hashes for hashes, _ in used]), return_inverse=True)
    totals = np.bincount(columns, np.concatenate([here for _, here in used]))
    best = []
    for hashes, here in used:
        elsewhere = (totals[np.searchsorted(vocabulary, hashes)] - here) / max(len(used) - 1, 1)
        # The floor gives a signature even to a cluster that no word sets apart.
        scores = (here * np.maximum(np.log((here + _RARE) / (elsewhere + _RARE)), 0.01)).round(3)
        top = np.argsort(-scores, kind="stable")[:_CANDIDATES]
        top = top[scores[top] > 0]
        best.append(list(zip(hashes[top].tolist(), scores[top].tolist(), strict=True)))
    return best


def _terms(stems: list[str], text: str) -> list[str]:
    """Spell each stem as it is most often written. Function words and single letters are a last resort."""
    bags, spellings = spelled([text])
    by_use = spellings.take(np.argsort(-bags.data, kind="stable")).tolist()
    telling = [stem for stem in stems if stem not in _STOP_WORDS and (len(stem) > 1 or not stem.isalnum())]
    terms: list[str] = []
    for stem in telling or stems:
        if stem.isascii() or len(words(stem)) == 1:
            spelling = next((word for word in by_use if word[:5] == stem[:5] and stemmed(word) == stem), stem)
            negated = spelling.endswith("n") and re.search(rf"\b{re.escape(spelling)}['’]t\b", text)
            terms.append(f"{spelling}'t" if negated and spelling != "can" else spelling[:TERM_CHARS])
        elif not any(stem in term for term in terms):
            word = _whole_word(stem, text)
            terms = [*(term for term in terms if term not in word), word]
        if len(terms) == TERMS:
            break
    return terms


def _whole_word(piece: str, text: str) -> str:
    """In a script without spaces, grow a run of characters by those that nearly always stand next to it.

    >>> _whole_word("用卡", "我的信用卡丢了\\n信用卡年费\\n办信用卡")
    '信用卡'
    """
    for pattern in (r"{}\w", r"\w{}"):
        while len(piece) < 6:
            longer = Counter(re.findall(pattern.format(re.escape(piece)), text)).most_common(1)
            if not longer or longer[0][1] < max(0.8 * text.count(piece), 3):
                break
            piece = longer[0][0]
    return piece


def _examples(ids: Sequence[str], texts: Sequence[str], members: Array) -> list[Example]:
    examples: dict[str, Example] = {}
    for i in members.tolist():
        text = " ".join(texts[i][: 4 * EXAMPLE_CHARS].split())
        if len(text) > EXAMPLE_CHARS or len(texts[i]) > 4 * EXAMPLE_CHARS:
            text = text[: EXAMPLE_CHARS - 1] + "…"
        # JSON cannot hold a lone surrogate.
        examples.setdefault(text.casefold(), Example(ids[i], text.encode(errors="replace").decode()))
        if len(examples) == EXAMPLES:
            break
    return list(examples.values())
