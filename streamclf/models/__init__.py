"""The models, by name. Each is one file or package, imported when it is first used."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from streamclf.errors import BadInput

if TYPE_CHECKING:
    from streamclf.models.protocol import Model
    from streamclf.settings.model import ModelSettings

TEXT, NUMERIC, CATEGORICAL = "text", "numeric", "categorical"


class Entry(NamedTuple):
    path: str
    takes: set[str]
    multi_label: bool = False
    # Whether it reads a text and its features together.
    metadata: bool = False

    def build(self, settings: "ModelSettings", max_bytes: int) -> "Model":
        model: Model = resolve_name(f"{__name__}.{self.path}")(settings, max_bytes)
        return model


MODELS = {
    "auto": Entry("auto.model:Auto", {TEXT, NUMERIC, CATEGORICAL}, multi_label=True, metadata=True),
    "naive-bayes": Entry("naive_bayes:NaiveBayes", {TEXT}),
    "complement-nb": Entry("complement_nb:ComplementNaiveBayes", {TEXT}),
    "bernoulli-nb": Entry("bernoulli_nb:BernoulliNaiveBayes", {TEXT}),
    "rocchio": Entry("rocchio:Rocchio", {TEXT}),
    "categorical-nb": Entry("categorical_nb:CategoricalNaiveBayes", {CATEGORICAL, NUMERIC}),
    "centroid": Entry("centroid:Centroid", {NUMERIC}),
    "shrunken-centroid": Entry("shrunken_centroid:ShrunkenCentroid", {NUMERIC}),
    "knn": Entry("knn:NearestNeighbours", {TEXT, NUMERIC, CATEGORICAL}),
    "tree": Entry("tree.model:Tree", {TEXT, NUMERIC, CATEGORICAL}),
}


def check_model_name(name: str) -> None:
    if name not in MODELS:
        raise BadInput(f"there is no model {name!r}; choose from {', '.join(MODELS)}")
