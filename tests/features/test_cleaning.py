"""What cleaning makes of one text, before it has learned anything."""

import random
from html.entities import html5

import pytest
from hypothesis import given, strategies
from selectolax.lexbor import LexborHTMLParser

from benchmarks.mail_generator import CLIENTS, LANGUAGES, Mailer
from streamclf.features.cleaning import markup
from streamclf.features.cleaning.cleaner import Cleaner
from streamclf.features.cleaning.markup import opening, without_markup
from streamclf.features.cleaning.triage import needs_cleaning, to_clean
from streamclf.features.text import ASIDE
from streamclf.kernels.strings import Strings

CLEANER = Cleaner(10**7, asides=True)
MESSAGE, EARLIER = "my card has not come", "why this fee"


def parts(text):
    """Return the words that are read in place, and those that are set aside."""
    own, _, asides = CLEANER.clean([text])[0].partition(chr(ASIDE))
    return " ".join(own.split()), asides


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("<p>My <b>c</b>ard</p><p>is late</p>", "My card is late"),
        ("<table><tr><td>card<td>late</table>", "card late"),
        (
            "<html><title>T</title><STYLE media=x>p>a{}</STYLE>card<script>if(a<b)x()</script> late",
            "card late",
        ),
        ("<div>card <!-- <b --> <a href='x>y' title=\"<\">late</a></div>", "card late"),
        ("<p>a &lt; b &amp;&nbsp;c < d</p>", "a < b & c < d"),
        ("Outside sender\n<html><body>card late</body></html>", "Outside sender card late"),
        ("card<br/>late", "card late"),
        ("it&#39;s late, R&D &copy=1", "it's late, R&D &copy=1"),
        ("<div>" * 5000 + "deep</div>", "deep"),
    ],
)
def test_html_is_read_as_it_is_shown(source, shown):
    assert parts(source)[0] == shown


def test_html_has_the_words_that_the_parser_alone_finds():
    mails = [mail for mail in Mailer(0).mailed([f"a < b & 'c' {MESSAGE}"] * 200) if mail.startswith("<")]
    for mail, text in zip(mails, Strings(without_markup(mails)), strict=True):
        assert text.split() == LexborHTMLParser(mail).body.text(separator=" ").split()


@pytest.mark.parametrize(
    "hostile",
    [
        "<div>x" * 999,
        "<b a=1>" * 999 + "<p>x" * 999,
        "<p " + "a b " * 999 + ">x</p>",
        "<p>" + "<<b>div>" * 999,
    ],
    ids=["nested", "reopened", "attributes", "spliced"],
)
def test_the_parser_is_given_no_elements_that_take_it_quadratic_time(hostile, monkeypatch):
    given_sources = []
    monkeypatch.setattr(
        markup, "LexborHTMLParser", lambda one: given_sources.append(one) or LexborHTMLParser(one)
    )
    without_markup([f"{hostile}&amp;"])
    assert [(source[:3], source.count(b"<")) for source in given_sources] == [(b"<p>", 1)]


@pytest.mark.parametrize("name", [name for name, text in html5.items() if len(text.encode()) > len(name) + 1])
def test_a_reference_that_grows_does_not_crash_the_parser(name):
    mail = "<p></p>" + f"&{name}&{name[0]}<b>{name[1:]}" * 50_000
    assert CLEANER.clean([mail]) == [html5[name] * 100_000]


@pytest.mark.parametrize(
    "text",
    [
        "if a < b and c > d then\nswap them",
        "#include <stdio.h>\nList<String> names = f(a,\n  b);\nfor(;;) x[:) ",
        "why is my <div> not centred, and <br> ignored?",
        "<div> is not centred",
        "how do I centre <div>text</div>",
        "<error code='5'><reason>disk full</reason></error>",
        "this fails:\n```\n<div>a</div><div>b</div>\n```",
        "May 3 10:30:01 ERROR db: timeout\nWARN pool: empty at 10:30\nINFO pool: closed\nINFO db: up",
        "Name: Ana\nDate: 3 May 2025 10:30\nSystem: payroll\nSummary: cannot log in",
        "On Monday the bank wrote:\nyour card is blocked",
        "Windows10, office365 and covid-19 cost 1,000 in C:/ or Plan:D",
    ],
)
def test_text_that_only_looks_like_mail_keeps_its_words(text):
    assert parts(text) == (" ".join(text.split()), "")


