"""The manual's pages, and the code in them."""

import re
from itertools import chain

from ruamel.yaml import YAML

from roadsentry.storage.layout import TEMPLATE

DOCS = TEMPLATE / "docs"
# In the order of the site's contents, since a page may use what an earlier one has made.
CONTENTS = YAML().load(DOCS / "tools/contents.yaml")
PAGES = [TEMPLATE / f"{name}.md" for name in chain(["README"], *CONTENTS.values())]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (TEMPLATE / page).read_text(), re.DOTALL)


def shell_lines(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return list(filter(None, (re.sub(r"(^|\s+)#.*", "", line) for line in lines)))


def exchanges(block):
    """The commands of a `console` block, each with what it prints."""
    parts = re.split(r"^\$ ", re.sub(r"\\\n\s*", "", block), flags=re.MULTILINE)[1:]
    return [part.partition("\n")[::2] for part in parts]
