"""The softmax of ε = ∞, and gates without ε."""

import itertools
import random

import pytest

from moebench.report.analysis import analyses_of
from moebench.report.cells import cells_of
from moebench.report.figures.charts import charts_of
from moebench.report.layout import lay_out
from moebench.report.names import titles
from moebench.report.notes import softmax_note
from moebench.report.page import page
from moebench.report.selection import check_select, selection_hint
from moebench.report.write import report_files, write_report
from moebench.results.folder import Results
from moebench.settings.table import TableSettings
from tests.report.synthetic import add_cell, analysis_of, plausible, read_csv, settings

NOTE = "At ε = ∞ (No LDP) the softmax runs in place of"
NOISE = [0.0, 0.003, -0.002, 0.001]


def gated(gate, epsilon, dataset="heart", **others):
    cell = settings(dataset, "tuned", epsilon or 2.0, model__gate=gate, **others)
    return {key: value for key, value in cell.items() if epsilon or key != "epsilon"}


def sweep(losses, datasets=("heart",), **others):
    """Four runs about each mean loss, by gate and ε."""
    results = Results([])
    for dataset, ((gate, epsilon), loss) in itertools.product(datasets, losses.items()):
        runs = [loss * (1 + each) for each in NOISE]
        add_cell(results, gated(gate, epsilon, dataset, **others), runs)
    return results


# The two at ∞ differ, as two engines' rounding might make them, and would pass any test.
BOTH = {("box", "inf"): 0.1, ("response", "inf"): 0.12, ("box", 2.0): 0.3, ("response", 2.0): 0.2}
WITHOUT_EPSILON = {("softmax", None): 0.1, ("response", 2.0): 0.3, ("response", 5.0): 0.2}


def written(results, folder, name, *columns):
    write_report(analyses_of(results), folder, draw=False)
    return [tuple(row[key] for key in columns) for row in read_csv(folder / name)]


def grid(results, **options):
    layout = lay_out(analysis_of(results).cells, TableSettings(**options))
    return {
        (titles(row.labels), column.title): round(cell.mean("test_loss"), 2)
        for row in layout.rows
        for column, cell in zip(layout.columns, row.cells, strict=True)
        if cell
    }


def test_the_files_call_it_the_softmax(tmp_path):
    results, keys = sweep(BOTH), ("model.gate", "epsilon")
    runs = written(results, tmp_path, "runs.csv", *keys)
    assert sorted(runs) == [("box", "2")] * 4 + [("response", "2")] * 4 + [("softmax", "inf")] * 8
    cells = written(results, tmp_path, "summary.csv", *keys, "runs")
    assert cells == [("box", "2", "4"), ("response", "2", "4"), ("softmax", "inf", "4")]
    rows = written(results, tmp_path, "differences.csv", "model.gate", "difference")
    assert {gate: round(float(gap), 2) for gate, gap in rows} == {"box": 0.2, "response": 0.1}
    assert f"{NOTE} box and response." in (tmp_path / "table.csv").read_text()
    assert r"$\infty$ (No LDP) the softmax runs in place" in (tmp_path / "table.tex").read_text()


def test_it_is_the_no_ldp_of_each_gates_row_and_else_a_gate_of_its_own():
    assert grid(sweep(BOTH)) == {
        ("Heart, gate = box", "No LDP"): 0.1,
        ("Heart, gate = box", "ε = 2"): 0.3,
        ("Heart, gate = response", "No LDP"): 0.1,
        ("Heart, gate = response", "ε = 2"): 0.2,
    }
    assert grid(sweep(BOTH), columns="model.gate") == {
        ("Heart, No LDP", "Softmax"): 0.1,
        ("Heart, ε = 2", "gate = box"): 0.3,
        ("Heart, ε = 2", "gate = response"): 0.2,
    }


def test_it_is_one_contender_under_all_its_names():
    results = sweep(BOTH | {("softmax", None): 0.15}, datasets="abcdefghij")
    standings = analysis_of(results).ranking.standings
    assert [(each.contender.title, each.mean_rank) for each in standings] == [
        ("Softmax, No LDP", 1),
        ("gate = response, ε = 2", 2),
        ("gate = box, ε = 2", 3),
    ]
    assert [len(family) for family in analysis_of(results).pairs] == [3] * 10


def test_a_gate_that_failed_at_infinity_is_listed_and_leaves_no_gap(tmp_path):
    results = add_cell(Results([]), gated("box", "inf"), [0.1, "NaN"])
    add_cell(results, gated("response", "inf"), [0.1, 0.2])
    assert written(results, tmp_path, "failures.csv", "model.gate", "seed") == [("box", "1")]
    assert [cell.values("test_loss") for cell in analysis_of(results).cells] == [[0.1, 0.2]]


@pytest.mark.parametrize(("gate", "is_said"), [("ranked", False), ("mylab.Top2", True)])
def test_a_lone_gate_keeps_table_1s_layout_and_is_noted_unless_the_presets(tmp_path, gate, is_said):
    results = sweep({(gate, "inf"): 0.1, (gate, 2.0): 0.2})
    assert grid(results) == {("Heart", "No LDP"): 0.1, ("Heart", "ε = 2"): 0.2}
    write_report(analyses_of(results), tmp_path, draw=False)
    for name in ("table.csv", "bounds.csv", "summary.csv"):
        assert (f"{NOTE} {gate}." in (tmp_path / name).read_text()) == is_said
    loss = charts_of(analysis_of(results))[0]
    assert (NOTE in loss.caption) == ("softmax" in loss.x_label) == is_said


