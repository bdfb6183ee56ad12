import io
import math

import numpy as np
import pytest
from rich.console import Console
from scipy import stats

from moebench.bounds._betting import betting_bound
from moebench.core.errors import UserError
from moebench.report.analysis import analyses_of
from moebench.report.figures.charts import charts_of
from moebench.report.figures.fits import fits_figure
from moebench.report.page import page
from moebench.report.table_checks import check_table_options
from moebench.report.tables.routers import routers_table
from moebench.report.tables.terminal import print_summary
from moebench.report.write import report_files, write_report
from moebench.results.folder import Results
from moebench.results.merge import merge
from moebench.settings.table import TableSettings
from tests.report.regressions import LEVELS, add_regression, regression, regressions
from tests.report.synthetic import add_cell, analysis_of, read_csv, settings

MOE = {"model": "moe", "epsilon": None, "model__gate": "softmax", "model__mixing": "average"}


def printed(results):
    stream = io.StringIO()
    print_summary(analyses_of(results), Console(file=stream, width=400, color_system=None))
    return stream.getvalue()


def lines_of(results):
    """Each line of the terminal's table, by its name."""
    return {line[:22].strip(): line[22:].split() for line in printed(results).splitlines()}


def written(results, folder, draw=False):
    write_report(analyses_of(results), folder, draw)
    return folder


def test_the_terminal_names_each_figure_and_speaks_of_no_classes():
    results = regressions(
        (regression(val_size=0.2), [50, 60]),
        (regression(**MOE, val_size=0.2), [40, 40]),
        (regression(model="boosting", epsilon=None, val_size=0.2), [85, 95]),
    )
    lines, text = lines_of(results), printed(results)
    assert lines["test RMSE"] == ["55.000", "40.000", "90.000"]
    assert lines["test RMSE of the mean"] == ["49.500", "40.000", "90.000"]
    assert lines["test NLL"] == [f"{math.log(160):.5f}"]
    assert lines["test 90% coverage"] == ["0.88000"]
    assert "clipped to the range of the run's fitted rows: -100 to 300 on houses." in text
    assert not any(word in text for word in ("0-1", "vacuous", "class"))
    [warning] = analysis_of(results).warnings["houses"]
    assert warning.startswith("boosting does no") and warning.endswith("test RMSE is 80.0.")
    assert "of the mean" not in printed(regressions((regression(**MOE), [40, 41])))


def test_a_given_range_is_named_and_ranges_that_differ_are_not_passed_off_as_one():
    given = regressions((regression(val_size=0.2, dataset__range="[-100,300]"), [50]))
    assert "any target outside it, clipped to dataset.range: -100 to 300" in printed(given)
    fitted = regressions((regression(val_size=0.2), [50, 60]))
    for record, (low, high) in zip(fitted.records.values(), [(1, 500), (2, 700)], strict=True):
        record.metrics.update(range_low=1e9 + low, range_high=1e9 + high)
    assert "within 1000000001 to 1000000700 on houses" in printed(fitted)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_a_bound_is_vacuous_at_the_width_of_the_range_alone(unit, tmp_path):
    cells = [(regression(epsilon=e), [50, 60], unit) for e in (1.0, 2.0)]
    results = regressions(*cells)
    for record in list(results.records.values())[:3]:
        record.metrics["bound_holdout"] = 300 * unit - -100 * unit
    *_, row = read_csv(written(results, tmp_path) / "bounds.csv")
    assert row["epsilon=1"] == "vacuous"
    assert float(row["epsilon=2"]) == pytest.approx((400 + 120) / 2 * unit, rel=1e-4)
    assert "the bound is the width of the range" in (tmp_path / "bounds.tex").read_text()


@pytest.mark.parametrize(
    ("unit", "text", "latex", "bound"),
    [
        (1, "51.2 ± 1.4", r"51.2{\scriptsize$\pm$1.4}", "102.5"),
        (1e-4, "0.00512 ± 0.00014", r"0.00512{\scriptsize$\pm$0.00014}", "0.01025"),
        (1e3, "51210 ± 1414", r"51210{\scriptsize$\pm$1414}", "102420"),
        (1e-10, "5.12e-9 ± 0.14e-9", r"(5.12{\scriptsize$\pm$0.14})${\times}10^{-9}$", "1.025e-8"),
        (1e11, "5.12e12 ± 0.14e12", r"(5.12{\scriptsize$\pm$0.14})${\times}10^{12}$", "1.025e13"),
    ],
)
def test_numbers_keep_their_digits_at_any_scale_and_bounds_round_up(
    unit, text, latex, bound, tmp_path
):
    results = regressions((regression(), [50.21, 52.21], unit))
    results.table = TableSettings(style="compact")
    assert text in printed(results)
    assert latex in (written(results, tmp_path) / "table.tex").read_text()
    assert read_csv(tmp_path / "bounds.csv")[-1]["tuned"] == bound


