"""The report's figures: which there are for a set of cells, and the numbers in each."""

import math
import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate
from typing import Any

from moebench.report.cells import Cell, grouped, series_along
from moebench.report.figures.plot import Chart, Panel, Point, Trace
from moebench.report.names import titles
from moebench.report.statistics.differences import Difference, differences_from_no_ldp
from moebench.report.tables.content import BOUNDS, headline_bound, is_strict, zero_one_note

MOST_CURVES = 7  # in a panel: one for each colour
Series = list[Cell]


def charts_of(cells: list[Cell]) -> list[Chart]:
    """A chart of each kind that has something to show, with a panel for each data set."""
    maker = _Maker([cell for cell in cells if cell.records])
    charts = [
        *maker.losses(),
        maker.differences(),
        maker.certificates("epsilon", "certificates_epsilon", "ε"),
        maker.certificates("model.experts", "certificates_experts", "number of experts"),
        maker.observed_epsilon(),
        maker.expert_weights(),
        maker.learning_curves(),
        maker.aggregation_weights(),
    ]
    return [chart for chart in charts if chart.panels]


class _Maker:
    def __init__(self, cells: list[Cell]) -> None:
        self.data_sets = grouped(cells, lambda cell: (cell.dataset, cell.data_title))
        self.has_models = len({cell.model for cell in cells if cell.epsilon is not None}) > 1
        self.has_epsilons = len({cell.epsilon for cell in cells} - {None}) > 1

    def losses(self) -> list[Chart]:
        """Train and test loss together; in a chart each where colours must tell models apart."""

        def chart(name: str, y_label: str, metrics: dict[str, str]) -> Chart:
            def traces(cells: list[Cell]) -> list[Trace]:
                return [
                    Trace(label or self._name(series[0], "epsilon"), _points(series, metric))
                    for series in _main_series("epsilon", cells)
                    for metric, label in metrics.items()
                ]

            def baselines(cells: list[Cell]) -> dict[str, float]:
                metric = next(iter(metrics))
                suffix = ", test" if len(metrics) > 1 else ""
                return {
                    self._name(cell) + suffix: statistics.mean(cell.values(metric))
                    for cell in cells
                    if cell.epsilon is None
                }

            caption = (
                f"Mean {' and '.join(m.split('_')[0] for m in metrics)} loss against ε. Each small "
                "dot is a run."
            )
            panels = self._panels(traces, baselines)
            if any(panel.levels for panel in panels):
                caption += " Models without ε are horizontal lines."
            if note := zero_one_note(cell for cells in self.data_sets for cell in cells):
                caption += f" {note}"
            return Chart(name, caption, "ε", y_label, panels)

        if not self._has_rivals("epsilon"):
            return [chart("loss", "loss", {"test_loss": "test", "train_loss": "train"})]
        return [
            chart("loss", "test loss", {"test_loss": ""}),
            chart("loss_train", "train loss", {"train_loss": ""}),
        ]

    def differences(self) -> Chart:
        def point(each: Difference) -> Point:
            interval = each.test.interval if each.test else None
            is_clear = each.verdict in ("lower", "higher")
            return Point(_x(each.cell, "epsilon"), each.mean, [], interval, hollow=not is_clear)

        def traces(cells: list[Cell]) -> list[Trace]:
            return [
                Trace(self._name(family[0].cell, "epsilon"), list(map(point, family)), "dots")
                for family in differences_from_no_ldp(cells)
            ]

        caption = (
            "The change in test loss from No LDP, on the same splits, with 95% confidence "
            "intervals. Below zero, LDP helps. A filled marker is significant after Holm's "
            "correction."
        )
        panels = self._panels(traces, lambda cells: {"No LDP": 0.0})
        chart = Chart("differences", caption, "ε", "change in test loss", panels)
        return replace(chart, y_may_be_log=False, hollow_means="no clear difference")

    def certificates(self, key: str, name: str, x_label: str) -> Chart:
        """Every bound of one model; or, of several, each one's own certificate."""
        is_crowded = self._has_rivals(key, ignoring=_has_split_bound)
        epsilons = set()

        def traces(cells: list[Cell]) -> list[Trace]:
            drawn = []
            for series in _main_series(key, cells):
                bounds = [b for b in BOUNDS if any(cell.values(b) for cell in series)]
                if not bounds or (key != "epsilon" and len(series) < 2):
                    continue
                epsilons.add(titles(series[0].labels(["epsilon"])))
                loss = _points(series, "test_loss", key, show_runs=False)
                if is_crowded or _has_split_bound(series):
                    bound = "bound_split" if _has_split_bound(series) else "bound_envelope"
                    label = f"{self._name(series[0], key)}: {BOUNDS[bound].lower()} bound"
                    drawn.append(Trace(label, _bound_points(series, bound, key)))
                    drawn.append(Trace(label, loss, "dashed"))
                else:
                    drawn += [Trace(BOUNDS[b], _bound_points(series, b, key)) for b in bounds]
                    drawn.append(Trace("test loss", loss, "reference"))
            return drawn

        panels = self._panels(traces, lambda cells: {"vacuous": 1.0})
        caption = f"Mean certificates against {'ε' if key == 'epsilon' else 'the ' + x_label}, "
        caption += "beside the test loss."
        if any(t.label == BOUNDS["generic_floor"] for panel in panels for t in panel.traces):
            caption += " The generic floor is there for comparison, and is no certificate."
        if key != "epsilon" and len(epsilons) == 1:
            x_label += f" ({epsilons.pop()})"
        chart = Chart(name, caption, x_label, "risk", panels, x_is_epsilon=key == "epsilon")
        return replace(chart, dashed_means="test loss, by colour", hollow_means="not strict")

    def observed_epsilon(self) -> Chart:
        def traces(cells: list[Cell]) -> list[Trace]:
            observed = [
                Trace(self._name(series[0], "epsilon"), _points(series, "epsilon_observed"))
                for series in _main_series("epsilon", cells)
            ]
            allowed = sorted({p.x for trace in observed for p in trace.points} - {math.inf})
            return [*observed, Trace("allowed", [Point(x, x) for x in allowed], "caps")]

        caption = (
            "The ε that the gate uses on the training rows, against the ε that it is allowed. "
            "Each small dot is a run."
        )
        return Chart("observed_epsilon", caption, "allowed ε", "observed ε", self._panels(traces))

    def expert_weights(self) -> Chart:
        def traces(cells: list[Cell]) -> list[Trace]:
            drawn = []
            for cell in _few(cells, "expert_weights"):
                runs = [accumulate(weights) for weights in _details(cell, "expert_weights")]
                shares = map(statistics.fmean, zip(*runs, strict=False))
                points = [Point(count, share) for count, share in enumerate(shares, 1)]
                drawn.append(Trace(self._name(cell), points, "curve"))
            return drawn

        caption = (
            "The share of the gate's weight that its heaviest experts hold together, as a mean of "
            "the runs. A line that starts at 1 means that one expert does all the work."
        )
        panels = self._panels(traces)
        chart = Chart("expert_weights", caption, "heaviest experts", "share of weight", panels)
        return replace(chart, x_is_epsilon=False, y_may_be_log=False)

    def learning_curves(self) -> Chart:
        def traces(cells: list[Cell]) -> list[Trace]:
            return [
                trace
                for cell in _few(cells, "curve")
                for trace in (
                    Trace(self._name(cell), _mean_curve(cell, "test_loss"), "curve"),
                    Trace(self._name(cell), _mean_curve(cell, "train_loss"), "dashed"),
                )
            ]

        caption = (
            "Test loss (solid) and train loss (dashed) during training, on samples of the rows, as "
            "a mean over the epochs that all the runs reached."
        )
        chart = Chart("learning_curves", caption, "epoch", "loss", self._panels(traces))
        return replace(chart, x_is_epsilon=False, dashed_means="train loss")

    def aggregation_weights(self) -> Chart:
        def trace(cell: Cell) -> Trace:
            members = cell.member_weights().items()
            points = [Point(float(name), statistics.mean(runs), runs) for name, runs in members]
            return Trace(self._name(cell), points, "bars")

        caption = "Q-aggregation's mean weight on the mixture of each ε. Each small dot is a run."
        panels = self._panels(lambda cells: list(map(trace, cells)))
        return Chart(
            "aggregation_weights", caption, "member's ε", "weight", panels, y_may_be_log=False
        )

    def _panels(
        self,
        traces: Callable[[list[Cell]], list[Trace]],
        levels: Callable[[list[Cell]], dict[str, float]] = lambda cells: {},
    ) -> list[Panel]:
        panels = [
            Panel(cells[0].data_title, [t for t in traces(cells) if t.points], levels(cells))
            for cells in self.data_sets
        ]
        return [panel for panel in panels if panel.traces]

    def _has_rivals(self, key: str, ignoring: Callable[[Series], bool] = lambda s: False) -> bool:
        """Whether the lines along `key` are of more than one model or setting."""
        names = {
            self._name(series[0], key)
            for cells in self.data_sets
            for series in _main_series(key, cells)
            if not ignoring(series) and (key == "epsilon" or len(series) > 1)
        }
        return len(names) > 1

    def _name(self, cell: Cell, but: str = "") -> str:
        """The cell's name in a legend, without the setting that the axis shows."""
        keys = ["model"] if self.has_models or cell.epsilon is None else []
        keys += cell.model_keys
        keys += ["epsilon"] if self.has_epsilons and cell.epsilon is not None else []
        return titles(cell.labels(key for key in keys if key != but)) or cell.model


