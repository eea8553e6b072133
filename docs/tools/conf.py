"""Sphinx's settings. Its source is the repository's root, so a link works there and on the site."""

import shutil
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

project = html_title = "Roadsentry"
extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
myst_heading_anchors = 3
smartquotes = False  # it would make a dash of the two hyphens before an option
html_theme = "furo"
html_copy_source = html_show_copyright = html_show_sphinx = False


def add_contents(app: Any, page: str, source: list[str]) -> None:
    """Only the site has a sidebar, so the README itself holds no directive for it."""
    if page == root_doc:
        for title, pages in YAML().load(Path(app.confdir, "contents.yaml")).items():
            lines = ["```{toctree}", ":hidden:", f":caption: {title}", *pages, "```"]
            source[0] += "\n" + "\n".join(lines) + "\n"


def add_index(app: Any, error: Exception | None) -> None:
    if not error:
        shutil.copyfile(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app: Any) -> None:
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_index)
