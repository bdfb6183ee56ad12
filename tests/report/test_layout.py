import itertools
import random

import pytest

from moebench.core.errors import UserError
from moebench.report.cells import cells_of
from moebench.report.layout import lay_out
from moebench.report.names import titles
from moebench.report.table_checks import check_table_options
from moebench.results.folder import Results
from moebench.settings.table import TableSettings
from tests.report import synthetic
from tests.report.synthetic import add_cell, plausible, settings


def shape(results, **options):
    layout = lay_out(cells_of(results), TableSettings(**options))
    return [titles(row.labels) for row in layout.rows], [column.title for column in layout.columns]


def test_table_1():
    rows, columns = shape(synthetic.table1(runs=1))
    assert rows == ["Ads", "Breast Cancer", "Heart", "MNIST 0 vs 8", "MNIST 1 vs 7", "MNIST 5 vs 6"]
    assert columns == ["No LDP", "ε = 0.5", "ε = 2", "ε = 4", "ε = 5", "ε = 10"]


def test_a_sweep_that_is_no_full_grid():
    rows, _ = shape(synthetic.bounds_experiment(["heart"]))
    sizes = [f"Heart, paper, experts = {n}" for n in (1, 10, 100, 1000)]
    assert rows == [*sizes, "Heart, certified"]


def test_what_presets_and_the_protocol_change_is_no_label():
    cells = [
        settings(protocol="paper"),
        settings(epsilon=7.0),
        settings(model="tuned", model__experts=4, train__epochs=25),
    ]
    assert shape(plausible(cells, 1))[0] == ["Heart, paper", "Heart, tuned"]


def test_a_baseline_is_a_further_column_of_its_data_sets_row():
    cells = [settings(epsilon=e) for e in (2.0, "inf")]
    cells += [settings(model=model, epsilon=None) for model in ("mlp", "linear")]
    assert shape(plausible(cells, 1)) == (["Heart"], ["No LDP", "ε = 2", "linear", "mlp"])


def test_beside_several_rows_the_baselines_have_one_of_their_own():
    layout = lay_out(cells_of(synthetic.gates_experiment(["heart"], 1)), TableSettings())
    filled = [[cell is not None for cell in row.cells] for row in layout.rows]
    assert filled == [[True] * 4 + [False] * 5] * 6 + [[False] * 4 + [True] * 5]


def test_any_key_can_be_the_columns():
    cells = [settings(epsilon=e, model__experts=n) for e in (2.0, "inf") for n in (10, 2)]
    assert shape(plausible(cells, 1), rows="epsilon", columns="model.experts") == (
        ["No LDP, Heart", "ε = 2, Heart"],
        ["experts = 2", "experts = 10"],
    )


def test_with_models_as_columns_a_data_set_is_one_row():
    cells = [settings(name, epsilon=e) for name in ("heart", "mnist_0v8") for e in (2.0, "inf")]
    cells += [settings(model="svm", epsilon=None, model__estimator__C=c) for c in (1, 3)]
    cells.append(settings(model="logistic", epsilon=None))
    rivals = ["logistic", "svm, estimator.C = 1", "svm, estimator.C = 3"]
    assert shape(plausible(cells, 1), columns="model") == (
        ["Heart", "MNIST 0 vs 8"],
        ["paper, No LDP", "paper, ε = 2", *rivals],
    )


def test_files_are_told_apart_by_path_or_else_by_content():
    def rows(*sources):
        results = Results([])
        for epsilon, (path, data_id) in enumerate(sources):
            cell = settings("file", epsilon=float(epsilon), dataset__path=path)
            add_cell(results, cell, [0.1], data_id=data_id)
        return shape(results)[0]

    assert rows(("a.csv", "1"), ("b.csv", "1")) == ["file"]
    assert rows(("a.csv", "1"), ("b.csv", "2")) == ["file, path = a.csv", "file, path = b.csv"]
    assert rows(("a.csv", "1"), ("a.csv", "2")) == ["file, data_id = 1", "file, data_id = 2"]


def test_a_baseline_on_other_splits_does_not_share_the_row():
    cells = [settings(), settings(model="logistic", epsilon=None, test_size=0.5)]
    assert shape(plausible(cells, 1))[0] == ["Heart, test_size = 0.25", "Heart, test_size = 0.5"]


@pytest.mark.parametrize("seed", range(40))
def test_every_cell_has_one_place_with_its_own_headings(seed):
    pick = random.Random(seed).choice
    results = Results([])
    for _ in range(pick([2, 5, 25])):
        model = pick(["paper", "tuned", "linear", "logistic"])
        epsilon = pick(["inf", 0.5, 2, 2.0]) if model in ("paper", "tuned") else None
        cell = settings(pick(["heart", "file"]), model, epsilon, test_size=pick([0.25, 0.25, None]))
        if model != "logistic":
            cell["train.lr"] = pick([0.1, 0.01])
        if cell["dataset"] == "file":
            cell |= {"dataset.path": pick("ab"), "dataset.drop": pick([None, ["x"], "x"])}
        data_id = pick(["1", "1", "2", ""])
        add_cell(results, cell, [0.1 if data_id else "No data."], data_id=data_id)
    cells = cells_of(results)
    keys = ["dataset", "model", "epsilon", "train.lr", "dataset.path", "test_size", "model.gate"]
    for rows, columns in itertools.permutations(keys, 2):
        layout = lay_out(cells, TableSettings(rows, columns, style=pick(["paper", "compact"])))
        placed = [cell for row in layout.rows for cell in row.cells if cell]
        assert sorted(map(id, placed)) == sorted(map(id, cells))
        assert len({titles(row.labels) for row in layout.rows}) == len(layout.rows)
        assert len({column.title for column in layout.columns}) == len(layout.columns)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "model.expert"}, "Did you mean 'model.experts'"),
        ({"rows": "protocol"}, "table.rows=protocol .* Choose from dataset, model, eps"),
        ({"columns": "dataset"}, "both dataset"),
        ({"style": "short"}, "table.style must be one of"),
        ({"digits": 0}, "table.digits must be a whole number, at least 1"),
        ({"digits": 2.5}, "table.digits must be a whole number"),
        ({"digits": 16}, "table.digits must be at most 15"),
    ],
)
def test_bad_table_options(options, message):
    with pytest.raises(UserError, match=message):
        check_table_options(TableSettings.parse(options), [settings(protocol="paper")])


def test_the_default_options_suit_a_lone_baseline():
    cell = settings(model="logistic", epsilon=None)
    check_table_options(TableSettings(), [cell])
    assert shape(plausible([cell], 1)) == (["Heart"], ["logistic"])
