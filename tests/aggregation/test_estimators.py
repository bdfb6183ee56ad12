import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_friedman1
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from moebench.aggregation.estimators import QAggregationClassifier, QAggregationRegressor
from moebench.aggregation.q import q_aggregate
from moebench.core.errors import UserError

X, Y = make_friedman1(300, random_state=0)
X_CLASSES, CODES = make_classification(300, flip_y=0.1, random_state=0)
LABELS = np.where(CODES, "yes", "no")


def regressors():
    return [("ridge", Ridge()), ("tree", DecisionTreeRegressor(random_state=0))]


def classifiers():
    return [LogisticRegression(), DecisionTreeClassifier(max_depth=3, random_state=0)]


@parametrize_with_checks(
    [
        QAggregationRegressor(regressors()),
        QAggregationClassifier(classifiers()),
        QAggregationClassifier(classifiers(), loss="logistic"),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_weights_come_from_rows_that_the_members_never_saw():
    memoriser = KNeighborsRegressor(1)
    model = QAggregationRegressor([memoriser, Ridge()], holdout=0.4, random_state=0).fit(X, Y)
    assert (model.estimators_[0].n_samples_fit_, model.result_.rows) == (180, 120)
    assert model.result_.model_risks[0] > model.result_.model_risks[1]
    assert not hasattr(memoriser, "n_samples_fit_")


def test_fitted_members_give_what_q_aggregate_gives():
    members = [member.fit(X[:200], Y[:200]) for _, member in regressors()]
    columns = np.column_stack([member.predict(X) for member in members])
    weights = q_aggregate(columns[200:], Y[200:]).weights
    model = QAggregationRegressor(members, prefit=True).fit(X[200:], Y[200:])
    assert weights.min() > 0
    assert model.predict(X) == pytest.approx(columns @ weights)

    frozen = QAggregationRegressor([FrozenEstimator(member) for member in members], prefit=True)
    assert cross_val_score(frozen, X[200:], Y[200:], cv=2).min() > 0.5
    with pytest.raises(NotFittedError):
        QAggregationRegressor(regressors(), prefit=True).fit(X, Y)


def test_a_bound_clips_the_members_and_earns_the_guarantee():
    model = QAggregationRegressor([Ridge()], bound=30, random_state=0).fit(X, Y)
    assert model.result_.guaranteed
    assert model.predict(100 * X).max() == 30
    assert not QAggregationRegressor([Ridge()]).fit(X, Y).result_.guaranteed


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_text_labels_and_members_without_probabilities(loss):
    for members in (classifiers(), [RidgeClassifier()]):
        model = QAggregationClassifier(members, loss=loss, random_state=0).fit(X_CLASSES, LABELS)
        assert model.result_.guaranteed
        assert model.score(X_CLASSES, LABELS) > 0.8


def test_fitted_classifiers_may_be_weighed_on_one_class():
    members = [member.fit(X_CLASSES, LABELS) for member in classifiers()]
    model = QAggregationClassifier(members, prefit=True)
    assert model.fit(X_CLASSES[CODES == 0], LABELS[CODES == 0]).score(X_CLASSES, LABELS) > 0.8
    with pytest.raises(UserError, match="4 class"):
        model.fit(X_CLASSES, np.where(CODES, "a", "b"))


def test_frames_with_text_reach_the_members_untouched():
    frame = pd.DataFrame({"colour": LABELS, "size": X[:, 0]}, index=np.arange(300)[::-1])
    member = make_pipeline(make_column_transformer((OneHotEncoder(), ["colour"])), Ridge(1e-9))
    model = QAggregationRegressor([member], random_state=0).fit(frame, pd.Series(CODES))
    assert model.predict(frame) == pytest.approx(CODES, abs=1e-6)
    assert model.feature_names_in_.tolist() == ["colour", "size"]


def test_members_can_be_searched_and_replaced_by_name():
    model = QAggregationRegressor(regressors()[:1], random_state=0)
    search = GridSearchCV(model, {"ridge__alpha": [1e6, 0.1]}, cv=2).fit(X, Y)
    assert search.best_estimator_.named_estimators_["ridge"].alpha == 0.1
    model.set_params(ridge=KNeighborsRegressor(), ridge__n_neighbors=3)
    assert model.estimators[0][1].n_neighbors == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimators": []}, "estimators must"),
        ({"estimators": Ridge()}, "estimators must"),
        ({"estimators": [Ridge]}, "estimators must"),
        ({"estimators": [("a", Ridge()), ("a", Ridge())]}, "must differ"),
        ({"estimators": [("nu", Ridge())]}, "must differ"),
        ({"holdout": 1}, "holdout must"),
        ({"bound": -1}, "bound must"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(UserError, match=message):
        QAggregationRegressor(**{"estimators": regressors()} | options).fit(X, Y)


X_THREE, THREE = make_classification(400, n_classes=3, n_informative=4, random_state=0)


def test_three_classes_are_weighed_by_their_squared_loss_and_claim_no_margin():
    members = [member.fit(X_THREE[:200], THREE[:200]) for member in classifiers()]
    model = QAggregationClassifier(members, prefit=True).fit(X_THREE[200:], THREE[200:])
    chances = np.stack([member.predict_proba(X_THREE[200:]) for member in members], axis=-1)
    squares = np.square(chances - np.eye(3)[THREE[200:], :, None]).mean((0, 1))
    assert model.result_.model_risks == pytest.approx(4 * squares)  # on the scale of ±1
    assert model.predict_proba(X_THREE[200:]) == pytest.approx(chances @ model.weights_)
    assert "more than two classes" in model.result_.caveats[-1] and model.result_.rows == 200
    by_pairs = make_pipeline(SVC(decision_function_shape="ovo"))
    with pytest.raises(UserError, match="not for each pair"):
        QAggregationClassifier([by_pairs, LogisticRegression()]).fit(X_THREE, THREE)


def test_members_that_spell_their_classes_otherwise_make_no_further_classes():
    members = [LogisticRegression().fit(X_CLASSES, y) for y in (LABELS, np.char.upper(LABELS))]
    with pytest.raises(UserError, match="No member knows all the labels"):
        QAggregationClassifier(members, prefit=True).fit(X_CLASSES, LABELS)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array, np.ndarray.tolist])
def test_copies_earn_a_memoriser_no_weight_and_void_the_guarantee(form):
    random = np.random.default_rng(0)
    x, y = np.tile(random.normal(size=(200, 3)), (4, 1)), np.tile(random.random(200) < 0.5, 4)
    members = [KNeighborsClassifier(1), DummyClassifier()]
    kept = QAggregationClassifier(members, random_state=0).fit(form(x), y)
    told = QAggregationClassifier(members, random_state=0, repeats="coincide").fit(form(x), y)
    assert kept.weights_[0] < 0.1 and kept.result_.expected_margin is None
    assert told.weights_[0] > 0.9 and told.result_.expected_margin > 0
