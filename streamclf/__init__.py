"""A streaming classifier: `from streamclf import Classifier`."""

from typing import TYPE_CHECKING, Any

from streamclf.errors import BadInput

if TYPE_CHECKING:
    from streamclf.classifier import Classifier

__all__ = ["BadInput", "Classifier"]


def __getattr__(name: str) -> Any:
    # Loading numba takes longer than `streamclf --help` may.
    if name == "Classifier":
        from streamclf.classifier import Classifier

        return Classifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
