"""A matplotlib figure as SVG, to go in a page or in a file of its own."""

import io
import re
import zlib
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote
from xml.etree import ElementTree

from markupsafe import Markup

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SVG = Markup("""<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="{title}"
width="{width:.0f}" height="{height:.0f}" viewBox="0 0 {width:.0f} {height:.0f}"
font-family="system-ui, -apple-system, 'Segoe UI', Roboto, 'Liberation Sans', sans-serif"
stroke-linejoin="round">{marks}</svg>""")
_HEADED = Markup("""<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="27" font-size="14" font-weight="600" fill="#1b2430">{title}</text>
<text x="16" y="45" font-size="11.5" fill="#5d6878">{subtitle}</text>
<g transform="translate(16 60)">{marks}</g>""")
_HREF = "{http://www.w3.org/1999/xlink}href"
# What XML forbids or UTF-8 cannot hold, such as the stray bytes of a file's name.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Chart:
    """In a template it is an `<svg>` without its title, which the page sets as a caption."""

    title: str
    width: float
    height: float
    marks: Markup

    def __html__(self) -> str:
        return _SVG.format(**vars(self))

    def standalone(self, subtitle: str) -> str:
        """A file of its own, with the title drawn in."""
        width = max(self.width, 9 * len(self.title), 7 * len(subtitle))
        marks = _HEADED.format(title=self.title, subtitle=subtitle, marks=self.marks)
        return printable(Chart(self.title, width + 32, self.height + 76, marks).__html__())


def render(title: str, plot: "Axes") -> Chart:
    """The plot with all its labels. Measuring once is faster than a layout engine."""
    file, box = io.StringIO(), plot.figure.get_tightbbox().padded(2 / 72)
    plot.figure.canvas.print_figure(file, format="svg", bbox_inches=box, facecolor="none")
    root = ElementTree.fromstring(re.sub(r">\s+<", "><", file.getvalue()))
    for element in list(root.iter()):
        _inline(element)
    # This leaves out matplotlib's style sheet, which would apply to the whole page.
    parts = root.findall("g") + root.findall("defs[clipPath]")
    marks = "".join(ElementTree.tostring(part, "unicode") for part in parts)
    # The charts of a page share its ids, so each chart adds a checksum to its own.
    checksum = zlib.crc32(marks.encode())
    for name in (element.attrib["id"] for element in root.iterfind(".//*[@id]")):
        marks = marks.replace(name, f"{name}-{checksum:x}")
    return Chart(title, 72 * box.width, 72 * box.height, Markup(marks))


def tooltip(words: str) -> str:
    """The `url` for an artist that shows `words` under the pointer. matplotlib has only links."""
    return quote(printable(words))


def printable(document: str) -> str:
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", document)


def _inline(element: ElementTree.Element) -> None:
    """HTML has no namespaces. Links become tooltips, and text takes the page's font."""
    element.tag = element.tag.partition("}")[2]
    if element.tag == "g":
        element.attrib.pop("id", None)
    elif element.tag == "text":
        element.set("style", re.sub("font-family: [^;]*;?", "", element.attrib["style"]))
    elif element.tag == "a":
        ElementTree.SubElement(element, "title").text = unquote(element.get(_HREF, ""))
        element.tag, element.attrib = "g", {}
    elif _HREF in element.attrib:
        element.set("href", element.attrib.pop(_HREF))
