"""The file of `evaluate --errors`."""

from pathlib import Path
from typing import Any

from streamclf.evaluation.mistakes import Mistakes
from streamclf.examples import names_of
from streamclf.formats.files.rows import ROW_COLUMN
from streamclf.formats.files.writing import is_table_name, write_rows


def write_mistakes(path: Path, mistakes: Mistakes) -> int:
    """Write the rows in the format that the name says, so that `teach` can read them once corrected."""
    number = ROW_COLUMN if is_table_name(path) else "row"
    label, kind = ("labels", list) if mistakes.has_lists else ("label", str)
    types: dict[str, type] = {number: int, "id": str, "text": str}
    types |= {"features": dict} if mistakes.has_features else {}
    types |= {label: kind, "guess": kind, "confidence": float, "abstained": str}

    def fields(row: dict[str, Any]) -> dict[str, Any]:
        if mistakes.has_lists:
            row |= {"labels": list(names_of(row["label"])), "guess": list(names_of(row["guess"]))}
        row[number] = row["row"]
        return {name: row[name] for name in types if name in row}

    return write_rows(path, types, map(fields, mistakes))
