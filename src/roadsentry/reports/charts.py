"""The kinds of chart, as Plotly's JSON. They know nothing of detectors. Lengths are in pixels.

The reader's browser lays them out and draws them, in the style that `templates/charts.js` sets.
They are plain dictionaries, since `plotly.graph_objects` is slow to import and to validate.
"""

import html
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from roadsentry.reports.axes import Axis, Spell
from roadsentry.reports.wording import printable

# After Okabe and Ito's colours for colour-blind readers. Red is kept for errors.
PALETTE = ("#1f6fc4", "#e08a12", "#14936f", "#8a5bc0", "#d45d9b", "#4db3dd", "#8a6240", "#8d9a1c")
INK, NEUTRAL, FAINT, WASH, BAD = "#1b2430", "#3d5673", "#b4bdc9", "#f4f6f9", "#c4372c"
# In letters. Longer labels would leave no room for the plot on a phone.
LONGEST_LABEL, TOOLTIP_WIDTH, PHONE_WIDTH = 26, 40, 55
LETTER_WIDTH, LINE_HEIGHT, AXIS_HEIGHT, LEGEND_HEIGHT = 7, 15, 56, 28

Point = tuple[float, float]
Json = dict[str, Any]


@dataclass(frozen=True)
class Chart:
    """It is as wide as the page allows, and scrolls where that is less than `least_width`."""

    title: str
    traces: list[Json]
    layout: Json
    height: float
    least_width: float = 0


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


def lines(
    title: str, series: Sequence[Line], x: Axis, y: Axis, rule: tuple[str, float] | None = None
) -> Chart:
    """The first series lies on top. `rule` is a label and the value on `x` of an upright line."""

    def through(points: Sequence[Point]) -> Json:
        across, up = zip(*points, strict=True)
        return {"x": x.positions(across), "y": y.positions(up)}

    traces = []
    for number, line in enumerate(reversed(series)):
        trace = {
            "name": _label(line.label),
            "hovertext": _tooltip(line.label),
            "legendgroup": str(number),
        }
        stroke = {"color": line.colour, "width": 1.8, "dash": "4px,3px" if line.dashed else "solid"}
        traces.append(trace | through(line.points) | {"mode": "lines", "line": stroke})
        if line.dot:
            traces.append(trace | through([line.dot]) | _markers(line.colour))
    legend = {"showlegend": True, "legend": {"traceorder": "reversed"}}
    layout = {"xaxis": _axis(x), "yaxis": _axis(y)} | legend
    if rule:
        layout |= _rule(rule[0], x.scale(min(max(rule[1], x.low), x.high)))
    return Chart(title, traces, layout, 260 + 10 * len(series))


def dots(title: str, rows: Sequence[Dots], x: Axis, spell: Spell) -> Chart:
    """A row of dots for each label, over a bar for its interval."""
    traces = []
    for y, row in enumerate(rows):
        bar = {"x": x.positions(row.interval), "y": [y, y], "mode": "lines", "hoverinfo": "skip"}
        style = {"line": {"color": row.colour, "width": 5}, "opacity": 0.35, "showlegend": False}
        traces.append(bar | style)
        points = {"x": x.positions(row.values), "y": [y] * len(row.values)}
        tooltips = [_tooltip(f"{row.label}: {spell(value)}") for value in row.values]
        traces.append(points | _markers(row.colour) | {"hovertext": tooltips})
    return _in_rows(title, traces, [row.label for row in rows], x, height=26 * len(rows))


def bars(
    title: str, series: Mapping[str, Mapping[str, float]], colour: str, x: Axis, spell: Spell
) -> Chart:
    """A row for each key of the series, with a bar from each. The last series has the colour."""
    labels = list(next(iter(series.values())))
    colours = [FAINT] * (len(series) - 1) + [colour]
    base = x.scale(max(x.low, 0))
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": _label(name),
            "base": base,
            "x": [x.scale(values[label]) - base for label in labels],
            "marker": {"color": fill},
            "hovertext": [_tooltip(f"{label}: {spell(values[label])}") for label in labels],
        }
        for (name, values), fill in zip(series.items(), colours, strict=True)
    ]
    height = (10 + 7 * len(series)) * len(labels)
    if len(series) > 1:
        height += LEGEND_HEIGHT
    return _in_rows(title, traces, labels, x, height)


