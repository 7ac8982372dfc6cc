import random
import string
import tracemalloc
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import normalized_mutual_info_score as nmi

from streamclf.discovery import clustering
from streamclf.discovery.clustering import cluster_texts
from streamclf.discovery.neighbours import nearest
from streamclf.discovery.summaries import EXAMPLE_CHARS, summarise
from streamclf.discovery.vectors import fit
from streamclf.settings.discovery import DiscoverySettings, Linkage
from streamclf.tickets import SUBJECTS, tickets
from tests.discovery.texts import TWO_SUBJECTS

DEFAULTS = DiscoverySettings()


def gibberish(rng, count):
    return ["".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(count)]


def summaries(texts, **cut):
    found = cluster_texts(texts, DEFAULTS, **cut)
    return summarise([f"m{i}" for i in range(len(texts))], texts, found.members, found.method)


def test_neighbours_are_those_of_brute_force():
    texts = tickets(200)[0]
    vectors = fit(texts, np.ones(200))[1]
    cosines = (vectors @ vectors.T).toarray()
    np.fill_diagonal(cosines, 0)
    graph = nearest(vectors, vectors, 7)
    np.testing.assert_allclose(graph.data.reshape(200, 7), -np.sort(-cosines)[:, :7], atol=1e-6)
    np.testing.assert_allclose(graph.data, cosines[graph.nonzero()], atol=1e-6)


@pytest.mark.parametrize("linkage", get_args(Linkage))
def test_each_linkage_finds_the_subjects(linkage):
    texts, labels = tickets(600)
    found = cluster_texts(texts, DiscoverySettings(linkage=linkage), count=len(SUBJECTS))
    assert len(found.members) == len(SUBJECTS)
    assert nmi(labels, found.assignments) > 0.7
    assert linkage in found.method


@pytest.mark.parametrize("size", [200, 3000])
def test_the_automatic_cut_finds_subjects_and_not_phrasings(size):
    texts, labels = tickets(size)
    found = cluster_texts(texts, DEFAULTS)
    assert len(found.members) == len(SUBJECTS)
    assert nmi(labels, found.assignments) > 0.7
    for number, members in enumerate(found.members):
        assert sorted(members) == np.flatnonzero(found.assignments == number).tolist()


@pytest.mark.parametrize("texts", TWO_SUBJECTS.values(), ids=TWO_SUBJECTS)
def test_two_unrelated_subjects_in_a_small_file_are_two_clusters(texts):
    assignments = cluster_texts(texts, DEFAULTS).assignments.tolist()
    assert assignments == [assignments[0]] * 100 + [1 - assignments[0]] * 100


def test_a_lower_cut_gives_more_clusters():
    texts = tickets(600)[0]
    counts = [len(cluster_texts(texts, DEFAULTS, height=height).members) for height in (0.1, 0.7, 2)]
    assert counts[0] > counts[1] > counts[2] == 1


def test_titles_full_of_rare_words_do_not_fall_into_one_cluster():
    rng = random.Random(0)
    keywords, rare = gibberish(rng, 12), gibberish(rng, 4000)
    frames = ["how do I", "what is the way to", "why does my", "can I", ""]
    labels = rng.choices(keywords, k=2000)
    texts = [" ".join([rng.choice(frames), *rng.choices(rare, k=3), "in", label]) for label in labels]
    assert nmi(labels, cluster_texts(texts, DEFAULTS, count=12).assignments) > 0.8


@pytest.mark.parametrize("cut", [{}, {"count": 6}, {"height": 0.7}])
def test_strays_and_empty_texts_stay_unclustered(cut):
    rng = random.Random(0)
    strays = [" ".join(gibberish(rng, 6)) for _ in range(20)] + ["", "  ", "!!!"] * 10
    assignments = cluster_texts(tickets(400)[0] + strays, DEFAULTS, **cut).assignments
    assert (assignments[400:] == -1).all()
    assert (assignments[:400] >= 0).mean() > 0.95


def test_500_duplicates_are_one_leaf_and_a_cluster_of_their_own():
    found = cluster_texts(tickets(400)[0] + ["zebra crossing outage"] * 500, DEFAULTS)
    assert len(found.tree.merges) <= 400
    assert sorted(found.members[0]) == list(range(400, 900))
    assert len(found.members) == len(SUBJECTS) + 1


def test_a_small_subject_beside_large_ones_is_a_cluster():
    found = cluster_texts(tickets(3000)[0] + tickets(25, subjects=["phishing"])[0], DEFAULTS)
    assert len(found.members) == len(SUBJECTS) + 1
    assert (found.members[-1] >= 3000).sum() >= 22


