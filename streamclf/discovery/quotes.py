"""Removing what long posts repeat of each other: quotes, signatures and headers."""

import re
from collections import Counter

# A text with less of its own than this is a filled-in template, whose subject is in the repeated lines.
_MIN_OWN_CHARS = 100
_QUOTE_MARKS = re.compile(r"^\W+")


def without_repeated_lines(texts: list[str]) -> list[str]:
    """Return distinct texts without the lines that another of them has too, quote marks aside.

    >>> post, reply = "a" * 120, "b" * 120
    >>> without_repeated_lines([post, f"> {post}\\n{reply}"]) == [post, reply]
    True
    """
    lines = [[_QUOTE_MARKS.sub("", line).rstrip() for line in text.splitlines()] for text in texts]
    counts = Counter(line for of_text in lines for line in set(of_text))
    own = ("\n".join(line for line in of_text if counts[line] == 1) for of_text in lines)
    return [rest if len(rest) > _MIN_OWN_CHARS else text for text, rest in zip(texts, own, strict=True)]
