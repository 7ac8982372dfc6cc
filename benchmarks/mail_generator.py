"""Generated e-mail around labelled texts, as several mail clients write it in several languages."""

import html
import random
import textwrap
import uuid
from typing import NamedTuple


class Language(NamedTuple):
    greeting: str
    closing: str
    attribution: str
    headers: tuple[str, str, str, str]
    original: str
    forwarded: str
    date: str
    banner: str
    footer: str
    answer: str


LANGUAGES = [
    Language(
        "Hi {name},",
        "Many thanks,",
        "On {date}, {sender} wrote:",
        ("From:", "Sent:", "To:", "Subject:"),
        "Original Message",
        "Forwarded message",
        "Tue, May {day}, 2025 at {time} PM",
        "[EXTERNAL] Do not share your PIN or card details with anyone. Report suspicious mail to us.",
        "Northwind Ltd is registered in England, number 0482913. Exchange rates and fees may change without "
        "notice. If this payment information was not meant for you, please cancel it and inform us at once.",
        "Your case has been resolved. Tell us if there is anything else that we can do.",
    ),
    Language(
        "Guten Tag {name},",
        "Mit freundlichen Grüßen",
        "Am {date} schrieb {sender}:",
        ("Von:", "Gesendet:", "An:", "Betreff:"),
        "Ursprüngliche Nachricht",
        "Weitergeleitete Nachricht",
        "{day}.05.2025 um {time}",
        "ACHTUNG: Diese E-Mail stammt von einem externen Absender. Öffnen Sie keine unbekannten Anhänge.",
        "Diese Nachricht enthält vertrauliche Informationen. Wenn Sie nicht der richtige Adressat sind, "
        "löschen Sie sie bitte. Sitz der Gesellschaft ist Bremen, Amtsgericht HRB 20931.",
        "Wir haben Ihre Anfrage bearbeitet und den Vorgang geschlossen.",
    ),
    Language(
        "Bonjour {name},",
        "Bien cordialement,",
        "Le {date}, {sender} a écrit\xa0:",
        ("De\xa0:", "Envoyé\xa0:", "À\xa0:", "Objet\xa0:"),
        "Message d'origine",
        "Message transféré",
        "{day} mai 2025 à {time}",
        "Ce courriel provient de l'extérieur. Ne cliquez sur aucun lien sans connaître l'expéditeur.",
        "Ce message et ses pièces jointes sont confidentiels. Pensez à l'environnement avant de l'imprimer.",
        "Votre demande a bien été traitée par notre équipe.",
    ),
    Language(
        "Hola {name},",
        "Un saludo,",
        "El {date}, {sender} escribió:",
        ("De:", "Enviado el:", "Para:", "Asunto:"),
        "Mensaje original",
        "Mensaje reenviado",
        "mar, {day} may 2025 a las {time}",
        "Aviso: remitente externo. No abra archivos adjuntos que no espere.",
        "Sus datos se tratan conforme a la ley. Puede ejercer sus derechos escribiendo a datos@example.es.",
        "Hemos cerrado su solicitud anterior.",
    ),
    Language(
        "Olá {name},",
        "Atenciosamente,",
        "Em {date}, {sender} escreveu:",
        ("De:", "Enviada em:", "Para:", "Assunto:"),
        "Mensagem original",
        "Mensagem encaminhada",
        "ter., {day} de mai. de 2025 às {time}",
        "Cuidado: esta mensagem veio de fora da empresa.",
        "Esta mensagem pode conter informação confidencial. Se a recebeu por engano, apague-a.",
        "O seu pedido foi concluído.",
    ),
    Language(
        "{name}，您好",
        "此致敬礼",
        "{sender} 于{date}写道：",
        ("发件人：", "发送时间：", "收件人：", "主题："),
        "原始邮件",
        "转发的邮件",
        "2025年5月{day}日 {time}",
        "注意：此邮件来自公司外部。请勿点击不明链接。",
        "本邮件含有保密信息，仅限收件人使用。如果您误收本邮件，请立即删除。",
        "您之前的请求已处理完毕。",
    ),
]
CLIENTS = ("gmail", "outlook", "apple", "thunderbird", "plain")
_GIVEN = "Ana Ben Chloe Dmitri Elif Femi Grace Hugo Ines Jonas Kenji Lena Mateo Nadia Omar Priya Rosa Sven"
_FAMILY = (
    "Adler Brown Costa Dubois Evans Fischer Garcia Haddad Ito Jensen Khan Lopez Moreau Novak Okafor Park"
)
_JOBS = ("Account Manager", "Finance Assistant", "Head of Travel", "Buyer", "Senior Engineer")
_COMMENTS = ("", "FYI", "Please see below.", "Can you take this one?")
_STYLE = "<style>p.MsoNormal{margin:0;font:11pt Aptos,sans-serif} a:link{color:#467886}</style>"


