"""Ids that last from run to run, from nothing but the records of earlier runs."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from streamclf.discovery.records import Cluster

# Signatures with this cosine are of one subject.
SAME_SUBJECT = 0.45
# Lets a cluster keep the id that it had in the last run over one that it had long ago.
_RECENCY_BONUS = 0.2


def track(clusters: list[Cluster], previous: Sequence[Cluster]) -> None:
    """Give each cluster the id of the earlier one most like it, or a fresh id, and mark what is news."""
    signatures = _unit_signatures([*clusters, *previous])
    cosines = (signatures[: len(clusters)] @ signatures[len(clusters) :].T).tocoo()
    alike = cosines.data >= SAME_SUBJECT
    pairs = zip(*(column[alike].tolist() for column in (cosines.row, cosines.col, cosines.data)), strict=True)
    likeliest = sorted(
        pairs, key=lambda pair: -pair[2] - _RECENCY_BONUS * (previous[pair[1]].run == previous[-1].run)
    )
    inherited: dict[int, int] = {}
    taken = set()
    for now, before, _ in likeliest:
        # Each part of a subject that has split remembers that it was announced.
        clusters[now].announced |= previous[before].announced
        if now not in inherited and before not in taken:
            inherited[now] = previous[before].id
            taken.add(before)
    last_id = max((cluster.id for cluster in previous), default=0)
    for now, cluster in enumerate(clusters):
        last_id += now not in inherited
        cluster.id = inherited.get(now, last_id)
        cluster.new = cluster.novel and not cluster.announced
        cluster.announced |= cluster.new


def _unit_signatures(clusters: list[Cluster]) -> csr_array:
    numbers: dict[str, int] = {}
    columns = [numbers.setdefault(word, len(numbers)) for cluster in clusters for word in cluster.signature]
    weights = np.array([weight for cluster in clusters for weight in cluster.signature.values()], float)
    rows = np.repeat(np.arange(len(clusters)), [len(cluster.signature) for cluster in clusters])
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    return csr_array((weights, (rows, np.array(columns, int))), shape=(len(clusters), len(numbers)))
