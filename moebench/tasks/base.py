"""The one interface of all tasks.

`answers` is the law of a model's answer on each row, [rows, width], in the task's own form. That of
a model which draws one of several others is the weighted mean of theirs.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

Scores = dict[str, float]  # by the name of their columns, after `train_` or `test_`


@dataclass(frozen=True)
class Task(ABC):
    classes: int  # none in a regression

    @property
    def is_regression(self) -> bool:
        return not self.classes

    @property
    @abstractmethod
    def width(self) -> int:
        """Of `answers`."""

    @property
    @abstractmethod
    def bounds(self) -> frozenset[str]:
        """The bounds from the training rows that hold for its loss, by their columns."""

    def fitted_to(self, labels: np.ndarray) -> Self:
        """With what it learns from the rows that a model is fitted on."""
        return self

    def encode(self, labels: np.ndarray) -> np.ndarray:
        """As a mixture sees them."""
        return labels

    @abstractmethod
    def in_units(self, mean_loss: Any) -> Any:
        """A mean of a mixture's own losses, as reports show it."""

    @abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """The number, under `width`, of the group in which a figure shows each row."""

    def tidy(self, answers: np.ndarray) -> np.ndarray:
        """Without what rounding has put out of bounds."""
        return answers

    @abstractmethod
    def losses(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each row's expected loss, in [0, 1]."""

    @abstractmethod
    def scores(self, answers: np.ndarray, labels: np.ndarray) -> Scores:
        """The "loss" of the answers, the "error" of `predict`, and any others."""

    @abstractmethod
    def predict(self, answers: np.ndarray) -> np.ndarray:
        """The one best answer for each row."""

    @abstractmethod
    def decide(self, answers: np.ndarray) -> np.ndarray:
        """The answers of a model that always gives that best one. NaN stays NaN."""

    @abstractmethod
    def draw(self, answers: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """An answer of one expert for each row, from a draw in [0, 1)."""

    @abstractmethod
    def as_regression(self, answers: np.ndarray, labels: np.ndarray) -> tuple[Any, Any]:
        """Predictions and their targets, flat and in [−1, 1], as Q-aggregation takes them."""

    @abstractmethod
    def baseline_error(self, fitted: np.ndarray, tested: np.ndarray) -> float:
        """The error on the labels `tested` of the constant that is best for those `fitted`."""

    def caveats(self, fitted: np.ndarray) -> list[str]:
        """Why no bound is strict for a model that was fitted on these labels, if none is."""
        return []
