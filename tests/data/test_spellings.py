"""Labels and categories in two spellings are matched by value, or refused."""

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

from moebench import LDPMixtureClassifier, QAggregationClassifier
from moebench.core.errors import UserError
from moebench.data.preprocessing import Preprocessor
from tests.data.samples import as_csv, as_workbook, load_text, patients

TABLE = patients()
IS_WELL, IS_OLD = TABLE["outcome"] == "well", TABLE["age"] > 50
CODES = pd.Series(["07.1", "7.1", "7.10"] * 20)


@pytest.fixture
def split(tmp_path):
    def load(train, test, save=lambda table: as_csv(table).encode(), **keys):
        (tmp_path / "test").write_bytes(save(test[40:]))
        return load_text(tmp_path, as_csv(train[:40]), test_path=tmp_path / "test", **keys)

    return load


@pytest.mark.parametrize(
    ("no", "yes", "keys"),
    [
        ("0", "1", {"positive": "well"}),
        ("s", "w", {}),
        ("ill", "well", {"positive": "well", "negative": "sick"}),
    ],
)
def test_a_test_file_with_other_labels_needs_both_spellings(split, keys, no, yes):
    test = TABLE.assign(outcome=np.where(IS_WELL, yes, no))
    with pytest.raises(UserError, match=f"share.*'sick'.*'{no}'.*dataset.positive and"):
        split(TABLE, test, **keys)
    mended = split(TABLE, test, positive=["well", yes], negative=["sick", no])
    assert mended.fingerprint == split(TABLE, TABLE).fingerprint


def test_shifted_labels_in_sparse_files(tmp_path):
    (tmp_path / "test").write_text("1 1:2\n2 1:3\n")
    with pytest.raises(UserError, match=r"has '0', and .* has '2'"):
        load_text(tmp_path, "0 1:2\n1 1:3\n", test_path=tmp_path / "test", positive=1)


@pytest.mark.parametrize(("own", "other"), [(bool, int), (int, bool), (bool, float)])
def test_the_test_file_is_matched_by_value(split, own, other):
    train, test = (
        TABLE.assign(age=IS_OLD.astype(kind), outcome=IS_WELL.astype(kind)) for kind in (own, other)
    )
    assert split(train, test).fingerprint == split(train, train).fingerprint


def test_a_test_file_with_other_categories(split):
    short = TABLE.assign(city=TABLE["city"].str[0])
    with pytest.raises(UserError, match=r"'city' has .*'Q'.*'Québec'.*dataset\.drop"):
        split(TABLE, short)
    assert (
        split(TABLE, short, drop="city").fingerprint == split(TABLE, TABLE, drop="city").fingerprint
    )
    plain = TABLE.replace({"Zürich": "Zurich", "New York": "New_York"})
    assert split(TABLE, plain).fingerprint == split(TABLE, TABLE).fingerprint
    with pytest.raises(UserError, match=r"'ZH'.*'Zürich'.*dataset\.categorical"):
        split(TABLE, TABLE.replace("Zürich", "ZH"))
    confirmed = split(TABLE, TABLE.replace("Zürich", "ZH"), categorical="city")
    assert {"ZH", "Zürich"} <= set(confirmed.features["city"].dropna())


@pytest.mark.heavy
def test_codes_that_a_test_file_holds_as_numbers(split):
    train = TABLE.assign(city=CODES)
    with pytest.raises(UserError, match=r"7\.1 may be any of the codes.*as text"):
        split(train, train.astype({"city": float}), as_workbook, categorical="city")
    mended = split(train, train, as_workbook, categorical="city")
    assert mended.fingerprint == split(train, train, categorical="city").fingerprint


@pytest.mark.parametrize("keys", [{}, {"positive": "yes"}])
def test_two_spellings_in_one_file(tmp_path, keys):
    labels = np.where(
        np.arange(60) < 30, np.where(IS_WELL, "yes", "no"), np.where(IS_WELL, "Y", "N")
    )
    text = as_csv(TABLE.assign(outcome=labels))
    with pytest.raises(UserError, match=r"positive=\[y,yes\] dataset.negative=\[n,no\]"):
        load_text(tmp_path, text, **keys)
    mended = load_text(tmp_path, text, positive=["y", "yes"], negative=["n", "no"])
    assert np.array_equal(mended.labels > 0, IS_WELL)


def transformed(fitted, given):
    fitted, given = (pd.DataFrame({"x": column}) for column in (fitted, given))
    return Preprocessor.for_table(fitted).fit(fitted).transform(given)


@pytest.mark.parametrize("fitted", [IS_OLD, IS_OLD * 1, (IS_OLD * 1).astype("category")])
@pytest.mark.parametrize(
    "given", [IS_OLD, IS_OLD.astype("boolean"), IS_OLD * 1.0, (IS_OLD * 1).astype("category")]
)
def test_later_rows_are_matched_by_value(fitted, given):
    assert np.array_equal(transformed(fitted, given), transformed(fitted, fitted))


def test_later_rows_in_other_words():
    words = np.where(IS_OLD, "old", "young")
    for given in (IS_OLD, np.where(IS_OLD, "O", "Y"), [1]):
        with pytest.raises(UserError, match="training rows lack"):
            transformed(words, given)
    with pytest.warns(UserWarning, match="'middling'"):
        assert transformed(words, ["middling"]).tolist() == [[0, 0]]


def test_codes_with_leading_zeros_in_a_frame_are_categories():
    assert transformed(CODES, CODES[:3]).tolist() == np.eye(3).tolist()


def test_a_code_that_training_lacks_is_not_taken_for_its_neighbour():
    codes = CODES.astype("category")
    assert transformed(codes[codes != "7.10"], codes[:3]).tolist() == [[1, 0], [0, 1], [0, 0]]


@pytest.mark.heavy
def test_the_estimator_scores_labels_by_value():
    X = TABLE[["age", "change"]]
    model = LDPMixtureClassifier(epochs=1, dropout=0, engine="torch").fit(X, IS_OLD)
    for y in (IS_OLD * 1, IS_OLD.astype(str), (IS_OLD * 1).astype(str)):
        assert model.score(X, y) == np.mean(model.predict(X) == IS_OLD)
    # The class 2 is unseen, and counts as an error.
    assert model.score(X, IS_OLD + 1) == np.mean(model.predict(X) == IS_OLD + 1)


def test_fitted_members_must_spell_the_labels_as_y_does():
    X, y = TABLE[["age"]], IS_OLD * 1
    with pytest.raises(UserError, match="in y and the members"):
        QAggregationClassifier([GaussianNB().fit(X, y.astype(str))], prefit=True).fit(X, y)
    model = QAggregationClassifier([GaussianNB().fit(X, IS_OLD)], prefit=True).fit(X, y)
    assert model.score(X, y) > 0.9
    assert model.score(X, y + 2) == 0
