"""The kinds of chart. They know nothing of detectors. Lengths are in pixels.

matplotlib is imported where it is used, since it is slow to load and most importers draw nothing.
"""

import math
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from roadsentry.reports.axes import Axis, Spell
from roadsentry.reports.svg import Chart, printable, render, tooltip

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Text

# After Okabe and Ito's colours for colour-blind readers. Red is kept for errors.
PALETTE = ("#1f6fc4", "#e08a12", "#14936f", "#8a5bc0", "#d45d9b", "#4db3dd", "#8a6240", "#8d9a1c")
INK, MUTED, NEUTRAL, FAINT, BAD = "#1b2430", "#5d6878", "#3d5673", "#b4bdc9", "#c4372c"
# With its labels on the left, a plot this wide fits three times across a page and once on a phone.
WIDTH = 336
LETTER_WIDTH, LONGEST_LABEL = 7, 26
DOT: dict[str, Any] = {"s": 81, "edgecolors": "white", "linewidths": 1, "clip_on": False}
SLANTED: dict[str, Any] = {"rotation": 45, "ha": "left", "rotation_mode": "anchor"}
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "roadsentry",
    "text.parse_math": False,
    "text.color": INK,
    # It comes with matplotlib and is wide, so what fits in it also fits in the reader's font.
    "font.family": "DejaVu Sans",
    "font.size": 11.5,
    "axes.labelcolor": MUTED,
    "axes.axisbelow": True,
    "axes.titley": 1,  # or every label is measured again, to place a title that is not there
    "grid.color": "#e4e8ee",
    "grid.linewidth": 1,
    "lines.linewidth": 1.8,
    "lines.solid_capstyle": "round",
    "legend.frameon": False,
    "legend.borderaxespad": 0,
    "legend.columnspacing": 0.8,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.5,
}
_STYLE_LOCK = threading.Lock()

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


@contextmanager
def _styled() -> Iterator[None]:
    """Our style in place of the user's, for a while. Threads share rcParams, so they take turns."""
    from matplotlib import style

    with _STYLE_LOCK, style.context(STYLE, after_reset=True), warnings.catch_warnings():
        # The browser draws the text, and has more fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


@_styled()
def lines(
    title: str, series: Sequence[Line], x: Axis, y: Axis, rule: tuple[str, float] | None = None
) -> Chart:
    """The first series lies on top. `rule` is a label and the place on `x` of an upright line."""
    from matplotlib.transforms import Bbox, TransformedBbox

    left = 18 + _width(y.ticks.values())
    plot = _plot(WIDTH - left - 10, 200, x)
    plot.set_yscale(**y.scale)
    plot.set(yticks=list(y.ticks), yticklabels=y.ticks.values(), ylabel=y.title)
    plot.set_ylim(min(y.ticks), max(y.ticks))
    plot.yaxis.set_label_coords(-left / plot.bbox.width, 0.5)
    plot.grid(axis="y")
    # A little wider than the plot, or a line along its edge would be cut in half.
    clip = TransformedBbox(Bbox.unit().padded(0.005), plot.transAxes)
    for one in reversed(series):
        dashes, url = (2.2, 1.7) if one.dashed else (), tooltip(one.label)
        (line,) = plot.plot(*np.transpose(one.points), color=one.colour, dashes=dashes, url=url)
        line.set_clip_box(clip)
        if one.dot:
            plot.scatter(*one.dot, color=one.colour, urls=[url], zorder=3, **DOT)
    _legend(plot, reversed(plot.lines), [one.label for one in series])
    if rule:
        at = np.clip(rule[1], *plot.get_xlim())
        plot.axvline(at, color=INK, linewidth=1, dashes=(3, 3))
        plot.text(at, 1.035, rule[0], ha="center", transform=plot.get_xaxis_transform())
    return render(title, plot)


@_styled()
def dots(title: str, rows: Sequence[Dots], x: Axis, spell: Spell) -> Chart:
    """A row of dots for each label, over a bar for its interval."""
    plot = _rows([row.label for row in rows], 26, x)
    for y, row in enumerate(rows):
        band = [y] * len(row.interval)
        plot.plot(row.interval, band, color=row.colour, lw=5, alpha=0.35, zorder=1, clip_on=False)
        urls = [tooltip(f"{row.label}: {spell(value)}") for value in row.values]
        plot.scatter(row.values, [y] * len(urls), color=row.colour, urls=urls, **DOT)
    return render(title, plot)


@_styled()
def bars(
    title: str, series: Mapping[str, Mapping[str, float]], colour: str, x: Axis, spell: Spell
) -> Chart:
    """A row for each key of the series, with a bar from each. The last series has the colour."""
    labels = list(next(iter(series.values())))
    plot = _rows(labels, 10 + 7 * len(series), x)
    heights = {name: [values[label] for label in labels] for name, values in series.items()}
    colours = [FAINT] * (len(series) - 1) + [colour]
    plot.grouped_bar(heights, colors=colours, orientation="horizontal", group_spacing=1)
    for bars, values in zip(plot.containers, heights.values(), strict=True):
        for bar, label, value in zip(bars, labels, values, strict=True):
            bar.set_url(tooltip(f"{label}: {spell(value)}"))
    if len(series) > 1:
        _legend(plot, plot.containers, list(series))
    return render(title, plot)


