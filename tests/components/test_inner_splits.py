"""A rival's own folds and early stopping, under groups and with rare classes."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    BaggingClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    StackingClassifier,
)
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from moebench.core.errors import UserError
from moebench.learners.group_splits import group_folds, group_holdout
from tests.components.rivals import blobs, fitted, table

pytestmark = pytest.mark.filterwarnings("ignore:The least populated class")


def search(**options):
    return GridSearchCV(LogisticRegression(), {"C": [1e-4, 1]}, **{"cv": 3} | options)


def rare_in(count):
    """Rows of twelve groups, with a third class that only `count` of them have."""
    X, y = blobs([60, 60, 12])
    return X, y, np.arange(len(y)) % np.where(y == 2, count, 12)


def assert_sound(folds, y, groups):
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(y)))
    for train, test in folds:
        assert set(groups[train]).isdisjoint(groups[test])
        assert set(y[train]) == set(y[test]) == set(y)


@pytest.mark.parametrize("seed", range(20))
def test_folds_have_every_class_that_is_in_enough_groups(seed):
    _, y, groups = rare_in(3)
    assert_sound(group_folds(y, groups, 3, seed), y, groups)


def test_a_million_groups_are_split_evenly():
    y = (np.random.default_rng(0).random(10**6) < 0.01).astype(int)
    groups = np.maximum(np.arange(10**6), 1)
    for _, test in group_folds(y, groups, 4, 0):
        assert np.bincount(y[test]) == pytest.approx(np.bincount(y) / 4, abs=2)
    held = group_holdout(y, groups, 0.1, 0)[1]
    assert np.bincount(y[held]) == pytest.approx(np.bincount(y) / 10, abs=2)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("case", ["one group", "two groups", "two in all", "two rows"])
def test_logistic_without_sound_folds_is_plain_logistic_regression(case):
    X, y, groups = rare_in(1 if case == "one group" else 2)
    groups = groups % 2 if case == "two in all" else groups
    if case == "two rows":
        X, y, groups = X[:122], y[:122], None
    rival = fitted("logistic", X, y, groups, named=groups is not None)
    assert rival.estimator.coef_ == pytest.approx(LogisticRegression().fit(X, y).coef_)


def test_logistic_searches_on_whole_groups_and_as_scikit_learn_does_without():
    X, y, groups = rare_in(3)
    for named in (True, False):
        assert_sound(fitted("logistic", X, y, groups, named).estimator.cv, y, groups)
    grid = {"C": [0.01, 0.1, 1, 10, 100]}
    twin = GridSearchCV(LogisticRegression(max_iter=1000), grid, cv=3, scoring="neg_log_loss")
    rival = fitted("logistic", X, y)
    expected = twin.fit(rival.features(table(X)), y).cv_results_["mean_test_score"]
    assert rival.estimator.cv_results_["mean_test_score"].tolist() == expected.tolist()


def test_a_class_of_equal_rows_costs_logistic_neither_its_search_nor_the_other_groups():
    X, y, groups = rare_in(1)
    groups[y == 2] = 12
    found = fitted("logistic", X, y, groups).estimator
    assert np.isfinite(found.cv_results_["mean_test_score"]).all()
    assert all(set(groups[train]) & set(groups[test]) == {12} for train, test in found.cv)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    "rival",
    [
        search(scoring="neg_log_loss"),
        search(scoring="roc_auc"),
        make_pipeline(StandardScaler(), search(scoring="roc_auc")),
        LogisticRegressionCV(cv=3, scoring="roc_auc"),
        CalibratedClassifierCV(LinearSVC(), cv=3),
    ],
)
def test_a_users_rival_stops_where_folds_without_a_class_would_cripple_it(rival, named):
    X, y = blobs([60, 12 if named else 2])
    groups = np.arange(len(y)) % np.where(y, 2, 12) if named else None
    with pytest.raises(UserError, match="lack a class: the rarest is in 2 of the training"):
        fitted(rival, X, y, groups, named)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "rival",
    [
        search(scoring="roc_auc", cv=KFold(3)),
        StackingClassifier([("a", search(scoring="roc_auc", cv=5))], cv=2),
        HalvingGridSearchCV(GaussianNB(), {"var_smoothing": range(1, 10)}, cv=2, scoring="roc_auc"),
    ],
)
def test_a_search_without_a_score_is_found_at_any_depth(rival):
    with pytest.raises(UserError, match="No candidate"):
        fitted(rival, *blobs([200, 4]))


def test_what_can_do_without_a_class_in_each_fold_goes_on():
    X, y, groups = rare_in(2)
    assert fitted(search(), X, y, groups, named=True).estimator.best_params_ == {"C": 1}
    stack = StackingClassifier([("a", LogisticRegression())], cv=3)
    assert fitted(stack, X, y, groups, named=True).training_scores["error"] < 0.15


def test_a_pipelines_step_is_told_the_groups():
    X, y, groups = rare_in(3)
    rival = fitted(make_pipeline(StandardScaler(), search()), X, y, groups, named=True)
    assert_sound(rival.estimator[-1].cv, y, groups)


@pytest.mark.parametrize(
    "rival",
    [
        search(cv=KFold(3, shuffle=True, random_state=0)),
        BaggingClassifier(search(), 2),
        MLPClassifier([4], early_stopping=True, max_iter=5),
        GradientBoostingClassifier(n_estimators=3, n_iter_no_change=2),
    ],
)
def test_a_split_that_cannot_be_told_is_refused_for_named_groups_and_left_for_equal_rows(rival):
    X, y = blobs([60, 60])
    groups = np.arange(120) // 2
    with pytest.raises(UserError, match=r"dataset\.group"):
        fitted(rival, X, y, groups, named=True)
    found, plain = (
        fitted(rival, X, y, each).label_probabilities(table(X)) for each in (groups, None)
    )
    assert (found == plain).all()


@pytest.mark.parametrize("named", [True, False])
def test_boosting_stops_early_on_rows_whose_copies_it_did_not_see(named):
    random, groups = np.random.default_rng(0), np.arange(10_500) // 15
    X, y = random.normal(size=(700, 3))[groups], random.integers(2, size=700)[groups]
    assert HistGradientBoostingClassifier(max_iter=30, random_state=0).fit(X, y).n_iter_ == 30
    found = fitted("boosting", X, y, groups, named).estimator
    assert found.do_early_stopping_ and found.n_iter_ < 20


def test_boosting_goes_without_validation_rows_that_would_be_unfair_and_takes_a_lone_row():
    X, y = blobs([5100, 5100, 1])
    boosting = HistGradientBoostingClassifier(max_iter=3)
    assert not fitted(boosting, X, y, np.arange(len(y)) % 3, True).estimator.do_early_stopping_
    assert fitted(boosting, X, y).estimator.do_early_stopping_
