from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from moebench.core.errors import UserError
from moebench.core.strictness import NOT_PAID_FOR
from moebench.report.analysis import analyses_of
from moebench.report.cells import cells_of
from moebench.report.selection import check_select, selection_hint
from moebench.report.write import write_report
from moebench.results.folder import Results
from tests.report.synthetic import (
    add_cell,
    analysis_of,
    plausible,
    read_csv,
    save,
    settings,
    validation,
)


def sweep(errors, key="train.lr", results=None, cell=None, **metrics):
    """For each value, its runs' validation errors. The test rows prefer the opposite order."""
    results = results or Results([])
    results.select += (key,)
    for value, runs in errors.items():
        losses = [each if isinstance(each, str) else 1 - each / 100 for each in runs]
        add_cell(results, (cell or settings()) | {key: value, "val_size": 0.2}, losses, **metrics)
        for entry, count in zip(results.entries[-len(runs) :], runs, strict=True):
            if not entry.failure:
                results.records[entry.run_id].metrics.update(validation(count))
    return results


def written(results, folder, name="selection.csv"):
    write_report(analyses_of(results), folder, draw=False)
    return read_csv(folder / name)


def test_each_seed_takes_its_least_val_loss_and_ties_go_by_the_settings(tmp_path):
    rows = written(sweep({1.0: [10, 30, 20], 0.1: [20, 10, 20]}), tmp_path)
    assert [(r["seed"], r["train.lr"], r["val_loss"], r["test_loss"]) for r in rows] == [
        ("0", "1", "0.1", "0.9"),
        ("1", "0.1", "0.1", "0.9"),
        ("2", "0.1", "0.2", "0.8"),
    ]
    table = {row["risk"]: row["epsilon=2"] for row in read_csv(tmp_path / "table.csv")}
    assert (table["R_T"], table["chosen train.lr"]) == ("0.86667", "0.1 (2), 1 (1)")
    assert [len(read_csv(tmp_path / name)) for name in ("runs.csv", "summary.csv")] == [6, 2]


def test_of_a_component_only_the_arguments_that_differ_are_shown_as_chosen(tmp_path):
    cell = settings() | {"model.network": "tabular", "model.network.ramps": 192}
    results = sweep({0.1: [20], 0.3: [10]}, "model.network.dropout", cell=cell)
    results.select = ("model.network",)
    [row] = written(results, tmp_path)
    assert {key: row[key] for key in row if "network" in key} == {"model.network.dropout": "0.3"}


def test_the_bound_pays_for_every_planned_candidate(tmp_path):
    results = sweep({0.01: [10, "NaN"], 0.1: [12, "NaN"], 1.0: ["NaN", "NaN"]})
    chosen, failed = written(results, tmp_path)
    assert float(chosen["bound_validation"]) == pytest.approx(stats.beta.isf(0.05 / 3, 11, 90))
    assert (chosen["candidates"], chosen["finished"]) == ("3", "2")
    assert (failed["train.lr"], failed["bound_validation"], failed["finished"]) == ("", "", "0")
    [run, _] = read_csv(tmp_path / "runs.csv")
    assert float(run["bound_validation"]) == pytest.approx(stats.beta.isf(0.05, 11, 90))
    assert "Some candidates did not finish" in (tmp_path / "table.csv").read_text("utf-8")


def test_bounds_on_the_training_rows_are_no_longer_strict(tmp_path):
    bounds = {"bound_envelope": 0.5, "bound_holdout": 0.25, "bounds_strict": True}
    results = sweep({0.1: [10], 1.0: [20]}, **bounds)
    rows = {row["risk"]: row for row in written(results, tmp_path, "bounds.csv")}
    assert [name for name in rows if "Not strict" in rows[name]["note"]] == ["bound_envelope"]
    assert rows["bound_holdout"]["epsilon=2"] == "0.25000"
    [record] = analysis_of(results).cells[0].records.values()
    assert record.details["not_strict_because"] == NOT_PAID_FOR
    assert {row["bounds_strict"] for row in read_csv(tmp_path / "runs.csv")} == {"true"}


def test_a_choice_makes_no_doubtful_bound_strict(tmp_path):
    results = sweep({0.1: [10], 1.0: [20]}, cell=settings(search="optuna"))
    assert written(results, tmp_path)[0]["rows_independent"] == "false"
    assert "Not strict" in read_csv(tmp_path / "bounds.csv")[-1]["note"]