@_styled()
def confusion(title: str, labels: Sequence[str], counts: np.ndarray, spell: Spell) -> Chart:
    """Classes that do not occur are left out. `spell` is for a cell's share of its row."""
    true = np.flatnonzero(counts.any(axis=1))
    called = np.union1d(true, np.flatnonzero(counts.any(axis=0)))
    rows, columns = ([labels[index] for index in side] for side in (true, called))
    cells = counts[np.ix_(true, called)]
    shares = cells / cells.sum(axis=1, keepdims=True)
    wide = max(_width([f"{cells.max():,}"]) + 8, min(72, (WIDTH - _width(rows)) / len(columns)))
    plot = _plot(wide * len(columns), len(rows) * (28 if len(rows) < 12 else 22))
    plot.set(xlim=(-0.5, len(columns) - 0.5), xticks=range(len(columns)), facecolor="#f4f6f9")
    plot.set_xlabel("Rows: truth. Columns: verdict.", loc="left")
    plot.xaxis.set_label_coords(0, -6 / plot.bbox.height)
    plot.xaxis.set_tick_params(labeltop=True, labelbottom=False)
    slant = SLANTED if _width(columns) + 6 > wide else {}
    _reveal(plot.set_xticklabels(map(_shortened, columns), **slant), columns)
    _name_rows(plot, rows)
    plot.hlines(np.arange(0.5, len(rows)), *plot.get_xlim(), colors="white", lw=1)
    plot.vlines(np.arange(0.5, len(columns)), *plot.get_ylim(), colors="white", lw=1)
    for y, row in enumerate(shares):
        filled = np.flatnonzero(row).tolist()
        urls = [tooltip(f"{spell(row[x])} of {rows[y]} was called {columns[x]}") for x in filled]
        colours = [(NEUTRAL if true[y] == called[x] else BAD, 0.1 + 0.9 * row[x]) for x in filled]
        plot.broken_barh([(x - 0.5, 1) for x in filled], (y - 0.5, 1), fc=colours, urls=urls)
        for x, url in zip(filled, urls, strict=True):
            ink = "white" if row[x] > 0.6 else INK
            plot.text(x, y, f"{cells[y, x]:,}", c=ink, url=url, ha="center", va="center_baseline")
    return render(title, plot)


@_styled()
def correlations(title: str, values: Sequence[Sequence[float]]) -> Chart:
    plot = _plot(WIDTH - 40, WIDTH - 40)
    image = plot.imshow(values, "RdBu", vmin=-1, vmax=1, interpolation="none")
    plot.set(xticks=[], yticks=[])
    plot.figure.colorbar(image, plot.inset_axes((1.03, 0, 0.03, 1)), ticks=[-1, 0, 1])
    return render(title, plot)


def _plot(width: float, height: float, x: Axis | None = None) -> "Axes":
    """The plot fills its figure, and `render` makes room for what lies around it."""
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure

    plot = FigureCanvasSVG(Figure((width / 72, height / 72), 72)).figure.add_axes((0, 0, 1, 1))
    plot.spines[:].set_visible(False)
    plot.tick_params(bottom=False, left=False, labelcolor=MUTED, pad=6)
    # Left to itself, matplotlib measures every tick's label twice to place these.
    plot.xaxis.set_label_coords(0.5, -25 / height)
    plot.yaxis.set_label_coords(0, 0.5)
    if x:
        plot.set_xscale(**x.scale)
        plot.set(xlim=(min(x.ticks), max(x.ticks)), xlabel=printable(x.title))
        plot.set_xticks(sorted(x.ticks), _spaced_labels(plot, x))
        plot.minorticks_off()
        plot.grid(axis="x")
    return plot


def _spaced_labels(plot: "Axes", x: Axis) -> Iterator[str]:
    """matplotlib lets labels overlap, so one that would is left out."""
    free = -math.inf
    for tick, label in sorted(x.ticks.items()):
        at, half = plot.transData.transform((tick, 0))[0], _width([label]) / 2 + 4
        yield label if at - half >= free else ""
        free = at + half if at - half >= free else free


def _rows(labels: Sequence[str], pitch: float, x: Axis, width: float = WIDTH) -> "Axes":
    plot = _plot(width - _width(labels), pitch * len(labels), x)
    _name_rows(plot, labels)
    return plot


def _name_rows(plot: "Axes", labels: Sequence[str]) -> None:
    plot.set(ylim=(len(labels) - 0.5, -0.5), yticks=range(len(labels)))
    _reveal(plot.set_yticklabels(map(_shortened, labels)), labels)


def _legend(plot: "Axes", handles: Iterable[Any], labels: Sequence[str]) -> None:
    widths = [_width([label]) + 24 for label in labels]
    columns = len(labels) if sum(widths) <= WIDTH + 10 else WIDTH // max(widths)
    corner = 1 - WIDTH / plot.bbox.width, -40 / plot.bbox.height
    names = map(_shortened, labels)
    legend = plot.legend(handles, names, ncols=columns, loc="upper left", bbox_to_anchor=corner)
    _reveal(legend.get_texts(), labels)


def _shortened(label: str) -> str:
    half = LONGEST_LABEL // 2
    if len(label) > LONGEST_LABEL:
        label = f"{label[:half]}\N{HORIZONTAL ELLIPSIS}{label[1 - half :]}"
    return printable(label)


def _reveal(texts: Iterable["Text"], labels: Sequence[str]) -> None:
    """A label that was shortened shows whole under the pointer."""
    for text, label in zip(texts, labels, strict=True):
        text.set(color=INK, url=tooltip(label) if len(label) > LONGEST_LABEL else None)


def _width(labels: Iterable[str]) -> float:
    return LETTER_WIDTH * min(max(map(len, labels)), LONGEST_LABEL)
