"""Columns and priors go by name, and an estimator predicts only from a fit that succeeded."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.validation import check_is_fitted

from moebench import QAggregationClassifier, QAggregationRegressor, q_aggregate, rival_weights
from moebench.core.errors import UserError

RANDOM = np.random.default_rng(0)
Y = RANDOM.uniform(-1, 1, 200)
VALUES = Y[:, None] + RANDOM.normal(size=(200, 3)) * [0.4, 0.45, 2]
NAMES = pytest.mark.parametrize(
    "names",
    [
        ["a", "b", "c"],
        [2, 0, 1],
        ["1", 1, np.nan],
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
        pd.date_range("2020-01-01", periods=3),
    ],
    ids=["text", "integers", "mixed", "levels", "dates"],
)


@NAMES
def test_predict_finds_each_model_by_its_name(names):
    frame = pd.DataFrame(VALUES, columns=names)
    result = q_aggregate(frame, Y)
    expected = pytest.approx(VALUES @ q_aggregate(VALUES, Y).weights)
    further = pd.concat([pd.DataFrame({"note": ["text"] * 200}), frame.iloc[:, ::-1]], axis=1)
    for table in (frame.iloc[:, ::-1], further, VALUES):
        assert result.predict(table) == expected
    with pytest.raises(UserError, match="0 times"):
        result.predict(further.iloc[:, :3])
    with pytest.raises(UserError, match="2 times"):
        result.predict(frame.iloc[:, [0, 1, 2, 0]])
    with pytest.raises(UserError, match="2 times"):
        q_aggregate(frame.iloc[:, [0, 1, 0]], Y)


@NAMES
def test_a_prior_with_names_goes_by_them(names):
    frame, shares = pd.DataFrame(VALUES, columns=names), [0, 1, 3]
    prior = pd.Series(shares, index=frame.columns).iloc[::-1]
    for given in (prior, prior.to_dict()):
        assert q_aggregate(frame, Y, prior=given).prior.tolist() == [0, 0.25, 0.75]
        assert rival_weights("best", frame, Y, prior=given).tolist() == [0, 1, 0]
    with pytest.raises(UserError, match="0 times"):
        q_aggregate(frame, Y, prior=prior.iloc[:2])
    with pytest.raises(UserError, match="'other', which is none"):
        q_aggregate(frame, Y, prior=prior.to_dict() | {"other": 1})


def test_an_arrays_columns_are_numbered_and_an_estimators_members_named():
    assert q_aggregate(VALUES, Y, prior={2: 3, 0: 0, 1: 1}).prior.tolist() == [0, 0.25, 0.75]
    members = [("weak", Ridge(1e6)), ("strong", Ridge())]
    model = QAggregationRegressor(members, prior=pd.Series({"strong": 0, "weak": 1}))
    assert model.fit(VALUES, Y).weights_.tolist() == [1, 0]


@pytest.mark.parametrize("names", [[2019, 2020, 2021], [("a", 1), ("a", 2), ("b", 1)]])
def test_an_estimator_refuses_columns_in_another_order(names):
    frame = pd.DataFrame(VALUES, columns=pd.Index(names))
    model = QAggregationRegressor([Ridge()], random_state=0).fit(frame, Y)
    assert model.predict(frame) == pytest.approx(model.estimators_[0].predict(VALUES))
    with pytest.raises(UserError, match="same order"):
        model.predict(frame.iloc[:, ::-1])


def test_a_row_of_an_unseen_class_is_a_wrong_answer():
    model = QAggregationClassifier([LogisticRegression()], random_state=0).fit(VALUES, 1 * (Y > 0))
    labels = model.predict(VALUES)
    labels[:20] = 7
    assert model.score(VALUES, labels) == 0.9


@pytest.mark.parametrize(
    "model", [QAggregationClassifier([LogisticRegression()]), QAggregationRegressor([Ridge()])]
)
@pytest.mark.parametrize("bad", [(VALUES * np.nan, Y > 0), (VALUES, None)], ids=["X", "y"])
def test_a_failed_fit_leaves_nothing_to_predict_with(model, bad):
    for _ in ("first", "second"):
        with pytest.raises(ValueError, match=r"NaN|None"):
            model.fit(*bad)
        with pytest.raises(NotFittedError):
            model.predict(VALUES)
        with pytest.raises(NotFittedError):
            check_is_fitted(model)
        model.fit(VALUES, Y > 0)
