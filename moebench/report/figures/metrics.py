"""The charts of the table's metric: against what was swept, by model, and across data sets."""

import statistics
from dataclasses import replace

from moebench.report.analysis import Analysis
from moebench.report.cells import CellRuns, grouped, with_one_softmax
from moebench.report.figures.panels import Axis, Panels, dots, main_series
from moebench.report.figures.plot import Chart, Diagram, Point, Trace, loss_chart_name
from moebench.report.metric import TableMetric
from moebench.report.notes import loss_note
from moebench.report.selection import is_selected
from moebench.report.statistics.differences import Difference, differences_from_no_ldp
from moebench.report.statistics.ranks import Ranking
from moebench.report.words import label_words, metric_words

_MOST_LEVELS = 8  # beyond which horizontal lines cannot be told apart
_FAR = 1  # in ranges of the others' runs: from where `majority` would squeeze them together


def metric_charts(cells: list[CellRuns], metric: TableMetric) -> list[Chart]:
    data_sets = grouped(cells, lambda cell: cell.data_title)
    far = {cell for some in data_sets for cell in _far_majority(some, metric)}
    charts = _metric_charts(Panels([cell for cell in cells if cell not in far]), metric)
    note = " majority is left out where it is far worse than all the others." * bool(far)
    return [replace(chart, caption=chart.caption + note) for chart in charts]


def _far_majority(cells: list[CellRuns], metric: TableMetric) -> list[CellRuns]:
    measured = [cell for cell in cells if cell.values(metric.column)]
    others = [cell for cell in measured if cell.model != "majority"]
    if len(others) < 2:
        return []
    runs = [metric.as_loss(value) for cell in others for value in cell.values(metric.column)]
    limit = max(runs) + _FAR * (max(runs) - min(runs))
    return [cell for cell in measured if metric.mean_loss(cell) > limit]


def _metric_charts(panels: Panels, metric: TableMetric) -> list[Chart]:
    """`loss` is against the first swept key; where none was swept, it compares the models."""
    axes = panels.swept_axes()
    if not axes:
        return [_by_model(panels, "loss", metric)]
    charts = [_by_model(panels, "models", metric)] * (len({c.method for c in panels.cells}) > 1)
    for axis in axes:
        name = "loss" if axis is axes[0] else loss_chart_name(axis.key)
        train = metric.on_training_rows
        names = {panels.name(s[-1], axis.key) for s in main_series(axis.key, panels.cells)}
        # Train and test share a chart unless the colours must tell models apart.
        if train and len(names) == 1:
            charts.append(_along(panels, axis, name, [metric, train]))
            continue
        charts.append(_along(panels, axis, name, [metric]))
        if train and axis is axes[0]:
            charts.append(_along(panels, axis, "loss_train", [train]))
    return charts


def selection_charts(analysis: Analysis) -> list[Chart]:
    """What `select` saw: the candidates' validation loss, against the first key that it chose."""
    choosing = [cell for cell in analysis.cells if len(cell.candidates) > 1]
    panels = Panels(
        with_one_softmax(
            [each for cell in choosing for a in cell.aliases or [cell] for each in a.candidates]
        )
    )
    axes = [
        a
        for a in panels.swept_axes()
        if is_selected(a.key, analysis.results.select, analysis.is_regression)
    ]
    charts = [
        _along(panels, axis, "selection", [analysis.metric.of("val_loss")]) for axis in axes[:1]
    ]
    return [
        replace(c, caption=f"The candidates that select chose from. {c.caption}") for c in charts
    ]


def differences(panels: Panels, metric: TableMetric) -> Chart:
    def point(each: Difference) -> Point:
        interval = each.test.interval if each.test else None
        epsilon = float(each.cell.settings["epsilon"])
        return Point(epsilon, each.mean, [], interval, hollow=each.winner is None)

    def traces(cells: list[CellRuns]) -> list[Trace]:
        return [
            Trace(panels.name(family[0].cell, "epsilon"), list(map(point, family)), "dots")
            for family in differences_from_no_ldp(cells, metric)
        ]

    caption = (
        f"The change in {metric_words(metric)} from No LDP, on the same splits, with 95% "
        f"confidence intervals. {'Below' if metric.better == 'lower' else 'Above'} zero, LDP "
        "helps. A filled marker is significant after Holm's correction."
    )
    drawn = panels.of(traces, lambda cells: {"No LDP": 0.0})
    chart = Chart("differences", caption, "ε", f"change in {metric_words(metric)}", drawn)
    return replace(chart, y_may_be_log=False, hollow_means="no clear difference")


def rank_diagram(ranking: Ranking) -> Diagram:
    caption = (
        f"Mean ranks by {metric_words(ranking.metric)} on {ranking.data_sets} data sets. A bar "
        "joins those that the tests do not tell apart (Wilcoxon's signed-rank tests"
        f"{' on ratios' * ranking.is_relative} with Holm's correction "
        f"over all pairs, at 5%{', after that of Friedman' if ranking.friedman else ''})."
    )
    ranks = [(label_words(each.contender.labels), each.mean_rank) for each in ranking.standings]
    return Diagram("ranks", caption, ranks, ranking.cliques)


def _by_model(panels: Panels, name: str, metric: TableMetric) -> Chart:
    caption = f"Mean {metric_words(metric)} of each model; {metric.better} is better. "
    caption += _remarks(panels, metric)
    return panels.in_rows(
        name, caption, metric_words(metric), lambda r: [dots("mean", r, metric.column)]
    )


def _along(panels: Panels, axis: Axis, name: str, metrics: list[TableMetric]) -> Chart:
    first, is_both = metrics[0], len(metrics) > 1

    def traces(cells: list[CellRuns]) -> list[Trace]:
        return [
            axis.line(m.side if is_both else panels.name(series[-1], axis.key), series, m.column)
            for series in main_series(axis.key, cells)
            for m in metrics
        ]

    def others(cells: list[CellRuns]) -> dict[str, float]:
        on_the_axis = {cell.method for series in main_series(axis.key, cells) for cell in series}
        levels = {
            panels.name(cell) + ", test" * is_both: statistics.mean(values)
            for cell in cells
            if cell.method not in on_the_axis and (values := cell.values(first.column))
        }
        return levels if len(levels) <= _MOST_LEVELS else {}

    drawn = panels.of(traces, others, along=axis.key)
    what = metric_words(first).partition(" ")[2] if is_both else metric_words(first)
    caption = f"Mean {'test and train ' * is_both}{what} against {axis.title}; "
    caption += f"{first.better} is better. {_remarks(panels, first)}"
    if any(panel.levels for panel in drawn):
        caption += " The other models are horizontal lines."
    return axis.chart(name, caption, what, drawn)


def _remarks(panels: Panels, metric: TableMetric) -> str:
    is_loss = metric.column in ("test_loss", "train_loss")
    return f"Each small dot is a run. {loss_note(panels.cells) * is_loss}".strip()
