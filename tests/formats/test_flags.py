import json
from pathlib import Path

import typer
from typer.testing import CliRunner

from streamclf.cli.files import rows_of
from streamclf.cli.options import with_columns, with_settings

app = typer.Typer()


@app.command()
@with_settings()
@with_columns
def show(file: Path, columns, settings):
    for rows in rows_of(file, columns, labelled=True, action="Reading"):
        print(json.dumps(rows[:3]))


def test_the_flags_reach_the_reader_and_skipped_rows_are_counted():
    flags = "--id-column no --text-column a --text-column b --label-column q --label-separator +"
    content = "no,a,b,q\n1,café,two,x+y\n2,c,d,\n".encode("cp1252")
    result = CliRunner().invoke(app, ["-", *flags.split(), "--encoding", "cp1252"], input=content)
    assert json.loads(result.stdout) == [["1"], ["café\ntwo"], [["x", "y"]]]
    assert result.stderr == "standard input: skipped 1 row with no label\n"


def test_features_or_text_but_not_both():
    result = CliRunner().invoke(app, ["-", "--features"], input="a,label\nany old words,x\n")
    assert json.loads(result.stdout) == [[None], [{"a": "any old words"}], ["x"]]
    assert CliRunner().invoke(app, ["-", "--features", "--text-column", "a"]).exit_code == 2
