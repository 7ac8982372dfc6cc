"""Large examples reach the fleet a few at a time, however they are given."""

import gzip
import io
import json
import tracemalloc

import pyarrow
import pyarrow.parquet
import pytest

from streamclf import BadInput, Fleet
from streamclf.formats.files import ReadOptions, read_rows
from streamclf.training.writer import ExampleWriter
from streamclf.transport.memory import MemoryTransport

TEXTS = [f"{number} " + "!" * 200_000 for number in range(150)]
MOST_BYTES = 12e6


@pytest.mark.parametrize("form", ["csv", "jsonl", "json", "parquet", "parquet with repeats"])
def test_a_file_is_read_in_batches_of_bounded_size(tmp_path, form):
    # The short rows make the average row small.
    texts = [*([TEXTS[0]] * len(TEXTS) if "repeats" in form else TEXTS), *["short"] * 20_000]
    rows, path = [{"text": text, "label": "a"} for text in texts], tmp_path / f"rows.{form.split()[0]}"
    match form:
        case "csv":
            path.write_text("text,label\n" + "".join(f"{text},a\n" for text in texts))
        case "jsonl":
            path.write_text("\n".join(map(json.dumps, rows)))
        case "json":
            path.write_text(json.dumps(rows))
        case _:
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    batches = [batch.items for batch in read_rows(path, ReadOptions(), labelled=True)]
    assert sum(map(len, batches)) == len(texts)
    assert max(sum(map(len, batch)) for batch in batches) < MOST_BYTES


def test_teach_and_import_check_batches_of_bounded_size(monkeypatch):
    sizes, add = [], ExampleWriter._add

    def measured(writer, examples):
        sizes.append(sum(len(example.text) for example in examples))
        add(writer, examples)

    monkeypatch.setattr(ExampleWriter, "_add", measured)
    fleet, file = Fleet(transport=MemoryTransport()), io.BytesIO()
    fleet.teach(TEXTS, ["a"] * len(TEXTS))
    fleet.export(file)
    file.seek(0)
    assert Fleet(transport=MemoryTransport()).import_(file).sent == len(TEXTS)
    assert sum(sizes) == 2 * sum(map(len, TEXTS))
    assert max(sizes) < MOST_BYTES


def test_import_refuses_an_endless_line_without_holding_it():
    fleet, file = Fleet(transport=MemoryTransport()), io.BytesIO(gzip.compress(b"x" * 1_000_000) * 200)
    fleet.teach(["one"], ["a"])
    tracemalloc.start()
    try:
        with pytest.raises(BadInput, match="row 1 is damaged"):
            fleet.import_(file)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
