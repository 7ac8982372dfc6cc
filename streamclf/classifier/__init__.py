"""The library's front door: validation, retention, the threshold and predictions, around any model."""

from streamclf.classifier.classifier import REVISION, Classifier
from streamclf.classifier.predictions import Predictions

__all__ = ["REVISION", "Classifier", "Predictions"]
