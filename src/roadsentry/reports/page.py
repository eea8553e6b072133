"""A template as one HTML file that loads nothing else.

A page extends `base.html`, fills its blocks, and builds on `macros.html`. Every value is escaped,
and the functions of `wording` are filters.
"""

import base64
import gzip
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from roadsentry import __version__
from roadsentry.atomic import check_replaceable, write_text
from roadsentry.domains.evidence import spell_value
from roadsentry.reading.recordings import caveat
from roadsentry.reports import wording

FILTERS = ("count", "counted", "duration", "number", "percent", "rounded_up", "score", "size")


def check_page(path: Path) -> None:
    """A page may replace only an earlier page."""
    check_replaceable(path, " · Roadsentry</title>".encode())


def write_page(path: Path, template: str, **values: Any) -> None:
    write_text(path, render_page(template, **values))


def render_page(template: str, **values: Any) -> str:
    return wording.printable(_templates().get_template(template).render(values))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("roadsentry.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {name: getattr(wording, name) for name in FILTERS}
    templates.filters |= {"caveat": caveat, "value": spell_value}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.globals |= {"version": __version__, "compressed_plotly": _compressed_plotly}
    return templates


@cache
def _compressed_plotly() -> str:
    """Each MLflow run stores a page with plotly.js, which this shrinks from 4.7 MB to 2 MB."""
    from plotly.offline import get_plotlyjs

    compressed = gzip.compress(get_plotlyjs().encode(), compresslevel=4, mtime=0)
    return base64.b64encode(compressed).decode()
