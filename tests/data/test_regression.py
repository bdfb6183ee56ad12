"""Numeric targets: when they make a regression, how they are read, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_diabetes
from sklearn.model_selection import KFold

from moebench.core.errors import UserError
from moebench.data.splits import Splitting
from moebench.settings.data import DataSettings
from tests.data.samples import as_csv, as_workbook, load, load_text, public_data, said


def houses(n_rows=120):
    rng = np.random.default_rng(0)
    size, age = rng.uniform(30, 200, n_rows).round(2), rng.uniform(0, 90, n_rows).round(1)
    price = (30 * size - 9 * age + rng.normal(900, 400, n_rows)).round(2)
    return pd.DataFrame({"size": size, "age": age, "price": price})


HOUSES = houses()
PRICES = HOUSES.price.to_numpy()


def as_arff(table):
    header = "".join(f"@attribute {name} numeric\n" for name in table)
    return f"@relation houses\n{header}@data\n{as_csv(table, header=False)}"


def german(price):
    return f"{price:,.2f}".translate(str.maketrans(",.", ".,"))


@pytest.fixture
def read(tmp_path):
    def with_target(target=PRICES, **keys):
        table = HOUSES.assign(price=np.resize(np.array(target, object), len(HOUSES)))
        return load_text(tmp_path, as_csv(table), **keys)

    return with_target


FORMS = {
    "excel": as_workbook(HOUSES),
    "parquet": HOUSES.to_parquet(),
    "arff": as_arff(HOUSES),
    "decimal commas": as_csv(HOUSES, sep=";", decimal=","),
    "commas in the target alone": as_csv(HOUSES.assign(price=HOUSES.price.map(german))),
    "dollars": as_csv(HOUSES.assign(price=HOUSES.price.map("${:,.2f}".format))),
    "euros": as_csv(HOUSES.assign(price=HOUSES.price.map(german) + " €"), sep=";", decimal=","),
    "rupees": as_csv(HOUSES.assign(price=HOUSES.price.map("₹{:,.2f}".format))),
    "per cent": as_csv(HOUSES.assign(price=HOUSES.price.map("{}%".format))),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_data(tmp_path, read, form):
    data = load_text(tmp_path, FORMS[form])
    assert data.is_regression and data.classes == () and data.target == "price"
    assert data.labels.dtype == np.float64 and np.array_equal(data.labels, PRICES)
    assert data.fingerprint == read().fingerprint and not data.warnings and not data.caveats


def dense_houses():
    return HOUSES[["size", "age"]], HOUSES.price


def sparse_houses():
    return sparse.csr_array(HOUSES[["size", "age"]]), PRICES


def test_sparse_files_and_loaders(tmp_path):
    dump_svmlight_file(HOUSES[["size", "age"]], PRICES, path := str(tmp_path / "houses.svm"))
    assert np.allclose(load(path=path).labels, PRICES, rtol=1e-15)
    for loader in (dense_houses, sparse_houses):
        data = load(source="python", loader=loader)
        assert np.array_equal(data.labels, PRICES) and data.target == ""


def test_a_test_file_has_targets_and_a_decimal_mark_of_its_own(tmp_path):
    table, test = HOUSES.assign(price=np.arange(120) // 8 / 4), tmp_path / "test.csv"
    test.write_text(as_csv(table[90:], sep=";", decimal=","))
    data = load_text(tmp_path, as_csv(table[:90]), test_path=test)
    assert np.array_equal(data.labels[data.fixed_split[1]], table.price[90:])
    assert said(data.warnings, "same units")


def test_the_fingerprint_covers_the_targets_and_the_range(read):
    others = read(PRICES + 1e-9), read(range=[0, 9000]), read(range=[0, 9001]), read()
    assert len({data.fingerprint for data in others}) == 4
    assert read(problem="regression").fingerprint == others[-1].fingerprint
    columns = DataSettings.parse(
        {"path": "a", "problem": "regression", "range": [0, 1]}
    ).as_columns()
    assert columns["dataset.range"] == "[0.0,1.0]" and "dataset.problem" not in columns


MANY_WHOLE, FEW_WHOLE = np.arange(30) + 18, np.arange(6) + 3


@pytest.mark.parametrize(
    ("target", "is_regression", "note"),
    [
        (MANY_WHOLE, True, "dataset.problem=classification"),
        (FEW_WHOLE, False, "dataset.problem=regression"),
        (FEW_WHOLE / 2, True, "dataset.problem=classification"),
        (["1", "1,5", "2", "2,5"], True, "dataset.problem=classification"),
        (["1", "1,2", "2", "2,3"], False, None),
        ([*FEW_WHOLE, "9+"], False, "dataset.problem=regression"),
        ([0, 1], False, None),
        ([0.5, 2.5], False, None),
        (["a", "b", "c"], False, None),
        (PRICES, True, None),
    ],
)
def test_a_guess_that_is_in_doubt_gets_a_note(read, target, is_regression, note):
    data = read(target)
    assert data.is_regression == is_regression
    assert said(data.notes, note) if note else not said(data.notes, "dataset.problem")


def test_the_user_decides(read):
    assert len(read(MANY_WHOLE, problem="classification").classes) == 30
    assert len(read(MANY_WHOLE, categorical="price").classes) == 30
    assert len(read(MANY_WHOLE, positive=["18", "19"]).classes) == 2
    data = read(FEW_WHOLE, problem="regression")
    assert np.array_equal(data.labels, np.resize(FEW_WHOLE, 120))
    assert not said(data.notes, "dataset.problem")


def spoilt(*cells):
    return [*PRICES[:10], *cells, *PRICES[10 + len(cells) :]]


REGRESSION = {"problem": "regression"}
REFUSALS = {
    "'ask', which is no number, in row 12": (spoilt("ask"), {}),
    "'w0', which is no number, in row 12.*5 such": (spoilt(*(f"w{n}" for n in range(5))), {}),
    "'free', which is no number": ([*(f"${n},50" for n in range(30)), "free"], {}),
    "infinite value in row 13": (spoilt(1, "inf"), {}),
    "'a', which is no number": (["a", "b"], REGRESSION),
    "only the value 2.5": ([2.5], {}),
    "only the value 3": ([3], REGRESSION),
    "mixes \\$ and €": (spoilt("$5.50", "€5.50"), {}),
    "plain numbers, without a unit": ([f"{price} kg" for price in PRICES], {}),
    "fractions or per cent": ([*(f"{n}.5%" for n in range(30)), 0.17], {}),
    "reaches 1e\\+300": (spoilt(1e300), {}),
    "stray label '0.5'": ([0, 1] * 59 + [0.5, 1], {}),
    "dataset.range=.* is empty": (PRICES, {"range": [1, 1]}),
    "low end must be below": (PRICES, {"range": [2, 1]}),
    "dataset.range must be \\[low,high\\]": (PRICES, {"range": []}),
    "dataset.range must be a number that is finite": (PRICES, {"range": [0, np.inf]}),
    "holds none of the targets": (PRICES, {"range": [0, 1]}),
    "dataset.range is for a regression": (FEW_WHOLE, {"range": [0, 10]}),
    "dataset.positive makes classes": (FEW_WHOLE, REGRESSION | {"positive": "3"}),
    "dataset.classes makes classes": (FEW_WHOLE, REGRESSION | {"classes": "all"}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(read, message):
    target, keys = REFUSALS[message]
    with pytest.raises(UserError, match=message):
        read(target, **keys)


def test_an_error_about_classes_says_that_they_were_a_guess(tmp_path):
    with pytest.raises(UserError, match=r"holds no classes.*dataset\.problem=regression"):
        load_text(tmp_path, as_csv(HOUSES[:15].round({"price": 0})))


@pytest.mark.parametrize("setting", [{"stratify": True}, {"label_noise": 0.1}])
def test_splits_by_class_are_refused(read, setting):
    with pytest.raises(UserError, match=f"{next(iter(setting))} is for classes"):
        Splitting(**setting).split(read(), 0)


@pytest.mark.parametrize(
    ("gap", "keys"),
    [("", {}), ("NA", {}), ("ask", {"missing": "ask"}), ("ask", {"numeric": "price"})],
)
def test_rows_without_a_target_are_left_out(read, gap, keys):
    data = read(spoilt(gap, gap), **keys)
    assert np.array_equal(data.labels, np.delete(PRICES, [10, 11]))
    assert said(data.notes, "Left out 2 rows without a number", "row 12")


def test_doubtful_values_get_a_warning(read):
    assert said(read(range=[0, 4000]).warnings, f"{np.sum(PRICES > 4000)} of the 120", "clipped")
    assert said(read([*PRICES[:39] / 100, -999]).warnings, "3 rows", "dataset.missing=-999")


def test_a_last_column_is_not_regressed_in_silence(tmp_path):
    def read(table, **keys):
        return load_text(tmp_path, as_csv(table), **keys)

    assert said(read(HOUSES).notes, "last column, 'price'", "dataset.target")
    labelled = HOUSES.assign(Label=np.resize(["a", "b"], 120))[["Label", *HOUSES]]
    assert said(read(labelled).warnings, "'Label' is a feature", "dataset.target")
    assert not read(labelled, target="price").warnings
    assert said(read(HOUSES.assign(n=np.arange(120) + 500)).warnings, "'n'", "an identifier")
    with pytest.raises(UserError, match=r"'house_id'.*dataset\.target"):
        read(HOUSES.assign(house_id=np.arange(120) + 500))


@pytest.mark.parametrize("is_stratified", [False, True])
def test_an_openml_task_decides_the_problem_and_the_folds(server, is_stratified):
    table = HOUSES if is_stratified else HOUSES.assign(price=PRICES // 1000)
    server.add_data(7, as_arff(table), target="price")
    folds = [test for _, test in KFold(3, shuffle=True, random_state=0).split(PRICES)]
    if is_stratified:
        folds = [np.sort(PRICES.argsort()[start::3]) for start in range(3)]
    server.add_task(70, 7, folds, target="price", stratified="false", problem="Regression")
    data = load(source="openml", task=70)
    assert data.is_regression and np.array_equal(data.labels, table.price)
    assert [list(test) for _, test in data.folds] == list(map(list, folds))
    assert said(data.caveats, "stratified") == is_stratified
    assert load(source="openml", id=7).is_regression == is_stratified
    with pytest.raises(UserError, match=r"is a regression.*dataset\.id"):
        load(source="openml", task=70, problem="classification")


def test_the_built_in_regression_is_scikit_learns():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    data = load(source="diabetes_progression")
    assert np.array_equal(data.features, X) and np.array_equal(data.labels, y)
    assert data.is_regression and not data.notes + data.warnings and not data.caveats


@pytest.mark.heavy
def test_public_tables_keep_all_their_rows_and_columns():
    paths = sorted(public_data("regression").glob("*/*.csv*"))
    assert paths
    for path in paths:
        table, data = pd.read_csv(path), load(path=path, problem="regression")
        assert list(data.features) == list(table)[:-1], path
        assert np.allclose(data.labels, table.iloc[:, -1], rtol=1e-12, atol=0)
        assert all(map(len, Splitting(val_size=0.2).split(data, 0)))
