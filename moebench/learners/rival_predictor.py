"""A fitted rival. It is deterministic, so its loss is its error."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer

from moebench.core.errors import ComponentError, UserError
from moebench.data.preprocessing import Preprocessor
from moebench.learners.predictor import Predictor
from moebench.learners.rival_answers import (
    ClassifierPipeline,
    RegressorPipeline,
    answers_of,
    numbers_of,
    probabilities_of,
    widened,
)
from moebench.tasks.base import Scores, Task
from moebench.tasks.classification import Classification
from moebench.tasks.regression import Regression

_MOST_DENSE_CELLS = 10**9


@dataclass(eq=False)
class Rival(Predictor):
    preprocessor: Preprocessor
    estimator: Any
    takes_sparse: bool

    def __post_init__(self) -> None:
        self.library_class = type(self.estimator)  # the fit may wrap `estimator`

    def features(self, raw: Any) -> np.ndarray | sparse.csr_array:
        rows: Any = self.preprocessor.transform(raw)
        if self.takes_sparse:
            rows = self.preprocessor.canonical(rows)
            is_catboost = self.library_class.__module__.startswith("catboost")
            return sparse.csr_matrix(rows) if is_catboost else rows  # it refuses sparse arrays
        if sparse.issparse(rows) and rows.shape[0] * rows.shape[1] > _MOST_DENSE_CELLS:
            raise UserError(
                f"{self.library_class.__name__} needs dense rows, and {rows.shape[0]:,} × "
                f"{rows.shape[1]:,} cells are too many. Use model=logistic or model=mlp."
            )
        return rows.toarray() if sparse.issparse(rows) else rows

    def _steps(self) -> list[tuple[str, Any]]:
        return [("preprocessing", FunctionTransformer(self.features)), ("model", self.estimator)]


@dataclass(eq=False)
class ClassifierRival(Rival):
    classes: int

    @property
    def task(self) -> Task:
        return Classification(self.classes)

    def answers(self, raw: Any) -> np.ndarray:
        rows, name = self.features(raw), self.library_class.__name__
        answers = answers_of(self.estimator, rows)
        if answers.shape != rows.shape[:1] or not np.isin(answers, range(self.classes)).all():
            classes = "0 or 1" if self.classes == 2 else f"0 to {self.classes - 1}"
            raise ComponentError(
                f"{name}.predict must give each of {rows.shape[0]} rows its class, {classes}; got "
                f"shape {list(answers.shape)}, starting with {answers.ravel()[:3].tolist()}."
            )
        return np.eye(self.classes)[answers.astype(int)]

    def label_probabilities(self, raw: Any) -> np.ndarray:
        if not hasattr(self.estimator, "predict_proba"):
            return self.answers(raw)
        return probabilities_of(self.estimator, self.features(raw))

    def scores(self, answers: np.ndarray, labels: np.ndarray) -> Scores:
        error = float((answers.argmax(1) != labels).mean())
        return {"loss": error, "error": error}

    def as_estimator(self, estimator_of: Callable[[Any], Any]) -> Any:
        return ClassifierPipeline(self._steps())


@dataclass(eq=False)
class RegressorRival(Rival):
    regression: Regression

    @property
    def task(self) -> Regression:
        return self.regression

    def features(self, raw: Any) -> np.ndarray | sparse.csr_array:
        """scikit-learn would cast the target to the rows' float32."""
        return widened(super().features(raw), self.estimator)

    def answers(self, raw: Any) -> np.ndarray:
        numbers = numbers_of(self.estimator, self.features(raw))
        return self.task.certain(self.task.standardise(numbers))

    def label_probabilities(self, raw: Any) -> NoReturn:
        raise TypeError("A regression has no classes.")

    def as_estimator(self, estimator_of: Callable[[Any], Any]) -> Any:
        return RegressorPipeline(self._steps())
