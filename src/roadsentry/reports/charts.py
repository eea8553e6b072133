"""The kinds of chart. They know nothing of detectors."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from roadsentry.reports.axes import Axis, Place
from roadsentry.reports.svg import (
    BAD,
    GRID,
    INK,
    Chart,
    element,
    hint,
    line,
    shortened,
    text,
    text_width,
)

# After Okabe and Ito's colours for colour-blind readers. Red is kept for errors.
PALETTE = ("#1f6fc4", "#e08a12", "#14936f", "#8a5bc0", "#d45d9b", "#4db3dd", "#8a6240", "#8d9a1c")
NEUTRAL, FAINT = "#3d5673", "#b4bdc9"
# Three fit across a page, and one across a phone.
WIDTH, RIGHT = 360, 24
PLOT_HEIGHT, AXIS_HEIGHT = 200, 38
LONGEST_LABEL = 26

Point = tuple[float, float]


@dataclass(frozen=True)
class Line:
    label: str
    colour: str
    points: Sequence[Point]
    dashed: bool = False
    dot: Point | None = None


@dataclass(frozen=True)
class Dots:
    label: str
    colour: str
    values: Sequence[float]
    interval: Sequence[float] = ()


@dataclass(frozen=True)
class Bars:
    label: str
    colour: str
    values: Mapping[str, float]


@dataclass(frozen=True)
class Cell:
    """`depth` runs from 0 to 1."""

    text: str
    depth: float
    colour: str = NEUTRAL
    hint: str = ""


@dataclass(frozen=True)
class Span:
    start: float
    end: float
    hint: str


def lines(
    title: str, series: Sequence[Line], x: Axis, y: Axis, rule: tuple[str, float] | None = None
) -> Chart:
    """`rule` is a label and the place on `x` of an upright line."""
    left, top = 24 + max(map(text_width, y.ticks.values())), 18 if rule else 8
    bottom = top + PLOT_HEIGHT
    across, up = x.between(left, WIDTH - RIGHT), y.between(bottom, top)
    marks = _axis(x, across, top, bottom)
    for tick, label in y.ticks.items():
        marks.append(line(left, up(tick), WIDTH - RIGHT, up(tick), GRID))
        marks.append(text(label, left - 6, up(tick) + 4, text_anchor="end"))
    marks.append(
        text(y.title, -(top + bottom) / 2, 10, text_anchor="middle", transform="rotate(-90)")
    )
    if rule:
        at = across(rule[1])
        marks.append(line(at, top - 3, at, bottom, INK, stroke_dasharray="3 3"))
        side = "end" if at > WIDTH * 0.75 else "middle"
        marks.append(text(rule[0], at, top - 7, text_anchor=side, fill=INK))
    # The first series is drawn last, so that it lies on top. An inner <svg> cuts off what leaves
    # the axes.
    paths = [_path(one, across, up) for one in reversed(series)]
    box = {
        "x": left - 1,
        "y": top - 1,
        "width": WIDTH - RIGHT - left + 2,
        "height": PLOT_HEIGHT + 2,
    }
    marks.append(element("svg", *paths, viewBox=" ".join(f"{v:g}" for v in box.values()), **box))
    for one in reversed(series):
        if one.dot:
            marks.append(_dot(across(one.dot[0]), up(one.dot[1]), one.colour, one.label))
    keys = [(one.label, _stroke(one.colour, one.dashed)) for one in series]
    return _with_legend(title, marks, bottom + AXIS_HEIGHT, keys)


def dots(title: str, rows: Sequence[Dots], x: Axis, spell: Callable[[float], str]) -> Chart:
    """A row of dots for each label, over a bar for its interval."""
    pitch = 26
    marks, across, bottom = _rows([row.label for row in rows], x, pitch, WIDTH)
    for index, row in enumerate(rows):
        y = (index + 0.5) * pitch
        if row.interval:
            low, high = map(across, row.interval)
            band = {"stroke_width": 5, "stroke_linecap": "round", "opacity": 0.35}
            marks.append(line(low, y, high, y, row.colour, **band))
        marks += [_dot(across(v), y, row.colour, f"{row.label}: {spell(v)}") for v in row.values]
    return Chart(title, WIDTH, bottom + AXIS_HEIGHT, marks)


def bars(title: str, series: Sequence[Bars], x: Axis, spell: Callable[[float], str]) -> Chart:
    """A row for each key of the first series, with a bar from each series."""
    labels, thickness = list(series[0].values), 10 if len(series) == 1 else 8
    pitch = 8 + thickness * len(series)
    marks, across, bottom = _rows(labels, x, pitch, WIDTH)
    left = across(min(x.ticks))
    for order, one in enumerate(series):
        for index, label in enumerate(labels):
            value, y = one.values[label], index * pitch + 4 + order * thickness
            box = {"x": left, "y": y, "width": across(value) - left, "height": thickness - 1}
            marks.append(element("rect", hint(f"{label}: {spell(value)}"), fill=one.colour, **box))
    keys = [(one.label, {"stroke": one.colour, "stroke_width": 8}) for one in series if one.label]
    return _with_legend(title, marks, bottom + AXIS_HEIGHT, keys)


def spans(title: str, lanes: Mapping[str, Sequence[Span]], x: Axis, width: float) -> Chart:
    """A lane for each label. A span too short to see is widened."""
    pitch = 30
    marks, across, bottom = _rows(list(lanes), x, pitch, width)
    for index, lane in enumerate(lanes.values()):
        # Spans that fall on the same pixels are drawn once, which bounds the size of the page.
        drawn = {(round(across(s.start)), round(across(s.end))): s.hint for s in lane}
        for (start, end), words in drawn.items():
            box = {"x": start, "y": index * pitch + 7, "width": max(end - start, 3), "height": 16}
            marks.append(element("rect", hint(words), rx=1.5, fill=BAD, opacity=0.85, **box))
    return Chart(title, width, bottom + AXIS_HEIGHT, marks)


def heat_map(
    title: str,
    rows: Sequence[str],
    columns: Sequence[str],
    cells: Mapping[tuple[int, int], Cell],
    corner: str = "",
) -> Chart:
    """`cells` are by row and column. Those that it lacks stay blank."""
    left, slanted = _label_width(rows), _label_width(columns) * math.sqrt(0.5)
    longest = max((text_width(cell.text) for cell in cells.values()), default=1)
    wide = max(longest + 8, min(72, (WIDTH - left) / len(columns)))
    upright = _label_width(columns) - 10 <= wide
    top, high = 22 if upright else slanted + 12, 28 if len(rows) < 12 else 22
    right, bottom = left + wide * len(columns), top + high * len(rows)
    marks = [
        element("rect", x=left, y=top, width=right - left, height=bottom - top, fill="#f4f6f9")
    ]
    marks.append(text(corner, left, bottom + 16))
    for (row, column), cell in cells.items():
        x, y = left + column * wide, top + row * high
        box = element(
            "rect", x=x, y=y, width=wide, height=high, fill=cell.colour, opacity=cell.depth
        )
        ink = "#fff" if cell.depth > 0.65 else INK
        words = text(cell.text, x + wide / 2, y + high / 2 + 4, text_anchor="middle", fill=ink)
        marks.append(element("g", hint(cell.hint), box, words))
    for index, label in enumerate(rows):
        y = top + index * high
        marks += [_label(label, left, y + high / 2), line(left, y, right, y, "#fff")]
    for index, label in enumerate(columns):
        x = left + (index + 0.5) * wide
        lie = (
            {"text_anchor": "middle"}
            if upright
            else {"transform": f"rotate(-45 {x:.0f} {top - 7:.0f})"}
        )
        marks.append(text(label, x, top - 7, LONGEST_LABEL, fill=INK, **lie))
        marks.append(line(x - wide / 2, top, x - wide / 2, bottom, "#fff"))
    overhang = 0 if upright else max(slanted - wide / 2, 0)
    return Chart(title, max(right + overhang, left + text_width(corner)), bottom + 22, marks)


def _rows(
    labels: Sequence[str], x: Axis, pitch: float, width: float
) -> tuple[list[Markup], Place, float]:
    """The frame of a chart with a row for each label, what places a value, and the rows' end."""
    left, bottom = _label_width(labels), pitch * len(labels)
    across = x.between(left + 2, width - RIGHT)
    marks = _axis(x, across, 0, bottom)
    marks += [_label(label, left, (index + 0.5) * pitch) for index, label in enumerate(labels)]
    return marks, across, bottom


