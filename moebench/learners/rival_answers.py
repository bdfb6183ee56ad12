"""A fitted rival's answers in one form, which the losses, metrics and saved predictions share."""

from typing import Any, NoReturn

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if


def answers_of(classifier: Any, rows: Any) -> np.ndarray:
    answers = np.asarray(classifier.predict(rows))
    return answers[:, 0] if answers.shape[1:] == (1,) else answers  # CatBoost gives a column


def probabilities_of(classifier: Any, rows: Any) -> np.ndarray:
    found = np.asarray(classifier.predict_proba(_widened(rows, classifier)), np.float64)
    return found / found.sum(1, keepdims=True)  # those of float32 add up less exactly


def _widened(rows: Any, classifier: Any) -> Any:
    """Given float32, scikit-learn computes in it, and any logit over 17 is a certainty.

    Other libraries may take only the type that they were fitted on.
    """
    parts = [classifier, *classifier.get_params().values()]
    modules = {type(part).__module__ for part in parts if hasattr(part, "fit")} - {__name__}
    return rows.astype(np.float64) if all(m.startswith("sklearn.") for m in modules) else rows


def _where_the_rival_has(method: str) -> Any:
    return available_if(lambda self: hasattr(self[-1], method))


class RivalPipeline(Pipeline):
    """What a metric gets: the preprocessing, and then the rival."""

    def predict(self, X: Any) -> np.ndarray:
        return answers_of(self[-1], self[0].transform(X)).astype(np.int64)

    @_where_the_rival_has("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        return probabilities_of(self[-1], self[0].transform(X))

    @_where_the_rival_has("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        rows = _widened(self[0].transform(X), self[-1])
        return np.asarray(self[-1].decision_function(rows), np.float64)


class WithAllClasses(ClassifierMixin, BaseEstimator):
    """`classifier` knows the classes `seen` as 0, 1, and so on: XGBoost, for one, allows no gap."""

    def __init__(self, classifier: Any, seen: np.ndarray, classes: int) -> None:
        self.classifier, self.seen, self.classes = classifier, seen, classes
        self.classes_ = np.arange(classes)

    def fit(self, X: Any, y: Any) -> NoReturn:
        raise TypeError("This rival is fitted already. Fit its `classifier` instead.")

    def predict(self, X: Any) -> np.ndarray:
        return self.seen[answers_of(self.classifier, X).astype(int)]

    @available_if(lambda self: hasattr(self.classifier, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        found = np.zeros((X.shape[0], self.classes))
        found[:, self.seen] = self.classifier.predict_proba(X)
        return found