def confusion(title: str, labels: Sequence[str], counts: np.ndarray, spell: Spell) -> Chart:
    """Classes that do not occur are left out. `spell` is for a cell's share of its row."""
    true = np.flatnonzero(counts.any(axis=1))
    called = np.union1d(true, np.flatnonzero(counts.any(axis=0)))
    rows = [labels[index] for index in true.tolist()]
    columns = [labels[index] for index in called.tolist()]
    cells = counts[np.ix_(true, called)]
    shares = cells / cells.sum(axis=1, keepdims=True)
    # Errors are negative, which makes them red. Even the least share has some colour.
    shades = np.where(true[:, None] == called, 1, -1) * (0.1 + 0.9 * shares)
    texts = np.full(cells.shape, "", dtype=object)
    tooltips = texts.copy()
    for y, x in np.argwhere(cells):
        texts[y, x] = f"{cells[y, x]:,}"
        tooltips[y, x] = _tooltip(f"{spell(shares[y, x])} of {rows[y]} was called {columns[x]}")
    trace = _heatmap(np.where(cells, shades, 0))
    trace |= {"text": texts.tolist(), "texttemplate": "%{text}", "hovertext": tooltips.tolist()}
    trace |= {"xgap": 1, "ygap": 1, "showscale": False}
    heading = {"side": "top", "title": {"text": "Rows: truth. Columns: verdict."}}
    layout = {"xaxis": _categories(columns) | heading, "yaxis": _rows(rows)}

    label_width = LETTER_WIDTH * _longest(columns)
    cell_width = LETTER_WIDTH * len(f"{cells.max():,}") + 8
    # The labels of the columns may be slanted, and then take about half their width in height.
    height = AXIS_HEIGHT + label_width / 2 + 24 * len(rows)
    return Chart(title, [trace], layout, height, label_width + cell_width * len(columns))


def correlations(title: str, values: Sequence[Sequence[float]]) -> Chart:
    trace = _heatmap(np.array(values))
    trace["colorbar"] = {"thickness": 10, "outlinewidth": 0, "tickvals": [-1, 0, 1]}
    square = {"visible": False, "autorange": "reversed", "scaleanchor": "x"}
    layout = {"xaxis": {"visible": False}, "yaxis": square, "hovermode": False}
    return Chart(title, [trace], layout, height=300)


def escape(text: str) -> str:
    """Plotly reads tags in its texts, and formulas between dollar signs."""
    return html.escape(printable(text), quote=False).replace("$", "&#36;")


def _label(text: str) -> str:
    """A long label loses its middle. The tooltips of its data give all of it."""
    half = LONGEST_LABEL // 2
    if len(text) > LONGEST_LABEL:
        text = f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[1 - half :]}"
    return escape(text)


def _longest(labels: Sequence[str]) -> int:
    return min(max(map(len, labels)), LONGEST_LABEL)


def _tooltip(text: str) -> str:
    return "<br>".join(map(escape, textwrap.wrap(text, TOOLTIP_WIDTH, drop_whitespace=False)))


def _in_rows(title: str, traces: list[Json], labels: Sequence[str], x: Axis, height: int) -> Chart:
    """Plotly would cut off the title of `x` where long labels leave little room, so it wraps."""
    x_title = textwrap.wrap(x.title, PHONE_WIDTH - _longest(labels))
    xaxis = _axis(x) | {"title": {"text": "<br>".join(map(escape, x_title))}}
    height += AXIS_HEIGHT + LINE_HEIGHT * len(x_title[1:])
    return Chart(title, traces, {"xaxis": xaxis, "yaxis": _rows(labels)}, height)


def _axis(axis: Axis) -> Json:
    low, high = axis.scale(axis.low), axis.scale(axis.high)
    margin = (high - low) / 100  # or a line along the edge would be cut in half
    title = {"text": escape(axis.title)}
    return axis.options | {"title": title, "range": [low - margin, high + margin]}


def _categories(labels: Sequence[str]) -> Json:
    """They are placed by number, since Plotly would merge labels that are alike once shortened."""
    return {
        "tickvals": list(range(len(labels))),
        "ticktext": list(map(_label, labels)),
        "tickfont": {"color": INK},
        "showgrid": False,
    }


def _rows(labels: Sequence[str]) -> Json:
    return _categories(labels) | {"range": [len(labels) - 0.5, -0.5]}


def _markers(colour: str) -> Json:
    marker = {"color": colour, "size": 9, "line": {"color": "#fff", "width": 1}}
    return {"mode": "markers", "marker": marker, "cliponaxis": False, "showlegend": False}


def _rule(label: str, position: float) -> Json:
    upright = {"type": "line", "x0": position, "x1": position, "yref": "paper", "y0": 0, "y1": 1}
    stroke = {"color": INK, "width": 1, "dash": "3px,3px"}
    above = {"x": position, "yref": "paper", "y": 1, "yanchor": "bottom", "showarrow": False}
    return {
        "shapes": [upright | {"line": stroke}],
        "annotations": [above | {"text": escape(label), "font": {"color": INK}}],
        "margin": {"t": 22},
    }


def _heatmap(values: np.ndarray) -> Json:
    return {
        "type": "heatmap",
        "z": values.round(3).tolist(),
        "zmin": -1,
        "zmax": 1,
        "colorscale": [[0, BAD], [0.5, WASH], [1, NEUTRAL]],
    }
