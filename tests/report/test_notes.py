"""Undefined metrics, ignored repeats and a search's shared test rows, in every output."""

import html

import numpy as np
import pytest
from rich.console import Console
from scipy import stats

from moebench.report.tables.terminal import print_summary
from moebench.report.write import write_report
from moebench.results.folder import Results
from moebench.settings.table import TableSettings
from tests.report.synthetic import add_cell, analysis_of, read_csv, results_of, settings


def outputs(results, folder, draw):
    analysis, console = analysis_of(results), Console(record=True, width=400)
    print_summary([analysis], console)
    write_report([analysis], folder, draw)
    texts = {path.name: html.unescape(path.read_text()) for path in folder.glob("[!.]*.*")}
    return texts | {"terminal": console.export_text()}


def with_f1(scores, **options):
    """`scores` has each run's F1, or None, by data set, model and ε."""
    results = Results([], table=TableSettings(metric="f1", **options))
    for cell, values in scores.items():
        add_cell(results, settings(*cell, metrics=["f1"]), [0.1] * len(values), train_f1=1.0)
        for entry, value in zip(results.entries[-len(values) :], values, strict=True):
            record = results.records[entry.run_id]
            record.details["metrics"] = ["f1"]
            record.metrics.update({} if value is None else {"test_f1": value})
    return results


def test_undefined_runs_are_left_out_and_counted(tmp_path):
    first, second = [0.9, None, 0.8, 0.7, 0.9], [0.5, None, None, 0.6, 0.4]
    results = with_f1({("heart", "tuned", 2.0): first, ("heart", "mlp", None): second})
    texts = outputs(results, tmp_path, draw=True)
    for name in ("terminal", "report.html", "table.csv", "table.tex"):
        assert "is undefined in 3 of 10 runs" in texts[name], name
    assert "1 of tuned on Heart; 2 of mlp on Heart" in texts["terminal"]
    rows = read_csv(tmp_path / "summary.csv")
    assert [float(row["test_f1_mean"]) for row in rows] == pytest.approx([0.825, 0.5])
    assert "in 1 of 5 runs" in rows[0]["note"] and "in 2 of 5 runs" in rows[1]["note"]
    (pair,) = read_csv(tmp_path / "pairs.csv")
    t = stats.ttest_rel([0.9, 0.7, 0.9], [0.5, 0.6, 0.4]).statistic / np.sqrt(1 + 3 * 75 / 225)
    assert (pair["pairs"], float(pair["t"])) == ("3", pytest.approx(t))


@pytest.mark.parametrize("draw", [False, pytest.param(True, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("style", ["paper", "compact"])
@pytest.mark.parametrize("share", [0.6, 1])
def test_a_report_stands_whatever_runs_lack_its_metric(tmp_path, style, share, draw):
    random = np.random.default_rng(0)
    models = [("tuned", "inf"), ("tuned", 2.0), ("mlp", None), ("majority", None)]
    scores = {
        (name, *model): [None if random.random() < share else random.random() for _ in range(2)]
        for name in "abcd"
        for model in models
    }
    lacking = sum(values.count(None) for values in scores.values())
    texts = outputs(with_f1(scores, style=style), tmp_path, draw)
    for name in ("terminal", "table.csv", *["report.html"] * draw):
        assert f"test_f1 is undefined in {lacking} of 32 runs" in texts[name]


def test_every_table_says_where_repeats_were_ignored(tmp_path):
    cells = [(settings(name, protocol="paper"), [0.1, 0.2]) for name in ("ads", "heart")]
    results = results_of(*cells)
    plain = outputs(results, tmp_path / "plain", draw=False)
    assert "repeats" not in "".join(plain.values())
    assert "note" not in read_csv(tmp_path / "plain/table.csv")[0]
    for entry in results.entries[:2]:
        results.records[entry.run_id].details["repeats_ignored"] = 860
    texts = outputs(results, tmp_path / "out", draw=True)
    names = ["terminal", "report.html", "summary.csv", "comparison.csv", "comparison.md"]
    for name in [*names, "table.csv", "table.tex", "bounds.csv", "bounds.tex"]:
        assert "dataset.repeats=ignore" in texts[name] and "860" in texts[name], name
    for name in ("summary.csv", "table.csv"):
        assert {row["dataset"] for row in read_csv(tmp_path / "out" / name) if row["note"]} == {
            "ads"
        }


def test_a_searchs_shared_test_rows_are_tested_as_a_test_file_is():
    def analysis(first, second):
        runs = [(first, "inf", [0.1, 0.11, 0.12]), (second, 2.0, [0.15, 0.161, 0.169])]
        cells = [(settings("heart", f"m{e}", e, **keys), losses) for keys, e, losses in runs]
        return analysis_of(results_of(*cells))

    searched, from_file = {"test_seed": 0, "search": "optuna"}, {"dataset__test_path": "t.csv"}
    [[found]], [[expected]] = analysis(searched, searched).pairs, analysis(*[from_file] * 2).pairs
    assert found.test == expected.test and found.verdict == "no clear difference"
    assert analysis({}, {}).pairs[0][0].winner.epsilon == np.inf
    assert not analysis(searched, {}).pairs
    assert not analysis(searched, searched | {"test_seed": 1}).pairs
    assert found.cell.values("bounds_strict") == found.cell.values("rows_independent") == [0] * 3


@pytest.mark.parametrize(
    ("columns", "epsilons", "is_noted"),
    [("model", [2.0], True), ("epsilon", [2.0], False), ("model", [2.0, 5.0], False)],
)
def test_an_epsilon_that_no_label_shows_is_noted(tmp_path, columns, epsilons, is_noted):
    results = Results([], table=TableSettings(columns=columns))
    for model, epsilon in [("mlp", None), *(("tuned", epsilon) for epsilon in epsilons)]:
        add_cell(results, settings("heart", model, epsilon), [0.1, 0.2])
    texts = outputs(results, tmp_path, draw=False)
    assert ("ε = 2 for tuned." in texts["terminal"]) == is_noted
    assert ("2 for tuned." in texts["table.tex"]) == is_noted
