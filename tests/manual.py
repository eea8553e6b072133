"""The manual's pages, and the code in them."""

import re

from roadsentry.workspace.layout import TEMPLATE

PAGES = [TEMPLATE / "README.md", *sorted((TEMPLATE / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (TEMPLATE / page).read_text(), re.DOTALL)


def shell_lines(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return list(filter(None, (re.sub(r"(^|\s+)#.*", "", line) for line in lines)))
