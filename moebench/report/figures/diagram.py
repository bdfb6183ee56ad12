"""Drawing a critical-difference diagram, after Demšar (JMLR 7, 2006)."""

import math

from matplotlib.figure import Figure

from moebench.report.figures.axes import showable
from moebench.report.figures.plot import Diagram
from moebench.report.figures.style import INK, colours, size

_LINE_HEIGHT = 0.2  # inches, and the unit of y, which runs downwards from the axis
_BAR_STEP = 0.45


def diagram_figure(diagram: Diagram) -> Figure:
    """The better half is named on the left and the rest on the right, so that no lines cross."""
    count = len(diagram.mean_ranks)
    on_the_left = math.ceil(count / 2)
    names = [showable(name, 30) for name, _ in diagram.mean_ranks]
    step = max(name.count("\n") + 1 for name in names)
    first_name = 1.1 + _BAR_STEP * len(diagram.cliques)
    depth = first_name + step * (on_the_left - 0.4)

    figure = Figure(figsize=size(7.0, 0.55 + _LINE_HEIGHT * depth), layout="constrained")
    axes = figure.add_subplot()
    margin = 0.1 * (count - 1)
    axes.set(xlim=(1 - margin, count + margin), ylim=(depth, 0), yticks=[])
    axes.set_xticks(range(1, count + 1, math.ceil(count / 15)))
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    axes.set_xlabel("mean rank (1 is best)")
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set(visible=True, bounds=(1, count))

    for place, (name, (_, rank)) in enumerate(zip(names, diagram.mean_ranks, strict=True)):
        is_left = place < on_the_left
        y = first_name + step * (place if is_left else count - 1 - place)
        edge, side = (1 - margin, "left") if is_left else (count + margin, "right")
        axes.plot([rank, rank, edge], [0, y, y], color=INK, linewidth=0.7)
        axes.text(
            edge, y - 0.08, f"{rank:.2f}", ha=side, va="bottom", size="small", color="#555555"
        )
        offset, anchor = ((-4, 0), "right") if is_left else ((4, 0), "left")
        axes.annotate(name, (edge, y), offset, textcoords="offset points", ha=anchor, va="center")
    for index, clique in enumerate(diagram.cliques):
        ends = [diagram.mean_ranks[place][1] for place in clique]
        y = 0.5 + _BAR_STEP * index
        axes.plot(ends, [y, y], color=colours()[0], linewidth=3, marker="s", markersize=2)
    return figure
