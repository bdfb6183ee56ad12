"""What a figure shows, apart from how it is drawn."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from moebench.report.cells import CellRuns

EXPERTS_LABEL = "expert, heaviest first"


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
    names: list[str] = field(default_factory=list)  # in place of the chart's, as is the next
    x_label: str = ""


@dataclass(frozen=True)
class Chart:
    name: str  # of its files
    caption: str
    x_label: str
    y_label: str
    panels: list[Panel]
    # epsilon and number: settings, to scale, with No LDP apart. count: epochs and the like. For
    # `values` and `rows`, x is a position among `names`; `rows` lists them downwards.
    # diagonal: both axes alike, with the line on which they are equal.
    x_axis: Literal["epsilon", "number", "count", "values", "rows", "diagonal"] = "epsilon"
    names: list[str] = field(default_factory=list)
    y_may_be_log: bool = True
    y_depth: float = 1e-3  # of the largest mean: what is less is as good as 0
    dashed_means: str = ""  # for the legend, as are the next
    curve_means: str = ""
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
    note: str = ""  # which experts these are, unless they are all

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


@dataclass(frozen=True)
class Routed:
    """One run's experts, the heaviest first. The losses and coefficients are of the first few."""

    title: str
    cell: CellRuns
    experts: list[str]
    load: list[float]
    shares: dict[str, list[float | None]]  # by class, or by quarter of the target
    losses: list[float | None]  # on the rows that each gets
    elsewhere: list[float | None]
    classes: list[str]
    target: str
    coefficients: list[dict[str, Any]]  # the record's detail of that name, as is the next
    plane: dict[str, Any]


@dataclass(frozen=True)
class Routings:
    """Heat maps of classes against experts, or the plane of two features."""

    name: str
    caption: str
    panels: list[Routed]
    is_plane: bool = False

    @property
    def is_wide(self) -> bool:
        return len(self.panels) > 1


Plot = Chart | Diagram | Fits | Routings


def experts_label(shown: int, count: int) -> str:
    """A figure's file goes without its caption, so the axis says if experts are left out."""
    return f"the {shown} heaviest of {count} experts" if shown < count else EXPERTS_LABEL


def loss_chart_name(key: str) -> str:
    """Of the chart against a swept key other than the first."""
    return "loss_by_" + re.sub(r"[^A-Za-z0-9]", "_", key)
