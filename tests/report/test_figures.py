"""What is drawn, read back from Matplotlib's own objects."""

import math

import matplotlib
import numpy as np
import pytest

from moebench.core.errors import UserError
from moebench.report.figures import drawing
from moebench.report.figures.style import OURS, read_style
from moebench.report.page import page
from tests.report.regressions import regression, regressions
from tests.report.synthetic import analysis_of, plausible, results_of, settings
from tests.report.test_charts import charts


def drawn(chart, style=None):
    with matplotlib.style.context(["default", OURS, style or {}]):
        return drawing._figure(chart)


def ticks(axis):
    return {label.get_text(): label.get_position()[0] for label in axis.get_ticklabels()}


@pytest.mark.parametrize("train_loss", [0.0, 1e-12])
def test_a_train_loss_of_zero_leaves_the_axis_to_the_test_loss(train_loss):
    results = results_of((settings(epsilon=1.0), [0.4]), (settings(epsilon=2.0), [0.01]))
    for record in results.records.values():
        record.metrics["train_loss"] = train_loss
    axes = drawn(charts(results)["loss"]).axes[0]
    heights = (axes.transScale + axes.transLimits).transform([(0, 0), (0, 0.01), (0, 0.4)])[:, 1]
    assert 0 < heights[0] < heights[1] < 0.35 and heights[2] > 0.85


@pytest.mark.parametrize(
    ("key", "values", "label", "middle"),
    [
        ("label_noise", (0.0, 0.1, 0.4), "label noise", 0.25),
        ("train__lr", (0.001, 0.01, 1.0), "learning rate", 1 / 3),
        ("train_size", (9, 45, None), "training rows", 0.5),
        ("epsilon", (0.5, 4.0, 8.0), "ε", 0.75),
    ],
)
def test_numbers_are_to_scale_or_to_a_logarithmic_one(key, values, label, middle):
    cells = [(settings(**{key: value}), [0.1]) for value in values]
    axes = drawn(charts(results_of(*cells))["loss"]).axes[0]
    low, between, high = (named := ticks(axes.xaxis)).values()
    assert list(map(float, named)) == [225 if value is None else value for value in values]
    assert (between - low) / (high - low) == pytest.approx(middle)
    assert axes.get_xlabel() == label


@pytest.mark.parametrize(
    "values",
    [[math.inf], [0, math.inf], [0, 1e-3, 0.01, 1], [-1, 2, 300], np.geomspace(2, 2.9, 30)],
)
def test_any_numbers_keep_their_order_inside_the_axis(values):
    axes = matplotlib.figure.Figure().add_subplot()
    place = drawing.number_axis(axes, list(values), 50, is_even=False)
    low, high = axes.get_xlim()
    assert (np.diff([low, *map(place, values), high]) > 0).all()


def test_legends_and_titles_are_in_words():
    cells = [
        settings(epsilon=e, train__lr=r, train_size=50 * n)
        for e in (1.0, 2.0)
        for r in (0.1, 1.0)
        for n in (1, 2)
    ]
    panel = charts(plausible(cells, runs=1))["loss"].panels[0]
    assert (panel.title, panel.traces[0].label) == (
        "Heart, training rows = 50",
        "learning rate = 0.1",
    )


