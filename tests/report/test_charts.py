import math
import statistics

import matplotlib
import pytest

from moebench.report.figures.charts import charts_of
from moebench.report.figures.drawing import render
from moebench.report.write import FIGURES, report_files
from tests.report import synthetic
from tests.report.synthetic import analysis_of, plausible, results_of, settings


def charts(results):
    return {chart.name: chart for chart in charts_of(analysis_of(results))}


def traces(chart):
    return {trace.label: trace for trace in chart.panels[0].traces if trace.kind != "dashed"}


def test_the_loss_chart_has_means_single_runs_and_baselines():
    results = results_of(
        (settings(epsilon="inf"), [0.25, 0.75]),
        (settings(epsilon=2.0), [0.5, "NaN"]),
        (settings(model="logistic", epsilon=None), [0.125, 0.375]),
    )
    chart = charts(results)["loss"]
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
    assert made["certificates_experts"].x_label == "experts (ε = 2)"
    hollow = {label for label, trace in by_epsilon.items() if trace.points[0].hollow}
    assert "Envelope" in hollow
    assert not hollow & {"Holdout", "certified: split bound"}


def test_curves_are_averaged_over_the_epochs_that_all_runs_reached():
    results = plausible([settings()], runs=2)
    curves = [record.details["curve"] for record in results.records.values()]
    for values in curves[0].values():
        del values[3:]
    points = traces(charts(results)["learning_curves"])["paper"].points
    assert [point.x for point in points] == [1, 3, 10]
    assert points[1].y == pytest.approx(statistics.mean(c["test_loss"][1] for c in curves))
    for values in curves[0].values():
        del values[2:]
    assert "learning_curves" not in charts(results)


def test_every_chart_is_one_that_a_later_report_can_remove():
    selected = synthetic.suite(3, runs=2)
    selected.select = ("epsilon",)
    names = set()
    for results in (synthetic.gates_experiment(), synthetic.bounds_experiment(), selected):
        made = charts(results)
        assert {f"figures/{name}.png" for name in made} <= set(report_files(results, draw=True))
        names |= made.keys()
    assert names | {"expert_plane"} == {*FIGURES, "loss_by_model_gate", "loss_by_model_experts"}


def test_a_sweep_is_drawn_against_what_it_swept():
    cells = [settings(train__lr=rate) for rate in (1.0, 0.01, 0.1)]
    results = plausible([*cells, settings(model="logistic", epsilon=None)], runs=2)
    made = charts(results)
    assert made["loss"].x_label == "learning rate"
    losses = [record.metrics["test_loss"] for record in results.records.values()]
    points = traces(made["loss"])["test"].points
    assert [(p.x, p.runs) for p in points] == [
        (0.01, losses[2:4]),
        (0.1, losses[4:6]),
        (1, losses[:2]),
    ]
    assert list(made["loss"].panels[0].levels) == ["logistic, test"]
    assert made["certificates"].x_label == "learning rate (ε = 2)"
    assert "epsilon" not in {getattr(chart, "x_axis", "") for chart in made.values()}


def test_none_is_a_value_and_names_are_not_joined_by_a_line():
    cells = [settings(model="forest", epsilon=None, model__estimator__depth=d) for d in (3, None)]
    chart = charts(plausible(cells, runs=2))["loss"]
    assert (chart.names, traces(chart)["test"].kind) == (["none", "3"], "dots")


def test_a_sweep_over_the_split_has_a_panel_a_data_set():
    cells = [settings("ads"), *(settings(test_size=size) for size in (0.2, 0.5))]
    chart = charts(plausible(cells, runs=2))["loss"]
    assert chart.x_label == "share of test rows"
    assert [panel.title for panel in chart.panels] == ["Ads", "Heart"]


def test_models_without_a_sweep_are_listed_with_no_epsilon_axis():
    made = charts(plausible([settings(), settings(model="mlp", epsilon=None)], runs=2))
    assert (made["loss"].x_axis, made["loss"].names) == ("rows", ["paper", "mlp"])
    assert "epsilon" not in {getattr(chart, "x_axis", "") for chart in made.values()}


def test_majority_does_not_squeeze_the_others_together():
    def names(loss):
        models = {"logistic": [0.10, 0.12], "mlp": [0.11, 0.13], "majority": [loss, loss]}
        cells = [(settings(model=model, epsilon=None), runs) for model, runs in models.items()]
        chart = charts(results_of(*cells))["loss"]
        return chart.names, "left out" in chart.caption

    assert names(0.14) == (["logistic", "mlp", "majority"], False)
    assert names(0.4) == (["logistic", "mlp"], True)


def test_vacuous_bounds_are_named_and_not_drawn():
    chart = charts(plausible([settings(epsilon=e) for e in (5.0, 10.0)]))["certificates_epsilon"]
    assert set(traces(chart)) == {"Envelope", "Holdout", "test loss"}
    assert "vacuous in every run: Catoni (Thm 3.3), Seeger (Thm 3.4), Rade" in chart.caption


def test_a_models_certificate_is_the_one_that_the_terminal_shows():
    chart = charts(synthetic.suite(1, runs=2))["certificates"]
    assert set(traces(chart)) == {"validation bound", "test loss"}
    assert {"tuned, ε = 2", "logistic"} < set(chart.names)


def test_what_the_experts_do_is_one_runs_own_and_may_have_gaps():
    results = plausible([settings(epsilon=e) for e in (2.0, "inf")], runs=2)
    results.records[results.entries[2].run_id].details["routing"] = {
        "shares": [[0.75, 0.25], [None, None]],
        "loss_routed": [0.1, None],
        "loss_elsewhere": None,
    }
    made = charts(results)
    assert made["expert_routing"].panels[0].title == "Heart: No LDP, seed 0"

    def bars(name):
        return {label: [(p.x, p.y) for p in t.points] for label, t in traces(made[name]).items()}

    shares = {"negative class": [0.75, 0.25], "positive class": [None, None]}
    assert made["expert_routing"].panels[0].shares == shares
    assert render(made["expert_routing"])[0].startswith(b"\x89PNG")
    assert bars("expert_losses") == {"on the rows that it gets": [(0, 0.1)]}


def test_drawing_depends_on_no_global_setting_and_changes_none():
    chart = charts(plausible([settings()], runs=2))["loss"]
    png, pdf = render(chart)
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True}):
        assert render(chart) == (png, pdf)
        assert matplotlib.rcParams["font.size"] == 30
    assert png.startswith(b"\x89PNG")
    assert pdf.startswith(b"%PDF")
    assert b"/Type3" not in pdf
