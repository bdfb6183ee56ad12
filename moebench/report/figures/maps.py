"""Drawing where a gate sends the rows: classes against experts, and the plane of two features."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.ndimage import distance_transform_edt, gaussian_filter

from moebench.report.figures.axes import MARKERS, showable
from moebench.report.figures.plot import Routed, Routings, experts_label
from moebench.report.figures.style import INK, colours, expert_colours, grid_of, size

_MOST_EXPERTS, _LEAST_LOAD = 16, 5e-4
_MOST_WRITTEN = 12  # rows of a heat map whose cells hold their numbers
_OTHERS, _TINT = "#BBBBBB", 0.45


def maps_figure(maps: Routings) -> Figure:
    return _planes(maps.panels) if maps.is_plane else _heat_maps(maps.panels)


def _heat_maps(runs: list[Routed]) -> Figure:
    columns = min(2, len(runs))
    heights = [
        0.75 + 0.2 * (1 + max(len(run.shares) for run in runs[first : first + columns]))
        for first in range(0, len(runs), columns)
    ]
    figure = Figure(figsize=size(7.0 if columns > 1 else 4.4, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
    tables = [
        np.array([*run.shares.values(), *[run.load] * bool(run.load)], float)[:, : _shown(run)]
        for run in runs
    ]
    shades = LinearSegmentedColormap.from_list("", ["white", colours()[0]]).with_extremes(
        bad="#EEE"
    )
    most = 100 * max(np.nanmax(table) for table in tables)
    for index, (run, table) in enumerate(zip(runs, tables, strict=True)):
        axes = figure.add_subplot(grid[index])
        mesh = axes.pcolormesh(100 * table, cmap=shades, vmin=0, vmax=most, ec="white", lw=0.4)
        small = 0.75 * matplotlib.rcParams["font.size"]
        for (row, column), share in np.ndenumerate(
            100 * table[: _MOST_WRITTEN * (len(table) <= _MOST_WRITTEN)]
        ):
            if share >= 0.5:
                ink = "white" if share > 0.65 * most else INK
                place: dict[str, Any] = {"ha": "center", "va": "center", "size": small}
                axes.text(column + 0.5, row + 0.5, f"{share:.0f}", color=ink, **place)
        if run.load:
            axes.axhline(len(run.shares), color=INK, linewidth=0.6)
        names = [_short(name) for name in run.shares] + ["all rows"] * bool(run.load)
        axes.set_yticks(np.arange(len(table)) + 0.5, names)
        axes.set_xticks(np.arange(table.shape[1]) + 0.5, run.experts[: _shown(run)], size=small)
        is_as_left = index % columns and list(run.shares) == list(runs[index - 1].shares)
        axes.tick_params(labelleft=not is_as_left)
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        axes.set_xlabel(experts_label(table.shape[1], len(run.experts)))
        axes.set_title(showable(run.title, 40), loc="left")
    bar = figure.colorbar(mesh, ax=figure.axes, fraction=0.02, pad=0.02, label="% of the rows")
    bar.ax.spines[:].set_visible(False)
    return figure


def _shown(run: Routed) -> int:
    """How many experts have a load that the eye can see."""
    busy = sum(load >= _LEAST_LOAD for load in run.load) or len(run.experts)
    return min(_MOST_EXPERTS, max(2, busy))


def _short(name: str) -> str:
    return showable(name if len(name) <= 20 else f"{name[:10]}…{name[-9:]}", 200)


def _planes(runs: list[Routed]) -> Figure:
    rows, columns = grid_of(len(runs))
    height = rows * (2.6 if columns == 3 else 3.3) + 0.3
    figure = Figure(figsize=size(7.0 if columns > 1 else 4.4, height), layout="constrained")
    legend: dict[str, Any] = {}
    for index, run in enumerate(runs):
        axes = figure.add_subplot(rows, columns, index + 1)
        is_last = all(other.cell.data_title != run.cell.data_title for other in runs[index + 1 :])
        legend |= _draw_plane(axes, run, with_scale=is_last)
        title = showable(run.title, 90 // columns if columns > 1 else 55)
        axes.set_title(title, loc="left", size="small")
    if legend:
        figure.legend(
            legend.values(), legend, loc="outside lower center", ncols=2 + 2 * (columns > 1)
        )
    return figure


def _draw_plane(axes: Axes, run: Routed, with_scale: bool) -> dict[str, Any]:
    """Returns its entries of the legend."""
    plane, legend = run.plane, dict[str, Any]()
    signs = np.array([list(row) for row in plane["grid"]])
    xs, ys = (np.linspace(plane[axis][0], plane[axis][1], len(signs)) for axis in "xy")
    own = dict(zip("01234567", expert_colours(), strict=True)) | {".": _OTHERS}
    tints = {sign: 1 - _TINT * (1 - np.array(to_rgb(colour))) for sign, colour in own.items()}
    image = np.array([[tints[sign] for sign in row] for row in signs])
    axes.imshow(
        image,
        origin="lower",
        extent=(*xs[[0, -1]], *ys[[0, -1]]),
        aspect="auto",
        interpolation="none",
    )
    answers = np.array([list(row) for row in plane.get("answers", [])])
    for answer in np.unique(answers)[1:]:  # the others' edges are all of the first's too
        inside = gaussian_filter(1.0 * (answers == answer), 0.8)  # takes out the grid's stairs
        axes.contour(xs, ys, inside, [0.5], colors=INK, linewidths=1)
        legend["decision boundary"] = Line2D([], [], color=INK, linewidth=1)
    x, y, labels = (np.array(plane["data"][key]) for key in ("x", "y", "label"))
    is_free = np.ones(signs.shape, bool)
    is_free[abs(ys - y[:, None]).argmin(1), abs(xs - x[:, None]).argmin(1)] = False
    for place, expert in enumerate(plane["experts"]):
        row, column = _roomiest(signs == str(place), is_free)
        box = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": own[str(place)], "lw": 0.8}
        axes.text(xs[column], ys[row], str(expert), ha="center", va="center", bbox=box)
    if "." in signs:
        legend["other experts"] = Patch(color=tints["."])

    if not run.classes:
        dots = axes.scatter(x, y, 7, labels, cmap="Greys", edgecolors=INK, linewidths=0.3)
        if with_scale and axes.figure:
            axes.figure.colorbar(dots, ax=axes, fraction=0.05, pad=0.02, label=_short(run.target))
    elif len(run.classes) > len(MARKERS):
        axes.plot(x, y, ".", color=INK, markersize=2)
    else:
        for label, name in enumerate(run.classes):
            face = (INK, "white", "#888888")[label % 3]
            style: dict[str, Any] = {"marker": MARKERS[label], "mfc": face, "mec": INK, "mew": 0.4}
            axes.plot(x[labels == label], y[labels == label], ls="", ms=3, **style)
            legend[_short(name)] = Line2D([], [], ls="", **style)
    axes.set(xlabel=showable(plane["features"][0], 30), ylabel=showable(plane["features"][1], 30))
    return legend


def _roomiest(region: np.ndarray, is_free: np.ndarray) -> tuple[int, int]:
    """The point farthest from its edge and from the rows, which a label would hide."""
    depth = distance_transform_edt(np.pad(region & is_free, 1))[1:-1, 1:-1] + region
    return divmod(int(depth.argmax()), region.shape[1])
