"""Learning what each zone of a text weighs, from how well its words foretell the label.

A word foretells the class of the last example that had it. A zone is compared with the same zone of an
earlier example: its lift is how much more often the words of both are right than if they swapped labels.
Its weight is its lift over the body's. A forward is a message in itself, so it always weighs as the body.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from streamclf.features.cleaning.compose import PRIOR_WEIGHTS
from streamclf.features.cleaning.letters import is_letter
from streamclf.features.cleaning.lines import BODY, FORWARD, FRAME, ID, LINK, N_ZONES
from streamclf.features.cleaning.sentences import (
    END,
    FIRST_INSERT,
    KEPT_END,
    KEPT_START,
    START,
    STOP_INSERT,
    ZONE,
    Sentences,
)
from streamclf.kernels.arithmetic import MULTIPLIER, mix64
from streamclf.kernels.jit import Array, inlined, integer, subroutine
from streamclf.kernels.packed import byte, is_digit

# A zone is judged by its first few words, against one of a few earlier samples.
_SAMPLE_WORDS, _SAMPLES = 24, 128
# A word has at least the first number of bytes. A longer run than the second, as in Chinese, is several.
_SHORTEST_WORD, _LONGEST_WORD = 4, 6
# A weight leaves its prior after this many examples, and only as far as this many standard errors demand.
_LEAST_EXAMPLES, _ERRORS = 20, 2.0
# The averages are over about this many of the latest examples that had the zone.
_MEMORY = 2000
_LEAST_LIFT = 0.05
# A zone's lift has its examples, those that were compared with another class, and two averages.
_SEEN, _COUNT, _MEAN, _SQUARE = range(4)
# These last two columns name an example: its number among those with the zone, and its class plus two.
_SERIAL, _CLASS = -2, -1


class Relevance(NamedTuple):
    """The Classifier's lock guards it."""

    weights: Array  # float64 by zone
    priors: Array  # float64 by zone
    lifts: Array  # float64 (zones, 4)
    last_use: Array  # uint16 (hashed words, 2): the last example that had the word
    samples: Array  # uint16 (zones, _SAMPLES + 1, words): a length, the words, and their example


def initial_relevance(words: int, asides: bool) -> Relevance:
    """`words` is a power of two that fits a sample. A zone's last sample is the example at hand."""
    samples = np.zeros((N_ZONES, _SAMPLES + 1, _SAMPLE_WORDS + 3), np.uint16)
    priors = PRIOR_WEIGHTS.copy()
    # A model that reads no asides would lose links and ids altogether. If only one class has them, as spam
    # may, no comparison ever shows what they tell.
    priors[[LINK, ID]] = not asides
    return Relevance(priors.copy(), priors, np.zeros((N_ZONES, 4)), np.zeros((words, 2), np.uint16), samples)


@subroutine
def learn_weights(relevance: Relevance, sentences: Sentences, i: int, repeats: Array, label: int) -> None:
    _sample_words(relevance, sentences, i, repeats)
    for zone in range(N_ZONES):
        words, lift = relevance.samples[zone, _SAMPLES], relevance.lifts[zone]
        if not words[0]:
            continue
        count = integer(lift[_SEEN])
        words[_SERIAL], words[_CLASS] = count & 0xFFFF, label + 2
        chance = integer(mix64(uint64(count)) >> uint64(1))
        control = relevance.samples[zone, chance % max(min(count, _SAMPLES), 1)]
        if count and control[_CLASS] != words[_CLASS]:  # Within one class, swapped labels show nothing.
            gain = _advantage(relevance, words, control) + _advantage(relevance, control, words)
            lift[_COUNT] += 1
            lift[_MEAN] += (gain - lift[_MEAN]) / min(lift[_COUNT], _MEMORY)
            lift[_SQUARE] += (gain * gain - lift[_SQUARE]) / min(lift[_COUNT], _MEMORY)
        lift[_SEEN] += 1
        # The samples are a reservoir, so that they span the classes even when the examples come sorted.
        place = count if count < _SAMPLES else (chance >> 20) % min(count, _MEMORY)
        for j in range(len(words) if place < _SAMPLES else 0):
            relevance.samples[zone, place, j] = words[j]
    for zone in range(N_ZONES):
        words, lift = relevance.samples[zone, _SAMPLES], relevance.lifts[zone]
        # Quoted words are tested against what senders wrote themselves, and so teach nothing here.
        for j in range(words[0] if zone == BODY or zone >= FRAME else 0):
            use = relevance.last_use[words[j + 1]]
            use[_SERIAL], use[_CLASS] = words[_SERIAL], words[_CLASS]
        if zone != BODY and zone != FORWARD and lift[_COUNT] >= _LEAST_EXAMPLES:
            variance = max(lift[_SQUARE] - lift[_MEAN] * lift[_MEAN], 0.0)
            error = _ERRORS * np.sqrt(variance * (1 / min(lift[_COUNT], _MEMORY) + 0.25 / _SAMPLES))
            unit = max(relevance.lifts[BODY, _MEAN], _LEAST_LIFT)
            least, most = (lift[_MEAN] - error) / unit, (lift[_MEAN] + error) / unit
            relevance.weights[zone] = min(max(min(max(relevance.priors[zone], least), most), 0.0), 1.0)


@inlined
def _advantage(relevance: Relevance, words: Array, other: Array) -> float:
    """Return the share of a sample's words that foretell its own class, less the share for the other's."""
    hits = 0
    for j in range(words[0]):
        use = relevance.last_use[words[j + 1]]
        if use[_SERIAL] != words[_SERIAL]:  # An example cannot foretell itself.
            hits += integer(use[_CLASS] == words[_CLASS]) - integer(use[_CLASS] == other[_CLASS])
    return float(hits / words[0])


@subroutine
def _sample_words(relevance: Relevance, sentences: Sentences, i: int, repeats: Array) -> None:
    for zone in range(N_ZONES):
        relevance.samples[zone, _SAMPLES, 0] = 0
    for j in range(sentences.indptr[i], sentences.indptr[i + 1]):
        row = sentences.table[j]
        if repeats[j]:
            continue
        at = row[START]
        for k in range(row[FIRST_INSERT], row[STOP_INSERT]):
            insert = sentences.inserts[k]
            _add_words(relevance, sentences.utf8, at, insert[START], row[ZONE])
            if insert[ZONE] > 0:
                _add_words(relevance, sentences.utf8, insert[KEPT_START], insert[KEPT_END], insert[ZONE])
            at = insert[END]
        _add_words(relevance, sentences.utf8, at, row[END], row[ZONE])


@subroutine
def _add_words(relevance: Relevance, utf8: Array, start: Any, end: Any, zone: Any) -> None:
    words, word, length = relevance.samples[zone, _SAMPLES], uint64(0), 0
    salt = uint64(zone if zone >= FRAME else 0)
    for at in range(start, end + 1):
        if words[0] == _SAMPLE_WORDS:
            break
        code = byte(utf8, at) if at < end else 0
        inside = code >= 0x80 or is_letter(code) or is_digit(code)
        if not inside or (length >= _LONGEST_WORD and code >= 0xE0):
            if length >= _SHORTEST_WORD:
                words[0] += 1
                words[words[0]] = mix64(word + salt) & uint64(len(relevance.last_use) - 1)
            word, length = uint64(0), 0
        if inside:
            word, length = word * MULTIPLIER + uint64(code | 0x20), length + 1
