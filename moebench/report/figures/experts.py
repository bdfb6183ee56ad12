"""What a mixture's experts do on the test rows."""

import math
from collections.abc import Callable
from typing import TypeVar

from moebench.report.cells import CellRuns, grouped
from moebench.report.contenders import contenders_of
from moebench.report.figures.plot import (
    EXPERTS_LABEL,
    Chart,
    Panel,
    Point,
    Routed,
    Routings,
    Trace,
    experts_label,
)
from moebench.report.names import sort_key
from moebench.report.words import label_words

_ROOM = 9  # panels, unless there are more data sets
_MOST_BARS = 8  # pairs
_MOST_CLASSES = 40  # rows of a heat map
_QUARTERS = ("lowest quarter", "second quarter", "third quarter", "highest quarter")
Run = TypeVar("Run")


def routed_runs(cells: list[CellRuns]) -> list[Routed]:
    """A mean over runs would blur the roles, since another seed gives them to other experts."""
    return few_runs(cells, _first_run)


def few_runs(cells: list[CellRuns], run_of: Callable[[CellRuns, str], Run | None]) -> list[Run]:
    """A run of a few cells on each data set: those with the freest gates, model by model."""
    names = {  # with ε even where all share it, since no axis shows it
        cell: label_words(dict([*each.labels, *cell.labels(["epsilon"])]).items())
        for each in contenders_of(cells)
        for cell in each.cells
    }
    runs = {cell: run for cell in cells if (run := run_of(cell, names[cell]))}
    data_sets = grouped(runs, lambda cell: cell.data_title)
    room = max(1, _ROOM // max(1, len(data_sets)))
    freest = [sorted(some, key=_constraint)[:room] for some in data_sets]
    return [
        runs[c] for some in freest for c in sorted(some, key=lambda c: sort_key("model", c.model))
    ]


def data_words(cell: CellRuns) -> str:
    return label_words(cell.labels(["dataset", *cell.data_keys]))


def routing_charts(cells: list[CellRuns]) -> list[Chart | Routings]:
    runs = [run for run in routed_runs(cells) if len(run.experts) > 1]
    is_regression = any(cell.is_regression for cell in cells)
    side = "training" if runs and not any(run.cell.values("n_test") for run in runs) else "test"
    group, loss = ("quarter of the target", "RMSE") if is_regression else ("class", "loss")
    shares = (
        f"The per cent of the {side} rows of each {group} that the gate routes to each of its "
        "heaviest experts. Unlike lines mean that the gate itself "
        "tells the rows apart."
    )
    if any(len(run.classes) > _MOST_CLASSES for run in runs):
        shares += f" Only the first {_MOST_CLASSES} classes are shown; experts.csv has all."
    plane = (
        "The plane of the two features, coloured and numbered by the expert that has most weight "
        f"there, with a sample of the {side} rows."
    ) + " Of a committee, the experts are its first network's." * is_regression
    losses = (
        f"Each expert's {side} {loss} on the rows that it gets, weighted by its share g(x) of "
        "each, and on the rest, weighted by 1 − g(x). A specialist's first bar is the lower."
    )
    labels = EXPERTS_LABEL, f"{side} {loss}"
    bars = [panel for panel in map(_losses, runs) if panel.traces]
    return [
        Routings("expert_routing", shares, [run for run in runs if run.shares]),
        Routings("expert_plane", plane, [run for run in runs if run.plane], is_plane=True),
        Chart("expert_losses", losses, *labels, bars, "values", y_may_be_log=False),
    ]


def _losses(run: Routed) -> Panel:
    def bars(label: str, values: list[float | None]) -> Trace:
        shown = enumerate(values[:_MOST_BARS])
        return Trace(label, [Point(x, y) for x, y in shown if y is not None], "bars")

    traces = [bars("on the rows that it gets", run.losses), bars("on the rest", run.elsewhere)]
    names = run.experts[: min(len(run.losses), _MOST_BARS)]
    label = experts_label(len(names), len(run.experts))
    return Panel(run.title, [t for t in traces if t.points], names=names, x_label=label)


def _constraint(cell: CellRuns) -> float:
    return -math.inf if cell.has_gate_without_epsilon else -(cell.epsilon or 0.0)


def _first_run(cell: CellRuns, name: str) -> Routed | None:
    """The record of an earlier release names no class, and its experts go by their rank."""
    for seed, record in cell.records.items():
        details, routing = record.details, record.details.get("routing") or {}
        shares, losses = routing.get("shares") or [], routing.get("loss_routed") or []
        count = max(map(len, [losses, *shares]))
        if count < 2 and not details.get("coefficients"):
            continue
        unnamed = [f"class {label}" for label in range(len(shares))]
        unnamed = ["negative class", "positive class"] if len(shares) == 2 else unnamed
        classes = [] if cell.is_regression else details.get("classes", unnamed)
        elsewhere = routing.get("loss_elsewhere") or [None] * len(losses)
        elsewhere = elsewhere[: sum(loss is not None for loss in losses)]  # the rest get no rows
        return Routed(
            f"{data_words(cell)}: {name}, seed {seed}",
            cell,
            list(map(str, routing.get("experts", range(1, count + 1)))),
            routing.get("load", []),
            dict(zip(classes[:_MOST_CLASSES] or _QUARTERS, shares, strict=False)),
            losses[: len(elsewhere)],
            elsewhere,
            classes,
            str(details.get("target") or "target"),
            details.get("coefficients", []),
            details.get("plane", {}),
        )
    return None