class Mailer:
    """Wraps texts as mail. Each wrapping is applied to `share` of them, and forwarding to a fifth of that."""

    def __init__(self, seed, share=1.0):
        self.rng, self.share = random.Random(seed), share

    def mailed(self, texts):
        """Each reply quotes another of the texts, on an unrelated subject."""
        return [self.mail(text, self.rng.choice(texts)) for text in texts]

    def mail(self, text, earlier):
        rng = self.rng
        language, client = rng.choice(LANGUAGES), rng.choice(CLIENTS)
        if self._chance():
            link = f"https://portal.example.org/case/{uuid.UUID(int=rng.getrandbits(128))}?utm_source=mail"
            text = rng.choice([f"{text} {link}", f"[#{rng.randrange(10**8):08}] {text}", f"{text}\n{link}"])
        own = text.split("\n")
        if self._chance():
            own = self._signed(own, language)
        introduction, quote = [], []
        if rng.random() < self.share / 5:
            own, quote = [rng.choice(_COMMENTS)], own
            introduction = self.forward_introduction(language, client)
        elif self._chance():
            introduction, quote = self.introduction(language, client), [language.answer, "", earlier]
        if self._chance():
            own = [language.banner, "", *own]
        return self.written(client, self._chance(), own, introduction, quote)

    def written(self, client, in_html, own, introduction, quote):
        return (_as_html if in_html and client != "plain" else _as_plain_text)(
            client, own, introduction, quote
        )

    def forward_introduction(self, language, client):
        title = "Begin forwarded message:" if client == "apple" else f"------ {language.forwarded} ------"
        return [title, *self._headers(language)]

    def reply_in_html(self, text, earlier):
        """Only markup and a quoted thread are added, since no model can know a banner that it never saw."""
        language, client = self.rng.choice(LANGUAGES), self.rng.choice(CLIENTS[:-1])
        return _as_html(client, [text], self.introduction(language, client), [language.answer, "", earlier])

    def _chance(self):
        return self.rng.random() < self.share

    def _name(self):
        return f"{self.rng.choice(_GIVEN.split())} {self.rng.choice(_FAMILY.split())}"

    def _sender(self):
        name = self._name()
        return f"{name} <{name.lower().replace(' ', '.')}@example.net>"

    def _date(self, language):
        rng = self.rng
        return language.date.format(
            day=rng.randint(1, 28), time=f"{rng.randint(1, 12)}:{rng.randrange(60):02}"
        )

    def _signed(self, lines, language):
        greeting = language.greeting.format(name=self._name().split()[0])
        phone = f"+1 555 {self.rng.randrange(10**4):04}"
        signature = [language.closing, self._name(), f"{self.rng.choice(_JOBS)} | {phone}"]
        return [greeting, "", *lines, "", *signature, "", language.footer]

    def _headers(self, language):
        values = self._sender(), self._date(language), "Help Desk <desk@example.org>", "Case 4711"
        return [f"{name} {value}" for name, value in zip(language.headers, values, strict=True)]

    def introduction(self, language, client):
        if client == "outlook":
            return [self.rng.choice([f"-----{language.original}-----", "_" * 32]), *self._headers(language)]
        return [language.attribution.format(date=self._date(language), sender=self._sender())]


def _as_plain_text(client, own, introduction, quote):
    is_marked = len(introduction) == 1 or client == "apple"
    if client == "thunderbird":
        own = [part for line in own for part in textwrap.wrap(line, 72, break_long_words=False) or [""]]
    elif client == "gmail" and len(introduction) == 1:
        introduction = textwrap.wrap(introduction[0], 76)
    quoted = [f"> {part}" if is_marked else part for line in quote for part in line.split("\n")]
    lines = [*own, "", *introduction, "", *quoted] if quote else own
    return ("\r\n" if client == "outlook" else "\n").join(lines)


