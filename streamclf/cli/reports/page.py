"""The frame that every report shares. Templates extend `page.html`, and all that they print is escaped."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from streamclf.cli.reports.figures import percent, threshold
from streamclf.errors import StreamclfError

_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {"percent": percent, "threshold": threshold, "thousands": "{:,}".format}


def write_page(path: Path, template: str, **values: object) -> None:
    page = _templates.get_template(template).render(values)
    try:
        # Users' text may hold lone surrogates, which UTF-8 cannot.
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise StreamclfError(f"cannot write the report to {path}: {error.strerror}") from None
