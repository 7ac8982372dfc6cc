"""How ratios are written, in pages and in the terminal."""

import math


def threshold(confidence: float) -> str:
    """Format a confidence with enough digits to tell it from 1. It is rounded down, to keep the same answers.

    >>> threshold(0.7368), threshold(0.999876)
    ('0.736', '0.99987')
    """
    digits = max(3, 1 - math.floor(math.log10(max(1 - confidence, 1e-9))))
    return f"{math.floor(confidence * 10**digits) / 10**digits:.{digits}f}"


def percent(share: float | None) -> str:
    """Format a share as a percentage, or as a dash if it is undefined.

    >>> percent(0.9184), percent(None)
    ('91.8%', '–')
    """
    return "–" if share is None else f"{share:.1%}"