def test_each_model_chooses_among_its_own_keys(tmp_path):
    results = sweep({2.0: [20], "inf": [10]}, "epsilon")
    sweep({1: [5], 3: [4], 9: [6]}, "model.estimator.C", results, settings("heart", "svm", None))
    add_cell(results, settings("heart", "mlp", None, val_size=0.2), [0.3])
    check_select(results.select, cells_of(results))
    columns = ("model", "epsilon", "model.estimator.C", "candidates")
    assert [tuple(map(row.get, columns)) for row in written(results, tmp_path)] == [
        ("paper", "inf", "", "2"),
        ("mlp", "", "", "1"),
        ("svm", "", "3", "3"),
    ]
    assert len(read_csv(tmp_path / "pairs.csv")) == 3


def test_the_chosen_bound_covers_among_many_useless_models():
    """Each has a risk of a half, so the best of them on the validation rows is merely lucky."""
    errors = np.random.default_rng(0).binomial(100, 0.5, (20, 200))
    results = sweep(dict(enumerate(errors.tolist())))
    [cell] = analysis_of(results).cells
    unpaid = [results.records[entry.run_id].metrics["bound_validation"] for entry in cell.entries]
    assert np.mean(np.array(cell.values("bound_validation")) >= 0.5) >= 0.93
    assert np.mean(np.array(unpaid) >= 0.5) < 0.6


@pytest.mark.parametrize(
    ("key", "val_size", "message"),
    [
        ("train.lr", None, "no validation rows"),
        ("epsilon", 0.2, "epsilon, which nothing sweeps"),
        ("train.lrr", 0.2, "Did you mean 'train.lr'"),
        *((key, 0.2, f"cannot choose {key}") for key in ("dataset.path", "seed", "folds", "model")),
    ],
)
def test_a_select_that_cannot_be_honoured(key, val_size, message):
    cells = [settings(train__lr=rate, val_size=val_size) for rate in (0.1, 1.0)]
    with pytest.raises(UserError, match=message):
        check_select([key], cells_of(plausible(cells, 1)))


def test_only_a_sweep_over_hyper_parameters_gets_the_hint():
    def hint(*cells):
        return selection_hint(cells_of(plausible(cells, 1)))

    assert "val_size=0.2 'select=[train.lr]'" in hint(settings(train__lr=1), settings(train__lr=2))
    assert hint(settings(), settings(epsilon=4.0), settings("mnist_0v8", "tuned")) == ""


def test_report_selects_keeps_the_choice_and_undoes_it(moebench, tmp_path):
    save(replace(sweep({0.1: [10], 1.0: [20]}), select=()), tmp_path / "out")
    assert "chosen train.lr" in moebench("report out select=[train.lr]").stdout
    assert "chosen train.lr" in moebench("report out").stdout
    assert "is chosen by select" in moebench("report out table.columns=train.lr").stderr
    assert "chosen" not in moebench("report out select=[]").stdout
    assert not (tmp_path / "out/selection.csv").exists()


@pytest.mark.heavy
def test_changing_the_test_labels_changes_no_choice(moebench, tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(160, 2))
    y = x[:, 0] + random.normal(size=160) > 0
    line = (
        "-m dataset=file dataset.path=train.csv dataset.test_path=test.csv dataset.target=y runs=3 "
        "model=estimator model.estimator._target_=sklearn.neighbors.KNeighborsClassifier "
        "+model.estimator.n_neighbors=1,5,25"
    )
    selections = []
    for test_labels in (y[100:], ~y[100:]):
        for name, rows, labels in (("train", x[:100], y[:100]), ("test", x[100:], test_labels)):
            table = np.column_stack([rows, labels])
            np.savetxt(tmp_path / f"{name}.csv", table, "%g", ",", header="a,b,y", comments="")
        outcome = moebench(line, "val_size=0.3", "select=[model.estimator.n_neighbors]")
        selections.append(outcome.csv("selection.csv"))
    before, after = selections
    unchanged = ["model.estimator.n_neighbors", "val_loss", "bound_validation"]
    assert before[unchanged].equals(after[unchanged])
    assert list(before.test_loss + after.test_loss) == pytest.approx([1] * 3)
    assert "'select=[model.estimator.n_neighbors]'" in moebench(line, "dry_run=true").stderr
    refused = moebench(line, "select=[model.estimator.n_neighbors]", out="refused")
    assert (refused.status, refused.out.exists()) == (2, False)
