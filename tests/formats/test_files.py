"""What holds for every file format."""

import gzip
import io
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from streamclf.errors import BadInput, StreamclfError
from streamclf.examples import TextWithMetadata
from streamclf.formats.files import ReadOptions, read_rows, source
from streamclf.limits import MAX_TEXT_BYTES
from tests.formats.tables import WRITERS, json_lines

ROWS = [
    {"id": 1, "text": 'She said "no", twice;\tthen\nleft', "label": "card"},
    {"id": 2, "text": "café ☕ \x85 \u2028 end", "label": "7"},
    {"id": 3, "text": "nobody labelled this", "label": None},
    {"id": 4, "text": None, "label": " card "},
]
every_format = pytest.mark.parametrize("suffix", WRITERS)


@every_format
@pytest.mark.parametrize("gzipped", [False, True], ids=["plain", "gzipped"])
@pytest.mark.parametrize("piped", [False, True], ids=["named", "piped"])
def test_every_format_gives_the_same_rows(read, monkeypatch, suffix, gzipped, piped):
    content = gzip.compress(WRITERS[suffix](ROWS)) if gzipped else WRITERS[suffix](ROWS)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(content)))
    rows = read(content, "-" if piped else f"rows.{suffix}{'.gz' * gzipped}")
    assert rows.ids == ["1", "2", "4"]
    assert rows.items == [ROWS[0]["text"], ROWS[1]["text"], ""]
    assert (rows.labels, rows.unlabelled) == (["card", "7", "card"], 1)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "json"])
@pytest.mark.parametrize("chunk", [1, 7, 64])
def test_where_chunks_end_does_not_matter(read, monkeypatch, suffix, chunk):
    content = WRITERS[suffix](ROWS * 20)
    whole = read(content, f"rows.{suffix}")
    monkeypatch.setattr(source, "_CHUNK_BYTES", chunk)
    assert read(content, f"rows.{suffix}") == whole


@every_format
def test_a_long_file_comes_in_batches(tmp_path, suffix):
    path = tmp_path / f"rows.{suffix}"
    path.write_bytes(
        WRITERS[suffix]([{"text": f"{number} " + "word\n" * 30 + "."} for number in range(4100)])
    )
    progress = []
    batches = list(
        read_rows(path, ReadOptions(), labelled=False, on_progress=lambda *told: progress.append(told))
    )
    assert [item.split()[0] for rows in batches for item in rows.items] == list(map(str, range(4100)))
    assert max(len(rows.items) for rows in batches) <= 2000
    assert progress == sorted(progress)
    assert progress[-1] == (4100, 1)


@every_format
def test_columns_by_name_in_any_case_and_spacing(read, suffix):
    rows = [{"Ticket ID": "a", " SUBJECT": "Hi", "Body": "there", "Queue_Name": "q", "label": "other"}]
    found = read(
        WRITERS[suffix](rows), f"rows.{suffix}", id="ticket_id", text=["subject", "body"], label="queue name"
    )
    assert (found.ids, found.items, found.labels) == (["a"], ["Hi\nthere"], ["q"])


@every_format
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"text": ["text", "bdy"]}, "no column 'bdy', only 'id', 'text', 'label'; .* --text-column"),
        ({"label": "queue"}, "no column 'queue', only 'id', 'text', 'label'; .* --label-column"),
        ({"id": "key"}, "no column 'key', only 'id', 'text', 'label'; .* --id-column"),
    ],
)
def test_a_missing_column_is_named(read, suffix, columns, message):
    with pytest.raises(BadInput, match=f"rows.{suffix}: there is {message}"):
        read(WRITERS[suffix](ROWS), f"rows.{suffix}", **columns)


@every_format
def test_a_bad_cell_is_named_by_file_row_and_column(read, suffix):
    rows = [{"text": "a", "label": "fine"}, {"text": "b", "label": "x" * 201}]
    number = 2 if suffix in ("jsonl", "json", "parquet") else 3
    with pytest.raises(BadInput, match=f"rows.{suffix}: row {number}, column 'label': .* limit is 200"):
        read(WRITERS[suffix](rows), f"rows.{suffix}")
    assert read(WRITERS[suffix](rows), f"rows.{suffix}", labelled=False).numbers == [number - 1, number]


WEATHER = [
    {"id": "a", "outlook": "sunny", "degrees": 21.5, "windy": True, "label": "N"},
    {"id": "b", "outlook": "rain", "degrees": None, "windy": False, "label": "P"},
]


@every_format
def test_a_table_of_attributes_is_read_as_features_with_a_remark(read, suffix):
    remarks = []
    rows = read(WRITERS[suffix](WEATHER), f"rows.{suffix}", on_remark=remarks.append)
    assert rows.items == [
        {"outlook": "sunny", "degrees": 21.5, "windy": "true"},
        {"outlook": "rain", "windy": "false"},
    ]
    assert len(remarks) == 1
    assert "read as features: 'outlook', 'degrees', 'windy'" in remarks[0]


@every_format
@pytest.mark.parametrize(
    "texts", [["my card is late", "refund"], ["信用卡丢了", "我想申请退款"]], ids=["phrases", "unspaced"]
)
def test_the_only_column_of_prose_is_the_text(read, suffix, texts):
    content = WRITERS[suffix]([{"message": text, "channel": "web", "label": "a"} for text in texts])
    remarks = []
    assert read(content, f"rows.{suffix}", on_remark=remarks.append).items == texts
    assert "'message' is read as the text" in remarks[0]
    assert read(content, f"rows.{suffix}", features=True).items[0] == {"message": texts[0], "channel": "web"}