def _as_html(client, own, introduction, quote):
    own, introduction, quote = ([html.escape(line) for line in part] for part in (own, introduction, quote))
    if client == "outlook":
        paragraph = '<p class=MsoNormal><span style="font-size:11.0pt">{}<o:p></o:p></span></p>\r\n'.format
        headers = ["<br>\r\n".join(f"<b>{line}</b>" for line in introduction)] if quote else []
        body = "".join(paragraph(line or "&nbsp;") for line in [*own, *headers, *quote])
        head = (
            f"<head><title>Mail</title>{_STYLE}<!--[if gte mso 9]><xml><o:shapedefaults/></xml><![endif]-->"
        )
        return f'<html xmlns:o="urn:schemas-microsoft-com:office">{head}</head><body>{body}</body></html>'
    if client == "gmail":
        body = "".join(f"<div>{line or '<br>'}</div>" for line in own)
        quoted = f'<div class="gmail_attr">{"<br>".join(introduction)}<br></div>'
        quoted += (
            f'<blockquote class="gmail_quote" style="margin:0 0 0 .8ex">{"<br>".join(quote)}</blockquote>'
        )
        return f'<div dir="ltr">{body}</div>' + (
            f'<br><div class="gmail_quote">{quoted}</div>' if quote else ""
        )
    introduced, quoted = "<br>".join(introduction), "<br>\n".join(quote)
    if client == "apple":
        thread = f'<blockquote type="cite"><div>{introduced}</div><br><div>{quoted}</div></blockquote>'
    else:
        thread = (
            f'<div class="moz-cite-prefix">{introduced}</div><blockquote type="cite">{quoted}</blockquote>'
        )
    return f"<!DOCTYPE html>\n<html><body>{'<br>'.join(own)}<br>{thread if quote else ''}</body></html>"


_ALERTS = (
    "job Job_{number} failed in job_scheduler at: {time}\nreceived from: monitoring@example.org\n\n"
    "job Job_{number} failed in job_scheduler at: {time}",
    "abended job in job_scheduler: bk_erp_{number}\nreceived from: monitoring@example.org\nat {time}",
    "Host_{number}: volume /data is over 85% full\nSpace available: {small} GB",
    "network outage: site {number} is down since {time}\nwhat type of outage: network, circuit or power?\n"
    "1. top 23 cert site? yes\n2. when did it start? {time}\n3. scheduled maintenance? no",
)
_STOCK_REQUESTS = ("password reset", "account locked", "unable to log in", "ticket update", "blank call")


def service_desk(texts, labels, seed):
    """Return tickets and their groups. One group takes nearly half, and the others' sizes fall off steeply.

    A quarter are alerts, whose group depends on the template and its number. A tenth are stock requests.
    Some of each kind are misrouted, and so equal texts have different groups.
    """
    rng, mailer, subjects = random.Random(seed), Mailer(seed, share=0.3), sorted(set(labels))
    rank = {label: max(0, number - len(subjects) // 4) for number, label in enumerate(subjects)}
    rows = []
    for text, label in zip(texts, labels, strict=True):
        if rng.random() < min(1, 12 / (rank[label] + 1) ** 1.1):
            group = rank[label] if rng.random() > 0.15 else rng.choice([0, 0, rng.randrange(12)])
            rows.append((mailer.mail(text, "") if rng.random() < 0.5 else text, group))
    for _ in range(len(rows) * 2 // 5):
        kind, number = rng.choice([0, 0, 0, 1, 2, 3]), int(300 * rng.random() ** 2)
        time = f"10/{rng.randint(1, 28):02}/2025 {rng.randrange(24):02}:{rng.randrange(4) * 15:02}:00"
        groups = [60, 60, 60, 61, 62, 63] if kind < 2 else [60 + kind, 60 + kind, 60 + kind, 64]
        group = groups[number % len(groups)] if rng.random() > 0.25 else rng.choice(groups)
        rows.append((_ALERTS[kind].format(number=1000 + number, time=time, small=rng.randrange(20)), group))
    rows += [(rng.choice(_STOCK_REQUESTS), rng.choice([0] * 9 + [2])) for _ in range(len(rows) // 9)]
    rng.shuffle(rows)
    return [text for text, _ in rows], [f"GRP_{group}" for _, group in rows]
