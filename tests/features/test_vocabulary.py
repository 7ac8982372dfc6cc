import random
from collections import Counter

import numpy as np

from streamclf.features.vocabulary import (
    ROWS,
    TOKENS,
    UNKNOWN,
    empty_vocabulary,
    find,
    hold,
    release,
    reserve,
)
from streamclf.kernels.jit import kernel


@kernel
def change(vocabulary, token, row):
    if row:
        release(vocabulary, row)
    else:
        hold(vocabulary, token)


def test_equals_a_counter_when_tokens_collide_and_leave():
    rng = random.Random(0)
    # Few homes, some at the table's end, so that probes are long and wrap around.
    tokens = np.array([rng.choice([0, 1, 2**32 - 2, 2**32 - 1]) << 32 | n for n in range(60)], np.uint64)
    vocabulary, held = empty_vocabulary(), Counter()
    for _ in range(3000):
        n = rng.randrange(len(tokens))
        leaves = held[n] and rng.random() < 0.7
        vocabulary = reserve(vocabulary, 1)
        change(vocabulary, tokens[n], int(find(vocabulary, tokens)[n]) if leaves else UNKNOWN)
        held[n] += -1 if leaves else 1
        rows = find(vocabulary, tokens)
        assert vocabulary.doc_freq[rows].tolist() == [held[n] for n in range(len(tokens))]
        assert vocabulary.counters[TOKENS] == len(+held) == np.count_nonzero(rows)
    assert vocabulary.counters[ROWS] <= len(tokens) + 1
