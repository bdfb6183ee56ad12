"""What a figure shows, apart from how it is drawn."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    runs: list[float] = field(default_factory=list)
    interval: tuple[float, float] | None = None
    hollow: bool = False


@dataclass(frozen=True)
class Trace:
    """Points of one colour. A label keeps its colour in all of a figure's panels."""

    label: str
    points: list[Point]
    kind: Literal["line", "dashed", "curve", "reference", "caps", "dots", "bars", "cloud"] = "line"


@dataclass(frozen=True)
class Panel:
    title: str
    traces: list[Trace]
    levels: dict[str, float] = field(default_factory=dict)  # horizontal lines, by label
    target: str = ""  # the name that a diagonal chart's axes end in


@dataclass(frozen=True)
class Chart:
    name: str  # of its files
    caption: str
    x_label: str
    y_label: str
    panels: list[Panel]
    # epsilon: evenly spaced, with No LDP apart. count: logarithmic. For `values` and `rows`, x is
    # a position among `names`; `rows` lists them downwards, and lays the y axis on its side.
    # diagonal: both axes alike, with the line on which they are equal.
    x_axis: Literal["epsilon", "count", "values", "rows", "diagonal"] = "epsilon"
    names: list[str] = field(default_factory=list)
    y_may_be_log: bool = True
    dashed_means: str = ""  # for the legend, as is the next
    hollow_means: str = "not strict"

    @property
    def is_wide(self) -> bool:
        return len(self.panels) > 1


@dataclass(frozen=True)
class Diagram:
    """A critical-difference diagram."""

    name: str
    caption: str
    mean_ranks: list[tuple[str, float]]  # the best first
    cliques: list[tuple[int, int]]  # the first and last place that each bar joins
    is_wide: bool = True


@dataclass(frozen=True)
class Fit:
    data_set: str
    model: str
    target: str
    lines: dict[str, Any]  # the record's detail of that name, or `predicted`

    @property
    def title(self) -> str:
        return f"{self.data_set}: {self.model}"


@dataclass(frozen=True)
class Fits:
    """Models along a lone feature, each above the weights of its gate."""

    name: str
    caption: str
    panels: list[Fit]

    @property
    def is_wide(self) -> bool:
        return len(self.panels) > 1


Plot = Chart | Diagram | Fits


def loss_chart_name(key: str) -> str:
    """Of the chart against a swept key other than the first."""
    return "loss_by_" + re.sub(r"[^A-Za-z0-9]", "_", key)
