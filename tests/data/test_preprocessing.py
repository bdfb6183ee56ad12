import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler

from moebench.core.errors import UserError
from moebench.data.preprocessing import Preprocessor
from tests.data.samples import as_csv, dense, encoded, load_text, patients, train_and_test


def fitted(X, scale="auto"):
    return Preprocessor.for_table(X, scale).fit(X)


def restored(dataset):
    state = dataset.preprocessor().fit(dataset.features).to_dict()
    return Preprocessor.from_dict(json.loads(json.dumps(state, allow_nan=False)))


@pytest.mark.parametrize(("scale", "scaler"), [("auto", StandardScaler), ("maxabs", MaxAbsScaler)])
def test_dense_rows_match_scikit_learn(scale, scaler):
    table = patients().drop(columns="outcome").assign(constant=0.1)
    train, test = table[:40], table[40:].copy()
    test.loc[41, ["age", "city"]] = [np.nan, "Oslo"]
    theirs = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), scaler()),
            ["age", "income", "change", "constant"],
        ),
        (OneHotEncoder(handle_unknown="ignore"), ["city"]),
    ).fit(train)
    for rows in (train, test):
        ours = fitted(train, scale).transform(rows)
        assert ours.dtype == np.float32 and ours.flags.c_contiguous
        np.testing.assert_allclose(ours, theirs.transform(rows), atol=1e-6)


@pytest.mark.parametrize(
    ("scale", "scaler"), [("auto", MaxAbsScaler()), ("standard", StandardScaler(with_mean=False))]
)
def test_sparse_rows_match_scikit_learn_and_stay_sparse(scale, scaler):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.normal(size=(50, 200)) * (rng.random((50, 200)) < 0.05))
    before = X.copy()
    ours = fitted(X[:30], scale).transform(X)
    assert isinstance(ours, sparse.csr_array) and ours.dtype == np.float32 and ours.nnz == X.nnz
    theirs = dense(scaler.fit(X[:30]).transform(X)) * dense(X[:30]).any(0)  # of columns that varied
    np.testing.assert_allclose(dense(ours), theirs, rtol=1e-6)
    assert (before != X).nnz == 0


@pytest.mark.parametrize("scale", ["standard", "maxabs", "none"])
def test_what_is_learned_depends_on_the_fitted_rows_alone(tmp_path, scale):
    changed = patients()
    changed.loc[40:, "age"] = np.nan
    changed.loc[40:, ["income", "city"]] = [1e9, "Aarhus"]
    states = []
    for table in (patients(), changed):
        dataset = load_text(tmp_path, as_csv(table), scale=scale)
        states.append(dataset.preprocessor().fit(dataset.rows(np.arange(10, 40))).to_dict())
    assert states[0] == states[1]


def test_only_fixed_scaling_of_complete_numbers_ignores_the_rows():
    X = np.random.default_rng(0).normal(size=(20, 3))
    assert not fitted(X, "none").looks_at_rows
    assert (fitted(X, "none").transform(X) == fitted(X * 5 + 1, "none").transform(X)).all()
    assert fitted(X, "maxabs").looks_at_rows
    assert fitted(np.where(X > 1, np.nan, X), "none").looks_at_rows
    assert fitted(pd.DataFrame({"city": ["a", "b"]}), "none").looks_at_rows


def test_layout_and_container_change_no_bit():
    X = np.random.default_rng(0).normal(size=(500, 7)) * 1e3
    expected = fitted(X).transform(X)
    for same in (np.asfortranarray(X), pd.DataFrame(X), X.tolist(), X.astype(object)):
        assert np.array_equal(fitted(same).transform(same), expected)


def test_wide_one_hot_blocks_are_sparse():
    table = pd.DataFrame({"x": np.arange(300.0), "code": [f"c{at % 100:02}" for at in range(300)]})
    result = fitted(table).transform(table)
    assert isinstance(result, sparse.csr_array) and result.dtype == np.float32
    assert np.array_equal(dense(result)[:, 1:], np.tile(np.eye(100), (3, 1)))


def test_extreme_columns():
    X = np.array([[1e300, np.nan, 1e-300], [-1e300, np.nan, 3e-300]])
    np.testing.assert_allclose(fitted(X).transform(X), [[1, 0, -1], [-1, 0, 1]], atol=1e-6)
    with pytest.raises(UserError, match="too large for float32"):
        fitted(X, "none").transform(X)


