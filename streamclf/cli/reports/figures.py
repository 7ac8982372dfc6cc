"""How ratios are written, in pages and in the terminal."""


def percent(share: float | None) -> str:
    """Format a share as a percentage, or as a dash if it is undefined.

    >>> percent(0.9184), percent(None)
    ('91.8%', '–')
    """
    return "–" if share is None else f"{share:.1%}"
