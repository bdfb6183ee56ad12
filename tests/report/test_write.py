import random
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

from moebench.report.analysis import analyses_of
from moebench.report.tables.sheets import METRICS
from moebench.report.write import write_report
from moebench.results.folder import Results
from moebench.results.ownership import write_ours
from tests.report import synthetic
from tests.report.synthetic import add_cell, plausible, read_csv, results_of, settings

ALWAYS = {
    "runs.csv",
    "failures.csv",
    "summary.csv",
    "differences.csv",
    "experts.csv",
    "curves.csv",
    "table.csv",
    "table.tex",
    "bounds.csv",
    "bounds.tex",
}


def contents(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_the_summary_is_what_pandas_makes_of_the_runs(tmp_path):
    results = synthetic.gates_experiment()
    write_report(analyses_of(results), tmp_path, draw=False)
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert list(runs.columns[: 6 + len(METRICS)]) == [
        *("run_id", "dataset", "model", "epsilon", "seed", "engine"),
        *METRICS,
    ]
    exact = {run_id: record.metrics["test_loss"] for run_id, record in results.records.items()}
    assert {r["run_id"]: float(r["test_loss"]) for r in read_csv(tmp_path / "runs.csv")} == exact

    keys = ["dataset", "model", "epsilon", "model.gate"]
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert list(summary.columns[:6]) == [*keys, "runs", "train_loss_mean"]
    once = runs.drop_duplicates([*keys, "seed"])  # three gates ran the same softmax
    expected = once.groupby(keys, dropna=False).test_loss.agg(["mean", "std"]).reset_index()
    joined = summary.merge(expected, on=keys)
    assert len(joined) == len(summary) == 50
    assert list(joined.test_loss_mean) == pytest.approx(list(joined["mean"]))
    assert list(joined.test_loss_std) == pytest.approx(list(joined["std"]))


def test_the_table_marks_gaps_and_partial_cells(tmp_path):
    results = results_of(
        (settings(epsilon="inf"), [0.1, 0.3, "Loss is NaN."]),
        (settings(epsilon=2.0), ["Loss is NaN."] * 3),
    )
    write_report(analyses_of(results), tmp_path, draw=False)
    assert (tmp_path / "table.csv").read_text("utf-8").splitlines() == [
        "dataset,risk,No LDP,epsilon=2,note",
        "heart,R_S,0.10000,failed,No LDP: 2 of 3 runs.",
        "heart,±,0.07071,,",
        "heart,R_T,0.20000,failed,No LDP: 2 of 3 runs.",
        "heart,±,0.14142,,",
    ]
    assert r"0.20000\rlap{$^\ddagger$} & failed" in (tmp_path / "table.tex").read_text()
    failures = [(row["epsilon"], row["seed"]) for row in read_csv(tmp_path / "failures.csv")]
    assert failures == [("inf", "2"), ("2", "0"), ("2", "1"), ("2", "2")]


def test_overlapping_seeds_count_once(tmp_path):
    results = results_of((settings(), [0.1, 0.2]))
    add_cell(results, settings(), [0.2, 0.6], first_seed=1)
    write_report(analyses_of(results), tmp_path, draw=False)
    [row] = read_csv(tmp_path / "summary.csv")
    assert (row["runs"], float(row["test_loss_mean"])) == ("3", pytest.approx(0.3))


def test_bounds_are_rounded_up_and_marked(tmp_path):
    bounds = {"bound_envelope": 0.300001, "bound_seeger": 1.0, "bound_holdout": 0.2}
    results = add_cell(Results([]), settings(), [0.1, 0.1], bounds_strict=False, **bounds)
    write_report(analyses_of(results), tmp_path, draw=False)
    rows = {r["risk"]: (r["epsilon=2"], r["note"]) for r in read_csv(tmp_path / "bounds.csv")}
    assert rows == {
        "R_T": ("0.10000", ""),
        "bound_seeger": ("vacuous", ""),
        "bound_envelope": ("0.30001", "Not strict: epsilon=2."),
        "bound_holdout": ("0.20000", ""),
    }
    assert r"0.30001\rlap{$^\dagger$}" in (tmp_path / "bounds.tex").read_text()


def test_comparison_with_the_paper(tmp_path):
    losses = [0.03, 0.04, 0.035]
    results = results_of(
        (settings("breast_cancer", protocol="paper"), losses),
        (settings("breast_cancer", epsilon=3.0, protocol="paper"), losses),
        (settings("breast_cancer", epsilon=4.0), losses),
        (settings("heart_label_leak", protocol="paper"), losses),
        (settings("mnist_1v7", protocol="paper"), [0.1]),
    )
    write_report(analyses_of(results), tmp_path, draw=False)
    cancer, leak, single = read_csv(tmp_path / "comparison.csv")[1::2]
    expected = stats.ttest_ind_from_stats(0.035, 0.005, 3, 0.03238, 0.01349, 10, equal_var=False)
    assert (float(cancer["p_value"]), cancer["agrees"]) == (pytest.approx(expected.pvalue), "true")
    assert (leak["published_mean"], leak["agrees"]) == ("0.00026", "false")
    assert "label is among the features" in leak["note"]
    assert single["agrees"] == ""
    files = contents(tmp_path)
    assert b"1 of 2 test losses agree" in files["comparison.md"]
    assert {name for name in files if b"0.03238" in files[name]} == {
        "comparison.csv",
        "comparison.md",
    }


def test_weights_and_what_is_said_of_baselines(tmp_path):
    cells = [settings(), settings(model="aggregate", epsilon=None)]
    results = plausible([*cells, settings(model="logistic", epsilon=None)], runs=2)
    write_report(analyses_of(results), tmp_path, draw=False)
    rows = [row for row in read_csv(tmp_path / "weights.csv") if row["seed"] == "1"]
    expected = results.records[results.entries[3].run_id].details["member_weights"]
    assert {row["member_epsilon"]: float(row["weight"]) for row in rows} == expected
    for name in ("table.csv", "table.tex"):
        assert "For logistic the loss is the 0-1 error" in (tmp_path / name).read_text("utf-8")


def test_no_field_of_any_csv_is_a_formula(tmp_path):
    write_report(analyses_of(synthetic.hostile()), tmp_path, draw=False)
    fields = [f for path in tmp_path.glob("*.csv") for row in read_csv(path) for f in row.values()]
    assert f"'{synthetic.HOSTILE_NAMES[0]}" in fields
    assert not [field for field in fields if field.startswith(("=", "@", "+"))]


def test_the_order_of_the_runs_changes_no_byte(tmp_path):
    results = synthetic.gates_experiment(runs=3)
    write_report(analyses_of(results), tmp_path / "a", draw=False)
    random.Random(0).shuffle(results.entries)
    results.records = dict(reversed(results.records.items()))
    write_report(analyses_of(results), tmp_path / "b", draw=False)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


@pytest.mark.heavy
def test_an_earlier_plans_files_go_and_the_users_stay(tmp_path):
    cells = [settings(protocol="paper"), settings(model="aggregate", epsilon=None)]
    write_report(analyses_of(plausible(cells, runs=2)), tmp_path, draw=True)
    write_ours(tmp_path, {"figures/loss_by_train_lr.png": b"Of a key that was swept before"})
    assert {"report.html", "weights.csv", "pairs.csv"} < contents(tmp_path).keys()
    own = {
        "comparison.md": b"My notes",
        "figures/differences.png": b"My picture",
        "figures/kept.pdf": (tmp_path / "figures/loss.pdf").read_bytes(),
    }
    for name, content in own.items():
        (tmp_path / name).write_bytes(content)
    write_report(analyses_of(plausible([settings()])), tmp_path, draw=False)
    assert {name: data for name, data in contents(tmp_path).items() if name not in ALWAYS} == own


@pytest.mark.parametrize("draw", [False, True])
def test_every_run_failed(tmp_path, draw):
    results = add_cell(Results([]), settings(protocol="paper"), ["No data."] * 2, data_id="")
    write_report(analyses_of(results), tmp_path, draw)
    assert contents(tmp_path).keys() == ALWAYS | ({"report.html"} if draw else set())
    assert read_csv(tmp_path / "runs.csv") == []
    [row] = read_csv(tmp_path / "summary.csv")
    assert (row["runs"], row["failed"], row["test_loss_mean"]) == ("0", "2", "")


def test_without_drawing_nothing_heavy_is_imported(tmp_path):
    script = """
import sys, pathlib
import moebench.report.table_checks, moebench.report.tables.terminal
from moebench.report.analysis import analyses_of
from moebench.report.write import write_report
from tests.report.synthetic import table1
plan = table1(runs=2)
plan.entries[:] = [entry for entry in plan.entries if entry.settings["dataset"] == "heart"]
write_report(analyses_of(plan), pathlib.Path(sys.argv[1]), draw=False)
print(sorted({"torch", "matplotlib", "jinja2", "scipy.stats", "pandas"} & set(sys.modules)))
"""
    command = [sys.executable, "-c", script, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.stdout == "[]\n", done.stderr
