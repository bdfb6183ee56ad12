"""What a figure shows, apart from how it is drawn."""

from dataclasses import dataclass, field
from typing import Literal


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
    kind: Literal["line", "dashed", "curve", "reference", "caps", "dots", "bars"] = "line"


@dataclass(frozen=True)
class Panel:
    title: str
    traces: list[Trace]
    levels: dict[str, float] = field(default_factory=dict)  # horizontal lines, by label


@dataclass(frozen=True)
class Chart:
    name: str  # of its files
    caption: str
    x_label: str
    y_label: str
    panels: list[Panel]
    x_is_epsilon: bool = True  # evenly spaced values with No LDP apart; otherwise logarithmic
    y_may_be_log: bool = True
    dashed_means: str = ""  # for the legend
    hollow_means: str = ""
