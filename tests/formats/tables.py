"""The same rows as the bytes of each file format."""

import csv
import io
import json

import openpyxl
import pyarrow
import pyarrow.parquet


def delimited(rows, separator=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=separator)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def workbook(**sheets):
    """Each sheet is a list of rows of cells."""
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def parquet(rows, schema=None, **options):
    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, schema), content, **options)
    return content.getvalue()


WRITERS = {
    "csv": delimited,
    "tsv": lambda rows: delimited(rows, "\t"),
    "jsonl": json_lines,
    "json": lambda rows: json.dumps(rows, indent=2).encode(),
    "xlsx": lambda rows: workbook(Sheet=[list(rows[0]), *(list(row.values()) for row in rows)]),
    "parquet": parquet,
}
