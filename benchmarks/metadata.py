"""What metadata beside a text gains and costs: `python -m benchmarks.metadata DIR`.

The texts are banking77's and 20news_bydate's. The metadata, and the classes that depend on it, are generated.
"""

import random
import sys
from collections import Counter

from benchmarks.datasets import load
from streamclf import Classifier

TIERS = ("free", "plus", "gold")
ESCALATED = "lost_or_stolen_card"


def noise(rng):
    """Return ten fields that say nothing of the class."""
    return {
        "channel": rng.choice(("mail", "chat", "phone", "web")),
        "country": f"c{rng.randrange(40)}",
        "mobile": rng.random() < 0.5,
        "age": rng.randrange(18, 90),
        "balance": rng.lognormvariate(5, 2),
        "ticket": f"T-{rng.getrandbits(40):x}",
        "number": rng.getrandbits(30),
        "customer": f"u{rng.randrange(2000)}",
        "name": f"{rng.choice(('Ana', 'Bo', 'Cy', 'Di'))} N{rng.randrange(5000)}",
        "created": f"2026-01-{rng.randrange(1, 29):02} {rng.randrange(24):02}:{rng.randrange(60):02}",
    }


def escalated(label, tier):
    return "escalate" if tier == "gold" and label == ESCALATED else label


def swapped(label, tier):
    """Two intents trade classes for one half of the customers, so that the tier alone says nothing."""
    pair = (ESCALATED, "exchange_rate")
    return ("desk_a", "desk_b")[pair.index(label) ^ (tier == "gold")] if label in pair else label


def run(train, test, rule, tiers, fields, seed):
    """Return the true labels and the guesses. Each test text is asked about once for each tier."""
    rng = random.Random(seed)
    rows = [(*row, rng.choice(tiers)) for row in rng.sample(train, len(train))]
    asked = [(*row, tier) for row in test for tier in tiers]

    def columns(rows):
        texts, labels = [row[0] for row in rows], [rule(*row[1:]) for row in rows]
        return texts, labels, [fields(rng, tier) for *_, tier in rows]

    texts, labels, features = columns(rows)
    classifier = Classifier()
    classifier.learn(texts, labels, features=features)
    texts, labels, features = columns(asked)
    return labels, classifier.predict(texts, features=features).guesses


def report(name, runs, classes=()):
    pairs = [pair for labels, guesses in runs for pair in zip(labels, guesses, strict=True)]
    true, guessed = Counter(label for label, _ in pairs), Counter(guess for _, guess in pairs)
    right = Counter(label for label, guess in pairs if label == guess)
    each = "".join(
        f"; {one}: recall {right[one] / true[one]:.1%}, precision {right[one] / max(guessed[one], 1):.1%}"
        for one in classes
    )
    print(f"{name}: accuracy {right.total() / len(pairs):.1%}{each}", flush=True)


def intents(folder, seeds=range(3)):
    train, test = (
        list(zip(*load(folder, "banking77", split)[1:], strict=True)) for split in ("train", "test")
    )
    kinds = {
        "no metadata": lambda rng, tier: None,
        "tier": lambda rng, tier: {"tier": tier},
        "tier and noise": lambda rng, tier: noise(rng) | {"tier": tier},
    }
    few = random.Random(0).sample(train, 1000)
    for kind, fields in kinds.items():
        for rows in (few, train):
            runs = [run(rows, test, lambda label, _: label, TIERS, fields, seed) for seed in seeds]
            report(f"{len(rows):,} labels that ignore the metadata, {kind}", runs)
        runs = [run(train, test, escalated, TIERS, fields, seed) for seed in seeds]
        report(f"one intent escalated for gold, {kind}", runs, ["escalate"])
        runs = [run(train, test, swapped, TIERS[1:], fields, seed) for seed in seeds]
        report(f"two intents swapped for gold, {kind}", runs, ["desk_a", "desk_b"])


def subjects(folder):
    """Put each banking77 text above a news post that has nothing to do with it."""
    rng, bodies = random.Random(0), [text[:1500] for text in load(folder, "20news_bydate", "train").items]
    train, test = (
        [(text, f"{text}\n{rng.choice(bodies)}", label) for text, label in zip(*rows[1:], strict=True)]
        for rows in (load(folder, "banking77", split) for split in ("train", "test"))
    )
    rng.shuffle(train)
    for name, fields in (("joined", lambda _: None), ("as a field", lambda text: {"subject": text})):
        classifier = Classifier()
        lines, texts, labels = zip(*train, strict=True)
        classifier.learn(texts, labels, features=map(fields, lines))
        lines, texts, labels = zip(*test, strict=True)
        report(f"subject {name}", [(labels, classifier.predict(texts, features=map(fields, lines)).guesses)])


if __name__ == "__main__":
    intents(sys.argv[1])
    subjects(sys.argv[1])
