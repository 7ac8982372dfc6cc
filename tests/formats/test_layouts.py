"""Files that are not a plain table under a header, and cells that a writer left unusual."""

import json

import pyarrow
import pytest

from streamclf.errors import BadInput
from streamclf.formats.files import documents
from tests.formats.tables import json_lines, parquet, workbook

ROWS = [{"text": "my card is very late", "label": "card"}, {"text": "refund the fee please", "label": "fees"}]
EXPECTED = ([row["text"] for row in ROWS], [row["label"] for row in ROWS])
CELLS = [[row["label"], row["text"]] for row in ROWS]


@pytest.mark.parametrize(
    "content", ["".join(f"{a}\t{b}\n" for a, b in CELLS), workbook(Data=CELLS)], ids=["tsv", "xlsx"]
)
def test_a_table_with_no_header(read, content):
    with pytest.raises(BadInput, match="--no-header --text-column 2 --label-column 1"):
        read(content)
    with pytest.raises(BadInput, match="--no-header"):
        read(content, labelled=False)
    assert read(content, text=["2"], label="1")[1:4] == (*EXPECTED, [1, 2])
    assert read(content, no_header=True)[1:3] == EXPECTED


def test_a_separator_at_the_end_of_every_row_is_no_column(read):
    assert read("".join(f"{a};{b};\n" for a, b in CELLS), no_header=True)[1:3] == EXPECTED


def test_a_lone_column_of_keys_is_not_the_text(read):
    with pytest.raises(BadInput, match="no column 'text', only 'Issue key'"):
        read("Issue key,label\nSUP-1,card\nSUP-2,fees\n")


def test_positions_do_not_turn_a_header_into_an_example(read):
    with pytest.raises(BadInput, match="by position only in a file with no header"):
        read("v1,v2\nham,see you at six\n", text=["2"], label="1")
    assert read("0,1\nham,see you at six\n", text=["1"], label="0").labels == ["ham"]


def test_a_list_of_texts_with_no_header(read):
    texts = ["card late", "hello, is anybody there", "refund the fee please"]
    assert read("\n".join(texts), "rows.txt", labelled=False, no_header=True).items == texts
    with pytest.raises(BadInput, match="--no-header"):
        read("\n".join(texts), "rows.txt", labelled=False)


def test_fasttext(read):
    found = read("__label__a __label__b one, two\n\n__label__2 , three\nfour __label__a\nfive\n", "rows.txt")
    assert found[1:5] == (["one, two", "three", "four"], [["a", "b"], ["2"], ["a"]], [1, 3, 4], 1)


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "wrapper",
    [
        {"id": 7, "name": "demo", "labels": ["card", "fees"], "sentences": ROWS},
        {"users": [{"name": "Ann"}], "result": {"tickets": ROWS}, "next_page": None},
        {"hits": {"hits": [{"_source": {"text": row["text"]}, "label": row["label"]} for row in ROWS]}},
        {name: {str(n): row[name] for n, row in enumerate(ROWS)} for name in ("text", "label")},
        {str(n): row for n, row in enumerate(ROWS)},
        {"columns": ["label", "text"], "index": [0, 1], "data": CELLS},
    ],
    ids=["named", "nested", "search", "columns", "index", "split"],
)
def test_rows_within_an_object(read, wrapper, indent):
    assert read(json.dumps(wrapper, indent=indent), "rows.json")[1:3] == EXPECTED


def test_pages_of_an_api(read):
    pages = [{"tickets": ROWS[:1]}, {"tickets": ROWS[1:]}, {"tickets": []}]
    assert read(json_lines(pages), "rows.jsonl")[1:4] == (*EXPECTED, [1, 2])


def test_a_row_with_a_list_of_objects_is_no_wrapper(read):
    rows = [row | {"comments": [{"text": "a comment"}]} for row in ROWS]
    assert read(json_lines(rows), "rows.jsonl")[1:3] == EXPECTED
    renamed = [{"body": row["text"], "comments": [{"by": "Ann"}]} for row in ROWS]
    assert read(json_lines(renamed), "rows.jsonl", labelled=False).items == EXPECTED[0]


