"""SVG elements, with all text escaped."""

import re
from dataclasses import dataclass

from markupsafe import Markup, escape

INK, MUTED, GRID, BAD = "#1b2430", "#5d6878", "#e4e8ee", "#c4372c"
FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Liberation Sans', sans-serif"
FONT_SIZE = 11.5
# No font is at hand to measure text with. These are near the widths in DejaVu Sans, a wide one.
_LETTER_WIDTHS = (
    (re.compile(r"[ fijlrtI.,:()-]"), 4.0),
    (re.compile(r"[mwMW%@]|[^\x00-\u2000]"), 11.2),
    (re.compile(r"[A-Z&]"), 8.2),
)
_USUAL_WIDTH = 7.0

# What XML forbids or UTF-8 cannot hold, such as the stray bytes of a file's name.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Chart:
    """In a template it is an `<svg>` without its title, which the page sets as a caption."""

    title: str
    width: float
    height: float
    marks: list[Markup]

    def __html__(self) -> str:
        return self._svg(self.width, self.height, *self.marks)

    def standalone(self, subtitle: str) -> str:
        """A file of its own, with the title drawn in."""
        margin, heading = 16, 60
        width = max(self.width, text_width(self.title) * 1.4, text_width(subtitle))
        return printable(
            self._svg(
                width + 2 * margin,
                self.height + heading + margin,
                element("rect", width="100%", height="100%", fill="#fff"),
                text(self.title, margin, 27, font_size=14, font_weight=600, fill=INK),
                text(subtitle, margin, 45),
                element("g", *self.marks, transform=f"translate({margin} {heading})"),
            )
        )

    def _svg(self, width: float, height: float, *marks: Markup) -> str:
        frame = {"width": width, "height": height, "viewBox": f"0 0 {width:.0f} {height:.0f}"}
        style = {"font_family": FONT, "font_size": FONT_SIZE, "fill": MUTED}
        role = {"xmlns": "http://www.w3.org/2000/svg", "role": "img", "aria_label": self.title}
        return str(element("svg", *marks, **role, **frame, **style))


def element(name: str, *children: str, **attributes: object) -> Markup:
    """`stroke_width=2` is written as `stroke-width="2"`."""
    spelt = "".join(f' {key.replace("_", "-")}="{_spell(v)}"' for key, v in attributes.items())
    return Markup(f"<{name}{spelt}>{''.join(map(escape, children))}</{name}>")


def text(words: str, x: float, y: float, most: int = 200, **attributes: object) -> Markup:
    """Past `most` letters the middle is left out, and the whole shows under the pointer."""
    short = shortened(words, most)
    return element("text", short, hint(words) if short != words else "", x=x, y=y, **attributes)


def shortened(words: str, most: int) -> str:
    if len(words) <= most:
        return words
    return f"{words[: most // 2]}\N{HORIZONTAL ELLIPSIS}{words[1 - (most + 1) // 2 :]}"


def text_width(words: str) -> float:
    extra = (len(kind.findall(words)) * (width - _USUAL_WIDTH) for kind, width in _LETTER_WIDTHS)
    return len(words) * _USUAL_WIDTH + sum(extra)


def line(x1: float, y1: float, x2: float, y2: float, stroke: str, **attributes: object) -> Markup:
    return element("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=stroke, **attributes)


def hint(words: str) -> Markup:
    return element("title", words)


def printable(document: str) -> str:
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", document)


def _spell(value: object) -> object:
    return round(value, 2) if isinstance(value, float) else escape(value)
