import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier

from tests.classics.tables import clouds, records, trained
from tests.models.generated import categorical, probabilities, texts

WEIGHTS = {"distance": "distance", "equal": "uniform"}
votes = pytest.mark.parametrize("votes", WEIGHTS)


@votes
@pytest.mark.parametrize("k", [1, 15])
def test_text_equals_scikit_learns_cosine_search(k, votes):
    (items, labels), (unseen, _) = texts(400, length=25), texts(150, seed=1, length=25)
    unseen = [f"{text} neverseen" for text in unseen]
    vectorizer = TfidfVectorizer(sublinear_tf=True).fit(items)
    peer = KNeighborsClassifier(k, weights=WEIGHTS[votes], metric="cosine").fit(
        vectorizer.transform(items), labels
    )
    ours = probabilities(trained("knn", items, labels, k=k, votes=votes), unseen)
    assert ours == pytest.approx(peer.predict_proba(vectorizer.transform(unseen)), abs=1e-5)


@votes
def test_numbers_equal_scikit_learns_euclidean_search(votes):
    points, labels = clouds(300)
    queries = np.vstack([clouds(150, seed=1)[0], points[:5]])
    peer = KNeighborsClassifier(15, weights=WEIGHTS[votes]).fit(points, labels)
    ours = probabilities(trained("knn", records(points), labels, votes=votes), records(queries))
    assert ours == pytest.approx(peer.predict_proba(queries), abs=1e-5)


@pytest.mark.parametrize("unit", [2.0**-100, 1, 2.0**100])
def test_numbers_of_any_scale_have_the_same_neighbours(unit):
    (points, labels), (unseen, _) = clouds(600, 7), clouds(50, 7, seed=1)
    expected = KNeighborsClassifier(15, weights="distance").fit(points, labels).predict_proba(unseen)
    ours = probabilities(trained("knn", records(points * unit), labels), records(unseen * unit))
    assert ours == pytest.approx(expected, abs=1e-5)


def test_a_large_number_that_all_records_share_does_not_drown_the_others():
    items = [{"account": 1.7e9, "kg": kg} for kg in (3, 4, 5, 7, 8, 9)]
    classifier = trained("knn", items, ["cat"] * 3 + ["dog"] * 3, k=3)
    assert classifier.predict(items).confidences == [1] * 6


def test_an_example_that_lacks_a_number_has_0_and_a_number_that_the_item_lacks_has_no_say():
    classifier = trained("knn", [{"kg": 3, "cm": 900}, {"cm": 1}, {"kg": 9}], ["a", "b", "c"], k=1)
    assert classifier.predict([{"kg": 4, "unknown": 50}, {"kg": 1}, {"kg": 8}]).guesses == ["a", "b", "c"]


@votes
def test_categories_equal_a_brute_force_hamming_search_with_shared_ties(votes):
    (items, labels), (unseen, _) = categorical(120), categorical(80, seed=1)
    unseen[0]["a0"] = "never seen"
    expected = []
    for query in unseen:
        distances = np.array([sum(query[name] != item[name] for name in query) for item in items])
        last = np.sort(distances)[14]
        weights = (distances < last) + (distances == last) * (15 - sum(distances < last)) / sum(
            distances == last
        )
        if votes == "distance":
            weights = weights / distances if distances.min() else weights * (distances == 0)
        expected.append(
            [weights[np.array(labels) == name].sum() / weights.sum() for name in sorted(set(labels))]
        )
    ours = probabilities(trained("knn", items, labels, votes=votes), unseen)
    assert ours == pytest.approx(np.array(expected), abs=1e-5)


def test_texts_and_records_are_not_each_others_neighbours():
    classifier = trained(
        "knn", ["lost card", {"kg": 3}, {"kg": 30}, "high fee"], ["card", "cat", "dog", "fee"]
    )
    assert classifier.predict([{"kg": 4}, "my card", {"kg": 28}]).labels == ["cat", "card", "dog"]
    classifier.learn(["a dog"], ["dog"], ids=[2])
    assert classifier.predict([{"kg": 28}, "dog"]).labels == ["cat", "dog"]


def test_the_deciding_words_are_those_shared_with_the_winning_neighbours():
    classifier = trained("knn", ["my card is lost", "my fee is high"], ["card", "fee"])
    assert classifier.predict(["my lost dog"], explain=True).words == [["lost", "my"]]
