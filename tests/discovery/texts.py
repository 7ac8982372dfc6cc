"""Generated texts for the tests of discovery."""

import random
import string
from itertools import islice, product


def _two(first, second):
    return [*islice(first, 100), *islice(second, 100)]


def _phrasings(*slots):
    return [" ".join(words) for words in product(*slots)]


# Each list has 100 messages on one subject, and then 100 on another.
TWO_SUBJECTS = {
    "numbered alike": _two(
        (f"zebra escaped from the zoo, report {number}" for number in range(100)),
        (f"volcano erupted on the island, report {number}" for number in range(100)),
    ),
    "copies": ["my zebra is loose"] * 100 + ["my volcano is erupting"] * 100,
    "phrasings": _two(
        _phrasings(
            ["the zebra", "a zebra", "our zebra", "my zebra"],
            ["escaped", "bolted", "kicked", "grazed", "galloped"],
            ["paddock fence", "stable door", "zoo gate", "meadow grass", "keeper hut"],
        ),
        _phrasings(
            ["the volcano", "a volcano", "our volcano", "my volcano"],
            ["erupted", "rumbled", "smoked", "glowed", "exploded"],
            ["lava flow", "ash cloud", "crater rim", "magma vent", "sulphur gas"],
        ),
    ),
}


def threads(count, subjects, seed, telling=12):
    """Return long posts and their labels. Each post is signed, and quotes the first of its thread.

    Each paragraph has `telling` words of its subject among 20 common ones.
    """
    vocabulary = random.Random(0)
    words = ["".join(vocabulary.choices(string.ascii_lowercase, k=5)) for _ in range(3000)]
    rng, texts, labels = random.Random(seed), [], []
    for _ in range(count):
        subject = rng.choice(subjects)
        own, common = words[subject * 100 : (subject + 1) * 100], words[1000:]
        quoted, *replies = (
            " ".join(rng.choices(own, k=telling) + rng.choices(common, k=20)) for _ in range(9)
        )
        signature = " ".join(rng.choices(common, k=6))
        texts += [f"> {quoted}\n{reply}\n-- {signature}" for reply in replies]
        labels += [str(subject)] * len(replies)
    return texts, labels
