"""The charts of what training came to: the gate, the learning curves and the members' weights."""

import math
import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate
from typing import Any

from moebench.report.cells import (
    CellRuns,
    grouped,
    is_aggregate,
    member_label,
    series_along_epsilon,
)
from moebench.report.contenders import contender_titles
from moebench.report.figures.panels import Panels, dots, main_series
from moebench.report.figures.plot import Chart, Point, Trace
from moebench.report.names import listed_titles, title

MOST_CURVES = 7  # in a panel: one for each colour
_LEAST_EPOCHS = 3  # a line through two would show a course that nobody measured


def observed_epsilon(panels: Panels) -> Chart:
    name, column = "observed_epsilon", "epsilon_observed"
    caption = "The ε that the gate uses on the training rows{}. Each small dot is a run."
    axis = next((axis for axis in panels.swept_axes() if axis.key == "epsilon"), None)
    if axis is None:
        return panels.in_rows(
            name, caption.format(""), "observed ε", lambda rows: [dots("mean", rows, column)]
        )

    def traces(cells: list[CellRuns]) -> list[Trace]:
        observed = [
            axis.line(panels.name(series[-1], "epsilon"), series, column)
            for series in main_series("epsilon", cells)
        ]
        allowed = sorted({p.x for trace in observed for p in trace.points} - {math.inf})
        return [*observed, Trace("allowed", [Point(x, x) for x in allowed], "caps")]

    caption = caption.format(", against the ε that it is allowed")
    return Chart(name, caption, "allowed ε", "observed ε", panels.of(traces), y_depth=1e-6)


def expert_weights(panels: Panels) -> Chart:
    def traces(cells: list[CellRuns]) -> list[Trace]:
        drawn = []
        for cell in few_with(cells, "expert_weights"):
            runs = [accumulate(weights) for weights in _details(cell, "expert_weights")]
            shares = map(statistics.fmean, zip(*runs, strict=False))
            points = [Point(count, share) for count, share in enumerate(shares, 1)]
            drawn.append(Trace(panels.name(cell), points, "curve"))
        return drawn

    caption = (
        "The share of the gate's weight that its heaviest experts hold together, as a mean of "
        "the runs. A line that starts at 1 means that one expert does all the work."
    )
    labels = "heaviest experts", "share of weight"
    return Chart("expert_weights", caption, *labels, panels.of(traces), "count", y_may_be_log=False)


def learning_curves(panels: Panels) -> Chart:
    def traces(cells: list[CellRuns]) -> list[Trace]:
        return [
            trace
            for cell in few_with(cells, "curve")
            for trace in (
                Trace(panels.name(cell), _mean_curve(cell, "test_loss"), "curve"),
                Trace(panels.name(cell), _mean_curve(cell, "train_loss"), "dashed"),
            )
        ]

    loss = panels.loss_name
    caption = (
        f"Test {loss} (solid) and train {loss} (dashed) during training, on samples of the rows, "
        "as a mean over the epochs that all the runs reached. Where pilots chose several lengths, "
        "the commonest is shown. Under a ranked gate the epochs are those of the experts or, "
        "without LDP, of its first network. A committee's curve is that of its first network."
    )
    chart = Chart("learning_curves", caption, "epoch", loss, panels.of(traces), "count")
    return replace(chart, curve_means=f"test {loss}", dashed_means=f"train {loss}")


def without_curves(cells: list[CellRuns]) -> list[str]:
    """A sentence for each reason why some of these cells have no learning curve."""

    def reason(cell: CellRuns) -> str:
        if _details(cell, "curve") and _mean_curve(cell, "train_loss"):
            return ""
        if cell.is_rival and not is_aggregate(cell.settings):
            return "another library trains it, and shows no epochs"
        if is_aggregate(cell.settings) or cell.values("bound_split"):
            return "the model that answers is made only after its parts have been trained"
        epochs = cell.mean("epochs_chosen") or cell.settings.get("train.epochs")
        if isinstance(epochs, int | float) and epochs < _LEAST_EPOCHS:
            return f"it has fewer than {_LEAST_EPOCHS} epochs"
        return "an earlier release kept too few points of a short run. rerun=true makes them"

    names = contender_titles(cells)
    return [
        f"No curve for {listed_titles(list(dict.fromkeys(names[cell] for cell in some)))}: {why}."
        for some in grouped((cell for cell in cells if cell.records), reason)
        if (why := reason(some[0]))
    ]


def aggregation_weights(panels: Panels) -> Chart:
    found = list(dict.fromkeys(name for cell in panels.cells for name in cell.member_weights()))
    is_named = any(member_label(name)[0] == "model" for name in found)
    place: Callable[[Any], float] = found.index if is_named else float

    def trace(cell: CellRuns) -> Trace:
        members = cell.member_weights().items()
        points = [Point(place(name), statistics.mean(runs), runs) for name, runs in members]
        return Trace(panels.name(cell), points, "bars")

    each = "each member" if is_named else "the mixture of each ε"
    caption = f"Q-aggregation's mean weight on {each}. Each small dot is a run."
    drawn = panels.of(lambda cells: list(map(trace, cells)))
    chart = Chart("aggregation_weights", caption, "member's ε", "weight", drawn, y_may_be_log=False)
    names = [title(*member_label(name)) for name in found]
    return replace(chart, x_label="member", x_axis="values", names=names) if is_named else chart


def _details(cell: CellRuns, name: str) -> list[Any]:
    return [record.details[name] for record in cell.records.values() if record.details.get(name)]


def few_with(cells: list[CellRuns], detail: str) -> list[CellRuns]:
    """The cells that have this detail; of too many, one sweep over ε, or each model at one ε."""
    having = [cell for cell in cells if _details(cell, detail)]
    if len(having) <= MOST_CURVES:
        return having
    sweeps = [series for series in series_along_epsilon(having) if len(series) > 1]
    if len(sweeps) == 1:
        return sweeps[0]
    counts = Counter(cell.epsilon for cell in having if cell.epsilon is not None)
    chosen = max(counts, key=lambda e: (counts[e], e < math.inf, e), default=None)
    return [cell for cell in having if cell.epsilon == chosen or cell.has_gate_without_epsilon]


def _mean_curve(cell: CellRuns, metric: str) -> list[Point]:
    curves = [
        (record.metrics.get("epochs_chosen"), record.details["curve"])
        for record in cell.records.values()
        if record.details.get("curve")
    ]
    commonest = statistics.mode(length for length, _ in curves)
    runs = [
        dict(zip(curve["epoch"], curve.get(metric, []), strict=False))
        for length, curve in curves
        if length == commonest
    ]
    epochs = sorted(set.intersection(*map(set, runs)))
    if len(epochs) < _LEAST_EPOCHS:
        return []
    return [Point(epoch, statistics.fmean(run[epoch] for run in runs)) for epoch in epochs]
