"""Why a message gets its label."""

from contextlib import suppress
from typing import Literal

from streamclf.errors import NotFound, RetriableError
from streamclf.examples import Features, Item, Label, class_key, parts_of
from streamclf.fleet.live.lookup import find_messages, whole_items
from streamclf.fleet.live.results import (
    Passage,
    RankedLabel,
    Result,
    ShownExample,
    passages_of,
    ranked,
    shown,
    shown_example,
)
from streamclf.fleet.live.views import Views
from streamclf.ids import id_hash
from streamclf.times import iso_time
from streamclf.training.records import Published

# A row of a file has this in place of the offset of the model that classified it.
NEVER_CLASSIFIED = -2
_TOP_K, _WORDS, _NEIGHBOURS = 5, 8, 8
# The join log is searched for the first time where an example has the id, and otherwise for the second.
_BRIEF_SEARCH_SECONDS, _SEARCH_SECONDS = 0.3, 10


class Word(Result):
    word: str
    weight: float
    """From -1 to 1: its share of what all of the words add to the class's lead, or take from it."""


class Neighbour(ShownExample):
    similarity: float
    """From 0 to 1: the cosine of the two texts' words."""


class CurrentPrediction(Result):
    label: Label | None
    """It is null for an abstention."""
    guess: Label | None
    reason: str | None
    top: list[RankedLabel]
    model_version: str


class PublishedPrediction(Result):
    label: Label | None
    """It is null for an abstention. A class that has been renamed since has its new name."""
    audit: bool
    rule: str | None
    """The rule that answered in the model's place, if one did."""
    time: str | None
    """When it was classified, if its message is still in the join log."""


class Explanation(Result):
    text: str | None
    features: Features | None
    passages: list[Passage]
    """Its text as a person reads it, without markup."""
    prediction: CurrentPrediction
    """What the model answers now."""
    words_for: str | None
    """The class that the words are weighed for. By default it is the model's best guess."""
    words: list[Word]
    """The words and features that speak most for that class."""
    words_against: list[Word]
    neighbours: list[Neighbour]
    """The nearest examples, nearest first."""


class MessageExplanation(Explanation):
    id: str
    ref: str
    """Names this very text, since an id can be used again. Send it back with a label."""
    truncated: bool
    """Whether only its opening could be had, as while Kafka is away."""
    published: PublishedPrediction | None
    """It is null for an example that was taught, and for a row of the file that is being served."""
    label: Label | None
    label_source: Literal["person", "guess"] | None


def explain_item(views: Views, item: Item, class_name: str | None, but: int | None = None) -> Explanation:
    replica = views.replica
    answers, version, *_ = replica.view.predict([item], top_k=_TOP_K)
    top = (answers.top or [[]])[0]
    spelled = {class_key(name): name for name in replica.classifier.classes}
    if class_name is not None and class_key(class_name) not in spelled:
        raise NotFound(f"there is no class {class_name}")
    chosen = spelled[class_key(class_name)] if class_name is not None else top[0][0] if top else None
    weights = sorted(replica.classifier.evidence(item, chosen).items(), key=lambda pair: -pair[1])
    total = sum(abs(weight) for _, weight in weights) or 1
    words = [Word(word=word, weight=round(weight / total, 3)) for word, weight in weights]
    text, features = parts_of(item)
    return Explanation(
        text=text,
        features=features,
        passages=passages_of(text),
        prediction=CurrentPrediction(
            label=answers.labels[0],
            guess=answers.guesses[0],
            reason=answers.reasons[0],
            top=ranked(top),
            model_version=version,
        ),
        words_for=chosen,
        words=[word for word in words[:_WORDS] if word.weight > 0],
        words_against=[word for word in words[::-1][: _WORDS // 2] if word.weight < 0],
        neighbours=[
            Neighbour(**shown_example(example), similarity=round(similarity, 3))
            for example, similarity in views.nearest.find(views.examples, item, _NEIGHBOURS, but)
        ],
    )


def explain_message(
    views: Views, id_: str, ref: int | None, class_name: str | None, *, reachable: bool
) -> MessageExplanation:
    """Explain an id's newest message, or else its example. Unless Kafka is `reachable`, use memory alone."""
    views.await_learning()
    hashed_id = id_hash(id_)
    example, message = views.examples.find(hashed_id, ref), views.traffic.get(hashed_id)
    pending = views.activity.pending(views.examples, [hashed_id]).get(hashed_id)
    if message is None and hashed_id not in views.edits.forgotten and not (example and example.published):
        if reachable:
            seconds = _BRIEF_SEARCH_SECONDS if example else _SEARCH_SECONDS
            message = find_messages(views, [hashed_id], seconds).get(hashed_id)
        elif example is None:
            raise RetriableError("Kafka does not answer, and this id is not among the messages in memory")
    if message is not None and ref in (None, message.digest):
        example = views.examples.find(hashed_id, message.digest)
    elif example is None or example.key != getattr(message, "digest", None):
        message = None
    if (known := example or message) is None:
        raise NotFound("no message in the join window and no example has this id")
    whole = None
    with suppress(RetriableError):
        whole = whole_items(views, [known])[0] if reachable else None
    label, source = (example.label, "guess" if example.guessed else "person") if example else (None, None)
    if pending and (pending.digest == known.digest or pending.label is None):
        label, source = pending.label, None if pending.label is None else "person"
    published = message.published if message else example.published if example else None
    return MessageExplanation(
        **dict(explain_item(views, known.item if whole is None else whole, class_name, hashed_id))
        | shown(known, whole),
        published=_published(views, published, message.time if message else None, message is not None),
        label=label,
        label_source=source,  # type: ignore[arg-type]
    )


def _published(
    views: Views, published: Published | None, time: int | None, as_published: bool
) -> PublishedPrediction | None:
    if published is None or published.model_offset == NEVER_CLASSIFIED:
        return None
    label = views.edits.renamed(published.label, published.model_offset) if as_published else published.label
    return PublishedPrediction(
        label=label, audit=published.audit, rule=published.rule, time=iso_time(time) if time else None
    )
