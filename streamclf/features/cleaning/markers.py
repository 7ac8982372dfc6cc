"""The lines with which mail clients introduce a quote. mail-parser-reply knows their wording by language."""

import re
from functools import cache, lru_cache

from mailparser_reply.constants import MAIL_LANGUAGES

# These are the shapes of what may be a marker: a line that ends in a colon, such a line above quote marks,
# a title between dashes, and a block of lines that each start with a name and a colon.
INTRODUCTION, ABOVE_QUOTE, TITLE, HEADERS = range(4)
# These are the verdicts on one. Under FORWARDS, the text that follows is itself the message.
NO_MARKER, QUOTES, FORWARDS = range(3)
# A longer line is no marker. This bounds the time of the patterns, some of which backtrack.
LONGEST_MARKER = 200
# A forward's title that has no dashes is at most this long.
_LONGEST_TITLE = 40

# The library does not tell a forward from a reply, so these are the words of clients' titles for each.
_FORWARDED = re.compile(
    r"forwarded|weitergeleitet|transféré|réexpédié|reenviad|inoltrat|encaminhad|reencaminhad|doorgestuurd"
    r"|vidarebefordra|videresend|välitet|przekazan|přeposlan|iletilen|пересыл|переадресов|转发|轉寄|転送|전달"
)
_ORIGINAL = re.compile(
    r"origin|ursprüng|ursprung|oorspronkelijk|oprindelig|opprinnelig|alkuperäinen|oryginal|původní|исходн"
    r"|原始|元の|원본"
)
_FORWARD_SUBJECT = re.compile(r"\s*(?:\w+ ?: *)?(?:fwd?|wg|tr|rv|enc|doorst|vb|pd|转发|転送) ?[:：]", re.I)
# Some clients write only a name and one of these above the quote marks.
_WROTE = re.compile(
    r"wrote|writes|schrieb|écrit|escri[bv]|escreveu|scritto|schreef|skrev|pisze|napisał|пишет|写道"
)
_DIGIT = re.compile(r"\d")
_DATE_AND_TIME = re.compile(r"\d{4}.*\d[:.]\d\d")
_AROUND_NAME = ">\x1f* "
# In any language, headers start with an address in brackets, and then a year and a time.
_SENDER_AND_TIME = re.compile(r"[^\n@]*+@[^\n>\]]*+[>\]]\s*+[^\n]*\d{4}[^\n]*\d[:.]\d\d")
_NAME = re.compile(r"\n([^:：\n]++)[:：]")


def verdict_on(shape: int, utf8: bytes, opening: bytes) -> int:
    """Judge a line, or a block of headers, in a text that starts with `opening`.

    >>> verdict_on(INTRODUCTION, "Le 3 juin 2024, Ana a écrit :".encode(), b"") == QUOTES
    True
    >>> verdict_on(INTRODUCTION, b"On Monday I got this error:", b"") == NO_MARKER
    True
    """
    marker = utf8.decode(errors="ignore").replace("\xa0", " ").replace("\u202f", " ")
    if shape == HEADERS:
        names = tuple(_NAME.findall(f"\n{marker}"))
        found = _are_mail_headers(names) or (len(names) >= 4 and bool(_SENDER_AND_TIME.match(marker)))
    elif _is_forward_title(shape, marker := marker.replace("\r", "").replace("\n", " ")):
        return FORWARDS
    elif shape == TITLE:
        found = bool(_ORIGINAL.search(marker.lower()))
    elif shape == ABOVE_QUOTE:
        found = bool(
            _WROTE.search(marker) or _DATE_AND_TIME.search(marker) or _pattern("wrote_header").match(marker)
        )
    else:
        found = _is_attribution(marker)
    if not found:
        return NO_MARKER
    return FORWARDS if _FORWARD_SUBJECT.match(opening.decode(errors="ignore")) else QUOTES


def _is_attribution(line: str) -> bool:
    """In a language that the library lacks, an attribution still has a date, a time and an address."""
    if "@" in line and _DATE_AND_TIME.search(line):
        return True
    # Without a date, "On Monday the bank wrote:" is the sender's own story.
    return bool(_DIGIT.search(line) and _pattern("wrote_header").match(line))


def _is_forward_title(shape: int, line: str) -> bool:
    return (shape == TITLE or len(line) <= _LONGEST_TITLE) and bool(_FORWARDED.search(line.lower()))


@lru_cache(maxsize=1024)
def _are_mail_headers(names: tuple[str, ...]) -> bool:
    """Say whether the first name and two more are mail headers. A form may have one or two, such as Date."""
    pattern = _pattern("from_header")
    spellings = ([f"{name.strip(_AROUND_NAME)}{colon} x\n" * 2 for colon in (":", " :")] for name in names)
    known = [any(map(pattern.match, blocks)) for blocks in spellings]
    return sum(known) >= 3 and known[0]


@cache
def _pattern(name: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{own[name]})" for own in MAIL_LANGUAGES.values() if name in own))
