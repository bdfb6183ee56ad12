"""Drawing a chart with matplotlib, as PNG and PDF."""

import io
import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import matplotlib.style
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from moebench.report.figures.axes import (
    MARKERS,
    count_axis,
    diagonal_axes,
    named_axis,
    number_axis,
    showable,
    value_axis,
)
from moebench.report.figures.diagram import diagram_figure
from moebench.report.figures.fits import fits_figure
from moebench.report.figures.maps import maps_figure
from moebench.report.figures.plot import Chart, Diagram, Fits, Panel, Plot, Routings, Trace
from moebench.report.figures.style import INK, OURS, colours, grid_of, size

_LEVEL_DASHES = ((1, 0), (5, 2), (1, 1.5), (5, 1.5, 1, 1.5), (2.5, 2.5), (8, 1.5, 1, 1.5, 1, 1.5))
_LEGEND_WIDTH = 55  # characters
_ROW_HEIGHT = 0.16  # inches


def render(chart: Plot, style: Mapping[str, Any] | None = None) -> tuple[bytes, bytes]:
    """The chart as PNG and as PDF, the same bytes whatever the user's matplotlibrc or the date."""
    with matplotlib.style.context(["default", OURS, dict(style or {})]):
        figure = _figure(chart)
        # Laying out takes most of the time, so it is done once, and not with each file.
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)
        png, pdf = io.BytesIO(), io.BytesIO()
        figure.savefig(png, format="png", metadata={"Software": "moebench"})
        figure.savefig(pdf, format="pdf", metadata={"Creator": "moebench", "CreationDate": None})
    return png.getvalue(), pdf.getvalue()


def _figure(chart: Plot) -> Figure:
    if isinstance(chart, Diagram):
        return diagram_figure(chart)
    if isinstance(chart, Fits):
        return fits_figure(chart)
    if isinstance(chart, Routings):
        return maps_figure(chart)
    count, (rows, columns) = len(chart.panels), grid_of(len(chart.panels))
    width = 7.0 if count > 1 else 3.4 if chart.x_axis == "diagonal" else 4.4
    names = [showable(name, 32) for name in chart.names]
    styles = _styles(chart)
    legend = _legend(chart, styles)
    widest = max((len(line) for label in legend for line in label.split("\n")), default=0)
    letters = 129 * size(width, 0)[0] / matplotlib.rcParams["font.size"]  # that fit across
    legend_columns = max(1, min(len(legend), int(letters / (8.9 + widest))))
    legend_rows = math.ceil(sum(label.count("\n") + 1 for label in legend) / legend_columns)
    panel_height = 1.9 if columns == 3 else 2.4
    if chart.x_axis == "rows":
        lines = max(name.count("\n") + 1 for name in names)
        panel_height = 0.65 + _ROW_HEIGHT * lines * len(names)
    elif chart.x_axis == "diagonal":
        panel_height = 2.35 if columns == 3 else 3.1
    height = rows * panel_height + 0.25 + 0.18 * legend_rows

    figure = Figure(figsize=size(width, height), layout="constrained")
    for index, panel in enumerate(chart.panels):
        axes = figure.add_subplot(rows, columns, index + 1)
        is_lowest, is_leftmost = index + columns >= count, index % columns == 0
        if chart.x_axis == "rows":
            _draw_rows(axes, panel, styles, names if is_leftmost else [""] * len(names))
            axes.set_xlabel(showable(chart.y_label, 30) * is_lowest)
        elif chart.x_axis == "diagonal":
            _draw_diagonal(axes, panel, styles)
            is_own = bool(panel.target)  # then each panel has labels
            axes.set_xlabel(showable(f"{chart.x_label} {panel.target}", 30) * (is_lowest or is_own))
            axes.set_ylabel(
                showable(f"{chart.y_label} {panel.target}", 30) * (is_leftmost or is_own)
            )
        else:
            _draw_panel(axes, chart, panel, styles, 0.8 * letters / columns)
            axes.set_xlabel(panel.x_label or showable(chart.x_label, 40) * is_lowest)
            axes.set_ylabel(showable(chart.y_label, 30) * is_leftmost)
        room = int(letters * (0.59 if chart.x_axis == "rows" and columns > 1 else 0.71) / columns)
        axes.set_title(showable(panel.title, room), loc="left")
    if legend:
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=legend_columns)
    return figure


