"""Naive Bayes for attributes that each have one value."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from streamclf.examples import Features, Item
from streamclf.features.extractors import PlainFeatures
from streamclf.features.vocabulary import UNKNOWN
from streamclf.kernels.arithmetic import log
from streamclf.kernels.jit import Array, lean_kernel
from streamclf.models.class_stats import ClassStats, ClassStatsModel
from streamclf.models.linear.scoring import IMPOSSIBLE, softmax
from streamclf.models.naive_bayes import smoothing
from streamclf.models.protocol import ModelOutput
from streamclf.models.store import look_up

DEFAULT_ALPHA = 0.1
_EXPLAINED_AT_ONCE = 1000


class CategoricalNaiveBayes(ClassStatsModel):
    """P(a = v | c) = (n_cav + α) / (n_ca + α|values of a|). A missing or unseen value has no say.

    >>> from streamclf import Classifier
    >>> classifier = Classifier("categorical-nb", alpha=1)
    >>> classifier.learn([{"sky": "clear"}, {"sky": "grey"}], ["walk", "drive"])
    >>> round(classifier.predict([{"sky": "grey"}]).confidences[0], 4)
    0.6667
    """

    numeric = False
    cell_bytes = 8
    extractor = PlainFeatures(attributes=True, numbers=False)

    def log_joint(self, items: Sequence[Item]) -> tuple[Array, Array]:
        """Return log P(item, class) by item and class, and the items' familiarity."""
        bags, class_counts = self.extractor.transform(items), self.store.class_sizes
        rows, familiarity = look_up(self.store, bags)
        scores = np.empty((len(items), len(class_counts)), np.float32)
        alpha = smoothing(self.settings, DEFAULT_ALPHA)
        _log_joint(self.stats, class_counts / max(1, class_counts.sum()), alpha, bags.indptr, rows, scores)
        return scores, familiarity

    def predict_proba(self, items: Sequence[Item]) -> ModelOutput:
        scores, familiarity = self.log_joint(items)
        _softmax_rows(scores)
        return ModelOutput(scores, familiarity)

    def evidence(self, item: Item, winner: int) -> dict[str, float]:
        """Say how much likelier each value is in the winner than in the average class."""
        features = cast(Features, item)
        prior, evidence = self.log_joint([{}])[0], dict[str, float]()
        for start in range(0, len(features), _EXPLAINED_AT_ONCE):
            part = list(features.items())[start : start + _EXPLAINED_AT_ONCE]
            likelihoods = self.log_joint([{name: value} for name, value in part])[0] - prior
            advantages = likelihoods[:, winner] - likelihoods[:, self.store.class_sizes > 0].mean(axis=1)
            evidence |= zip(dict(part), advantages.tolist(), strict=True)
        return evidence


@lean_kernel
def _log_joint(
    stats: ClassStats, priors: Array, alpha: float, indptr: Array, rows: Array, scores: Array
) -> None:
    for i in range(len(scores)):
        score = scores[i]
        for label, prior in enumerate(priors):
            score[label] = log(prior) if prior else IMPOSSIBLE
        for j in range(indptr[i], indptr[i + 1], 2):
            category, attribute = rows[j], rows[j + 1]
            if category != UNKNOWN:
                with_value, with_any = stats.counts[category], stats.counts[attribute]
                padding = alpha * stats.choices[attribute]
                for label in range(len(score)):
                    score[label] += log((with_value[label] + alpha) / (with_any[label] + padding))


@lean_kernel
def _softmax_rows(scores: Array) -> None:
    for i in range(len(scores)):
        softmax(scores[i])
