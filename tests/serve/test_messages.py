"""Classifying, labelling and explaining, on a fleet."""

import json

import pytest

from streamclf.limits import MAX_BATCH, MAX_BODY_BYTES, MAX_RECORD_BYTES
from streamclf.tickets import tickets
from tests.fleet.harness import until
from tests.serve.harness import MemoryRig

FEE, CARD = "why was I charged the monthly fee", "my new card has not arrived"
MAIL = "<html><style>p {}</style><p>My <b>card</b> is late.</p><blockquote>We posted it.</blockquote></html>"


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"output__top_k": 2, "output__explain": True, "output__audit_share": 0.5},
        {
            "input__text_field": "subject,body",
            "input__id_field": "ticket.no",
            "output__passthrough": "subject",
        },
    ],
)
def test_classify_answers_with_the_records_that_a_worker_publishes(settings):
    texts = [*tickets(20, seed=5)[0], "zzz", MAIL]
    messages = [
        {"id": at, "text": text, "ticket": {"no": f"n{at}"}, "subject": "help", "body": text}
        for at, text in enumerate(texts)
    ]
    with MemoryRig(**settings) as rig:
        rig.fleet.teach(*tickets(120))
        rig.start_worker()
        rig.send(rig.topics.inputs[0], messages)
        until(lambda: len(rig.records(rig.topics.predictions)) == len(messages))
        published = [json.loads(record.value) for record in rig.records(rig.topics.predictions)]
        api = rig.serve()
        assert api.classify(*messages) == published
        assert (
            api.classify({"id": "plain", "text": FEE})[0].items() >= {"id": "plain", "label": "fees"}.items()
        )


def test_only_a_message_with_an_id_is_kept_and_its_label_is_scored_against_the_answer(rig, api):
    anonymous, named = api.classify(CARD, {"id": "t1", "text": FEE})
    assert (anonymous["id"], anonymous["label"], named["label"]) == (None, "card_delivery", "fees")
    assert api.label(t1="refund") == {"saved": 1}
    assert json.loads(rig.records(rig.topics.feedback)[0].value) == {"id": "t1", "label": "refund"}
    until(lambda: api.get("/v1/status")["examples"] == 121)
    assert api.review(5) == []
    found = api.get("/v1/messages/t1")
    assert (found["text"], found["label"], found["published"]["label"]) == (FEE, "refund", "fees")
    (refund,) = [one for one in api.get("/v1/classes")["classes"] if one["name"] == "refund"]
    assert refund["published"].items() >= {"recall": 0, "taken_for": [{"label": "fees", "count": 1}]}.items()


