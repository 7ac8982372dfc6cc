"""The tokenizer kernel against a plain twin, and on each kind of script."""

import math
import unicodedata
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, strategies

from streamclf.features import characters
from streamclf.features.bags import FRAGMENT, KIND_BITS, PAIR, SHAPE, STEM, WORD
from streamclf.features.characters import (
    ACCENT,
    DIGIT,
    IDEOGRAPH,
    INVISIBLE,
    LETTER,
    MARK,
    SIGN,
    SPACE,
    UNSPACED,
)
from streamclf.features.spelling import spelled, words
from streamclf.features.text import ASIDE, HEAD_WORDS, tokenize

EARLY_WORDS = 24
UNSTROKED = str.maketrans("łđøħ", "ldoh")


def role(character):
    return characters.roles(False)[ord(character)]


def units(text):
    """Words, signs and single spaces."""
    found = []
    for character in characters.normalized(text).decode().lower():
        in_word = found and role(found[-1][0]) not in (SPACE, SIGN)
        if role(character) in (MARK, ACCENT):
            if in_word:
                found[-1] += character
        elif role(character) <= LETTER and in_word and role(found[-1][0]) <= LETTER:
            found[-1] += character
        elif role(character) != INVISIBLE:
            found.append(character)
    return found


def twin(text, detail):
    """The tokens in order, each as its kind and what tells it from the others."""
    run, seen, stems, long_stems = [], [], [None], []
    for spelling in units(text):
        unit = "".join(character for character in spelling if role(character) != ACCENT).translate(UNSTROKED)
        in_head = detail and len(seen) < HEAD_WORDS
        run = [*run, unit] if role(unit[0]) >= IDEOGRAPH else []
        if role(unit[0]) in (SPACE, SIGN):
            if in_head and role(unit[0]) == SIGN:
                yield SHAPE, unit
            continue
        yield WORD, unit
        if detail and len(unit) < len(spelling):
            yield STEM, "as spelled", spelling.translate(UNSTROKED)
        if len(run) > 1:
            yield WORD, *run[-2:]
        if len(run) > 2 and role(unit[0]) == UNSPACED:
            yield WORD, *run[-3:]
        if in_head:
            early, digits = len(seen) < EARLY_WORDS, sum(role(character) == DIGIT for character in unit)
            stem, long = digits or unit[:4], len(unit) >= 4 and not digits
            if early and not digits and len(unit) >= 3:
                padded = f" {unit[:24]} "
                yield from ((FRAGMENT, padded[i : i + 4]) for i in range(len(padded) - 3))
            if digits or (long and not early):
                yield STEM, stem
            if len(run) <= 1:
                yield PAIR, stems[-1], stem
            if long and early:
                yield from ((PAIR, frozenset([other, stem])) for other in long_stems[:-3:-1])
                long_stems.append(stem)
            stems.append(stem)
        seen.append(unit)
    if detail and seen:
        yield PAIR, stems[-1], None
        yield SHAPE, "words", int(2.9 * math.log(len(seen) + 1))
        yield SHAPE, "letters", int(4.3 * math.log(sum(map(len, seen)) + 1))


def check_against_twin(texts, detail):
    bags = tokenize(texts, detail=detail)
    counters = [Counter(twin(text, detail)) for text in texts]
    tokens = [token for counter in counters for token in counter]
    assert np.diff(bags.indptr).tolist() == list(map(len, counters))
    assert bags.data.tolist() == [count for counter in counters for count in counter.values()]
    assert (bags.indices & KIND_BITS).tolist() == [token[0] for token in tokens]
    pairs = set(zip(tokens, bags.indices.tolist(), strict=True))
    assert len(pairs) == len(set(tokens)) == len(set(bags.indices.tolist()))


PIECES = [*"ab7é\u0301\u200d  \n\0?€信用กかが🙂𠀀ß\ud83d", "card", "CARDS", "e\u0301", "น้ำ", "मैं"]
mixed = strategies.lists(strategies.sampled_from(PIECES), max_size=30).map("".join)
long = strategies.tuples(mixed, strategies.integers(0, 70), mixed).map(
    lambda parts: parts[0] + "".join(f" {'abc' * (n % 4)}z" for n in range(parts[1])) + parts[2]
)