def _styles(chart: Chart) -> dict[str, dict[str, Any]]:
    """A colour and a shape for each label, or dashes for a horizontal line."""
    traces = [trace for panel in chart.panels for trace in panel.traces]
    traces = [trace for trace in traces if trace.kind != "cloud"]
    palette = colours()
    inked = {"reference": "x", "caps": ""}
    coloured = dict.fromkeys(trace.label for trace in traces if trace.kind not in inked)
    styles: dict[str, dict[str, Any]] = {
        label: {"color": palette[i % len(palette)], "marker": MARKERS[i % len(MARKERS)]}
        for i, label in enumerate(coloured)
    }
    styles |= {t.label: {"color": INK, "marker": inked[t.kind]} for t in traces if t.kind in inked}
    levels = dict.fromkeys(label for panel in chart.panels for label in panel.levels)
    for i, label in enumerate(levels):
        dashes = _LEVEL_DASHES[i % len(_LEVEL_DASHES)]
        colour = palette[(len(coloured) + i) % len(palette)] if len(levels) > 2 else "#555555"
        styles[label] = {"color": colour, "dashes": dashes, "linewidth": 0.7}
    return styles


def _legend(chart: Chart, styles: dict[str, dict[str, Any]]) -> dict[str, Artist]:
    legend: dict[str, Artist] = {
        showable(label, _LEGEND_WIDTH): Line2D([], [], **style) for label, style in styles.items()
    }
    traces = [trace for panel in chart.panels for trace in panel.traces]
    for label in (trace.label for trace in traces if trace.kind == "bars"):
        legend[showable(label, _LEGEND_WIDTH)] = Patch(color=styles[label]["color"], alpha=0.8)
    if chart.x_axis == "rows":  # nothing is joined there
        for handle in legend.values():
            handle.set(linestyle="")
    if any(len(point.runs) > 1 for trace in traces for point in trace.points):
        legend["a run"] = Line2D([], [], color=INK, linestyle="", marker=".", alpha=0.35, mew=0)
    if chart.curve_means and any(trace.kind == "curve" and trace.points for trace in traces):
        legend[chart.curve_means] = Line2D([], [], color=INK)
    if any(trace.kind == "dashed" for trace in traces):
        legend[chart.dashed_means] = Line2D([], [], color=INK, linestyle="--", marker="_")
    if any(point.hollow for trace in traces for point in trace.points):
        hollow = Line2D([], [], color=INK, linestyle="", marker="o", markerfacecolor="white")
        legend[chart.hollow_means] = hollow
    return legend


def _draw_rows(
    axes: Axes, panel: Panel, styles: dict[str, dict[str, Any]], names: list[str]
) -> None:
    for trace in panel.traces:
        style = styles[trace.label]
        if runs := [(run, point.x) for point in trace.points for run in point.runs]:
            axes.plot(*zip(*runs, strict=True), ".", color=style["color"], alpha=0.3, mew=0)
        _mark(axes, [(point.y, point.x, point.hollow) for point in trace.points], style)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.grid()


def _draw_diagonal(axes: Axes, panel: Panel, styles: dict[str, dict[str, Any]]) -> None:
    for trace in panel.traces:
        xs, ys = zip(*((point.x, point.y) for point in trace.points), strict=True)
        if trace.kind == "cloud":
            axes.plot(xs, ys, "o", color=colours()[0], markersize=3, alpha=0.55, markeredgewidth=0)
        else:
            axes.plot(xs, ys, markersize=3, **styles[trace.label])
    diagonal_axes(axes, is_of_shares=not panel.target)


