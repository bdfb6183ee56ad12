"""What a mixture's experts do on the test rows."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from moebench.report.cells import CellRuns, grouped
from moebench.report.contenders import contender_titles
from moebench.report.figures.plot import Chart, Panel, Point, Trace

_ROOM = 9  # panels, unless there are more data sets
_TWO_CLASSES = "negative class", "positive class"
_MORE_CLASSES = "its main class", "other classes, on average"
_QUARTERS = "lowest quarter of the target", "highest quarter of the target"
Run = TypeVar("Run")


@dataclass(frozen=True)
class RoutedRun:
    title: str
    # For each expert, the heaviest first: its share of each of the two `sides`, and its loss on the
    # rows that it gets and on the rest.
    experts: list[tuple[float | None, ...]]
    sides: tuple[str, str]
    cell: CellRuns


def routed_runs(cells: list[CellRuns]) -> list[RoutedRun]:
    """A mean over runs would blur the roles, since another seed gives them to other experts."""
    return few_runs(cells, _first_run)


def few_runs(cells: list[CellRuns], run_of: Callable[[CellRuns, str], Run | None]) -> list[Run]:
    """A run of a few cells on each data set, those with the freest gates first."""
    names = contender_titles(cells)
    runs = {cell: run for cell in cells if (run := run_of(cell, names[cell]))}
    data_sets = grouped(runs, lambda cell: cell.data_title)
    room = max(1, _ROOM // max(1, len(data_sets)))
    return [runs[cell] for some in data_sets for cell in sorted(some, key=_constraint)[:room]]


def routing_charts(cells: list[CellRuns]) -> list[Chart]:
    runs = routed_runs(cells)
    names = [str(number + 1) for number in range(max((len(r.experts) for r in runs), default=0))]

    def chart(name: str, caption: str, y_label: str, bars: list[list[Trace]]) -> Chart:
        filled = ([trace for trace in traces if trace.points] for traces in bars)
        panels = [Panel(run.title, some) for run, some in zip(runs, filled, strict=True) if some]
        x_label = "expert, heaviest first"
        return Chart(name, caption, x_label, y_label, panels, "values", names, y_may_be_log=False)

    caption = (
        "The share of each class's test rows that the gate routes to each expert. Unequal bars "
        "mean that the gate itself tells the classes apart."
    )
    group, loss = "class", "test loss"
    if any(cell.is_regression for cell in cells):
        caption = (
            "The share of the test rows with the lowest, and with the highest, targets that the "
            "gate routes to each expert. Unequal bars mean that the gate itself tells them apart."
        )
        group, loss = "quarter", "test RMSE"
    return [
        chart(
            "expert_routing",
            caption,
            f"share of the {group}",
            [[_bars(run.sides[0], run, 0), _bars(run.sides[1], run, 1)] for run in runs],
        ),
        chart(
            "expert_losses",
            f"Each expert's {loss} on the rows that it gets, weighted by its share g(x) of each, "
            "and on the rest, weighted by 1 − g(x). A specialist's first bar is the lower.",
            loss,
            [[_bars("on the rows that it gets", r, 2), _bars("on the rest", r, 3)] for r in runs],
        ),
    ]


def _constraint(cell: CellRuns) -> float:
    return -math.inf if cell.has_gate_without_epsilon else -(cell.epsilon or 0.0)


def _first_run(cell: CellRuns, name: str) -> RoutedRun | None:
    for seed, record in cell.records.items():
        routing = record.details.get("routing") or {}
        shares, sides = routing.get("shares") or [None, None], _TWO_CLASSES
        if cell.is_regression:
            shares, sides = [shares[0], shares[-1]], _QUARTERS
        elif len(shares) > 2:
            shares = list(zip(*map(_main_and_others, zip(*shares, strict=True)), strict=True))
            sides = _MORE_CLASSES
        columns = [*shares, routing.get("loss_routed"), routing.get("loss_elsewhere")]
        columns = [column and column[:8] for column in columns]
        count = max(len(column or ()) for column in columns)
        if count > 1:
            experts = list(zip(*(column or [None] * count for column in columns), strict=True))
            return RoutedRun(f"{cell.data_title}: {name}, seed {seed}", experts, sides, cell)
    return None


def _main_and_others(shares: Sequence[float | None]) -> tuple[float, float | None]:
    """Of one expert. A class without test rows has no share."""
    *others, main = sorted(share for share in shares if share is not None)
    return main, statistics.fmean(others) if others else None


def _bars(label: str, run: RoutedRun, index: int) -> Trace:
    values = enumerate(numbers[index] for numbers in run.experts)
    return Trace(label, [Point(x, value) for x, value in values if value is not None], "bars")
