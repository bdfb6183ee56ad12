"""`train.class_weight` takes effect in any rival, or the run stops."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    HistGradientBoostingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from moebench.core.errors import ComponentError
from tests.components.rivals import blobs, fitted, table

X, Y = blobs([450, 50], apart=0.7)
WEIGHTS, LINEAR = np.array([1, 9]), LogisticRegression()


def scaled(model):
    return make_pipeline(StandardScaler(), model)


@pytest.mark.parametrize(
    "rival",
    [
        scaled(LINEAR),
        scaled(GaussianNB()),
        RidgeClassifierCV(),
        CalibratedClassifierCV(LinearSVC()),
        scaled(CalibratedClassifierCV(LinearSVC())),
        GridSearchCV(LINEAR, {"C": [1e-9, 1]}, scoring=["accuracy", "f1"], refit="accuracy"),
        GridSearchCV(scaled(GaussianNB()), {"gaussiannb__var_smoothing": [1e-9, 1]}),
        GridSearchCV(CalibratedClassifierCV(LinearSVC(), cv=2), {"estimator__C": [1]}, cv=2),
        VotingClassifier([("a", LINEAR), ("b", GaussianNB()), ("c", GaussianNB())]),
        VotingClassifier([("a", scaled(LINEAR)), ("b", LinearSVC()), ("c", "drop")]),
        StackingClassifier([("a", scaled(LINEAR))]),
        StackingClassifier([("a", LINEAR), ("b", GaussianNB())]),
        BaggingClassifier(scaled(LINEAR), 3),
        BaggingClassifier(GaussianNB(), 3),
        AdaBoostClassifier(DecisionTreeClassifier(max_depth=1), n_estimators=20),
        OneVsRestClassifier(LINEAR),
        HistGradientBoostingClassifier(max_depth=1, max_iter=20, early_stopping=True),
    ],
)
def test_weights_that_even_the_classes_out_even_the_answers_out(rival):
    """The classes are equal Gaussians, so the best rule finds 69% of each."""
    found = fitted(rival, X, Y, np.arange(500), weights=WEIGHTS.tolist())
    rows, labels = blobs([1000, 1000], apart=0.7, seed=1)
    is_right = found.answers(table(rows)).argmax(1) == labels
    assert is_right.reshape(2, -1).mean(1) == pytest.approx([0.69, 0.69], abs=0.17)


def test_calibration_gets_the_weights_once():
    rival = CalibratedClassifierCV(LinearSVC(random_state=0))
    twin = clone(rival).fit(X, Y, sample_weight=WEIGHTS[Y].astype(float))
    found = fitted(rival, X, Y, weights=[1, 9]).label_probabilities(table(X))
    assert found == pytest.approx(twin.predict_proba(X), abs=1e-5)


def test_logistic_chooses_by_the_weighted_loss():
    losses = []
    for train, test in StratifiedKFold(3).split(X, Y):
        twin = LogisticRegression(C=0.01, class_weight={0: 1, 1: 9}).fit(X[train], Y[train])
        chances = twin.predict_proba(X[test])
        losses.append(log_loss(Y[test], chances, sample_weight=WEIGHTS[Y[test]]))
    scores = fitted("logistic", X, Y, weights=[1, 9]).estimator.cv_results_["mean_test_score"]
    assert scores[0] == pytest.approx(-np.mean(losses), rel=1e-5)


@pytest.mark.parametrize(
    ("rival", "cause"),
    [
        (VotingClassifier([("a", LINEAR), ("b", KNeighborsClassifier())]), "neither"),
        (StackingClassifier([("a", LINEAR)], LinearDiscriminantAnalysis()), "neither"),
        (CalibratedClassifierCV(scaled(LinearSVC())), "neither"),
        (TunedThresholdClassifierCV(LINEAR), "neither"),
        (OneVsRestClassifier(LINEAR), "neither"),
        (scaled(LogisticRegression(class_weight="balanced")), "sets class_weight"),
        (GaussianNB(priors=[0.8, 0.1, 0.1]), "sets priors"),
        (GridSearchCV(LINEAR, [{"class_weight": [None]}]), "sets class_weight"),
        (GridSearchCV(Pipeline([("m", LINEAR)]), {"m": [LinearSVC()]}), "tries as m"),
        (GridSearchCV(LINEAR, {"C": [1]}, scoring=lambda model, X, y: 0), "takes no sample_weight"),
    ],
)
def test_weights_that_would_be_lost_stop_the_run(rival, cause):
    with pytest.raises(ComponentError, match=cause):
        fitted(rival, *blobs([30, 30, 30]), weights=[1, 2, 3])
