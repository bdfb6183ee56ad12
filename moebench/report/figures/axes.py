"""The axes of a panel, and text that the figures' font can set."""

import math
import textwrap
from collections.abc import Callable
from functools import cache
from typing import Any

from matplotlib import font_manager, ticker
from matplotlib.axes import Axes

from moebench.core.text import code_point, printable
from moebench.report.text import setting_text

FONT = "DejaVu Sans"  # ships with matplotlib
INK = "#222222"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F7F7F")
_NO_LDP_GAP = 1.5  # in steps of the ε axis


def epsilon_axis(axes: Axes, values: list[float]) -> Callable[[float], float]:
    """Set up evenly spaced values with No LDP beyond a divider; return where each value goes."""
    finite = [value for value in values if value < math.inf]
    position = {value: float(index) for index, value in enumerate(finite)}
    labelled = finite[:: math.ceil(len(finite) / 7) or 1]
    names = {value: f"{value:.4g}" for value in labelled}
    gap = max(_NO_LDP_GAP, len(finite) / 4)
    if math.inf in values:
        position[math.inf] = len(finite) - 1 + gap
        names[math.inf] = "No LDP"
        if finite:
            axes.axvline(
                position[math.inf] - gap / 2, color="#AAAAAA", linewidth=0.6, dashes=(2, 3)
            )
    axes.set_xticks([position[value] for value in names], list(names.values()))
    axes.set_xlim(min(position.values()) - 0.55, max(position.values()) + gap / 2)
    return position.__getitem__


def count_axis(axes: Axes, values: list[float]) -> Callable[[float], float]:
    if min(values) > 0:
        axes.set_xscale("log")
    else:
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    if len(values) <= 5:
        axes.set_xticks(values)
    axes.xaxis.set_major_formatter(lambda value, _: setting_text(float(value)))
    axes.xaxis.set_minor_locator(ticker.NullLocator())
    return float


def named_axis(axes: Axes, names: list[str], values: list[float]) -> Callable[[float], float]:
    """Evenly spaced settings, or the few that there is room to name."""
    step = math.ceil(len(names) / 8)
    labels = [showable(name, 18) for name in names[::step]]
    is_crowded = sum(len(label) + 1 for label in labels) > 28
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_crowded else {}
    axes.set_xticks(range(0, len(names), step), labels, **slant)
    axes.set_xlim(min(values) - 0.55, max(values) + 0.55)
    return float


def value_axis(axes: Axes, values: list[float], is_log: bool) -> None:
    positive = [value for value in values if value > 0]
    if is_log:
        floor = max(min(positive), max(positive) * 1e-6)
        if min(values) >= floor:
            axes.set_yscale("log")
        else:  # zero has no place on a logarithmic axis
            axes.set_yscale("symlog", linthresh=10 ** math.floor(math.log10(floor)), linscale=0.5)
        if min(values) >= floor and max(values) < 100 * floor:
            axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
        axes.yaxis.set_major_formatter(lambda value, _: f"{value:g}")
        axes.yaxis.set_minor_locator(ticker.NullLocator())
    else:
        axes.yaxis.set_major_locator(ticker.MaxNLocator(7, steps=[1, 2, 5, 10]))
        axes.ticklabel_format(axis="y", useOffset=False)
    axes.grid(axis="y")


def diagonal_axes(axes: Axes, is_of_shares: bool) -> None:
    """Square, with the same limits on both, and the line on which x equals y."""
    limits = [*axes.get_xlim(), *axes.get_ylim()]
    ends = (0.0, 1.02) if is_of_shares else (min(limits), max(limits))
    axes.plot(ends, ends, color="#888888", linewidth=0.7, dashes=(4, 2), zorder=1.5)
    axes.set(xlim=ends, ylim=ends, box_aspect=1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid()


def showable(text: str, width: int) -> str:
    """`text` in the font's characters, on a few lines; the middle gives way if it is too long."""
    shown = "".join(c if ord(c) in _glyphs() else code_point(c) for c in printable(text))
    lines = textwrap.wrap(shown, width)
    return "\n".join(lines if len(lines) <= 3 else [f"{lines[0]} …", *lines[-2:]])


@cache
def _glyphs() -> frozenset[int]:
    return frozenset(font_manager.get_font(font_manager.findfont(FONT)).get_charmap())