def test_status_is_the_commands(rig, api):
    api.label({"id": "new", "text": FEE, "label": "fees"})
    until(
        lambda: (
            api.get("/v1/status")
            == {"up_to_date": True} | json.loads(json.dumps(rig.fleet.status().as_json()))
        )
    )


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("classify", b"{", 400, "not JSON"),
        ("classify", b"", 400, "not JSON"),
        ("classify", b'{"text": "a"}', 422, "messages"),
        ("classify", b'{"messages": ["a"]}', 422, "messages[0]: expected a JSON object"),
        ("classify", b'{"messages": [null]}', 422, "messages[0]"),
        (
            "classify",
            b'{"messages": [{"text": "a"}, {"body": "b"}]}',
            422,
            "messages[1]: it has no field text",
        ),
        ("classify", b'{"messages": [{"text": 5}]}', 422, "expected text"),
        ("classify", b'{"messages": [{"text": "\\ud800"}]}', None, ""),
        ("classify", b'{"messages": [{"text": "\xff"}]}', 422, "UTF-8"),
        ("classify", b'{"messages": [{"a": %b}]}' % (b"[" * 100 + b"]" * 100), 422, "nested"),
        ("classify", b'{"messages": [%b]}' % (b"[" * 100_000), 400, "nested"),
        ("classify", b'{"messages": [{"text": "%b"}]}' % (b"a" * MAX_RECORD_BYTES), 422, "limit"),
        ("classify", b'{"messages": [%b{}]}' % (b"{}," * MAX_BATCH), 413, "10,000"),
        ("classify", b" " * (MAX_BODY_BYTES + 1), 413, "limit"),
        ("feedback", b'{"labels": [{"id": "a", "label": "x"}, {"id": "b"}]}', 422, "labels[1]: the label is"),
        ("feedback", b'{"labels": [{"label": "x"}]}', 422, "id"),
        ("feedback", b'{"labels": [null]}', 422, "labels[0]"),
        ("feedback", b'{"labels": [{"id": "a", "labels": ["x", "y"]}]}', 422, "single labels"),
        ("feedback", b'{"labels": [{"id": "a", "label": "x", "ref": "zz"}]}', 422, "ref"),
        ("feedback", b'{"labels": [{"id": "a", "label": "x", "ref": "12"}]}', 422, "no longer known"),
        ("explain", b"[]", 422, "JSON object"),
        ("review/skip", b'{"id": "\\ud800"}', 422, "id"),
        ("model/rename", b"{", 400, "not JSON"),
        ("model/rename", b'{"old": "fees"}', 422, "new"),
        ("model/rename", b'{"old": "none", "new": "x"}', 404, "no class none"),
        ("model/rename", b'{"old": "fees", "new": "x", "plan": "7"}', 422, "preview"),
        ("model/rollback", b'{"version": "7"}', 422, "not a version"),
        ("clusters/7/promote", b'{"label": "x", "ids": ["a"]}', 404, "no cluster 7"),
        ("nothing", b"{}", 404, "openapi.json"),
        ("status", b"{}", 405, "POST"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_is_refused_with_its_cause_and_changes_nothing(shared, path, body, status, cause):
    rig, api = shared
    response = api.http.post(f"/v1/{path}", content=body)
    assert response.status_code in ([status] if status else [400, 422])
    assert cause in response.json()["error"]
    assert not rig.records(rig.topics.feedback)


@pytest.fixture(scope="module")
def shared():
    with MemoryRig() as rig:
        rig.fleet.teach(*tickets(30))
        yield rig, rig.serve()


def test_a_body_with_no_stated_length_is_limited_too(shared):
    chunks = (b" " * (1 << 20) for _ in range(9))
    assert shared[1].http.post("/v1/classify", content=chunks).status_code == 413


def test_a_label_that_would_pass_the_class_limit_is_refused_even_behind_unlearned_ones():
    with MemoryRig(model__max_classes=2) as rig:
        api = rig.serve()
        api.label({"id": "a", "text": FEE, "label": "a"}, {"id": "b", "text": CARD, "label": "b"})
        assert "max_classes" in api.label({"id": "c", "text": "x", "label": "c"}, status=422)["error"]


def test_a_class_holds_its_place_until_the_last_of_its_unlearned_labels_is_forgotten():
    with MemoryRig(model__max_classes=2) as rig:
        api, third = rig.serve(), {"id": "c", "text": "x", "label": "c"}
        api.label(*({"id": id_, "text": f"{FEE} {id_}", "label": id_[0]} for id_ in ("a1", "b1", "b2")))
        api.edit("forget", ids=["b1"])
        assert "max_classes" in api.label(third, status=422)["error"]
        api.edit("forget", ids=["b2"])
        api.label(third)
        assert api.get("/v1/overview")["unlearned"] == 2


def test_a_taught_row_is_corrected_at_once_unless_a_live_message_has_its_id(api):
    api.classify({"id": "taught-1", "text": "quite another text"})
    api.label(**{"taught-0": "first", "taught-1": "second"})
    assert (
        until(lambda: (status := api.get("/v1/status"))["examples"] == 121 and status)["classes"]["first"]
        == 1
    )
    assert [one["text"] for one in api.get("/v1/examples", label="second")["items"]] == ["quite another text"]

    (taught,) = [one for one in api.get("/v1/examples", q="taught-1")["items"] if one["label"] != "second"]
    api.label({"id": "taught-1", "ref": taught["ref"], "label": "third"})
    assert api.get("/v1/messages/taught-1", ref=taught["ref"])["label"] == "third"
    assert api.get("/v1/messages/taught-1")["label"] == "second"


def test_a_label_goes_to_the_text_that_was_shown_where_an_id_is_used_again(api):
    for text in (FEE, CARD):
        api.classify({"id": "again", "text": text})
    until(lambda: [item["text"] for item in api.review(5)] == [CARD])
    api.label(again="shown")
    assert [one["text"] for one in until(lambda: api.get("/v1/examples", label="shown")["items"])] == [CARD]


def test_a_long_example_is_shown_and_relabelled_with_all_of_its_text(api):
    text = "a long complaint " * 2000 + "at last"
    api.label({"id": "a/b ?#", "text": text, "label": "long"})
    (example,) = until(lambda: api.get("/v1/examples", label="long")["items"])
    assert example["truncated"]
    api.label({"id": example["id"], "ref": example["ref"], "label": "longer"})
    found = api.http.get("/v1/messages/a%2Fb%20%3F%23").json()
    assert (found["text"], found["label"], found["truncated"]) == (text, "longer", False)


@pytest.mark.parametrize(
    ("settings", "on_topic"),
    [
        ({"feedback__id_field": "ticket", "feedback__label_field": "team"}, 2),
        ({"feedback__format": "text"}, 0),
    ],
)
def test_labels_are_learned_whatever_the_feedback_topic_holds(settings, on_topic):
    with MemoryRig(**settings) as rig:
        rig.start_worker()
        api = rig.serve()
        api.classify({"id": "a", "text": FEE}, {"id": "b", "text": CARD})
        own = {"ticket": "b", "team": "cards"} if on_topic else {"id": "b", "label": "cards"}
        api.label({"id": "a", "label": "fees"}, own)
        until(lambda: api.get("/v1/status")["classes"] == {"fees": 1, "cards": 1})
        assert len(rig.records(rig.topics.feedback)) == on_topic


def test_an_explanation_has_the_deciding_words_and_the_nearest_examples(rig, api):
    (id_,) = rig.send_messages(api, [f"<p>Hello,</p><p>{FEE}</p><blockquote>Your card was sent</blockquote>"])
    found = api.get(f"/v1/messages/{id_}")
    assert [one["quoted"] for one in found["passages"]] == [False, True]
    assert (found["published"]["label"], found["label"], found["words_for"]) == ("fees", None, "fees")
    assert {"fee", "charged"} & {word["word"] for word in found["words"][:3]}
    assert 0 < sum(word["weight"] for word in found["words"]) <= 1.01
    assert [one["label"] for one in found["neighbours"][:3]] == ["fees"] * 3
    similarities = [one["similarity"] for one in found["neighbours"]]
    assert similarities == sorted(similarities, reverse=True)
    against = api.get(f"/v1/messages/{id_}", label="login")["words_against"]
    assert {"fee", "charged"} & {word["word"] for word in against}

    nearest = found["neighbours"][0]
    assert api.post("/v1/explain", text=nearest["text"])["neighbours"][0]["similarity"] == 1
    assert nearest["id"] not in [one["id"] for one in api.get(f"/v1/messages/{nearest['id']}")["neighbours"]]
    api.get("/v1/messages/unknown", 404)


def test_a_message_that_has_left_memory_is_found_in_the_join_log(rig, api, monkeypatch):
    monkeypatch.setattr("streamclf.review.traffic.MESSAGES", 10)
    api.classify({"id": "old", "text": FEE})
    for number in range(600):
        api.classify({"id": number, "text": CARD})
    until(lambda: "599" in (held := [item["id"] for item in api.review(20)]) and "old" not in held)
    assert api.get("/v1/messages/old")["published"]["label"] == "fees"


def test_records_of_features_can_be_reviewed_labelled_and_explained():
    with MemoryRig(model__name="tree") as rig:
        rig.start_worker()
        api = rig.serve()
        api.classify(*({"id": age, "features": {"age": age}} for age in range(40)))
        until(lambda: len(api.review(40)) == 40)
        api.answer_queue({str(age): "young" if age < 20 else "old" for age in range(40)}, 30)
        until(lambda: [one["label"] for one in api.classify({"features": {"age": 2}})] == ["young"])
        assert api.get("/v1/messages/39")["features"] == {"age": 39}
        assert api.get("/v1/suspects")["total"] < 5
