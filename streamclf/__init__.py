"""A streaming classifier: `from streamclf import Classifier`, or `Fleet` for one that runs on Kafka."""

from typing import TYPE_CHECKING, Any

from streamclf.errors import BadInput

if TYPE_CHECKING:
    from streamclf.classifier import Classifier
    from streamclf.fleet import Fleet

__all__ = ["BadInput", "Classifier", "Fleet"]


def __getattr__(name: str) -> Any:
    # Loading numba takes longer than `streamclf --help` may.
    if name == "Classifier":
        from streamclf.classifier import Classifier

        return Classifier
    if name == "Fleet":
        from streamclf.fleet import Fleet

        return Fleet
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
