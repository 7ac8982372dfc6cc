import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from streamclf.evaluation.contingency import ConfusionCounts, ContingencyTable

NAMES = list("abcde")
name_sets = st.lists(st.sampled_from(NAMES), unique=True, max_size=3)
pairs = st.lists(st.tuples(name_sets, name_sets), min_size=1, max_size=30)


def tally_of(answers):
    confusion = ConfusionCounts()
    for actual, predicted in answers:
        confusion.add(actual, predicted)
    return confusion


def same(ours, theirs):
    return np.isnan(theirs) if ours is None else ours == pytest.approx(theirs)


@pytest.mark.parametrize("seed", range(5))
def test_measures_equal_scikit_learns(seed):
    random = np.random.default_rng(seed)
    actual, predicted = random.random((2, 12, 5)) < [0.6, 0.3, 0.2, 0.1, 0.1]
    names = np.array(NAMES)
    confusion = tally_of(
        (names[a].tolist(), names[p].tolist()) for a, p in zip(actual, predicted, strict=True)
    )
    tables = confusion.tables()
    seen = [NAMES.index(name) for name in tables]

    def reference(average, beta=1):
        return metrics.precision_recall_fscore_support(
            actual, predicted, labels=seen, beta=beta, average=average, zero_division=np.nan
        )

    cells = metrics.multilabel_confusion_matrix(actual, predicted, labels=seen)
    for table, ((d, b), (c, a)), f2 in zip(tables.values(), cells, reference(None, 2)[2], strict=True):
        assert table == (a, b, c, d)
        assert same(table.f_beta(2), f2)
        assert table.fallout == b / (b + d)
    for column, measure in enumerate(["precision", "recall", "f1"]):
        assert all(map(same, [getattr(t, measure) for t in tables.values()], reference(None)[column]))
        assert same(confusion.macro(measure), reference("macro")[column])
        assert same(getattr(confusion.micro(), measure), reference("micro")[column])


@given(pairs, pairs)
def test_taking_answers_back_leaves_no_trace(kept, taken):
    confusion = tally_of(taken + kept)
    for actual, predicted in taken:
        confusion.add(actual, predicted, -1)
    assert confusion.tables() == tally_of(kept).tables()


def test_undefined_ratios_are_absent():
    assert ConfusionCounts().micro() == ContingencyTable(0, 0, 0, 0)
    assert ConfusionCounts().macro("f1") is None
    missed = tally_of([(["a"], [])]).tables()["a"]
    assert (missed.precision, missed.recall, missed.fallout, missed.f1) == (None, 0, None, 0)


def test_case_and_outer_spaces_do_not_split_a_class():
    confusion = tally_of([(["Billing"], ["billing "]), ([" BILLING"], ["Billing"])])
    assert confusion.tables() == {"Billing": ContingencyTable(2, 0, 0, 0)}
