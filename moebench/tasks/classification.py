"""Classification. Labels are 0 to K − 1, and `answers` is each one's probability, [rows, K]."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from moebench.tasks.base import Scores, Task

_BOUNDS = frozenset({"bound_catoni", "bound_seeger", "bound_envelope", "bound_split"})


@dataclass(frozen=True)
class Classification(Task):
    classes: int = 2

    def __str__(self) -> str:
        return f"task of {self.classes} classes"

    @property
    def width(self) -> int:
        return self.classes

    @property
    def bounds(self) -> frozenset[str]:
        return _BOUNDS | {"bound_rademacher"} if self.classes == 2 else _BOUNDS

    def in_units(self, mean_loss: Any) -> Any:
        return np.minimum(mean_loss, 1)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def tidy(self, answers: np.ndarray) -> np.ndarray:
        return answers.clip(0, 1)

    def losses(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The probability of a wrong answer."""
        return self._wrong(answers, labels).sum(1).clip(0, 1)

    def scores(self, answers: np.ndarray, labels: np.ndarray) -> Scores:
        """The squared loss is twice the Brier score; for two classes, that of 2 p − 1 and ±1."""
        losses = self.losses(answers, labels)
        squares = np.square(losses) + np.square(self._wrong(answers, labels)).sum(1)
        return {
            "loss": float(losses.mean()),
            "error": float((self.predict(answers) != labels).mean()),
            "squared_loss": float(2 * squares.mean()),
        }

    def predict(self, answers: np.ndarray) -> np.ndarray:
        """The first of the classes that lead but for rounding, as all do on a row of zeros."""
        return (answers >= answers.max(1, keepdims=True) - 2e-12).argmax(1)

    def decide(self, answers: np.ndarray) -> np.ndarray:
        return np.eye(self.classes)[self.predict(answers)] + 0 * answers

    def draw(self, answers: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """The last class takes the lowest draws."""
        return (uniform[:, None] < answers[:, :0:-1].cumsum(1)).sum(1)

    def as_regression(self, answers: np.ndarray, labels: np.ndarray) -> tuple[Any, Any]:
        """Each class's probability is a prediction of its own. Of two, the second says it all."""
        first = 1 if self.classes == 2 else 0
        truth = np.eye(self.classes)[labels]
        return 2 * answers[:, first:].ravel() - 1, 2 * truth[:, first:].ravel() - 1

    def baseline_error(self, fitted: np.ndarray, tested: np.ndarray) -> float:
        return float((tested != np.bincount(fitted).argmax()).mean())

    def class_weights(self, labels: np.ndarray, asked: Any) -> np.ndarray:
        """`train.class_weight` as a weight for each class. Their mean over the rows is 1."""
        shares = np.bincount(labels, minlength=self.classes) / len(labels)
        if asked is None:
            return np.ones(self.classes)
        if asked == "balanced":
            weights = np.divide(1, shares, out=np.ones(self.classes), where=shares > 0)
        else:
            weights = np.array(asked, float)
        return weights / (weights * shares).sum()

    def caveats(self, fitted: np.ndarray) -> list[str]:
        """The classes are taken as given, unless the rows that judge a model added one to it."""
        if self.classes == 2 or len(np.unique(fitted)) == self.classes:
            return []
        return ["A class is known only from rows that the model was not fitted on."]

    def _wrong(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return answers * (labels[:, None] != np.arange(self.classes))
