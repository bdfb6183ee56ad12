"""A regression's rivals and metrics, against scikit-learn and NumPy used directly."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import LassoCV, LinearRegression, PoissonRegressor, RidgeCV
from sklearn.svm import SVC, SVR

from moebench.core.errors import ComponentError, UserError
from moebench.evaluation.metrics import parse_metrics
from moebench.evaluation.scorers import scorers
from moebench.learners.notes import notes
from moebench.settings.learner import LearnerSettings
from moebench.settings.presets import preset
from tests.components.rivals import fitted, table

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 3)).astype(np.float32).astype(float)
Y = 50 * np.exp(0.5 * X[:, 0] + 0.2 * RANDOM.normal(size=120))
NEW = RANDOM.normal(size=(20, 3)).astype(np.float32).astype(float)
QUICK = {
    "logistic": {},
    "boosting": {"max_iter": 10},
    "forest": {"n_estimators": 5},
    "mlp": {"max_iter": 10},
    "svm": {},
    "majority": {},
    "catboost": {"iterations": 20},
}


def predicted(estimator, y=Y, **arguments):
    rival = fitted(estimator, X, y, classes=0, arguments=arguments)
    return rival.task.predict(rival.answers(table(NEW)))


@pytest.mark.parametrize("name", QUICK)
def test_other_units_give_the_same_model(name):
    if name == "catboost":
        pytest.importorskip(name)
    usual = predicted(name, **QUICK[name])
    assert np.ptp(usual) > 10 or (name == "majority" and usual == pytest.approx(Y.mean()))
    for scale, offset in ((1e-9, 0), (1e12, 0), (1, 1e9)):
        found = predicted(name, scale * Y + offset, **QUICK[name])
        assert (found - offset) / scale == pytest.approx(usual, rel=1e-5)


def test_boosting_is_at_its_librarys_defaults():
    twin = HistGradientBoostingRegressor().fit(X, Y)
    assert predicted("boosting") == pytest.approx(twin.predict(NEW), rel=1e-5)


@pytest.mark.parametrize(
    "own",
    [
        PoissonRegressor(),
        SVR(C=100, epsilon=5),
        TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp),
    ],
)
def test_a_users_estimator_gets_the_target_as_it_is(own):
    assert predicted(own) == pytest.approx(own.fit(X, Y).predict(NEW), rel=1e-9)


@pytest.mark.parametrize(
    ("name", "arguments", "twin"),
    [
        ("svm", {"epsilon": 5}, SVR(epsilon=5)),
        ("boosting", {"loss": "gamma"}, HistGradientBoostingRegressor(loss="gamma")),
    ],
)
def test_so_does_a_preset_with_an_argument_in_its_units(name, arguments, twin):
    assert predicted(name, **arguments) == pytest.approx(twin.fit(X, Y).predict(NEW), rel=1e-9)
    values = preset(name) | {"model.estimator": preset(name)["model.estimator"] | arguments}
    (note,) = notes(LearnerSettings.parse(values, True))
    assert f"its {min(arguments)} may need" in note
    assert not notes(LearnerSettings.parse(preset(name), True))


class Faulty(RegressorMixin, BaseEstimator):
    def __init__(self, columns=1, value=0.0):
        self.columns, self.value = columns, value

    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.full((len(X), self.columns), self.value)


@pytest.mark.parametrize(
    ("own", "cause"),
    [
        (SVC(), "is a classifier, but the target is a regression's"),
        (Faulty(2), r"one finite number; got shape \[120, 2\]"),
        (Faulty(value=np.nan), "got nan for 120 of them"),
        (Faulty(value="high"), "starting with .'high'"),
    ],
)
def test_a_fault_is_named(own, cause):
    with pytest.raises(ComponentError, match=cause):
        predicted(own)


def test_a_regressor_is_refused_for_classes():
    with pytest.raises(ComponentError, match="is a regressor, but the target was read as classes"):
        fitted(SVR(), X, (Y > 50).astype(int))


@pytest.mark.parametrize("named", [False, True])
def test_inner_folds_keep_groups_whole(named):
    groups = np.arange(120) % 15
    wrapped = TransformedTargetRegressor(LassoCV(alphas=3, cv=3))
    for folds in (
        fitted("logistic", X, Y, groups, named, classes=0).estimator.regressor.cv,
        fitted(wrapped, X, Y, groups, named, classes=0).estimator.regressor_.cv,
    ):
        assert sorted(np.concatenate([test for _, test in folds])) == list(range(120))
        assert not any(set(groups[train]) & set(groups[test]) for train, test in folds)
    assert (fitted(RidgeCV(), X, Y, groups, named, classes=0).estimator.cv is None) != named


def test_inner_folds_are_no_stretches_of_a_sorted_file():
    order = np.argsort(Y)
    folds = fitted("logistic", X[order], Y[order], classes=0).estimator.regressor.cv
    assert all(test.min() < 20 and test.max() > 100 for _, test in folds)


def test_early_stopping_sees_no_row_of_a_group_that_was_fitted():
    """Each group is one row ten times, with a target of noise: only a leak could reward a tree."""
    groups, stopping = np.arange(600) % 60, {"early_stopping": True, "min_samples_leaf": 1}
    rows = X[groups], np.random.default_rng(1).normal(size=60)[groups]
    leaky, whole = (
        fitted("boosting", *rows, each, classes=0, arguments=stopping).estimator.regressor
        for each in (None, groups)
    )
    assert whole.n_iter_ < 20 < leaky.n_iter_
    with pytest.raises(ComponentError, match="would split the rows"):
        fitted(GradientBoostingRegressor(n_iter_no_change=2), *rows, groups, True, classes=0)
    with pytest.raises(UserError, match="more inner folds than training groups, which are 2"):
        fitted(LassoCV(), *rows, groups % 2, True, classes=0)


def test_each_scorer_is_for_the_task_of_its_function():
    for name, scorer in scorers().items():
        (metric,), module = parse_metrics(name), scorer._score_func.__module__
        assert metric.serves(True) == module.endswith("_regression") != metric.serves(False), name


@pytest.mark.parametrize(
    ("name", "y", "answer", "expected"),
    [
        ("r2", [1, 3], 1, -1),
        ("r2", [2, 2], 1, None),
        ("neg_mean_absolute_percentage_error", [1, 2], 1, -0.25),
        ("neg_mean_absolute_percentage_error", [0, 2], 1, None),
        ("neg_mean_poisson_deviance", [0, 1], 1, -1),
        ("neg_mean_poisson_deviance", [0, 1], -1, None),
        ("neg_mean_gamma_deviance", [0, 1], 1, None),
        ("neg_mean_squared_log_error", [-2, 1], 1, None),
    ],
)
def test_a_metric_is_empty_where_it_is_undefined(name, y, answer, expected):
    estimator = fitted(Faulty(value=answer), X, Y, classes=0).as_estimator(None)
    assert parse_metrics(name)[0].measure(estimator, table(X[:2]), np.array(y, float)) == expected
