"""Small charts as SVG text. Labels may come from a trace: they are escaped, and a chart holds no script."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

from failtrace.core.text import one_line, printable

# Told apart with any colour vision, on white and on near-black.
_COLOURS = ("#2f81d6", "#e08a1e", "#1f9e78", "#c46aa5", "#8c8c8c")
# The light colours are attributes, so a chart still reads where a page forbids inline styles.
_DARK = (
    "@media (prefers-color-scheme:dark){.ft-plot{color:#e6edf3}.ft-plot .paper{fill:#0d1117}"
    ".ft-plot .grid{stroke:#30363d}}"
)
_NOT_XML = re.compile("[\ufffe\uffff]")
_NAMESPACE = ' xmlns="http://www.w3.org/2000/svg"'
_MARGIN, _BAR, _CHARACTER = 16, 12, 7


@dataclass(frozen=True, slots=True)
class Frame:
    width: int = 760
    height: int = 0
    """A chart that would be lower grows to this, as far as it still looks right."""
    paper: bool = True
    """False where the chart lies on a page's own background."""


_FILE = Frame()


@dataclass(frozen=True, slots=True)
class Bar:
    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, slots=True)
class BarRow:
    label: str
    bars: Sequence[Bar]
    """One for each series."""
    section: str = ""
    """Rows that follow each other with the same section stand under one heading."""


def bar_chart(
    title: str,
    rows: Sequence[BarRow],
    *,
    series: Sequence[str] = (),
    maximum: float | None = None,
    unit: str = "",
    frame: Frame = _FILE,
) -> str:
    """Horizontal bars from zero, each with its value and, if it has one, its interval."""
    ticks = _ticks(maximum or max((bar.high or bar.value for row in rows for bar in row.bars), default=0))
    labels = [one_line(row.label, 40) for row in rows]
    left = 2 * _MARGIN + _CHARACTER * max(map(len, labels), default=0)

    def x_of(value: float) -> float:
        return left + (frame.width - 64 - left) * min(max(value / ticks[-1], 0), 1)

    shapes, y = _heading(title, series, frame)
    section, room = "", (frame.height - y - 32) / max(len(rows), 1)
    for label, row in zip(labels, rows, strict=True):
        if row.section != section:
            section = row.section
            shapes.append(_text(_MARGIN, y + 18, one_line(section, 100), 'font-weight="600"'))
            y += 28
        least = len(row.bars) * (_BAR + 1) + 9
        zoom = min(max(room / least, 1), 2.8)
        height, thickness = least * zoom, _BAR * zoom
        shapes += [_rule(x_of(tick), y, x_of(tick), y + height) for tick in ticks]
        shapes.append(_text(left - 8, y + height / 2 + 4, label, 'text-anchor="end"'))
        for number, bar in enumerate(row.bars):
            top, end = y + (5 + number * (_BAR + 1)) * zoom, x_of(bar.value)
            middle = top + thickness / 2
            shapes.append(_box(left, top, end - left, thickness, number))
            if bar.low is not None and bar.high is not None:
                end = x_of(bar.high)
                whisker = f"M{x_of(bar.low):.1f} {middle - 3:.1f}v6m0 -3H{end:.1f}m0 -3v6"
                shapes.append(f'<path d="{whisker}" fill="none" stroke="currentColor" opacity=".7"/>')
            shapes.append(_text(end + 5, middle + 4, f"{bar.value:g}{unit}", 'font-size="11"'))
        y += height
    shapes += [_text(x_of(tick), y + 16, f"{tick:g}{unit}", 'text-anchor="middle"') for tick in ticks]
    return _svg(title, y + 32, shapes, frame)


