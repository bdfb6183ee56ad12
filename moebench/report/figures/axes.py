"""The axes of a panel, and text that the figures' font can set."""

import math
import re
import textwrap
from collections.abc import Callable
from functools import cache
from typing import Any

from matplotlib import font_manager, ticker
from matplotlib.axes import Axes

from moebench.core.text import code_point, printable
from moebench.report.figures.style import FONT
from moebench.report.text import setting_text

MARKERS = "os^Dv<>PXh*"  # shapes repeat the colours' message
_NO_LDP_GAP = 1.5  # in mean steps between the values
_MOST_TICKS = 8
_PHRASES = re.compile(r" = |No LDP|seed \d")  # that no line ends in
_LOG_FROM = 10  # the ratio of the largest setting to the least from which their axis is logarithmic
_LOG_Y_FROM = 20  # likewise, of means


def number_axis(
    axes: Axes, values: list[float], letters: float, is_even: bool
) -> Callable[[float], float]:
    """Settings to scale, or to a logarithmic one; returns where each goes, a step apart on average.

    No LDP lies beyond a divider, and so does 0 if the scale is logarithmic. So many `letters` fit.
    """
    finite = [value for value in values if value < math.inf]
    positive = [value for value in finite if value > 0]
    is_log = len(positive) > 2 and finite[0] >= 0 and positive[-1] >= _LOG_FROM * positive[0]
    scaled = positive if is_log and not is_even else finite
    measure: Callable[[float], float] = finite.index if is_even else math.log if is_log else float
    gap = max(_NO_LDP_GAP, len(finite) / 4)

    def place(value: float) -> float:
        if value == math.inf:
            return len(scaled) - 1 + gap
        if value < scaled[0]:
            return -gap
        first, last = measure(scaled[0]), measure(scaled[-1])
        return (len(scaled) - 1) * (measure(value) - first) / (last - first or 1)

    ticks = scaled
    if len(scaled) > _MOST_TICKS and not is_even:
        locator = ticker.LogLocator(subs=(1, 3)) if is_log else ticker.MaxNLocator(5)
        ticks = [
            t for t in locator.tick_values(scaled[0], scaled[-1]) if scaled[0] <= t <= scaled[-1]
        ]
    apart = [value for value in values if value not in scaled]
    for value in apart if scaled else ():
        beside = place(value) + (gap if value == 0 else -gap) / 2
        axes.axvline(beside, color="#AAAAAA", linewidth=0.6, dashes=(2, 3))
    low, high = place(values[0]) - 0.55, place(values[-1]) + (gap / 2 if apart else 0.55)
    named: dict[float, str] = {}
    for value in [*apart, *ticks[:1], *reversed(ticks)]:  # those whose names have room
        name = (
            "No LDP" if value == math.inf else f"{value:,.0f}" if value >= 1e3 else f"{value:.4g}"
        )
        room = (high - low) / letters / 2
        if all(abs(place(value) - x) > room * (len(name + n) + 1.3) for x, n in named.items()):
            named[place(value)] = name
    axes.set_xticks(sorted(named), [named[x] for x in sorted(named)])
    axes.set_xticks(list(map(place, ticks)), minor=True)
    axes.set_xlim(low, high)
    return place


def count_axis(axes: Axes, values: list[float]) -> Callable[[float], float]:
    if min(values) > 0 and max(values) > 2 * _LOG_FROM * min(values):
        axes.set_xscale("log")
        if max(values) < 300 * min(values):
            axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
        axes.xaxis.set_minor_locator(ticker.NullLocator())
    else:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    axes.xaxis.set_major_formatter(lambda value, _: setting_text(float(value)))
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


def value_axis(axes: Axes, values: list[float], means: list[float], depth: float | None) -> None:
    """Logarithmic if the means are far apart, down to `depth` times the largest; None forbids it.

    The means decide: one lucky run must not squeeze them into the top of the axis.
    """
    seen = [mean for mean in means if depth and mean > depth * max(means)]
    if seen and min(values) >= 0 and max(seen) >= _LOG_Y_FROM * min(seen):
        floor = 10 ** math.floor(math.log10(min(seen)))
        if min(values) >= floor:
            axes.set_yscale("log")
        else:  # zero has no place on a logarithmic axis
            axes.set_yscale("symlog", linthresh=floor, linscale=0.4)
            axes.set_ylim(-0.2 * floor, 1.5 * max(values))
        if min(values) >= floor and max(values) < 100 * min(values):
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
    whole = _PHRASES.sub(lambda found: found[0].replace(" ", "\xa0"), shown)
    lines = [line.replace("\xa0", " ") for line in textwrap.wrap(whole, width)]
    return "\n".join(lines if len(lines) <= 3 else [f"{lines[0]} …", *lines[-2:]])


@cache
def _glyphs() -> frozenset[int]:
    return frozenset(font_manager.get_font(font_manager.findfont(FONT)).get_charmap())