def _draw_panel(
    axes: Axes, chart: Chart, panel: Panel, styles: dict[str, dict[str, Any]], letters: float
) -> None:
    points = [point for trace in panel.traces for point in trace.points]
    xs = sorted({point.x for point in points})
    ys = [y for point in points for y in (point.y, *point.runs)] + list(panel.levels.values())
    has_bars = any(trace.kind == "bars" for trace in panel.traces)
    if chart.x_axis == "values":
        place = named_axis(axes, panel.names or chart.names, xs)
    else:
        place = (
            count_axis(axes, xs)
            if chart.x_axis == "count"
            else number_axis(axes, xs, letters, has_bars)
        )
    # A train loss falls to 0, and would squeeze the test losses into the top of the axis.
    tested = [t for t in panel.traces if t.kind != "dashed" and t.label != "train"] or panel.traces
    means = [*(point.y for trace in tested for point in trace.points), *panel.levels.values()]
    value_axis(axes, ys, means, chart.y_depth if chart.y_may_be_log else None)
    room = min([1.0, *(place(b) - place(a) for a, b in pairwise(xs))])
    room *= 0.3 if chart.x_axis == "number" else 1  # where a shift would misstate the value

    for label, level in panel.levels.items():
        axes.axhline(level, zorder=1.5, **styles[label])
    # Traces that show single runs or intervals stand side by side, so that none hides another.
    wide = [t.label for t in panel.traces if any(p.runs or p.interval for p in t.points)]
    wide += [t.label for t in panel.traces if t.kind == "bars" and t.label not in wide]
    step = room * min(0.16, 0.6 / len(wide)) if wide else 0.0
    for trace in panel.traces:
        shift = (wide.index(trace.label) - (len(wide) - 1) / 2) if trace.label in wide else 0
        if trace.kind == "bars":
            step = 0.7 / len(wide)
        positions = [place(point.x) + shift * step for point in trace.points]
        _draw_trace(axes, trace, positions, styles[trace.label], step if has_bars else room)
    if any(trace.kind == "curve" for trace in panel.traces) and not chart.y_may_be_log:
        axes.set_ylim(0, 1.05)  # shares; zooming in would make rounding look like a finding


def _draw_trace(
    axes: Axes, trace: Trace, positions: list[float], style: dict[str, Any], width: float
) -> None:
    colour = style["color"]
    placed = sorted(zip(positions, trace.points, strict=True), key=lambda pair: pair[0])
    runs = [(x, run) for x, point in placed for run in point.runs]
    if runs:
        dot = INK if trace.kind == "bars" else colour
        axes.plot(*zip(*runs, strict=True), ".", color=dot, alpha=0.35, markeredgewidth=0, zorder=2)
    if trace.kind == "bars":
        axes.bar(positions, [point.y for point in trace.points], width, color=colour, alpha=0.8)
        return
    if trace.kind == "caps":  # flat, since traces shifted sideways would seem to cross a slope
        for x, point in placed:
            axes.plot([x - 0.4 * width, x + 0.4 * width], [point.y] * 2, color=colour, zorder=1.8)
        return

    joined = [(x, point.y) for x, point in placed if point.x < math.inf]
    if trace.kind != "dots" and joined:
        dashes = "--" if trace.kind == "dashed" else "-"
        axes.plot(*zip(*joined, strict=True), color=colour, linestyle=dashes)
    for x, point in placed:
        if point.interval:
            axes.plot([x, x], point.interval, color=colour)

    if trace.kind == "dashed":  # only a point that no dash reaches needs a mark
        placed = [(x, point) for x, point in placed if len(joined) < 2 or point.x == math.inf]
        style = {"color": colour, "marker": "_", "markersize": 8}
    elif trace.kind == "curve":
        placed = [placed[0], placed[-1]]
    _mark(axes, [(x, point.y, point.hollow) for x, point in placed], style)


def _mark(axes: Axes, points: list[tuple[float, float, bool]], style: dict[str, Any]) -> None:
    for is_hollow, face in ((False, style["color"]), (True, "white")):
        if marked := [(x, y) for x, y, hollow in points if hollow == is_hollow]:
            axes.plot(*zip(*marked, strict=True), linestyle="", mfc=face, zorder=3, **style)
