"""Ids that last from run to run, from nothing but the records of earlier runs."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from streamclf.discovery.records import Cluster, PublishedCluster
from streamclf.kernels.jit import Array

# Signatures with this cosine are of one subject.
SAME_SUBJECT = 0.45
# Of the messages that both runs saw, two clusters with one id share at least this much (Jaccard's index).
SAME_MESSAGES = 0.6
# Fewer messages than this say nothing about a cluster that mostly has later ones.
_ENOUGH_TO_TELL = 10
# Lets a cluster keep the id that it had in the last run over one that it had long ago.
_RECENCY_BONUS = 0.2


def track(
    clusters: list[Cluster], members: list[Array], previous: Sequence[PublishedCluster], rows: list[Array]
) -> None:
    """Give each cluster the id of the earlier one most like it, or a fresh id.

    `members` has each cluster's rows in the window, and `rows` has those of each earlier cluster.
    """
    signatures = _unit_signatures([*clusters, *(one.cluster for one in previous)])
    cosines = (signatures[: len(clusters)] @ signatures[len(clusters) :].T).tocoo()
    alike = cosines.data >= SAME_SUBJECT
    pairs = zip(*(column[alike].tolist() for column in (cosines.row, cosines.col, cosines.data)), strict=True)
    likeliest = sorted(
        pairs, key=lambda pair: -pair[2] - _RECENCY_BONUS * (previous[pair[1]].run == previous[-1].run)
    )
    # The window is in order of time, so an earlier run saw the rows up to its last member.
    last_seen: dict[str, int] = {}
    for one, its_rows in zip(previous, rows, strict=True):
        last_seen[one.run.id] = max(last_seen.get(one.run.id, -1), its_rows.max(initial=-1))
    inherited: dict[int, int] = {}
    taken = set()
    for now, before, _ in likeliest:
        earlier = previous[before]
        # Each part of a subject that has split remembers that it was announced.
        clusters[now].announced |= earlier.cluster.announced
        if now in inherited or before in taken:
            continue
        all_listed = len(earlier.members) == earlier.cluster.size
        if not all_listed or _same_messages(members[now], rows[before], last_seen[earlier.run.id]):
            inherited[now] = earlier.cluster.id
            taken.add(before)
    last_id = max((one.cluster.id for one in previous), default=0)
    for now, cluster in enumerate(clusters):
        last_id += now not in inherited
        cluster.id = inherited.get(now, last_id)


def _same_messages(members: Array, earlier: Array, last_seen: int) -> bool:
    """Compare two clusters on the messages that both runs saw."""
    seen = members[members <= last_seen]
    either = len(np.union1d(seen, earlier))
    if either < min(_ENOUGH_TO_TELL, len(members) / 2):
        return True
    return len(seen) + len(earlier) - either >= SAME_MESSAGES * either


def _unit_signatures(clusters: list[Cluster]) -> csr_array:
    numbers: dict[str, int] = {}
    columns = [numbers.setdefault(word, len(numbers)) for cluster in clusters for word in cluster.signature]
    weights = np.array([weight for cluster in clusters for weight in cluster.signature.values()], float)
    rows = np.repeat(np.arange(len(clusters)), [len(cluster.signature) for cluster in clusters])
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    return csr_array((weights, (rows, np.array(columns, int))), shape=(len(clusters), len(numbers)))
