"""The counts of sentences from which cleaning recognises boilerplate."""

import numpy as np
import pytest

from streamclf.features.cleaning.cleaner import Cleaner

SLOTS = [0, 1, 2, 3, 1, 40, 2]
TEXTS = [f"<p>Message {word} is here.</p><p>This footer is on each of them.</p>" for word in "abcdefg"]


def counted_slots(cleaner):
    """Return the slots of the examples that are still counted, oldest first, and those of all entries."""
    state = cleaner.state()
    keys, slots = (next(state[key] for key in state if key.endswith(name)) for name in ("keys", "slots"))
    return slots[keys == 1].tolist(), set(slots[keys != 0].tolist())


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(
    ("retracted", "left"),
    [([2], [0, 1, 2, 3, 1, 40]), ([1, 0, 2], [1, 2, 3, 40]), ([99, 40, 3], [0, 1, 2, 1, 2])],
)
def test_a_retraction_subtracts_only_the_latest_example_of_each_slot(retracted, left, together):
    cleaner, classes = Cleaner(10**7, asides=True), np.arange(len(SLOTS), dtype=np.int32)[:, None]
    cleaner.clean_and_learn(TEXTS, classes, np.array(SLOTS, np.int32), np.zeros(len(SLOTS), bool))
    for slots in [retracted] if together else [[slot] for slot in retracted]:
        cleaner.unlearn(np.array(slots, np.int32))
    assert counted_slots(cleaner) == (left, set(left))
