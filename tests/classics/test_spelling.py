import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamclf.examples import class_key
from streamclf.features.extractors import PlainFeatures
from tests.classics.tables import trained
from tests.classics.weather import CLASSES, DAYS
from tests.models.generated import answers


@pytest.mark.parametrize("model", ["categorical-nb", "knn", "tree"])
def test_case_spaces_and_order_of_features_change_nothing(model):
    classifier = trained(model, DAYS, CLASSES)
    shouted = [{f" {name.title()}": f"{day[name].upper()} " for name in day} for day in DAYS]
    assert answers(classifier, shouted) == answers(classifier, DAYS)
    mixed = [dict(reversed(day.items())) if i % 2 else day for i, day in enumerate(DAYS)]
    assert classifier.predict(mixed).guesses == classifier.predict(DAYS).guesses


@given(
    st.lists(
        st.text("nN \t\x1f\0", max_size=3) | st.text("nñÑＮ\xa0\ud83d", max_size=2) | st.just(1.0), min_size=1
    )
)
def test_a_token_depends_on_its_values_key_and_not_on_the_batch(values):
    items = [{"a": value} for value in values]
    tokens = PlainFeatures().transform(items).indices.tolist()
    assert tokens == [PlainFeatures().transform([item]).indices[0] for item in items]
    keys = [class_key(value) if isinstance(value, str) else value for value in values]
    assert len(set(tokens)) == len(set(keys)) == len(set(zip(tokens, keys, strict=True)))


@given(st.lists(st.dictionaries(st.sampled_from(["r", "R", " r", "kg", "cm"]), st.just(1.0)), min_size=1))
def test_the_names_of_other_records_change_no_token(items):
    alone = [token for item in items for token in PlainFeatures().transform([item]).indices.tolist()]
    assert PlainFeatures().transform(items).indices.tolist() == alone


@pytest.mark.parametrize("model", ["centroid", "knn", "tree"])
def test_names_of_one_record_that_differ_only_in_case_stay_apart(model):
    items = [{"r": 1, "R": 9}, {"r": 9, "R": 1}]
    assert trained(model, items * 2, ["a", "b"] * 2).predict(items).labels == ["a", "b"]