def _axis(x: Axis, across: Place, top: float, bottom: float) -> list[Markup]:
    left, right, free = across(min(x.ticks)), across(max(x.ticks)), -math.inf
    middle = min((left + right) / 2, right + RIGHT - 4 - text_width(x.title) / 2)
    marks = [text(x.title, middle, bottom + 33, text_anchor="middle")]
    for tick, label in sorted(x.ticks.items()):
        at, half = across(tick), text_width(label) / 2
        marks.append(line(at, top, at, bottom, GRID))
        if at - half >= free:
            marks.append(text(label, at, bottom + 16, text_anchor="middle"))
            free = at + half + 3
    return marks


def _with_legend(
    title: str, marks: list[Markup], top: float, keys: Sequence[tuple[str, Mapping[str, object]]]
) -> Chart:
    x, y = 0.0, top + 14
    for label, stroke in keys:
        width = 19 + _label_width([label])
        if x + width > WIDTH + 10:
            x, y = 0, y + 17
        marks.append(element("line", x1=x, x2=x + 16, y1=y - 4, y2=y - 4, **stroke))
        marks.append(text(label, x + 21, y, LONGEST_LABEL, fill=INK))
        x += width
    return Chart(title, WIDTH, y + 5 if keys else top, marks)


def _path(one: Line, across: Place, up: Place) -> Markup:
    places = (f"{across(x):.1f},{up(y):.1f}" for x, y in one.points if math.isfinite(y))
    points, stroke = " ".join(dict.fromkeys(places)), _stroke(one.colour, one.dashed)
    return element("polyline", hint(one.label), points=points, fill="none", **stroke)


def _stroke(colour: str, dashed: bool) -> dict[str, object]:
    stroke = {"stroke": colour, "stroke_width": 1.8, "stroke_linejoin": "round"}
    return stroke | ({"stroke_dasharray": "4 3"} if dashed else {})


def _dot(x: float, y: float, colour: str, words: str) -> Markup:
    return element("circle", hint(words), cx=x, cy=y, r=4.5, fill=colour, stroke="#fff")


def _label(words: str, left: float, middle: float) -> Markup:
    return text(words, left - 8, middle + 4, LONGEST_LABEL, text_anchor="end", fill=INK)


def _label_width(labels: Sequence[str]) -> float:
    return 12 + max((text_width(shortened(label, LONGEST_LABEL)) for label in labels), default=0)