def column_chart(
    title: str,
    labels: Sequence[str],
    layers: Mapping[str, Sequence[float]],
    *,
    unit: str = "",
    frame: Frame = _FILE,
) -> str:
    """A column for each label, in which the layers are stacked from the first up."""
    columns = list(zip(*layers.values(), strict=True))
    ticks = _ticks(round(max(map(sum, columns), default=0), 9))
    shapes, top = _heading(title, list(layers), frame)
    left, right, bottom = 56, frame.width - _MARGIN, max(top + 160, frame.height - 34)
    slot, scale = (right - left) / max(len(labels), 1), (bottom - top - 10) / ticks[-1]
    for tick in ticks:
        y = bottom - tick * scale
        shapes += [_rule(left, y, right, y), _text(left - 8, y + 4, f"{tick:g}{unit}", 'text-anchor="end"')]
    width, every = min(slot * 0.78, 48), math.ceil(len(labels) / (frame.width // 110)) or 1
    for position, (label, column) in enumerate(zip(labels, columns, strict=True)):
        x, y = left + slot * (position + 0.5), float(bottom)
        for number, value in enumerate(column):
            y -= value * scale
            shapes += [_box(x - width / 2, y, width, value * scale, number)] if value else []
        if position % every == 0 and x + _CHARACTER * len(label) / 2 < frame.width:
            shapes.append(_text(x, bottom + 18, one_line(label, 13), 'text-anchor="middle"'))
    return _svg(title, bottom + 34, shapes, frame)


def sparkline(values: Sequence[float | None]) -> str:
    """Tiny columns with no axis. A zero is a dash, and None a gap."""
    width, height = 128, 28
    slot, highest = width / len(values), max(value or 0 for value in values) or 1
    shapes = []
    for position, value in enumerate(values):
        if value is not None:
            size = max(1, height * value / highest)
            shapes.append(_box(position * slot, height - size, min(slot - 1, 12), size, 0 if value else -1))
    return _svg("Trend", height, shapes, Frame(width, paper=False))


def inline(chart: str) -> str:
    """The chart as an element of an HTML document, which needs no namespace."""
    return chart.replace(_NAMESPACE, "", 1)


def _ticks(highest: float) -> list[float]:
    """Round numbers from zero to at least `highest`."""
    highest = highest if highest > 0 else 1
    power = 10 ** math.floor(math.log10(highest / 5))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power * 5 >= highest)
    return [number * step for number in range(math.ceil(round(highest / step, 9)) + 1)]


def _heading(title: str, series: Sequence[str], frame: Frame) -> tuple[list[str], float]:
    """The title and the legend, and the height that they take."""
    shapes = [_text(_MARGIN, 26, one_line(title, 85), 'font-size="15" font-weight="600"')]
    names = [one_line(name, 40) for name in series]
    x, y, width = (
        _MARGIN,
        40,
        min(34 + _CHARACTER * max(map(len, names), default=0), frame.width // 2 - _MARGIN),
    )
    for number, name in enumerate(names):
        if x + width > frame.width:
            x, y = _MARGIN, y + 20
        shapes += [_box(x, y, _BAR, _BAR, number), _text(x + 17, y + 10, name)]
        x += width
    return shapes, y + 20 * bool(series)


def _svg(title: str, height: float, shapes: Sequence[str], frame: Frame) -> str:
    head = (
        f'<svg{_NAMESPACE} class="ft-plot" role="img"'
        f' viewBox="0 0 {frame.width} {height:.0f}" width="{frame.width}" height="{height:.0f}"'
        ' color="#1f2328" fill="currentColor" font-family="system-ui, sans-serif" font-size="12">'
        f"<title>{_escaped(title)}</title><style>{_DARK}</style>"
    )
    paper = '<rect class="paper" width="100%" height="100%" fill="#ffffff"/>' if frame.paper else ""
    return "\n".join([head + paper, *shapes, "</svg>\n"])


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{_escaped(text)}</text>'


def _box(x: float, y: float, width: float, height: float, series: int) -> str:
    return (
        f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{_colour(series)}"/>'
    )


def _rule(x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<path class="grid" d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="#d8dee4"/>'


def _colour(series: int) -> str:
    return _COLOURS[series % len(_COLOURS)]


def _escaped(text: str) -> str:
    return escape(_NOT_XML.sub("\ufffd", printable(text)))
