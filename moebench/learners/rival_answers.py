"""A fitted rival's answers in one form, which the losses, metrics and saved predictions share."""

from typing import Any, NoReturn

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from moebench.core.errors import ComponentError
from moebench.tasks.regression import Regression


def answers_of(estimator: Any, rows: Any) -> np.ndarray:
    answers = np.asarray(estimator.predict(rows))
    return answers[:, 0] if answers.shape[1:] == (1,) else answers  # CatBoost gives a column


def numbers_of(regressor: Any, rows: Any) -> np.ndarray:
    found, count = answers_of(regressor, rows), rows.shape[0]
    if found.shape != (count,) or found.dtype.kind not in "fiub":
        fault = f"shape {list(found.shape)}, starting with {found.ravel()[:3].tolist()}"
    elif len(others := found[~np.isfinite(found)]):
        fault = f"{others[0]} for {len(others):,} of them"
    else:
        return found.astype(np.float64)
    raise ComponentError(
        f"{type(regressor).__name__}.predict must give each of {count:,} rows one finite number; "
        f"got {fault}."
    )


def probabilities_of(classifier: Any, rows: Any) -> np.ndarray:
    found = np.asarray(classifier.predict_proba(widened(rows, classifier)), np.float64)
    return found / found.sum(1, keepdims=True)  # those of float32 add up less exactly


def widened(rows: Any, estimator: Any) -> Any:
    """Given float32, scikit-learn computes in it, and any logit over 17 is a certainty.

    Other libraries may take only the type that they were fitted on.
    """
    parts = [estimator, *estimator.get_params().values()]
    modules = {type(part).__module__ for part in parts if hasattr(part, "fit")} - {__name__}
    return rows.astype(np.float64) if all(m.startswith("sklearn.") for m in modules) else rows


def _where_the_rival_has(method: str) -> Any:
    return available_if(lambda self: hasattr(self[-1], method))


class ClassifierPipeline(Pipeline):
    """What a metric gets: the preprocessing, and then the rival."""

    def predict(self, X: Any) -> np.ndarray:
        return answers_of(self[-1], self[0].transform(X)).astype(np.int64)

    @_where_the_rival_has("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        return probabilities_of(self[-1], self[0].transform(X))

    @_where_the_rival_has("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        rows = widened(self[0].transform(X), self[-1])
        return np.asarray(self[-1].decision_function(rows), np.float64)


class RegressorPipeline(Pipeline):
    """Likewise, in the target's units."""

    def predict(self, X: Any) -> np.ndarray:
        return numbers_of(self[-1], self[0].transform(X))


class InUnits(RegressorMixin, BaseEstimator):
    """`regressor` was fitted to the standardised target."""

    def __init__(self, regressor: Any, task: Regression) -> None:
        self.regressor, self.task = regressor, task

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any) -> NoReturn:
        raise TypeError("This rival is fitted already. Fit its `regressor` instead.")

    def predict(self, X: Any) -> np.ndarray:
        return self.task.decode(numbers_of(self.regressor, X))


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