def test_the_heat_map_the_plane_and_the_page_name_what_the_record_has():
    results = plausible([settings(), settings(model="mlp", epsilon=None)], runs=1)
    next(iter(results.records.values())).details.update(
        routing={
            "experts": [7, 3],
            "load": [0.6, 0.4],
            "shares": [[1.0, 0.0], [0.5, 0.5], [0.25, 0.75]],
            "loss_routed": [0.1, 0.2],
            "loss_elsewhere": [0.3, 0.4],
        },
        classes=["cat", "$dog$", "<eel>"],
        coefficients=[{"class": 2, "terms": [[0, None, False, -1.5]], "names": ["<b>age"]}] * 2,
        plane={
            "x": [0, 1],
            "y": [10, 20],
            "features": ["age", "mass"],
            "experts": [3, 7],
            "grid": ["0000", "0000", "1111", "111."],
            "answers": ["aabb"] * 4,
            "data": {"x": [0.1, 0.9], "y": [11, 19], "label": [0, 2]},
        },
    )
    made = charts(results)
    heat = drawn(made["expert_routing"]).axes[0]
    assert list(ticks(heat.xaxis)) == ["7", "3"]
    assert list(ticks(heat.yaxis)) == ["cat", "$dog$", "<eel>", "all rows"]
    assert heat.collections[0].get_array().tolist() == [[100, 0], [50, 50], [25, 75], [60, 40]]
    plane = drawn(made["expert_plane"]).axes[0]
    heights = {text.get_text(): text.get_position()[1] for text in plane.texts}
    assert heights["3"] < 15 < heights["7"] and plane.get_ylabel() == "mass"
    (boundary,) = plane.collections
    assert boundary.get_paths()[0].vertices[:, 0] == pytest.approx(0.5)
    html = page({analysis_of(results): []}).decode()
    assert "<td>7</td><td>60.0%</td>" in html and "−1.5 <i>&lt;b&gt;age</i>" in html
    assert "No curve for mlp: another library" in html


def test_an_axis_says_how_many_experts_it_leaves_out():
    results = regressions((regression(), [50]))
    for record in results.records.values():
        losses = dict.fromkeys(("loss_routed", "loss_elsewhere"), [1.0] * 20)
        record.details["routing"] = losses | {"shares": [[0.05] * 20] * 4}
    made = charts(results)
    assert drawn(made["expert_routing"]).axes[0].get_xlabel() == "the 16 heaviest of 20 experts"
    assert drawn(made["expert_losses"]).axes[0].get_xlabel() == "the 8 heaviest of 20 experts"


def test_the_legend_names_the_solid_curve_and_the_small_dots():
    def legend(name, rmses):
        figure = drawn(charts(regressions((regression(), rmses)))[name])
        return [text.get_text() for text in figure.legends[0].texts]

    assert legend("learning_curves", [50]) == ["tuned", "test RMSE", "train RMSE"]
    assert (legend("loss", [50]), legend("loss", [50, 60])) == (["mean"], ["mean", "a run"])


def test_an_experts_number_keeps_off_the_rows_in_the_plane():
    results = regressions((regression(), [50]))
    plane = {"x": [0, 8], "y": [0, 8], "features": ["a", "b"], "experts": [0]}
    plane |= {"grid": ["0" * 9] * 9, "data": {"x": [4], "y": [4], "label": [1.0]}}
    for record in results.records.values():
        record.details["plane"] = plane
    (number,) = drawn(charts(results)["expert_plane"]).axes[0].texts
    assert math.dist(number.get_position(), (4, 4)) > 2


def test_a_style_file_reaches_the_figure_and_a_bad_one_is_refused(tmp_path, capsys):
    path = tmp_path / "paper.mplstyle"
    path.write_text(
        "font.size: 11\nfigure.figsize: 3.3, 3\ntext.usetex: True\n"
        "axes.prop_cycle: cycler(color=['ff0000', '00ff00'])\n"
    )
    figure = drawn(charts(regressions((regression(), [50])))["predicted"], read_style(path))
    label = figure.axes[0].xaxis.label
    assert (label.get_size(), label.get_usetex()) == (11, False)
    assert "text.usetex" in capsys.readouterr().err
    assert figure.axes[0].lines[0].get_color() == "#ff0000"
    assert figure.get_figwidth() == pytest.approx(3.4 * 3.3 / 4.4)
    for text, cause in [("font.sise: 9", "font.sise"), ("font.size: big", "big"), ("a", "colon")]:
        path.write_text(text)
        with pytest.raises(UserError, match=cause):
            read_style(path)
    with pytest.raises(UserError, match="No such file"):
        read_style(tmp_path / "absent")