def _main_series(key: str, cells: list[Cell]) -> list[Series]:
    """The series along `key`, less lone cells of a model that is swept along it elsewhere."""
    every = series_along(key, cells)
    swept = {series[0].model for series in every if len(series) > 1}
    return [series for series in every if len(series) > 1 or series[0].model not in swept]


def _has_split_bound(series: Series) -> bool:
    return any(headline_bound(cell) == "bound_split" for cell in series)


def _x(cell: Cell, key: str) -> float:
    return float(cell.settings[key])


def _points(
    series: Series, metric: str, key: str = "epsilon", show_runs: bool = True
) -> list[Point]:
    return [
        Point(_x(cell, key), statistics.mean(runs), runs if show_runs else [])
        for cell in series
        if (runs := cell.values(metric))
    ]


def _bound_points(series: Series, bound: str, key: str) -> list[Point]:
    return [
        Point(_x(cell, key), statistics.mean(runs), hollow=not is_strict(cell, bound))
        for cell in series
        if (runs := cell.values(bound))
    ]


def _details(cell: Cell, name: str) -> list[Any]:
    return [record.details[name] for record in cell.records.values() if record.details.get(name)]


def _few(cells: list[Cell], detail: str) -> list[Cell]:
    """The cells that have this detail; of too many, one sweep over ε, or each model at one ε."""
    having = [cell for cell in cells if _details(cell, detail)]
    if len(having) <= MOST_CURVES:
        return having
    sweeps = [series for series in series_along("epsilon", having) if len(series) > 1]
    if len(sweeps) == 1:
        return sweeps[0]
    counts = Counter(cell.epsilon for cell in having if cell.epsilon is not None)
    chosen = max(counts, key=lambda e: (counts[e], e < math.inf, e), default=None)
    return [cell for cell in having if cell.epsilon == chosen]


def _mean_curve(cell: Cell, metric: str) -> list[Point]:
    runs = [
        dict(zip(curve["epoch"], curve.get(metric, []), strict=False))
        for curve in _details(cell, "curve")
    ]
    epochs = sorted(set.intersection(*map(set, runs)))
    return [Point(epoch, statistics.fmean(run[epoch] for run in runs)) for epoch in epochs]
