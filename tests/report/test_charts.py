import math
import statistics

import matplotlib
import pytest

from moebench.report.cells import cells_of
from moebench.report.figures.charts import charts_of
from moebench.report.figures.drawing import render
from moebench.report.write import FIGURES
from tests.report import synthetic
from tests.report.synthetic import plausible, results_of, settings


def charts(results):
    return {chart.name: chart for chart in charts_of(cells_of(results))}


def traces(chart):
    return {trace.label: trace for trace in chart.panels[0].traces if trace.kind != "dashed"}


def test_the_loss_chart_has_means_single_runs_and_baselines():
    results = results_of(
        (settings(epsilon="inf"), [0.25, 0.75]),
        (settings(epsilon=2.0), [0.5, "NaN"]),
        (settings(model="logistic", epsilon=None), [0.125, 0.375]),
    )
    [chart, _] = charts(results).values()
    points = [(point.x, point.y, point.runs) for point in traces(chart)["test"].points]
    assert points == [(math.inf, 0.5, [0.25, 0.75]), (2, 0.5, [0.5])]
    assert [point.y for point in traces(chart)["train"].points] == [0.25, 0.25]
    assert chart.panels[0].levels == {"logistic, test": 0.25}
    assert "0-1 error" in chart.caption


def test_each_arm_of_the_bounds_experiment_has_its_own_axis():
    made = charts(synthetic.bounds_experiment(["heart"]))
    by_epsilon, by_size = traces(made["certificates_epsilon"]), traces(made["certificates_experts"])
    assert [point.x for point in by_epsilon["Envelope"].points] == [0.5, 2, 4, 5, 10]
    assert [point.x for point in by_size["Envelope"].points] == [1, 10, 100, 1000]
    assert by_size["Envelope"].points[2].y == by_epsilon["Envelope"].points[1].y
    assert made["certificates_experts"].x_label == "number of experts (ε = 2)"
    hollow = {label for label, trace in by_epsilon.items() if trace.points[0].hollow}
    assert "Envelope" in hollow
    assert not hollow & {"Holdout", "certified: split bound"}


def test_curves_are_averaged_over_the_epochs_that_all_runs_reached():
    results = plausible([settings()], runs=2)
    curves = [record.details["curve"] for record in results.records.values()]
    for values in curves[0].values():
        del values[2:]
    points = traces(charts(results)["learning_curves"])["paper"].points
    assert [point.x for point in points] == [1, 3]
    assert points[1].y == pytest.approx(statistics.mean(c["test_loss"][1] for c in curves))


def test_every_chart_is_one_that_a_later_report_can_remove():
    names = {*charts(synthetic.gates_experiment()), *charts(synthetic.bounds_experiment())}
    assert names == set(FIGURES)


def test_drawing_depends_on_no_global_setting_and_changes_none():
    chart = charts(plausible([settings()], runs=2))["loss"]
    png, pdf = render(chart)
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True}):
        assert render(chart) == (png, pdf)
        assert matplotlib.rcParams["font.size"] == 30
    assert png.startswith(b"\x89PNG")
    assert pdf.startswith(b"%PDF")
    assert b"/Type3" not in pdf