@pytest.mark.parametrize("second", ["{0} {1}", "{1} {0}"])
def test_unrelated_pairs_do_not_add_up_to_a_cluster(second):
    pairs = [gibberish(random.Random(seed), 2) for seed in range(12)]
    texts = [form.format(*pair) for pair in pairs for form in ("{0} {1}", second)]
    assert cluster_texts(texts, DEFAULTS).members == []


@given(
    texts=st.lists(
        st.lists(st.sampled_from([*"abcde!退款", "the", "😀"]), max_size=4).map(" ".join), max_size=40
    ),
    linkage=st.sampled_from(get_args(Linkage)),
    min_size=st.integers(1, 6),
    cut=st.sampled_from([{}, {}, {"count": 1}, {"count": 3}, {"height": 0.5}]),
)
def test_any_texts_give_a_consistent_answer(texts, linkage, min_size, cut):
    found = cluster_texts(texts, DiscoverySettings(linkage=linkage, min_size=min_size), **cut)
    sizes = [cluster.size for cluster in summarise(texts, texts, found.members, found.method)]
    assert sizes == sorted(sizes, reverse=True) == np.bincount(found.assignments + 1)[1:].tolist()
    assert all(size >= (1 if "count" in cut else min_size) for size in sizes)
    assert len(set(zip(texts, found.assignments, strict=True))) == len(set(texts))


def test_one_template_with_many_ids_is_one_cluster():
    found = cluster_texts([f"order {number} failed" for number in range(1000)], DEFAULTS)
    assert [len(members) for members in found.members] == [1000]


@pytest.mark.parametrize("linkage", get_args(Linkage))
@pytest.mark.parametrize(
    ("texts", "count", "expected"),
    [
        ([], None, []),
        ([], 3, []),
        (["", ""], 1, [-1, -1]),
        (["hello"], None, [-1]),
        (["hello"], 1, [0]),
        (["lost card", "lost card"], None, [0, 0]),
        (["lost card", "card lost today"], None, [0, 0]),
        (["lost card", "late refund"], None, [-1, -1]),
        (["lost card", "late refund"], 2, [0, 1]),
        (["lost card", "late refund"], 5, [0, 1]),
    ],
)
def test_hardly_any_messages(linkage, texts, count, expected):
    settings = DiscoverySettings(linkage=linkage, min_size=2)
    assert cluster_texts(texts, settings, count=count).assignments.tolist() == expected


def test_texts_outside_the_sample_are_assigned_as_well_and_the_method_says_so(monkeypatch):
    texts, labels = tickets(3000)
    whole = cluster_texts(texts, DEFAULTS)
    monkeypatch.setitem(clustering.MAX_LEAVES, "average", 500)
    sampled = cluster_texts([*texts, "qqq zzz"], DEFAULTS)
    assert "over all" in whole.method
    assert "a sample of 500 of" in sampled.method
    assert sampled.assignments[-1] == -1
    assert nmi(labels, sampled.assignments[:-1]) > nmi(labels, whole.assignments) - 0.05


def test_memory_does_not_grow_with_the_square():
    texts = [f"{text} {number}" for number, text in enumerate(tickets(8000)[0])]
    tracemalloc.start()
    cluster_texts(texts, DEFAULTS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000**2  # a byte for each pair


def test_terms_are_whole_words_and_examples_are_members():
    texts = tickets(400)[0] + tickets(60, subjects=["phishing"])[0]
    cluster = next(one for one in summaries(texts) if "scam" in one.terms)
    assert {"phishing", "suspicious"} <= set(cluster.terms)
    assert not {"the", "a", "is", "to"} & set(cluster.terms)
    assert all(texts[int(example.id[1:])] == example.text for example in cluster.examples)
    assert len({example.text for example in cluster.examples}) == 5
    assert cluster.growth == 4


def test_chinese_terms_are_words():
    rng = random.Random(0)
    noise = [chr(code) for code in range(0x5000, 0x5800)]
    texts = [
        "".join([*rng.choices(noise, k=3), word, *rng.choices(noise, k=3)])
        for word in ["信用卡", "退款", "登录密码"] * 40
    ]
    assert {cluster.terms[0] for cluster in summaries(texts, count=3)} == {"信用卡", "退款", "登录密码"}


def test_a_record_stays_small():
    (cluster,) = summaries(["7" * 900 + " very long" * 50_000 + " \ud800"] * 9)
    assert len(cluster.examples[0].text) == EXAMPLE_CHARS
    assert len(repr(cluster)) < 1000
