import json

from streamclf.formats.predictions import PredictionEncoder, forwarded_headers
from tests.formats.records import predictions_of, settings_of


def published(ids, predictions, **extras):
    values = PredictionEncoder(settings_of(), "out").encode(ids, predictions, model_version="v", **extras)
    return [json.loads(value) for value in values]


def test_answers_and_abstentions():
    predictions = predictions_of(['a\n"b"', None], [0.970049, 0.0], ['a\n"b"', None], [None, "untrained"])
    assert published(["1\n", "2"], predictions, audit=[0]) == [
        {"id": "1\n", "label": 'a\n"b"', "confidence": 0.97, "model_version": "v", "audit": True},
        {
            "id": "2",
            "label": None,
            "confidence": 0,
            "model_version": "v",
            "guess": None,
            "reason": "untrained",
        },
    ]
    assert published([], predictions_of([], [])) == []


def test_multi_label():
    predictions = predictions_of([[], None], [[], [0.12345678]], [[], ["a"]], [None, "unfamiliar"])
    answer, abstention = published(["1", "2"], predictions)
    assert answer == {"id": "1", "labels": [], "confidences": [], "model_version": "v"}
    assert (abstention["labels"], abstention["guess"], abstention["confidences"]) == (None, ["a"], [0.1235])


def test_extras_stay_strict_json():
    predictions = predictions_of(["a"], [0.5], top=[[("a", 0.5), ("b", 1 / 3)]], words=[["card"]])
    (record,) = published(["1"], predictions, passed=[{"id": 9, "score": float("nan")}])
    assert record["top"] == [{"label": "a", "confidence": 0.5}, {"label": "b", "confidence": 0.3333}]
    assert (record["id"], record["words"], record["fields"]) == ("1", ["card"], {"id": 9, "score": None})


def test_only_tracing_headers_pass():
    tracing = [("traceparent", b"00-1"), ("X-B3-TraceId", b"2")]
    private = [("authorization", b"secret"), ("traceparent2", b"x")]
    assert forwarded_headers([None, tracing + private, private], settings_of()) == [None, tracing, None]
    assert forwarded_headers([None, private], settings_of()) is None
    assert forwarded_headers([tracing], settings_of(output={"headers": []})) is None
    assert forwarded_headers([private], settings_of(output={"headers": "*2"})) == [private[1:]]