@pytest.mark.parametrize("text", ["I ran this:\n> npm install", "It fails\n\n>>> import npm, install"])
def test_a_prompt_is_no_quote(text):
    assert parts(text)[0].endswith("install")


@pytest.mark.parametrize("language", LANGUAGES, ids=lambda language: language.original)
@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("in_html", [False, True])
def test_a_reply_sets_its_quote_aside_and_a_forward_does_not(language, client, in_html):
    mailer = Mailer(0)
    own, asides = parts(
        mailer.written(client, in_html, [MESSAGE], mailer.introduction(language, client), [EARLIER])
    )
    assert (own, EARLIER in asides) == (MESSAGE, True)
    introduction = mailer.forward_introduction(language, client)
    assert (
        MESSAGE in parts(mailer.written(client, in_html, ["Can you take this?"], introduction, [MESSAGE]))[0]
    )


@pytest.mark.parametrize(
    "marker",
    [
        "Il giorno 3 mag 2025, alle ore 10:30, Ana ha scritto:",
        "3 May 2025 Cmt, 10:30 tarihinde Ana <ana@example.org> şunu yazdı:",
        "On Sat, May 3, 2025 at 10:30 AM The Customer Service Team <help@example.org>\nwrote:",
        "Kimden: Ana <ana@example.org>\nGönderildi: 3 Mayıs 2025 10:30\nKime: Ben\nKonu: Kart",
        "-----Messaggio originale-----",
        "la 3.5.2025 klo 10.30 Ana <ana@example.org> kirjoitti:",
        "Lähettäjä: Ana\nLähetetty: 3.5.2025 10.30\nVastaanottaja: Ben <ben@example.org>\nAihe: Kortti",
        "El 3 may 2025, a las 10:30, Ana escribió:",
        "Op 3 mei 2025 om 10:30 schreef Ana:",
        "---- On Sat, 03 May 2025 10:30:00 +0200 Ana wrote ----",
        "From: Ana\nSent: Saturday, May 3\nTo: Ben\nSubject: Card",
    ],
)
def test_other_markers_need_no_quote_marks(marker):
    assert parts(f"{MESSAGE}\n\n{marker}\n\n{EARLIER}")[0] == MESSAGE


def test_answers_between_quotes_are_the_senders_own():
    assert parts(f"Ana wrote:\n> {EARLIER}\n{MESSAGE}\n> and this\nat all")[0] == f"{MESSAGE} at all"


@pytest.mark.parametrize("top", ["", "Hello,\n\n", "FW: see this\n\n"])
def test_a_quote_is_the_message_under_no_text_or_a_forwards_subject(top):
    headers = "From: Ana\nSent: 3 May 2025 10:30\nTo: Ben\nSubject: Card"
    assert parts(f"{top}{headers}\n\n{MESSAGE}")[0].endswith(f"Card {MESSAGE}")


@pytest.mark.parametrize("subject", ["Fwd: Card", "Subject: WG: Karte"])
def test_a_forwards_subject_makes_any_quote_the_message(subject):
    assert MESSAGE in parts(f"{subject}\nsee this\n\nAna <ana@example.org> wrote:\n> {MESSAGE}")[0]


def test_links_and_ids_are_set_aside_unless_they_are_all_there_is():
    link, id_ = "https://www.example.org/billing/a1?user=ana", "3f2b8c1e-77aa-4bde-9c01-5d6e7f8a9b0c"
    own, asides = parts(f"Hi Ben,\nsee {link} and {id_} or ana@example.org\n\nRegards,\nAna Adler")
    assert (own, asides[1:].split()) == (
        "see and or",
        ["Hi", "Ben,", "example.org/billing", id_, "ana@example.org", "Regards,", "Ana", "Adler"],
    )
    assert parts(link) == ("example.org/billing", "")


