import json

import pytest
from typer.testing import CliRunner

from streamclf.cli import app


@pytest.fixture
def run():
    """Run a command in this process, and return its standard output."""

    def invoke(*arguments, stdin=None):
        return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False).stdout

    return invoke


@pytest.fixture
def write(tmp_path):
    """Save examples as JSON Lines."""

    def save(name, items, labels):
        rows = [
            {
                "text" if isinstance(item, str) else "features": item,
                "labels" if isinstance(label, list) else "label": label,
            }
            for item, label in zip(items, labels, strict=True)
        ]
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return tmp_path / name

    return save