@pytest.mark.parametrize(
    ("model", "gate", "is_said"),
    [
        ("paper", "frobenius", False),
        ("paper", "response", True),
        ("certified", "response", False),
        ("my_preset", "response", True),
    ],
)
def test_a_presets_gate_is_the_one_in_its_file(model, gate, is_said):
    results = add_cell(Results([]), settings("heart", model, "inf", model__gate=gate), [0.1])
    assert (NOTE in softmax_note(analysis_of(results).cells)) == is_said


def test_each_gates_line_ends_in_it():
    charts = {chart.name: chart for chart in charts_of(analysis_of(sweep(BOTH)))}

    def lines(name):
        return {t.label: [round(p.y, 2) for p in t.points] for t in charts[name].panels[0].traces}

    assert lines("loss") == {"gate = box": [0.1, 0.3], "gate = response": [0.1, 0.2]}
    assert charts["loss_by_model_gate"].names == ["box", "response", "softmax"]
    assert lines("loss_by_model_gate") == {"ε = 2": [0.3, 0.2], "No LDP": [0.1]}


def test_select_does_not_credit_a_gate_with_it(tmp_path):
    results = sweep(BOTH, val_size=0.2)
    results.select = ("model.gate", "epsilon")
    assert set(written(results, tmp_path, "selection.csv", "model.gate")) == {("softmax",)}
    assert ("chosen model.gate", "softmax") in written(
        results, tmp_path, "table.csv", "risk", "tuned"
    )


def test_a_gate_without_epsilon_stands_beside_the_others_as_a_rival_does(tmp_path):
    results = sweep(WITHOUT_EPSILON)
    assert grid(results) == {
        ("Heart, gate = response", "ε = 2"): 0.3,
        ("Heart, gate = response", "ε = 5"): 0.2,
        ("Heart", "tuned, Softmax"): 0.1,
    }
    columns = ["gate = response, ε = 2", "gate = response, ε = 5", "Softmax"]
    assert [column for _, column in grid(results, style="compact")] == columns
    assert written(results, tmp_path, "pairs.csv", "epsilon", "other_epsilon", "winner") == [
        ("2", "5", "gate = response, ε = 5"),
        ("2", "", "Softmax"),
        ("5", "", "Softmax"),
    ]
    assert "pairs.csv" in report_files(results, draw=False)
    loss = next(chart for chart in charts_of(analysis_of(results)) if chart.name == "loss")
    assert list(loss.panels[0].levels) == ["tuned, Softmax, test"]


@pytest.mark.parametrize("seed", range(20))
def test_any_mixture_of_gates_is_shown_whole(seed):
    generator = random.Random(seed)
    gates = [("softmax", None), ("top_k", None), *itertools.product(("box", "a.Z"), ("inf", 1, 2))]
    planned = [
        gated(gate, epsilon, dataset, train__lr=lr, val_size=0.2)
        | ({"model.gate.k": k} if gate in ("top_k", "a.Z") else {})
        for (gate, epsilon), dataset, lr, k in itertools.product(gates, "abc", (1, 2), (1, 2))
    ]
    results = plausible(generator.sample(planned, generator.choice([3, 10, 60])), runs=2)
    results.select = generator.choice([(), (), ("epsilon",), ("model.gate",), ("train.lr",)])
    analysis = analysis_of(results)
    keys = {"dataset", "model", "epsilon", "train.lr", "model.gate", "model.gate.k"}
    for rows, columns in itertools.permutations(sorted(keys - {*results.select}), 2):
        layout = lay_out(analysis.cells, TableSettings(rows, columns))
        assert {cell for row in layout.rows for cell in row.cells} - {None} == {*analysis.cells}
        assert len({titles(row.labels) for row in layout.rows}) == len(layout.rows)
    html = page({analysis: [(chart, b"") for chart in charts_of(analysis)]}).decode()
    assert "ε = none" not in html and ", gate.k = none" not in html


def test_select_is_suggested_only_where_it_would_have_a_choice():
    assert not selection_hint(cells_of(sweep(WITHOUT_EPSILON)))
    cells = cells_of(sweep(WITHOUT_EPSILON | {("top_k", None): 0.2}, val_size=0.2))
    assert "'select=[model.gate]'" in selection_hint(cells)
    check_select(["model.gate"], cells)


def test_an_old_record_keeps_its_row_and_joins_the_softmax(tmp_path):
    results = sweep(BOTH)
    for record in results.records.values():
        del record.details["gate"]
    assert set(written(results, tmp_path, "runs.csv", "model.gate")) == {("box",), ("response",)}
    assert ("softmax", "inf") in written(results, tmp_path, "summary.csv", "model.gate", "epsilon")


def test_a_real_sweep_over_gates_with_and_without_epsilon(moebench):
    line = "-m model=tuned model.gate=softmax,box,response epsilon=2,inf train.epochs=2 runs=2"
    outcome = moebench(line)
    softmax = outcome.csv().query("epsilon != 2")
    assert set(softmax["model.gate"]) == {"softmax"}
    assert list(softmax.groupby("seed").test_loss.std()) == pytest.approx([0, 0], abs=1e-6)
    cells = outcome.csv("summary.csv")
    assert list(cells["model.gate"]) == ["box", "response", "softmax"] and set(cells.runs) == {2}
