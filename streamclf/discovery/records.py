"""What goes into a discovery run and what comes out. Light to import, and all of it pickles."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from streamclf.examples import Label

if TYPE_CHECKING:
    import numpy as np

# Of each text, only this much is clustered.
MAX_CHARS = 3000
# Format 2 added the digests of the members' texts.
FORMAT = 2


class Window(NamedTuple):
    """Recent messages, oldest first, with what the current model makes of each."""

    ids: list[str]
    texts: list[str]
    labels: list[Label | None]
    guesses: list[Label | None]
    confidences: list[float]
    familiarity: "np.ndarray"
    # Texts that the model has learned, oldest first, with their labels: all of them, or some of each class.
    learned: Sequence[tuple[str, Label]] = ()
    # The id of the last run, if no message has come since. Its clusters are then kept.
    unchanged_since: str | None = None


class Example(msgspec.Struct, frozen=True):
    id: str
    text: str


class Run(msgspec.Struct, frozen=True):
    """The run that a record is from: when it ended (epoch ms), how many clusters it found, what it read."""

    id: str
    time: int
    clusters: int
    window: list[tuple[int, int]]
    # Records of format 1 have no such field.
    format: int = 1
    # The settings that shaped its clusters.
    settings: str = ""


class Cluster(msgspec.Struct, kw_only=True):
    """One cluster of one run, as it is published."""

    id: int
    size: int
    # Its share of the window's newest quarter over its share of the whole: 1 is steady, 4 is the most.
    growth: float = 1.0
    terms: list[str] = []
    examples: list[Example] = []
    # Predicted label to its share of the members, largest first. What is short of 1 abstained or is rare.
    label_mix: dict[str, float] = {}
    # From 0, the classes cover it, to 1, nothing like it was learned.
    novelty: float = 1.0
    novel: bool = False
    # True in the one run that announces a novel subject.
    new: bool = False
    announced: bool = False
    method: str = ""
    # Its heaviest words, by which a later run knows it again.
    signature: dict[str, float] = {}
    run: Run | None = None


class PublishedCluster(NamedTuple):
    """A cluster as it was read back from the clusters topic."""

    cluster: Cluster
    run: Run
    # The hashes of the members' ids, most typical first, and the digests of their texts.
    members: "np.ndarray"
    digests: "np.ndarray"


class FoundCluster(NamedTuple):
    """`members` index the window, most typical first."""

    cluster: Cluster
    members: "np.ndarray"