@given(strategies.lists(strategies.one_of(mixed, long, strategies.text()), max_size=5), strategies.booleans())
def test_equals_its_twin(texts, detail):
    check_against_twin([text.replace(chr(ASIDE), " ") for text in texts], detail)


@pytest.mark.parametrize("text", ["1", "1 " * 99, "1?" * 99, "x" * 5000, "ﷺ" * 99, "กขค" * 99, "🙂" * 99])
def test_the_densest_texts_fit(text):
    check_against_twin([text], detail=True)
    check_against_twin([text], detail=False)


def test_many_distinct_words_after_a_short_text():
    check_against_twin(["short", " ".join(f"w{n}" for n in range(20_000)), "w7 short"], detail=True)


@given(strategies.one_of(mixed, long), strategies.booleans())
def test_spelling_out_gives_the_same_tokens(text, detail):
    bags, sources = spelled([text], detail=detail)
    assert bags.indices.tolist() == tokenize([text], detail=detail).indices.tolist()
    assert len(sources) == len(bags.indices)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("मेरा कार्ड नहीं आया।", ["मेरा", "कार्ड", "नहीं", "आया"]),
        ("لَمْ تصل بطاقتي؟", ["لَمْ", "تصل", "بطاقتي"]),
        ("Где МОЯ карта?", ["где", "моя", "карта"]),
        ("카드가 안 왔어요", ["카드가", "안", "왔어요"]),
        ("ไม่มา", ["ไ", "ม่", "ไม่", "ม", "ม่ม", "ไม่ม", "า", "มา", "ม่มา"]),
        ("卡，没到", ["卡", "没", "到", "没到"]),
        ("カード", ["カ", "ー", "カー", "ド", "ード", "カード"]),
        ("ok👍🏽😡", ["ok", "👍🏽", "😡"]),
        ("iPhone15很好", ["iphone15", "很", "好", "很好"]),
        ("cut\ud83demoji", ["cutemoji"]),
    ],
)
def test_scripts(text, expected):
    assert list(words(text).values()) == expected


def full_width(text):
    return "".join(chr(ord(c) + 0xFEE0) if "!" <= c <= "~" else c for c in text)


@pytest.mark.parametrize(
    "text",
    [
        "My card 42 has not come!",
        "Straße, café, Việt Nam",
        "Kartım gelmedi",
        "Η κάρτας ΐ",
        "카드가 ガード 没到",
    ],
)
@pytest.mark.parametrize(
    "respell",
    [
        str.upper,
        full_width,
        "{}\r\n".format,
        "\ufeff  {}".format,
        "\u200b".join,
        "\u00ad".join,
        lambda text: unicodedata.normalize("NFD", text),
    ],
)
def test_spelling_changes_no_token(text, respell):
    expected, actual = tokenize([text], detail=True), tokenize([respell(text)], detail=True)
    assert (actual.indices.tolist(), actual.data.tolist()) == (
        expected.indices.tolist(),
        expected.data.tolist(),
    )


@pytest.mark.parametrize(
    ("text", "plain"),
    [("devolución", "devolucion"), ("Łódź", "lodz"), ("ещё", "еще"), ("κάρτα", "καρτα"), ("لَمْ", "لم")],
)
def test_accents_add_one_token_and_change_no_other(text, plain):
    accented, bare = (set(tokenize([one], detail=True).indices.tolist()) for one in (text, plain))
    assert (len(accented - bare), bare - accented) == (1, set())
    assert list(words(text).values()) == [text.lower()]


def test_an_aside_adds_its_new_tokens_at_its_weight_and_no_word():
    own = tokenize(["card late " * 40], detail=True)
    both = tokenize(["card late " * 40 + f"{chr(ASIDE)}3card refund{chr(ASIDE)}1zebra"], detail=True)
    count = len(own.indices)
    assert (both.indices[:count].tolist(), both.data[:count].tolist()) == (
        own.indices.tolist(),
        own.data.tolist(),
    )
    assert set((1 + np.log(both.data[count:].astype(float))).round(4)) == {0.3, 0.1}
    assert WORD not in both.indices[count:] & KIND_BITS
    assert len(set(both.indices.tolist())) == len(both.indices)