@pytest.mark.parametrize(
    "rows",
    [
        [{"message": f"product{number}", "channel": "web", "label": "a"} for number in range(30)],
        [{"message": "my card is late", "reply": "we have sent another", "label": "a"}],
    ],
    ids=["words", "two of prose"],
)
def test_a_doubtful_text_column_is_not_guessed(read, rows):
    with pytest.raises(
        BadInput, match=r"no column 'text', only 'message'.*--text-column, or pass --features"
    ):
        read(WRITERS["csv"](rows))


@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet"])
def test_nested_columns_lists_and_features(read, suffix):
    rows = [{"Mail": {"Body": "hi"}, "features": {"x": 1}, "labels": labels} for labels in (["a", "b"], [])]
    content = WRITERS[suffix](rows)
    assert read(content, f"rows.{suffix}")[1:3] == ([{"x": 1.0}] * 2, [["a", "b"], []])
    assert read(content, f"rows.{suffix}", text=["mail.body"]).items == [TextWithMetadata("hi", {"x": 1})] * 2


def test_an_export_skips_its_bookkeeping_rows(read):
    rows = [{"streamclf": {}}] * 30_000 + [
        {"id": "a", "text": "t", "label": "x"},
        {"id": "a", "streamclf": {}},
        {"id": "b", "text": "added by hand, with no label"},
    ]
    assert read(json_lines(rows), "rows.jsonl") == (["a"], ["t"], ["x"], [30_001], 1, None, None)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "rows.jsonl",
            b'\xef\xbb\xbf{"Text": "a", "label": true, "n": NaN}\r\n\r\n{"text": 12, "LABEL": 2.0}',
        ),
        ("rows.json", b'[{"text": "a", "label": true}, {"text": "12", "label": 2}]'),
        ("rows.json", b'{\n  "text": "a",\n  "label": "true"\n}\n{\n  "text": "12", "label": 2\n}\n'),
    ],
)
def test_json_as_it_is_really_written(read, name, content):
    assert read(content, name)[1:3] == (["a", "12"], ["true", "2"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "rows.jsonl",
            b'{"text": "a", "label": "x"}\n\n{"text": "b", "la',
            "row 3: not valid JSON: unterminated",
        ),
        ("rows.jsonl", b'{"text": "a", "label": "x"}\n{"label": "x"}', "row 2, column 'text': it is missing"),
        ("rows.jsonl", b'{"text": ["a"], "label": "x"}', "row 1, column 'text': expected text, not a list"),
        ("rows.jsonl", b'{"text": "caf\xe9", "label": "x"}', "row 1, column 'text': .*--encoding"),
        ("rows.jsonl", b'{"text": "%s", "label": "x"}' % (b"a" * (MAX_TEXT_BYTES + 1)), "row 1, .*limit is"),
        ("rows.jsonl", b'{"text": "' + b"a" * 9_000_000, "a line has more than"),
        ("rows.json", b'[{"text": "a", "label": "x"},', "cut short: after row 1"),
        ("rows.json", b'[{"text": "a", "label": "x"}, "b"]', "row 2: expected a JSON object, not text"),
        ("rows.jsonl", json_lines({f"n{n}": 1, "label": 1} for n in range(5000)), "share too few columns"),
        ("rows.json", b"[" * 100_000, "nested more than 64"),
        ("rows.csv.gz", gzip.compress(b"text,label\na,b\n")[:-9], "gzip data is damaged or cut short"),
        ("rows.parquet", b"PAR1 and no more", "Parquet file cannot be read"),
        ("rows.xlsx", b"PK\x03\x04 and no more", "cannot be read as a workbook"),
        ("rows.xls", b"\xd0\xcf\x11\xe0", "old Excel file"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(read, name, content, message):
    with pytest.raises(BadInput, match=message):
        read(content, name)


def test_a_file_that_is_not_there(tmp_path):
    with pytest.raises(BadInput, match=r"gone\.csv: No such file"):
        next(read_rows(tmp_path / "gone.csv", ReadOptions(), labelled=True))


def test_a_missing_extra_gives_the_command(read, monkeypatch):
    content = WRITERS["xlsx"](ROWS)
    monkeypatch.delitem(sys.modules, "streamclf.formats.files.workbook", raising=False)
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(StreamclfError, match=r'xlsx needs python_calamine; .*pip install "\.\[files\]"'):
        read(content)


@pytest.mark.parametrize(("header", "line"), [("", '{"text": "%s"}\n'), ("id,text\n", "1,%s\n")])
def test_rows_come_through_a_pipe_that_stays_open(monkeypatch, header, line):
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, ThreadPoolExecutor(1) as pool, os.fdopen(writing, "w", 1) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        batches = read_rows("-", ReadOptions(), labelled=False)
        pipe.write(header)
        for text in ("first", "second"):
            pipe.write(line % text)
            assert pool.submit(next, batches).result(timeout=60).items == [text]


def test_a_feature_that_is_nan_is_missing_as_in_the_library(read):
    rows = read('{"features": {"age": NaN, "plan": "free"}, "label": "a"}', "rows.jsonl")
    assert rows.items == [{"plan": "free"}]
