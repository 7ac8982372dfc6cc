import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy

from streamclf.discovery import cuts, linkage
from streamclf.discovery.bisecting import bisect
from streamclf.discovery.vectors import unit_rows

METHODS = ["single", "complete", "average", "ward"]


def scattered(seed, count, dimensions):
    return unit_rows(np.random.default_rng(seed).standard_normal((count, dimensions)))


def by_scipy(points, method):
    return hierarchy.linkage(points, method, "euclidean" if method == "ward" else "cosine")


def tree_of(points):
    return cuts.Tree.over(linkage.linkage(points, "average"), np.ones(len(points), int))


def blobs(*sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return unit_rows(np.eye(12)[labels] + 0.1 * scattered(0, len(labels), 12)), labels


point_sets = st.builds(scattered, st.integers(0, 2**32), st.integers(2, 300), st.integers(2, 12))


@pytest.mark.parametrize("method", METHODS)
@given(points=point_sets)
def test_the_matrix_is_scipys(method, points):
    np.testing.assert_allclose(linkage.linkage(points, method), by_scipy(points, method), atol=1e-7)


@pytest.mark.parametrize("method", METHODS)
@given(points=point_sets, seed=st.integers(0, 99))
def test_heights_are_scipys_with_duplicates(method, points, seed):
    points = points[np.random.default_rng(seed).integers(len(points) // 2 + 1, size=len(points))]
    tree = linkage.linkage(points, method)
    assert hierarchy.is_valid_linkage(tree)
    np.testing.assert_allclose(tree[:, 2], by_scipy(points, method)[:, 2], atol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_heights_are_scipys_in_single_precision(method):
    points = scattered(1, 1000, 30)
    heights = linkage.linkage(points.astype(np.float32), method)[:, 2]
    np.testing.assert_allclose(heights, by_scipy(points, method)[:, 2], atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_heights_are_scipys_when_all_pairs_tie(method):
    np.testing.assert_allclose(linkage.linkage(np.eye(40), method)[:, 2], by_scipy(np.eye(40), method)[:, 2])


def test_a_hub_costs_a_few_searches_for_each_point(monkeypatch):
    searched, search = [], linkage._search
    monkeypatch.setattr(linkage, "_search", lambda *given: searched.append(len(given[2])) or search(*given))
    linkage.linkage(np.ones((500, 1)), "average")
    assert sum(searched) <= 4 * 500


@given(points=point_sets)
def test_bisecting_gives_a_linkage_matrix(points):
    tree = bisect(points)
    assert hierarchy.is_valid_linkage(tree)
    assert hierarchy.is_monotonic(tree)
    assert tree[-1, 2:] == pytest.approx([np.linalg.norm(points - points.mean(axis=0)), len(points)])


def test_bisecting_splits_where_k_means_would_stop():
    points = scattered(3, 200, 5)
    side = cuts.Tree.over(bisect(points), np.ones(200, int)).after(198, 1)
    means = np.array([points[side == half].mean(axis=0) for half in (0, 1)])
    assert (np.linalg.norm(points[:, None] - means, axis=2).argmin(axis=1) == side).all()


def test_bisecting_identical_points():
    assert bisect(np.ones((9, 2)))[:, 2].tolist() == [0] * 8


@given(points=point_sets, height=st.floats(0.001, 2))
def test_a_cut_by_height_is_scipys(points, height):
    tree = tree_of(points)
    ours, theirs = cuts.by_height(tree, height, 1), hierarchy.fcluster(tree.merges, height, "distance")
    assert len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs))


@given(points=point_sets, count=st.integers(1, 400), min_size=st.integers(1, 20))
def test_a_cut_by_count_gives_that_many(points, count, min_size):
    assert cuts.by_count(tree_of(points), count, min_size).max() + 1 == min(count, len(points))


def test_strays_do_not_use_up_the_count():
    points, blob = blobs(100, 100, 100, 1, 1)
    points[-2:] = unit_rows(points[-2:] - points[:-2].mean(axis=0))
    labels = cuts.by_count(tree_of(points), 3, 5)
    assert sorted(np.unique(labels[blob == one]).tolist() for one in range(3)) == [[0], [1], [2]]
    assert labels[-2:].tolist() == [-1, -1]