@pytest.mark.parametrize(
    "signature",
    [
        "Ana Adler\nHead of sales and travel",
        "Cheers, Ana",
        "Yours faithfully,\nDr. Ana Öz-Adler\nDept. of Law",
        "-- \nAna Adler | Card Operations | Acme Corp. | 12 High St., Leeds",
    ],
)
def test_a_signature_is_set_aside(signature):
    assert parts(f"{MESSAGE}\n\n{signature}")[0] == MESSAGE


@pytest.mark.parametrize(
    "text",
    [
        "Mind the links in this mail.\nHello,\nMy card is lost.",
        "it says this on the screen:\nAccess Denied",
        "Card\nhello,\nplease unlock it",
    ],
)
def test_a_short_message_is_no_signature(text):
    assert parts(text)[0].endswith(text.splitlines()[-1])


def test_a_text_cannot_mark_its_own_aside():
    assert parts(f"card{chr(ASIDE)}1late") == ("card 1late", "")


def test_markup_does_not_count_towards_an_opening():
    assert opening(f"<style>{'p{}' * 99}</style><p>{MESSAGE}</p>", 7) == "my card"


PIECES = [
    *"\n\n  <>:;@.,-&\0\x1e\x1f=\"'/)é\xa0：。，\ud83d🙂",
    *(
        "<p>",
        "</p>",
        "<br>",
        "<blockquote>",
        "<pre>",
        "<!--",
        "-->",
        "<style>",
        "&lt;",
        "a",
        "card",
        "www.",
        "http://",
    ),
    *("[a] ", "Ana Öz", ". ", "2025", "Fwd:", ", ", " - "),
    *("12", "10:30", "1234567", "From: ", "To: ", "Sent: ", " wrote:", "-- ", "--- Forwarded ---", "x" * 70),
]
hostile_texts = strategies.lists(strategies.sampled_from(PIECES), max_size=40).map("".join)


@given(strategies.lists(hostile_texts, max_size=6))
def test_a_text_is_cleaned_the_same_in_any_batch(texts):
    assert CLEANER.clean(texts) == [CLEANER.clean([text])[0] for text in texts]


@pytest.mark.parametrize("left_open", ["<!-- a", "<style>a", "<script><!--<script>", "<title>", "<!", "<?"])
def test_what_one_document_leaves_open_hides_no_other(left_open):
    mails = [f"<p>first</p>{left_open}", "<p>second</p><!-- --></style></script></title>", "<p>third</p>"]
    assert CLEANER.clean(mails) == ["first", "second", "third"]


@pytest.mark.parametrize("with_nul", [False, True])
def test_a_large_batch_is_screened_as_its_texts_are_alone(with_nul):
    rng, pieces = random.Random(0), [piece for piece in PIECES if with_nul or piece != "\0"]
    texts = ["", *("".join(rng.choices(pieces, k=rng.randrange(4))) for _ in range(5000)), "é" * 200, "WWW.a"]
    assert to_clean(texts) == [i for i, text in enumerate(texts) if needs_cleaning(text)]
    assert to_clean([*texts, {"age": 31.0}, None]) == to_clean(texts)


@pytest.mark.parametrize(
    "unit",
    [
        "a\n",
        ":) ",
        "> ",
        "a@",
        "a: 1:00\n",
        "On 1 :\n",
        "<pre><blockquote>\n",
        "1-",
        "[] ",
        "A. ",
        "A B\n",
        "A, ",
        "123456: ",
    ],
)
def test_the_longest_texts_fit(unit):
    (cleaned,) = CLEANER.clean([unit * (900_000 // len(unit)) + "\n\nzebra!"])
    assert cleaned.partition(chr(ASIDE))[0].endswith("zebra!")