def test_an_exact_fit_does_not_stretch_the_other_figures():
    results = regressions((regression(), [50]), (regression(**MOE), [2e-15]))
    assert lines_of(results)["test RMSE"] == ["50.000", "2.0000e-15"]


def test_select_pays_for_the_choice_in_the_validation_bound(tmp_path):
    rates = {0.1: 50, 1.0: 40, 10.0: 60}
    results = regressions(*((regression(val_size=0.2, train__lr=r), [v]) for r, v in rates.items()))
    results.select = ("train.lr",)
    [row] = read_csv(written(results, tmp_path) / "selection.csv")
    direct = 400 * math.sqrt(betting_bound(0.1**2, variance=1e-3, rows=90, delta=0.05 / 3))
    assert row["train.lr"] == "1"
    assert direct <= float(row["bound_validation"]) <= direct * (1 + 1e-9)
    assert float(read_csv(tmp_path / "runs.csv")[1]["bound_validation"]) < 0.95 * direct


def test_fixed_test_rows_give_no_test_since_a_squared_error_has_no_ceiling():
    cells = [(regression(epsilon=e, test_seed=0), [r, r + 0.1], 1e-3) for e, r in ((1, 70), (5, 9))]
    [[difference]] = analysis_of(regressions(*cells)).pairs
    assert difference.verdict == "untested"


def ranked(ratios, units):
    cells = []
    for number, (ratio, unit) in enumerate(zip(ratios, units, strict=True)):
        cells.append((regression(f"table{number}"), [50], unit))
        cells.append((regression(f"table{number}", **MOE), [50 * ratio], unit))
    return regressions(*cells)


def test_wilcoxons_test_and_the_routers_means_go_by_ratios():
    ratios = [0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 1.01, 1.02]
    analysis = analysis_of(ranked(ratios, [1e-12, 1e-9, 1e-3, 1, 1, 1, 1e9, 1e12]))
    _, other = analysis.ranking.standings
    assert (other.wins, other.ties, other.losses) == (2, 0, 6)
    assert other.p_value == pytest.approx(stats.wilcoxon(np.log(ratios)).pvalue)
    table = routers_table(analysis)
    moe = {
        c.title: v.text for c, v in zip(table.columns, table.blocks[0].lines[0].values, strict=True)
    }
    assert moe["relative, RMSE"] == f"{stats.gmean(ratios) * 50 / 80:.3f}"
    assert moe["relative, NLL"] == f"{math.log(4 * stats.gmean(ratios) * 50 / 80):.3f}"


def test_of_two_targets_in_one_file_the_larger_does_not_decide_the_rank():
    results = ranked([0.5, 0.5], [1, 1])
    for target, unit, rmse in (("small", 1, 10), ("large", 1e6, 51)):
        add_regression(results, regression(dataset__target=target), [50], unit)
        add_regression(results, regression(**MOE, dataset__target=target), [rmse], unit)
    best, _ = analysis_of(results).ranking.standings
    assert (best.contender.cells[0].model, best.mean_rank) == ("moe", 1)


def mixed():
    """`tuned` wins on classes and loses on regressions."""
    results = ranked([0.5] * 3, [1e-3, 1, 1e6])
    for name in "abc":
        add_cell(results, settings(name, "tuned", 2.0), [0.1])
        add_cell(results, settings(name, **MOE), [0.2])
    return results


def test_each_task_has_its_own_ranks_tables_and_part_of_the_page(tmp_path):
    results = mixed()
    ranks = read_csv(written(results, tmp_path) / "ranks.csv")
    assert [(r["problem"], r["model"], r["mean_rank"], r["data_sets"]) for r in ranks] == [
        ("classification", "tuned", "1.0", "3"),
        ("classification", "moe", "2.0", "3"),
        ("regression", "moe", "1.0", "3"),
        ("regression", "tuned", "2.0", "3"),
    ]
    assert len({row["dataset"] for row in read_csv(tmp_path / "table.csv")}) == 6
    for name in ("table", "routers"):
        assert "RMSE" not in (tmp_path / f"{name}.tex").read_text()
        assert "0-1" not in (tmp_path / f"{name}_regression.tex").read_text()
    names = {path.name for path in tmp_path.glob("[!.]*")}
    assert names <= set(report_files(results, draw=False))
    html = page({analysis: [] for analysis in analyses_of(results)}).decode()
    assert html.index("By test loss on 3") < html.index('id="best_regression"')
    assert html.index('id="best_regression"') < html.index("By test RMSE on 3")

    written(regressions((regression(), [50])), tmp_path)
    assert not list(tmp_path.glob("*_regression*"))