def test_two_lists_of_rows_need_a_choice(read):
    content = json.dumps({"train": ROWS[:1], "test": ROWS[1:]})
    with pytest.raises(BadInput, match="'train', 'test' with --sheet"):
        read(content, "rows.json")
    assert read(content, "rows.json", sheet="test").labels == ["fees"]


def test_a_wrapper_may_be_longer_than_a_line_up_to_its_own_limit(read, monkeypatch):
    content = json.dumps({"data": [{"text": "word " * 2000, "label": "a"}] * 1000})
    assert len(read(content, "rows.json").items) == 1000
    monkeypatch.setattr(documents, "MAX_WRAPPED_JSON_CHARS", 9_000_000)
    with pytest.raises(BadInput, match="over the limit of 9000000 characters"):
        read(content, "rows.json")


@pytest.mark.parametrize("text", [[], ["v2"]])
def test_a_text_that_spills_into_unnamed_columns_is_joined(read, text):
    remarks = []
    content = "v1,v2,,,\nham,see you at six,,,\nspam,win 1,000 now, reply YES,\n"
    found = read(content, label="v1", text=text, on_remark=remarks.append)
    assert found.items == ["see you at six", "win 1,000 now, reply YES"]
    assert "joined again, in 1 row (first: row 3)" in remarks[-1]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows.csv", f'text,label\nhello, world,y\na,x\n"Hi" he said,y\nc,{"y" * 201}\nb,x\n'),
        (
            "rows.jsonl",
            '{"te\n{"text": "a", "label": "x"}\n{"label": "y"}\n'
            '{"text": "", "label": 0.5}\n{"text": "b", "label": "x"}',
        ),
    ],
)
def test_bad_rows_are_skipped_only_on_request_and_counted(read, name, content):
    with pytest.raises(BadInput, match="--skip-bad-rows"):
        read(content, name)
    remarks = []
    found = read(content, name, skip_bad_rows=True, on_remark=remarks.append)
    assert (found.items, found.labels, found.unlabelled) == (["a", "b"], ["x", "x"], 0)
    assert "skipped 3 rows that cannot be read (first: row" in remarks[-1]


@pytest.mark.parametrize(
    ("cell", "remark"), [("#NAME?", "a spreadsheet's error"), ("=- no value", "is empty")]
)
def test_a_text_that_a_spreadsheet_lost_is_remarked_on(read, cell, remark):
    remarks = []
    read(workbook(Data=[["text", "label"], ["fine", "a"], [cell, "b"]]), on_remark=remarks.append)
    assert remark in remarks[0]
    assert "(first: row 3)" in remarks[0]


@pytest.mark.parametrize(
    "kind",
    [pyarrow.large_binary(), pyarrow.binary_view(), pyarrow.dictionary(pyarrow.int32(), pyarrow.binary())],
    ids=str,
)
def test_parquet_text_that_is_stored_as_bytes(read, kind):
    rows = [{name: cell.encode() for name, cell in row.items()} for row in ROWS]
    assert read(parquet(rows, pyarrow.schema({"text": kind, "label": kind})))[1:3] == EXPECTED


@pytest.mark.parametrize(
    "kind", [pyarrow.timestamp("ns", "UTC"), pyarrow.duration("ns"), pyarrow.time64("ns")], ids=str
)
def test_parquet_with_nanoseconds_that_are_not_used(read, kind):
    mail = pyarrow.struct({"body": pyarrow.string(), "at": kind})
    schema = pyarrow.schema(
        {"mail": mail, "summary": pyarrow.string(), "label": pyarrow.string(), "at": pyarrow.list_(kind)}
    )
    rows = [
        {"mail": {"body": text, "at": 1}, "summary": text, "label": label, "at": [1]} for label, text in CELLS
    ]
    assert read(parquet(rows, schema), text=["mail.body"])[1:3] == EXPECTED
    assert read(parquet(rows, schema))[1:3] == EXPECTED