def test_a_restored_preprocessor_takes_raw_rows(tmp_path):
    table = patients().assign(grade=[1, 2, 3] * 20, plan=["None", "Basic"] * 30, flag=True)
    dataset = load_text(tmp_path, as_csv(table), target="outcome", categorical="grade")
    preprocessor, expected = restored(dataset), encoded(dataset)

    messy = table.iloc[:, ::-1].assign(extra="x", city=table["city"].str.upper())
    text = as_csv(messy, na_rep="?").replace(",", ", ").replace("income", "INCOME")
    for rows in (pd.read_csv(tmp_path / "table.csv"), pd.read_csv(io.StringIO(text))):
        rows = rows.rename(columns=str.strip).replace({" None": "None"})
        assert np.array_equal(preprocessor.transform(rows), expected)
        assert np.array_equal(preprocessor.transform(rows[3:4]), expected[3:4])
    assert np.array_equal(preprocessor.transform(table.drop(columns="outcome").values), expected)


def test_a_restored_preprocessor_knows_its_files_habits(tmp_path):
    text = as_csv(patients(), sep=";", decimal=",", header=False, na_rep="-999")
    dataset = load_text(tmp_path, text, missing="-999")
    rows = pd.read_csv(io.StringIO(text), sep=";", header=None)
    assert np.array_equal(restored(dataset).transform(rows), encoded(dataset))
    assert dataset.features.isna().sum().sum() == 3


def test_own_markers_in_a_table_without_numbers(tmp_path):
    dataset = load_text(
        tmp_path, "kind,y\n" + "u,a\nunknown,b\nu,b\n" * 3, missing="unknown", repeats="coincide"
    )
    assert encoded(dataset)[:2].tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.rename(columns={"income": "incomes"}), "no column 'income'.*'incomes'"),
        (lambda t: t.assign(age="old"), "'age'.*row 0 has 'old'"),
        (lambda t: t.assign(change=np.inf), "infinite.*'change', row 0"),
        (lambda t: np.zeros((2, 9)), "9 columns"),
        (lambda t: np.zeros(5), "rows and columns"),
    ],
)
def test_bad_rows_are_named(change, message):
    with pytest.raises(UserError, match=message):
        fitted(patients()).transform(change(patients()))


def test_frames_follow_the_rules_of_files():
    with pytest.raises(UserError, match="row 30 has 'oops'"):
        Preprocessor.for_table(pd.DataFrame({"x": [*range(30), "oops"]}))
    with pytest.raises(UserError, match="holds times"):
        Preprocessor.for_table(pd.DataFrame({"day": pd.date_range("2024-01-01", periods=3)}))


def test_format_1_is_read_and_a_newer_one_refused():
    state = json.loads("""{"format": 1, "scale": "standard", "n_columns": 2, "names": ["x", "c"],
        "categorical": [1], "sparse_rows": false, "divisor": 1.0, "complete": false,
        "decimal": ".", "missing": ["?"], "fill": [3.0], "centre": [1.0], "spread": [2.0],
        "categories": [["a", null]]}""")
    rows = pd.DataFrame({"x": [5, None], "c": ["a", "?"]})
    assert Preprocessor.from_dict(state).transform(rows).tolist() == [[2, 1, 0], [1, 0, 1]]
    with pytest.raises(UserError, match="format 5"):
        Preprocessor.from_dict({**state, "format": 5})


def test_threads_share_a_data_set(tmp_path):
    dataset = load_text(tmp_path, as_csv(patients()))

    def prepare(seed):
        train, test = train_and_test(dataset, seed)
        return dataset.preprocessor().fit(dataset.rows(train)).transform(dataset.rows(test))

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(prepare, range(16)))
    np.testing.assert_equal(together, [prepare(seed) for seed in range(16)])


@pytest.mark.parametrize(
    ("spellings", "other", "keys"),
    [
        (("A", "a", "z"), ("A", "b", "z"), {"match_case": True}),
        (("None", "", "z"), ("Nine", "", "z"), {}),
    ],
    ids=["another case", "the word None"],
)
def test_tables_of_one_fingerprint_give_the_same_features(tmp_path, spellings, other, keys):
    """The second spelling is in no training row, and must count as none of the others."""

    def features(names):
        rows = [f"{at},{names[at % 3]},{at % 2}" for at in range(12)]
        data = load_text(tmp_path, "\n".join(["size,kind,y", *rows]), **keys)
        preprocessor = data.preprocessor().fit(data.rows(np.flatnonzero(np.arange(12) % 3 != 1)))
        return data.fingerprint, dense(preprocessor.transform(data.features)).tolist()

    assert features(spellings) == features(other)
    assert features(spellings)[1][1][1:] == [0, 0]
