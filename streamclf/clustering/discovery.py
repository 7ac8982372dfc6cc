"""One run over recent traffic: what it is about, and which of that the classes do not cover."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np

from streamclf.clustering.fusion import fused
from streamclf.clustering.grouping import group
from streamclf.clustering.novelty import Assessment, assess
from streamclf.clustering.records import Cluster, Found, Window
from streamclf.clustering.summaries import summarise
from streamclf.clustering.tracking import track
from streamclf.examples import names_of
from streamclf.features.jit import Array
from streamclf.settings.discovery import DiscoverySettings

# Messages this novel are clustered apart, so that a new subject is not lost in an old one next to it.
SUSPECT = 0.45
# A cluster is novel if its mean novelty is a standard error above this, and the model has some doubt.
NOVEL, LEAST_DOUBT = 0.39, 0.05
# Known subjects' odd messages also make clusters. So unless a cluster is plainly novel, it must hold
# this share of its members' neighbours.
LEAST_COHESION, PLAINLY_NOVEL = 0.42, 0.65
LABELS_IN_MIX = 5


def discover(window: Window, previous: Sequence[Cluster], settings: DiscoverySettings) -> list[Found]:
    """The window's clusters: the novel ones, then the rest, each largest first.

    `previous` is the newest record of each id that earlier runs gave, oldest first.
    """
    if not window.texts:
        return []
    assessed = assess(window)
    suspects, suspects_method = _clustered(window, assessed.novelty >= SUSPECT, settings)
    pieces = list(compress(suspects, _novel(suspects, assessed)))
    novel = fused(pieces, window.texts, assessed)
    remaining = np.ones(len(window.texts), bool)
    for some in pieces:
        remaining[some] = False
    others, method = _clustered(window, remaining, settings)

    members = novel + others
    clusters = summarise(window.ids, window.texts, members, method)
    for cluster, some, is_novel in zip(clusters, members, _novel(members, assessed).tolist(), strict=True):
        cluster.novelty = round(float(assessed.novelty[some].mean()), 3)
        cluster.label_mix = _label_mix(window, some)
        cluster.novel = is_novel
    for cluster in clusters[: len(novel)]:
        cluster.novel, cluster.method = True, suspects_method
    track(clusters, previous)
    return [Found(cluster, some) for cluster, some in zip(clusters, members, strict=True)]


def _clustered(window: Window, chosen: Array, settings: DiscoverySettings) -> tuple[list[Array], str]:
    rows = np.flatnonzero(chosen)
    grouping = group([window.texts[i] for i in rows], settings)
    return [rows[some] for some in grouping.members], grouping.method


def _novel(clusters: list[Array], assessed: Assessment) -> Array:
    """Whether each cluster is a subject that the classes do not cover."""
    sizes = np.array([len(members) for members in clusters])
    novelty = np.array([assessed.novelty[members].mean() for members in clusters])
    doubt = np.array([assessed.doubt[members].mean() for members in clusters])
    error = np.sqrt(novelty * (1 - novelty) / sizes)
    hangs_together = assessed.links(clusters).diagonal() >= LEAST_COHESION
    uncovered = (novelty - error >= NOVEL) & (doubt >= LEAST_DOUBT)
    return np.asarray(uncovered & (hangs_together | (novelty >= PLAINLY_NOVEL)))


def _label_mix(window: Window, members: Array) -> dict[str, float]:
    counts = Counter(name for i in members.tolist() for name in names_of(window.labels[i]))
    return {name: round(count / len(members), 3) for name, count in counts.most_common(LABELS_IN_MIX)}
