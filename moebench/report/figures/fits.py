"""Drawing regressions along a lone feature, each above the weights of its gate."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from moebench.report.figures.axes import showable
from moebench.report.figures.plot import Fits
from moebench.report.figures.style import INK, expert_colours, grid_of, size

_FAINTEST = 0.08


def fits_figure(fits: Fits) -> Figure:
    count = len(fits.panels)
    rows, columns = grid_of(count)
    inches = size(4.4 if count == 1 else 7.0, rows * (2.7 if columns == 3 else 3.3) + 0.4)
    figure = Figure(figsize=inches, layout="constrained")
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=[3, 1] * rows)
    legend: dict[str, Any] = {}
    first_of_data: dict[str, Axes] = {}
    for index, fit in enumerate(fits.panels):
        row, column = divmod(index, columns)
        axes = lowest = figure.add_subplot(
            grid[2 * row, column], sharey=first_of_data.get(fit.data_set)
        )
        first_of_data.setdefault(fit.data_set, axes)
        _draw_model(axes, fit.lines)
        legend |= dict(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
        if len(fit.lines.get("experts", ())) > 1:
            lowest = figure.add_subplot(grid[2 * row + 1, column], sharex=axes)
            axes.tick_params(labelbottom=False)
            axes.xaxis.get_offset_text().set_visible(False)
            _draw_experts(axes, lowest, fit.lines)
            lowest.set_title(showable(fit.note, 100 // columns), loc="left", size="medium", pad=3)
            legend["an expert"] = Line2D([], [], color=expert_colours()[0])
        else:
            axes.set_subplotspec(grid[2 * row : 2 * row + 2, column])
        axes.set_title(showable(fit.title, 80 // columns if columns > 1 else 50), loc="left")
        axes.set_ylabel(showable(fit.target, 30))
        lowest.set_xlabel(showable(fit.lines["feature"], 30))
    figure.align_ylabels()
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=4, columnspacing=1)
    return figure


def _draw_model(axes: Axes, lines: dict[str, Any]) -> None:
    x, data = lines["x"], lines["data"]
    axes.plot(data["x"], data["y"], "o", color="#777777", markersize=2.4, mew=0, label="data")
    axes.plot(x, lines["mean"], color=INK, linewidth=1, zorder=2.5, label="mean")
    if "low" in lines:
        band = lines["low"], lines["high"]
        axes.fill_between(x, *band, color="#E6E6E6", linewidth=0, zorder=1, label="90% interval")


def _draw_experts(axes: Axes, below: Axes, lines: dict[str, Any]) -> None:
    x, heaviest = lines["x"], np.max(lines["weights"])
    for means, weights, colour in zip(
        lines["experts"], lines["weights"], expert_colours(), strict=False
    ):
        points = np.column_stack([x, means])
        shares = np.convolve(weights, [0.5, 0.5], "valid") / heaviest
        colours = to_rgba_array([colour] * len(shares), _FAINTEST + (1 - _FAINTEST) * shares)
        pieces = list(np.stack([points[:-1], points[1:]], axis=1))
        faded = LineCollection(pieces, colors=colours, linewidths=0.6 + 1.4 * shares, zorder=2.2)
        axes.add_collection(faded, autolim=False)  # it runs far off where it has no weight
        below.plot(x, weights, color=colour)
    below.set(ylim=(0, None), ylabel="weight")
