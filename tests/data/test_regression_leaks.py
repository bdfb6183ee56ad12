"""Repeats, identifiers and columns that give a numeric target away."""

import numpy as np
import pandas as pd
import pytest

from moebench.core.errors import UserError
from moebench.data.preprocessing import Preprocessor
from moebench.data.splits import Splitting
from moebench.data.training_rows import TrainingRows, judge_test_rows
from tests.data.samples import as_csv, load_text, said

N = 400
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(N, 3)).round(5), columns=["a", "b", "c"])
Y = np.exp(X.a + RNG.normal(size=N)).to_numpy()
SCALES = pytest.mark.parametrize("scale", [1e-9, 1, 1e12])


@pytest.fixture
def read(tmp_path):
    def of(features, y=Y, **keys):
        return load_text(tmp_path, as_csv(features.assign(y=y)), problem="regression", **keys)

    return of


COPIES = {
    "other units": (32 + 1.8 * Y).round(3),
    "reversed logarithm": -np.log(Y),
    "a few errors": np.where(np.arange(N) % 100, Y, 7.0),
    "gaps": np.where(np.arange(N) % 5, Y, np.nan),
}


@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_of_the_target_stops_the_run(read, copy):
    features = X.assign(d=COPIES[copy])
    with pytest.raises(UserError, match=r"read off column 'd'.*dataset\.drop=d"):
        read(features, Y * 1e-9)
    assert said(read(features, numeric="d").caveats, "'d' equals the label")
    rows = TrainingRows.of(features, Y, Preprocessor.for_table(features, "auto"), "unknown")
    assert said(rows.caveats, "'d' equals the label")


def test_a_copy_of_a_target_with_few_values_stops_the_run(read):
    grades = np.arange(N) % 5
    with pytest.raises(UserError, match="read off column 'd'"):
        read(X.assign(d=np.array(list("edabc"))[grades]), grades / 2)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"d": np.where(Y > 1, "dear", "cheap")}, "column 'd'"),
        ({"d": Y * np.exp(0.03 * RNG.normal(size=N))}, "column 'd'"),
        ({"d": Y - 5 * X.b}, "sum of the columns 'b', 'd'."),
    ],
)
def test_columns_that_nearly_give_the_target_get_a_warning(read, columns, message):
    assert said(read(X.assign(**columns)).warnings, message, "dataset.drop")


@SCALES
def test_strong_honest_features_are_left_alone(read, scale):
    rng = np.random.default_rng(1)
    rooms, dose = rng.integers(1, 60, N), rng.integers(1, 30, N) / 4
    for y in (rooms + rng.normal(0, 3, N), dose**2 + rng.normal(0, 1, N), np.maximum(Y - 5, 0)):
        data = read(X.assign(rooms=rooms, dose=dose), y * scale)
        assert data.features.shape[1] == 5 and not data.warnings and not data.caveats


def test_a_record_number_is_left_out_of_a_file_that_is_sorted_by_its_target(read):
    data = read(X.assign(n=np.arange(N) + 100), np.sort(Y))
    assert list(data.features) == list(X) and said(data.warnings, "'n'", "identifier")


def test_the_axis_of_a_curve_is_a_feature_and_no_random_draw(read):
    for features in (pd.DataFrame({"year": np.arange(N) + 1600}), X.assign(x=np.linspace(0, 1, N))):
        data = read(features)
        assert list(data.features) == list(features) and said(data.caveats, "a grid")
    with pytest.raises(UserError, match="no features"):
        read(pd.DataFrame({"id": np.arange(N) + 1600}))


@SCALES
def test_subjects_whose_rows_share_their_target(read, scale):
    rng = np.random.default_rng(2)
    subject = rng.permutation(np.arange(N) // 4)
    y = (rng.normal(size=N // 4)[subject] + rng.normal(0, 0.3, N)) * scale
    with pytest.raises(UserError, match=r"dataset\.group=d"):
        read(X.assign(d=subject), y)
    assert said(read(X.assign(d=subject / 7), y).caveats, "'d'", "not be independent")
    rows = Splitting(val_size=0.2).split(read(X.assign(d=subject), y, group="d"), 0)
    assert sum(len(set(subject[part])) for part in rows) == N // 4


@SCALES
def test_copies_are_rows_with_equal_features_and_targets(read, scale):
    y = Y * scale
    features = pd.concat([X, X[:30]])
    y = np.concatenate([y, y[:10], y[10:20].astype(np.float32), y[20:30] * 1.001])
    assert said(read(features, y).caveats, "Rows repeat")
    data = read(features, y, repeats="copies")
    assert list(data.source_rows) == [*range(N), *range(N + 20, N + 30)] and not data.caveats


def test_test_rows_that_are_rounded_training_rows(read, tmp_path):
    table, test = X.assign(y=Y), tmp_path / "test.csv"
    test.write_text(as_csv(table[260:].round(2)))
    data = read(X[:300], Y[:300], test_path=test)
    assert data.source_rows[data.fixed_split[0]].max() < 260 and data.caveats
    data = read(X[:300], Y[:300], test_path=test, repeats="copies")
    assert list(data.source_rows[data.fixed_split[1]]) == list(range(340, 440))

    preprocessor = Preprocessor.for_table(X, "auto")
    training = TrainingRows.of(X[:300], Y[:300], preprocessor, "copies")
    new, caveat = judge_test_rows(training, X[260:], Y[260:].round(2), preprocessor, "copies")
    assert list(new) == list(range(40, 140)) and not caveat
