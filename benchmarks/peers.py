"""The peers' models. Each function learns a set, and returns a function from texts to guesses.

`python -m benchmarks.peers PEER TRAIN TEST` is the script that a user would write in place of
`streamclf classify`. Imports are late, since Quix Streams runs in an environment of its own.
"""

import json
import re
import sys

from benchmarks.datasets import read

_WORD = re.compile(r"\w+")
_WORD_OR_IDEOGRAPH = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+")


def _is_chinese(train):
    """Then each character has to be a word, which the others are spared the time for."""
    return re.search("[\u3400-\u9fff]{4}", "".join(train.items[:100])) is not None


def _is_long(train):
    return sum(map(len, train.items)) > 500 * len(train.items)


def vowpal_wabbit(train, options="", passes=1, words=None):
    """Without options it reads words only, which is its fastest setting."""
    from vowpalwabbit import Workspace

    numbers = {label: number for number, label in enumerate(dict.fromkeys(train.labels), 1)}
    names, model = [None, *numbers], Workspace(f"--oaa {len(numbers)} -b 24 --quiet {options}")
    words = words or (_WORD_OR_IDEOGRAPH if _is_chinese(train) else _WORD).findall

    def line(text):
        return "|w " + " ".join(words(text.lower()))

    def predict(texts):
        return [names[model.predict(line(text))] for text in texts]

    lines = [f"{numbers[label]} {line(text)}" for text, label in zip(train.items, train.labels, strict=True)]
    for example in lines * passes:
        model.learn(example)
    predict.model, predict.line = model, line
    return predict


def accurate_vowpal_wabbit(train):
    """Several passes. A short text also gives pairs, which in Chinese are of characters, and affixes.

    The losses did best on a held-out sixth of each training file.
    """
    if _is_long(train):
        return vowpal_wabbit(
            train, "--loss_function hinge", 3, lambda text: dict.fromkeys(_WORD.findall(text))
        )
    if _is_chinese(train):
        return vowpal_wabbit(train, "--ngram 2", 3)
    return vowpal_wabbit(train, "--ngram 2 --affix +4w,+6w,-4w --loss_function logistic", 3)


def scikit_learn(train):
    """Naive Bayes on counts of words, or in Chinese of characters, is its fastest setting."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.naive_bayes import MultinomialNB

    words = CountVectorizer(analyzer="char" if _is_chinese(train) else "word")
    return _fitted(train, words, MultinomialNB(alpha=0.05), "feature_log_prob_")


def accurate_scikit_learn(train):
    """A linear SVM on the tf-idf of words and their pairs, or in Chinese of characters and their pairs."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.svm import LinearSVC

    analyzer = "char" if _is_chinese(train) else "word"
    words = TfidfVectorizer(analyzer=analyzer, ngram_range=(1, 2), sublinear_tf=True)
    return _fitted(train, words, LinearSVC(), "coef_")


def _fitted(train, words, model, weights):
    model.fit(words.fit_transform(train.items), train.labels)
    # In any other order, SciPy copies the weights for each batch.
    setattr(model, weights, getattr(model, weights).copy(order="F"))
    return lambda texts: model.predict(words.transform(texts)).tolist()


def river_model():
    from river import feature_extraction, naive_bayes

    return feature_extraction.BagOfWords() | naive_bayes.MultinomialNB(alpha=0.1)


def river(train):
    model = river_model()
    for text, label in zip(train.items, train.labels, strict=True):
        model.learn_one(text, label)
    return lambda texts: [model.predict_one(text) for text in texts]


PEERS = {
    "Vowpal Wabbit": vowpal_wabbit,
    "Vowpal Wabbit, most accurate": accurate_vowpal_wabbit,
    "scikit-learn": scikit_learn,
    "scikit-learn, most accurate": accurate_scikit_learn,
    "River": river,
}

if __name__ == "__main__":
    peer, train, test = sys.argv[1], read(sys.argv[2]), read(sys.argv[3])
    guesses = zip(test.ids, PEERS[peer](train)(test.items), strict=True)
    sys.stdout.writelines(json.dumps({"id": id_, "label": label}) + "\n" for id_, label in guesses)
