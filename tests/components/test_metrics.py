"""Metrics against their definitions: in float64, and empty where those divide by zero."""

import itertools
import math

import numpy as np
import pytest
from scipy.special import log_expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score

from moebench.core.errors import UserError
from moebench.evaluation.metrics import parse_metrics
from tests.components.rivals import blobs, fitted, table


class Told(ClassifierMixin, BaseEstimator):
    """Its rows are its probabilities."""

    def __init__(self, classes):
        self.classes, self.classes_ = classes, np.arange(classes)

    def predict(self, X):
        return X.argmax(1)

    def predict_proba(self, X):
        return X


class Column(LogisticRegression):
    """Answers with a column, as CatBoost does, and in float32, as XGBoost does."""

    def predict(self, X):
        assert X.dtype == np.float32
        return super().predict(X)[:, None]

    def predict_proba(self, X):
        assert X.dtype == np.float32
        return super().predict_proba(X).astype(np.float32)


def measure(name, estimator, X, y):
    return parse_metrics(name)[0].measure(estimator, X, np.asarray(y))


OF_COUNTS = {
    "precision": lambda tn, fp, fn, tp: tp / (tp + fp),
    "recall": lambda tn, fp, fn, tp: tp / (tp + fn),
    "f1": lambda tn, fp, fn, tp: 2 * tp / (2 * tp + fp + fn),
    "jaccard": lambda tn, fp, fn, tp: tp / (tp + fp + fn),
    **dict.fromkeys(
        ("balanced_accuracy", "recall_macro", "roc_auc"),
        lambda tn, fp, fn, tp: (tp / (tp + fn) + tn / (tn + fp)) / 2,
    ),
    "precision_macro": lambda tn, fp, fn, tp: (tp / (tp + fp) + tn / (tn + fn)) / 2,
    "f1_macro": lambda tn, fp, fn, tp: tp / (2 * tp + fp + fn) + tn / (2 * tn + fp + fn),
    "recall_weighted": lambda tn, fp, fn, tp: (tp + tn) / (tn + fp + fn + tp),
    "matthews_corrcoef": lambda tn, fp, fn, tp: (
        (tp * tn - fp * fn) / math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    ),
    "positive_likelihood_ratio": lambda tn, fp, fn, tp: tp / (tp + fn) / (fp / (fp + tn)),
    "neg_negative_likelihood_ratio": lambda tn, fp, fn, tp: -fn / (tp + fn) / (tn / (fp + tn)),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", OF_COUNTS)
def test_a_metric_is_empty_just_where_its_formula_divides_by_zero(name):
    for counts in filter(any, itertools.product((0, 2), (0, 1), (0, 3), (0, 4))):
        y, answers = np.repeat([0, 0, 1, 1], counts), np.repeat([0, 1, 0, 1], counts)
        try:
            expected = pytest.approx(OF_COUNTS[name](*counts))
        except ZeroDivisionError:
            expected = None
        assert measure(name, Told(2), np.eye(2)[answers], y) == expected, counts


def test_rows_that_lack_one_of_three_classes():
    chances, y = np.random.default_rng(0).dirichlet([1, 1, 1], 30), np.arange(30) % 2 * 2
    for name in ("roc_auc_ovr", "roc_auc_ovo", "average_precision", "balanced_accuracy"):
        assert measure(name, Told(3), chances, y) is None
    expected = {
        "neg_log_loss": np.log(chances[np.arange(30), y]).mean(),
        "top_k_accuracy": np.mean(chances.argmin(1) != y),
        "roc_auc_ovr_weighted": np.mean([roc_auc_score(y == c, chances[:, c]) for c in (0, 2)]),
    }
    assert {name: measure(name, Told(3), chances, y) for name in expected} == pytest.approx(
        expected
    )


def not_a_number(estimator, X, y):
    return math.nan


def infinite(estimator, X, y):
    return math.inf


def test_a_users_nan_is_undefined_and_infinity_a_fault():
    assert measure(f"{__name__}.not_a_number", Told(2), np.eye(2), [0, 1]) is None
    with pytest.raises(UserError, match="must be finite"):
        measure(f"{__name__}.infinite", Told(2), np.eye(2), [0, 1])


def test_a_sure_mistake_costs_what_its_logit_says():
    rival = fitted(LogisticRegression(), *blobs([50, 50]))
    model, rows = rival.estimator, np.array([[-6.0, 6, 0], [6, -6, 0]])
    logits = rows @ model.coef_[0].astype(float) + model.intercept_
    assert 17 < logits[0] < 25  # float32 makes a certainty of it
    found = measure("neg_log_loss", rival.as_estimator(None), table(rows), [0, 1])
    assert found == pytest.approx(log_expit(-np.abs(logits)).mean(), rel=1e-6)


@pytest.mark.parametrize("estimator", [LogisticRegression(), Column()])
@pytest.mark.parametrize("sizes", [[30, 30, 30], [30, 0, 30]])
def test_metrics_follow_from_the_probabilities_that_are_saved(estimator, sizes):
    X, y = blobs([40, 40, 40], apart=1, seed=1)
    rival = fitted(estimator, *blobs(sizes, apart=1))
    saved, pipeline = rival.label_probabilities(table(X)), rival.as_estimator(None)
    expected = {
        "neg_log_loss": np.log(saved[np.arange(120), y].clip(np.finfo(float).eps)).mean(),
        "average_precision": average_precision_score(np.eye(3)[y], saved),
        "balanced_accuracy": np.mean(saved.argmax(1) == y),
    }
    found = {name: measure(name, pipeline, table(X), y) for name in expected}
    assert found == pytest.approx(expected, rel=1e-12)
    assert rival.scores(rival.answers(table(X)), y)["error"] == np.mean(saved.argmax(1) != y)