def test_a_presets_values_for_each_task_are_not_taken_for_a_sweep():
    results = regressions((regression(train__lr=0.01), [50]))
    add_cell(results, settings("houses", "tuned", train__lr=0.3), [0.1], data_id="classes")
    assert [each.cells[0].model_keys for each in analyses_of(results)] == [[], []]


def test_data_that_could_not_be_had_is_not_taken_for_classes():
    lacking = add_cell(Results([]), settings("houses", "tuned"), ["No file."], data_id="")
    add_cell(lacking, settings("other", "tuned"), ["No file."], data_id="")
    analysis = analysis_of(merge([lacking, regressions((regression(train__lr=0.01), [50]))]))
    assert [(c.dataset, len(c.records)) for c in analysis.cells] == [("houses", 1), ("other", 0)]


def test_a_tables_metric_must_be_one_of_the_task():
    results = regressions((regression(**MOE), [50]))
    results.table = TableSettings(metric="nll")
    check_table_options(results.table, [regression()])
    assert (analysis_of(results).metric.title, analysis_of(results).metric.better) == (
        "test NLL",
        "lower",
    )
    for metric, cell, reason in [
        ("nll", settings(), "no metric of these runs"),
        ("squared_loss", regression(), "no metric of these runs"),
        ("bound_seeger", regression(), "needs a target of classes"),
        ("coverage", regression(), "no known direction"),
    ]:
        with pytest.raises(UserError, match=reason):
            check_table_options(TableSettings(metric=metric), [cell])


def test_the_figures_show_the_records():
    results = regressions(
        *((regression(epsilon=e, val_size=0.2), [r, r + 2]) for e, r in ((1.0, 110), (2.0, 50))),
        (regression(**MOE, val_size=0.2), [40, 41]),
    )
    charts = {chart.name: chart for chart in charts_of(analysis_of(results))}
    details = results.records[results.entries[2].run_id].details  # ε = 2 has the first panel

    def points(name, trace=0):
        return [(point.x, point.y) for point in charts[name].panels[0].traces[trace].points]

    assert points("predicted") == list(zip(*details["predicted"].values(), strict=True))
    assert points("calibration") == [(p, pytest.approx((p + p**1.1) / 2)) for p in LEVELS]
    assert charts["expert_routing"].panels[0].shares["highest quarter"] == [0.2, 0.8]
    assert points("certificates_epsilon", -1) == [(1, 0.95 * 111), (2, pytest.approx(0.95 * 51))]
    assert charts["certificates_epsilon"].panels[0].levels == {"vacuous": 400}
    assert {charts[name].y_label for name in ("loss", "learning_curves")} == {"RMSE"}

    above, below, *_ = fits_figure(charts["expert_lines"]).axes
    assert list(below.lines[0].get_ydata()) == details["lines"]["weights"][0]
    opacity = above.collections[0].get_colors()[:, 3]
    assert opacity[0] > 0.99 and opacity[-1] < 0.1


@pytest.mark.parametrize(
    ("keys", "count", "note"),
    [
        ({"model__gate": "ranked", "model__networks": "auto"}, 64, "the 2 heaviest of 64 experts"),
        (MOE | {"model__networks": "auto"}, 12, "2 of 12 experts: the first network's heaviest"),
        (MOE, 2, ""),
    ],
)
def test_the_lines_say_whose_they_are_unless_they_are_all(keys, count, note):
    results = regressions((regression(**keys), [50]))
    for record in results.records.values():
        record.details["expert_weights"] = [1 / count] * count
    (lines,) = (chart for chart in charts_of(analysis_of(results)) if chart.name == "expert_lines")
    assert fits_figure(lines).axes[1].get_title("left") == note


@pytest.mark.heavy
def test_a_mixed_sweep_draws_each_task_apart_and_users_text_stays_text(tmp_path):
    results = mixed()
    for record in results.records.values():
        record.details["target"] = "<b>$x^$ 数"
    drawn = {path.name for path in written(results, tmp_path, draw=True).glob("figures/*.pdf")}
    assert {"loss.pdf", "loss_regression.pdf", "expert_lines_regression.pdf"} <= drawn
    assert {f"figures/{name}" for name in drawn} <= set(report_files(results, draw=True))
    assert "<b>$" not in (tmp_path / "report.html").read_text("utf-8")


def test_every_gate_reads_networks_so_they_are_a_key_of_their_own():
    cells = [
        (regression(model__gate=gate, model__networks=count, val_size=0.2), [50 + count, 52])
        for gate in ("box", "response")
        for count in (1, 4)
    ]
    results = regressions(*cells)
    assert len(analysis_of(results).pairs[0]) == 4  # the sides of the square, and no diagonal
    results.select = ("model.gate",)
    chosen = analysis_of(results).cells
    assert [(c.settings["model.networks"], len(c.candidates)) for c in chosen] == [(1, 2), (4, 2)]
