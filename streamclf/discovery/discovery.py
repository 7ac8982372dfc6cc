"""One run over recent traffic: what it is about, and which of that the classes do not cover."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np

from streamclf.discovery.fusion import fused
from streamclf.discovery.grouping import group
from streamclf.discovery.novelty import assess
from streamclf.discovery.records import Cluster, Found, Window
from streamclf.discovery.summaries import summarise
from streamclf.discovery.tracking import track
from streamclf.examples import names_of
from streamclf.kernels.jit import Array
from streamclf.settings.discovery import DiscoverySettings

LABELS_IN_MIX = 5


def discover(window: Window, previous: Sequence[Cluster], settings: DiscoverySettings) -> list[Found]:
    """The window's clusters: the novel ones, then the rest, each largest first.

    `previous` is the newest record of each id that earlier runs gave, oldest first.
    """
    if not window.texts:
        return []
    assessed = assess(window)
    # Suspects are clustered apart, so that a new subject is not lost in an old one next to it.
    suspects, suspects_method = _clustered(window, assessed.suspects(), settings)
    novel = fused(list(compress(suspects, assessed.uncovered(suspects))), assessed)
    remaining = np.ones(len(window.texts), bool)
    for some in novel:
        remaining[some] = False
    others, method = _clustered(window, remaining, settings)

    members = novel + others
    clusters = summarise(window.ids, window.texts, members, method)
    for cluster, some in zip(clusters, members, strict=True):
        cluster.novelty = round(float(assessed.novelty[some].mean()), 3)
        cluster.label_mix = _label_mix(window, some)
    for cluster in clusters[: len(novel)]:
        cluster.novel, cluster.method = True, suspects_method
    track(clusters, previous)
    return [Found(cluster, some) for cluster, some in zip(clusters, members, strict=True)]


def _clustered(window: Window, chosen: Array, settings: DiscoverySettings) -> tuple[list[Array], str]:
    rows = np.flatnonzero(chosen)
    grouping = group([window.texts[i] for i in rows], settings)
    return [rows[some] for some in grouping.members], grouping.method


def _label_mix(window: Window, members: Array) -> dict[str, float]:
    counts = Counter(name for i in members.tolist() for name in names_of(window.labels[i]))
    return {name: round(count / len(members), 3) for name, count in counts.most_common(LABELS_IN_MIX)}
