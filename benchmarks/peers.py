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


def vowpal_wabbit(train, options=""):
    """Without options it reads words only, which is its fastest setting."""
    from vowpalwabbit import Workspace

    numbers = {label: number for number, label in enumerate(dict.fromkeys(train.labels), 1)}
    names, model = [None, *numbers], Workspace(f"--oaa {len(numbers)} -b 24 --quiet {options}")
    words = (_WORD_OR_IDEOGRAPH if _is_chinese(train) else _WORD).findall

    def line(text):
        return "|w " + " ".join(words(text.lower()))

    def predict(texts):
        return [names[model.predict(line(text))] for text in texts]

    for text, label in zip(train.items, train.labels, strict=True):
        model.learn(f"{numbers[label]} {line(text)}")
    predict.model, predict.line = model, line
    return predict


def scikit_learn(train):
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline

    words = CountVectorizer(analyzer="char" if _is_chinese(train) else "word")
    model = make_pipeline(words, MultinomialNB(alpha=0.05)).fit(train.items, train.labels)
    return lambda texts: model.predict(texts).tolist()


def river_model():
    from river import feature_extraction, naive_bayes

    return feature_extraction.BagOfWords() | naive_bayes.MultinomialNB(alpha=0.1)


def river(train):
    model = river_model()
    for text, label in zip(train.items, train.labels, strict=True):
        model.learn_one(text, label)
    return lambda texts: [model.predict_one(text) for text in texts]


PEERS = {"Vowpal Wabbit": vowpal_wabbit, "scikit-learn": scikit_learn, "River": river}

if __name__ == "__main__":
    peer, train, test = sys.argv[1], read(sys.argv[2]), read(sys.argv[3])
    guesses = zip(test.ids, PEERS[peer](train)(test.items), strict=True)
    sys.stdout.writelines(json.dumps({"id": id_, "label": label}) + "\n" for id_, label in guesses)
